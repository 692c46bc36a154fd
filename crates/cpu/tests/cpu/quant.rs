use situ_core::*;

use crate::support::*;

const ROWS: usize = 80;
const DEPTH: usize = 512;
/// For each of `Format::ALL`, the `checksum` of what the gguf package makes of the bytes of `weight`.
const CHECKSUMS: [u32; 16] = [
    0x984b_1880,
    0xc9b5_f800,
    0x814c_2143,
    0xb9a5_9e00,
    0x55c8_6f32,
    0x0847_d972,
    0xe018_3800,
    0x65a6_998f,
    0x1f93_bc13,
    0x7c10_ffc0,
    0x14b5_7ac0,
    0x726b_bcda,
    0x9ba0_0000,
    0x00aa_4000,
    0x88fe_0000,
    0x96b0_2f8d,
];

fn checksum(bits: &[u64]) -> u32 {
    let term = |(i, &bits): (usize, &u64)| {
        (f32::from_bits(bits as u32) + 0.0).to_bits().wrapping_mul(2 * i as u32 + 1)
    };
    bits.iter().enumerate().map(term).fold(0, u32::wrapping_add)
}

/// Scrambled bytes, but for those that could make a float infinite.
fn weight(format: Format) -> Array {
    let len = ROWS * DEPTH / format.block_len() * format.block_bytes();
    let scrambled =
        (0..len as u32).map(|i| (i.wrapping_mul(i).wrapping_mul(2_654_435_761) >> 24) as u8);
    let rows: Vec<u8> = scrambled.map(|x| if x & 0x7c == 0x7c { x ^ 0x40 } else { x }).collect();
    let (mut tiles, size) = (vec![0; len], len / ROWS * TILE);
    for (rows, tile) in rows.chunks(size).zip(tiles.chunks_mut(size)) {
        situ_cpu::interleave(format, rows, tile);
    }
    let words = tiles.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word).into());
    Array::new(DType::U32, &[len / 4], words.collect())
}

fn unpacking(format: Format) -> Case {
    let index = Array::new(DType::I32, &[ROWS], (0..ROWS).map(|row| row as f64).collect());
    let op = Primitive::Unpack(
        format,
        IndexedAxis { op: "test", size: ROWS, stride: DEPTH, refusal: None },
    );
    Case::new(op, &[&weight(format), &index], DType::F32, ROWS * DEPTH)
}

#[test]
fn every_format_unpacks_to_the_bits_of_the_gguf_package() {
    for (&format, want) in Format::ALL.iter().zip(CHECKSUMS) {
        for (level, bits) in unpacking(format).bits() {
            assert_eq!(checksum(&bits), want, "{format} on {level}");
        }
    }
}

#[test]
fn every_format_multiplies_one_row_a_few_and_many() {
    let mut rng = Rng(40 << 32);
    for &format in Format::ALL {
        let float = |bits: &u64| f64::from(f32::from_bits(*bits as u32));
        let known: Vec<f64> =
            unpacking(format).bits().next().unwrap().1.iter().map(float).collect();
        for height in [1, 5, 35] {
            // Each run has a peak of 127, so that rounding to 8 bits changes nothing.
            let code = |i: usize| if i % 16 == 3 { -127.0 } else { rng.below(255) as f64 - 127.0 };
            let x: Vec<f64> = (0..height * DEPTH).map(code).map(|x| x * 2f64.powi(-24)).collect();
            let matrices = [Some(QuantizedMatrix { format, rows: ROWS - 3 }), None, None];
            let op = Primitive::Project(Projection { matrices, norm: None, gate: None });
            let rows = Array::new(DType::F32, &[height, DEPTH], x.clone());
            let case = Case::new(op, &[&rows, &weight(format)], DType::F32, height * (ROWS - 3));
            for (level, bits) in case.bits() {
                for ([row, column], got) in indices([height, ROWS - 3]).zip(bits.iter().map(float))
                {
                    let terms = (0..DEPTH).map(|i| x[row * DEPTH + i] * known[column * DEPTH + i]);
                    let (want, size) =
                        (terms.clone().sum::<f64>(), terms.map(f64::abs).sum::<f64>());
                    assert!(
                        (got - want).abs() <= 4e-6 * size,
                        "{got}, not {want}, on {level}: {case}"
                    );
                }
            }
        }
    }
}
