//! Run-time choice of instructions, and the vector routines that kernels share.
//!
//! Code gets a level's instructions only if it is inlined into [`vectorized!`], so everything that
//! takes a `Simd` token is `#[inline(always)]`, closures included.

pub mod halves;
pub mod math;
pub mod moves;
pub mod picks;
pub mod power;
pub mod slices;
pub mod stored;

use fearless_simd::{Level, prelude::*};

/// The level that every processor of the target has.
#[inline(always)]
pub fn baseline() -> impl Simd {
    cfg_select! {
        target_feature = "sse2" => { Level::baseline().as_sse2().expect("the target has it") }
        all(target_arch = "aarch64", target_feature = "neon") => {
            Level::baseline().as_neon().expect("the target has it")
        }
        target_feature = "simd128" => {
            Level::baseline().as_wasm_simd128().expect("the target has it")
        }
        _ => { fearless_simd::Fallback::new() }
    }
}

/// Compiles `$body` for each level, and runs it at that of the current kernel.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        match $crate::threads::Resources::current().level {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(simd) => vectorized!(simd, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(simd) => vectorized!(simd, $simd => $body),
            _ => {
                let simd = $crate::simd::baseline();
                vectorized!(simd, $simd => $body)
            }
        }
    };
    ($token:ident, $simd:pat => $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || {
            let $simd = $token;
            $body
        })
    };
}
pub(crate) use vectorized;

/// The levels of this processor that have code of their own, from the best down.
pub fn levels() -> Vec<Level> {
    let best = Level::new();
    cfg_select! {
        target_arch = "x86_64" => {
            let (avx512, avx2) = (best.as_avx512(), best.as_avx2());
            let sse2 = best.as_sse2().map(Level::Sse2);
            [avx512.map(Level::Avx512), avx2.map(Level::Avx2), sse2].into_iter().flatten().collect()
        }
        _ => { vec![best] }
    }
}

pub fn name(level: Level) -> &'static str {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "AVX-512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "AVX2",
        _ if cfg!(target_feature = "sse2") => "SSE2",
        _ if cfg!(all(target_arch = "aarch64", target_feature = "neon")) => "NEON",
        _ if cfg!(target_feature = "simd128") => "SIMD128",
        _ => "scalar",
    }
}

/// # Safety
///
/// `from` points to a vector's worth of elements.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise.
    V::load_array(simd, unsafe { from.cast::<V::Array>().read_unaligned() })
}

/// # Safety
///
/// `to` points to a vector's worth of elements, which may be written.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<V::Array>().write_unaligned(vector.to_array()) }
}

/// A vector that starts with `values`, which are fewer than fill it, and goes on with `padding`.
#[inline(always)]
pub fn load_short<S: Simd, V: SimdBase<S>>(
    simd: S,
    values: &[V::Element],
    padding: V::Element,
) -> V {
    let mut vector = V::splat(simd, padding);
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() && size_of::<V::Array>() == 64 {
        use std::arch::x86_64::{__m512i, _mm512_mask_loadu_epi8};
        let mask = (1 << (size_of_val(values) % 64)) - 1;
        let whole = vector.as_mut_slice().as_mut_ptr().cast::<__m512i>();
        // SAFETY: the level has the instruction, `whole` is 64 bytes, and the mask fits `values`.
        unsafe {
            let from = values.as_ptr().cast();
            whole.write_unaligned(_mm512_mask_loadu_epi8(whole.read_unaligned(), mask, from));
        }
        return vector;
    }
    vector.as_mut_slice()[..values.len()].copy_from_slice(values);
    vector
}

/// Fills `to`, which is shorter than a vector, from the start of `vector`.
#[inline(always)]
pub fn store_short<S: Simd, V: SimdBase<S>>(vector: V, to: &mut [V::Element]) {
    #[cfg(target_arch = "x86_64")]
    if vector.token().level().as_avx512().is_some() && size_of::<V::Array>() == 64 {
        use std::arch::x86_64::{__m512i, _mm512_mask_storeu_epi8};
        let mask = (1 << (size_of_val(to) % 64)) - 1;
        let whole = vector.as_slice().as_ptr().cast::<__m512i>();
        // SAFETY: the level has the instruction, `whole` is 64 bytes, and the mask ends in `to`.
        return unsafe {
            _mm512_mask_storeu_epi8(to.as_mut_ptr().cast(), mask, whole.read_unaligned())
        };
    }
    to.copy_from_slice(&vector.as_slice()[..to.len()]);
}

/// Hints that the cache line at `address`, which need not be valid, will be used soon.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has the instruction, and it cannot fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        _ => { let _ = address; }
    }
}

/// Memory that is needed next. A loop that computes a lot fetches it on the side, so that the
/// arithmetic and the traffic overlap.
#[derive(Clone, Copy)]
pub struct Ahead<const N: usize>(pub [*const u8; N]);

impl<const N: usize> Ahead<N> {
    #[inline(always)]
    pub fn fetch(&mut self, bytes: usize) {
        for address in &mut self.0 {
            prefetch(*address);
            *address = address.wrapping_add(bytes);
        }
    }
}
