//! Every variant of scan, sort and scatter against plain loops.

use std::cmp::Ordering;

use pollster::block_on;
use situ_core::{
    Along, Backend, DTYPES, DType, ErrorKind, IndexedAxis, Layout, Primitive, ReduceOp, Rows, View,
};
use situ_wgpu::Gpu;

use crate::support::*;

/// One dtype for each lane that the device has.
fn numbers(gpu: &Gpu) -> Vec<DType> {
    let wide = gpu.target().f64.then_some(DType::F64);
    [DType::F32, DType::I32, DType::U32, DType::I64].into_iter().chain(wide).collect()
}

fn check_scan(gpu: &Gpu, op: ReduceOp, dtype: DType, [outer, len, inner]: [usize; 3]) -> usize {
    let mut random = Random(len as u64);
    // Sums and products of these are exact in any order.
    let x = Mirrored::new(gpu, dtype, Layout::contiguous(&[outer * len * inner]), || match op {
        ReduceOp::Sum => random.below(9) as f64,
        _ if random.below(len) < 3 => 2.0,
        _ if dtype == DType::U32 => 1.0,
        _ => [1.0, -1.0][random.below(2)],
    });
    let mut want = x.values.clone();
    for i in (0..want.len()).filter(|i| i / inner % len > 0) {
        want[i] =
            if op == ReduceOp::Sum { want[i - inner] + want[i] } else { want[i - inner] * want[i] };
    }
    let output = empty(gpu, dtype, &[want.len()]);
    let kernel = kernel(Primitive::Scan(op, Along { outer, len, inner }), vec![x.view], &output);
    launch(gpu, kernel.clone()).unwrap();
    assert_close(
        &get(gpu, &output),
        &want,
        (0.0, 0.0),
        &format!("{op:?} of {dtype} {outer}x{len}x{inner}"),
    );
    shaders(gpu, &kernel).len()
}

#[test]
fn scans_are_right_at_the_edges_of_parts_and_over_several_levels() {
    for gpu in both_kinds() {
        for len in [1, 3, 31, 32, 33, 255, 256, 257, 1025, 2052] {
            for (outer, inner) in [(3, 1), (2, 3), (1, 8)] {
                check_scan(&gpu, ReduceOp::Sum, DType::F32, [outer, len, inner]);
            }
        }
        assert!(check_scan(&gpu, ReduceOp::Sum, DType::F32, [1, (1 << 20) + 3, 1]) >= 5);
        for dtype in numbers(&gpu) {
            check_scan(&gpu, ReduceOp::Prod, dtype, [2, 1030, 1]);
        }
        check_scan(&gpu, ReduceOp::Sum, DType::I64, [2, 1030, 5]);
        check_scan(&gpu, ReduceOp::Sum, DType::F16, [3, 99, 1]);
    }
}

#[test]
fn a_long_running_sum_does_not_drift() {
    for gpu in both_kinds() {
        let (x, output) =
            (put(&gpu, DType::F32, &vec![0.1; 300_000]), empty(&gpu, DType::F32, &[300_000]));
        let along = Along { outer: 1, len: 300_000, inner: 1 };
        launch(&gpu, kernel(Primitive::Scan(ReduceOp::Sum, along), vec![x], &output)).unwrap();
        let want: Vec<f64> = (1..=300_000).map(|n| f64::from(n) * 0.1).collect();
        assert_close(&get(&gpu, &output), &want, (1e-5, 0.0), "tenths");
    }
}

/// Returns the cost of the sort.
fn check_sort(gpu: &Gpu, dtype: DType, [rows, cols, keep]: [usize; 3], descending: bool) -> u64 {
    let mut random = Random(cols as u64);
    let special =
        [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1e-40, 1.0 + 1e-12];
    let x =
        Mirrored::new(gpu, dtype, Layout::contiguous(&[rows * cols]), || match random.below(4) {
            0 if dtype.is_float() => special[random.below(special.len())],
            1 => (random.bits() as i64 >> (11 + random.below(50))) as f64,
            _ => random.below(9) as f64 - 4.0,
        });
    let mut want = Vec::new();
    for row in x.values.chunks(cols) {
        let ascending = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        let direction = if descending { Ordering::reverse } else { std::convert::identity };
        let mut order: Vec<usize> = (0..cols).collect();
        order.sort_by(|&a, &b| direction(ascending(row[a], row[b])));
        want.extend(order[..keep].iter().map(|&column| column as f64));
    }
    let output = empty(gpu, DType::I64, &[rows * keep]);
    let kernel = kernel(
        Primitive::Argsort { rows: Rows { rows, cols }, descending, keep },
        vec![x.view],
        &output,
    );
    launch(gpu, kernel.clone()).unwrap();
    assert_close(
        &get(gpu, &output),
        &want,
        (0.0, 0.0),
        &format!("{keep} of {dtype} {rows}x{cols}"),
    );
    let merges = situ_shaders::plan(&kernel, &gpu.target()).unwrap().dispatches.into_iter().skip(1);
    merges.map(|dispatch| dispatch.cost).sum()
}

#[test]
fn sorts_are_stable_at_the_edges_of_runs_in_every_lane() {
    for gpu in both_kinds() {
        for cols in [1usize, 2, 3, 5, 15, 16, 17, 33, 64, 65, 129, 255, 256, 257, 513, 769, 1025] {
            for keep in [1, 5.min(cols), cols.div_ceil(2), cols] {
                check_sort(&gpu, DType::F32, [5, cols, keep], keep % 2 == 0);
            }
        }
        for dtype in numbers(&gpu).into_iter().chain([DType::I8, DType::BF16]) {
            for descending in [false, true] {
                check_sort(&gpu, dtype, [2, 601, 601], descending);
            }
        }
    }
}

#[test]
fn a_long_row_sorts_and_its_top_few_take_far_less_merging() {
    for gpu in both_kinds() {
        let [all, few] =
            [100_003, 5].map(|keep| check_sort(&gpu, DType::F32, [1, 100_003, keep], true));
        assert!(few * 20 < all, "{few} against {all}");
    }
}

#[derive(Clone, Copy, Debug)]
struct Scatter {
    dtype: DType,
    shape: [usize; 3],
    axis: usize,
    /// Of the output along the axis.
    size: usize,
    add: bool,
    /// Whether all lines have the same indices, as in `index_add`.
    shared: bool,
}

/// Runs a scatter with indices from `index`, and gives its shaders, or else its error.
fn check_scatter(
    gpu: &Gpu,
    case: Scatter,
    index: impl Fn(&mut Random) -> f64,
) -> Result<Vec<String>, ErrorKind> {
    let Scatter { dtype, shape, axis, size, add, shared } = case;
    let mut random = Random(shape[axis] as u64);
    let reversed = |shape: [usize; 3]| {
        Layout::contiguous(&[shape[2], shape[1], shape[0]]).permuted(&[2, 1, 0])
    };
    let with_axis = |mut shape: [usize; 3], size| {
        shape[axis] = size;
        shape
    };
    let index_layout =
        Layout::contiguous(&if shared { with_axis([1; 3], shape[axis]) } else { shape });
    let index_dtype = if shared { DType::I32 } else { DType::I64 };
    let indices = Mirrored::new(gpu, index_dtype, index_layout.broadcast(&shape).unwrap(), || {
        index(&mut random)
    });
    let mut value = || {
        if dtype == DType::Bool { f64::from(random.below(50) == 0) } else { random.below(5) as f64 }
    };
    let values = Mirrored::new(gpu, dtype, reversed(shape), &mut value);
    let base =
        Mirrored::new(gpu, dtype, Layout { offset: 1, ..reversed(with_axis(shape, size)) }, value);

    let mut output = base.view.clone();
    let indexed =
        IndexedAxis { op: "scatter", size, stride: output.layout.strides[axis], refusal: None };
    (output.layout.shape[axis], output.layout.strides[axis]) = (shape[axis], 0);
    let kernel = kernel(
        Primitive::Scatter { axis, indexed, combine: add.then_some(situ_core::ReduceOp::Sum) },
        vec![values.view.clone(), indices.view.clone()],
        &output,
    );
    let event = launch(gpu, kernel.clone()).unwrap();
    gpu.submit();
    block_on(event).map_err(|error| error.kind())?;

    let mut want = base.values.clone();
    for i in 0..output.layout.numel() {
        let of = |x: &Mirrored| x.values[x.view.layout.position(i)];
        let place = &mut want[output.layout.position(i) + of(&indices) as usize * indexed.stride];
        *place = of(&values) + if add { *place } else { 0.0 };
    }
    let want: Vec<f64> = want.into_iter().map(|sum| decode(dtype, encode(dtype, sum))).collect();
    let got = get(gpu, &View { layout: Layout::contiguous(&[want.len()]), ..output });
    assert_close(&got, &want, (0.0, 0.0), &format!("{case:?}"));
    Ok(shaders(gpu, &kernel))
}

/// Too many for each thread to have its own.
const MANY_BINS: usize = 4100;
const ADDING: Scatter =
    Scatter { dtype: DType::F32, shape: [1; 3], axis: 1, size: 7, add: true, shared: false };

#[test]
fn scatters_add_everything_and_the_last_replacement_wins() {
    for gpu in both_kinds() {
        let few_bins = [(true, false, 7), (true, true, 7), (false, false, 7)];
        for (add, shared, size) in [few_bins, few_bins.map(|x| (x.0, x.1, MANY_BINS))].concat() {
            for len in [1, 64, 65, 256, 257, 4096, 4097] {
                let case = Scatter { shape: [2, len, 3], add, shared, size, ..ADDING };
                let shaders = check_scatter(&gpu, case, |random| random.below(7) as f64).unwrap();
                let longest = if add { 256 } else { 4096 };
                let serial = len <= if gpu.target().software { longest } else { 64 };
                let parallel = if add && size == 7 { "scatter_bins" } else { "scatter_sorted" };
                assert_eq!(
                    shaders.last().unwrap(),
                    if serial { "scatter_lines" } else { parallel }
                );
            }
        }
        for (axis, shape) in [(0, [70, 2, 3]), (2, [2, 3, 70])] {
            check_scatter(&gpu, Scatter { axis, shape, size: 99, ..ADDING }, |random| {
                random.below(99) as f64
            })
            .unwrap();
        }
    }
}

#[test]
fn scatters_take_every_dtype_and_round_halves_once() {
    let gpu = open_as(|target| (target.software, target.int64) = (false, false));
    for dtype in DTYPES.into_iter().filter(|&dtype| dtype != DType::F64 || gpu.target().f64) {
        for (len, size) in [(9, 2), (3000, 2), (3000, MANY_BINS)] {
            let case = Scatter { dtype, shape: [1, len, 3], size, ..ADDING };
            check_scatter(&gpu, case, |random| random.below(2) as f64).unwrap();
        }
    }
}

#[test]
fn one_long_line_into_almost_one_element_is_summed_in_levels() {
    for gpu in both_kinds() {
        let case = Scatter { shape: [1, 270_001, 1], shared: true, ..ADDING };
        let rarely_other =
            |random: &mut Random| if random.below(100) == 0 { random.below(7) as f64 } else { 3.0 };
        check_scatter(&gpu, case, rarely_other).unwrap();
        let shaders =
            check_scatter(&gpu, Scatter { size: MANY_BINS, ..case }, rarely_other).unwrap();
        assert_eq!(shaders.iter().filter(|name| *name == "scatter_sorted").count(), 4);
    }
}

#[test]
fn a_scatter_reports_a_bad_index() {
    for gpu in both_kinds() {
        for (len, bad) in [(50, 7.0), (50, -1.0), (5000, 7.0), (5000, 2f64.powi(32))] {
            for add in [false, true] {
                let case = Scatter { shape: [2, len, 3], add, ..ADDING };
                let index = |random: &mut Random| if random.below(len) == 0 { bad } else { 0.0 };
                assert_eq!(check_scatter(&gpu, case, index), Err(ErrorKind::Index), "{case:?}");
            }
        }
    }
}
