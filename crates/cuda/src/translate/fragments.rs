//! Cooperative matrices, in the one form that Situ's own kernels use.

use naga::CooperativeSize::Sixteen;
use naga::{CooperativeData, CooperativeRole, Expression, Handle, Scalar, TypeInner};

use super::body::Body;
use super::formulas::call;
use super::types::scalar_name;
use super::unit::Unit;

impl Unit<'_> {
    /// The type of a matrix's elements. Its accesses have no checks, so a user's shader has none.
    pub fn fragment_element(&mut self, ty: &TypeInner) -> String {
        match *ty {
            TypeInner::CooperativeMatrix { columns: Sixteen, rows: Sixteen, scalar, role }
                if !self.checked
                    && scalar
                        == if role == CooperativeRole::C { Scalar::F32 } else { Scalar::F16 } =>
            {
                scalar_name(scalar)
            }
            _ => self.lacks("a cooperative matrix"),
        }
    }
}

impl Body<'_, '_> {
    pub fn load_fragment(&mut self, matrix: Handle<Expression>, data: CooperativeData) -> String {
        let element = self.unit.fragment_element(self.inner(matrix));
        call(&format!("coopLoad<{element}>"), &self.fragment_place(matrix, data))
    }

    pub fn store_fragment(&mut self, matrix: Handle<Expression>, data: CooperativeData) {
        let (value, [first, stride, order]) =
            (self.value(matrix), self.fragment_place(matrix, data));
        self.settled(&(call("coopStore", &[value, first, stride, order]) + ";"));
    }

    fn fragment_place(&mut self, matrix: Handle<Expression>, data: CooperativeData) -> [String; 3] {
        let is_b = matches!(
            self.inner(matrix),
            TypeInner::CooperativeMatrix { role: CooperativeRole::B, .. }
        );
        [
            self.place(data.pointer).text,
            self.value(data.stride),
            (data.row_major != is_b).to_string(),
        ]
    }
}
