//! The warm-up that finds a device's fastest kernels.

use situ_core::Result;

use super::Device;

impl Device {
    /// Runs `work` as a warm-up, and keeps the fastest variant of each product, convolution and
    /// reduction that this device runs meanwhile. Nothing is ever timed outside this call.
    ///
    /// The winners hold for similar sizes, and are kept on disk for later runs, in which the same
    /// call times nothing. A winner may sum in another order, and so round differently. With
    /// `SITU_TUNE=off` every run has the same kernels.
    ///
    /// It [syncs](Device::sync) before and after, so tensors that `work` returns are computed within
    /// it. Only a native wgpu device has anything to tune. In a browser this just calls `work`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let gpu = Device::gpu(0)?;
    /// let x = Tensor::ones([16, 100], &gpu)?;
    /// let sums = gpu.tune(|| x.sum(1))?;
    /// assert_eq!(sums.to_vec::<f32>()?, [100.0; 16]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tune<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if cfg!(target_family = "wasm") {
            return work();
        }
        self.sync()?;
        let computed = || work().and_then(|value| self.sync().map(|()| value));
        #[cfg(all(feature = "wgpu", not(target_family = "wasm")))]
        if let Some(gpu) =
            (self.engine()?.backend() as &dyn std::any::Any).downcast_ref::<situ_wgpu::Gpu>()
        {
            return gpu.tune(computed);
        }
        computed()
    }
}
