//! Resolves names and inlines functions, and gathers all that is unsupported on the way.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use situ::{DType, Device, ErrorKind, Options, Result, Tensor};

use super::proto::{self, kind};
use super::{Loaded, Store, attributes, order, tensors};
use crate::graph::{Constants, Graph, Node, Slot};
use crate::ops::{self, Op};
use crate::{Dim, Port, host, within};

/// How deep subgraphs and functions may nest.
const MAX_DEPTH: usize = 24;

/// The most memory that inlining may take, counted as the stored size of each node and this much
/// more. Functions that call each other twice would otherwise double a model at every level.
const INLINING: (usize, usize) = (64 << 20, 256);

pub struct Builder<'a> {
    device: &'a Device,
    store: Store<'a>,
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    constants: Constants,
    names: Vec<String>,
    initializers: Vec<Slot>,
    unsupported: BTreeSet<String>,
    inlined_bytes: usize,
}

/// The names of one graph or one call of a function.
struct Scope<'s, 'a> {
    /// An optional input of a function may stand for nothing.
    slots: HashMap<&'a str, Option<Slot>>,
    outer: Option<&'s Scope<'s, 'a>>,
    opsets: &'s HashMap<&'a str, i64>,
    /// Within a function, the attributes that it was called with.
    arguments: Option<&'s HashMap<&'a str, &'a proto::Attribute>>,
    depth: usize,
}

impl Scope<'_, '_> {
    fn find(&self, name: &str) -> Result<Option<Slot>> {
        match (self.slots.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&slot), _) => Ok(slot),
            (None, Some(outer)) => outer.find(name),
            (None, None) => bail!(
                Format,
                "`{name}` is used before anything computes it: a node is missing or in a cycle"
            ),
        }
    }
}

fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

fn opsets(stored: &[proto::Opset]) -> HashMap<&str, i64> {
    stored.iter().map(|opset| (domain(&opset.domain), opset.version)).collect()
}

pub fn build<'a>(model: &'a proto::Model, store: Store<'a>, device: &'a Device) -> Result<Loaded> {
    let Some(stored) = model.graph.as_ref().filter(|_| !model.opsets.is_empty()) else {
        bail!(Format, "it is cut short or not an ONNX model (it has no graph, or no opset)")
    };
    let functions = model.functions.iter().map(|f| ([domain(&f.domain), &f.name, &f.overload], f));
    let mut builder = Builder {
        device,
        store,
        functions: functions.collect(),
        constants: Vec::new(),
        names: Vec::new(),
        initializers: Vec::new(),
        unsupported: BTreeSet::new(),
        inlined_bytes: 0,
    };
    let opsets = &opsets(&model.opsets);
    let scope = Scope { slots: HashMap::new(), outer: None, opsets, arguments: None, depth: 0 };
    let (graph, inputs) = builder.graph(stored, &scope)?;

    for info in stored.inputs.iter().chain(&stored.outputs) {
        let Some(kind) = &info.kind else { continue };
        let others = [
            ("sequence", &kind.sequence),
            ("map", &kind.map),
            ("sparse", &kind.sparse),
            ("optional", &kind.optional),
        ];
        let found = others.into_iter().filter(|(_, kind)| kind.is_some());
        builder.unsupported.extend(found.map(|(name, _)| format!("{name} inputs and outputs")));
    }
    let Builder { constants, names, initializers, unsupported, .. } = builder;
    let list = Vec::from_iter(unsupported).join("; ");
    ensure!(list.is_empty(), Unsupported, "Situ does not support {list}");
    Ok(Loaded { graph, inputs, constants, quantized: Vec::new(), names, initializers })
}

impl<'a> Builder<'a> {
    /// Notes what is unsupported and goes on, so that one message can list it all.
    fn noting<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.unsupported.insert(error.to_string());
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn define(&mut self, scope: &mut Scope<'_, 'a>, name: &'a str) -> Result<Slot> {
        let slot = self.constants.len();
        let is_new = scope.slots.insert(name, Some(slot)).is_none();
        ensure!(is_new, Format, "`{name}` is computed twice");
        self.constants.push(None);
        self.names.push(name.to_owned());
        Ok(slot)
    }

    pub fn dtype(&self, code: i64) -> Result<DType> {
        let dtype = tensors::dtype(code)?;
        ensure!(self.device.supports(dtype), Unsupported, "the dtype {dtype} on {}", self.device);
        Ok(dtype)
    }

    pub fn tensor(&mut self, stored: &proto::Tensor) -> Result<Tensor> {
        self.dtype(stored.dtype.into())?;
        let options = self.place(tensors::count(stored)?);
        self.store.tensor(stored, &options)
    }

    fn place(&self, count: usize) -> Options {
        if count > host::LIMIT { Options::new().device(self.device) } else { Options::new() }
    }

    fn port(&mut self, info: &proto::ValueInfo) -> Result<Port> {
        let tensor = info.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let dtype = tensor.filter(|tensor| tensor.dtype != 0).map(|x| self.dtype(x.dtype.into()));
        let dim = |dim: &proto::Dim| match dim.size.map(usize::try_from) {
            Some(Ok(size)) => Dim::Fixed(size),
            _ if dim.name.is_empty() => Dim::Unknown,
            _ => Dim::Named(dim.name.clone()),
        };
        let shape = tensor.and_then(|tensor| tensor.shape.as_ref());
        Ok(Port {
            name: info.name.clone(),
            dtype: self.noting(dtype.transpose())?.flatten(),
            shape: shape.map(|shape| shape.dims.iter().map(dim).collect()),
        })
    }

    /// A graph, and what the file says of its inputs.
    fn graph(
        &mut self,
        stored: &'a proto::Graph,
        outer: &Scope<'_, 'a>,
    ) -> Result<(Graph, Vec<Port>)> {
        let depth = outer.depth + 1;
        let scope = &mut Scope { slots: HashMap::new(), outer: Some(outer), depth, ..*outer };
        let mut graph = Graph { inputs: vec![], nodes: vec![], outputs: vec![], declared: vec![] };
        for tensor in &stored.initializers {
            let (slot, value) = (self.define(scope, &tensor.name)?, self.tensor(tensor));
            self.constants[slot] = self
                .noting(value)
                .map_err(|error| within(format_args!("the weight `{}`", tensor.name), &error))?;
            self.initializers.push(slot);
        }
        // Their names are not read, so nothing that follows could be resolved.
        ensure!(
            stored.sparse_initializers.is_empty(),
            Unsupported,
            "Situ does not support sparse weights"
        );

        // Older files list their weights among the inputs.
        let inputs = stored.inputs.iter().filter(|info| !scope.slots.contains_key(&*info.name));
        let mut ports = Vec::new();
        for info in inputs.collect::<Vec<_>>() {
            graph.inputs.push(self.define(scope, &info.name)?);
            ports.push(self.port(info)?);
        }
        self.nodes(&stored.nodes, scope, &mut graph.nodes)?;
        for info in &stored.outputs {
            let Some(slot) = scope.find(&info.name)? else {
                bail!(Format, "an output has no name")
            };
            graph.outputs.push(slot);
            graph.declared.push(self.port(info)?);
        }
        Ok((graph, ports))
    }

    fn nodes(
        &mut self,
        stored: &'a [proto::Node],
        scope: &mut Scope<'_, 'a>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        ensure!(
            scope.depth <= MAX_DEPTH,
            Format,
            "subgraphs and functions nest more than {MAX_DEPTH} deep, or a function calls itself"
        );
        order::sorted(stored).into_iter().try_for_each(|node| self.node(node, scope, nodes))
    }

    fn node(
        &mut self,
        stored: &'a proto::Node,
        scope: &mut Scope<'_, 'a>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let inputs: Vec<_> =
            stored.inputs.iter().map(|name| scope.find(name)).collect::<Result<_>>()?;
        let resolve = |own: &'a proto::Attribute| match scope.arguments {
            Some(arguments) if !own.reference.is_empty() => {
                Some((&*own.name, *arguments.get(&*own.reference)?))
            }
            _ => Some((&*own.name, own)),
        };
        let given: Vec<_> = stored.attributes.iter().filter_map(resolve).collect();
        if scope.arguments.is_some() {
            let sizes = given.iter().map(|(_, value)| value.encoded_len());
            self.charge(stored.encoded_len() + sizes.sum::<usize>())?;
        }

        let key @ [domain, name, _] = [domain(&stored.domain), &stored.op, &stored.overload];
        let known = match self.functions.get(&key) {
            Some(function) => self.inline(function, &inputs, given, scope.depth, nodes)?,
            None if [domain, name] == ["", "Identity"] => inputs,
            None => return self.op(stored, inputs, &given, scope, nodes),
        };
        ensure!(
            stored.outputs.len() <= known.len(),
            Format,
            "a call of {name} has too many outputs"
        );
        for (name, slot) in stored.outputs.iter().zip(known).filter(|(name, _)| !name.is_empty()) {
            ensure!(scope.slots.insert(name, slot).is_none(), Format, "`{name}` is computed twice");
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.inlined_bytes += bytes + INLINING.1;
        ensure!(self.inlined_bytes <= INLINING.0, Format, "its functions expand to too many nodes");
        Ok(())
    }

    /// Adds the nodes of one call, and gives its outputs.
    fn inline(
        &mut self,
        function: &'a proto::Function,
        inputs: &[Option<Slot>],
        given: Vec<(&'a str, &'a proto::Attribute)>,
        depth: usize,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Option<Slot>>> {
        let proto::Function { name, defaults, outputs, .. } = function;
        ensure!(
            inputs.len() <= function.inputs.len(),
            Format,
            "a call of {name} has too many inputs"
        );
        self.charge(function.encoded_len())?;
        if given.iter().any(|(_, value)| value.kind == kind::GRAPH) {
            self.unsupported.insert(format!("a graph as an attribute of the function {name}"));
        }
        let defaults = defaults.iter().map(|default| (&*default.name, default));
        let inputs = inputs.iter().copied().chain(std::iter::repeat(None));
        let scope = &mut Scope {
            slots: function.inputs.iter().map(String::as_str).zip(inputs).collect(),
            outer: None,
            opsets: &opsets(&function.opsets),
            arguments: Some(&defaults.chain(given).collect()),
            depth: depth + 1,
        };
        self.nodes(&function.nodes, scope, nodes)?;
        outputs.iter().map(|name| scope.find(name)).collect()
    }

    fn op(
        &mut self,
        stored: &'a proto::Node,
        inputs: Vec<Option<Slot>>,
        given: &[(&'a str, &'a proto::Attribute)],
        scope: &mut Scope<'_, 'a>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let (domain, op) = (domain(&stored.domain), &*stored.op);
        let name = [&stored.name].into_iter().chain(&stored.outputs).find(|name| !name.is_empty());
        let name = name.cloned().unwrap_or_default();
        let named = |error| within(format_args!("{op} `{name}`"), &error);
        let (mut constant, mut node) = (None, None);
        if [domain, op] == ["", "Constant"] {
            let value = self.constant(given);
            constant = self.noting(value).map_err(named)?;
        } else if let Some((op, version)) =
            self.noting(ops::find(domain, op, scope.opsets.get(domain).copied()))?
        {
            let (attributes, outputs, kind, frees) = Default::default();
            let bodies = self.bodies(op, given, scope)?;
            node = Some(Node {
                op,
                version,
                name: name.clone(),
                attributes,
                inputs,
                outputs,
                bodies,
                kind,
                frees,
            });
        }

        let mut define =
            |name: &'a String| (!name.is_empty()).then(|| self.define(scope, name)).transpose();
        let outputs: Vec<_> = stored.outputs.iter().map(&mut define).collect::<Result<_>>()?;
        if let Some(&Some(slot)) = outputs.first() {
            self.constants[slot] = constant;
        }
        let Some(mut node) = node else { return Ok(()) };
        node.outputs = outputs;
        for &(name, value) in
            given.iter().filter(|(name, _)| attributes::form(node.op, name) != Ok(":graph"))
        {
            let value = self.attribute(node.op, name, value);
            let value = self.noting(value).map_err(named)?.flatten();
            node.attributes.extend(value.map(|value| (name.to_owned(), value)));
        }
        self.noting(node.op.admit(&node)).map_err(named)?;
        nodes.push(node);
        Ok(())
    }

    fn bodies(
        &mut self,
        op: &Op,
        given: &[(&'a str, &'a proto::Attribute)],
        scope: &Scope<'_, 'a>,
    ) -> Result<Vec<Graph>> {
        let mut bodies = Vec::new();
        for wanted in
            op.attributes.split_whitespace().filter_map(|word| word.strip_suffix(":graph"))
        {
            let found = given.iter().find(|(name, _)| *name == wanted);
            let Some(body) = found.and_then(|(_, value)| value.graph.as_deref()) else {
                bail!(Format, "{} has no `{wanted}`", op.name)
            };
            bodies.push(self.graph(body, scope)?.0);
        }
        Ok(bodies)
    }

    fn constant(&mut self, given: &[(&str, &proto::Attribute)]) -> Result<Tensor> {
        let [(name, value)] = given else { bail!(Format, "it must have one value") };
        let (floats, ints) = (&value.floats, &value.ints);
        match (*name, &value.tensor) {
            ("value", Some(tensor)) => self.tensor(tensor),
            ("value_float", _) => Tensor::from_vec(vec![value.float], ()),
            ("value_int", _) => Tensor::from_vec(vec![value.int], ()),
            ("value_floats", _) => {
                Tensor::from_vec(floats.clone(), floats.len())?.to(self.place(floats.len()))
            }
            ("value_ints", _) => {
                Tensor::from_vec(ints.clone(), ints.len())?.to(self.place(ints.len()))
            }
            _ => bail!(Unsupported, "the attribute `{name}` of Constant"),
        }
    }
}
