//! Inside `linalg`, a batch of matrices always has three axes. This brings arguments into that
//! form, and has what the factorisations do to it.

use situ_core::{DType, Dims, FactorStep, Factoring, Primitive, Result, Value, ensure};

use crate::{DeviceKind, Tensor, shape, site};

/// The leading axes of an argument, which results get back.
pub(super) struct Batch(Dims);

impl Batch {
    #[track_caller]
    pub fn of(op: &'static str, a: &Tensor) -> Result<(Batch, Tensor)> {
        let [a] = site::gather_any(op, [a])?;
        let (dtype, shape) = (a.dtype(), a.shape());
        let is_wide_enough = matches!(dtype.to_real(), DType::F32 | DType::F64);
        ensure!(
            is_wide_enough,
            DType,
            "{op}: it takes f32, f64, c64 or c128, not {dtype}; use `.to(\"f32\")`"
        );
        ensure!(a.rank() >= 2, Shape, "{op}: {shape:?} is no matrix; it needs two axes or more");
        let (batch, matrix) = shape.split_at(a.rank() - 2);
        Ok((Batch(batch.into()), a.reshaped(&[batch.iter().product(), matrix[0], matrix[1]])))
    }

    #[track_caller]
    pub fn of_squares(op: &'static str, a: &Tensor) -> Result<(Batch, Tensor)> {
        let (batch, matrices) = Batch::of(op, a)?;
        let [_, rows, cols] = matrices.sizes();
        ensure!(rows == cols, Shape, "{op}: the matrix is {rows} by {cols}, but must be square");
        Ok((batch, matrices))
    }

    /// `x`, whose first axis is the batch, with the leading axes in its place.
    pub fn restore(&self, x: &Tensor) -> Tensor {
        x.reshaped(&[&self.0, &x.shape()[1..]].concat())
    }
}

/// Solves `a x = b` by `solver`, for `b` a matrix or a vector and for batches that broadcast.
#[track_caller]
pub(super) fn against(
    op: &'static str,
    [a, b]: [&Tensor; 2],
    matrices: fn(&'static str, &Tensor) -> Result<(Batch, Tensor)>,
    solver: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let [a, b] = site::gather_any(op, [a, b])?;
    let (Batch(own), flat) = matrices(op, &a)?;
    a.require_same_dtype(op, &b)?;
    let ([count, rows, cols], shape) = (flat.sizes(), b.shape());
    // As in PyTorch, the solvers of triangles take no batch of vectors.
    let takes_vectors = matches!(op, "solve" | "lstsq");
    let is_vector = b.rank() == 1 || takes_vectors && *shape == a.shape()[..a.rank() - 1];
    let columns = if is_vector { b.unsqueeze(-1)? } else { b.clone() };
    let fits = matches!(*columns.shape(), [.., height, _] if height == rows);
    ensure!(
        fits,
        Shape,
        "{op}: the right side is {shape:?}, but needs {rows} rows for {:?}",
        a.shape()
    );
    let (other, width) = (&columns.shape()[..columns.rank() - 2], columns.size(-1)?);
    let batch = Batch(shape::broadcast(op, &own, other)?);
    shape::check(op, &[&batch.0[..], &[rows.max(cols), cols.max(width)]].concat())?;

    let total = batch.0.iter().product();
    let spread = |x: &Tensor, width: usize| {
        let all = x.broadcast_to(op, &[&batch.0[..], &[rows, width]].concat());
        all.map(|all| all.reshaped(&[total, rows, width]))
    };
    let columns = spread(&columns, width)?;
    let x = if count == 1 {
        // One matrix is factored once, and the batch is just more columns.
        let wide = columns.transpose(0, 1)?.reshaped(&[1, rows, total * width]);
        solver(&flat, &wide)?.reshaped(&[cols, total, width]).transpose(0, 1)?
    } else {
        solver(&spread(&a, cols)?, &columns)?
    };
    Ok(batch.restore(&if is_vector { x.without(&[2]) } else { x }))
}

/// Where a recursion cuts a side of `len`, so that the products have whole tiles.
pub(super) fn halfway(len: usize) -> usize {
    (len / 2).next_multiple_of(16)
}

/// Runs `step`. Each of its results has the given dtype, and these sizes after the batch's.
pub(super) fn run<const N: usize>(
    step: FactorStep,
    operands: &[&Tensor],
    results: [(DType, &[usize]); N],
) -> [Tensor; N] {
    let last = operands[operands.len() - 1];
    let ([batch, rows, cols], parts) = (last.sizes(), 1 + usize::from(last.is_complex()));
    let shapes = results.map(|(_, sizes)| [&[batch], sizes].concat());
    if last.numel() == 0 {
        return std::array::from_fn(|i| last.constant(0, results[i].0, &shapes[i]));
    }
    let widens = Factoring::CPU_WIDENS && last.device().kind() == DeviceKind::Cpu;
    let working = |dtype: DType| if widens && dtype.is_float() { DType::F64 } else { dtype };
    let entries = |x: &&Tensor| {
        x.value.cast(working(x.value.dtype())).reshaped(&[&x.sizes()[..], &[parts]].concat())
    };
    let operands: Vec<Value> = operands.iter().map(entries).collect();
    let stored: [Dims; N] = std::array::from_fn(|i| shape::stored(&shapes[i], results[i].0));
    let values: [Value; N] = Value::apply_several(
        Primitive::Factor(Factoring { step, batch, rows, cols, parts }),
        &operands.iter().collect::<Vec<_>>(),
        std::array::from_fn(|i| (working(results[i].0.to_real()), &stored[i][..])),
    );
    let dtypes = results.map(|(dtype, _)| dtype);
    std::array::from_fn(|i| {
        last.with(values[i].cast(dtypes[i].to_real())).paired(dtypes[i].is_complex())
    })
}

/// Matrices of `rows` and `cols` with each block at its corner, and zeros wherever there is none.
pub(super) fn assembled(blocks: &[(&Tensor, [usize; 2])], [rows, cols]: [usize; 2]) -> Tensor {
    let first = blocks[0].0;
    let (dtype, shape) = (first.dtype(), [first.shape()[0], rows, cols]);
    let place = |&(block, [row, col]): &(&Tensor, [usize; 2])| {
        (
            block.value.clone(),
            [0, row, col].into_iter().chain(dtype.is_complex().then_some(0)).collect(),
        )
    };
    let filled: usize = blocks.iter().map(|(block, _)| block.numel()).sum();
    let has_gaps = filled < shape.iter().product() || filled == 0;
    if first.device().kind() == DeviceKind::Cpu && !has_gaps {
        // There a plain copy of each block beats one kernel that chooses among them.
        let whole = Value::uninitialised(
            first.value.engine(),
            dtype.to_real(),
            &shape::stored(&shape, dtype),
        );
        return first.with(blocks.iter().fold(whole, |whole, &(block, [row, col])| {
            let [_, height, width] = block.sizes();
            whole.fill(
                whole.layout().sliced(1, row, height, 1).sliced(2, col, width, 1),
                &block.value,
            )
        }));
    }
    let zero = has_gaps.then(|| first.constant(0, dtype.to_real(), &[]).into_value());
    let parts: Vec<(Value, Dims)> = blocks.iter().map(place).collect();
    first.with(Value::assembled(&parts, zero, &shape::stored(&shape, dtype)))
}

impl Tensor {
    /// The number of matrices, of rows and of columns.
    pub(super) fn sizes(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.shape()[axis])
    }

    /// The rows before `at`, and the rest.
    pub(super) fn cut_rows(&self, at: usize) -> [Tensor; 2] {
        [self.part(1, 0, at), self.part(1, at, self.shape()[1] - at)]
    }

    pub(super) fn cut_columns(&self, at: usize) -> [Tensor; 2] {
        [self.part(2, 0, at), self.part(2, at, self.shape()[2] - at)]
    }

    pub(super) fn times(&self, other: &Tensor) -> Result<Tensor> {
        self.product("matmul", other)
    }

    pub(super) fn main_diagonal(&self) -> Result<Tensor> {
        self.diagonal(0, 1, 2)
    }

    /// As many identity matrices as this batch has, in its dtype.
    pub(super) fn identities(&self, rows: usize, cols: usize) -> Result<Tensor> {
        self.identity_mask(rows, cols)?.converted(self.dtype()).expand([
            self.shape()[0],
            rows,
            cols,
        ])
    }

    /// Row `i` of each matrix is its row `order[i]`.
    pub(super) fn rows_in(&self, order: &Tensor) -> Result<Tensor> {
        let [count, rows, cols] = self.sizes();
        let firsts = self.positions(count * rows).reshaped(&[count, rows]).slice(1, ..1)?;
        let picked = self.flatten(0, 1)?.index_select(0, &(order + firsts)?.flatten(0, 1)?)?;
        Ok(picked.reshaped(&[count, rows, cols]))
    }

    /// `1 / self`, but 0 for 0.
    pub(super) fn reciprocal_or_zero(&self) -> Result<Tensor> {
        let is_zero = self.eq(0)?;
        (1.0 / self.masked_fill(&is_zero, 1)?)?.masked_fill(&is_zero, 0)
    }

    /// The largest magnitude of any part along `axes`, which stay.
    pub(super) fn largest(&self, axes: &[usize]) -> Result<Tensor> {
        let sizes = self.pairs().abs()?;
        match self.is_complex() {
            _ if self.numel() == 0 => self.abs()?.sum_keepdim(axes),
            true => Ok(sizes.max_keepdim([axes, &[3]].concat())?.without(&[3])),
            false => sizes.max_keepdim(axes),
        }
    }

    /// A power of two near this magnitude. Dividing by it is exact, and keeps squares in range.
    pub(super) fn binade(&self) -> Result<Tensor> {
        let most = if self.dtype() == DType::F64 { 1020 } else { 125 };
        self.log2()?.round()?.clamp(-most, most)?.exp2()
    }

    /// The distance from 1 to the next float of this tensor's precision.
    pub(super) fn epsilon(&self) -> f64 {
        if self.dtype().to_real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
    }
}
