//! Half types to f32 and back. `half` does the same, but through a call or a branch each time.

use fearless_simd::prelude::*;
use half::{f16, slice::HalfFloatSliceExt};

/// The nearest f16.
#[inline(always)]
pub fn round_to_f16(x: f32) -> f32 {
    // Beside a number 2¹³ times as large, only the digits of an f16 are left.
    let power = (x.to_bits() & 0x7f80_0000).clamp(0x3880_0000, 0x4780_0000);
    let larger = f32::from_bits(power + (13 << 23));
    let size = if x.abs() >= 65520.0 { f32::INFINITY } else { x.abs() + larger - larger };
    size.copysign(x)
}

/// The nearest bf16.
#[inline(always)]
pub fn round_to_bf16(x: f32) -> f32 {
    let bits = x.to_bits();
    // All ones for a NaN. With a comparison, the compiler would branch and not vectorise.
    let nan = ((0x7f80_0000 - (bits & 0x7fff_ffff) as i32) >> 31) as u32;
    let rounded = (bits + (!nan & (0x7fff + (bits >> 16 & 1)))) | (nan & 0x40_0000);
    f32::from_bits(rounded & 0xffff_0000)
}

/// A vector's worth of f16.
#[inline(always)]
pub fn load<S: Simd>(simd: S, bytes: &[u8]) -> S::f32s {
    assert_eq!(bytes.len(), 2 * S::f32s::LEN);
    // SAFETY: only these levels have vectors of these widths, and the bytes fill half of one.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::{arch::x86_64::*, mem::transmute_copy as same};
        match S::f32s::LEN {
            16 => return same(&_mm512_cvtph_ps(_mm256_loadu_si256(bytes.as_ptr().cast()))),
            8 => return same(&_mm256_cvtph_ps(_mm_loadu_si128(bytes.as_ptr().cast()))),
            _ => {}
        }
    }
    let pairs = bytes.as_chunks().0;
    let bits = S::u32s::from_fn(simd, |i| u16::from_le_bytes(pairs[i]).into());
    let size = bits & 0x7fff;
    let tiny: S::f32s = size.bitcast::<S::i32s>().to_float::<S::f32s>() * (1.0 / (1 << 24) as f32);
    let normal = (size << 13) + 0x3800_0000;
    let large = size.simd_lt(0x7c00).select(normal, normal + 0x3800_0000);
    (size.simd_lt(0x400).select(tiny.bitcast::<S::u32s>(), large) | (bits ^ size) << 16).bitcast()
}

pub fn widen(from: &[f16], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if x86::is_usable() {
        // SAFETY: the processor has the instructions.
        return unsafe { x86::widen(from, to) };
    }
    from.convert_to_f32_slice(to);
}

pub fn narrow(from: &[f32], to: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if x86::is_usable() {
        // SAFETY: the processor has the instructions.
        return unsafe { x86::narrow(from, to) };
    }
    to.convert_from_f32_slice(from);
}

#[cfg(target_arch = "x86_64")]
pub(super) mod x86 {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;

    use super::{HalfFloatSliceExt, f16};

    /// The AVX2 level includes F16C.
    pub fn is_usable() -> bool {
        crate::threads::Resources::current().level.as_avx2().is_some()
    }

    #[target_feature(enable = "avx,f16c")]
    pub fn widen(from: &[f16], to: &mut [f32]) {
        let ((from, from_rest), (to, to_rest)) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
        for (to, &from) in to.iter_mut().zip(from) {
            *to = cast(_mm256_cvtph_ps(cast(from)));
        }
        from_rest.convert_to_f32_slice(to_rest);
    }

    #[target_feature(enable = "avx,f16c")]
    pub fn narrow(from: &[f32], to: &mut [f16]) {
        let ((from, from_rest), (to, to_rest)) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
        for (to, &from) in to.iter_mut().zip(from) {
            *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(from)));
        }
        to_rest.convert_from_f32_slice(from_rest);
    }
}
