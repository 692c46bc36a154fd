//! WGSL for the steps of a [`Program`](situ_core::Program), with the same meaning on every driver.
//!
//! WGSL promises little about NaN, infinity, large arguments or f64, so most steps are calls into
//! the library in `wgsl/maths`, where a function is named for its op and lane: `max_f32`.

mod library;

use std::cell::{Cell, RefCell};

use situ_core::{BinaryOp, DType, Lane, UnaryOp};

use crate::Target;

/// Writes scalar expressions for one shader, and remembers what they need.
///
/// An operand is a name, a call or anything in parentheses, and so is every result.
pub struct Maths {
    int64: bool,
    /// The `enable` line of a shader that keeps f16 values on the device's own terms.
    pub(crate) f16_enables: Option<&'static str>,
    uses_f64: Cell<bool>,
    used: RefCell<library::Used>,
}

impl Maths {
    /// Starts a shader for `target`.
    pub fn new(target: &Target) -> Maths {
        Maths {
            int64: target.int64,
            f16_enables: None,
            uses_f64: Cell::new(false),
            used: RefCell::default(),
        }
    }

    /// The `enable` lines, which must open the shader, and the functions, which may go anywhere.
    pub fn finish(&self) -> (String, String) {
        let enables = if self.uses_f64.get() { "enable wgpu_f64;\n" } else { "" };
        (
            [enables, self.f16_enables.unwrap_or("")].concat(),
            self.used.borrow().iter().map(|(_, text)| *text).collect(),
        )
    }

    /// Includes the library functions that hand-written `code` calls, such as `is_nan_f32`.
    pub fn require(&self, code: &str) {
        self.uses_f64.set(self.uses_f64.get() || code.contains("_f64("));
        library::link(code, self.int64, &mut self.used.borrow_mut());
    }

    /// The WGSL type of `lane`. Without `int64`, an i64 is its low and high words.
    pub fn type_name(&self, lane: Lane) -> &'static str {
        match self.suffix(lane) {
            "pair" => "vec2<u32>",
            name => name,
        }
    }

    /// `op(a)`.
    pub fn unary(&self, op: UnaryOp, lane: Lane, a: &str) -> String {
        use {Lane::*, UnaryOp::*};
        let name = match (op, lane) {
            (Not, Bool) => return format!("(!{a})"),
            (Not, _) => return format!("(~{a})"),
            (Abs, U32) => return a.to_owned(),
            (Neg, I32 | U32 | I64) => {
                let zero = format!("{}()", self.type_name(lane));
                return self.binary(BinaryOp::Sub, lane, &zero, a);
            }
            (Floor, _) => return format!("floor({a})"),
            (Ceil, _) => return format!("ceil({a})"),
            (Round, _) => "round",
            (Trunc, _) => "trunc",
            (Neg, _) => "neg",
            (Abs, _) => "abs",
            (Sqrt, _) => "sqrt",
            (Exp, _) => "exp",
            (Exp2, _) => "exp2",
            (Expm1, _) => "expm1",
            (Log, _) => "log",
            (Log2, _) => "log2",
            (Log1p, _) => "log1p",
            (Sin, _) => "sin",
            (Cos, _) => "cos",
            (Tanh, _) => "tanh",
            (Sigmoid, _) => "sigmoid",
            (Erf, _) => "erf",
            (Gelu, _) => "gelu",
            (GeluTanh, _) => "gelu_tanh",
        };
        self.call_in_lane(name, lane, &[a])
    }

    /// `op(a, b)`, where `lane` is the operands'.
    pub fn binary(&self, op: BinaryOp, lane: Lane, a: &str, b: &str) -> String {
        use BinaryOp::*;
        let is_pair = lane == Lane::I64 && !self.int64;
        let is_float = matches!(lane, Lane::F32 | Lane::F64);
        let infix = |operator: &str| format!("({a} {operator} {b})");
        let (name, operator) = match (op, lane) {
            (And, _) | (Min | Mul, Lane::Bool) => return infix("&"),
            (Or, _) | (Max | Add, Lane::Bool) => return infix("|"),
            (Xor, Lane::Bool) => return infix("!="),
            (Xor, _) => return infix("^"),
            (Lt, Lane::Bool) => return format!("(!{a} & {b})"),
            (Le, Lane::Bool) => return format!("(!{a} | {b})"),
            (Max, _) if !is_pair && !is_float => return format!("max({a}, {b})"),
            (Min, _) if !is_pair && !is_float => return format!("min({a}, {b})"),
            (Add, _) => ("add", Some("+")),
            (Sub, _) => ("sub", Some("-")),
            (Mul, _) => ("mul", Some("*")),
            (Eq, _) => ("eq", Some("==")),
            (Ne, _) => ("ne", Some("!=")),
            (Lt, _) => ("lt", Some("<")),
            (Le, _) => ("le", Some("<=")),
            (Max, _) => ("max", None),
            (Min, _) => ("min", None),
            (Div, _) => ("div", None),
            (FloorDiv, _) => ("floor_div", None),
            (Rem, _) => ("rem", None),
            (Pow, _) => ("pow", None),
            (Atan2, _) => ("atan2", None),
            (Shl, _) => ("shl", None),
            (Shr, _) => ("shr", None),
        };
        let needs_library = is_pair || (is_float && op.is_comparison());
        match operator {
            Some(operator) if !needs_library => infix(operator),
            _ => self.call_in_lane(name, lane, &[a, b]),
        }
    }

    /// `a` if `condition`, else `b`.
    pub fn select(&self, _lane: Lane, condition: &str, a: &str, b: &str) -> String {
        format!("select({b}, {a}, {condition})")
    }

    /// `a` converted as Rust's `as` does.
    pub fn cast(&self, from: Lane, to: Lane, a: &str) -> String {
        use Lane::*;
        let (source, target) = (self.suffix(from), self.suffix(to));
        match (from, to) {
            _ if from == to => a.to_owned(),
            (_, Bool) if source == "pair" || matches!(from, F32 | F64) => {
                format!("(!{})", self.call(&format!("is_zero_{source}"), &[a]))
            }
            (_, Bool) => format!("({a} != {source}())"),
            (F32 | F64, I32 | U32) => self.call(&format!("{target}_from_{source}"), &[a]),
            (F32 | F64, I64) => self.unpaired(self.call(&format!("pair_from_{source}"), &[a])),
            // Drivers that emulate i64 may round twice.
            (I64, F32 | F64) => self.call(&format!("{target}_from_pair"), &[&self.paired(a)]),
            (I32, I64) if !self.int64 => self.call("pair_from_i32", &[a]),
            (_, I64) if !self.int64 => format!("vec2(u32({a}), 0u)"),
            (I64, _) if !self.int64 => format!("{target}({a}.x)"),
            // naga would extend the sign.
            (U32, I64) => format!("i64(u64({a}))"),
            _ => format!("{target}({a})"),
        }
    }

    /// `a` as it would be after a store in `dtype` and a load.
    pub fn narrow(&self, dtype: DType, a: &str) -> String {
        match dtype.size() {
            _ if dtype == DType::F16 => self.call("narrow_f16", &[a]),
            1 | 2 => self.widen(dtype, &self.to_bits(dtype, a)),
            _ => a.to_owned(),
        }
    }

    /// The value of `lane` whose bits are two `u32` expressions. A 32-bit lane ignores `high`.
    #[allow(clippy::wrong_self_convention)]
    pub fn from_words(&self, lane: Lane, low: &str, high: &str) -> String {
        match lane {
            Lane::I64 => self.unpaired(format!("vec2<u32>({low}, {high})")),
            Lane::F64 => self.call("f64_from_bits", &[&format!("vec2<u32>({low}, {high})")]),
            _ => self.widen(lane.dtype(), &format!("({low})")),
        }
    }

    /// The bits of `a` as a `vec2<u32>`, low word first.
    pub fn to_words(&self, lane: Lane, a: &str) -> String {
        match lane {
            Lane::I64 => self.paired(a),
            Lane::F64 => self.call("words_f64", &[a]),
            _ => format!("vec2({}, 0u)", self.to_bits(lane.dtype(), a)),
        }
    }

    /// The element of `dtype` in the low end of the `u32` `bits`, in its lane.
    pub fn widen(&self, dtype: DType, bits: &str) -> String {
        match dtype {
            DType::Bool => format!("((({bits}) & 0xffu) != 0u)"),
            DType::U8 => format!("i32(({bits}) & 0xffu)"),
            // The compiler cancels this against the conversion back.
            DType::F16 if self.f16_enables.is_some() => format!("unpack2x16float({bits}).x"),
            DType::I8 | DType::F16 | DType::BF16 => self.call(&format!("widen_{dtype}"), &[bits]),
            DType::I32 => format!("bitcast<i32>({bits})"),
            DType::U32 => format!("u32({bits})"),
            DType::F32 => self.call("f32_from_bits", &[bits]),
            _ => self.from_words(Lane::of(dtype), bits, "0u"),
        }
    }

    /// The stored bits of `a` as a zero-extended `u32`; of a 64-bit dtype, the low word.
    pub fn to_bits(&self, dtype: DType, a: &str) -> String {
        match dtype {
            DType::Bool | DType::I32 | DType::U32 => format!("u32({a})"),
            DType::U8 | DType::I8 => format!("(u32({a}) & 0xffu)"),
            DType::F16 | DType::BF16 => self.call(&format!("bits_{dtype}"), &[a]),
            DType::F32 => format!("bitcast<u32>({a})"),
            _ => format!("{}.x", self.to_words(Lane::of(dtype), a)),
        }
    }

    /// [`random_bits`](situ_core::random_bits) of three `u32` expressions.
    pub fn random(&self, key_low: &str, key_high: &str, index: &str) -> String {
        self.call("random_bits", &[&format!("vec2<u32>({key_low}, {key_high})"), index])
    }

    fn suffix(&self, lane: Lane) -> &'static str {
        self.uses_f64.set(self.uses_f64.get() || lane == Lane::F64);
        match lane {
            Lane::Bool => "bool",
            Lane::I32 => "i32",
            Lane::U32 => "u32",
            Lane::I64 if self.int64 => "i64",
            Lane::I64 => "pair",
            Lane::F32 => "f32",
            Lane::F64 => "f64",
        }
    }

    fn call(&self, name: &str, arguments: &[&str]) -> String {
        self.uses_f64.set(self.uses_f64.get() || name.contains("f64"));
        self.require(name);
        format!("{name}({})", arguments.join(", "))
    }

    /// Calls the library's `name` for `lane`. Its i64 functions all take pairs.
    fn call_in_lane(&self, name: &str, lane: Lane, arguments: &[&str]) -> String {
        if lane == Lane::I64 && self.int64 {
            let pairs: Vec<String> = arguments.iter().map(|a| self.paired(a)).collect();
            return self.unpaired(self.call(&format!("{name}_pair"), &[&pairs.join(", ")]));
        }
        self.call(&format!("{name}_{}", self.suffix(lane)), arguments)
    }

    fn paired(&self, a: &str) -> String {
        if self.int64 { self.call("pair_from_i64", &[a]) } else { a.to_owned() }
    }

    fn unpaired(&self, pair: String) -> String {
        if self.int64 { self.call("i64_from_pair", &[&pair]) } else { pair }
    }
}
