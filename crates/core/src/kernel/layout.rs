//! Shapes and strides: how a view addresses a buffer.

use smallvec::{SmallVec, smallvec};

/// One number per axis.
pub type Dims = SmallVec<[usize; 5]>;

/// Where each element of a view lies in its buffer, counted in elements.
///
/// A view's *flat index* counts its elements in row-major order of `shape`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The size of each axis.
    pub shape: Dims,
    /// The step along each axis. Zero repeats an element.
    pub strides: Dims,
    /// The position of the first element.
    pub offset: usize,
}

// Every op clones a few, and a `SmallVec` would copy its numbers one by one.
impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Layout {
        Layout { shape: dims(&self.shape), strides: dims(&self.strides), offset: self.offset }
    }
}

#[inline]
fn dims(numbers: &[usize]) -> Dims {
    let inline: [usize; 5] = std::array::from_fn(|i| numbers.get(i).copied().unwrap_or(0));
    match numbers.len() {
        len if len <= inline.len() => Dims::from_buf_and_len(inline, len),
        _ => Dims::from_slice(numbers),
    }
}

impl Layout {
    /// The row-major layout of `shape`.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Layout {
        let mut strides = dims(shape);
        let mut step: usize = 1;
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step = step.saturating_mul(size.max(1));
        }
        Layout { shape: dims(shape), strides, offset: 0 }
    }

    /// `len` elements from `offset` on, `stride` apart.
    #[inline]
    pub fn line(offset: usize, len: usize, stride: usize) -> Layout {
        Layout { shape: dims(&[len]), strides: dims(&[stride]), offset }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of elements, without the repeats of a broadcast.
    pub fn distinct(&self) -> usize {
        self.axes().map(|(size, stride)| if stride == 0 { size.min(1) } else { size }).product()
    }

    /// The size and stride of each axis.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The distance from the first element to just past the last.
    #[inline]
    pub fn span(&self) -> usize {
        match self.numel() {
            0 => 0,
            _ => 1 + self.axes().map(|(size, stride)| (size - 1) * stride).sum::<usize>(),
        }
    }

    /// The position of the element with this flat index.
    #[inline]
    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset;
        for (size, stride) in self.axes().rev() {
            position += index % size * stride;
            index /= size;
        }
        position
    }

    /// Whether flat index `i` lies at `offset + i`.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        let in_order = self.axes().rev().all(|(size, stride)| {
            let fits = size == 1 || stride == step;
            step *= size;
            fits
        });
        in_order || self.numel() == 0
    }

    /// The same walk with the fewest axes, and at least one.
    pub fn coalesced(&self) -> Layout {
        let (mut shape, mut strides) = (Dims::new(), Dims::new());
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match (shape.last_mut(), strides.last_mut()) {
                (Some(outer_size), Some(outer_stride)) if *outer_stride == size * stride => {
                    *outer_size *= size;
                    *outer_stride = stride;
                }
                _ => {
                    shape.push(size);
                    strides.push(stride);
                }
            }
        }
        if shape.is_empty() {
            shape.push(1);
            strides.push(1);
        }
        Layout { shape, strides, offset: self.offset }
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Layout {
        Layout {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// Every `step`th element of `axis` from `start`, `len` in all.
    pub fn sliced(&self, axis: usize, start: usize, len: usize, step: usize) -> Layout {
        let mut layout = self.clone();
        layout.shape[axis] = len;
        if len > 0 {
            layout.offset += start * self.strides[axis];
        }
        if len > 1 {
            layout.strides[axis] *= step;
        }
        layout
    }

    /// This view repeated to fill `shape`, if it broadcasts to it.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Layout> {
        let added = shape.len().checked_sub(self.rank())?;
        let mut strides: Dims = smallvec![0; added];
        for ((size, stride), &wanted) in self.axes().zip(&shape[added..]) {
            strides.push(match size {
                _ if size == wanted => stride,
                1 => 0,
                _ => return None,
            });
        }
        Some(Layout { shape: Dims::from_slice(shape), strides, offset: self.offset })
    }

    /// The same elements in `shape`, if strides can express that. The counts must be equal.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Layout> {
        let mut layout = Layout { offset: self.offset, ..Layout::contiguous(shape) };
        if self.is_contiguous() {
            return Some(layout);
        }
        // Each run of evenly spaced elements must split into whole new axes.
        let runs = self.coalesced();
        let mut runs = runs.axes().rev();
        let (mut left, mut step) = (1, 1);
        for (stride, &size) in layout.strides.iter_mut().zip(shape).rev() {
            if left == 1 && size != 1 {
                (left, step) = runs.next()?;
            }
            if left % size != 0 {
                return None;
            }
            *stride = step;
            left /= size;
            step *= size;
        }
        Some(layout)
    }

    /// The elements whose flat indices are the positions of `view`, if strides can express that.
    /// The result has the flat indices of `view`, in a shape of its own.
    pub fn seen_through(&self, view: &Layout) -> Option<Layout> {
        let own = self.coalesced();
        let mut seen = Layout { offset: own.position(view.offset), ..Layout::contiguous(&[]) };
        // A flat index has a digit for each axis. No step of `view` may carry into the next.
        let weights = Layout::contiguous(&own.shape).strides;
        let digit = |axis: usize| view.offset / weights[axis] % own.shape[axis];
        let mut reached: Dims = (0..own.rank()).map(digit).collect();
        for (mut size, mut stride) in view.coalesced().axes().rev() {
            while size > 1 {
                let axis = weights.iter().position(|&weight| weight <= stride).unwrap_or(0);
                let (step, room) = (stride / weights[axis], own.shape[axis]);
                let taken = if (size - 1) * step < room { size } else { room / step };
                reached[axis] += taken.checked_sub(1)? * step;
                let is_even = stride % weights[axis] == 0 && size % taken == 0;
                if !is_even || reached[axis] >= room || taken == 1 {
                    return None;
                }
                seen.shape.insert(0, taken);
                seen.strides.insert(0, step * own.strides[axis]);
                (size, stride) = (size / taken, stride * taken);
            }
        }
        Some(seen)
    }

    /// The axes from the widest stride to the narrowest.
    ///
    /// Repeated and single-element axes say nothing about order, so they keep their places.
    pub fn memory_order(&self) -> Dims {
        let tells = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] > 0;
        let mut sorted: Dims = (0..self.rank()).filter(tells).collect();
        sorted.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        let mut order: Dims = (0..self.rank()).collect();
        for (place, axis) in (0..self.rank()).filter(tells).zip(sorted) {
            order[place] = axis;
        }
        order
    }
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[usize]) -> Dims {
    let mut undo: Dims = smallvec![0; order.len()];
    for (place, &axis) in order.iter().enumerate() {
        undo[axis] = place;
    }
    undo
}

/// The shape that both `a` and `b` broadcast to, if there is one.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn positions(layout: &Layout) -> Vec<usize> {
        (0..layout.numel()).map(|i| layout.position(i)).collect()
    }

    fn layouts() -> impl Strategy<Value = Layout> {
        let axis = (1usize..5, prop::sample::select(vec![0, 1, 2, 4, 6, 8, 12]));
        prop::collection::vec(axis, 0..5).prop_map(|axes| {
            let (shape, strides) = axes.into_iter().unzip();
            Layout { shape, strides, offset: 3 }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn coalescing_keeps_the_walk(layout in layouts()) {
            prop_assert_eq!(positions(&layout.coalesced()), positions(&layout));
        }

        #[test]
        fn a_view_of_a_view_keeps_the_walk(inner in layouts(), outer in layouts()) {
            let view = Layout { offset: inner.numel().saturating_sub(outer.span()) / 2, ..outer };
            if view.offset + view.span() <= inner.numel()
                && let Some(seen) = inner.seen_through(&view)
            {
                let wanted: Vec<_> = positions(&view).iter().map(|&i| inner.position(i)).collect();
                prop_assert_eq!(positions(&seen), wanted);
            }
        }

        #[test]
        fn a_reshaped_view_keeps_the_walk(layout in layouts(), split in 1usize..7) {
            let n = layout.numel();
            let split = if n % split == 0 { split } else { 1 };
            if let Some(reshaped) = layout.reshaped(&[split, 1, n / split]) {
                prop_assert_eq!(positions(&reshaped), positions(&layout));
            }
            prop_assert!(layout.reshaped(&layout.shape).is_some());
        }
    }
}
