//! The ops that run subgraphs.

use situ::{DType, Result, Tensor};

use super::{Call, Machine, Value};
use crate::graph::{Graph, Node};
use crate::ops::{self, Control};
use crate::{Dim, Port, host};

impl Machine<'_> {
    pub(super) async fn control(
        &mut self,
        kind: Control,
        node: &Node,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let call = Call::new(node, &inputs, self.device);
        match kind {
            Control::If => self.run(&node.bodies[usize::from(call.integer(0)? == 0)], vec![]).await,
            Control::Loop => self.repeat(&call).await,
            Control::Scan if node.version < 9 => self.scan_batch(&call).await,
            Control::Scan => self.scan(node, &inputs).await,
            Control::SequenceMap => self.map(&node.bodies[0], &inputs).await,
        }
    }

    async fn repeat(&mut self, call: &Call<'_>) -> Result<Vec<Value>> {
        let body = &call.bodies[0];
        let mut carried = call.values.get(2..).unwrap_or_default().to_vec();
        let mut slices = Slices::after(body, carried.len() + 1)?;
        let mut goes_on = call.integer_or(1, 1)? != 0;
        for step in 0..call.integer_or(0, i64::MAX)? {
            if !goes_on {
                break;
            }
            let counters = [Tensor::from_vec(vec![step], ())?, Tensor::from_vec(vec![true], ())?];
            let inputs = counters.into_iter().map(Value::from).chain(carried).collect();
            carried = slices.take_from(self.run(body, inputs).await?)?;
            let condition = carried.remove(0);
            // With only a count it is a `for` loop, whose condition means nothing.
            if call.optional(1).is_some() || call.optional(0).is_none() {
                goes_on = host::integer(&host::fetch(condition.tensor()?).await?)? != 0;
            }
        }
        carried.extend(slices.stacked()?.into_iter().map(Value::from));
        Ok(carried)
    }

    async fn scan(&mut self, node: &Node, inputs: &[Value]) -> Result<Vec<Value>> {
        let (body, count) = (&node.bodies[0], node.int_or("num_scan_inputs", 0));
        ensure!(
            (1..=inputs.len() as i64).contains(&count),
            Format,
            "it cannot scan {count} inputs"
        );
        let (carried, scanned) = inputs.split_at(inputs.len() - count as usize);
        let setting = |name, index: usize| {
            node.ints(name).and_then(|list| list.get(index).copied()).unwrap_or(0)
        };
        let mut sources = Vec::new();
        for (index, value) in scanned.iter().enumerate() {
            let x = value.tensor()?.movedim(setting("scan_input_axes", index), 0)?;
            let is_reversed =
                setting("scan_input_directions", index) != 0 || setting("directions", index) != 0;
            sources.push(if is_reversed { x.flip(0)? } else { x });
        }
        let steps = sources[0].size(0)?;
        ensure!(
            sources.iter().all(|x| x.size(0) == Ok(steps)),
            Shape,
            "its inputs differ in length"
        );

        let (mut slices, mut carried) = (Slices::after(body, carried.len())?, carried.to_vec());
        for step in 0..steps {
            for source in &sources {
                carried.push(source.i(step)?.into());
            }
            carried = slices.take_from(self.run(body, carried).await?)?;
        }
        for (index, y) in slices.stacked()?.into_iter().enumerate() {
            let y = if setting("scan_output_directions", index) != 0 { y.flip(0)? } else { y };
            carried.push(y.movedim(0, setting("scan_output_axes", index))?.into());
        }
        Ok(carried)
    }

    /// In opset 8, every input and output has a batch as its first axis.
    async fn scan_batch(&mut self, call: &Call<'_>) -> Result<Vec<Value>> {
        let mut results = Slices::after(&call.bodies[0], 0)?;
        for sample in 0..call.input(1)?.size(0)? {
            let pick = |value: &Value| Ok(value.tensor()?.i(sample)?.into());
            let inputs: Vec<Value> = call.values[1..].iter().map(pick).collect::<Result<_>>()?;
            results.take_from(self.scan(call, &inputs).await?)?;
        }
        Ok(results.stacked()?.into_iter().map(Value::from).collect())
    }

    async fn map(&mut self, body: &Graph, inputs: &[Value]) -> Result<Vec<Value>> {
        let Some(Value::Sequence(first)) = inputs.first() else {
            bail!(Format, "it needs a sequence")
        };
        let mut results = Slices::after(body, 0)?;
        for index in 0..first.len() {
            let pick = |value: &Value| match value {
                Value::Sequence(items) if items.len() == first.len() => {
                    Ok(items[index].clone().into())
                }
                Value::Sequence(_) => bail!(Shape, "its sequences differ in length"),
                other => Ok(other.clone()),
            };
            let items = inputs.iter().map(pick).collect::<Result<_>>()?;
            results.take_from(self.run(body, items).await?)?;
        }
        Ok(results.lists.into_iter().map(|list| Value::Sequence(list.into())).collect())
    }
}

/// The last outputs of a body, collected from every step.
struct Slices<'a> {
    declared: &'a [Port],
    lists: Vec<Vec<Tensor>>,
}

impl<'a> Slices<'a> {
    fn after(body: &'a Graph, carried: usize) -> Result<Slices<'a>> {
        let Some(declared) = body.declared.get(carried..) else {
            bail!(Format, "its body has too few outputs")
        };
        Ok(Slices { declared, lists: vec![Vec::new(); declared.len()] })
    }

    /// Keeps its share of one step's outputs, and gives back the others.
    fn take_from(&mut self, mut outputs: Vec<Value>) -> Result<Vec<Value>> {
        let own = outputs.split_off(outputs.len() - self.lists.len());
        for (list, value) in self.lists.iter_mut().zip(own) {
            list.push(value.tensor()?.clone());
        }
        Ok(outputs)
    }

    fn stacked(&self) -> Result<Vec<Tensor>> {
        let stack = |(list, port): (&Vec<Tensor>, &Port)| {
            if !list.is_empty() {
                return Tensor::stack(list, 0);
            }
            // With no steps, only the file can say what a slice would have been.
            let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
            let sizes: Vec<usize> = port.shape.iter().flatten().map(size).collect();
            Tensor::zeros(ops::joined([&[0], &sizes]), port.dtype.unwrap_or(DType::F32))
        };
        self.lists.iter().zip(self.declared).map(stack).collect()
    }
}
