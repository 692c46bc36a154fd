//! A kernel's arrays and parameters: their types, and the tensors that fit them.

use half::f16;
use situ_core::{DType, Number, Result, Value, bail, ensure};

use super::NATIVE;
use crate::site::Site;
use crate::{Scalar, Tensor};

/// An array or a parameter.
pub(super) struct Variable {
    pub name: String,
    /// The type of the parameter or of the array's elements, as in WGSL.
    pub element: String,
    pub dtype: DType,
    /// The numbers before the array that it ends with.
    pub header: usize,
    /// The numbers in one element.
    pub width: usize,
    /// The numbers that the shader's type needs.
    pub least: usize,
    /// Whether it holds numbers of several types. It then takes any words as they are.
    pub is_mixed: bool,
    /// If its elements have padding: the numbers in one without it, and with it.
    pub padded_row: Option<[usize; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Input,
    Output,
    Param,
}

impl Variable {
    pub fn new(op: &str, role: Role, name: String, given: &str) -> Result<Variable> {
        let element: String = given.split_whitespace().collect();
        let is_array = role != Role::Param;
        let mut types = Vec::new();
        let halves = (NATIVE && is_array).then_some(DType::F16);
        for dtype in [DType::F32, DType::I32, DType::U32].into_iter().chain(halves) {
            let scalar = dtype.to_string();
            for width in [2, 4].into_iter().filter(|_| is_array) {
                types.push((format!("vec{width}<{scalar}>"), dtype, width));
                let letter = if NATIVE && dtype == DType::F16 { "h" } else { &scalar[..1] };
                types.push((format!("vec{width}{letter}"), dtype, width));
            }
            if role == Role::Output && !dtype.is_float() {
                types.push((format!("atomic<{scalar}>"), dtype, 1));
            }
            types.push((scalar, dtype, 1));
        }
        for dtype in [DType::I64, DType::F64].into_iter().filter(|_| is_array) {
            types.push((dtype.to_string(), dtype, 1));
        }
        let Some((element, dtype, width)) = types.into_iter().find(|x| x.0 == element) else {
            let others = match role {
                Role::Input => ", a vec2 or vec4 of one, i64 or f64; narrower tensors are widened",
                Role::Output => ", a vec2 or vec4 of one, atomic<i32>, atomic<u32>, i64 or f64",
                Role::Param => "",
            };
            let halves = if NATIVE && is_array { "f16, " } else { "" };
            bail!(DType, "{op}: `{name}` cannot be {given:?}; use {halves}f32, i32 or u32{others}");
        };
        Ok(Variable { element, width, least: width, ..Variable::scalar(name, dtype) })
    }

    pub fn scalar(name: String, dtype: DType) -> Variable {
        let element = dtype.to_string();
        Variable {
            name,
            element,
            dtype,
            header: 0,
            width: 1,
            least: 1,
            is_mixed: false,
            padded_row: None,
        }
    }

    /// `tensor` on the device of `site`, and in this dtype.
    pub fn take(&self, op: &str, site: &Site, mut tensor: Tensor) -> Result<Value> {
        let dtype = if NATIVE && self.is_mixed {
            ensure!(
                tensor.dtype().size() == 4,
                DType,
                "{op}: `{}` has numbers of several types, so it takes their bits as u32, i32 or \
                 f32, not {}; use `bitcast`",
                self.name,
                tensor.summary()
            );
            tensor.dtype()
        } else {
            self.require_dtype(op, &tensor).map(|()| self.dtype)?
        };
        site.bring(&mut tensor)?;
        Ok(tensor.converted(dtype).into_value())
    }

    fn require_dtype(&self, op: &str, tensor: &Tensor) -> Result<()> {
        use DType::*;
        let Variable { name, dtype, .. } = self;
        let widens = matches!(
            (tensor.dtype(), dtype),
            (F16 | BF16, F32) | (I8, I32) | (U8 | Bool, I32 | U32)
        );
        ensure!(
            tensor.dtype() == *dtype || widens,
            DType,
            "{op}: `{name}` takes {dtype}, not {}; convert it with `.to(\"{dtype}\")`",
            tensor.summary()
        );
        Ok(())
    }

    pub fn require_shape(&self, op: &str, shape: &[usize]) -> Result<()> {
        let (Variable { name, element, width, least, .. }, count) =
            (self, shape.iter().product::<usize>());
        ensure!(
            count > 0,
            Shape,
            "{op}: `{name}` has shape {shape:?}, but WGSL has no empty arrays; run no workgroups, \
             or pad it"
        );
        if NATIVE && let Some([bare, padded]) = self.padded_row {
            ensure!(
                shape.last() != Some(&bare),
                Shape,
                "{op}: `{name}` has shape {shape:?}, but WGSL pads each element to {padded} numbers; \
                 add that padding, as `.pad([0, 1], 0)` does for a vec3"
            );
        }
        ensure!(
            count.saturating_sub(self.header).is_multiple_of(*width),
            Shape,
            "{op}: the {count} numbers of `{name}` do not fill an array of {element}; pad it"
        );
        ensure!(
            !NATIVE || count >= *least,
            Shape,
            "{op}: `{name}` is {element}, which takes {least} numbers with its padding, but has \
             shape {shape:?}"
        );
        Ok(())
    }
}

/// The value of a parameter, if it has one that `dtype` can hold.
pub(super) fn fitted(op: &str, name: &str, dtype: DType, value: Option<Scalar>) -> Result<Scalar> {
    let Some(value) = value else {
        bail!(Argument, "{op}: the parameter `{name}` has no value; give it with `param`");
    };
    let number = value.0.to_f64();
    let is_whole = !matches!(value.0, Number::Float(value) if value.fract() != 0.0);
    let is_held = match dtype {
        DType::F16 if NATIVE => !number.is_finite() || f16::from_f64(number).is_finite(),
        DType::F32 => !number.is_finite() || (number as f32).is_finite(),
        _ => dtype.is_float() || is_whole && value.fits(dtype),
    };
    ensure!(
        is_held,
        Argument,
        "{op}: the parameter `{name}` is {dtype}, which cannot hold {number}"
    );
    Ok(value)
}

pub(super) fn require_each(
    op: &str,
    declared: &[Variable],
    given: usize,
    what: &str,
) -> Result<()> {
    ensure!(
        declared.len() == given,
        Argument,
        "{op}: give {} {what}, for [{}], not {given}",
        declared.len(),
        declared.iter().map(|variable| &*variable.name).collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

pub(super) fn declarations(
    inputs: &[Variable],
    outputs: &[Variable],
    params: &[Variable],
) -> String {
    let mut text = String::new();
    if !params.is_empty() {
        text += "struct SituParams {\n";
        text.extend(params.iter().map(|x| format!("    {}: {},\n", x.name, x.element)));
        text += "}\n@group(0) @binding(0) var<uniform> params: SituParams;\n";
    }
    for (index, Variable { name, element, .. }) in inputs.iter().chain(outputs).enumerate() {
        let (binding, access) = (index + 1, if index < inputs.len() { "" } else { "_write" });
        text += &format!(
            "@group(0) @binding({binding}) var<storage, read{access}> {name}: array<{element}>;\n"
        );
    }
    text
}
