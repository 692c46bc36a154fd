//! What a device's kernels are, and how long they take.

mod report;
mod summary;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use situ_core::{Backend, Engine, Observer, Result, Timer, Waiting, Work, block_on, lock, now};

pub use report::{Profile, ProfileRow};
use summary::Summary;

use crate::{Device, Tensor};

/// The launches of one profile so far.
#[derive(Default)]
struct Log {
    /// Each with its number, in order of first appearance.
    summaries: HashMap<Summary, usize>,
    launches: Vec<(usize, Timer)>,
}

/// The device times its launches for as long as this lives.
struct Recorder {
    log: Mutex<Log>,
    engine: Arc<Engine>,
    start: u64,
}

impl Observer for Recorder {
    fn launching(&self, backend: &dyn Backend, work: Work<'_>, timer: &Timer) {
        let (summary, _) = Summary::of(backend, work, false);
        let Log { summaries, launches } = &mut *lock(&self.log);
        let next = summaries.len();
        launches.push((*summaries.entry(summary).or_insert(next), timer.clone()));
    }
}

impl Recorder {
    async fn start(device: &Device, waiting: Waiting) -> Result<Arc<Recorder>> {
        let engine = device.engine()?;
        device.finish(waiting).await?;
        let recorder = Arc::new(Recorder { log: Mutex::default(), engine, start: now() });
        recorder.engine.observe(Arc::<Recorder>::downgrade(&recorder));
        Ok(recorder)
    }

    async fn finish(&self, device: &Device, waiting: Waiting) -> Result<Profile> {
        device.finish(waiting).await?;
        let (wall, log) = (now() - self.start, std::mem::take(&mut *lock(&self.log)));
        Ok(Profile::new(device.to_string(), self.engine.backend().clock(), wall, log))
    }
}

impl Device {
    /// Runs `work`, and times each kernel that this device runs meanwhile, for any thread.
    ///
    /// It [syncs](Device::sync) before and after, so earlier work is left out, and tensors that
    /// `work` returns are computed within it. One that `work` drops unread is never computed.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let gpu = Device::gpu(0)?;
    /// let x = Tensor::randn([64, 64], &gpu)?;
    /// let (y, profile) = gpu.profile(|| x.matmul(&x)?.tanh())?;
    /// assert_eq!(profile.rows()[0].name(), "matmul | tanh");
    /// println!("{profile}");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn profile<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
        let recorder = block_on("profile_async", Recorder::start(self, Waiting::Blocking))?;
        let value = work()?;
        Ok((value, block_on("profile_async", recorder.finish(self, Waiting::Blocking))?))
    }

    /// As [`profile`](Device::profile), for a browser or any other executor.
    pub async fn profile_async<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, Profile)> {
        let recorder = Recorder::start(self, Waiting::Async).await?;
        let value = work.await?;
        Ok((value, recorder.finish(self, Waiting::Async).await?))
    }
}

impl Tensor {
    /// The kernels that would compute this tensor now, in order, each with its WGSL if it has any.
    ///
    /// Nothing is compiled, run or changed. The text is for people, and its form may change.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1.0, 2.0])?.to("gpu")?;
    /// let text = (x.exp()? + 1.0)?.log()?.explain()?;
    /// assert!(text.contains("exp add log") && text.contains("@compute"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn explain(&self) -> Result<String> {
        let (mut list, mut listings, mut count) = (String::new(), String::new(), 0);
        self.value.explain(|work| {
            count += 1;
            let (summary, mut sources) = Summary::of(self.value.engine().backend(), work, true);
            let (name, shapes) = (report::printable(&summary.name), &summary.shapes);
            let line = format!("// {count}. {name}: {shapes}  {}", summary.variant());
            _ = writeln!(list, "{}", line.trim_end());
            sources.dedup();
            sources.iter().for_each(|text| _ = write!(listings, "\n// {count}. {name}\n{text}"));
        })?;
        let (summary, plural) = (self.summary(), if count == 1 { "" } else { "s" });
        Ok(format!("// {summary} takes {count} kernel{plural}\n{list}{listings}"))
    }
}
