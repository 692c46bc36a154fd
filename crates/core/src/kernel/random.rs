//! Counter-based random bits: the same on every device, in any order of evaluation.

/// The left rotations of Threefry-2x32's rounds, repeating.
const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
const KEY_PARITY: u32 = 0x1BD1_1BDA;

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011). The low half of each u64 is word 0.
///
/// It needs only 32-bit adds, rotations and xors, which WGSL has.
#[inline(always)]
pub fn threefry(key: u64, counter: u64) -> u64 {
    let (k0, k1) = (key as u32, (key >> 32) as u32);
    let schedule = [k0, k1, k0 ^ k1 ^ KEY_PARITY];
    let mut x = (counter as u32).wrapping_add(k0);
    let mut y = ((counter >> 32) as u32).wrapping_add(k1);
    for group in 1..=5 {
        for round in 0..4 {
            x = x.wrapping_add(y);
            y = y.rotate_left(ROTATIONS[(group - 1) % 2 * 4 + round]) ^ x;
        }
        x = x.wrapping_add(schedule[group % 3]);
        y = y.wrapping_add(schedule[(group + 1) % 3]).wrapping_add(group as u32);
    }
    u64::from(x) | u64::from(y) << 32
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
