//! Matrix products, and what convolution shares with them.

use situ_core::{
    Along, BinaryOp, DType, Instruction, Kernel, LEAN, Lane, Layout, Primitive, ReduceOp, Result,
    UnaryOp, View,
};

use super::tiles::ENOUGH_TILES;
use crate::Compiler;
use crate::pass::Pass;
use crate::planner::{Planner, count, reading, writing};
use crate::shader::{Name, wgsl};

/// The most depth that one thread sums over. Deeper products are cut into slices.
const MAX_DEPTH: usize = 1 << 14;
/// A product deeper than this is cut finer still, so that rounding errors do not pile up. With few
/// results that costs little, so it starts sooner.
const LONG_DEPTH: usize = 1 << 13;
/// The least depth of a slice, below which adding the slices costs more than they gain.
const MIN_DEPTH: usize = 128;
/// The quads and the splits of `matmul_vector.wgsl` that tuning tries, on a CPU and on a GPU.
const VECTOR_TILES: [[(usize, usize); 4]; 2] =
    [[(8, 1), (4, 2), (2, 4), (1, 8)], [(32, 4), (16, 8), (4, 32), (1, 64)]];

/// How an operand lies in memory. The values are those of `matmul.wgsl`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quads {
    Scattered = 0,
    AlongDepth = 1,
    AlongSide = 2,
}

/// An operand as `[batch.., side, depth]`.
pub(super) struct Matrix {
    view: View,
    batch: Layout,
    /// The size and stride of the side, which is m or n.
    side: (usize, usize),
    depth: (usize, usize),
}

impl Matrix {
    /// The matrix whose last two axes are the side and the depth.
    pub fn new(view: View) -> Matrix {
        let mut batch = view.layout.clone();
        let mut pop = || match (batch.shape.pop(), batch.strides.pop()) {
            (Some(size @ 2..), Some(stride)) => (size, stride),
            _ => (1, 0),
        };
        let (depth, side) = (pop(), pop());
        Matrix { view, batch: batch.coalesced(), side, depth }
    }

    fn quads(&self) -> Quads {
        let mut batch_steps = self.batch.axes().filter(|&(size, _)| size > 1);
        let aligned =
            self.batch.offset.is_multiple_of(4) && batch_steps.all(|(_, stride)| stride % 4 == 0);
        let runs = |(size, stride): (usize, usize), (_, across): (usize, usize)| {
            aligned && stride == 1 && size % 4 == 0 && across % 4 == 0
        };
        match (runs(self.depth, self.side), runs(self.side, self.depth)) {
            (true, _) => Quads::AlongDepth,
            (_, true) => Quads::AlongSide,
            _ => Quads::Scattered,
        }
    }

    /// Gives `pass` this operand as `name`.
    pub fn bind(&self, pass: &mut Pass<'_>, name: &'static str, quads: Quads) {
        let field = |field| Name::from(name).field(field);
        pass.include_as(name, wgsl!("matrix")).constant(field("LAYOUT"), quads as usize);
        pass.read(name, &self.view, quads != Quads::Scattered).walk(name, &self.batch);
        pass.param(field("side"), self.side.0).param(field("side_stride"), self.side.1);
        pass.param(field("depth_stride"), self.depth.1);
    }
}

/// A batch of products of `a` and something `n` wide, and where the results go.
pub(super) struct Product {
    pub a: Matrix,
    pub n: usize,
    /// How the other operand lies.
    pub b_quads: Quads,
    /// Whether the other operand is f16 or quantised, so that matrix units may take it.
    pub b_fits_f16: bool,
    /// The flat indices of the results, as `[batch.., m, n]`.
    pub results: Layout,
    /// Whether neighbouring results lie along m rather than n.
    pub transpose: bool,
}

impl Product {
    /// Gives `pass` what `emit` needs to store the results of each slice through `kernel`.
    fn store(&self, pass: &mut Pass<'_>, kernel: &Kernel, slices: usize) {
        let Layout { shape, strides, .. } = &self.results;
        let (m, n) = (shape.len() - 2, shape.len() - 1);
        let (across, along) = if self.transpose { (n, m) } else { (m, n) };
        pass.flag("TRANSPOSE", self.transpose).param("line_len", shape[along]);
        pass.param("lines", shape[across]).param("line_stride", strides[across]);
        let matrices = Layout {
            shape: [slices].iter().chain(&shape[..m]).copied().collect(),
            strides: [self.results.numel()].iter().chain(&strides[..m]).copied().collect(),
            offset: 0,
        };
        pass.walk("product", &matrices).store(kernel, shape[along] % 4 == 0);
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn matmul(&mut self, kernel: &Kernel) -> Result<()> {
        if let Some(planned) = self.small_products(kernel) {
            return planned;
        }
        let mut b = kernel.operands[1].clone();
        let rank = b.layout.rank();
        b.layout.shape.swap(rank - 2, rank - 1);
        b.layout.strides.swap(rank - 2, rank - 1);
        let (mut a, mut b) = (Matrix::new(kernel.operands[0].clone()), Matrix::new(b));

        // Rows that all meet the same matrix form one tall product.
        let mut rows = a.batch.clone();
        rows.shape.push(a.side.0);
        rows.strides.push(a.side.1);
        let rows = rows.coalesced();
        if b.batch.strides[..] == [0] && rows.rank() == 1 {
            a.side = (rows.shape[0], rows.strides[0]);
            (a.batch, b.batch) = (a.batch.sliced(0, 0, 1, 1), b.batch.sliced(0, 0, 1, 1));
        }
        // A column of results lies in memory as a row does.
        if b.side.0 == 1 {
            (a, b) = (b, a);
        }
        let (n, b_quads) = (b.side.0, b.quads());
        let results = Layout::contiguous(&[a.batch.numel(), a.side.0, n]);
        let b_fits_f16 = b.view.dtype == DType::F16;
        let product = Product { a, n, b_quads, b_fits_f16, results, transpose: false };
        self.product(kernel, &product, |pass| b.bind(pass, "b", b_quads))
    }

    /// Plans a batch of floats whose matrices would leave any tile nearly empty.
    fn small_products(&mut self, kernel: &Kernel) -> Option<Result<()>> {
        let [mut a, mut b] = [0, 1].map(|operand| kernel.operands[operand].layout.clone());
        let (dtype, (row, column)) = (kernel.operands[0].dtype, (a.rank() - 2, a.rank() - 1));
        let ([m, depth], n) = ([a.shape[row], a.shape[column]], b.shape[column]);
        let outputs = kernel.output.layout.numel();
        if LEAN
            || !dtype.is_float()
            || m.max(n).max(depth) > 16
            || m * n > 64
            || outputs < 16 * m * n
        {
            return None;
        }
        let mut pass = self.pass(wgsl!("matmul_small"));
        pass.param("a_step", std::mem::take(&mut a.strides[column]));
        pass.param("b_step", std::mem::take(&mut b.strides[row]));
        (a.shape[column], b.shape[row]) = (n, m);
        pass.read("a", &kernel.operands[0], false).walk("a", &a);
        pass.read("b", &kernel.operands[1], false).walk("b", &b);
        pass.constant("THREADS", 64).alias("T", Lane::of(dtype)).param("count", outputs);
        pass.param("depth", depth).store(kernel, true);
        Some(self.run(pass, outputs.div_ceil(4 * 64), 16 * outputs as u64 * depth as u64))
    }

    /// Plans `product`, where `bind_b` gives the pass its second operand.
    pub(super) fn product(
        &mut self,
        kernel: &Kernel,
        product: &Product,
        bind_b: impl FnOnce(&mut Pass<'_>),
    ) -> Result<()> {
        let (a, n) = (&product.a, product.n);
        let (batches, m, depth) = (a.batch.numel(), a.side.0, a.depth.0);
        let (lane, outputs) = (Lane::of(a.view.dtype), count(&[batches, m, n])?);
        let (mut pass, [rows, columns]) = self.variant(product, lane);
        if self.matrix_units(product).is_some() {
            self.add_peaks(&mut pass, kernel, a)?;
        }
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let mut slice_depth = self.slice_depth(depth, batches * down * across, rows);
        let is_long = depth > if outputs <= 64 { LONG_DEPTH / 8 } else { LONG_DEPTH };
        if is_long && lane.dtype().is_float() {
            // The slices' results stay small beside the operands. A vector's threads share a slice.
            let shortest = if rows == 1 && !self.target.software { 4096 } else { 512 };
            slice_depth = slice_depth.min((8 * m.min(n)).next_multiple_of(32).max(shortest));
        }
        let slices = depth.div_ceil(slice_depth);
        count(&[slices, outputs])?;
        let groups = slices * batches * down * across;
        let partials = (slices > 1).then(|| self.scratch(lane.dtype(), &[slices, outputs]));
        let first = partials.as_ref().map(|partials| writing(kernel, partials));

        let a_quads = match a.quads() {
            // A single row need not start a quad.
            Quads::AlongSide if rows == 1 => Quads::Scattered,
            quads => quads,
        };
        a.bind(&mut pass, "a", a_quads);
        bind_b(&mut pass);
        pass.include(wgsl!("matmul")).alias("T", lane).multiply_add(lane);
        pass.axis("tiles_down", down, 0).axis("tiles_across", across, 0).param("groups", groups);
        pass.axis("batches", batches, 0).flag("RAGGED", depth % 4 != 0);
        pass.constant("TRIMMED", if depth % 4 != 0 { 4 } else { 0 });
        pass.param("depth", depth).param("slice_depth", slice_depth);
        product.store(&mut pass, first.as_ref().unwrap_or(kernel), slices);
        self.run(pass, groups, outputs as u64 * depth as u64)?;

        let Some(partials) = partials else { return Ok(()) };
        let sum = Primitive::Reduce(ReduceOp::Sum, Along { outer: 1, len: slices, inner: outputs });
        self.kernel(&reading(kernel, sum, &partials))
    }

    /// The depth of one slice. A GPU wants several if a deep product has too few tiles, each of
    /// this many `rows`, to fill it.
    fn slice_depth(&self, depth: usize, tiles: usize, rows: usize) -> usize {
        let slices = match self.choice().slices {
            0 if self.target.software => 1,
            // A vector's workgroups already share out the depth among their threads.
            0 if rows == 1 && depth > 4096 && tiles < 32 => (depth / 1024).min(64),
            0 if rows > 1 && depth >= 1024 && tiles < ENOUGH_TILES => {
                (2 * ENOUGH_TILES / tiles).min(depth / (2 * MIN_DEPTH))
            }
            chosen => chosen.max(1),
        };
        depth.div_ceil(slices).next_multiple_of(32).clamp(MIN_DEPTH, MAX_DEPTH)
    }

    /// The side of the matrices that the device's units take, and the lanes of a subgroup, if
    /// `product` runs on those.
    fn matrix_units(&self, product: &Product) -> Option<(u32, u32)> {
        let is_large = product.a.side.0.min(product.n) >= 32;
        let suits = product.b_fits_f16 && is_large && self.choice().tile == 0;
        let units = self.target.matrix_side.zip(self.target.subgroup_sizes.map(|sizes| sizes.0));
        units.filter(|_| !crate::WASM && suits && !self.target.software)
    }

    /// Gives the product on matrix units the largest size in each row of `a`, if that is not f16.
    fn add_peaks(&mut self, pass: &mut Pass<'_>, kernel: &Kernel, a: &Matrix) -> Result<()> {
        let is_wide = a.view.dtype != DType::F16;
        if !is_wide {
            pass.absent("peaks", DType::F32).flag("SCALED", false);
            return Ok(());
        }
        let along = Along { outer: a.batch.numel() * a.side.0, len: a.depth.0, inner: 1 };
        let peaks = self.scratch(DType::F32, &[along.outer]);
        let op = Primitive::Reduce(ReduceOp::Max, along);
        let mut largest = reading(&writing(kernel, &peaks), op, &a.view);
        largest.load.push(Instruction::Unary(UnaryOp::Abs, 0), Lane::F32);
        pass.read("peaks", &peaks, false).flag("SCALED", true);
        self.kernel(&largest)
    }

    /// The shader for `product`, and the rows and columns that one of its workgroups gives.
    fn variant(&self, product: &Product, lane: Lane) -> (Pass<'a>, [usize; 2]) {
        let (m, n, software) = (product.a.side.0, product.n, self.target.software);
        let choice = self.choice();
        let few_rows = m <= if software { 1 } else { 4 };
        if (few_rows && !product.transpose) || (lane == Lane::I64 && !self.target.int64) {
            let (quads, splits) = match product.b_quads {
                // SwiftShader makes coroutines of the threads of a shader that has a barrier.
                _ if software && self.target.browser => (8, 1),
                Quads::AlongSide if software => (2, 4),
                _ if software => (4, 2),
                Quads::AlongSide => (8, self.threads(256) / 8),
                _ => (2, 32),
            };
            let chosen = choice.among(&VECTOR_TILES[usize::from(!software)]);
            let (quads, splits) = chosen.unwrap_or((quads, splits));
            let mut pass = self.pass(wgsl!("matmul_vector"));
            pass.constant("QUADS", quads).constant("SPLITS", splits);
            pass.binary("plus", BinaryOp::Add, lane);
            return (pass, [1, 4 * quads]);
        }
        if software {
            let (threads, most_blocks, rows) = match self.target.subgroup_sizes {
                Some((lanes @ 4.., most)) if lanes == most && lane.dtype().size() == 4 => {
                    (lanes.max(8) as usize, lanes.min(8) as usize, wgsl!("matmul_rows_subgroup"))
                }
                _ => (8, 4, wgsl!("matmul_rows_uniform")),
            };
            let chosen = choice.among(&[2, 4, most_blocks]);
            let blocks = chosen.unwrap_or(if m <= 8 { 2 } else { most_blocks });
            let mut pass = self.pass(wgsl!("matmul_registers"));
            pass.include(rows).constant("THREADS", threads).constant("BLOCKS", blocks);
            return (pass, [4 * blocks, 4 * threads]);
        }
        if let Some((side, lanes)) = self.matrix_units(product) {
            let (pieces, file) = match self.target.compiler {
                Compiler::Metal => (4, wgsl!("matmul_pieces_scalars")),
                _ => (1, wgsl!("matmul_pieces_quads")),
            };
            let mut pass = self.pass(wgsl!("matmul_cooperative"));
            pass.include(wgsl!("matmul_staging")).include(file).constant("PIECES", pieces);
            // A tile is as deep as gives each thread one block to bring in.
            let deep = 16 * lanes / (side * side);
            pass.fragments(side).constant("LANES", lanes as usize).constant("DEEP", deep as usize);
            return (pass, [8 * side as usize; 2]);
        }
        let tiling = self.tiling(lane, [product.a.batch.numel(), m, n]);
        let is_f16 = !crate::WASM && product.b_fits_f16 && product.a.view.dtype == DType::F16;
        let staged =
            if is_f16 && choice.halves && self.target.f16 { DType::F16 } else { lane.dtype() };
        let mut pass = self.pass(wgsl!("matmul_tiles"));
        tiling.describe(pass.include(wgsl!("matmul_staging")), staged);
        (pass, tiling.size())
    }
}
