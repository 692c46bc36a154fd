//! Smoke, by Stam's "stable fluids": carry everything along the flow, and then take out of
//! the flow whatever would compress it. Lengths are in cells, and times in steps.

use situ::prelude::*;
use situ::{PadMode, Replay};

/// Jacobi's method starts from the last step's pressure, so these few are enough.
pub const PRESSURE_ROUNDS: usize = 40;
const JET_RADIUS: f32 = 6.0;
const FADING: f32 = 0.997;

/// A source of smoke: its place, and then the push that it gives. Each is across, then down.
pub type Jet = [[f32; 2]; 2];

/// A fluid whose step is recorded, which spares the host most of its work.
pub type Replayed = Replay<Fluid, 1, 0>;

/// Each grid is `[rows, columns]`, with at least two of each.
#[derive(Place)]
pub struct Fluid {
    pub across: Tensor,
    pub down: Tensor,
    pub smoke: Tensor,
    pressure: Tensor,
    /// The numbers of the columns, and of the rows.
    x: Tensor,
    y: Tensor,
}

impl Fluid {
    /// Clear air at rest.
    pub fn new([columns, rows]: [u32; 2], device: &Device) -> Result<Fluid> {
        let zeros = || Tensor::zeros([rows, columns], device);
        let count = |len| Tensor::arange(len, (device, DType::F32));
        let (x, y) = (count(columns)?, count(rows)?.unsqueeze(1)?);
        Ok(Fluid { across: zeros()?, down: zeros()?, smoke: zeros()?, pressure: zeros()?, x, y })
    }

    pub fn replayed(self) -> Replayed {
        Replay::new(self, |fluid, [jet]| fluid.step(jet).map(|()| []))
    }

    /// Queues one step with a [`Jet`], and does not wait for it.
    pub fn step(&mut self, jet: &Tensor) -> Result<()> {
        let (place, push) = (jet.i(0)?, jet.i(1)?);
        let [across, down, smoke] = self.carried()?;

        let distance = ((&self.x - place.i(0))?.pow(2)? + (&self.y - place.i(1))?.pow(2))?;
        let jet = (distance * (-1.0 / (JET_RADIUS * JET_RADIUS)))?.exp()?;
        let (across, down) = ((across + &jet * push.i(0))?, (down + &jet * push.i(1))?);
        self.smoke = (smoke * FADING + jet)?.minimum(1)?;

        let outflow = (slope(&across, [1, 0])? + slope(&down, [0, 1]))?;
        for _ in 0..PRESSURE_ROUNDS {
            let at = |offset| neighbours(&self.pressure, offset);
            let around = (at([-1, 0])? + at([1, 0]) + at([0, -1])? + at([0, 1])?)?;
            self.pressure = ((around - &outflow)? * 0.25)?;
        }
        self.across = (across - slope(&self.pressure, [1, 0]))?;
        self.down = (down - slope(&self.pressure, [0, 1]))?;
        Ok(())
    }

    /// What the flow brings to each cell: the values from one step upstream.
    fn carried(&self) -> Result<[Tensor; 3]> {
        let columns = self.x.numel();
        let (left, rightwards) = upstream(&self.x, &self.across)?;
        let (top, downwards) = upstream(&self.y, &self.down)?;
        let corners = (top * columns + left)?.flatten(0, 1)?;
        let sampled = |grid: &Tensor| {
            let at = |offset: usize| {
                let shifted = grid.flatten(0, 1)?.slice(0, offset..)?;
                shifted.index_select(0, &corners)?.reshape(grid.shape())
            };
            let upper = mix(at(0)?, at(1)?, &rightwards)?;
            mix(upper, mix(at(columns)?, at(columns + 1)?, &rightwards)?, &downwards)
        };
        Ok([sampled(&self.across)?, sampled(&self.down)?, sampled(&self.smoke)?])
    }
}

/// Along one axis: the cell before the place that each flow comes from, and how far past it that is.
fn upstream(cells: &Tensor, speed: &Tensor) -> Result<(Tensor, Tensor)> {
    let last = cells.numel() - 1;
    let place = (cells - speed)?.clamp(0, last)?;
    let before = place.to(DType::I32)?.minimum(last - 1)?;
    Ok((before.clone(), (place - before)?))
}

fn mix(from: Tensor, to: Tensor, share: &Tensor) -> Result<Tensor> {
    (to - &from)? * share + from
}

/// For each cell, the one this far across and down. At the edge, that is itself.
fn neighbours(grid: &Tensor, [x, y]: [i64; 2]) -> Result<Tensor> {
    grid.pad([-x, x, -y, y], PadMode::Replicate)
}

fn slope(grid: &Tensor, [x, y]: [i64; 2]) -> Result<Tensor> {
    (neighbours(grid, [x, y])? - neighbours(grid, [-x, -y]))? * 0.5
}
