//! Waiting for values and devices. It is all async; a blocking call is [`block_on`](crate::block_on) of the same.

use std::sync::{Arc, Mutex};

use crate::device::{Event, now_or_never};
use crate::graph::{Causes, Engine, Node, Outbound, State, Value};
use crate::plan::Snapshot;
use crate::run::{Progress, Purpose, allow_read, evaluate, land, note_escape, sort_by_age};
use crate::{ErrorKind, Result, lock};

/// How a future is being driven.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// By [`block_on`](crate::block_on), so the thread is free to do the device's work.
    Blocking,
    /// By an executor, which must not be held up.
    Async,
}

fn submit(engine: &Engine, waiting: Waiting) -> Event {
    match waiting {
        Waiting::Blocking => engine.backend().submit_and_help(),
        Waiting::Async => engine.backend().submit(),
    }
}

async fn finish(engine: &Engine, causes: &Causes, waiting: Waiting) -> Result<()> {
    if !causes.are_resolved() {
        submit(engine, waiting);
    }
    causes.outcome().await
}

/// Issues the work for `roots`, waiting only for what must first come from other devices.
pub(crate) async fn issue(
    engine: &Engine,
    roots: &[Arc<Node>],
    purpose: Purpose,
    waiting: Waiting,
) -> Result<()> {
    while let Progress::Needs(arrivals) = evaluate(engine, roots, purpose)? {
        while let Some(outbound) = land(arrivals.clone()) {
            if roots.len() > 1 {
                // The rest need not wait. If they fail, they do so again in the last round.
                _ = evaluate(engine, &Snapshot::collect(roots).self_sufficient_roots(), purpose);
                engine.backend().submit();
            }
            // A failure is left in the arriving node by the next `land`.
            _ = finish(&outbound.engine, outbound.causes(), waiting).await;
        }
    }
    Ok(())
}

/// Repeats `attempt` each time that the device has caught up, for as long as it finds no room.
/// Only a browser's back end refuses work so; the others wait by themselves.
async fn patiently<F: Future<Output = Result<()>>>(
    engine: &Engine,
    attempt: impl Fn() -> F,
) -> Result<()> {
    loop {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let caught_up = engine.backend().submit();
                // With nothing to wait for, the refusal is one that a node has kept.
                if caught_up.outcome().is_some() {
                    return Err(error);
                }
                _ = caught_up.await;
            }
            outcome => return outcome,
        }
    }
}

impl Value {
    /// Gives the device the work that this value needs, as far as that takes no waiting.
    pub fn start(&self) -> Result<()> {
        now_or_never(self.issue(Waiting::Async)).unwrap_or(Ok(()))
    }

    /// Starts this value unless its expression has room in a kernel beside `others` tensors.
    pub fn start_if_crowded(&self, others: usize) -> Result<()> {
        if others + 1 >= self.engine().capabilities().bindings { self.start() } else { Ok(()) }
    }

    /// As [`start`](Value::start), for values of any devices. Each device's are planned together.
    pub fn start_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
        Value::start_nodes(values.into_iter().map(|value| value.node.current()).collect())
    }

    fn start_nodes(mut rest: Vec<Arc<Node>>) -> Result<()> {
        // In the order of the program, each is computed before its inputs have lain idle for long.
        sort_by_age(&mut rest);
        while let Some(engine) = rest.first().map(|node| node.engine.clone()) {
            let roots: Vec<_> =
                rest.extract_if(.., |node| Arc::ptr_eq(&node.engine, &engine)).collect();
            engine.backend().health()?;
            now_or_never(issue(&engine, &roots, Purpose::Request, Waiting::Async)).transpose()?;
        }
        Ok(())
    }

    pub(crate) async fn issue(&self, waiting: Waiting) -> Result<()> {
        self.engine().backend().health()?;
        let node = self.node.current();
        if node.stored().is_ok() {
            return Ok(());
        }
        issue(self.engine(), &[node], Purpose::Request, waiting).await
    }

    /// Computes the value, and gives any fault in it.
    pub async fn ready(&self, waiting: Waiting) -> Result<()> {
        let value = self.detached();
        patiently(value.engine(), || value.issue(waiting)).await?;
        finish(value.engine(), &value.node.stored()?.causes, waiting).await
    }

    /// Passes the elements to `sink` in row-major order, in pieces of whole elements.
    pub async fn read(
        &self,
        waiting: Waiting,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.layout.numel() == 0 {
            return Ok(());
        }
        allow_read()?;
        let value = self.contiguous();
        note_escape(&value.node);
        let (first, size) = (value.layout.offset, value.dtype().size());
        let bytes = first * size..(first + value.layout.numel()) * size;
        if let State::Host(data) = value.node.state() {
            return sink(&(*data).as_ref()[bytes]);
        }
        patiently(value.engine(), || value.issue(waiting)).await?;
        let outbound = Outbound::start(&value.node, bytes, None)?;
        finish(&outbound.engine, outbound.causes(), waiting).await?;
        outbound.read(&mut sink)
    }
}

/// All the work that was pending on a device at one moment.
pub struct Outstanding {
    engine: Arc<Engine>,
    stage: Mutex<Stage>,
}

#[derive(Clone)]
enum Stage {
    Unissued(Vec<Arc<Node>>),
    /// How issuing went, and the device's event for it.
    Submitted(Result<()>, Event),
}

impl Outstanding {
    /// Takes in the live values that nothing pending consumes.
    pub fn new(engine: &Arc<Engine>) -> Outstanding {
        Outstanding {
            engine: engine.clone(),
            stage: Mutex::new(Stage::Unissued(engine.outstanding_results())),
        }
    }

    /// Work that has been submitted already, and ends with `event`.
    pub fn submitted(engine: &Arc<Engine>, event: Event) -> Outstanding {
        Outstanding { engine: engine.clone(), stage: Mutex::new(Stage::Submitted(Ok(()), event)) }
    }

    /// Submits the work, once, and waits for it. A bad index fails only its own value.
    pub async fn finish(&self, waiting: Waiting) -> Result<()> {
        let stage = lock(&self.stage).clone();
        let (issued, event) = match stage {
            Stage::Submitted(issued, event) => (issued, event),
            Stage::Unissued(roots) => {
                let attempt = || issue(&self.engine, &roots, Purpose::Request, waiting);
                let issued = match patiently(&self.engine, attempt).await {
                    Err(error) if error.is_about_values() => Ok(()),
                    issued => issued,
                };
                let event = submit(&self.engine, waiting);
                *lock(&self.stage) = Stage::Submitted(issued.clone(), event.clone());
                (issued, event)
            }
        };
        event.await.and(issued)
    }

    /// The device.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }
}
