//! Attention, which never stores its scores. Slices of the keys are merged by further passes.

use situ_core::{Attending, BinaryOp, DType, Kernel, LEAN, Lane, Layout, Number, Result};
use situ_core::{UnaryOp, View, ensure};

use crate::Compiler::{Dxc, Fxc};
use crate::pass::Pass;
use crate::planner::{Planner, count, writing};
use crate::shader::{Name, wgsl};

/// The widest head, in quads, that a thread keeps in registers.
const REGISTER_QUADS: usize = 32;
/// The loop iterations that a thread may spend on its slice of the keys.
const MAX_STEPS: usize = 1 << 14;
/// With more keys than this, slices are short, so that rounding errors do not pile up.
const MANY_KEYS: usize = 1 << 12;
/// The widest head. One dot product takes a loop over its quads, which cannot be cut.
const MAX_WIDTH: usize = 1 << 17;
/// The slices that one thread merges.
const FAN: usize = 64;

/// The result as `[rows, width]`.
#[derive(Clone, Copy)]
struct Output {
    lane: Lane,
    rows: usize,
    width: usize,
}

/// A shader, and what one of its workgroups takes.
struct Variant<'a> {
    pass: Pass<'a>,
    queries: usize,
    keys: usize,
    /// The workgroups across the width of the values.
    strips: usize,
}

pub(super) fn shape(view: &View) -> [usize; 4] {
    std::array::from_fn(|axis| view.layout.shape[axis])
}

/// The strides, with zero where an axis has one element.
fn strides(view: &View) -> [usize; 4] {
    std::array::from_fn(
        |axis| if view.layout.shape[axis] > 1 { view.layout.strides[axis] } else { 0 },
    )
}

fn add_strides(pass: &mut Pass<'_>, name: &'static str, strides: [usize; 4]) {
    let fields = ["batch_stride", "head_stride", "row_stride", "column_stride"];
    for (field, stride) in fields.into_iter().zip(strides) {
        pass.param(Name::from(name).field(field), stride);
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn attention(&mut self, kernel: &Kernel, attending: Attending) -> Result<()> {
        let [mut q, k, v] = [0, 1, 2].map(|operand| kernel.operands[operand].clone());
        let mut mask = kernel.operands.get(3).cloned();
        // With one query each, the heads that share their keys can be the queries of one head. A
        // CPU's lanes then read each key once for all of them.
        let sharing = shape(&q)[1] / shape(&k)[1];
        let folds =
            self.target.software && shape(&q)[2] == 1 && sharing > 1 && attending.causal.is_none();
        for Layout { shape, strides, .. } in
            [&mut q].into_iter().chain(&mut mask).map(|x| &mut x.layout)
        {
            if folds {
                (shape[1], shape[2]) = (shape[1] / sharing, sharing);
                (strides[1], strides[2]) = (strides[1] * sharing, strides[1]);
            }
        }
        let (q, k, v) = (&q, &k, &v);
        let ([batches, heads, queries, depth], [_, kv_heads, keys, width]) = (shape(q), shape(v));
        ensure!(
            depth <= MAX_WIDTH,
            Unsupported,
            "attention: a GPU takes heads up to {MAX_WIDTH} wide, not {depth}; use matmul and softmax"
        );
        let lane = Lane::of(q.dtype);
        let output = Output { lane, rows: count(&[batches, heads, queries])?, width };
        let keys = attending.seen_by(queries - 1, keys);
        let many_queries = queries >= if self.target.software { 4 } else { 16 };
        let quads = [depth, width].map(|width| width.div_ceil(4));
        let Variant { mut pass, queries: tile, keys: slice_keys, strips } =
            match many_queries && quads.iter().all(|&quads| quads <= REGISTER_QUADS) {
                true => self.prefill(lane, quads),
                false => self.decode(output.rows, keys, quads),
            };
        // The slices' results stay smaller than the values.
        let short = queries.saturating_mul(4).clamp(512, MAX_STEPS).next_power_of_two();
        let slice_keys = if keys > MANY_KEYS { slice_keys.min(short) } else { slice_keys };
        let (tiles, slices) = (queries.div_ceil(tile), keys.div_ceil(slice_keys));
        let groups = count(&[slices, batches, heads, tiles, strips])?;

        pass.include(wgsl!("attention_scores")).param("groups", groups).axis("tiles", tiles, 0);
        pass.axis("batches", batches, 0).axis("heads", heads, 0).axis(
            "sharing",
            heads / kv_heads,
            0,
        );
        pass.param("queries", queries).param("keys", keys).param("slice_keys", slice_keys);
        let (query_step, head_step) = if folds { (1, sharing) } else { (heads, 1) };
        pass.param("query_step", query_step).param("head_step", head_step);
        for (name, view) in [("q", q), ("k", k), ("v", v)] {
            add_operand(&mut pass, name, view);
        }
        add_mask(&mut pass, attending, keys, mask.as_ref(), lane);

        let mut partials = self.attention_output(&mut pass, kernel, output, slices)?;
        let cost =
            (output.rows as u64 * keys as u64).saturating_mul((depth * strips + width) as u64);
        self.run(pass, groups, cost)?;
        while let Some((sums, stats)) = partials {
            partials = self.merge_slices(kernel, output, &sums, &stats)?;
        }
        Ok(())
    }

    fn prefill(&self, lane: Lane, [key_quads, value_quads]: [usize; 2]) -> Variant<'a> {
        // Microsoft's compilers take too long over a read of its own for each quad of each key.
        let is_dx12 = !crate::WASM && matches!(self.target.compiler, Fxc | Dxc);
        let (software, quads) = (self.target.software && !is_dx12, key_quads + value_quads);
        // More rows share a CPU's loads, but take longer to compile. On a GPU they take registers.
        let (threads, rows) = match quads {
            _ if !software => (self.threads(64), 1),
            ..=32 if !self.target.browser => (8, 4),
            ..=32 => (8, 2),
            _ => (8, 1),
        };
        let fitting = self.target.workgroup_bytes as usize / (quads * 4 * lane.dtype().size());
        let mut pass = self.pass(wgsl!("attention_prefill"));
        pass.constant("THREADS", threads).constant("ROWS", rows).flag("STAGED", !software);
        pass.constant("KEYS", 1 << fitting.clamp(4, 16).ilog2());
        pass.constant("KEY_QUADS", key_quads).constant("VALUE_QUADS", value_quads);
        Variant { pass, queries: threads * rows, keys: MAX_STEPS, strips: 1 }
    }

    fn decode(
        &self,
        rows: usize,
        keys: usize,
        [key_quads, value_quads]: [usize; 2],
    ) -> Variant<'a> {
        let lanes = value_quads.next_power_of_two().min(self.threads(64));
        let threads = if self.target.software { lanes.max(8) } else { self.threads(64) };
        let strips = value_quads.div_ceil(lanes);
        let mut blocks = (MAX_STEPS / (key_quads + 2 * lanes + 4)).max(1);
        if !self.target.software {
            // A few queries fill a GPU only if their keys are spread over workgroups.
            let slices = (256 / (rows * strips)).max(1);
            blocks = blocks.min(keys.div_ceil(threads * slices).max(2));
        }
        let mut pass = self.pass(wgsl!("attention_decode"));
        pass.constant("THREADS", threads).constant("LANES", lanes).axis("strips", strips, 0);
        Variant { pass, queries: 1, keys: blocks * threads, strips }
    }

    /// Gives `pass` its `finish`. For several slices, returns their sums and their statistics.
    fn attention_output(
        &mut self,
        pass: &mut Pass<'_>,
        kernel: &Kernel,
        Output { lane, rows, width }: Output,
        slices: usize,
    ) -> Result<Option<(View, View)>> {
        count(&[slices, rows, width])?;
        let dtype = lane.dtype();
        let lowest = if lane == Lane::F64 { f64::MIN } else { f32::MIN.into() };
        pass.include(wgsl!("attention")).alias("T", lane).flag("LAST", slices == 1);
        pass.unary("exponential", UnaryOp::Exp, lane).binary("divide", BinaryOp::Div, lane);
        pass.binary("equal", BinaryOp::Eq, lane).param("rows", rows).param("width", width);
        pass.number("lowest", lane, Number::Float(lowest).lane_bits(dtype));
        if slices == 1 {
            match kernel.extras.first().filter(|_| !LEAN) {
                Some((_, stats)) => pass.write("stats", stats, false),
                None => pass.absent("stats", dtype),
            };
            pass.store(kernel, width % 4 == 0);
            return Ok(None);
        }
        let (sums, stats) =
            (self.scratch(dtype, &[slices, rows, width]), self.scratch(dtype, &[slices, rows, 2]));
        pass.write("stats", &stats, false).store(&writing(kernel, &sums), width % 4 == 0);
        Ok(Some((sums, stats)))
    }

    fn merge_slices(
        &mut self,
        kernel: &Kernel,
        output: Output,
        sums: &View,
        stats: &View,
    ) -> Result<Option<(View, View)>> {
        let (slices, quads) = (sums.layout.shape[0], output.width.div_ceil(4));
        let (threads, count) = (self.threads(64), slices.div_ceil(FAN) * output.rows * quads);
        let mut pass = self.pass(wgsl!("attention_merge"));
        pass.constant("THREADS", threads).constant("FAN", FAN).param("count", count);
        pass.param("slices", slices).axis("quads", quads, 0).axis("each_row", output.rows, 0);
        pass.input("sums", sums, output.width.is_multiple_of(4)).read("earlier", stats, false);
        let merged = self.attention_output(&mut pass, kernel, output, slices.div_ceil(FAN))?;
        self.run(pass, count.div_ceil(threads), 16 * sums.layout.numel() as u64)?;
        Ok(merged)
    }
}

pub(super) fn add_operand(pass: &mut Pass<'_>, name: &'static str, view: &View) {
    let ([.., width], [batch, head, row, column]) = (shape(view), strides(view));
    let aligned =
        column == 1 && (view.layout.offset | batch | head | row | width).is_multiple_of(4);
    let field = |field| Name::from(name).field(field);
    pass.include_as(name, wgsl!("attention_operand")).read(name, view, aligned);
    pass.flag(field("ALIGNED"), aligned).param(field("width"), width);
    add_strides(pass, name, strides(view));
}

pub(super) fn add_mask(
    pass: &mut Pass<'_>,
    Attending { scale, causal }: Attending,
    keys: usize,
    mask: Option<&View>,
    lane: Lane,
) {
    pass.include(wgsl!("attention_mask"))
        .param("position", causal.unwrap_or(keys - 1))
        .pinned(lane);
    for (name, value) in [("scale", scale), ("minus_infinity", f64::NEG_INFINITY)] {
        pass.number(name, lane, Number::Float(value).lane_bits(lane.dtype()));
    }
    // The values of `attention_mask.wgsl`.
    let (kind, dtype) = match mask.map(|mask| mask.dtype) {
        None => (0, DType::Bool),
        Some(DType::Bool) => (1, DType::Bool),
        Some(float) => (2, float),
    };
    let strides = mask.map_or([0; 4], strides);
    match mask {
        Some(mask) => pass.read("mask", mask, false),
        None => pass.absent("mask", dtype),
    };
    pass.constant("MASK", kind).flag("SHARED_MASK", strides[2] == 0);
    add_strides(pass.cast("mask_number", Lane::of(dtype), lane), "mask", strides);
}
