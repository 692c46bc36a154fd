//! The graph's nodes: dense runs of elements that exist, or that can be computed.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use crate::device::{Event, HostData, Storage};
use crate::graph::{Call, Engine, Transfer, Value};
use crate::kernel::{BinaryOp, DType, IndexMap, Layout, Primitive, UnaryOp};
use crate::{Error, Result, error, lock};

/// A result is *far* smaller than an input that has this many times its bytes.
pub(crate) const SHRINKAGE: usize = 4;

/// `len` elements on one device. [`Value`]s are views of them.
pub(crate) struct Node {
    pub id: u64,
    pub engine: Arc<Engine>,
    pub dtype: DType,
    pub len: usize,
    pub state: Mutex<State>,
    /// For the node of a [`Value::follower`], which has no elements of its own: the one that has.
    pub version: Option<Box<Mutex<Option<Arc<Node>>>>>,
    /// Copies on other devices, made for ops that ran there.
    pub replicas: Mutex<Vec<Arc<Node>>>,
    /// The elements that have gone to other devices in slices.
    pub lent: AtomicUsize,
    /// Worth storing if it is still held when it is computed.
    pub keep: Flag,
    /// It was computed inside another node's kernel, and not stored.
    pub fused_away: Flag,
    /// An evaluation has dealt with it, so `submit` owes it nothing.
    pub settled: Flag,
    /// Its elements lie in page-locked host memory.
    pub pinned: Flag,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "boxing the recipe would cost each op an allocation")]
pub(crate) enum State {
    /// Not computed yet.
    Pending(Recipe),
    /// On the host until some device needs it.
    Host(HostData),
    /// On its way from another device.
    Arriving(Arc<Transfer>),
    /// Issued to the device.
    Stored(Stored),
    Failed(Error),
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub op: Op,
    pub inputs: SmallVec<[Value; 2]>,
}

/// A function of each element's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    /// These bits, in the node's lane.
    Constant(u64),
    /// The flat index, as U32 or I64.
    Index,
    /// The U32 bits of the draw with this key.
    Random(u64),
    /// Converts to the node's dtype, or just copies.
    Cast,
    /// See [`UnaryOp`].
    Unary(UnaryOp),
    /// See [`BinaryOp`].
    Binary(BinaryOp),
    /// Takes a condition and two values.
    Select,
    /// A user's function, whose arguments have their parameters' dtypes.
    #[cfg(not(target_family = "wasm"))]
    Function(crate::kernel::FunctionId),
}

#[derive(Clone)]
pub(crate) enum Op {
    /// Memory that in-place ops will fill.
    Uninitialised,
    Elementwise(Elementwise),
    /// Reads its one input, a whole node, through the map.
    Remap(Arc<IndexMap>),
    /// Where the map reads something.
    Mask(Arc<IndexMap>),
    /// The first input feeds the load program, if the primitive has one. The rest are operands.
    Primitive(Box<Primitive>),
    /// As `Primitive`, but with one more input, last, whose elements at the layout it changes.
    InPlace(Box<(Primitive, Layout)>),
    /// The first result of a launch that may have several.
    Call(Arc<Call>),
    /// Another result of the call whose first result is the one input.
    Sibling,
    /// The memory of its one input, a whole node, as another dtype.
    Reinterpret,
    /// See [`Value::verdict`].
    Verdict(Arc<Verdict>),
    /// See [`Value::acquitted`]. The inputs are the new value and the old.
    Acquittal,
}

impl Op {
    /// How many of its first inputs a program reads. The others must be in memory.
    pub fn program_inputs(&self, count: usize) -> usize {
        match self {
            Op::Primitive(op) => usize::from(op.has_load()),
            Op::InPlace(op) => usize::from(op.0.has_load()),
            Op::Call(_) | Op::Sibling | Op::Reinterpret | Op::Verdict(_) | Op::Acquittal => 0,
            Op::Uninitialised | Op::Elementwise(_) | Op::Remap(_) | Op::Mask(_) => count,
        }
    }
}

/// What the host learns of a verdict, some time after the device has reached it.
#[derive(Default)]
pub struct Verdict(pub(crate) OnceLock<Causes>);

#[derive(Clone)]
pub(crate) struct Stored {
    pub storage: Arc<Storage>,
    pub causes: Causes,
}

/// The events that must succeed for a stored value to be right: its own, and those of everything
/// that it came from. That is how a fault which only the device can find reaches the reader.
#[derive(Clone, Default)]
pub(crate) struct Causes(SmallVec<[Event; 2]>);

impl Causes {
    pub fn add(&mut self, event: &Event) {
        let has_failed = |event: &Event| matches!(event.outcome(), Some(Err(_)));
        // One failure is enough, or a spoilt value would gather more for ever.
        let is_covered = |known: &Event| known.is(event) || has_failed(known) && has_failed(event);
        if !matches!(event.outcome(), Some(Ok(()))) && !self.0.iter().any(is_covered) {
            self.0.push(event.clone());
        }
    }

    pub fn inherit(&mut self, other: &Causes) {
        other.0.iter().for_each(|event| self.add(event));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Event> {
        self.0.iter()
    }

    pub fn are_resolved(&self) -> bool {
        self.0.iter().all(|event| event.outcome().is_some())
    }

    pub async fn outcome(&self) -> Result<()> {
        for event in &self.0 {
            event.clone().await?;
        }
        Ok(())
    }
}

/// A hint that is set once.
#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Node {
    #[inline]
    pub fn new(engine: &Arc<Engine>, dtype: DType, len: usize, state: State) -> Arc<Node> {
        Arc::new(Node::unshared(engine, dtype, len, state))
    }

    #[inline]
    pub fn unshared(engine: &Arc<Engine>, dtype: DType, len: usize, state: State) -> Node {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Node {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            engine: engine.clone(),
            dtype,
            len,
            state: Mutex::new(state),
            version: None,
            replicas: Mutex::default(),
            lent: AtomicUsize::new(0),
            keep: Flag::default(),
            fused_away: Flag::default(),
            settled: Flag::default(),
            pinned: Flag::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.len.saturating_mul(self.dtype.size())
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    pub fn is_pending(&self) -> bool {
        matches!(*lock(&self.state), State::Pending(_))
    }

    /// The storage of a node that has been evaluated.
    pub fn stored(&self) -> Result<Stored> {
        match &*lock(&self.state) {
            State::Stored(stored) => Ok(stored.clone()),
            State::Failed(error) => Err(error.clone()),
            _ => Err(out_of_order()),
        }
    }

    /// Replaces the state, which lets go of a recipe's inputs.
    pub fn settle(&self, state: State) {
        let _dropped_unlocked = std::mem::replace(&mut *lock(&self.state), state);
        self.settled.set();
    }

    /// Moves out the nodes that this one holds.
    fn unlink(&mut self, held: &mut Vec<Arc<Node>>) {
        match self.state.get_mut() {
            Ok(State::Pending(recipe)) => {
                held.extend(recipe.inputs.drain(..).map(|input| input.node));
            }
            Ok(State::Arriving(transfer)) => {
                held.extend(Arc::get_mut(transfer).and_then(Transfer::take_source));
            }
            _ => {}
        }
        self.replicas.get_mut().into_iter().for_each(|replicas| held.append(replicas));
    }
}

pub(crate) fn out_of_order() -> Error {
    error!(Unsupported, "a value was used outside its evaluation; please report this bug in Situ")
}

// A long chain of nodes would overflow the stack if each one dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        let mut held = Vec::new();
        self.unlink(&mut held);
        while let Some(node) = held.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.unlink(&mut held);
            }
        }
    }
}
