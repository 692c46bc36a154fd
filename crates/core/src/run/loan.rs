//! Buffers that pass between the graph and an application which shares the device.

use std::sync::{Arc, Weak};

use crate::Result;
use crate::device::{Event, block_on, now_or_never};
use crate::graph::{Causes, Engine, Node, State, Stored, Value};
use crate::kernel::{Buffer, DType, Layout};
use crate::run::{Outstanding, Waiting, allow_read, note_escape, note_outside_data};

/// The graph's use of an application's buffer. Dropping it ends that use.
pub struct Loan {
    node: Weak<Node>,
    /// `None` once the loan has ended.
    engine: Option<Arc<Engine>>,
}

impl Loan {
    /// Starts the use of `buffer` as a value, which is never written or pooled. Reading the value
    /// fails if `check` does.
    pub fn start(
        engine: &Arc<Engine>,
        buffer: Buffer,
        check: &Event,
        dtype: DType,
        shape: &[usize],
    ) -> (Value, Loan) {
        let storage = Arc::new(engine.pool.borrow(buffer));
        let mut stored = Stored { storage, causes: Causes::default() };
        stored.causes.add(check);
        let value = Value::whole(engine, dtype, shape, State::Stored(stored));
        let loan = Loan { node: Arc::downgrade(&value.node), engine: Some(engine.clone()) };
        (value, loan)
    }

    /// Submits every read of the buffer that there will ever be.
    ///
    /// Pending results are computed now. If a handle or a recipe holds the value even then, the
    /// value moves to a copy.
    pub fn end(&mut self) -> Result<()> {
        let Some(engine) = self.engine.take() else { return Ok(()) };
        let issued =
            now_or_never(Outstanding::new(&engine).finish(Waiting::Async)).unwrap_or(Ok(()));
        let moved = self.node.upgrade().map_or(Ok(()), move_to_a_copy);
        engine.backend().submit();
        issued.and(moved)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // The values that a failure affects report it when they are read.
        _ = self.end();
    }
}

fn move_to_a_copy(node: Arc<Node>) -> Result<()> {
    let original = Value { layout: Layout::contiguous(&[node.len]), node, tape: None };
    let copy = original.copy(original.dtype());
    let stored = copy.start().and_then(|()| copy.node.stored());
    // No other thread is then between looking the old buffer up and queuing its read.
    let _one_at_a_time = original.engine().blueprints();
    original.node.settle(stored.clone().map_or_else(State::Failed, State::Stored));
    stored.map(drop)
}

impl Value {
    /// A value in a buffer from the pool, for which `fill` queues the contents.
    pub fn filled_by(
        engine: &Arc<Engine>,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&Buffer) -> Result<Event>,
    ) -> Result<Value> {
        note_outside_data(engine);
        let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        let storage = Arc::new(engine.pool.allocate_snug(bytes)?);
        let mut stored = Stored { storage, causes: Causes::default() };
        stored.causes.add(&fill(&stored.storage.buffer)?);
        Ok(Value::whole(engine, dtype, shape, State::Stored(stored)))
    }

    /// Issues this value's work, and gives its buffer, unless a fault in it is known already.
    ///
    /// It waits only for data from other devices. The buffer is unchanged while `self` lives,
    /// except that one on [`Loan`] is its owner's again when that ends.
    pub fn buffer(&self) -> Result<Buffer> {
        allow_read()?;
        let value = self.detached();
        note_escape(&value.node);
        block_on("ready", value.issue(Waiting::Blocking))?;
        let stored = value.node.stored()?;
        now_or_never(stored.causes.outcome()).transpose()?;
        Ok(stored.storage.buffer.clone())
    }

    /// Whether the elements lie in memory that the pool does not own.
    pub fn is_borrowed(&self) -> bool {
        self.node.current().stored().is_ok_and(|stored| !stored.storage.writable)
    }
}
