//! The ordered queue of a device, and the threads that drain it.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};

use situ_core::{Buffer, Error, Event, Kernel, Result, lock};

use crate::memory::Memory;
use crate::threads::{self, Resources};
use crate::{bulk, kernels};

/// A caller that makes the queue this long works it off.
const QUEUE_LIMIT: usize = 2048;
/// Work of fewer cycles runs in the call that brings it, if nothing is ahead of it.
const INLINE_CYCLES: usize = 20_000;

#[allow(clippy::large_enum_variant, reason = "nearly all work is a kernel")]
pub enum Work {
    Kernel(Kernel),
    Upload {
        buffer: Buffer,
        offset: usize,
        bytes: Vec<u8>,
    },
    /// Only an event.
    Mark,
}

pub struct Stream {
    shared: Arc<Shared>,
    succeeded: Event,
}

struct Shared {
    resources: Resources,
    /// Held while work runs and until its event resolves. It is taken before `queue`.
    /// It guards the first failure of the batch that is running.
    turn: Mutex<Option<Error>>,
    queue: Mutex<Queue>,
    submitted: Condvar,
}

#[derive(Default)]
struct Queue {
    work: VecDeque<Entry>,
    /// The event that the newest launches share.
    batch: Option<Event>,
    /// How much of `work` the background thread owes.
    submitted: usize,
    has_thread: bool,
    closed: bool,
}

struct Entry {
    work: Work,
    cycles: usize,
    /// A batch's event comes with the mark that ends it.
    event: Option<Event>,
    /// The event's witness, for a kernel that can meet a bad index.
    witness: Option<Buffer>,
}

impl Queue {
    fn push(&mut self, work: Work, cycles: usize) -> Event {
        if matches!(&work, Work::Kernel(kernel) if kernel.op.indexed_axis().is_none()) {
            self.work.push_back(Entry { work, cycles, event: None, witness: None });
            return self.batch.get_or_insert_default().clone();
        }
        if let Some(batch) = self.batch.take() {
            self.work.push_back(Entry {
                work: Work::Mark,
                cycles: 0,
                event: Some(batch),
                witness: None,
            });
        }
        let event = Event::default();
        let witness =
            match matches!(work, Work::Kernel(_)).then(|| Memory::allocate(16)).transpose() {
                Ok(witness) => witness,
                Err(error) => return Event::resolved(Err(error)),
            };
        witness.iter().for_each(|word| event.add_witness(word.clone(), 0));
        self.work.push_back(Entry { work, cycles, event: Some(event.clone()), witness });
        event
    }

    fn is_idle(&self) -> bool {
        self.work.is_empty() && self.batch.is_none()
    }
}

type Turn<'a> = MutexGuard<'a, Option<Error>>;

impl Stream {
    pub fn new(resources: Resources) -> Stream {
        let (turn, queue, submitted) = Default::default();
        let shared = Arc::new(Shared { resources, turn, queue, submitted });
        Stream { shared, succeeded: Event::resolved(Ok(())) }
    }

    pub fn push(&self, work: Work) -> Event {
        let cycles = match &work {
            Work::Kernel(kernel) => kernels::cycles(kernel),
            Work::Upload { .. } | Work::Mark => 0,
        };
        let shared = &self.shared;
        if (cycles < INLINE_CYCLES || cfg!(target_family = "wasm"))
            && let Some(turn) = shared.try_turn()
            && lock(&shared.queue).is_idle()
        {
            return self.event(shared.run(&turn, work, cycles));
        }
        let mut queue = lock(&shared.queue);
        let event = queue.push(work, cycles);
        if queue.work.len() >= QUEUE_LIMIT {
            let end = queue.push(Work::Mark, 0);
            drop(queue);
            shared.drain_until(&end);
        }
        event
    }

    /// Finishes what is queued and then copies `bytes`, on this thread.
    pub fn upload_now(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Event {
        self.shared.drain_until(&self.push(Work::Mark));
        self.event(self.shared.upload(&lock(&self.shared.turn), buffer, offset, bytes))
    }

    /// Has the background thread finish what is queued.
    pub fn submit(&self) -> Event {
        let event = self.push(Work::Mark);
        if event.outcome().is_none() {
            self.hand_over(&event);
        }
        event
    }

    /// Finishes what is queued on this thread, unless another thread is at work already.
    pub fn help(&self) -> Event {
        let event = self.push(Work::Mark);
        while event.outcome().is_none() {
            let Some(turn) = self.shared.try_turn() else {
                self.hand_over(&event);
                break;
            };
            self.shared.run_next(turn);
        }
        event
    }

    fn hand_over(&self, last: &Event) {
        let mut queue = lock(&self.shared.queue);
        queue.submitted = queue.work.len();
        if !queue.has_thread {
            let shared = self.shared.clone();
            queue.has_thread = threads::spawn("situ-cpu-queue", move || shared.serve()).is_some();
        }
        if queue.has_thread {
            self.shared.submitted.notify_one();
        } else {
            drop(queue);
            self.shared.drain_until(last);
        }
    }

    fn event(&self, outcome: Result<()>) -> Event {
        if outcome.is_ok() { self.succeeded.clone() } else { Event::resolved(outcome) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&self.shared.queue).closed = true;
        self.shared.submitted.notify_one();
    }
}

impl Shared {
    fn try_turn(&self) -> Option<Turn<'_>> {
        match self.turn.try_lock() {
            Ok(turn) => Some(turn),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// The background thread's life.
    fn serve(&self) {
        loop {
            let idle = |queue: &mut Queue| queue.submitted == 0 && !queue.closed;
            let queue = self.submitted.wait_while(lock(&self.queue), idle);
            if queue.unwrap_or_else(PoisonError::into_inner).submitted == 0 {
                return;
            }
            self.run_next(lock(&self.turn));
        }
    }

    fn drain_until(&self, event: &Event) {
        while event.outcome().is_none() {
            self.run_next(lock(&self.turn));
        }
    }

    fn run_next(&self, mut turn: Turn<'_>) {
        let mut queue = lock(&self.queue);
        let Some(Entry { work, cycles, event, witness }) = queue.work.pop_front() else { return };
        queue.submitted = queue.submitted.saturating_sub(1);
        drop(queue);
        let failure = self.run(&turn, work, cycles).err();
        let failure = turn.take().or(failure);
        if let (Some(word), Some(_)) = (witness, &failure) {
            _ = self.upload(&turn, &word, 0, &[1]);
        }
        match event {
            Some(event) => event.resolve(failure.map_or(Ok(()), Err)),
            None => *turn = failure,
        }
    }

    fn run(&self, turn: &Turn<'_>, work: Work, cycles: usize) -> Result<()> {
        match work {
            Work::Kernel(kernel) => {
                // SAFETY: we have the turn, so no other work touches the kernel's buffers.
                self.resources.run(cycles, &|| unsafe { kernels::run(&kernel) })
            }
            Work::Upload { buffer, offset, bytes } => self.upload(turn, &buffer, offset, &bytes),
            Work::Mark => Ok(()),
        }
    }

    fn upload(&self, _: &Turn<'_>, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        let to = Memory::of(buffer).raw().cast::<u8>().wrapping_add(offset);
        // SAFETY: `Cpu::upload` checked the range, and we have the turn.
        unsafe { bulk::copy(self.resources, bytes, to) }
    }
}
