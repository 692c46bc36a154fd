//! Sending a device its pending work, and waiting for it.

use std::fmt;
use std::pin::Pin;

use situ_core::{Outstanding, Result, Waiting, block_on, now_or_never};

use super::{Device, default_device};
use crate::trial;

/// Work that [`Device::submit`] sent. Test it, wait for it or await it; dropping it cancels nothing.
///
/// Work that needs a transfer which is still under way is sent by the first of these calls to find
/// it finished. An index out of range fails only the tensors that it affects, not a submission.
///
/// ```
/// # use situ::prelude::*;
/// let y = Tensor::ones([1024], "cpu")?.exp()?;
/// let submission = y.device().submit()?;
/// pollster::block_on(async { submission.await })?;
/// assert!(y.is_ready());
/// # Ok::<(), Error>(())
/// ```
pub struct Submission {
    /// `None` if the device had not been opened, and so had no work.
    batch: Option<Outstanding>,
}

impl Submission {
    /// Work that `engine` has been sent already, and that ends with `event`.
    #[cfg(feature = "wgpu")]
    pub(crate) fn of(engine: &std::sync::Arc<situ_core::Engine>, event: situ_core::Event) -> Self {
        Submission { batch: Some(Outstanding::submitted(engine, event)) }
    }

    /// Whether the work has finished or failed. It never blocks.
    pub fn is_ready(&self) -> bool {
        self.batch.iter().for_each(|batch| batch.engine().backend().poll());
        now_or_never(self.wait_async()).is_some()
    }

    /// Waits for the work.
    pub fn wait(&self) -> Result<()> {
        block_on("wait_async", self.finish(Waiting::Blocking))
    }

    /// As [`wait`](Submission::wait), without blocking.
    pub async fn wait_async(&self) -> Result<()> {
        self.finish(Waiting::Async).await
    }

    async fn finish(&self, waiting: Waiting) -> Result<()> {
        match &self.batch {
            Some(batch) => batch.finish(waiting).await,
            None => Ok(()),
        }
    }
}

impl IntoFuture for Submission {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.wait_async().await })
    }
}

impl fmt::Debug for Submission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submission").finish_non_exhaustive()
    }
}

impl Device {
    /// Sends the device its pending work: every live tensor that no pending op consumes.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let gpu = Device::gpu(0)?;
    /// let y = Tensor::ones([1024], &gpu)?.exp()?;
    /// let submission = gpu.submit()?; // returns at once
    /// submission.wait()?;
    /// assert!(y.is_ready());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn submit(&self) -> Result<Submission> {
        let submission = self.pending();
        now_or_never(submission.wait_async()).transpose()?;
        Ok(submission)
    }

    /// Notes the work that has finished, and frees what it held. It never blocks.
    ///
    /// Nothing has to call it: futures complete by themselves.
    pub fn poll(&self) {
        self.engine_if_open().inspect(|engine| engine.backend().poll());
    }

    /// Sends the pending work, and waits for everything issued to the device. It also reports, once,
    /// this thread's [optimizer steps](crate::optim::Optimizer::step) that were skipped.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::ones([1024], "cpu")?.exp()?;
    /// y.device().sync()?;
    /// assert!(y.is_ready());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sync(&self) -> Result<()> {
        block_on("sync_async", self.finish(Waiting::Blocking))?;
        trial::report_own()
    }

    /// As [`sync`](Device::sync), without blocking.
    pub async fn sync_async(&self) -> Result<()> {
        self.finish(Waiting::Async).await?;
        trial::report_own()
    }

    pub(crate) async fn finish(&self, waiting: Waiting) -> Result<()> {
        self.pending().finish(waiting).await
    }

    fn pending(&self) -> Submission {
        Submission { batch: self.engine_if_open().as_ref().map(Outstanding::new) }
    }
}

/// [`Device::sync`] for the default device.
///
/// ```
/// # use situ::prelude::*;
/// let y = Tensor::ones([1024], ())?.exp()?;
/// situ::sync()?;
/// assert!(y.is_ready());
/// # Ok::<(), Error>(())
/// ```
pub fn sync() -> Result<()> {
    default_device()?.sync()
}

/// As [`sync`], without blocking. The default device is the one in force at this call.
pub fn sync_async() -> impl Future<Output = Result<()>> {
    let device = default_device();
    async { device?.sync_async().await }
}
