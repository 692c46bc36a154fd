//! Samples of what language models bring: quantised weights, attention's gradients, bags and top-k.

use situ_core::{Attending, DType, Format, Gate, IndexedAxis, Kernel, Layout, Primitive, Program};
use situ_core::{Projection, QuantizedMatrix, Rows, View};

use super::{loading, taking, view};

const ROWS: usize = 64;

pub(super) fn kernels() -> Vec<Kernel> {
    use Format::*;
    let mut kernels: Vec<_> = Format::ALL.iter().copied().chain([Q4_Z, Q8_Z]).map(lookup).collect();
    kernels.extend([
        projection([1, 256], &[Q4_K, Q4_K, Q6_K], true, None),
        projection([1, 2048], &[Q4_0, Q4_0], true, Some(Gate::Silu)),
        projection([2, 256], &[F16, BF16], false, Some(Gate::GeluTanh)),
        projection([4, 256], &[Q8_0], false, None),
        projection([9, 256], &[Q5_K], false, None),
        projection([40, 256], &[Q4_0], false, None),
        attention_slope(64, None),
        attention_slope(8, Some(DType::Bool)),
        bags(8, false),
        bags(7, true),
    ]);
    let top = Primitive::Argsort { rows: Rows { rows: 1, cols: 9000 }, descending: true, keep: 2 };
    kernels.push(loading(top, DType::F32, 9000, DType::I64, 2));
    kernels
}

fn words(format: Format, depth: usize) -> View {
    view(DType::U32, &[ROWS * depth / format.block_len() * format.block_bytes() / 4])
}

fn lookup(format: Format) -> Kernel {
    let op = Primitive::Unpack(
        format,
        IndexedAxis { op: "embedding", size: ROWS, stride: 256, refusal: None },
    );
    taking(op, vec![words(format, 256), view(DType::I32, &[2])], DType::F32, 512)
}

fn projection(shape: [usize; 2], formats: &[Format], norm: bool, gate: Option<Gate>) -> Kernel {
    let matrix = |i| formats.get(i).map(|&format| QuantizedMatrix { format, rows: ROWS });
    let projection =
        Projection { matrices: [0, 1, 2].map(matrix), norm: norm.then_some(1e-5), gate };
    let mut operands = vec![view(DType::F32, &shape)];
    operands.extend(formats.iter().map(|&format| words(format, shape[1])));
    operands.extend(norm.then(|| view(DType::F32, &[1, shape[1]])));
    taking(Primitive::Project(projection), operands, DType::F32, shape[0] * projection.width())
}

fn attention_slope(size: usize, mask: Option<DType>) -> Kernel {
    let rows = |size| view(DType::F32, &[1, 1, 40, size]);
    let mut operands = [size, size, size, size, 4].map(rows).to_vec();
    if let Some(mask) = mask {
        operands[..4].iter_mut().for_each(|unaligned| unaligned.layout.offset = 1);
        operands.push(view(mask, &[1, 1, 40, 40]));
    }
    let op = Primitive::AttentionSlope(Attending { scale: 1.0, causal: Some(0) });
    Kernel {
        extras: vec![(Program::default(), rows(size)); 2],
        ..taking(op, operands, DType::F32, 40 * size)
    }
}

fn bags(width: usize, is_weighted: bool) -> Kernel {
    let strided = |dtype, strides: [usize; 3]| {
        let layout = Layout { strides: strides[..].into(), ..Layout::contiguous(&[2, 3, width]) };
        View { layout, ..view(dtype, &[]) }
    };
    let mut operands = vec![strided(DType::F32, [0, 0, 1]), strided(DType::I64, [3, 1, 0])];
    operands.extend(is_weighted.then(|| strided(DType::F32, [3, 1, 0])));
    let op = Primitive::GatherSum(IndexedAxis {
        op: "embedding",
        size: 5,
        stride: width,
        refusal: None,
    });
    taking(op, operands, DType::F32, 2 * width)
}
