//! The two simulations, as a window uses them. Places are in cells.

use situ::prelude::*;

use crate::fluid::{Fluid, Jet, Replayed};
use crate::simulation::Simulation;

const REACTION_STEPS_PER_FRAME: usize = 16;

pub enum Model {
    Reaction(Box<Simulation>),
    Smoke(Box<Replayed>, Jet),
}

impl Model {
    pub fn reaction(size: [u32; 2], device: &Device) -> Result<Model> {
        let mut dish = Simulation::new(size, device)?;
        for [column, row] in [[60, 70], [130, 140], [200, 60], [270, 130], [345, 80]] {
            dish.drip([column as f32, row as f32])?;
        }
        Ok(Model::Reaction(dish.into()))
    }

    pub fn smoke(size: [u32; 2], device: &Device) -> Result<Model> {
        let jet = [[20.0, size[1] as f32 / 2.0], [0.4, 0.02]];
        Ok(Model::Smoke(Fluid::new(size, device)?.replayed().into(), jet))
    }

    pub fn resize(&mut self, size: [u32; 2], device: &Device) -> Result<()> {
        match self {
            Model::Reaction(dish) => dish.resize(size),
            Model::Smoke(..) => Model::smoke(size, device).map(|fresh| *self = fresh),
        }
    }

    /// Queues one frame's work, with the mouse at `brush`, and gives the grid to draw.
    pub fn frame(&mut self, brush: Option<[f32; 2]>) -> Result<Tensor> {
        match self {
            Model::Reaction(dish) => {
                brush.map_or(Ok(()), |brush| dish.drip(brush))?;
                dish.advance(REACTION_STEPS_PER_FRAME)?;
                Ok(dish.v().clone())
            }
            Model::Smoke(fluid, jet) => {
                jet[0] = brush.unwrap_or(jet[0]);
                fluid.run([&Tensor::new(*jet)?.to(&fluid.state().smoke)?])?;
                Ok(fluid.state().smoke.clone())
            }
        }
    }
}
