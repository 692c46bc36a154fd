use situ_core::{Convolution, DType, Layout, Primitive, inverse};
use situ_shaders::{Choice, Compiler, Target};

use super::rig::{Data, Rig, strided};
use crate::support::{ADAPTER, Random};

/// `shape`, stored with its axes in `order`.
fn stored(shape: &[usize], order: &[usize]) -> Layout {
    let reordered: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
    Layout::contiguous(&reordered).permuted(&inverse(order))
}

/// Asserts that the `variants` which ran have this `mark`, and so that a test reached its subject.
#[track_caller]
fn assert_ran(variants: String, mark: &str) {
    assert!(variants.contains(mark), "no `{mark}` in `{variants}`");
}

/// Checks a product, and gives the variants that computed it.
fn multiply(rig: &Rig, a: &Data, b: &Data) -> String {
    let shape = &a.view.layout.shape;
    let (m, k, n) =
        (shape[shape.len() - 2], shape[shape.len() - 1], b.view.layout.shape[shape.len() - 1]);
    let (left, right) = (a.values(), b.values());
    let mut want = vec![0.0; left.len() / k * n];
    for (row, sums) in want.chunks_mut(n).enumerate() {
        for depth in 0..k {
            let (scale, line) = (left[row * k + depth], &right[(row / m * k + depth) * n..][..n]);
            sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += scale * value);
        }
    }
    let mut kernel = rig.kernel(Primitive::Matmul, &[&a.view, &b.view], a.view.dtype, want.len());
    rig.add_bias(&mut kernel, &mut want, n);
    let variants = rig.variants(&kernel);
    rig.check(kernel, &want, 0.0);
    variants
}

/// A batch of products, with either operand perhaps stored transposed.
pub fn matmul(
    rig: &Rig,
    dtype: DType,
    [batch, m, k, n]: [usize; 4],
    transposed: [bool; 2],
) -> String {
    let [a, b] = transposed.map(|transposed| if transposed { [0, 2, 1] } else { [0, 1, 2] });
    let a = rig.seeded(dtype, stored(&[batch, m, k], &a), 1);
    multiply(rig, &a, &rig.seeded(dtype, stored(&[batch, k, n], &b), 2))
}

#[test]
fn matmul_is_right_at_tile_edges_however_its_operands_lie() {
    for rig in [Rig::software(), Rig::plain()] {
        for sizes in [[2, 36, 20, 68], [1, 1, 132, 36], [1, 36, 132, 1]] {
            for transposed in [[false, false], [false, true], [true, false]] {
                matmul(&rig, DType::F32, sizes, transposed);
            }
        }
        for sizes in [
            [1, 1, 1, 1],
            [3, 31, 33, 65],
            [1, 33, 1, 31],
            [2, 3, 131, 5],
            [1, 5, 17, 2],
            [1, 130, 7, 35],
        ] {
            matmul(&rig, DType::F32, sizes, [false; 2]);
        }
    }
}

#[test]
fn the_large_tiles_of_a_gpu_are_right_at_their_edges() {
    let (hardware, plain) = (Rig::hardware(), Rig::plain());
    for (rig, sizes, transposed, tile) in [
        (&hardware, [128, 33, 36, 36], [false, true], "DOWN=8 ACROSS=16 TALL=2 WIDE=1"),
        (&hardware, [128, 36, 20, 68], [true, false], "DOWN=8 ACROSS=16 TALL=2 WIDE=2"),
        (&hardware, [64, 65, 33, 129], [false, false], "DOWN=16 ACROSS=16 TALL=2 WIDE=2"),
        (&plain, [64, 132, 20, 68], [false, true], "DOWN=16 ACROSS=16 TALL=2 WIDE=2"),
    ] {
        assert_ran(matmul(rig, DType::F32, sizes, transposed), tile);
    }
}

#[test]
fn a_gpu_with_memory_to_spare_unrolls_its_tiles() {
    let roomy = |target| Target { software: false, workgroup_bytes: 48 << 10, ..target };
    let variants = matmul(&Rig::new("roomy", roomy), DType::F32, [2, 36, 68, 40], [false, true]);
    assert_ran(variants, "DEPTH=32 UNROLL=32");
}

#[test]
fn halves_are_right_on_matrix_units() {
    let rig = Rig::hardware();
    let has_units = rig.gpu.target().matrix_side.is_some();
    // Many GPUs have none, but the lavapipe that `scripts/test` installs does.
    assert!(has_units || !ADAPTER.name.starts_with("llvmpipe"), "{} has none", ADAPTER.name);
    let shader = if has_units { "matmul_cooperative" } else { "matmul_tiles" };
    assert_ran(matmul(&rig, DType::F16, [2, 132, 68, 136], [false, true]), shader);
    assert_ran(matmul(&rig, DType::F16, [1, 33, 35, 131], [false, false]), shader);
    let (stride, padding, dilation, output) = ([1; 2], [1; 2], [1; 2], [0; 2]);
    let conv = Convolution { stride, padding, dilation, output, groups: 1, channels_last: true };
    let [image, weight] = [[2, 4, 6, 7], [36, 4, 3, 3]].map(|shape| stored(&shape, &[0, 2, 3, 1]));
    assert_ran(convolve(&rig, DType::F16, image.clone(), weight.clone(), conv), shader);

    rig.gpu.set_target(Target { compiler: Compiler::Metal, ..rig.gpu.target() });
    let shader = if has_units { "matmul_pieces_scalars" } else { "matmul_tiles" };
    assert_ran(matmul(&rig, DType::F16, [2, 132, 68, 136], [false, true]), shader);
    assert_ran(convolve(&rig, DType::F16, image, weight, conv), shader);
}

#[test]
fn register_tiles_need_no_optional_feature() {
    let rig = Rig::new("plain software", |_| Target { software: true, ..Target::WEBGPU });
    assert_ran(matmul(&rig, DType::F32, [2, 36, 20, 68], [false, true]), "matmul_rows_uniform");
    assert_ran(matmul(&rig, DType::F32, [2, 17, 33, 31], [false, false]), "matmul_rows_uniform");
}

#[test]
fn a_deep_product_is_summed_in_slices() {
    for rig in [Rig::software(), Rig::plain()] {
        assert_ran(matmul(&rig, DType::F32, [1, 1, 300_001, 1], [false; 2]), "reduce_rows");
        assert_ran(matmul(&rig, DType::F32, [2, 5, 16_391, 3], [false; 2]), "reduce_columns");
    }
}

#[test]
fn a_gpu_slices_a_product_that_is_deep_and_has_few_tiles() {
    let rig = Rig::plain();
    for (sizes, dispatches) in
        [([2, 33, 1023, 35], 1), ([2, 33, 1025, 35], 2), ([128, 5, 1025, 3], 1)]
    {
        let before = rig.dispatches();
        matmul(&rig, DType::F32, sizes, [false; 2]);
        assert_eq!(rig.dispatches() - before, dispatches, "{sizes:?}");
    }
}

#[test]
fn every_tile_that_tuning_can_choose_is_right_in_slices() {
    // The large tiles of a GPU have a test of their own.
    for (rig, tiles) in [(Rig::software(), 1..=3), (Rig::plain(), 3..=4)] {
        for tile in tiles {
            rig.force(Choice { tile, slices: tile, ..Choice::PLANNER });
            let variants = matmul(&rig, DType::F32, [2, 37, 420, 68], [false, true]);
            assert_eq!(variants.contains("reduce_columns"), tile > 1, "{variants}");
        }
        for tile in 1..=4 {
            rig.force(Choice { tile, slices: tile, ..Choice::PLANNER });
            matmul(&rig, DType::F32, [2, 1, 420, 132], [false, tile % 2 == 0]);
        }
    }
}

#[test]
fn a_choice_that_makes_no_sense_is_harmless() {
    let rig = Rig::plain();
    rig.force(Choice { tile: usize::MAX, slices: usize::MAX, halves: true, team: usize::MAX });
    matmul(&rig, DType::F32, [2, 33, 1025, 35], [false; 2]);
    matmul(&rig, DType::F32, [1, 1, 9001, 1], [false; 2]);
}

#[test]
fn halves_that_stay_halves_in_workgroup_memory_still_sum_in_f32() {
    let rig = Rig::hardware();
    rig.force(Choice { tile: 4, halves: true, ..Choice::PLANNER });
    matmul(&rig, DType::F16, [2, 33, 67, 35], [false; 2]);
    // In f16 the products would overflow, and the ones would be lost beside 2048.
    let row = [[2048.0].as_slice(), &[1.0; 62], &[60_000.0; 2], &[1.0; 2]].concat();
    let column = [[1.0; 63].as_slice(), &[2.0, -2.0], &[0.0; 2]].concat();
    let a = rig.upload(DType::F16, strided(&[1, 33, 67], &[0, 0, 1], 0), row);
    let b = rig.upload(DType::F16, strided(&[1, 67, 35], &[0, 1, 0], 0), column);
    let kernel = rig.kernel(Primitive::Matmul, &[&a.view, &b.view], DType::F16, 33 * 35);
    let has_f16 = rig.gpu.target().f16;
    assert!(has_f16 || !ADAPTER.name.starts_with("llvmpipe"), "{} has no f16", ADAPTER.name);
    assert_ran(rig.variants(&kernel), if has_f16 { "HALVES" } else { "matmul_tiles" });
    rig.check(kernel, &[2110.0; 33 * 35], 0.0);
}

#[test]
fn matmul_takes_every_kind_of_number() {
    for rig in [Rig::software(), Rig::plain()] {
        for dtype in [DType::I8, DType::U32, DType::I64, DType::F16, DType::F64] {
            if rig.has(dtype) {
                let sizes = if dtype == DType::F16 { [1, 9, 8, 12] } else { [2, 9, 6, 7] };
                matmul(&rig, dtype, sizes, [false; 2]);
            }
        }
    }
}

#[test]
fn matmul_takes_broadcast_sliced_and_windowed_operands() {
    let windows = Rig::new("windows", |target| Target { binding_bytes: 1024, ..target });
    for rig in [windows, Rig::plain()] {
        for (a, b) in [
            (strided(&[3, 5, 7], &[35, 7, 1], 1), strided(&[3, 7, 9], &[0, 30, 3], 2)),
            (strided(&[2, 3, 5, 7], &[7, 0, 70, 1], 3), strided(&[2, 3, 7, 9], &[0, 1, 0, 3], 0)),
        ] {
            multiply(&rig, &rig.seeded(DType::F32, a, 1), &rig.seeded(DType::F32, b, 2));
        }
    }
}

#[test]
fn matmul_takes_random_views() {
    let mut random = Random(7);
    for rig in [Rig::software(), Rig::plain()] {
        for _ in 0..60 {
            // An odd depth and width keep the cases to a few pipelines.
            let [batch, m, k, n] = [3, 40, 20, 20].map(|limit| 1 + random.below(limit));
            let [a, b] = [[batch, m, 2 * k - 1], [batch, 2 * k - 1, 2 * n + 1]].map(|shape| {
                let strides = [(); 3].map(|()| [0, 1, 3, 41, 127][random.below(5)]);
                rig.seeded(DType::F32, strided(&shape, &strides, 1 + 2 * random.below(99)), 1)
            });
            multiply(&rig, &a, &b);
        }
    }
}

#[test]
fn an_infinity_spoils_only_its_own_row_and_column() {
    for rig in [Rig::software(), Rig::plain()] {
        let mut values = vec![1.0; 49];
        values[48] = f64::INFINITY;
        let square = rig.upload(DType::F32, Layout::contiguous(&[7, 7]), values);
        multiply(&rig, &square, &square);
    }
}

fn convolve(
    rig: &Rig,
    dtype: DType,
    image: Layout,
    weight: Layout,
    mut conv: Convolution,
) -> String {
    let ([images, _, height, width], [filters, channels, taps_y, taps_x]) =
        (image.shape[..].try_into().unwrap(), weight.shape[..].try_into().unwrap());
    conv.output = [(0, height, taps_y), (1, width, taps_x)].map(
        |(axis, size, taps): (usize, usize, usize)| {
            (size + 2 * conv.padding[axis] - conv.dilation[axis] * (taps - 1) - 1)
                / conv.stride[axis]
                + 1
        },
    );
    let (image, weight) = (rig.seeded(dtype, image, 1), rig.seeded(dtype, weight, 2));
    let (pixels, weights, [rows, columns]) = (image.values(), weight.values(), conv.output);
    let order = if conv.channels_last { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
    let results = stored(&[images, filters, rows, columns], &order);
    let mut want = vec![0.0; results.numel()];
    for i in 0..want.len() {
        let (map, row, column) = (i / columns / rows, i / columns % rows, i % columns);
        let group = map / filters * conv.groups + map % filters / (filters / conv.groups);
        let filter = weights.chunks(channels * taps_y * taps_x).nth(map % filters).unwrap();
        for (k, weight) in filter.iter().enumerate() {
            let y = row * conv.stride[0] + k / taps_x % taps_y * conv.dilation[0];
            let x = column * conv.stride[1] + k % taps_x * conv.dilation[1];
            let (y, x) = (y.wrapping_sub(conv.padding[0]), x.wrapping_sub(conv.padding[1]));
            if y < height && x < width {
                let channel = group * channels + k / taps_x / taps_y;
                want[results.position(i)] += weight * pixels[(channel * height + y) * width + x];
            }
        }
    }
    let views = [&image.view, &weight.view];
    let mut kernel = rig.kernel(Primitive::Conv(conv), &views, dtype, want.len());
    rig.add_bias(&mut kernel, &mut want, filters);
    let variants = rig.variants(&kernel);
    rig.check(kernel, &want, 0.0);
    variants
}

#[test]
fn convolution_is_right_for_any_geometry_and_memory_format() {
    // The image, the filters, then stride, padding, dilation and groups.
    let cases = [
        ([2, 4, 6, 6], [36, 4, 3, 3], [1, 1], [1, 1], [1, 1], 1),
        ([2, 6, 9, 11], [10, 3, 2, 3], [2, 1], [0, 3], [3, 2], 2),
        ([2, 5, 7, 9], [10, 1, 3, 2], [1, 2], [2, 1], [2, 1], 5),
        ([1, 1100, 1, 3], [1, 1100, 1, 1], [1, 1], [0, 0], [1, 1], 1),
    ];
    for rig in [Rig::software(), Rig::plain()] {
        for (image, weight, stride, padding, dilation, groups) in cases {
            for (channels_last, order) in [(false, [0, 1, 2, 3]), (true, [0, 2, 3, 1])] {
                let conv = Convolution {
                    stride,
                    padding,
                    dilation,
                    output: [0; 2],
                    groups,
                    channels_last,
                };
                convolve(&rig, DType::F32, stored(&image, &order), stored(&weight, &order), conv);
            }
        }
    }
}
