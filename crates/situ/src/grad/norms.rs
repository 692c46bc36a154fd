//! The derivative of layer, RMS and group normalisation.

use situ_core::{LEAN, Primitive, Result, Rows, Value};

use crate::Tensor;

/// The longest row that one team of a GPU's threads takes.
const LONGEST_ROW: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) struct Norm {
    pub cols: usize,
    pub center: bool,
    pub eps: f64,
}

impl Norm {
    /// The gradient of `x`, given `g` for its normalised rows times `weight`. All have one shape.
    pub fn slope(self, x: &Tensor, weight: Option<&Tensor>, g: &Tensor) -> Result<Tensor> {
        let Norm { cols, center, eps } = self;
        let rows = Rows { rows: x.numel() / cols, cols };
        let by_row = |x: &Tensor| x.reshaped(&[rows.rows, cols]);
        let weight = weight.map(|weight| weight.to(g.dtype())).transpose()?;
        let is_differentiated = [x, g].into_iter().chain(&weight).any(Tensor::requires_grad);
        if LEAN || is_differentiated || cols > LONGEST_ROW {
            let g = weight.iter().try_fold(g.clone(), |g, weight| g * weight)?;
            return self
                .composite_slope(&by_row(&x.widened()), &by_row(&g))
                .map(|y| y.reshaped(x.shape()));
        }
        let means = center.then(|| by_row(&x.widened()).mean(1)).transpose()?;
        let operands: Vec<_> =
            [x, g].into_iter().chain(&means).chain(&weight).map(|x| &x.value).collect();
        let op = Primitive::NormSlope { rows, center, eps };
        Ok(g.with(Value::apply(op, &operands, g.dtype(), x.shape())))
    }

    fn composite_slope(self, x: &Tensor, g: &Tensor) -> Result<Tensor> {
        let centred = |x: &Tensor| if self.center { x - x.mean_keepdim(1) } else { Ok(x.clone()) };
        let scale = (centred(x)?.pow(2)?.mean_keepdim(1)? + self.eps)?.rsqrt()?;
        let y = x.normalized(self);
        (centred(g)? - &y * (g * &y)?.mean_keepdim(1))? * scale
    }
}
