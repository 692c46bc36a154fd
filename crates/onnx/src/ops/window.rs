//! The geometry that convolution and pooling share.

use situ::{Result, Scalar, Slice, Tensor};

use super::arrange::pad_axis;
use super::{joined, product, size, sizes};
use crate::graph::Node;

/// The windows along one spatial axis. None of its numbers is negative, or near overflow.
#[derive(Clone, Copy)]
pub struct Window {
    pub length: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub before: i64,
    pub after: i64,
    pub count: i64,
}

impl Window {
    /// From its first tap to its last.
    pub fn extent(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// From the first window's first tap to the last window's last.
    pub fn reach(&self) -> i64 {
        (self.count - 1) * self.stride + self.extent()
    }

    /// Shares out `total` padding. The end gets the larger half if `is_upper`.
    pub fn share(&mut self, total: i64, is_upper: bool) {
        let total = total.max(0);
        self.before = if is_upper { total / 2 } else { total - total / 2 };
        self.after = total - self.before;
    }
}

/// An attribute that has `count` sizes, or else `default` for each.
pub fn setting(node: &Node, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    let values = node
        .ints(name)
        .filter(|values| !values.is_empty())
        .map_or(vec![default; count], <[_]>::to_vec);
    ensure!(values.len() == count, Shape, "its `{name}` must have {count} numbers");
    ensure!(
        sizes(&values)?.iter().all(|&value| value as i64 >= default),
        Argument,
        "its `{name}` has a zero"
    );
    Ok(values)
}

/// The windows as the attributes give them, not yet counted.
pub fn stated(node: &Node, lengths: &[usize], kernel: &[usize]) -> Result<Vec<Window>> {
    let rank = lengths.len();
    let fits = rank > 0 && kernel.len() == rank && !kernel.contains(&0);
    ensure!(fits, Shape, "a kernel of {kernel:?} does not fit {lengths:?}");
    let (strides, dilations) =
        (setting(node, "strides", rank, 1)?, setting(node, "dilations", rank, 1)?);
    let mut pads = setting(node, "pads", 2 * rank, 0)?;
    if node.text_or("auto_pad", "NOTSET") == "VALID" {
        pads.fill(0);
    }
    let window = |axis: usize| {
        let (length, kernel) =
            (size(lengths[axis] as i64)? as i64, size(kernel[axis] as i64)? as i64);
        let (stride, dilation, before, after) =
            (strides[axis], dilations[axis], pads[axis], pads[rank + axis]);
        let window = Window { length, kernel, stride, dilation, before, after, count: 0 };
        size(window.extent()).and(Ok(window))
    };
    (0..rank).map(window).collect()
}

/// The windows that slide over axes of these lengths.
pub fn sliding(node: &Node, lengths: &[usize], kernel: &[usize]) -> Result<Vec<Window>> {
    let (mut windows, mode) = (stated(node, lengths, kernel)?, node.text_or("auto_pad", "NOTSET"));
    for w in &mut windows {
        if mode.starts_with("SAME") {
            w.count = (w.length + w.stride - 1) / w.stride;
            w.share(w.reach() - w.length, mode == "SAME_UPPER");
            continue;
        }
        let overhang = if node.flag("ceil_mode") && mode == "NOTSET" { w.stride - 1 } else { 0 };
        let room = w.length + w.before + w.after - w.extent() + overhang;
        ensure!(
            room >= 0,
            Shape,
            "a kernel of {kernel:?} is larger than {lengths:?} with its padding"
        );
        w.count = room / w.stride + 1;
        // A window that hangs over must not start after the data.
        w.count -= i64::from(overhang > 0 && (w.count - 1) * w.stride >= w.length + w.before);
    }
    Ok(windows)
}

/// One number of each window.
pub fn each(windows: &[Window], part: fn(&Window) -> i64) -> Vec<usize> {
    windows.iter().map(|window| part(window) as usize).collect()
}

/// `x` with `widths` of `fill` around each of its last axes.
pub fn padded(
    x: &Tensor,
    windows: &[Window],
    widths: fn(&Window) -> [i64; 2],
    fill: Scalar,
) -> Result<Tensor> {
    let mut axes = (x.rank() - windows.len()..).zip(windows);
    axes.try_fold(x.clone(), |x, (axis, window)| pad_axis(&x, axis, widths(window), fill))
}

/// `[.., windows along each axis.., taps]` of the last axes of `x`, with `fill` outside them.
pub fn taps(x: &Tensor, windows: &[Window], fill: Scalar) -> Result<Tensor> {
    let first = x.rank() - windows.len();
    let mut y = padded(x, windows, |w| [w.before, (w.reach() - w.before - w.length).max(0)], fill)?;
    for (axis, w) in (first..).zip(windows) {
        y = y.unfold(axis, w.extent(), w.stride)?.narrow(axis, 0, w.count)?;
        y = y.slice(-1, Slice::from(..).step(w.dilation))?;
    }
    y.reshape(joined([&y.shape()[..x.rank()], &[product(&each(windows, |w| w.kernel))]]))
}
