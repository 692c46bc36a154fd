//! The constants that live on the model's device, and move with it.

use std::collections::HashSet;

use situ::nn::Param;
use situ::quant::QuantizedWeight;
use situ::{DType, Device, Place, Result, Tensor, Visitor, VisitorMut};

use crate::graph::{Constants, Slot};
use crate::host;
use crate::run::Value;

#[derive(Clone)]
struct Weight {
    name: String,
    slot: Slot,
    held: Held,
}

/// The graph has its dtypes written into it, so each must stay what it is here.
#[derive(Clone)]
enum Held {
    Fixed(Tensor, DType),
    Trained(Param, DType),
    Quantized(QuantizedWeight),
}

/// It is never empty, since it is what says where the model is.
#[derive(Clone)]
pub struct Weights(Vec<Weight>);

impl Weights {
    /// Takes from `constants` those that are on the device. Those that require a gradient become
    /// parameters. `names` has the name of each slot.
    pub fn take(
        constants: &mut Constants,
        quantized: Vec<(Slot, QuantizedWeight)>,
        names: &[String],
        device: &Device,
    ) -> Result<Weights> {
        if constants.iter().flatten().all(host::holds) {
            constants.push(Some(Tensor::zeros([0], device)?));
        }
        let (mut weights, mut taken) = (Vec::new(), HashSet::new());
        let mut add = |slot: Slot, held| {
            // Subgraphs and functions may use one name for different values.
            let mut name = names.get(slot).map_or("device", String::as_str).to_owned();
            while !taken.insert(name.clone()) {
                name = format!("{name}#{slot}");
            }
            weights.push(Weight { name, slot, held });
        };
        for (slot, constant) in constants.iter_mut().enumerate() {
            let Some(tensor) = constant.take_if(|tensor| !host::holds(tensor)) else { continue };
            let dtype = tensor.dtype();
            match tensor.requires_grad() {
                true => add(slot, Held::Trained(Param::new(&tensor.detach())?, dtype)),
                false => add(slot, Held::Fixed(tensor, dtype)),
            }
        }
        quantized.into_iter().for_each(|(slot, weight)| add(slot, Held::Quantized(weight)));
        Ok(Weights(weights))
    }

    pub fn device(&self) -> &Device {
        match &self.0[0].held {
            Held::Fixed(tensor, _) => tensor.device(),
            Held::Trained(param, _) => param.device(),
            Held::Quantized(weight) => weight.device(),
        }
    }

    /// Whether none can change but through this model.
    pub fn are_fixed(&self) -> bool {
        !self.0.iter().any(|weight| matches!(weight.held, Held::Trained(..)))
    }

    /// Puts each weight, as it is now, in its slot.
    pub fn fill(&self, slots: &mut [Value]) -> Result<()> {
        for Weight { name, slot, held } in &self.0 {
            let checked = |tensor: &Tensor, dtype: DType| {
                let now = tensor.dtype();
                ensure!(
                    now == dtype,
                    DType,
                    "the weight `{name}` was cast from {dtype} to {now}, but an ONNX model fixes \
                     its dtypes; move it to a device only, or export it in {now}"
                );
                Ok(Value::Tensor(tensor.clone()))
            };
            slots[*slot] = match held {
                Held::Fixed(tensor, dtype) => checked(tensor, *dtype)?,
                Held::Trained(param, dtype) => checked(param, *dtype)?,
                Held::Quantized(weight) => Value::Quantized(weight.clone()),
            };
        }
        Ok(())
    }
}

impl Place for Weights {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for Weight { name, held, .. } in &self.0 {
            match held {
                Held::Fixed(tensor, _) => visitor.member(name, tensor),
                Held::Trained(param, _) => visitor.member(name, param),
                Held::Quantized(weight) => visitor.member(name, weight),
            }
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        for Weight { name, held, .. } in &mut self.0 {
            match held {
                Held::Fixed(tensor, _) => visitor.member(name, tensor),
                Held::Trained(param, _) => visitor.member(name, param),
                Held::Quantized(weight) => visitor.member(name, weight),
            }
        }
    }
}
