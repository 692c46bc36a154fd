//! Pooling and its gradient.

use situ_core::{BinaryOp, DType, Kernel, Lane, Number, PoolOp, Pooling, Result};

use super::conv::{Results, check_reach, patches};
use crate::planner::{Planner, count};
use crate::shader::{Name, wgsl};

impl Planner<'_> {
    pub(crate) fn pool(&mut self, kernel: &Kernel, op: PoolOp, pooling: Pooling) -> Result<()> {
        let (image, Pooling { taps, windows, .. }) = (&kernel.operands[0], pooling);
        let (lane, strides) = (Lane::of(image.dtype), &image.layout.strides);
        let results = Results::new([image.layout.shape[0], image.layout.shape[1], 1], windows);
        let (outputs, threads) = (count(&results.shape)?, self.threads(64));
        check_reach(image, taps, windows)?;

        let mut pass = self.pass(wgsl!("pool"));
        patches(&mut pass, image, taps, windows, strides[1]);
        pass.constant("THREADS", threads).alias("T", lane).param("count", outputs);
        pass.flag("SUM", op == PoolOp::Sum).flag("PLACES", op == PoolOp::ArgMax);
        let result = if op == PoolOp::ArgMax { Lane::I32 } else { lane };
        pass.cast("from_total", lane, result).cast("from_place", Lane::I32, result);
        let start = if op == PoolOp::Sum { 0.0 } else { f64::NEG_INFINITY };
        pass.number("start", lane, Number::Float(start).lane_bits(lane.dtype()));
        pass.binary("larger", BinaryOp::Max, lane).binary("less", BinaryOp::Lt, lane);
        pass.binary("differ", BinaryOp::Ne, lane);
        results.place(pass.walk("image", &results.walk([strides[0], strides[1], 0, 0, 0])));
        pass.store(kernel, true);
        self.run(
            pass,
            outputs.div_ceil(4 * threads),
            8 * outputs as u64 * (taps[0] * taps[1]) as u64,
        )
    }

    pub(crate) fn unpool(&mut self, kernel: &Kernel, pooling: Pooling) -> Result<()> {
        let (slopes, Pooling { taps, input, windows }) = (&kernel.operands[0], pooling);
        let shape = &slopes.layout.shape;
        let pixels = situ_core::Convolution { output: input, ..windows };
        let results = Results::new([shape[0], shape[1], 1], pixels);
        let (outputs, threads) = (count(&results.shape)?, self.threads(64));

        let mut pass = self.pass(wgsl!("unpool"));
        pass.constant("THREADS", threads).alias("T", Lane::of(slopes.dtype));
        pass.param("count", outputs).param("width", input[1]);
        pass.param("rows", shape[2]).param("columns", shape[3]);
        for (i, axis) in ["y", "x"].into_iter().enumerate() {
            let name = |stem| Name::from(stem).field(axis);
            pass.param(name("padding"), windows.padding[i]);
            pass.param(name("reach"), count(&[taps[i] - 1, windows.dilation[i]])? + 1);
            pass.axis(name("stride"), windows.stride[i], 0);
            let step = if windows.dilation[i] == 1 { windows.stride[i] } else { 1 };
            pass.param(name("dilation"), windows.dilation[i]);
            pass.param(name("turns"), taps[i].div_ceil(step));
        }
        let chosen = kernel.operands.get(1);
        for (name, view) in [("slopes", Some(slopes)), ("chosen", chosen)] {
            let strides = &view.unwrap_or(slopes).layout.strides;
            match view {
                Some(view) => pass.read(name, view, false),
                None => pass.absent(name, DType::I32),
            };
            pass.walk(name, &results.walk([strides[0], strides[1], 0, 0, 0]));
            pass.param(Name::from(name).field("down"), strides[2]);
            pass.param(Name::from(name).field("across"), strides[3]);
        }
        results.place(pass.flag("CHOSEN", chosen.is_some()));
        pass.store(kernel, true);
        self.run(
            pass,
            outputs.div_ceil(4 * threads),
            16 * outputs as u64 * (taps[0] * taps[1]) as u64,
        )
    }
}
