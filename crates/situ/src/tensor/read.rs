//! Reading tensors, and waiting for them.

use situ_core::{Result, Waiting, block_on, ensure, error, now_or_never};

use crate::{Element, Tensor};

impl Tensor {
    /// The elements in row-major order. `T` must be the tensor's dtype.
    ///
    /// # Errors
    ///
    /// Besides a wrong `T`, any fault that the device met in this tensor or in one it came from.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 2, 3, 4]);
    /// assert_eq!(x.to_vec::<f32>().unwrap_err().kind(), ErrorKind::DType);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        block_on("to_vec_async", self.elements("to_vec", Waiting::Blocking))
    }

    /// As [`to_vec`](Tensor::to_vec), without blocking.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let doubled = async { (Tensor::new([1, 2])? * 2)?.to_vec_async::<i32>().await };
    /// assert_eq!(pollster::block_on(doubled)?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        self.elements("to_vec", Waiting::Async).await
    }

    /// The only element. `T` must be the tensor's dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([[2.5]])?.item::<f32>()?, 2.5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn item<T: Element>(&self) -> Result<T> {
        block_on("item_async", self.only_element(Waiting::Blocking))
    }

    /// As [`item`](Tensor::item), without blocking.
    pub async fn item_async<T: Element>(&self) -> Result<T> {
        self.only_element(Waiting::Async).await
    }

    /// The elements in row-major order as little-endian bytes, whatever the dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::new([258])?.to_bytes()?, [2, 1, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        block_on("to_bytes_async", self.download("to_bytes", Waiting::Blocking))
    }

    /// As [`to_bytes`](Tensor::to_bytes), without blocking.
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        self.download("to_bytes", Waiting::Async).await
    }

    /// Starts computing the tensor, and tells whether that has finished or failed. It never blocks.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::ones([1024], ())?.exp()?;
    /// while !y.is_ready() {
    ///     std::thread::yield_now(); // or draw a frame
    /// }
    /// assert_eq!(y.to_vec::<f32>()?.len(), 1024);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_ready(&self) -> bool {
        self.value.engine().backend().poll();
        now_or_never(self.ready()).is_some()
    }

    /// Computes the tensor and waits for it.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let y = Tensor::ones([1024], ())?.exp()?;
    /// y.block_until_ready()?;
    /// assert!(y.is_ready());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn block_until_ready(&self) -> Result<()> {
        block_on("ready", self.resting_value()?.ready(Waiting::Blocking))
    }

    /// As [`block_until_ready`](Tensor::block_until_ready), without blocking. The future completes
    /// on any executor, with no need to poll the device.
    pub async fn ready(&self) -> Result<()> {
        self.resting_value()?.ready(Waiting::Async).await
    }

    pub(crate) async fn only_element<T: Element>(&self, waiting: Waiting) -> Result<T> {
        let count = self.numel();
        ensure!(
            count == 1,
            Shape,
            "item: {} has {count} elements, not one; use `to_vec`",
            self.summary()
        );
        Ok(self.elements("item", waiting).await?[0])
    }

    async fn elements<T: Element>(&self, op: &str, waiting: Waiting) -> Result<Vec<T>> {
        let (held, asked) = (self.dtype(), T::DTYPE);
        ensure!(
            held == asked,
            DType,
            "{op}: the tensor holds {held}, not {asked}; read it as {held}, or `.to(\"{asked}\")` first"
        );
        self.download(op, waiting).await
    }

    async fn download<T: Element>(&self, op: &str, waiting: Waiting) -> Result<Vec<T>> {
        let bytes = self.numel() * self.dtype().size();
        let no_room = |_| error!(OutOfMemory, "{op}: the host has no room for {bytes} bytes");
        let mut values = Vec::new();
        let sink = |piece: &[u8]| {
            if values.is_empty() {
                situ_cpu::require_room(bytes)?;
                values.try_reserve_exact(bytes / size_of::<T>()).map_err(no_room)?;
                situ_cpu::advise_huge_pages(values.spare_capacity_mut());
            }
            T::append(&mut values, piece)
        };
        self.resting_value()?.read(waiting, sink).await?;
        Ok(values)
    }
}
