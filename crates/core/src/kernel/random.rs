//! Counter-based random bits: the same on every device, in any order of evaluation.

/// The left rotations of Threefry-2x32's rounds, repeating.
const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
const KEY_PARITY: u32 = 0x1BD1_1BDA;

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011). The low half of each u64 is word 0.
///
/// It needs only 32-bit adds, rotations and xors, which WGSL has.
pub fn threefry(key: u64, counter: u64) -> u64 {
    let ([x], [y]) = blocks(key, [counter as u32], [(counter >> 32) as u32]);
    u64::from(x) | u64::from(y) << 32
}

/// The words of several counters side by side, in loops that a compiler vectorises.
#[inline(always)]
fn blocks<const N: usize>(key: u64, mut x: [u32; N], mut y: [u32; N]) -> ([u32; N], [u32; N]) {
    let (k0, k1) = (key as u32, (key >> 32) as u32);
    let schedule = [k0, k1, k0 ^ k1 ^ KEY_PARITY];
    for group in 0..=5 {
        for &rotation in ROTATIONS[(group + 1) % 2 * 4..][..4].iter().filter(|_| group > 0) {
            for i in 0..N {
                x[i] = x[i].wrapping_add(y[i]);
                y[i] = y[i].rotate_left(rotation) ^ x[i];
            }
        }
        for i in 0..N {
            x[i] = x[i].wrapping_add(schedule[group % 3]);
            y[i] = y[i].wrapping_add(schedule[(group + 1) % 3].wrapping_add(group as u32));
        }
    }
    (x, y)
}

/// The [`random_bits`] of `N` elements, `step` apart from `first`.
#[inline(always)]
pub fn random_run<const N: usize>(key: u64, first: u64, step: u64) -> [u32; N] {
    let (mut low, mut high) = ([0; N], [0; N]);
    for i in 0..N {
        let index = first + i as u64 * step;
        (low[i], high[i]) = (index as u32, (index >> 32) as u32);
    }
    let (mut x, y) = blocks(key, low, high);
    (0..N).for_each(|i| x[i] ^= y[i]);
    x
}

/// The 32 random bits of element `index` of the draw `key`.
#[inline(always)]
pub fn random_bits(key: u64, index: u64) -> u32 {
    let words = threefry(key, index);
    (words ^ words >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threefry_gives_the_published_answers() {
        assert_eq!(threefry(0, 0), 0x99ba4efe_6b200159);
        assert_eq!(threefry(u64::MAX, u64::MAX), 0xbb002be7_1cb996fc);
        assert_eq!(threefry(0x03707344_13198a2e, 0x85a308d3_243f6a88), 0x483df7a0_c4923a9c);
    }
}
