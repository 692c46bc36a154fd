//! Gathers the gradients of a node's views into the gradient of the node.

use situ_core::{Dims, Layout, Result, Value, error, inverse};

use crate::Tensor;

/// The gradient of a node so far. Its tensors list elements in the node's order, in any shape.
#[derive(Default)]
pub(super) struct Sum {
    whole: Option<Tensor>,
    /// Gradients of regions that do not overlap, which can share one buffer.
    parts: Vec<(Layout, Tensor)>,
}

/// Keeps the search for overlaps short.
const MOST_PARTS: usize = 256;

impl Sum {
    /// Adds the gradient of `view`, which is of a node with `len` elements.
    pub fn add(&mut self, len: usize, view: &Layout, gradient: Tensor) -> Result<()> {
        let is_repeated = |&axis: &usize| view.strides[axis] == 0 && view.shape[axis] != 1;
        let repeated: Dims = (0..view.rank()).filter(is_repeated).collect();
        let gradient = match view.numel() {
            0 => return self.add_whole(gradient.constant(0, gradient.dtype(), &[len])),
            _ if repeated.is_empty() => gradient,
            _ => gradient.sum_keepdim(&repeated[..])?,
        };
        let region = Layout { shape: gradient.shape().into(), ..view.clone() };
        let order = region.memory_order();
        let (region, gradient) = (region.permuted(&order), gradient.permuted(&order));
        if region.numel() == len {
            return self.add_whole(gradient);
        }
        let fits = self.parts.iter().all(|(other, _)| are_apart(&region, other));
        if !fits || self.parts.len() == MOST_PARTS {
            self.merge_parts(len)?;
        }
        self.parts.push((region, gradient));
        Ok(())
    }

    /// What it has received.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.whole.iter().chain(self.parts.iter().map(|(_, part)| part)).map(|part| &part.value)
    }

    pub fn total(mut self, len: usize) -> Result<Tensor> {
        self.merge_parts(len)?;
        self.whole.ok_or_else(|| {
            error!(Unsupported, "backward: a gradient was lost; please report this bug in Situ")
        })
    }

    fn add_whole(&mut self, gradient: Tensor) -> Result<()> {
        self.whole = Some(match self.whole.take() {
            Some(so_far) if gradient.is_contiguous() => {
                (gradient.reshaped(so_far.shape()) + so_far)?
            }
            Some(so_far) => (so_far.reshaped(gradient.shape()) + gradient)?,
            None => gradient,
        });
        Ok(())
    }

    fn merge_parts(&mut self, len: usize) -> Result<()> {
        let parts = std::mem::take(&mut self.parts);
        let Some((_, like)) = parts.first() else { return Ok(()) };
        let canvas = match parts.iter().map(|(region, _)| region.numel()).sum::<usize>() == len {
            true => Value::uninitialised(like.value.engine(), like.dtype(), &[len]),
            false => like.constant(0, like.dtype(), &[len]).into_value(),
        };
        let fill = |canvas: Value, (region, part): &(Layout, Tensor)| {
            canvas.fill(region.clone(), &part.value)
        };
        self.add_whole(like.with(parts.iter().fold(canvas, fill)))
    }
}

/// Whether two regions surely share no element: modulo some stride, they lie in separate ranges.
fn are_apart(a: &Layout, b: &Layout) -> bool {
    let periods = a.strides.iter().copied().filter(|&stride| stride > 0).chain([usize::MAX]);
    periods.into_iter().any(|period| {
        let [a, b] = [a, b].map(|region| {
            let within = region.axes().filter(|&(_, stride)| stride % period != 0);
            let start = region.offset % period;
            start..start + 1 + within.map(|(size, stride)| (size - 1) * stride).sum::<usize>()
        });
        a.end.max(b.end) <= period && (a.end <= b.start || b.end <= a.start)
    })
}

/// A node's gradient as `view`, which holds each element once, sees it.
pub(super) fn seen_through(gradient: &Tensor, view: &Layout) -> Tensor {
    let order = view.memory_order();
    gradient.reshaped(&view.permuted(&order).shape).permuted(&inverse(&order))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_that_are_called_apart_share_no_element() {
        let whole = Layout::contiguous(&[4, 6]);
        let ranges = |size| (0..size).flat_map(move |start| [1, 2].map(|step| (start, step)));
        let mut regions = Vec::new();
        for ((row, row_step), (col, col_step)) in
            ranges(3).flat_map(|r| ranges(5).map(move |c| (r, c)))
        {
            let rows = whole.sliced(0, row, 2.min((3 - row) / row_step + 1), row_step);
            regions.push(rows.sliced(1, col, 2.min((5 - col) / col_step + 1), col_step));
        }
        let positions = |x: &Layout| (0..x.numel()).map(|i| x.position(i)).collect::<Vec<_>>();
        let pairs = regions.iter().flat_map(|a| regions.iter().map(move |b| (a, b)));
        for (a, b) in pairs.filter(|(a, b)| are_apart(a, b)) {
            assert!(positions(a).iter().all(|at| !positions(b).contains(at)), "{a:?} {b:?}");
        }
        assert!(are_apart(&whole.sliced(1, 0, 2, 1), &whole.sliced(1, 2, 4, 1)));
    }
}
