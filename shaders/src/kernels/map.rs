//! Elementwise kernels, copies and lookups.

use situ_core::{DType, IndexedAxis, Kernel, Lane, Layout, Program, Result, View};

use crate::planner::{Planner, count, reach, traffic};
use crate::shader::wgsl;

impl Planner<'_> {
    /// The threads of an elementwise workgroup, and the quads that each of them takes.
    fn elementwise_group(&self, kernel: &Kernel) -> (usize, usize) {
        // On a CPU, starting a thread costs as much as many quads.
        if self.target.software {
            (8, self.affordable(kernel, 128))
        } else {
            (self.threads(256), 2)
        }
    }

    /// Writes the values of `program` to the kernel's output.
    pub(crate) fn map(&mut self, kernel: &Kernel, program: &Program) -> Result<()> {
        let count = kernel.output.layout.numel();
        let (threads, mut steps) = self.elementwise_group(kernel);
        let (mut width, mut tile_width) = (threads, threads);
        if let Some(row) = kernel.inputs.iter().find_map(|input| transposed_row(&input.layout)) {
            // Rows of a tile are neighbours in that input, so whole cache lines get used.
            (width, tile_width) = (row.div_ceil(4), if self.target.software { 2 } else { 4 });
            steps = steps.min((count / row).div_ceil(threads / tile_width));
        }
        let height = count.div_ceil(4 * width);
        let across = width.div_ceil(tile_width);
        let down = height.div_ceil(threads / tile_width * steps);

        let mut pass = self.pass(wgsl!("map"));
        pass.constant("THREADS", threads).param("count", count).param("steps", steps);
        pass.param("width", width).param("height", height).axis("tiles_across", across, 0);
        pass.param("tile_bits", tile_width.ilog2() as usize).any_layout();
        // Lavapipe loads a uniform again at each turn of a loop, and an index map has many.
        pass.hold_params(!crate::WASM && self.target.software && !kernel.maps.is_empty());
        pass.load_program(kernel, program, true).store_program(kernel, &Program::default(), true);
        self.run(pass, across * down, traffic(kernel, count))
    }

    pub(crate) fn gather(&mut self, kernel: &Kernel, axis: IndexedAxis) -> Result<()> {
        let (source, index) = (&kernel.operands[0], &kernel.operands[1]);
        let count = kernel.output.layout.numel();
        let (threads, steps) = self.elementwise_group(kernel);

        let mut pass = self.pass(wgsl!("gather"));
        pass.constant("THREADS", threads).alias("T", Lane::of(source.dtype)).any_layout();
        pass.param("count", count).param("steps", steps).param("stride", axis.stride);
        pass.read("source", &reach(source, axis), false);
        pass.walk("source", &source.layout).input("index", index, true);
        pass.checked_index(Lane::of(index.dtype), axis.size).store(kernel, true);
        self.run(pass, count.div_ceil(threads * steps * 4), traffic(kernel, count))
    }

    pub(crate) fn gather_sum(&mut self, kernel: &Kernel, axis: IndexedAxis) -> Result<()> {
        let source = &kernel.operands[0];
        let [bags, len, width] = [0, 1, 2].map(|axis| source.layout.shape[axis]);
        let by_row = |x: &View| View { layout: x.layout.sliced(2, 0, 1, 1), ..x.clone() };
        let steps =
            source.layout.strides[..2].iter().chain([&source.layout.offset, &axis.stride, &width]);
        let aligned = steps.into_iter().all(|step| step % 4 == 0);
        let (threads, quads, index) = (self.threads(64), width.div_ceil(4), &kernel.operands[1]);

        let mut pass = self.pass(wgsl!("gather_sum"));
        pass.constant("THREADS", threads).flag("ALIGNED", aligned).axis("quads", quads, 0);
        pass.param("bags", bags)
            .param("len", len)
            .param("width", width)
            .param("stride", axis.stride);
        pass.read("source", &reach(source, axis), aligned).walk("source", &by_row(source).layout);
        pass.input("index", &by_row(index), false).checked_index(Lane::of(index.dtype), axis.size);
        match kernel.operands.get(2) {
            Some(weights) => pass.input("weights", &by_row(weights), false).flag("WEIGHED", true),
            None => pass.absent_input("weights", DType::F32).flag("WEIGHED", false),
        };
        pass.store(kernel, width % 4 == 0);
        self.run(
            pass,
            (bags * quads).div_ceil(threads),
            traffic(kernel, count(&[bags, len, width])?),
        )
    }
}

/// The flat distance between elements that are neighbours in memory, if it is far.
fn transposed_row(layout: &Layout) -> Option<usize> {
    let layout = layout.coalesced();
    let axis = layout.strides.iter().position(|&stride| stride == 1)?;
    let row: usize = layout.shape[axis + 1..].iter().product();
    let scattered = layout.strides.last().is_some_and(|&stride| stride > 1);
    (scattered && row >= 16 && layout.shape[axis] >= 4).then_some(row)
}
