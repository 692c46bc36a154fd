//! Convolution layers.

use situ_core::ensure;

use super::linear::bound;
use super::param::{check_bias, unformatted};
use super::{Module, Param};
use crate::{ConvOptions, IntoOptions, IntoShape, Options, Place, Result, Tensor, shape};

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident = $op:ident, $axes:literal, $is_transposed:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Place)]
        #[non_exhaustive]
        pub struct $name {
            #[doc = concat!("In the layout that [`Tensor::", stringify!($op), "`] takes.")]
            pub weight: Param,
            /// `[outputs]`.
            pub bias: Option<Param>,
            #[place(skip)]
            geometry: ConvOptions,
        }

        impl $name {
            /// A layer from `inputs` to `outputs` channels, with PyTorch's uniform values.
            /// `kernel_size` is one number, or one for each spatial axis.
            pub fn new(
                inputs: usize,
                outputs: usize,
                kernel_size: impl IntoShape,
                geometry: impl Into<ConvOptions>,
                options: impl IntoOptions,
            ) -> Result<$name> {
                let geometry = geometry.into();
                let channels = if $is_transposed { [inputs, outputs] } else { [outputs, inputs] };
                let shape = weight_shape(stringify!($name), channels, $axes, &kernel_size.integers(), &geometry)?;
                let (weight, bias) = parameters(&shape, outputs, &options.into_options()?)?;
                Ok($name { weight, bias: Some(bias), geometry })
            }

            /// A layer of this [`weight`](Self::weight), and perhaps a bias `[outputs]`.
            pub fn from_weights(
                weight: Param,
                bias: Option<Param>,
                geometry: impl Into<ConvOptions>,
            ) -> Result<$name> {
                let (op, geometry): (_, ConvOptions) = (stringify!($name), geometry.into());
                let axes = ["channels", "channels / groups", "taps", "taps", "taps"];
                weight.require_rank(op, "weight", &axes[..2 + $axes])?;
                let (shape, groups) = (weight.shape(), geometry.group_count(op)?);
                let outputs = if $is_transposed { shape[1].saturating_mul(groups) } else { shape[0] };
                check_bias(op, &bias, &[outputs])?;
                Ok($name { weight, bias, geometry })
            }

            /// The same layer with no bias.
            pub fn without_bias(self) -> $name {
                $name { bias: None, ..self }
            }
        }

        impl Module for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                x.$op(&self.weight, self.bias.as_deref(), self.geometry.clone())
            }
        }
    )*};
}
convolutions! {
    /// A convolution of `[batch, channels, length]`.
    ///
    /// ```
    /// # use situ::{nn::Conv1d, prelude::*};
    /// let conv = Conv1d::new(4, 8, 3, (), ())?;
    /// assert_eq!(conv.forward(&Tensor::ones([1, 4, 10], ())?)?.shape(), [1, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv1d = conv1d, 1, false;
    /// A convolution of `[batch, channels, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, nn::Conv2d, prelude::*};
    /// let conv = Conv2d::new(3, 16, 3, ConvOptions::new().padding(1), ())?;
    /// assert_eq!(conv.forward(&Tensor::ones([1, 3, 8, 8], ())?)?.shape(), [1, 16, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv2d = conv2d, 2, false;
    /// A convolution of `[batch, channels, depth, height, width]`.
    ///
    /// ```
    /// # use situ::{nn::Conv3d, prelude::*};
    /// let conv = Conv3d::new(3, 16, [2, 3, 3], (), ())?;
    /// assert_eq!(conv.forward(&Tensor::ones([1, 3, 4, 8, 8], ())?)?.shape(), [1, 16, 3, 6, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv3d = conv3d, 3, false;
    /// A transposed convolution of `[batch, channels, length]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, nn::ConvTranspose1d, prelude::*};
    /// let up = ConvTranspose1d::new(8, 3, 4, ConvOptions::new().stride(2).padding(1), ())?;
    /// assert_eq!(up.forward(&Tensor::ones([1, 8, 10], ())?)?.shape(), [1, 3, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose1d = conv_transpose1d, 1, true;
    /// A transposed convolution of `[batch, channels, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, nn::ConvTranspose2d, prelude::*};
    /// let up = ConvTranspose2d::new(8, 3, 2, ConvOptions::new().stride(2), ())?;
    /// assert_eq!(up.forward(&Tensor::ones([1, 8, 4, 4], ())?)?.shape(), [1, 3, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose2d = conv_transpose2d, 2, true;
    /// A transposed convolution of `[batch, channels, depth, height, width]`.
    ///
    /// ```
    /// # use situ::{ConvOptions, nn::ConvTranspose3d, prelude::*};
    /// let up = ConvTranspose3d::new(8, 3, 2, ConvOptions::new().stride(2), ())?;
    /// assert_eq!(up.forward(&Tensor::ones([1, 8, 2, 4, 4], ())?)?.shape(), [1, 3, 4, 8, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    ConvTranspose3d = conv_transpose3d, 3, true;
}

fn weight_shape(
    op: &str,
    channels: [usize; 2],
    axes: usize,
    kernel: &[i64],
    geometry: &ConvOptions,
) -> Result<Vec<usize>> {
    let groups = geometry.group_count(op)?;
    let divides = channels.iter().all(|count| count % groups == 0);
    ensure!(divides, Argument, "{op}: channel counts {channels:?} do not make {groups} groups");
    ensure!(
        kernel.len() == 1 || kernel.len() == axes,
        Argument,
        "{op}: the kernel size {kernel:?} is not for {axes} axes"
    );
    let sizes =
        kernel.iter().cycle().take(axes).map(|&size| shape::count(op, "the kernel size", size, 1));
    let shape = [Ok(channels[0]), Ok(channels[1] / groups)]
        .into_iter()
        .chain(sizes)
        .collect::<Result<Vec<_>>>()?;
    shape::check(op, &shape)?;
    Ok(shape)
}

fn parameters(shape: &[usize], outputs: usize, options: &Options) -> Result<(Param, Param)> {
    let bound = bound(shape[1..].iter().product());
    Ok((
        Param::uniform(shape, bound, options)?,
        Param::uniform([outputs], bound, &unformatted(options)?)?,
    ))
}
