//! Fork and join, with the latency that a model's many short kernels need.
//!
//! The calling thread starts on its tasks at once and never waits for a helper to wake. A helper
//! that arrives late finds the job closed. Between jobs, helpers spin briefly before they sleep.

mod door;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fearless_simd::Level;
use situ_core::{Result, error, lock};

use self::door::Door;

/// Each thread must have this much to do to be worth calling.
const CYCLES_PER_THREAD: usize = 15_000;
const SPIN: Duration = Duration::from_micros(300);
const MOST_THREADS: usize = 1024;

/// What a kernel may use of the processor.
#[derive(Clone, Copy)]
pub struct Resources {
    pub level: Level,
    pub threads: usize,
}

thread_local! {
    static CURRENT: Cell<Resources> =
        const { Cell::new(Resources { level: Level::baseline(), threads: 1 }) };
}

static HELPERS: Mutex<Vec<(Thread, Arc<Mailbox>)>> = Mutex::new(Vec::new());

impl Resources {
    pub fn detect() -> Resources {
        static THREADS: LazyLock<usize> = LazyLock::new(|| {
            let chosen = std::env::var("SITU_CPU_THREADS").ok().and_then(|n| n.trim().parse().ok());
            chosen.or(thread::available_parallelism().ok()).map_or(1, usize::from).min(MOST_THREADS)
        });
        let threads = if cfg!(target_family = "wasm") { 1 } else { *THREADS };
        Resources { level: Level::new(), threads }
    }

    /// Those of the work that this thread is running.
    #[inline]
    pub fn current() -> Resources {
        CURRENT.get()
    }

    /// Runs `work`, which takes about `cycles` on one thread. A panic becomes an error.
    pub fn run(self, cycles: usize, work: &dyn Fn() -> Result<()>) -> Result<()> {
        let threads = self.threads.min(cycles / CYCLES_PER_THREAD).max(1);
        CURRENT.set(Resources { threads, ..self });
        contain(work)
    }
}

fn contain(work: &dyn Fn() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let line = text.lines().next().unwrap_or_default();
        Err(error!(
            Shader,
            "cpu: a kernel failed ({line}); this is a bug in Situ, please report it"
        ))
    })
}

/// Starts a thread, if the system has one to give.
pub fn spawn(name: &str, life: impl FnOnce() + Send + 'static) -> Option<Thread> {
    if cfg!(target_family = "wasm") {
        return None;
    }
    let handle = thread::Builder::new().name(name.into()).spawn(life).ok()?;
    Some(handle.thread().clone())
}

/// The tasks that one thread has yet to start. Others take from it when they run out.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

/// Yields task numbers, each to one thread only. A thread gets consecutive ones for as long as it
/// can, so it finds what it wrote in the previous kernel in its own cache.
pub struct Tasks<'a> {
    shares: &'a [Share],
    own: usize,
    emptied: usize,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.emptied < self.shares.len() {
            let share = &self.shares[(self.own + self.emptied) % self.shares.len()];
            let task = share.next.fetch_add(1, Relaxed);
            if task < share.end {
                return Some(task);
            }
            self.emptied += 1;
        }
        None
    }
}

type Worker<'a> = dyn Fn(Tasks<'_>) -> Result<()> + Sync + 'a;

struct Job {
    /// Alive for those who enter before the job is closed.
    worker: *const Worker<'static>,
    resources: Resources,
    shares: Vec<Share>,
    door: Door,
    failure: OnceLock<situ_core::Error>,
}

// SAFETY: the worker is `Sync`, and so is everything else.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

#[derive(Default)]
struct Mailbox {
    job: Mutex<Option<Arc<Job>>>,
    full: AtomicBool,
}

/// Calls `worker` once on each of some threads, which divide the tasks `0..count` among them.
pub fn share(count: usize, worker: &Worker<'_>) -> Result<()> {
    let resources = Resources::current();
    let threads = resources.threads.min(count).max(1);
    let share = |i: usize| {
        let edge = |i: usize| count / threads * i + i.min(count % threads);
        Share { next: AtomicUsize::new(edge(i)), end: edge(i + 1) }
    };
    if cfg!(target_family = "wasm") || threads == 1 {
        return worker(Tasks { shares: &[share(0)], own: 0, emptied: 0 });
    }
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and we return after the last visitor has left.
        worker: unsafe { std::mem::transmute::<&Worker<'_>, &Worker<'static>>(worker) },
        resources,
        shares: (0..threads).map(share).collect(),
        door: Door::default(),
        failure: OnceLock::new(),
    });
    post(&job);
    job.visit(0);
    job.door.close();
    while !spin(|| job.door.is_deserted()) {
        thread::yield_now();
    }
    job.failure.get().cloned().map_or(Ok(()), Err)
}

/// Gives each of `pieces` to `work`, on some thread.
pub fn share_out<P: Send>(pieces: impl Iterator<Item = P>, work: impl Fn(P) + Sync) -> Result<()> {
    if Resources::current().threads == 1 || pieces.size_hint().1 == Some(1) {
        pieces.for_each(work);
        return Ok(());
    }
    let pieces: Vec<_> = pieces.map(|piece| Mutex::new(Some(piece))).collect();
    share(pieces.len(), &|tasks| {
        tasks.filter_map(|task| lock(&pieces[task]).take()).for_each(&work);
        Ok(())
    })
}

fn post(job: &Arc<Job>) {
    let wanted = job.shares.len() - 1;
    let mut helpers = lock(&HELPERS);
    while helpers.len() < wanted {
        let mailbox = Arc::new(Mailbox::default());
        let (own, theirs) = (helpers.len() + 1, mailbox.clone());
        let Some(thread) = spawn("situ-cpu", move || theirs.serve(own)) else { break };
        helpers.push((thread, mailbox));
    }
    for (thread, mailbox) in helpers.iter().take(wanted) {
        *lock(&mailbox.job) = Some(job.clone());
        mailbox.full.store(true, Release);
        thread.unpark();
    }
}

/// Whether `done` came true within a few microseconds.
fn spin(done: impl Fn() -> bool) -> bool {
    (0..200).any(|_| {
        std::hint::spin_loop();
        done()
    })
}

impl Job {
    fn visit(&self, own: usize) {
        self.door.visit(|| {
            CURRENT.set(self.resources);
            // SAFETY: we entered in time, so `share` waits for us and its worker lives.
            let worker = unsafe { &*self.worker };
            if let Err(error) = contain(&|| worker(Tasks { shares: &self.shares, own, emptied: 0 }))
            {
                self.failure.get_or_init(|| error);
            }
        });
    }
}

impl Mailbox {
    /// A helper's life.
    fn serve(&self, own: usize) {
        loop {
            let idle_since = Instant::now();
            while !spin(|| self.full.load(Acquire)) {
                if idle_since.elapsed() < SPIN { thread::yield_now() } else { thread::park() }
            }
            self.full.store(false, Relaxed);
            let job = lock(&self.job).take();
            if let Some(job) = job {
                job.visit(own);
            }
        }
    }
}
