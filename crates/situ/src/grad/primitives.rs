//! The derivatives of reductions, row ops, lookups and in-place ops.

use situ_core::{Along, IndexedAxis, LEAN, Layout, Primitive, ReduceOp, Result, Rows, Value};

use super::{Norm, Shares, Step, no_rule};
use crate::Tensor;

impl Step<'_> {
    pub(super) fn primitive(&self, op: Primitive) -> Result<Shares> {
        match op {
            Primitive::ConvWeights(_)
            | Primitive::Pool(..)
            | Primitive::Unpool(_)
            | Primitive::Fourier(..)
                if LEAN =>
            {
                no_rule()
            }
            // The ops that use these bring their own rules.
            Primitive::Scan(ReduceOp::Max | ReduceOp::Min, _) if !LEAN => no_rule(),
            Primitive::Reduce(op, along) => self.each(|_| self.reduce(op, along)),
            Primitive::Scan(op, along) => self.each(|_| self.scan(op, along)),
            Primitive::Softmax { log, .. } => self.each(|_| self.softmax(log)),
            Primitive::Normalize { rows: Rows { cols, .. }, center, eps } => self.each(|_| {
                Norm { cols, center, eps }.slope(
                    &self.x(0)?.reshaped(self.g.shape()),
                    None,
                    &self.g,
                )
            }),
            Primitive::Fourier(transform, along) => {
                self.each(|_| crate::fft::slope(&self.g, transform, along))
            }
            Primitive::Matmul => self.each(|input| self.matmul(input)),
            Primitive::Conv(geometry) => self.each(|input| self.conv(geometry, input)),
            Primitive::ConvWeights(geometry) => {
                self.each(|input| self.conv_weights(geometry, input))
            }
            Primitive::Pool(op, pooling) => self.each(|_| self.pool(op, pooling)),
            Primitive::Unpool(pooling) => self.each(|_| self.unpool(pooling)),
            Primitive::Attention(attending) if self.g.numel() > 0 => self.attention(attending),
            Primitive::Gather(indexed) if self.g.numel() > 0 => self.gather(indexed),
            // With no elements, `each` needs no rule.
            Primitive::Attention(_) | Primitive::Gather(_) => self.each(|_| no_rule()),
            // These give integers, or are recorded as elementwise, in place or not at all.
            Primitive::Argsort { .. }
            | Primitive::NormSlope { .. }
            | Primitive::AttentionSlope(_)
            | Primitive::GatherSum(_)
            | Primitive::Project(_)
            | Primitive::Unpack(..)
            | Primitive::Factor(_)
            | Primitive::Map
            | Primitive::Write
            | Primitive::Scatter { .. } => no_rule(),
        }
    }

    fn reduce(&self, op: ReduceOp, Along { outer, len, inner }: Along) -> Result<Tensor> {
        let (full, collapsed) = ([outer, len, inner], [outer, 1, inner]);
        let (g, x) = (self.g.reshaped(&collapsed), || self.x(0).map(|x| x.reshaped(&full)));
        match op {
            ReduceOp::Sum => g.expand(full),
            // Dividing the product by each element would fail at a zero.
            ReduceOp::Prod => {
                (g * products_before(&x()?))? * products_before(&x()?.flip(1)?)?.flip(1)
            }
            ReduceOp::ArgMax | ReduceOp::ArgMin => no_rule(),
            // Equal extremes share the gradient.
            ReduceOp::Max | ReduceOp::Min => {
                let is_extreme = x()?.eq(self.y()?.reshaped(&collapsed))?.converted(g.dtype());
                (g / is_extreme.sum_keepdim(1))? * is_extreme
            }
        }
    }

    fn scan(&self, op: ReduceOp, Along { outer, len, inner }: Along) -> Result<Tensor> {
        let sums_from = |x: Tensor| x.flip(1)?.cumsum(1)?.flip(1);
        let shaped = |x: Tensor| x.reshaped(&[outer, len, inner]);
        let g = shaped(self.g.clone());
        if op == ReduceOp::Sum {
            return sums_from(g);
        }
        // Dividing by the element works but at a zero, which is left out of the products instead.
        // Only the first zero has a slope, and only the first two have a second derivative.
        let (x, y) = (shaped(self.x(0)?), shaped(self.y()?));
        let is_zero = x.eq(0.0)?;
        let zeros_so_far = is_zero.cumsum(1)?;
        let mut gradient = (sums_from((&g * y)?)? / x.masked_fill(&is_zero, 1))?;
        for nth in 1..=1 + i32::from(x.requires_grad()) {
            let is_nth = zeros_so_far.eq(nth)?.logical_and(&is_zero)?;
            let at_zero = sums_from((&g * x.masked_fill(&is_nth, 1)?.cumprod(1))?);
            gradient = is_nth.where_cond(at_zero, gradient)?;
        }
        Ok(gradient)
    }

    fn softmax(&self, log: bool) -> Result<Tensor> {
        let (g, y) = (&self.g, self.y()?);
        match log {
            true => g - y.exp()? * g.sum_keepdim(-1),
            false => (g - (g * &y)?.sum_keepdim(-1))? * y,
        }
    }

    fn gather(&self, indexed: IndexedAxis) -> Result<Shares> {
        let source = &self.record.inputs[0];
        // Any axis that does not move through the source can stand for the indexed one.
        let mut view = source.layout.clone();
        let still = (0..view.rank()).filter(|&axis| view.strides[axis] == 0);
        let axis = still.max_by_key(|&axis| view.shape[axis]).unwrap_or(0);
        (view.shape[axis], view.strides[axis]) = (indexed.size, indexed.stride);
        // A bad index is still blamed on the op that the user called.
        let (zeros, index) = (self.zeros(&view.shape), self.input(1)?);
        let gradient = zeros.scattered(indexed.op, axis, &index, &self.g, true)?;
        Ok(source.tape.iter().map(|tape| (tape.clone(), view.clone(), gradient.clone())).collect())
    }

    /// Input 0 is what was written, and the last is what it was written into.
    pub(super) fn in_place(&self, op: Primitive, region: &Layout, input: usize) -> Result<Tensor> {
        let g = self.g.with(self.g.value.dense());
        let nothing = self.zeros(&region.shape).into_value();
        Ok(match (op, input) {
            (Primitive::Scatter { combine: Some(op), .. }, _) if !LEAN && op != ReduceOp::Sum => {
                return no_rule();
            }
            (Primitive::Scatter { indexed, .. }, 0) => {
                let inputs = [&g.value.with_layout(region.clone()), &self.input(1)?.value];
                g.with(Value::apply(Primitive::Gather(indexed), &inputs, g.dtype(), &region.shape))
            }
            (Primitive::Scatter { combine: Some(_), .. }, _) => g,
            (Primitive::Scatter { .. }, _) => {
                g.with(g.value.update(op, region.clone(), &[&nothing, &self.input(1)?.value]))
            }
            (Primitive::Write, 0) => self.region_of(region),
            (Primitive::Write, _) => g.with(g.value.update(op, region.clone(), &[&nothing])),
            _ => return no_rule(),
        })
    }

    /// Part of the result's gradient, which is a vector.
    pub(super) fn region_of(&self, region: &Layout) -> Tensor {
        let (layout, step) = (self.g.value.layout(), self.g.strides()[0]);
        let strides = region.strides.iter().map(|stride| stride * step).collect();
        self.g.view(Layout {
            shape: region.shape.clone(),
            strides,
            offset: layout.offset + region.offset * step,
        })
    }
}

/// For each element of `[outer, len, inner]`, the product of those before it along `len`.
fn products_before(x: &Tensor) -> Result<Tensor> {
    x.pad([0, 0, 1, -1], 1)?.cumprod(1)
}
