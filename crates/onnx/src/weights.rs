//! The constants that live on the model's device, and move with it.

use std::collections::HashSet;

use situ::nn::Param;
use situ::{DType, Device, Place, Result, Tensor, Visitor, VisitorMut};

use crate::graph::{Constants, Slot};
use crate::host;

#[derive(Clone)]
struct Weight {
    name: String,
    slot: Slot,
    /// The graph has its dtypes written into it, so this must not change.
    dtype: DType,
    held: Held,
}

#[derive(Clone)]
enum Held {
    Fixed(Tensor),
    Trained(Param),
}

impl Weight {
    fn tensor(&self) -> &Tensor {
        match &self.held {
            Held::Fixed(tensor) => tensor,
            Held::Trained(param) => param,
        }
    }
}

/// It is never empty, since it is what says where the model is.
#[derive(Clone)]
pub struct Weights(Vec<Weight>);

impl Weights {
    /// Takes from `constants` those that are on the device. Those that require a gradient become
    /// parameters. `names` has the name of each slot.
    pub fn take(constants: &mut Constants, names: &[String], device: &Device) -> Result<Weights> {
        if constants.iter().flatten().all(host::holds) {
            constants.push(Some(Tensor::zeros([0], device)?));
        }
        let (mut weights, mut taken) = (Vec::new(), HashSet::new());
        for (slot, constant) in constants.iter_mut().enumerate() {
            let Some(tensor) = constant.take_if(|tensor| !host::holds(tensor)) else { continue };
            // Subgraphs and functions may use one name for different values.
            let mut name = names.get(slot).map_or("device", String::as_str).to_owned();
            while !taken.insert(name.clone()) {
                name = format!("{name}#{slot}");
            }
            let dtype = tensor.dtype();
            let held = match tensor.requires_grad() {
                true => Held::Trained(Param::new(&tensor.detach())?),
                false => Held::Fixed(tensor),
            };
            weights.push(Weight { name, slot, dtype, held });
        }
        Ok(Weights(weights))
    }

    pub fn device(&self) -> &Device {
        self.0[0].tensor().device()
    }

    /// Puts each weight, as it is now, in its slot.
    pub fn fill(&self, constants: &mut Constants) -> Result<()> {
        for weight @ Weight { name, dtype, .. } in &self.0 {
            let now = weight.tensor().dtype();
            ensure!(
                now == *dtype,
                DType,
                "the weight `{name}` was cast from {dtype} to {now}, but an ONNX model fixes its \
                 dtypes; move it to a device only, or export it in {now}"
            );
            constants[weight.slot] = Some(weight.tensor().clone());
        }
        Ok(())
    }
}

impl Place for Weights {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for Weight { name, held, .. } in &self.0 {
            match held {
                Held::Fixed(tensor) => visitor.member(name, tensor),
                Held::Trained(param) => visitor.member(name, param),
            }
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        for Weight { name, held, .. } in &mut self.0 {
            match held {
                Held::Fixed(tensor) => visitor.member(name, tensor),
                Held::Trained(param) => visitor.member(name, param),
            }
        }
    }
}
