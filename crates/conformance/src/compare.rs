//! The corpus's rule for when a result is right.

use situ::{DType, Result, Tensor, bf16, f16};

use crate::case::{Expectation, Tolerance};

/// How `got`, whose elements are `bytes`, differs from `want`, if it does.
pub(crate) fn difference(
    got: &Tensor,
    bytes: &[u8],
    want: &Tensor,
    Expectation { tol, open, .. }: &Expectation,
) -> Result<Option<String>> {
    let dtype = want.dtype();
    let describe = |x: &Tensor| format!("{}{:?}", x.dtype(), x.shape());
    if (got.dtype(), got.shape()) != (dtype, want.shape()) {
        return Ok(Some(format!("expected {}, but got {}", describe(want), describe(got))));
    }
    let wanted = want.to_bytes()?;
    let pairs = bytes.chunks(dtype.size()).zip(wanted.chunks(dtype.size()));
    let mut wrong = pairs
        .enumerate()
        .filter(|(at, (got, want))| !agree(got, want, dtype, *tol) && !open.contains(at));
    Ok(wrong.next().map(|(position, (got, expected))| {
        let [got, expected] = [got, expected].map(|element| show(element, dtype));
        let (count, total) = (1 + wrong.count(), want.numel());
        format!("element {position} is {got}, not {expected}; {count} of {total} are wrong")
    }))
}

fn agree(got: &[u8], want: &[u8], dtype: DType, tolerance: Option<Tolerance>) -> bool {
    let (Some(a), Some(b)) = (float(got, dtype), float(want, dtype)) else { return got == want };
    let is_close =
        |Tolerance { rtol, atol }| b.is_finite() && (a - b).abs() <= atol + rtol * b.abs();
    got == want || a.is_nan() && b.is_nan() || tolerance.is_some_and(is_close)
}

fn bits(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn float(element: &[u8], dtype: DType) -> Option<f64> {
    let bits = bits(element);
    Some(match dtype {
        DType::F16 => f16::from_bits(bits as u16).into(),
        DType::BF16 => bf16::from_bits(bits as u16).into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F64 => f64::from_bits(bits),
        _ => return None,
    })
}

fn show(element: &[u8], dtype: DType) -> String {
    match (float(element, dtype), dtype) {
        (Some(value), _) => format!("{value:?}"),
        (None, DType::I8) => (bits(element) as i8).to_string(),
        (None, DType::I32) => (bits(element) as i32).to_string(),
        (None, _) => (bits(element) as i64).to_string(),
    }
}
