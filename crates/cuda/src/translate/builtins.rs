//! WGSL's built-in functions on numbers.

use naga::common::wgsl::TryToWgsl;
use naga::proc::TypeResolution;
use naga::{MathFunction as F, Scalar, TypeInner};

use super::formulas::{Operand, call};
use super::operators;
use super::types::scalar_name;
use super::unit::Unit;

impl Unit<'_> {
    pub fn builtin(
        &mut self,
        function: F,
        operands: &[Operand],
        result: &TypeResolution,
    ) -> String {
        let Some(name) = function.try_to_wgsl() else { return self.lacks("this function") };
        let callee = match function {
            F::Round => "::rint".to_owned(),
            F::InverseSqrt => "::rsqrt".to_owned(),
            // CUDA has these, with the same meaning.
            F::Acos
            | F::Acosh
            | F::Asin
            | F::Asinh
            | F::Atan
            | F::Atan2
            | F::Atanh
            | F::Ceil
            | F::Cos
            | F::Cosh
            | F::Exp
            | F::Exp2
            | F::Floor
            | F::Fma
            | F::Ldexp
            | F::Log
            | F::Log2
            | F::Pow
            | F::Sin
            | F::Sinh
            | F::Sqrt
            | F::Tan
            | F::Tanh
            | F::Trunc => format!("::{name}"),
            F::Cross
            | F::Determinant
            | F::Distance
            | F::Dot
            | F::FaceForward
            | F::Frexp
            | F::Length
            | F::Modf
            | F::Normalize
            | F::Reflect
            | F::Refract
            | F::Transpose => {
                let scalar = self.working_scalar(&operands[0]);
                let rows = match *self.inner(&operands[0].ty) {
                    TypeInner::Matrix { rows, .. } => rows as usize,
                    _ => 1,
                };
                let formula = |numbers: &[Vec<String>]| across(function, scalar, rows, numbers);
                return self.helper(name, operands, result, formula);
            }
            // The prelude has the rest, and these take or give whole vectors.
            _ if name.contains("pack") => return call(name, &[&operands[0].text]),
            _ => name.to_owned(),
        };
        self.componentwise(name, operands, result, |numbers| call(&callee, numbers))
    }
}

/// The results of a function that does not treat each component by itself.
fn across(function: F, scalar: Scalar, rows: usize, numbers: &[Vec<String>]) -> Vec<String> {
    let (a, b) = (&numbers[0], &numbers[1 % numbers.len()]);
    let dot = |a: &[String], b: &[String]| operators::dot(scalar.kind, a, b);
    let length = |a: &[String]| match a {
        [_] => call("abs", a),
        _ => call("::sqrt", &[dot(a, a)]),
    };
    let each = |formula: &dyn Fn(&str, &str) -> String| -> Vec<String> {
        a.iter().zip(b).map(|(a, b)| formula(a, b)).collect()
    };
    match function {
        F::Dot => vec![dot(a, b)],
        F::Length => vec![length(a)],
        F::Distance => vec![length(&each(&|a, b| format!("({a} - {b})")))],
        F::Normalize => each(&|x, _| format!("{x} / {}", length(a))),
        F::Cross => [(1, 2), (2, 0), (0, 1)]
            .map(|(i, j)| format!("{} * {} - {} * {}", a[i], b[j], a[j], b[i]))
            .into(),
        F::FaceForward => each(&|x, _| format!("{} < 0 ? {x} : -{x}", dot(b, &numbers[2]))),
        F::Reflect => each(&|x, y| format!("{x} - 2 * {} * {y}", dot(a, b))),
        F::Refract => {
            let (ratio, cosine) = (&numbers[2][0], dot(a, b));
            let k = format!("1 - {ratio} * {ratio} * (1 - {cosine} * {cosine})");
            let (zero, bend) = (scalar_name(scalar), format!("({ratio} * {cosine} + ::sqrt({k}))"));
            each(&|x, y| format!("{k} < 0 ? {zero}(0) : {ratio} * {x} - {bend} * {y}"))
        }
        F::Modf => {
            [each(&|x, _| format!("{x} - ::trunc({x})")), each(&|x, _| call("::trunc", &[x]))]
                .concat()
        }
        F::Frexp => {
            ["frexp_fraction", "frexp_exponent"].map(|part| each(&|x, _| call(part, &[x]))).concat()
        }
        F::Transpose => (0..rows).flat_map(|row| a[row..].iter().step_by(rows).cloned()).collect(),
        _ => vec![determinant(a, rows, &Vec::from_iter(0..rows))],
    }
}

/// The determinant of `rows` of the last columns of a matrix, expanded along the first of those.
fn determinant(matrix: &[String], side: usize, rows: &[usize]) -> String {
    let column = &matrix[(side - rows.len()) * side..];
    if let [row] = rows {
        return column[*row].clone();
    }
    let mut sum = String::new();
    for (i, &row) in rows.iter().enumerate() {
        let others: Vec<_> = rows.iter().copied().filter(|&other| other != row).collect();
        sum += if i == 0 { "" } else { [" + ", " - "][i % 2] };
        sum += &format!("{} * {}", column[row], determinant(matrix, side, &others));
    }
    format!("({sum})")
}
