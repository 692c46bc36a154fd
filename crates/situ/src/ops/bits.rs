//! Ops on the bits that hold a number.

use situ_core::{DType, Dims, Result, ensure};

use super::binary::alike;
use super::operators::{IntoArgument, Operand};
use super::promotion::floating;
use crate::{Tensor, iinfo, shape, site};

/// Bits. A [`Replay`](crate::Replay) step that uses these, or `copysign`, stays plain code.
impl Tensor {
    /// The same bytes read as `dtype`, as PyTorch's `view(dtype)` gives. If the sizes of the two
    /// dtypes differ, the last axis grows or shrinks. Any byte but zero is a true bool. The result
    /// has no gradient.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let one = Tensor::new([1.0])?;
    /// assert_eq!(one.bitcast(DType::U32)?.to_vec::<u32>()?, [0x3f80_0000]);
    /// assert_eq!(one.bitcast(DType::U8)?.to_vec::<u8>()?, [0, 0, 0x80, 0x3f]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Result<Tensor> {
        let [x] = site::gather_any("bitcast", [self])?;
        x.device.require("bitcast", dtype)?;
        let (from, own) = (x.dtype(), x.shape());
        let bytes = own.last().unwrap_or(&1).saturating_mul(from.size());
        ensure!(
            bytes.is_multiple_of(dtype.size()) && (x.rank() > 0 || bytes == dtype.size()),
            Shape,
            "bitcast: {from}{own:?} needs a last axis whose bytes make whole {dtype} elements"
        );
        let mut shape = Dims::from_slice(own);
        if let Some(last) = shape.last_mut() {
            *last = bytes / dtype.size();
        }
        shape::check("bitcast", &shape)?;

        let (x, stored) =
            (x.pairs(), if dtype == DType::Bool { DType::U8 } else { dtype.to_real() });
        let is_view = x.dtype().size() == stored.size() && from.is_complex() == dtype.is_complex()
            || x.dtype().size() >= stored.size() && x.is_contiguous();
        // Any copy is of bytes, since one of floats might change the bits of a NaN.
        let y =
            if is_view { x.pieces(stored) } else { x.pieces(DType::U8).pieced_together(stored) };
        let y = y.reshaped(&shape::stored(&shape, dtype));
        Ok(y.converted(dtype.to_real()).paired(dtype.is_complex()))
    }

    /// Where the sign bit is set, as it is in -0.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([0.0, -0.0])?.signbit()?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn signbit(&self) -> Result<Tensor> {
        let [x] = site::gather("signbit", [self])?;
        if !x.dtype().is_float() {
            return x.lt(0);
        }
        let pieces = x.pieces(if x.dtype().size() < 4 { DType::I8 } else { DType::I32 });
        let (axis, count) = (x.rank(), pieces.shape()[x.rank()]);
        pieces.part(axis, count - 1, 1).without(&[axis]).lt(0)
    }

    /// The float next to each element, in the direction of `other`. Integers give f32.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new(1.0)?.nextafter(2.0)?.item::<f32>()?, 1.0 + f32::EPSILON);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nextafter(&self, other: impl Operand) -> Result<Tensor> {
        let arguments = [self.into_argument()?, other.into_argument()?];
        let (operands, dtype) = alike("nextafter", arguments, floating)?;
        let [a, b] = operands.map(|x| x.converted(dtype));
        // It is all done in integers, since a GPU may take a subnormal float for zero.
        let (from, to) = (a.bits()?, b.bits()?);
        let magnitude = if dtype.size() == 2 { i16::MAX.into() } else { iinfo(from.dtype())?.max };
        let rank = |bits: &Tensor| bits.lt(0)?.where_cond((bits & magnitude)?.neg(), bits);
        let (own, wanted) = (rank(&from)?, rank(&to)?);
        let next = (&own + own.lt(&wanted)?.where_cond(1, -1)?.converted(own.dtype()))?;
        let size = next.abs()?;
        let bits = (own.lt(0)? | next.lt(0))?.where_cond(&size | !magnitude, &size)?;
        let bits = (own.eq(wanted)? | b.isnan())?.where_cond(to, bits)?;
        let y = a.isnan()?.where_cond(from, bits)?.as_float(dtype)?;
        Ok(y.with_rule(&[&a, &b], |x, g| {
            Ok(vec![g.masked_fill(&x[0].eq(&x[1])?, 0)?, g.zeros_like()?])
        }))
    }

    /// A view of each element's bytes as a new last axis of `dtype`, which is no larger.
    fn pieces(&self, dtype: DType) -> Tensor {
        let count = self.dtype().size() / dtype.size();
        let mut layout = self.value.layout().clone();
        layout.offset *= count;
        layout.strides = layout.strides.iter().map(|stride| stride * count).chain([1]).collect();
        layout.shape.push(count);
        self.with(self.value.whole_node().reinterpreted(dtype).with_layout(layout))
    }

    /// These bytes as a vector of `dtype`.
    fn pieced_together(&self, dtype: DType) -> Tensor {
        self.with(self.value.reinterpreted(dtype))
    }

    /// The bits of each float, as a signed integer.
    fn bits(&self) -> Result<Tensor> {
        match self.dtype().size() {
            2 => {
                let byte = |dtype, at| self.pieces(dtype).part(self.rank(), at, 1).widened();
                let bits = ((byte(DType::I8, 1) << 8)? | byte(DType::U8, 0))?;
                Ok(bits.reshaped(self.shape()))
            }
            4 => self.bitcast(DType::I32),
            _ => self.bitcast(DType::I64),
        }
    }

    /// The reverse of `bits`.
    fn as_float(&self, dtype: DType) -> Result<Tensor> {
        if dtype.size() > 2 {
            return self.bitcast(dtype);
        }
        let bytes = (self.reshaped(&[self.numel(), 1]) >> (self.positions(2) * 8))?;
        Ok(bytes.converted(DType::U8).pieced_together(dtype).reshaped(self.shape()))
    }
}
