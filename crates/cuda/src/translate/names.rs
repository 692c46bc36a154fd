//! C++ names for WGSL's, changed only where they would mean something else.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::prelude;

/// C++'s keywords, and the macros of compilers.
const LANGUAGE: &str = "NULL alignas alignof and and_eq asm assert auto bitand bitor bool break \
    case catch char char8_t char16_t char32_t class co_await co_return co_yield compl concept \
    const const_cast consteval constexpr constinit continue decltype default delete do double \
    dynamic_cast else enum explicit export extern false float for friend goto if inline int linux \
    long memcpy mutable namespace new noexcept not not_eq nullptr offsetof operator or or_eq \
    private protected public register reinterpret_cast requires restrict return short signed \
    sizeof static static_assert static_cast struct switch template this thread_local throw true \
    try typedef typeid typename typeof union unix unsigned using virtual void volatile wchar_t \
    while xor xor_eq";

/// What the translator writes, besides the prelude's functions.
const OUTPUT: &str = "DEVICE GRID_CONSTANT Thread WHOLE_WARP Word Words array padded vec2 vec3 \
    vec4 f16 f32 f64 i32 i64 u8 u16 u32 u64 wgsl situ_main blockIdx gridDim threadIdx to_bool \
    to_f16 to_f32 to_f64 to_i32 to_i64 to_u32 to_u64 acos acosh all any asin asinh atan atan2 \
    atanh ceil cos cosh cross determinant distance dot exp exp2 faceForward floor fma frexp \
    inverseSqrt ldexp length log log2 modf normalize pow product reflect refract round sin sinh \
    sqrt tan tanh transpose trunc";

/// How the names of CUDA's macros start.
const MACRO_PREFIXES: [&str; 5] = ["cuda", "CUDA", "CU_", "NV_", "va_"];

static RESERVED: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    LANGUAGE.split(' ').chain(OUTPUT.split(' ')).chain(prelude::function_names()).collect()
});

pub fn is_reserved(name: &str) -> bool {
    RESERVED.contains(name)
}

/// The names taken in one scope.
#[derive(Default)]
pub struct Scope {
    /// For each, the last number put after it to make another.
    taken: FxHashMap<String, u32>,
}

impl Scope {
    /// Takes a name like `wanted` that hides nothing in `outer`.
    pub fn claim(&mut self, wanted: &str, outer: Option<&Scope>) -> String {
        let stem = spelled(wanted);
        let mut number = self.taken.get(&stem).copied().unwrap_or(0);
        let mut name = stem.clone();
        while is_reserved(&name)
            || self.taken.contains_key(&name)
            || outer.is_some_and(|outer| outer.taken.contains_key(&name))
        {
            number += 1;
            name = format!("{}_{number}", stem.trim_end_matches('_'));
        }
        self.taken.insert(name.clone(), 0);
        self.taken.insert(stem, number);
        name
    }
}

/// `name` in ASCII, and clear of the patterns that C++ and CUDA keep for themselves.
fn spelled(name: &str) -> String {
    let mut ascii = String::new();
    for c in name.chars() {
        if c.is_ascii_alphanumeric() {
            ascii.push(c);
        } else if !c.is_ascii() {
            ascii += &format!("u{:04x}", u32::from(c));
        } else if !ascii.is_empty() && !ascii.ends_with('_') {
            ascii.push('_');
        }
    }
    let is_macro = MACRO_PREFIXES.iter().any(|prefix| ascii.starts_with(prefix));
    if is_macro || !ascii.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ascii.insert_str(0, "my_");
    }
    ascii
}

/// Whether `c` can be part of an identifier.
pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
