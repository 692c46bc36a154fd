//! f16 to f32 and back. `half` uses the same instructions, but through a call for each vector.

use half::{f16, slice::HalfFloatSliceExt};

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
mod x86 {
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
