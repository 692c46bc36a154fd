//! Finds what exporters spell out in many nodes, and Situ does in one kernel.
//!
//! A pattern replaces its last node. The others go when nothing else needs them.

use std::collections::HashMap;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use situ::{DType, Result, Tensor};

use crate::graph::{Attribute, Constants, Graph, Node, Slot};
use crate::{host, ops};

pub fn rewrite(graph: &mut Graph, constants: &mut Constants, names: &mut Vec<String>) {
    let (uses, mut makers) = (graph.use_counts(), HashMap::new());
    for index in 0..graph.nodes.len() {
        graph.nodes[index].bodies.iter_mut().for_each(|body| rewrite(body, constants, names));
        let node = &graph.nodes[index];
        let Some(&Some(y)) = node.outputs.first() else { continue };
        makers.insert(y, index);
        let view = View { nodes: &graph.nodes, makers: &makers, uses: &uses, constants };
        let patterns = [
            View::layer_norm,
            View::rms_norm,
            View::gelu,
            View::gelu_tanh,
            View::angle,
            View::attention,
            View::quantised,
        ];
        let mut found = patterns.iter().find_map(|pattern| pattern(&view, y));
        if let Some((mut conv, weights)) = view.conv_and_batch_norm(y) {
            conv.inputs.truncate(1);
            for (tensor, suffix) in weights.into_iter().zip(["weight", "bias"]) {
                conv.inputs.push(Some(constants.len()));
                constants.push(Some(tensor));
                names.push(format!("{}.{suffix}", conv.name));
            }
            found = Some(conv);
        }
        if let Some(found) = found {
            graph.nodes[index] = Node { outputs: vec![Some(y)], ..found };
        }
    }
}

struct View<'a> {
    nodes: &'a [Node],
    /// The node whose first output each slot is.
    makers: &'a HashMap<Slot, usize>,
    uses: &'a HashMap<Slot, usize>,
    constants: &'a Constants,
}

impl View<'_> {
    fn made_by(&self, y: Slot, op: &str) -> Option<&Node> {
        Some(&self.nodes[*self.makers.get(&y)?]).filter(|node| node.op.name == op)
    }

    fn operands<const N: usize>(&self, y: Slot, op: &str) -> Option<[Slot; N]> {
        let inputs: Option<Vec<Slot>> = self.made_by(y, op)?.inputs.iter().copied().collect();
        inputs?.try_into().ok()
    }

    /// Tries the operands of a commutative op in both orders.
    fn either<T>(&self, y: Slot, op: &str, test: impl Fn(Slot, Slot) -> Option<T>) -> Option<T> {
        let [a, b] = self.operands(y, op)?;
        test(a, b).or_else(|| test(b, a))
    }

    fn constant(&self, slot: Slot) -> Option<&Tensor> {
        self.constants[slot].as_ref().filter(|x| !x.requires_grad())
    }

    fn number(&self, slot: Slot) -> Option<f64> {
        host::float(self.constant(slot).filter(|x| host::holds(x) && x.rank() == 0)?).ok()
    }

    /// `x`, if `slot` holds `number` as nearly as an f32 can.
    fn with(&self, x: Slot, slot: Slot, number: f64) -> Option<Slot> {
        ((self.number(slot)? - number).abs() <= f64::from(f32::EPSILON) * number).then_some(x)
    }

    fn is_used_once(&self, slot: Slot) -> bool {
        self.uses.get(&slot) == Some(&1)
    }

    /// `y`'s node with another op.
    fn replaced(
        &self,
        y: Slot,
        op: &'static ops::Op,
        inputs: &[Slot],
        attributes: &[(&str, Attribute)],
    ) -> Option<Node> {
        let inputs = inputs.iter().copied().map(Some).collect();
        let attributes =
            attributes.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Some(Node { op, inputs, attributes, ..self.nodes[*self.makers.get(&y)?].clone() })
    }

    /// The `x` of `mean_keepdim(x, -1)`.
    fn mean_of(&self, y: Slot) -> Option<Slot> {
        let node = self.made_by(y, "ReduceMean")?;
        let read =
            || host::integers(self.constant(node.input_slot(1)?).filter(|x| host::holds(x))?).ok();
        let axes = node.ints("axes").map(<[_]>::to_vec).or_else(read)?;
        node.input_slot(0).filter(|_| axes == [-1] && node.int_or("keepdims", 1) != 0)
    }

    /// The `x` and `epsilon` of `x / sqrt(mean(x²) + epsilon)`.
    fn normalised(&self, y: Slot) -> Option<(Slot, f64)> {
        let inverted = |slot| {
            let divided = || self.operands(slot, "Div").and_then(|[one, x]| self.with(x, one, 1.0));
            self.operands(slot, "Reciprocal").map(|[x]| x).or_else(divided)
        };
        let multiplied = || self.either(y, "Mul", |x, other| Some([x, inverted(other)?]));
        let [x, root] = self.operands(y, "Div").or_else(multiplied)?;
        let [sum] = self.operands(root, "Sqrt")?;
        let (square, epsilon) =
            self.either(sum, "Add", |mean, small| self.mean_of(mean).zip(self.number(small)))?;
        let powered =
            self.operands(square, "Pow").and_then(|[base, two]| self.with(base, two, 2.0));
        (powered == Some(x) || self.operands(square, "Mul") == Some([x, x])).then_some((x, epsilon))
    }

    /// A scale and a shift that follow are fused as any elementwise op is.
    fn layer_norm(&self, y: Slot) -> Option<Node> {
        let (centred, epsilon) = self.normalised(y)?;
        let [x, _] =
            self.operands(centred, "Sub").filter(|&[x, mean]| self.mean_of(mean) == Some(x))?;
        self.replaced(y, &ops::LAYER_NORM, &[x], &[("epsilon", Attribute::Float(epsilon))])
    }

    fn rms_norm(&self, y: Slot) -> Option<Node> {
        let (x, epsilon) = self.normalised(y)?;
        self.replaced(y, &ops::RMS_NORM, &[x], &[("epsilon", Attribute::Float(epsilon))])
    }

    /// The `x` of `x * (1 + curve(inner)) * 0.5`, with the factors in any order. `source` gives the
    /// `x` of `inner`.
    fn gated(&self, y: Slot, curve: &str, source: impl Fn(Slot) -> Option<Slot>) -> Option<Slot> {
        let gate = |slot| {
            let bent = self.either(slot, "Add", |bent, one| self.with(bent, one, 1.0))?;
            self.operands(bent, curve).and_then(|[inner]| source(inner))
        };
        self.either(y, "Mul", |product, c| {
            self.either(product, "Mul", |a, b| {
                let is_gelu = |&[x, gated, half]: &[Slot; 3]| {
                    gate(gated) == Some(x) && self.with(x, half, 0.5).is_some()
                };
                [[a, b, c], [a, c, b], [c, a, b]].into_iter().find(is_gelu).map(|[x, ..]| x)
            })
        })
    }

    /// The `x` of `x * factor`.
    fn times(&self, y: Slot, factor: f64) -> Option<Slot> {
        self.either(y, "Mul", |x, by| self.with(x, by, factor))
    }

    fn gelu(&self, y: Slot) -> Option<Node> {
        let x = self.gated(y, "Erf", |inner| {
            let divided = self.operands(inner, "Div").and_then(|[x, by]| self.with(x, by, SQRT_2));
            divided.or_else(|| self.times(inner, FRAC_1_SQRT_2))
        })?;
        self.replaced(y, &ops::GELU, &[x], &[])
    }

    fn gelu_tanh(&self, y: Slot) -> Option<Node> {
        let x = self.gated(y, "Tanh", |inner| {
            self.either(self.times(inner, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?, "Add", |x, term| {
                let [base, three] = self.operands(self.times(term, 0.044715)?, "Pow")?;
                self.with(x, three, 3.0).filter(|_| base == x)
            })
        })?;
        self.replaced(y, &ops::GELU_TANH, &[x], &[])
    }

    /// The last step of how exporters spell `atan2`, which they leave undefined at the origin.
    fn angle(&self, y: Slot) -> Option<Node> {
        let [is_left, turned, angle] = self.operands(y, "Where")?;
        let [rise, run] = self.operands(self.operands::<1>(angle, "Atan")?[0], "Div")?;
        let [x, zero] = self.operands(is_left, "Less")?;
        self.with(x, zero, 0.0).filter(|&x| x == run)?;
        self.replaced(y, &ops::ANGLE, &[is_left, turned, angle, rise, run], &[])
    }

    /// `softmax(q @ k * scale + mask) @ v`, where the scale and the mask may be missing.
    fn attention(&self, y: Slot) -> Option<Node> {
        let [used, v] = self.operands(y, "MatMul")?;
        // PyTorch zeroes the rows that see no key, as Situ's attention does.
        let guarded = |&[is_nan, zero, weights]: &[Slot; 3]| {
            let is_zero = |x: &Tensor| host::holds(x) && x.rank() <= 1 && host::float(x) == Ok(0.0);
            self.operands(is_nan, "IsNaN") == Some([weights])
                && self.constant(zero).is_some_and(is_zero)
        };
        let weights =
            self.operands(used, "Where").filter(guarded).map_or(used, |[.., weights]| weights);
        let softmax = self.made_by(weights, "Softmax").filter(|_| self.is_used_once(used))?;
        let scaled = |slot| {
            let divided =
                || self.operands(slot, "Div").and_then(|[x, by]| Some((x, 1.0 / self.number(by)?)));
            let multiplied = self.either(slot, "Mul", |x, by| Some((x, self.number(by)?)));
            let (product, scale) = multiplied.or_else(divided).unwrap_or((slot, 1.0));
            let [q, k] = self.operands(product, "MatMul")?;
            Some((vec![q, k, v], scale))
        };
        let scores = softmax.input_slot(0)?;
        let masked = |scores, mask| {
            scaled(scores).map(|(inputs, scale)| ([inputs, vec![mask]].concat(), scale))
        };
        let (inputs, scale) = scaled(scores).or_else(|| self.either(scores, "Add", masked))?;
        let mut attributes = vec![
            ("scale", Attribute::Float(scale)),
            ("zeroes_nan", Attribute::Int((weights != used).into())),
        ];
        attributes.extend(softmax.int("axis").map(|axis| ("axis", Attribute::Int(axis))));
        let mut node = self.replaced(y, &ops::ATTENTION, &inputs, &attributes)?;
        // PyTorch scales the queries and the keys, by a number that it may compute from a shape.
        node.inputs.resize(6, None);
        for (operand, &scaled) in inputs[..2].iter().enumerate() {
            let is_factor = |&[_, by]: &[Slot; 2]| {
                self.constant(by).is_some_and(|x| x.numel() == 1)
                    || self.made_by(by, "Sqrt").is_some()
            };
            if let Some([x, by]) = self.operands(scaled, "Mul").filter(is_factor) {
                (node.inputs[operand], node.inputs[4 + operand]) = (Some(x), Some(by));
            }
        }
        Some(Node { version: softmax.version, ..node })
    }

    /// A product of two dequantised operands, as one of their bytes. The data's bytes have one
    /// scale, and the weight's are constant, with one scale or one for each result.
    fn quantised(&self, y: Slot) -> Option<Node> {
        let node = &self.nodes[*self.makers.get(&y)?];
        let is_plain = !node.flag("transA")
            && ["alpha", "beta"].iter().all(|name| node.float_or(name, 1.0) == 1.0);
        let (op, axis) = match node.op.name {
            "Conv" if node.int_or("group", 1) == 1 => (&ops::SCALED_CONV, 0),
            "MatMul" | "Gemm" if is_plain => (&ops::SCALED_MATMUL, i64::from(!node.flag("transB"))),
            _ => return None,
        };
        let source = |index| {
            let source = self.made_by(node.input_slot(index)?, "DequantizeLinear")?;
            let scale = self.constant(source.input_slot(1)?).filter(|x| x.dtype() == DType::F32)?;
            let is_whole = source.int_or("block_size", 0) == 0
                && source.dtype_or("output_dtype", DType::F32) == DType::F32;
            is_whole.then_some((source, scale))
        };
        let ((x, x_scale), (weight, weight_scale)) = (source(0)?, source(1)?);
        let bytes =
            |slot| self.constant(slot).filter(|x| matches!(x.dtype(), DType::U8 | DType::I8));
        let rank = bytes(weight.input_slot(0)?)?.rank() as i64;
        bytes(x.input_slot(2)?)?;
        let is_per_result = [axis, axis - rank].contains(&weight.int_or("axis", 1));
        let suits = x_scale.numel() == 1
            && (weight_scale.numel() == 1 || is_per_result)
            && (node.op.name == "Conv" || rank == 2);
        let operands = [x, weight].map(|source| [0, 1, 2].map(|index| source.input_slot(index)));
        let inputs = [operands.as_flattened(), &[None, None, node.input_slot(2)]].concat();
        suits.then(|| Node { op, inputs, ..node.clone() })
    }

    /// A convolution, and the weight and bias with which it also does the batch norm after it.
    fn conv_and_batch_norm(&self, y: Slot) -> Option<(Node, [Tensor; 2])> {
        let norm = self.made_by(y, "BatchNormalization").filter(|norm| !ops::trains(norm))?;
        let [x, others @ ..] = self.operands::<5>(y, "BatchNormalization")?;
        let conv = self.made_by(x, "Conv").filter(|_| self.is_used_once(x))?;
        let weight = conv.input_slot(1).filter(|&slot| self.is_used_once(slot))?;
        let weight = self.constant(weight).filter(|weight| weight.rank() > 2)?;
        let per_channel = |slot| {
            self.constant(slot)
                .filter(|x| x.shape() == &weight.shape()[..1] && x.dtype() == weight.dtype())
        };
        let [scale, shift, mean, variance] = others.map(per_channel);
        let (scale, shift, mean, variance) = (scale?, shift?, mean?, variance?);
        let bias = match conv.input_slot(2) {
            Some(slot) => Some(per_channel(slot)?),
            None => None,
        };
        let fold = || -> Result<[Tensor; 2]> {
            let factor =
                (scale / (ops::widened(variance)? + norm.float_or("epsilon", 1e-5))?.sqrt())?;
            let centred = bias.map_or_else(|| -mean, |bias| ops::widened(bias)? - mean)?;
            let scaled = (weight * ops::along(&factor, 0, weight.rank()))?;
            Ok([scaled.to(weight.dtype())?, ((centred * factor)? + shift)?.to(weight.dtype())?])
        };
        Some((conv.clone(), fold().ok()?))
    }
}
