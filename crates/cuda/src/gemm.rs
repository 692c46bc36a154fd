//! A matmul in cuBLAS's terms.
//!
//! cuBLAS is column-major, so it reads a row-major matrix as its transpose. It is asked for
//! `bᵀ × aᵀ`, which lies in memory just as `a × b` does row by row.

use std::ffi::c_int;

use situ_core::{
    Dims, Instruction, Kernel, Lane, Layout, Primitive, Program, Result, Scratch, View,
};

/// Batch axes that strides cannot merge take a call for each index. Past this many calls,
const FEW_CALLS: usize = 8;
/// one translated kernel is quicker unless each call has this many multiply-adds. A product of that
/// size also repays packing an operand.
const WORTHWHILE_CALL: usize = 1 << 24;

/// How cuBLAS finds an operand's elements.
pub struct Matrix {
    /// Whether its columns are contiguous, rather than its rows.
    pub transposed: bool,
    /// The step between those.
    pub leading: c_int,
    /// The step to the next matrix of one call.
    pub stride: i64,
    /// The first element of each call.
    pub starts: Layout,
}

/// Some calls, each of `count` products of `[m, k]` by `[k, n]`.
pub struct Gemm {
    pub m: c_int,
    pub n: c_int,
    pub k: c_int,
    pub count: c_int,
    /// The left operand, the right one and the result.
    pub matrices: [Matrix; 3],
}

impl Gemm {
    /// The product of `kernel`, if cuBLAS can read its operands where they lie.
    pub fn of(kernel: &Kernel) -> Option<Gemm> {
        let (a, b) = (&kernel.operands[0].layout, &kernel.operands[1].layout);
        let rank = a.rank() - 2;
        let (m, k, n) = (a.shape[rank], a.shape[rank + 1], b.shape[rank + 1]);
        let shape: Dims = a.shape[..rank].iter().copied().chain([m, n]).collect();
        let layouts = [a, b, &Layout::contiguous(&shape)];

        let mut axes: Vec<(usize, [usize; 3])> = Vec::new();
        for axis in (0..rank).filter(|&axis| shape[axis] > 1) {
            let (size, strides) = (shape[axis], layouts.map(|layout| layout.strides[axis]));
            match axes.last_mut() {
                Some(outer) if outer.1 == strides.map(|x| x * size) => {
                    *outer = (outer.0 * size, strides)
                }
                _ => axes.push((size, strides)),
            }
        }
        axes.sort_by_key(|axis| axis.0);
        let (count, strides) = axes.pop().unwrap_or((1, [0; 3]));
        let calls: usize = axes.iter().map(|axis| axis.0).product();
        if calls > FEW_CALLS && (count * m * n).saturating_mul(k) < WORTHWHILE_CALL {
            return None;
        }
        let matrix = |which: usize| {
            let (transposed, leading) = orientation(layouts[which])?;
            let (shape, steps) = axes.iter().map(|axis| (axis.0, axis.1[which])).unzip();
            let starts = Layout { shape, strides: steps, offset: layouts[which].offset };
            let (leading, stride) = (leading.try_into().ok()?, strides[which] as i64);
            Some(Matrix { transposed, leading, stride, starts })
        };
        let [m, n, k, count] = [m, n, k, count].map(|size| size.try_into().ok());
        Some(Gemm {
            m: m?,
            n: n?,
            k: k?,
            count: count?,
            matrices: [matrix(0)?, matrix(1)?, matrix(2)?],
        })
    }

    pub fn calls(&self) -> usize {
        self.matrices[0].starts.numel()
    }
}

/// Whether the last two axes are transposed and their leading step, if one of them is contiguous.
fn orientation(layout: &Layout) -> Option<(bool, usize)> {
    let mut axes = layout.axes().rev();
    let (columns, rows) = (axes.next()?, axes.next()?);
    let leading = |(len, step): (usize, usize), (lines, between): (usize, usize)| {
        let between = if lines == 1 { len } else { between };
        ((len == 1 || step == 1) && between >= len).then_some(between)
    };
    let plain = leading(columns, rows).map(|leading| (false, leading));
    plain.or_else(|| Some((true, leading(rows, columns)?)))
}

/// If `kernel` is large and has an operand that cuBLAS cannot read: a copy that packs the operand,
/// and the product that reads the packed one.
pub fn packed(kernel: &Kernel, scratch: Scratch<'_>) -> Result<Option<[Kernel; 2]>> {
    let a = &kernel.operands[0];
    let work = kernel.output.layout.numel().saturating_mul(a.layout.shape[a.layout.rank() - 1]);
    let scattered = kernel.operands.iter().position(|view| orientation(&view.layout).is_none());
    let Some(which) = scattered.filter(|_| work >= WORTHWHILE_CALL) else {
        return Ok(None);
    };
    // A matrix that the batch repeats is packed once.
    let (mut source, mut product) = (kernel.operands[which].clone(), kernel.clone());
    for axis in 0..source.layout.rank() - 2 {
        if source.layout.strides[axis] == 0 {
            source.layout.shape[axis] = 1;
        }
    }
    let (dtype, layout) = (source.dtype, Layout::contiguous(&source.layout.shape));
    let (buffer, operand) = (scratch(layout.numel() * dtype.size())?, &mut product.operands[which]);
    let Some(repeated) = layout.broadcast(&operand.layout.shape) else { return Ok(None) };
    *operand = View { buffer: buffer.clone(), dtype, layout: repeated };
    source.layout = source.layout.coalesced();
    let output = View { buffer, dtype, layout: layout.coalesced() };
    let mut plain = Kernel { store: Program::default(), output, ..kernel.clone() };
    plain.store.push(Instruction::Result, Lane::of(dtype));
    Ok(Some([epilogue(&plain, source), product]))
}

/// Memory for the unrounded product, if the store program of `kernel` has more to do than cuBLAS,
/// which can only round it to its operands' dtype.
pub fn sums(kernel: &Kernel, scratch: Scratch<'_>) -> Result<Option<View>> {
    let (given, View { dtype: wanted, layout, .. }) = (kernel.operands[0].dtype, &kernel.output);
    let dtype = Lane::of(given).dtype();
    let is_plain = kernel.store.steps.iter().all(|step| step.instruction == Instruction::Result);
    if is_plain && [given, dtype].contains(wanted) {
        return Ok(None);
    }
    let buffer = scratch(layout.numel() * dtype.size())?;
    Ok(Some(View { buffer, dtype, layout: layout.clone() }))
}

/// The store program of `kernel` as a kernel of its own, which reads the product from `sums`.
pub fn epilogue(kernel: &Kernel, sums: View) -> Kernel {
    let mut map = Kernel { op: Primitive::Map, operands: Vec::new(), ..kernel.clone() };
    for step in map.store.steps.iter_mut().filter(|step| step.instruction == Instruction::Result) {
        step.instruction = Instruction::Input(map.inputs.len() as u16);
    }
    map.inputs.push(sums);
    map
}
