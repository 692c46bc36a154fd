//! Products of 8-bit integers, for quantised models.

use situ_core::{DType, Result, ensure};

use crate::{ConvOptions, DeviceKind, MemoryFormat, Tensor, site};

/// Products of u8 or i8 tensors, in any mix, which are summed exactly in i32.
///
/// The CPU is quickest with u8 data and i8 weights, which it takes four at a time. It copies an operand
/// whose terms do not lie side by side, so keep a weight as the transpose of a contiguous matrix, or
/// channels-last.
impl Tensor {
    /// As [`matmul`](Tensor::matmul).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (a, b) = (Tensor::new([[255_u8, 200]])?, Tensor::new([[-128_i8], [1]])?);
    /// assert_eq!(a.int_matmul(&b)?.item::<i32>()?, -32440);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn int_matmul(&self, other: &Tensor) -> Result<Tensor> {
        const OP: &str = "int_matmul";
        let [a, b] = bytes(OP, site::gather(OP, [self, other])?)?;
        let fits = a.rank() > 0 && b.rank() > 1 && a.size(-1)? == b.size(-2)?;
        if !fits || !is_quick(&a, &b) {
            return a.product(OP, &b);
        }
        a.in_fours(-1)?.contiguous()?.product(OP, &b.in_fours(-2)?.t()?.contiguous()?.t()?)
    }

    /// As [`conv2d`](Tensor::conv2d), with no bias.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::full([1, 4, 3, 3], 255, "u8")?;
    /// let weight = Tensor::full([1, 4, 3, 3], -128, "i8")?;
    /// assert_eq!(x.int_conv2d(&weight, ())?.item::<i32>()?, 36 * 255 * -128);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn int_conv2d(&self, weight: &Tensor, options: impl Into<ConvOptions>) -> Result<Tensor> {
        const OP: &str = "int_conv2d";
        let mut both = bytes(OP, site::gather(OP, [self, weight])?)?;
        both[0].require_images(OP)?;
        both[1].require_rank(OP, "weight", &["out", "in / groups", "height", "width"])?;
        let geometry = options.into().resolve_forward::<2>(OP)?;
        both[0].require_channels(OP, &both[1], geometry.groups)?;
        if is_quick(&both[0], &both[1])
            && (geometry.groups == 1 || weight.shape()[1].is_multiple_of(4))
        {
            for x in &mut both {
                *x = x.in_fours(1)?.to(MemoryFormat::ChannelsLast)?;
            }
        }
        let [x, weight] = both;
        x.summed_windows(OP, &weight, x.windows(OP, &weight, geometry)?)
    }

    /// With zeros at the end of `axis`, up to a multiple of four.
    fn in_fours(&self, axis: i64) -> Result<Tensor> {
        let size = self.size(axis)?;
        match size % 4 {
            0 => Ok(self.clone()),
            rest => self.transpose(axis, -1)?.pad([0, 4 - rest], 0)?.transpose(axis, -1),
        }
    }
}

fn bytes(op: &str, operands: [Tensor; 2]) -> Result<[Tensor; 2]> {
    for dtype in operands.iter().map(Tensor::dtype) {
        ensure!(
            matches!(dtype, DType::U8 | DType::I8),
            DType,
            "{op}: it takes u8 or i8, not {dtype}"
        );
    }
    Ok(operands)
}

fn is_quick(x: &Tensor, weight: &Tensor) -> bool {
    x.device().kind() == DeviceKind::Cpu && (x.dtype(), weight.dtype()) == (DType::U8, DType::I8)
}
