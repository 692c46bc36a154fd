//! Views of graph nodes, and the calls that add nodes. The caller has checked shapes and dtypes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use crate::device::HostData;
use crate::graph::{Elementwise, Engine, Node, Op, Recipe, Recorded, Recording, SHRINKAGE, State};
use crate::graph::{LARGE, Tape, recompute_inputs, summed_lookup, unrolled};
use crate::kernel::LEAN;
use crate::kernel::{DType, Layout, Number, Primitive, inverse};
use crate::{Result, lock};

/// A smaller tensor is quicker to copy than its readers are to issue one by one.
const WORTH_KEEPING_BYTES: usize = 32 << 10;

/// A strided view of elements on one device, which may not have been computed yet.
pub struct Value {
    /// Its device, dtype and length are always right. For all else, take its `current` one.
    pub(crate) node: Arc<Node>,
    pub(crate) layout: Layout,
    pub(crate) tape: Option<Arc<Tape>>,
}

impl Clone for Value {
    fn clone(&self) -> Value {
        Value { tape: self.tape.clone(), ..self.detached() }
    }
}

impl Value {
    /// Host data that stays where it is until a device needs it.
    pub fn host(engine: &Arc<Engine>, data: HostData, dtype: DType, shape: &[usize]) -> Value {
        engine.pool.new_bytes.fetch_add((*data).as_ref().len(), Ordering::Relaxed);
        Value::whole(engine, dtype, shape, State::Host(data))
    }

    /// Copies `bytes` to the device now.
    pub fn upload(
        engine: &Arc<Engine>,
        bytes: &[u8],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Value> {
        Ok(Value::whole(engine, dtype, shape, State::Stored(engine.upload(bytes)?)))
    }

    /// A value with no inputs: `Constant`, `Index` or `Random`.
    pub fn source(engine: &Arc<Engine>, op: Elementwise, dtype: DType, shape: &[usize]) -> Value {
        Value::pending(engine, Op::Elementwise(op), SmallVec::new(), dtype, shape)
    }

    /// A number as an operand. It becomes a kernel's parameter, and is never stored by itself.
    pub fn scalar(engine: &Arc<Engine>, number: Number, dtype: DType) -> Value {
        let op = Op::Elementwise(Elementwise::Constant(number.lane_bits(dtype)));
        Value::whole(engine, dtype, &[], State::Pending(Recipe { op, inputs: SmallVec::new() }))
    }

    /// Memory for [`update`](Value::update) to fill completely.
    pub fn uninitialised(engine: &Arc<Engine>, dtype: DType, shape: &[usize]) -> Value {
        Value::pending(engine, Op::Uninitialised, SmallVec::new(), dtype, shape)
    }

    /// Applies `op` to one or more inputs of one shape.
    ///
    /// The result takes its order in memory from the inputs. So a chain of ops on a permuted view
    /// still fuses, and channels-last data stays so.
    pub fn map(op: Elementwise, dtype: DType, inputs: impl IntoIterator<Item = Value>) -> Value {
        let mut inputs: SmallVec<[Value; 2]> = inputs.into_iter().collect();
        let fullness = |input: &&Value| input.layout.axes().filter(|axis| axis.1 > 0).count();
        let fullest = inputs.iter().rev().max_by_key(fullness).unwrap_or(&inputs[0]);
        if fullest.layout.is_contiguous() {
            return Value::map_in_order(op, dtype, inputs);
        }
        let order = fullest.layout.memory_order();
        for input in &mut inputs {
            input.layout = input.layout.permuted(&order);
        }
        Value::map_in_order(op, dtype, inputs).permuted(&inverse(&order))
    }

    /// As [`map`](Value::map) at less cost, if the inputs need no gradient, are too small to be
    /// computed again, and are contiguous. Each has `shape`, or no axes.
    #[inline]
    pub fn map_plainly(op: Elementwise, inputs: [&Value; 2], shape: &[usize]) -> Option<Value> {
        let (len, engine) = (shape.iter().product(), inputs[0].engine());
        let is_plain =
            |x: &Value| x.tape.is_none() && x.node.len < LARGE && x.layout.is_contiguous();
        if len < 2 || !inputs.into_iter().all(is_plain) {
            return None;
        }
        let flat = |x: &Value| {
            let layout = Layout::line(x.layout.offset, len, x.layout.rank().min(1));
            Value { node: x.node.current(), layout, tape: None }
        };
        let dtype = inputs[0].dtype();
        let inputs = SmallVec::from_buf([flat(inputs[0]), flat(inputs[1])]);
        let node = Node::new(
            engine,
            dtype,
            len,
            State::Pending(Recipe { op: Op::Elementwise(op), inputs }),
        );
        engine.scheduler.track(&node);
        Some(Value { node, layout: Layout::contiguous(shape), tape: None })
    }

    fn map_in_order(op: Elementwise, dtype: DType, inputs: SmallVec<[Value; 2]>) -> Value {
        let (engine, Layout { shape, .. }) = (inputs[0].engine().clone(), inputs[0].layout.clone());
        let recording = Recording::start(|| Recorded::Elementwise(op), &inputs, dtype);
        Value::pending(&engine, Op::Elementwise(op), inputs, dtype, &shape).recorded(recording)
    }

    /// The same elements in `dtype`.
    pub fn cast(&self, dtype: DType) -> Value {
        match self.dtype() == dtype {
            true => self.clone(),
            false => Value::map(Elementwise::Cast, dtype, [self.clone()]),
        }
    }

    /// A contiguous copy in `dtype`.
    pub fn copy(&self, dtype: DType) -> Value {
        Value::map_in_order(Elementwise::Cast, dtype, SmallVec::from_iter([self.clone()]))
    }

    /// This view if it is contiguous, else a copy that is.
    pub fn contiguous(&self) -> Value {
        if self.layout.is_contiguous() { self.clone() } else { self.copy(self.dtype()) }
    }

    /// This view if it holds each element of its node once, else a copy that does.
    pub fn dense(&self) -> Value {
        let in_memory_order = self.layout.permuted(&self.layout.memory_order());
        match covers(&in_memory_order, self.node.len) {
            true => self.clone(),
            false => Value::map(Elementwise::Cast, self.dtype(), [self.clone()]),
        }
    }

    /// The bytes of these elements in row-major order, as a vector of `dtype`, which they fill.
    pub fn reinterpreted(&self, dtype: DType) -> Value {
        let len = self.layout.numel() * self.dtype().size() / dtype.size();
        // Borrowed memory is aligned only for its own dtype.
        let will_do = self.is_whole() && dtype.size() <= self.dtype().size() && !self.is_borrowed();
        let source = if will_do { self.detached() } else { self.detached().copy(self.dtype()) };
        Value::pending(self.engine(), Op::Reinterpret, SmallVec::from_iter([source]), dtype, &[len])
    }

    /// Runs a primitive. `inputs` are its load, if it has one, and then its operands. None may be
    /// empty, unless the result is.
    pub fn apply(op: Primitive, inputs: &[&Value], dtype: DType, shape: &[usize]) -> Value {
        let all: SmallVec<[Value; 2]> = inputs.iter().copied().cloned().collect();
        let recording = Recording::start(|| Recorded::Primitive(op), &all, dtype);
        let engine = inputs[0].engine();
        unrolled(op, &all[0], shape)
            .or_else(|| summed_lookup(op, &all[0], shape))
            .unwrap_or_else(|| {
                Value::pending(engine, Op::Primitive(Box::new(op)), all, dtype, shape)
            })
            .recorded(recording)
    }

    /// This value, which must be [`dense`](Value::dense), after an in-place primitive has changed
    /// `region` of its node. The memory is reused if nothing else needs the old elements by then.
    pub fn update(&self, op: Primitive, region: Layout, inputs: &[&Value]) -> Value {
        let recorded = || Recorded::InPlace(op, region.clone());
        let (node, is_small) = (self.node.current(), region.numel() <= self.node.len / SHRINKAGE);
        if !is_small || node.bytes() < WORTH_KEEPING_BYTES {
            return self.in_place(op, &region, inputs, recorded);
        }
        // Whatever still had to read the old elements would make the write copy them all.
        let apart = |x: &&Value| match x.storage_id() == node.id {
            true => x.copy(x.dtype()),
            false => (*x).clone(),
        };
        let inputs: SmallVec<[Value; 2]> = inputs.iter().map(apart).collect();
        self.engine().scheduler.expect_write(&node);
        self.in_place(op, &region, &inputs.iter().collect::<SmallVec<[_; 2]>>(), recorded)
    }

    /// Replaces a `region` of this whole node with `source`, however large that is. Results that
    /// read the old elements are issued first, so the write is in place unless a view is held.
    pub fn overwrite(&mut self, region: Layout, source: &Value) {
        if Arc::strong_count(&self.node) > 1 {
            self.engine().scheduler.expect_write(&self.node);
        }
        let recorded = || Recorded::InPlace(Primitive::Write, region.clone());
        *self = self.in_place(Primitive::Write, &region, &[source], recorded);
    }

    /// As [`update`](Value::update) with `Write`, for a region that no gradient has reached yet.
    pub fn fill(&self, region: Layout, source: &Value) -> Value {
        self.in_place(Primitive::Write, &region, &[source], || Recorded::Fill(region.clone()))
    }

    fn in_place(
        &self,
        op: Primitive,
        region: &Layout,
        inputs: &[&Value],
        recorded: impl FnOnce() -> Recorded,
    ) -> Value {
        let mut all: SmallVec<[Value; 2]> = inputs.iter().copied().cloned().collect();
        all.push(self.whole_node());
        let recording = Recording::start(recorded, &all, self.dtype());
        let updated = if region.numel() == 0 {
            self.whole_node().detached()
        } else {
            let op = Op::InPlace(Box::new((op, region.clone())));
            Value::pending(self.engine(), op, all, self.dtype(), &[self.node.len])
        };
        Value { layout: self.layout.clone(), ..updated.recorded(recording) }
    }

    pub(crate) fn pending(
        engine: &Arc<Engine>,
        op: Op,
        mut inputs: SmallVec<[Value; 2]>,
        dtype: DType,
        shape: &[usize],
    ) -> Value {
        if !LEAN && !matches!(op, Op::Remap(_)) && !shape.contains(&0) {
            let in_program = op.program_inputs(inputs.len());
            recompute_inputs(&op, &mut inputs[..in_program]);
        }
        Value::unexamined(engine, op, inputs, dtype, shape)
    }

    /// As `pending`, with the inputs as they are.
    pub(crate) fn unexamined(
        engine: &Arc<Engine>,
        op: Op,
        mut inputs: SmallVec<[Value; 2]>,
        dtype: DType,
        shape: &[usize],
    ) -> Value {
        let in_program = op.program_inputs(inputs.len());
        for (position, input) in inputs.iter_mut().enumerate() {
            input.tape = None;
            if position < in_program && !matches!(input.layout.shape[..], [len] if len > 1) {
                input.layout = input.layout.coalesced();
            }
        }
        // No kernel is ever empty.
        let recipe = match shape.contains(&0) {
            true => Recipe { op: Op::Uninitialised, inputs: SmallVec::new() },
            false => Recipe { op, inputs },
        };
        let value = Value::whole(engine, dtype, shape, State::Pending(recipe));
        engine.scheduler.track(&value.node);
        value
    }

    pub(crate) fn whole(
        engine: &Arc<Engine>,
        dtype: DType,
        shape: &[usize],
        state: State,
    ) -> Value {
        let layout = Layout::contiguous(shape);
        Value { node: Node::new(engine, dtype, layout.numel(), state), layout, tape: None }
    }

    /// Asks that this value be stored when it is first computed, if it is still held then.
    pub fn keep(self) -> Value {
        self.node.keep.set();
        self
    }

    /// Another view of the same node.
    pub fn with_layout(&self, layout: Layout) -> Value {
        Value { node: self.node.current(), layout, tape: None }.with_tape(self.tape.clone())
    }

    /// All the elements of the node, in one axis.
    pub fn whole_node(&self) -> Value {
        self.with_layout(Layout::contiguous(&[self.node.len]))
    }

    /// Whether it has all the elements of its node, in order.
    pub(crate) fn is_whole(&self) -> bool {
        covers(&self.layout, self.node.len)
    }

    pub(crate) fn is_constant(&self) -> bool {
        let is_constant = |op: &Op| matches!(op, Op::Elementwise(Elementwise::Constant(_)));
        matches!(&*lock(&self.node.state), State::Pending(recipe) if is_constant(&recipe.op))
    }

    /// Whether this is host data that no device has needed yet.
    pub fn is_on_host(&self) -> bool {
        matches!(*lock(&self.node.current().state), State::Host(_))
    }

    /// See [`Layout::permuted`].
    pub fn permuted(&self, order: &[usize]) -> Value {
        self.with_layout(self.layout.permuted(order))
    }

    /// This view repeated to fill `shape`, which it must broadcast to.
    pub fn broadcast(&self, shape: &[usize]) -> Value {
        self.layout.broadcast(shape).map_or_else(|| self.clone(), |layout| self.with_layout(layout))
    }

    /// The same elements in `shape`: a view if strides allow, else a copy.
    pub fn reshaped(&self, shape: &[usize]) -> Value {
        match self.layout.reshaped(shape) {
            Some(layout) => self.with_layout(layout),
            None => self.copy(self.dtype()).with_layout(Layout::contiguous(shape)),
        }
    }

    /// The device.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.node.engine
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.node.dtype
    }

    /// How the view addresses its node.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// How many elements its node has.
    pub fn storage_len(&self) -> usize {
        self.node.len
    }

    /// A number that all views of one node share, and no others.
    pub fn storage_id(&self) -> u64 {
        self.node.current().id
    }
}

/// Whether `layout` visits all `len` elements of a node in order, so both have the same flat index.
pub(crate) fn covers(layout: &Layout, len: usize) -> bool {
    layout.offset == 0 && layout.numel() == len && layout.is_contiguous()
}
