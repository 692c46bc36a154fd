//! The dot product of bytes, which each instruction set does its own way.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::mem::transmute_copy as same;

use fearless_simd::prelude::*;

use crate::simd::load;

/// Whether [`dot`] takes every code as unsigned, as AVX-512 does.
#[inline(always)]
pub fn takes_unsigned<S: Simd>() -> bool {
    S::u32s::LEN == 16
}

/// Whether this is an Arm processor with the dot product instruction.
pub fn has_sdot() -> bool {
    cfg_select! {
        target_arch = "aarch64" => { std::arch::is_aarch64_feature_detected!("dotprod") }
        _ => { false }
    }
}

/// In each lane, the sum of the products of the bytes of `codes` and of `quads`. Those are from
/// -127 to 127. The codes are signed, unless they have a `largest`.
#[inline(always)]
#[allow(unused_variables, reason = "x86 has no `sdot`, and only x86 gains from `largest`")]
pub fn dot<S: Simd>(
    (simd, has_sdot): (S, bool),
    codes: &[S::u32s],
    largest: Option<u8>,
    quads: &[i32],
) -> S::i32s {
    let mut sum = S::i32s::splat(simd, 0);
    #[cfg(target_arch = "x86_64")]
    if let (8, Some(largest)) = (S::u32s::LEN, largest) {
        // Small codes can stay in 16 bits for several steps.
        let steps = 1 << (128 / usize::from(largest)).ilog2();
        // SAFETY: only AVX2 has vectors of this width.
        unsafe {
            let mut pairs = _mm256_setzero_si256();
            for (step, (codes, &quad)) in codes.iter().zip(quads).enumerate() {
                let products = _mm256_maddubs_epi16(same(codes), _mm256_set1_epi32(quad));
                pairs = _mm256_add_epi16(pairs, products);
                if (step + 1) % steps == 0 || step + 1 == quads.len() {
                    sum += same::<_, S::i32s>(&_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
                    pairs = _mm256_setzero_si256();
                }
            }
        }
        return sum;
    }
    for (codes, &quad) in codes.iter().zip(quads) {
        let quad = S::i32s::splat(simd, quad);
        sum = match S::u32s::LEN {
            // SAFETY: only AVX-512 has vectors of this width, and its level includes VNNI.
            #[cfg(target_arch = "x86_64")]
            16 => unsafe { same(&_mm512_dpbusd_epi32(same(&sum), same(codes), same(&quad))) },
            // SAFETY: only AVX2 has vectors of this width.
            #[cfg(target_arch = "x86_64")]
            8 => unsafe {
                let signed = _mm256_sign_epi8(same(&quad), same(codes));
                let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(same(codes)), signed);
                sum + same::<_, S::i32s>(&_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            },
            // SAFETY: the processor has the instruction, which touches only these registers.
            #[cfg(target_arch = "aarch64")]
            4 if has_sdot => unsafe {
                type Words = std::arch::aarch64::int32x4_t;
                let mut sum: Words = same(&sum);
                std::arch::asm!(
                    ".arch_extension dotprod",
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sum,
                    in(vreg) same::<_, Words>(codes),
                    in(vreg) same::<_, Words>(&quad),
                    options(pure, nomem, nostack),
                );
                same(&sum)
            },
            // Of a dot product of bytes, LLVM 22 makes a relaxed wasm instruction that takes 7 bits.
            _ => {
                let (a, b) = (codes.bitcast::<S::i16s>(), quad.bitcast::<S::i16s>());
                let even = (a << 8 >> 8).pairwise_dot_product(b << 8 >> 8);
                sum + even + (a >> 8).pairwise_dot_product(b >> 8)
            }
        };
    }
    sum
}

/// Adds to each 32-bit lane of `sums` the products of its four `signed` and `unsigned` bytes. Unlike
/// [`dot`], it takes any bytes.
#[inline(always)]
pub fn add_byte_products<S: Simd, V: SimdBase<S>>(simd: S, signed: V, unsigned: V, sums: V) -> V {
    assert_eq!(size_of::<V::Array>(), S::u8s::LEN);
    let words = |x: V| {
        // SAFETY: both kinds of vector are of one size, and any bits are numbers.
        unsafe { load::<S, S::i32s>(simd, x.as_slice().as_ptr().cast()) }
    };
    let (signed, unsigned, sums) = (words(signed), words(unsigned), words(sums));
    let sums: S::i32s = match S::i32s::LEN {
        // SAFETY: only AVX-512 has vectors of this width, and its level includes VNNI.
        #[cfg(target_arch = "x86_64")]
        16 => unsafe { same(&_mm512_dpbusd_epi32(same(&sums), same(&unsigned), same(&signed))) },
        // AVX2's product of bytes would saturate.
        _ => {
            let (a, b) = (signed.bitcast::<S::i16s>(), unsigned.bitcast::<S::u16s>());
            let even = (a << 8 >> 8).pairwise_dot_product((b & 255).bitcast::<S::i16s>());
            sums + even + (a >> 8).pairwise_dot_product((b >> 8).bitcast::<S::i16s>())
        }
    };
    // SAFETY: as for `words`.
    unsafe { load(simd, sums.as_slice().as_ptr().cast()) }
}
