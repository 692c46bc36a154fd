//! Moves values between devices without waiting at the call. They pass through the host, unless
//! one device can fetch from the other.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::device::{HostData, Pinned, now_or_never};
use crate::graph::{Causes, Elementwise, Engine, Journey, Node, Op, Outbound, Recorded, Recording};
use crate::graph::{State, Stored, Transfer, Value};
use crate::kernel::Layout;
use crate::run::{Progress, Purpose, evaluate, note_escape};
use crate::{ErrorKind, Result, lock};

/// A smaller node always moves whole.
const LARGE_BYTES: usize = 1 << 20;

impl Outbound {
    /// Queues a download from a node that has been evaluated, perhaps for `pinned` memory.
    pub fn start(
        node: &Node,
        bytes: Range<usize>,
        pinned: Option<&Arc<dyn Pinned>>,
    ) -> Result<Outbound> {
        // The end of a loan gives a stored node another buffer, under this lock.
        let _one_at_a_time = node.engine.blueprints();
        let (engine, mut source) = (node.engine.clone(), node.stored()?);
        let (backend, buffer) = (engine.backend(), &source.storage.buffer);
        let download = match pinned {
            Some(target) => backend.download_pinned(buffer, bytes.clone(), target)?,
            None => backend.download(buffer, bytes.clone())?,
        };
        source.causes.add(&download.event());
        engine.bytes_out.add(bytes.len());
        Ok(Outbound { engine, source, download })
    }

    /// What must succeed before the bytes can be read.
    pub fn causes(&self) -> &Causes {
        &self.source.causes
    }

    pub fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.download.read(sink)
    }
}

enum Step {
    Landed,
    Needs(Vec<Arc<Node>>),
    Awaits(Arc<Outbound>),
}

/// Takes arriving nodes as far as they go without waiting. Returns a download to wait for, unless
/// they have all landed or failed.
pub(crate) fn land(mut arrivals: Vec<Arc<Node>>) -> Option<Arc<Outbound>> {
    while let Some(node) = arrivals.last() {
        let step = match node.state() {
            State::Arriving(transfer) => transfer.advance(node).unwrap_or_else(|error| {
                node.settle(State::Failed(error));
                Step::Landed
            }),
            _ => Step::Landed,
        };
        match step {
            Step::Landed => drop(arrivals.pop()),
            Step::Needs(earlier) => arrivals.extend(earlier),
            Step::Awaits(outbound) => return Some(outbound),
        }
    }
    None
}

impl Transfer {
    fn advance(&self, node: &Node) -> Result<Step> {
        let mut stage = lock(&self.stage);
        if let Journey::Unstarted(source, bytes) = &*stage {
            note_escape(source);
            let roots = std::slice::from_ref(source);
            if let Progress::Needs(earlier) = evaluate(&source.engine, roots, Purpose::Request)? {
                return Ok(Step::Needs(earlier));
            }
            if let Some(fetched) = self.fetch(source, bytes, &node.engine)? {
                node.settle(State::Stored(fetched));
                *stage = Journey::Landed;
                return Ok(Step::Landed);
            }
            let outbound = Outbound::start(source, bytes.clone(), self.pinned.as_ref())?;
            outbound.engine.backend().submit();
            *stage = Journey::Started(Arc::new(outbound));
        }
        let Journey::Started(outbound) = &*stage else { return Ok(Step::Landed) };
        match now_or_never(outbound.causes().outcome()) {
            Some(outcome) => outcome?,
            None => return Ok(Step::Awaits(outbound.clone())),
        }
        let (mut target, mut offset) = (self.target.clone(), 0);
        outbound.read(&mut |bytes| {
            match &self.pinned {
                // SAFETY: nothing reads the memory until the node is stored, and `stage` is locked.
                Some(pinned) => unsafe { pinned.fill(offset, bytes) },
                None => node.engine.write(&mut target, offset, bytes)?,
            }
            offset += bytes.len();
            Ok(())
        })?;
        node.engine.bytes_in.add(self.pinned.as_ref().map_or(0, |_| node.bytes()));
        node.settle(State::Stored(target));
        *stage = Journey::Landed;
        Ok(Step::Landed)
    }

    /// The target, if `to` can queue the copy straight from the source's device.
    fn fetch(&self, source: &Node, bytes: &Range<usize>, to: &Engine) -> Result<Option<Stored>> {
        let (from, stored, mut target) = (&source.engine, source.stored()?, self.target.clone());
        let (buffer, into) = (&stored.storage.buffer, &target.storage.buffer);
        let Some(event) = to.backend().fetch(from.backend(), buffer, bytes.clone(), into) else {
            return Ok(None);
        };
        target.causes.inherit(&stored.causes);
        target.causes.add(&event?);
        from.bytes_out.add(bytes.len());
        to.bytes_in.add(bytes.len());
        Ok(Some(target))
    }
}

impl Value {
    /// Starts a copy to another device. A fault not yet known shows when the copy is used.
    pub fn transfer(&self, to: &Arc<Engine>) -> Result<Value> {
        self.travel(|node, elements| send(node, elements, to))
    }

    /// Starts a copy to page-locked memory of `host`, if `locker` grants some.
    pub fn pin(&self, host: &Arc<Engine>, locker: &Engine) -> Result<Option<Value>> {
        let len = self.layout.span().min(self.layout.numel());
        let bytes = len.saturating_mul(self.dtype().size());
        let fits = bytes <= host.capabilities().buffer_bytes;
        let Some(pinned) = fits.then(|| locker.backend().allocate_pinned(bytes)).flatten() else {
            return Ok(None);
        };
        let Some(storage) = host.pool.adopt(&(pinned.clone() as HostData))? else {
            return Ok(None);
        };
        let target = Stored { storage: Arc::new(storage), causes: Causes::default() };
        let value = self.travel(|node, elements| match len {
            0 => Ok(Node::new(host, node.dtype, 0, State::Stored(target))),
            _ => start_transfer(node, elements, host, target, Some(pinned)),
        })?;
        value.node.pinned.set();
        Ok(Some(value))
    }

    /// Whether the elements lie in page-locked host memory.
    pub fn is_pinned(&self) -> bool {
        self.node.current().pinned.is_set()
    }

    /// This view of the node that `send` makes from some elements of another.
    fn travel(
        &self,
        send: impl FnOnce(&Arc<Node>, Range<usize>) -> Result<Arc<Node>>,
    ) -> Result<Value> {
        // A view with gaps is packed first, so that only its own elements travel.
        let packed =
            if self.layout.span() > self.layout.numel() { self.dense() } else { self.clone() };
        let (offset, span) = (packed.layout.offset, packed.layout.span());
        let node = send(&packed.node, offset..offset + span)?;
        let sent = packed.with_layout(Layout { offset, ..Layout::contiguous(&[span]) });
        Ok(sent.arrived(node).with_layout(Layout { offset: 0, ..packed.layout.clone() }))
    }

    /// The whole of `node`, which is a copy of this vector.
    fn arrived(self, node: Arc<Node>) -> Value {
        let (layout, dtype) = (Layout::contiguous(&[node.len]), node.dtype);
        let recording = Recording::start(|| Recorded::Transfer, &[self], dtype);
        Value { node, layout, tape: None }.recorded(recording)
    }

    /// This view on another device, if [`replicate`](Value::replicate) has put it there.
    pub fn replica(&self, on: &Arc<Engine>) -> Option<Value> {
        let is_good = |node: &&Arc<Node>| !matches!(*lock(&node.state), State::Failed(_));
        let source = self.node.current();
        let replicas = lock(&source.replicas);
        let node = replicas.iter().filter(is_good).find(|node| Arc::ptr_eq(&node.engine, on))?;
        Some(self.whole_node().arrived(node.clone()).with_layout(self.layout.clone()))
    }

    /// Copies the whole node to another device, and keeps the copy for all its views.
    ///
    /// A small slice of a large node goes alone, until such slices have cost as much as the whole
    /// and that fits.
    pub fn replicate(&self, to: &Arc<Engine>) -> Result<Value> {
        let (source, wanted) = (self.node.current(), self.layout.distinct());
        let is_slice = source.bytes() >= LARGE_BYTES && wanted <= source.len / 4;
        if is_slice && source.lent.fetch_add(wanted, Relaxed) < source.len {
            return self.transfer(to);
        }
        let node = match send(&source, 0..source.len, to) {
            Err(error) if is_slice && error.kind() == ErrorKind::OutOfMemory => {
                return self.transfer(to);
            }
            sent => sent?,
        };
        let mut replicas = lock(&source.replicas);
        replicas.retain(|other| {
            !Arc::ptr_eq(&other.engine, to) && other.engine.backend().health().is_ok()
        });
        replicas.push(node.clone());
        Ok(self.whole_node().arrived(node).with_layout(self.layout.clone()))
    }
}

/// A node on `to` with these elements of `source`.
fn send(source: &Arc<Node>, elements: Range<usize>, to: &Arc<Engine>) -> Result<Arc<Node>> {
    let (dtype, len) = (source.dtype, elements.len());
    let bytes = elements.start * dtype.size()..elements.end.saturating_mul(dtype.size());
    if len == 0 {
        return Ok(Value::uninitialised(to, dtype, &[0]).node);
    }
    let state = source.state();
    if let State::Pending(recipe) = &state
        && let Op::Elementwise(constant @ Elementwise::Constant(_)) = recipe.op
    {
        return Ok(Value::source(to, constant, dtype, &[len]).node);
    }
    if let State::Host(data) = state {
        let stored = match len == source.len {
            true => to.receive(&data)?,
            false => to.upload(&(*data).as_ref()[bytes])?,
        };
        return Ok(Node::new(to, dtype, len, State::Stored(stored)));
    }
    drop(state);
    let storage = Arc::new(to.pool.allocate_snug(bytes.len())?);
    start_transfer(source, elements, to, Stored { storage, causes: Causes::default() }, None)
}

/// A node on `to` whose `target` is filled with these elements of `source`.
fn start_transfer(
    source: &Arc<Node>,
    elements: Range<usize>,
    to: &Arc<Engine>,
    target: Stored,
    pinned: Option<Arc<dyn Pinned>>,
) -> Result<Arc<Node>> {
    let size = source.dtype.size();
    let stage = Journey::Unstarted(source.clone(), elements.start * size..elements.end * size);
    let transfer = Arc::new(Transfer { target, pinned, stage: Mutex::new(stage) });
    let node = Node::new(to, source.dtype, elements.len(), State::Arriving(transfer));
    land(vec![node.clone()]);
    // A bad index may not be known yet, so it always waits for the read.
    if let State::Failed(error) = node.state()
        && !error.is_about_values()
    {
        return Err(error);
    }
    to.scheduler.track(&node);
    Ok(node)
}
