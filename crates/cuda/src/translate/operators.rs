//! Operators and conversions, with WGSL's meaning.

use naga::proc::{TypeResolution, min_max_float_representable_by};
use naga::{BinaryOperator as Op, Literal, Scalar, ScalarKind, TypeInner, UnaryOperator};

use super::formulas::{Operand, call};
use super::literals::literal;
use super::types::scalar_name;
use super::unit::Unit;

fn symbol(op: Op, kind: ScalarKind) -> &'static str {
    match op {
        // On bools, C++'s bitwise operators give an int.
        Op::And if kind == ScalarKind::Bool => "&&",
        Op::InclusiveOr if kind == ScalarKind::Bool => "||",
        Op::ExclusiveOr if kind == ScalarKind::Bool => "!=",
        Op::Add => "+",
        Op::Subtract => "-",
        Op::Multiply => "*",
        Op::Divide => "/",
        Op::Modulo => "%",
        Op::Equal => "==",
        Op::NotEqual => "!=",
        Op::Less => "<",
        Op::LessEqual => "<=",
        Op::Greater => ">",
        Op::GreaterEqual => ">=",
        Op::And => "&",
        Op::ExclusiveOr => "^",
        Op::InclusiveOr => "|",
        Op::LogicalAnd => "&&",
        Op::LogicalOr => "||",
        Op::ShiftLeft => "<<",
        Op::ShiftRight => ">>",
    }
}

/// `a op b` for two numbers. The prelude steps in where C++'s operator would differ.
fn arithmetic(op: Op, kind: ScalarKind, a: &str, b: &str) -> String {
    let function = match (op, kind) {
        (Op::Add, ScalarKind::Sint) => "add",
        (Op::Subtract, ScalarKind::Sint) => "subtract",
        (Op::Multiply, ScalarKind::Sint) => "multiply",
        (Op::Divide, ScalarKind::Sint | ScalarKind::Uint) => "divide",
        (Op::Modulo, ScalarKind::Float) => "::fmod",
        (Op::Modulo, _) => "modulo",
        (Op::ShiftLeft, _) => "shift_left",
        (Op::ShiftRight, _) => "shift_right",
        _ => return format!("({a} {} {b})", symbol(op, kind)),
    };
    call(function, &[a, b])
}

/// The sum of the products of two lists of numbers.
pub fn dot<'a>(
    kind: ScalarKind,
    a: impl IntoIterator<Item = &'a String>,
    b: impl IntoIterator<Item = &'a String>,
) -> String {
    let products = a.into_iter().zip(b).map(|(a, b)| arithmetic(Op::Multiply, kind, a, b));
    products.reduce(|sum, term| arithmetic(Op::Add, kind, &sum, &term)).unwrap_or_default()
}

impl Unit<'_> {
    pub fn unary(&mut self, op: UnaryOperator, operand: Operand) -> String {
        let symbol = match op {
            UnaryOperator::Negate => "-",
            UnaryOperator::LogicalNot => "!",
            UnaryOperator::BitwiseNot => "~",
        };
        let wraps = symbol == "-" && self.working_scalar(&operand).kind == ScalarKind::Sint;
        let result = operand.ty.clone();
        self.componentwise(&format!("operator{symbol}"), &[operand], &result, |a| {
            if wraps { call("negate", a) } else { format!("({symbol}{})", a[0]) }
        })
    }

    /// `known` is the right operand, if that is a constant.
    pub fn binary(
        &mut self,
        op: Op,
        operands: &[Operand; 2],
        known: Option<Literal>,
        result: &TypeResolution,
    ) -> String {
        let [a, b] = operands;
        let kind = self.working_scalar(a).kind;
        let (left, right) = (self.inner(&a.ty), self.inner(&b.ty));
        let needs_no_guard = match (op, known) {
            (Op::Divide | Op::Modulo, Some(Literal::U32(1..) | Literal::I32(1..))) => true,
            (Op::ShiftLeft, Some(Literal::U32(..32))) => kind == ScalarKind::Uint,
            (Op::ShiftRight, Some(Literal::U32(..32))) => true,
            _ => false,
        };
        if needs_no_guard && matches!(left, TypeInner::Scalar(_)) {
            return format!("({} {} {})", a.text, symbol(op, kind), b.text);
        }
        // A vector is a row on the left of a matrix, and a column on its right.
        let depth = match (op, left, right) {
            (Op::Multiply, TypeInner::Matrix { columns, .. }, TypeInner::Vector { .. }) => *columns,
            (
                Op::Multiply,
                TypeInner::Matrix { .. } | TypeInner::Vector { .. },
                TypeInner::Matrix { rows, .. },
            ) => *rows,
            _ => {
                let name = format!("operator{}", symbol(op, kind));
                let formula = |it: &[String]| arithmetic(op, kind, &it[0], &it[1]);
                return self.componentwise(&name, operands, result, formula);
            }
        } as usize;
        self.helper("product", operands, result, |it| {
            let (left, rows) = (&it[0], it[0].len() / depth);
            let columns = it[1].chunks(depth);
            let pairs = columns.flat_map(|column| (0..rows).map(move |row| (row, column)));
            pairs.map(|(row, column)| dot(kind, left[row..].iter().step_by(rows), column)).collect()
        })
    }

    pub fn convert(&mut self, operand: Operand, to: Scalar, result: &TypeResolution) -> String {
        let from = self.inner(&operand.ty).scalar().unwrap_or(to);
        if from == to {
            return operand.text;
        }
        let clamps = from.kind == ScalarKind::Float
            && matches!(to.kind, ScalarKind::Sint | ScalarKind::Uint);
        let bounds = clamps.then(|| {
            let (low, high) = min_max_float_representable_by(from, to);
            [low, high].map(|bound| match bound {
                Literal::F16(half) => literal(Literal::F32(half.to_f32())),
                _ => literal(bound),
            })
        });
        let cast = scalar_name(if to == Scalar::F16 { Scalar::F32 } else { to });
        self.componentwise(
            &format!("to_{}", scalar_name(to)),
            &[operand],
            result,
            |a| match &bounds {
                Some([low, high]) => call(&cast, &[call("clamp", &[&a[0], low, high])]),
                None => call(&cast, a),
            },
        )
    }
}
