//! Ops that fill borders and corners.

use situ_core::{AxisMap, Beyond, Dims, Result, Value, ensure};

use crate::{Integer, IntoShape, Scalar, Tensor, shape, site};

/// What [`Tensor::pad`] fills with. A number converts to `Constant`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// One value.
    Constant(Scalar),
    /// The mirror image, without repeating the edge.
    Reflect,
    /// The edge.
    Replicate,
    /// The other end.
    Circular,
}

impl<T: Into<Scalar>> From<T> for PadMode {
    fn from(value: T) -> PadMode {
        PadMode::Constant(value.into())
    }
}

/// Borders and triangles.
impl Tensor {
    /// Adds borders. `widths` are (before, after) pairs from the last axis backwards, as in
    /// PyTorch, and a negative width crops.
    ///
    /// ```
    /// # use situ::{PadMode, prelude::*};
    /// let x = Tensor::new([1, 2, 3])?;
    /// assert_eq!(x.pad([1, 0], 9)?.to_vec::<i32>()?, [9, 1, 2, 3]);
    /// assert_eq!(x.pad([0, 2], PadMode::Reflect)?.to_vec::<i32>()?, [1, 2, 3, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, widths: impl IntoShape, mode: impl Into<PadMode>) -> Result<Tensor> {
        self.padded(&widths.integers(), mode.into())
    }

    #[track_caller]
    fn padded(&self, widths: &[i64], mode: PadMode) -> Result<Tensor> {
        let [x] = site::gather_any("pad", [self])?;
        let rank = x.rank();
        ensure!(
            widths.len().is_multiple_of(2) && widths.len() <= 2 * rank,
            Argument,
            "pad: {widths:?} must be (before, after) pairs for at most {rank} axes"
        );
        let borders = widths.chunks(2).zip((0..rank).rev());
        let borders: Vec<_> = borders.map(|(pair, axis)| (axis, pair[0], pair[1])).collect();
        let mut sizes: Vec<i64> = x.shape().iter().map(|&size| size as i64).collect();
        for &(axis, before, after) in &borders {
            sizes[axis] = sizes[axis].saturating_add(before).saturating_add(after);
            let is_left = x.shape()[axis] as i64 + before.min(0) >= after.min(0).saturating_neg();
            ensure!(
                is_left,
                Argument,
                "pad: {widths:?} crops more than there is of {:?}",
                x.shape()
            );
        }
        let shape = shape::exact("pad", &sizes)?;
        match mode {
            PadMode::Constant(value) => {
                value.require_fit("pad", x.dtype())?;
                Ok(x.framed(&borders, &shape, value))
            }
            mode => {
                let beyond = match mode {
                    PadMode::Reflect => Beyond::Reflect,
                    PadMode::Circular if !situ_core::LEAN => Beyond::Wrap,
                    _ => Beyond::Clamp,
                };
                let borders = borders.into_iter().filter(|border| (border.1, border.2) != (0, 0));
                let extend = |(axis, before, after): (usize, i64, i64)| {
                    let size = x.shape()[axis];
                    ensure!(
                        size as i64
                            > match beyond {
                                Beyond::Reflect => before.max(after).max(0),
                                Beyond::Wrap => before.max(after).max(1) - 1,
                                _ => 0,
                            },
                        Argument,
                        "pad: axis {axis} of size {size} is too short to give {before} and {after} more"
                    );
                    Ok((axis, AxisMap::shifted(size, shape[axis], before, beyond)))
                };
                x.remapped(borders.map(extend).collect::<Result<Vec<_>>>()?)
            }
        }
    }

    fn framed(&self, borders: &[(usize, i64, i64)], shape: &Dims, value: Scalar) -> Tensor {
        if self.is_complex() {
            let [re, im] = self.parts();
            return re.framed(borders, shape, value).joined(&im.framed(borders, shape, 0.into()));
        }
        let (mut kept, mut corner) = (self.clone(), Dims::from_elem(0, self.rank()));
        for &(axis, before, after) in borders {
            let [front, back] = [before, after].map(|width| width.min(0).unsigned_abs() as usize);
            kept = kept.part(axis, front, self.shape()[axis] - front - back);
            corner[axis] = before.max(0) as usize;
        }
        if kept.shape() == &shape[..] {
            return kept;
        }
        let background = self.constant(value, self.dtype(), &[]).into_value();
        self.with(Value::assembled(&[(kept.into_value(), corner)], Some(background), shape))
    }

    /// Zeroes each matrix above a diagonal: 0 is the main one, and positive ones lie above it.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]])?.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tril(&self, diagonal: impl Integer) -> Result<Tensor> {
        let (x, diagonals) = self.diagonals("tril")?;
        x.masked_fill(&diagonals.gt(diagonal.widen())?, 0)
    }

    /// Zeroes each matrix below a diagonal, numbered as for [`tril`](Tensor::tril).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]])?.triu(1)?.to_vec::<i32>()?, [0, 2, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn triu(&self, diagonal: impl Integer) -> Result<Tensor> {
        let (x, diagonals) = self.diagonals("triu")?;
        x.masked_fill(&diagonals.lt(diagonal.widen())?, 0)
    }

    /// The placed tensor, and the diagonal that each element of a matrix is on.
    #[track_caller]
    fn diagonals(&self, op: &'static str) -> Result<(Tensor, Tensor)> {
        let [x] = site::gather_any(op, [self])?;
        let &[.., rows, cols] = x.shape() else {
            situ_core::bail!(Shape, "{op}: {:?} is not a matrix or a batch of them", x.shape());
        };
        let diagonals = (x.positions(cols) - x.positions(rows).along(0, 2))?;
        Ok((x, diagonals))
    }
}
