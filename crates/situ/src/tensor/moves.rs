//! Changing a tensor's device, dtype and memory format.

use std::sync::Arc;

use situ_core::{DType, Dims, Elementwise, Engine, Layout, Result, Value, ensure, inverse};

use crate::{Device, DeviceKind, IntoOptions, MemoryFormat, Options, Tensor, current_device};

impl Tensor {
    /// This tensor on another device, in another dtype or in another memory format. What `options`
    /// do not name is kept. Naming a device commits the result to it.
    ///
    /// It returns at once, and leaves `self` as it is. If nothing changes, nothing is copied.
    /// Gradients flow back through it. `grad` makes a leaf of a tensor that is not yet recorded, and
    /// `nograd` detaches.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1, 2, 3])?.to("gpu f32")?;
    /// assert_eq!(x.to("gpu")?.storage_id(), x.storage_id());
    /// assert_eq!(x.to("cpu long")?.to_vec::<i64>()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn to(&self, options: impl IntoOptions) -> Result<Tensor> {
        self.placed(options.into_options()?)
    }

    fn placed(&self, options: Options) -> Result<Tensor> {
        let dtype = options.dtype_or("to", self.dtype())?;
        let (device, committed) = options.target().unwrap_or((self.device.clone(), self.committed));
        let format = options.memory_format.unwrap_or(MemoryFormat::Preserve);
        format.order("to", self.rank())?;
        device.require("to", dtype)?;
        if self.is_complex() || dtype.is_complex() {
            return self.placed_complex(options, dtype);
        }

        let pin = options.pinned.or(self.value.is_pinned().then_some(true));
        if pin == Some(true)
            && device.kind() == DeviceKind::Cpu
            && self.device.kind() == DeviceKind::Cuda
            && !self.value.is_on_host()
        {
            // The card writes pinned memory by itself, so it also makes any change.
            let changed = self.with(self.value.cast(dtype)).formatted("to", format)?;
            if let Some(value) = changed.value.pin(&device.engine()?, self.value.engine())? {
                return Ok(Tensor::of(value, device, committed).with_grad(options.grad));
            }
        }

        let stays = device == self.device && !self.value.is_on_host();
        let target = if stays { self.value.engine().clone() } else { device.engine()? };
        let is_unchanged = device == self.device && dtype == self.dtype();
        let mut value = if is_unchanged { self.value.clone() } else { self.resting_value()? };
        // The cast goes on the side where fewer bytes travel, unless only one side has both dtypes.
        let shrinks = dtype.size() < self.dtype().size() && !value.is_on_host();
        if !device.supports(self.dtype()) {
            value = if value.is_on_host() { on_cpu(&value)? } else { value }.cast(dtype);
        } else if shrinks {
            value = value.cast(dtype);
        }
        let value = moved(&value, &target)?.cast(dtype);
        if options.device.is_some() && value.is_on_host() {
            value.start()?;
        }
        let tensor = Tensor::of(value, device, committed).formatted("to", format)?;
        Ok(tensor.with_pin(pin)?.with_grad(options.grad))
    }

    fn placed_complex(&self, mut options: Options, dtype: DType) -> Result<Tensor> {
        if dtype == DType::Bool {
            return self.converted(dtype).placed(options);
        }
        ensure!(
            dtype.is_complex(),
            DType,
            "to: {dtype} would lose the imaginary parts; take `real` or `abs` first"
        );
        let (grad, pin, format) =
            (options.grad.take(), options.pinned, options.memory_format.take());
        let moved = self.pairs().placed(options.dtype(dtype.to_real()))?;
        let complex = moved.paired(self.is_complex()).converted(dtype);
        Ok(complex
            .formatted("to", format.unwrap_or(MemoryFormat::Preserve))?
            .with_pin(pin)?
            .with_grad(grad))
    }

    /// As [`to`](Tensor::to), but the result always has storage of its own.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([1, 2])?.to("cpu")?;
    /// assert_ne!(x.copy_to(())?.storage_id(), x.storage_id());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn copy_to(&self, options: impl IntoOptions) -> Result<Tensor> {
        let mut options = options.into_options()?;
        options.dtype_or("copy_to", self.dtype())?;
        let grad = options.grad.take();
        let placed = self.to(options)?;
        if placed.storage_id() != self.storage_id() {
            return Ok(placed.with_grad(grad));
        }
        let copy = Value::map(Elementwise::Cast, placed.value.dtype(), [placed.value.clone()]);
        copy.start()?;
        Ok(placed.with(copy).with_pin(Some(placed.value.is_pinned()))?.with_grad(grad))
    }

    /// This tensor if it is contiguous, else a copy that is.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let transposed = Tensor::zeros([2, 3], ())?.t()?;
    /// assert_eq!(transposed.contiguous()?.strides(), [2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn contiguous(&self) -> Result<Tensor> {
        self.formatted("contiguous", MemoryFormat::Contiguous)
    }

    /// The value, to be read or sent. Host data that its own device would have to pack first, or
    /// could not hold, is lent to the CPU instead.
    pub(crate) fn resting_value(&self) -> Result<Value> {
        let needs_cpu = !self.is_contiguous() || !self.device.supports(self.dtype());
        if needs_cpu && self.value.is_on_host() {
            on_cpu(&self.value)
        } else {
            Ok(self.value.clone())
        }
    }

    /// This tensor in page-locked memory or out of it. Only the CPU's can be pinned, by CUDA.
    pub(crate) fn with_pin(self, pin: Option<bool>) -> Result<Tensor> {
        let value = match (pin, self.value.is_pinned()) {
            (Some(false), true) => {
                Value::map(Elementwise::Cast, self.value.dtype(), [self.value.clone()])
            }
            (Some(true), false) if self.device.kind() == DeviceKind::Cpu => {
                let Ok(cuda) = current_device(DeviceKind::Cuda).and_then(|cuda| cuda.engine())
                else {
                    return Ok(self);
                };
                self.value.pin(self.value.engine(), &cuda)?.unwrap_or_else(|| self.value.clone())
            }
            _ => return Ok(self),
        };
        Ok(self.with(value))
    }

    /// This tensor with the strides of `format`. It is copied only if its elements must move.
    pub(crate) fn formatted(&self, op: &str, format: MemoryFormat) -> Result<Tensor> {
        let Some(mut order) = format.order(op, self.rank())? else { return Ok(self.clone()) };
        order.extend(self.is_complex().then_some(self.rank()));
        let packed = self.value.permuted(&order).contiguous();
        let layout =
            Layout { offset: packed.layout().offset, ..Layout::contiguous(packed.shape()) };
        Ok(self.with(packed.with_layout(layout.permuted(&inverse(&order)))))
    }

    pub(crate) fn memory_format(&self) -> MemoryFormat {
        let layout = self.value.layout();
        let channels_last = if self.rank() == 5 {
            MemoryFormat::ChannelsLast3d
        } else {
            MemoryFormat::ChannelsLast
        };
        if let Ok(Some(mut order)) = channels_last.order("options", self.rank()) {
            order.extend(self.is_complex().then_some(self.rank()));
            // With one channel or one pixel both formats fit, and the exact strides decide.
            let permuted = layout.permuted(&order);
            let is_exact = |x: &Layout| x.strides == Layout::contiguous(&x.shape).strides;
            let is_preferred = !layout.is_contiguous() || is_exact(&permuted) && !is_exact(layout);
            if permuted.is_contiguous() && is_preferred {
                return channels_last;
            }
        }
        if layout.is_contiguous() { MemoryFormat::Contiguous } else { MemoryFormat::Preserve }
    }
}

impl MemoryFormat {
    /// The axes from outermost to innermost, unless the format leaves them as they are.
    pub(crate) fn order(self, op: &str, rank: usize) -> Result<Option<Dims>> {
        let (name, needed) = match self {
            MemoryFormat::Preserve => return Ok(None),
            MemoryFormat::Contiguous => return Ok(Some((0..rank).collect())),
            MemoryFormat::ChannelsLast => ("channels_last", 4),
            MemoryFormat::ChannelsLast3d => ("channels_last_3d", 5),
        };
        ensure!(rank == needed, Shape, "{op}: `{name}` needs {needed} axes, but there are {rank}");
        Ok(Some([0].into_iter().chain(2..rank).chain([1]).collect()))
    }
}

/// Host data as a value of the CPU, which needs no copy.
fn on_cpu(value: &Value) -> Result<Value> {
    Ok(moved(&value.whole_node(), &Device::cpu().engine()?)?.with_layout(value.layout().clone()))
}

fn moved(value: &Value, to: &Arc<Engine>) -> Result<Value> {
    if Arc::ptr_eq(value.engine(), to) { Ok(value.clone()) } else { value.transfer(to) }
}
