//! The Gray-Scott model: a chemical `v` feeds on a chemical `u`, and both spread.

use situ::ConvOptions;
use situ::prelude::*;

/// The weights of a cell and its neighbours in the Laplacian.
const STENCIL: [[f32; 3]; 3] = [[0.05, 0.2, 0.05], [0.2, -1.0, 0.2], [0.05, 0.2, 0.05]];
/// In cells.
const DROP_RADIUS: f32 = 5.0;

/// Each grid is `[1, 1, rows, columns]`, as a convolution takes it.
pub struct Simulation {
    u: Tensor,
    v: Tensor,
    stencil: Tensor,
}

impl Simulation {
    /// A dish that is full of `u`.
    pub fn new([columns, rows]: [u32; 2], device: &Device) -> Result<Simulation> {
        Ok(Simulation {
            u: Tensor::ones([1, 1, rows, columns], device)?,
            v: Tensor::zeros([1, 1, rows, columns], device)?,
            stencil: Tensor::new([[STENCIL]])?.to(device)?,
        })
    }

    /// How much `v` each cell has.
    pub fn v(&self) -> &Tensor {
        &self.v
    }

    /// Adds a drop of `v` around a cell.
    pub fn drip(&mut self, [column, row]: [f32; 2]) -> Result<()> {
        let across = (Tensor::arange(self.v.size(3)?, &self.v)? - column)?;
        let down = (Tensor::arange(self.v.size(2)?, &self.v)? - row)?.unsqueeze(1)?;
        let is_wet = (across.pow(2)? + down.pow(2))?.lt(DROP_RADIUS * DROP_RADIUS)?;
        self.v = is_wet.where_cond(0.5, &self.v)?;
        Ok(())
    }

    /// Queues `steps` steps on the GPU, and does not wait for them.
    pub fn advance(&mut self, steps: usize) -> Result<()> {
        // The rates drift across the dish: from coral at the left to spots at the right.
        let feed = Tensor::linspace(0.056, 0.030, self.v.size(3)?, &self.v)?;
        let loss = (&feed + 0.062)?;
        let spread = |x: &Tensor| x.conv2d(&self.stencil, None, ConvOptions::new().padding(1));
        for _ in 0..steps {
            let (u, v) = (&self.u, &self.v);
            let (reaction, lack) = ((u * v * v)?, (1.0 - u)?);
            // The zeros around `lack` stand for plenty of `u` beyond the edge.
            self.u = (u - spread(&lack) - &reaction + (&feed * &lack)?)?;
            self.v = (v + 0.5 * spread(v)? + &reaction - (&loss * v)?)?;
        }
        self.v.device().submit().map(drop)
    }

    /// Crops or extends the dish at the right and the bottom.
    pub fn resize(&mut self, [columns, rows]: [u32; 2]) -> Result<()> {
        let growth = |to: u32, axis: usize| i64::from(to) - self.v.shape()[axis] as i64;
        let widths = [0, growth(columns, 3), 0, growth(rows, 2)];
        (self.u, self.v) = (self.u.pad(widths, 1.0)?, self.v.pad(widths, 0.0)?);
        Ok(())
    }
}
