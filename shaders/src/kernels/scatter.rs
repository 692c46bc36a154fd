//! Scatters, which give the same result on every run because one thread owns each output element.

use situ_core::{
    Along, DType, Dims, IndexedAxis, Instruction, Kernel, LEAN, Lane, Layout, Primitive, Program,
    ReduceOp, Result, Rows, View,
};

use crate::planner::{Planner, count, reach, reading, writing};
use crate::shader::{File, Name, wgsl};

/// A block of `scatter_sorted.wgsl` holds this power of two of values, or of smaller blocks.
const BLOCK_BITS: usize = 6;
/// The longest line that one thread walks.
const MAX_LINE: usize = 4096;
/// The same if it adds floats, whose rounding errors pile up.
const MAX_SUMMED_LINE: usize = 256;

/// The first element of each line along `axis`.
fn lines_of(layout: &Layout, axis: usize) -> Layout {
    layout.sliced(axis, 0, 1, 1)
}

impl<'a> Planner<'a> {
    pub(crate) fn scatter(
        &mut self,
        kernel: &Kernel,
        axis: usize,
        indexed: IndexedAxis,
        combine: Option<ReduceOp>,
    ) -> Result<()> {
        let (add, op) = (combine.is_some(), combine.unwrap_or(ReduceOp::Sum));
        let (values, index) = (&kernel.operands[0], &kernel.operands[1]);
        let shape = &values.layout.shape;
        let (len, elements) = (shape[axis], count(shape)?);
        let (lines, inner) = (elements / len, shape[axis + 1..].iter().product::<usize>());
        let (lane, threads) = (Lane::of(values.dtype), self.threads(64));
        let start = |planner: &Planner<'a>, file: File| {
            let mut pass = planner.pass(file);
            pass.include(wgsl!("scatter")).constant("THREADS", threads).flag("ADD", add);
            pass.alias("T", lane).binary("plus", op.binary(), lane);
            pass.number("identity", lane, op.identity(lane));
            pass.param("lines", lines).param("len", len).param("output_stride", indexed.stride);
            for (name, view) in [("values", values), ("index", index)] {
                pass.read(name, view, false).walk(name, &lines_of(&view.layout, axis));
                pass.param(
                    Name::from(name).field("stride"),
                    if len > 1 { view.layout.strides[axis] } else { 0 },
                );
            }
            pass.write("output", &reach(&kernel.output, indexed), false);
            pass.walk("output", &lines_of(&kernel.output.layout, axis));
            pass.checked_index(Lane::of(index.dtype), indexed.size);
            pass
        };

        // Adding in place would round a half type after every value.
        let rounds = add && len > 1 && matches!(values.dtype, DType::F16 | DType::BF16);
        let is_busy = self.target.software || lines >= 1 << 12;
        let longest = if add && values.dtype.is_float() { MAX_SUMMED_LINE } else { MAX_LINE };
        if !rounds && len <= if is_busy { longest } else { 64 } {
            let pass = start(self, wgsl!("scatter_lines"));
            return self.run(pass, lines.div_ceil(threads), 64 * elements as u64);
        }

        // A thread's bins must not far outnumber its values, and adding into them rounds no half type.
        let part_len = match values.dtype.is_float() {
            true => (indexed.size / 2).clamp(MAX_SUMMED_LINE / 4, MAX_SUMMED_LINE),
            false => indexed.size.max(MAX_SUMMED_LINE),
        };
        let has_few_bins = indexed.size <= MAX_LINE.min(len).min(4 * part_len);
        if !LEAN && combine == Some(ReduceOp::Sum) && !rounds && lane != Lane::Bool && has_few_bins
        {
            let parts = len.div_ceil(part_len);
            let along = Along { outer: lines, len: parts, inner: indexed.size };
            let bins = self.scratch(lane.dtype(), &[count(&[lines, parts, indexed.size])?]);
            let totals = self.scratch(lane.dtype(), &[lines, indexed.size]);
            let run = |planner: &mut Self, last: bool, bins: &View, each_line: usize| {
                let mut pass = start(planner, wgsl!("scatter_bins"));
                pass.flag("LAST", last).param("count", lines * each_line).axis(
                    "each_line",
                    each_line,
                    0,
                );
                pass.param("part_len", len.div_ceil(parts)).write("bins", bins, false);
                planner.run(pass, (lines * each_line).div_ceil(threads), 64 * elements as u64)
            };
            run(self, false, &bins, parts)?;
            self.kernel(&reading(
                &writing(kernel, &totals),
                Primitive::Reduce(ReduceOp::Sum, along),
                &bins,
            ))?;
            return run(self, true, &totals, indexed.size);
        }

        let (order, order_lines) = self.sort_indices(index, axis)?;
        let levels = if add { (len - 1).ilog2() as usize / BLOCK_BITS } else { 0 };
        let heads = (levels > 0)
            .then(|| self.scratch(lane.dtype(), &[len.div_ceil(1 << BLOCK_BITS), lines]));
        for level in 0..=levels {
            let block_len = if level == levels { 1 } else { 1 << (BLOCK_BITS * (level + 1)) };
            let blocks = len.div_ceil(block_len);
            let mut pass = start(self, wgsl!("scatter_sorted"));
            pass.constant("BITS", BLOCK_BITS).flag("LAST", level == levels).param("levels", level);
            pass.param("count", lines * blocks).param("block_len", block_len);
            pass.axis("inner", inner, 0).axis("blocks", blocks, 0);
            pass.read("order", &order, false).walk("order", &order_lines);
            match &heads {
                Some(heads) => pass.write("heads", heads, false),
                None => pass.absent("heads", lane.dtype()),
            };
            self.run(pass, (lines * blocks).div_ceil(threads), 128 * elements as u64)?;
        }
        Ok(())
    }

    /// The stable order of each line of `index`, and where each line's starts. Lines that repeat
    /// one another, as those of `index_add` do, are sorted once.
    fn sort_indices(&mut self, index: &View, axis: usize) -> Result<(View, Layout)> {
        let rank = index.layout.rank();
        let axis_last: Dims = (0..rank).filter(|&other| other != axis).chain([axis]).collect();
        let all = index.layout.permuted(&axis_last);
        let repeated = (0..rank - 1).filter(|&other| all.strides[other] == 0);
        let distinct = repeated.fold(all.clone(), |layout, other| lines_of(&layout, other));
        let order = self.scratch(DType::U32, &distinct.shape);
        let cols = index.layout.shape[axis];

        // Only a bad index needs more than 32 bits, and it spoils the result in any order.
        let narrowed = |instruction, lane| {
            let mut program = Program::default();
            let wide = program.push(instruction, lane);
            program.push(Instruction::Cast(wide), Lane::U32);
            program
        };
        self.kernel(&Kernel {
            op: Primitive::Argsort {
                rows: Rows { rows: distinct.numel() / cols, cols },
                descending: false,
                keep: cols,
            },
            operands: Vec::new(),
            load: narrowed(Instruction::Input(0), Lane::of(index.dtype)),
            store: narrowed(Instruction::Result, Lane::I64),
            inputs: vec![View { layout: distinct.coalesced(), ..index.clone() }],
            maps: Vec::new(),
            constants: Vec::new(),
            extras: Vec::new(),
            output: order.clone(),
        })?;
        let mut starts = Layout { shape: all.shape, ..order.layout.clone() };
        for (stride, &size) in starts.strides.iter_mut().zip(&distinct.shape) {
            *stride *= usize::from(size > 1);
        }
        Ok((order, lines_of(&starts, rank - 1)))
    }
}
