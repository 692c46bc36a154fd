//! Products with quantised weights, and lookups in them.

use situ_core::{DType, Format, Gate, IndexedAxis, Kernel, Lane, Layout, Number, Projection};
use situ_core::{QuantizedMatrix, RUN, Result, TILE, UnaryOp, View};

use super::matmul::{Matrix, Product, Quads};
use crate::pass::Pass;
use crate::planner::{Planner, count, traffic};
use crate::shader::{Name, wgsl};
use crate::target::Compiler;

/// `name_weights(row, run, quad)`, of the matrix that has these `words`.
fn add_matrix(pass: &mut Pass<'_>, name: &'static str, matrix: QuantizedMatrix, words: &View) {
    let QuantizedMatrix { format, rows } = matrix;
    let (file, dtype) = match format {
        Format::Q8_0 => (wgsl!("formats/q8_0"), DType::U32),
        Format::Q4_0 => (wgsl!("formats/q4_0"), DType::U32),
        Format::Q4_1 => (wgsl!("formats/q4_1"), DType::U32),
        Format::Q5_0 => (wgsl!("formats/q5_0"), DType::U32),
        Format::Q5_1 => (wgsl!("formats/q5_1"), DType::U32),
        Format::Q2_K => (wgsl!("formats/q2_k"), DType::U32),
        Format::Q3_K => (wgsl!("formats/q3_k"), DType::U32),
        Format::Q4_K => (wgsl!("formats/q4_k"), DType::U32),
        Format::Q5_K => (wgsl!("formats/q5_k"), DType::U32),
        Format::Q6_K => (wgsl!("formats/q6_k"), DType::U32),
        Format::IQ4_NL => (wgsl!("formats/iq4_nl"), DType::U32),
        Format::IQ4_XS => (wgsl!("formats/iq4_xs"), DType::U32),
        Format::MXFP4 => (wgsl!("formats/mxfp4"), DType::U32),
        Format::Q4_Z | Format::Q8_Z => (wgsl!("formats/zero_point"), DType::U32),
        Format::F16 => (wgsl!("formats/float"), DType::F16),
        Format::BF16 => (wgsl!("formats/float"), DType::BF16),
        Format::F32 => (wgsl!("formats/float"), DType::F32),
        _ => unreachable!("the tests run every format"),
    };
    let (field, each) = (|field| Name::from(name).field(field), 4 / dtype.size());
    let layout = Layout::contiguous(&[words.layout.numel() * each]);
    let layout = Layout { offset: words.layout.offset * each, ..layout };
    pass.read(name, &View { dtype, layout, ..words.clone() }, true).param(field("rows"), rows);
    pass.include_as(name, file).include_as(name, wgsl!("quant_weights"));
    pass.constant(field("RUNS"), format.block_len() / RUN);
    pass.constant(field("STRIDE"), TILE * format.block_bytes() / dtype.size());
    if !format.is_float() {
        pass.include_as(name, wgsl!("quant_fields")).constant(field("WORDS"), format.block_words());
    }
}

impl Planner<'_> {
    pub(crate) fn project(&mut self, kernel: &Kernel, projection: Projection) -> Result<()> {
        let x = &kernel.operands[0];
        let (lines, runs) = (x.layout.shape[0], x.layout.shape[1] / RUN);
        let Some(matrix) = projection.matrices[0].filter(|_| lines > Projection::FEW_ROWS) else {
            return self.project_few(kernel, projection);
        };
        let product = Product {
            a: Matrix::new(x.clone()),
            n: matrix.rows,
            b_quads: Quads::AlongSide,
            b_fits_f16: matrix.format == Format::F16 || !matrix.format.meets_floats(),
            results: Layout::contiguous(&[1, lines, matrix.rows]),
            transpose: false,
        };
        self.product(kernel, &product, |pass| {
            pass.include(wgsl!("quant")).include(wgsl!("quant_operand")).param("runs", runs);
            pass.constant("b_LAYOUT", Quads::AlongSide as usize);
            add_matrix(pass, "b", matrix, &kernel.operands[1]);
        })
    }

    fn project_few(&mut self, kernel: &Kernel, projection: Projection) -> Result<()> {
        let (x, width) = (&kernel.operands[0], projection.width());
        let (lines, runs) = (x.layout.shape[0], x.layout.shape[1] / RUN);
        // A CPU's lanes share each element of `x`. A GPU needs many threads to keep its memory busy.
        let (quads, splits) = match self.target.software {
            true => (8, 1),
            false => (4, self.threads(if runs >= 64 { 256 } else { 64 }) / 4),
        };
        let together = lines.next_power_of_two().min(4);
        let mut pass = self.pass(wgsl!("project"));
        pass.include(wgsl!("quant")).constant("QUADS", quads).constant("SPLITS", splits);
        pass.constant("LINES", together).param("lines", lines).param("runs", runs);
        // FXC takes many seconds over whole runs of three matrices.
        pass.constant("STEP", if self.target.compiler == Compiler::Fxc { 1 } else { 8 });
        pass.param("width", width).input("x", x, true);

        let (mut strips, mut column, mut sections) = (0, 0, projection.sections());
        for (number, name) in ["first", "second", "third"].into_iter().enumerate() {
            let field = |field| Name::from(name).field(field);
            pass.param(field("strip"), strips).param(field("column"), column);
            let rows = sections.next().map_or(0, |matrix| matrix.rows);
            (strips, column) = (strips + rows.div_ceil(4 * quads), column + rows);
            let Some(matrix) = projection.matrices[number] else {
                pass.include_as(name, wgsl!("quant_absent"));
                continue;
            };
            add_matrix(&mut pass, name, matrix, &kernel.operands[1 + number]);
            pass.include_as(name, wgsl!("quant_sums"));
        }
        match projection.norm {
            Some(_) => pass.input("norm", &kernel.operands[kernel.operands.len() - 1], true),
            None => pass.absent_input("norm", DType::F32),
        };
        let eps = Number::Float(projection.norm.unwrap_or(0.0)).lane_bits(DType::F32);
        pass.flag("NORM", projection.norm.is_some()).number("epsilon", Lane::F32, eps);
        let is_silu = projection.gate == Some(Gate::Silu);
        pass.flag("GATED", projection.gate.is_some()).flag("SILU", is_silu);
        let activation = match projection.gate {
            Some(Gate::Silu) => UnaryOp::Sigmoid,
            Some(Gate::GeluTanh) => UnaryOp::GeluTanh,
            None => UnaryOp::Abs,
        };
        pass.unary("activation", activation, Lane::F32).unary(
            "square_root",
            UnaryOp::Sqrt,
            Lane::F32,
        );
        pass.axis("strips", strips, 0).store(kernel, projection.each().all(|x| x.rows % 4 == 0));
        let weights: usize = projection.each().map(|matrix| matrix.rows * runs * RUN).sum();
        self.run(pass, strips * lines.div_ceil(together), (4 + lines as u64) * weights as u64)
    }

    pub(crate) fn unpack(
        &mut self,
        kernel: &Kernel,
        format: Format,
        axis: IndexedAxis,
    ) -> Result<()> {
        let (index, threads) = (&kernel.operands[1], self.threads(64));
        let quads = count(&[index.layout.numel(), axis.stride])? / 4;
        let mut pass = self.pass(wgsl!("unpack"));
        pass.include(wgsl!("quant")).constant("THREADS", threads).param("count", quads);
        pass.axis("quads", axis.stride / 4, 0).param("runs", axis.stride / RUN);
        let matrix = QuantizedMatrix { format, rows: axis.size };
        add_matrix(&mut pass, "table", matrix, &kernel.operands[0]);
        pass.input("index", index, false).checked_index(Lane::of(index.dtype), axis.size);
        pass.store(kernel, true);
        self.run(pass, quads.div_ceil(threads), 4 * traffic(kernel, 4 * quads))
    }
}
