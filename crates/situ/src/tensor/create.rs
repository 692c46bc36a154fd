//! New tensors from host data and from formulas.

use std::sync::Arc;

use situ_core::{DType, Dims, Elementwise, Lane, Number, Result, Value, ensure};

use crate::element::sealed::Nested;
use crate::site::Site;
use crate::{Element, Integer, IntoOptions, IntoShape, MemoryFormat, Scalar, Tensor, TensorData};
use crate::{Sample, default_device, shape};

/// One in a fixed-point i64 that holds numbers below 4.
const FIXED_ONE: f64 = (1i64 << 61) as f64;

/// Where and how a new tensor is made.
pub(crate) struct Order {
    op: &'static str,
    pub site: Site,
    /// That of the parts, if the tensor is to be complex.
    pub dtype: DType,
    pub complex: bool,
    format: MemoryFormat,
    grad: Option<bool>,
    pin: Option<bool>,
}

impl Order {
    pub fn new(op: &'static str, options: impl IntoOptions, default: DType) -> Result<Order> {
        let options = options.into_options()?;
        let dtype = options.dtype_or(op, default)?;
        let site = Site::named(op, &options)?;
        site.require(dtype)?;
        Ok(Order {
            op,
            site,
            dtype: dtype.to_real(),
            complex: dtype.is_complex(),
            format: options.memory_format.unwrap_or(MemoryFormat::Preserve),
            grad: options.grad,
            pin: options.pinned,
        })
    }

    /// A tensor to build the result from. It is committed, so that ops on it stay at the site.
    pub fn source(&self, op: Elementwise, dtype: DType, shape: &[usize]) -> Tensor {
        let value = Value::source(&self.site.engine, op, dtype, shape);
        self.site.tensor(value).committing(true)
    }

    /// `0..len` in `dtype`.
    fn ramp(&self, len: usize, dtype: DType) -> Result<Tensor> {
        shape::check(self.op, &[len])?;
        let index = if u32::try_from(len).is_ok() { DType::U32 } else { DType::I64 };
        Ok(self.source(Elementwise::Index, index, &[len]).converted(dtype))
    }

    /// `len` values from `start` to `end` by `step`, as f32. In f32, `start + i * step` could cancel
    /// or overflow, and a GPU may lack f64, so the sum is made in 64-bit fixed point.
    fn singles(&self, len: usize, [start, end]: [f64; 2], step: f64) -> Result<Tensor> {
        let last = len.saturating_sub(1) as f64;
        let reach = start.abs().max(end.abs());
        let is_whole =
            [start, end, step].iter().all(|x| x.fract() == 0.0 && x.abs() <= f64::from(1 << 23));
        if is_whole || !reach.is_normal() {
            return (self.ramp(len, DType::F32)? * step)? + start;
        }
        // The element nearest to zero needs the finest digits, so the others count from it.
        let nearest = if step == 0.0 { 0.0 } else { (-start / step).round().clamp(0.0, last) };
        let least = if nearest == last { end } else { start + nearest * step };
        let unit = f64::from_bits(reach.to_bits() >> 52 << 52);
        let fixed = |x: f64| (x / unit * FIXED_ONE) as i64;
        let steps = (self.ramp(len, DType::I64)? - nearest as i64)?;
        let sums = ((&steps * fixed(step))? + fixed(least))?.converted(DType::F32);
        steps.eq(0)?.where_cond(least, (sums * FIXED_ONE.recip())? * unit)
    }

    pub fn deliver(&self, tensor: &Tensor) -> Result<Tensor> {
        let mut tensor =
            self.site.tensor(tensor.value.cast(self.dtype)).paired(tensor.is_complex());
        if !situ_core::LEAN && self.complex {
            tensor = tensor.converted(self.dtype.to_complex());
        }
        Ok(tensor.formatted(self.op, self.format)?.with_pin(self.pin)?.with_grad(self.grad))
    }
}

struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// An uncommitted tensor from a scalar, a slice or nested arrays. Floats are `f32`.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
    /// assert_eq!((x.shape(), x.dtype()), (&[2, 2][..], DType::F32));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new<T: TensorData>(data: T) -> Result<Tensor> {
        let (mut shape, mut values) = (Dims::new(), Vec::new());
        Nested::measure(Some(&data), &mut shape);
        ensure!(
            data.flatten(&shape, &mut values),
            Shape,
            "new: the rows differ in length; the first ones give shape {shape:?}"
        );
        Tensor::from_vec(values, &shape[..])
    }

    /// An uncommitted tensor that takes over `values`, in row-major order. One size may be -1.
    ///
    /// The data goes straight to the device that first needs it. The CPU uses it without a copy.
    /// `i16` and `u16` samples become i32, with the same values.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::from_vec(vec![0u8; 12], (3, -1))?;
    /// assert_eq!((x.shape(), x.dtype()), (&[3, 4][..], DType::U8));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_vec<T: Sample>(values: Vec<T>, shape: impl IntoShape) -> Result<Tensor> {
        let shape = shape::holding("from_vec", values.len(), &shape.integers())?;
        let site = Site::on("from_vec", default_device()?, false)?;
        let (data, dtype) = (Arc::new(Elements(T::elements(values))), <T::Element>::DTYPE);
        let value = Value::host(&site.engine, data, dtype.to_real(), &shape::stored(&shape, dtype));
        Ok(site.tensor(value).paired(dtype.is_complex()))
    }

    /// A tensor from little-endian elements of `dtype`, which may have any alignment. They are
    /// copied to the device now, and then converted if `options` name another dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let x = Tensor::from_bytes(&[1, 0, 0, 0, 0, 1, 0, 0], DType::I32, [2], "f32")?;
    /// assert_eq!(x.to_vec::<f32>()?, [1.0, 256.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_bytes(
        bytes: &[u8],
        dtype: DType,
        shape: impl IntoShape,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let (len, size) = (bytes.len(), dtype.size());
        ensure!(len % size == 0, Shape, "from_bytes: {len} bytes are not whole {dtype} elements");
        let shape = shape::holding("from_bytes", len / size, &shape.integers())?;
        if dtype.is_complex() {
            let pairs = Tensor::from_bytes(
                bytes,
                dtype.to_real(),
                &shape::stored(&shape, dtype)[..],
                "cpu",
            )?;
            let options = options.into_options()?;
            let site = Site::named("from_bytes", &options)?;
            let placed = pairs.paired(true).to(options.device(&site.device))?;
            return Ok(site.tensor(placed.value.clone()).paired(placed.is_complex()));
        }
        let order = Order::new("from_bytes", options, dtype)?;
        let site = &order.site;
        // Any byte but zero is true, while a stored bool must be 0 or 1.
        let is_loose = dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1);
        let stored = if is_loose { DType::U8 } else { dtype };
        let value = match site.device.supports(dtype) {
            true => Value::upload(&site.engine, bytes, stored, &shape)?.cast(dtype),
            false => Value::upload(&crate::Device::cpu().engine()?, bytes, dtype, &shape)?
                .cast(order.dtype)
                .transfer(&site.engine)?,
        };
        let tensor = order.deliver(&site.tensor(value))?;
        tensor.value.start()?;
        Ok(tensor)
    }

    /// Zeros, in f32 unless `options` name a dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::zeros([3], DType::I32)?.to_vec::<i32>()?, [0, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn zeros(shape: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        filled("zeros", shape, 0.0.into(), options)
    }

    /// As [`zeros`](Tensor::zeros), which take no time or memory until they must be stored.
    pub fn empty(shape: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        filled("empty", shape, 0.0.into(), options)
    }

    /// Ones, in f32 unless `options` name a dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::ones([2], ())?.to_vec::<f32>()?, [1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn ones(shape: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        filled("ones", shape, 1.0.into(), options)
    }

    /// `value` everywhere: in bool, i64 or f32 after its kind, unless `options` name a dtype.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::full([2], 7, ())?.to_vec::<i64>()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn full(
        shape: impl IntoShape,
        value: impl Into<Scalar>,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        filled("full", shape, value.into(), options)
    }

    /// `0, 1, …` up to but not including `end`: in i64 if that is an integer, else in f32.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::arange(3, ())?.to_vec::<i64>()?, [0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn arange(end: impl Into<Scalar>, options: impl IntoOptions) -> Result<Tensor> {
        Tensor::arange_step(0, end, 1, options)
    }

    /// `start, start + step, …` up to but not including `end`: in i64 if all three are integers,
    /// else in f32.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::arange_step(5, 0, -2, ())?.to_vec::<i64>()?, [5, 3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn arange_step(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let (start, end, step): (Scalar, Scalar, Scalar) = (start.into(), end.into(), step.into());
        let is_exact = ![start, end, step].iter().any(|x| matches!(x.0, Number::Float(_)));
        let order = Order::new("arange", options, if is_exact { DType::I64 } else { DType::F32 })?;
        let [from, to, by] = [start, end, step].map(|x| x.0.to_f64());
        let leads = (to - from) / by >= 0.0 && ((to - from) / by).is_finite() && by.is_finite();
        let [first, bound, stride] = [start, end, step].map(|x| x.0.to_i64());
        ensure!(
            leads && (!is_exact || first == bound || (first < bound) == (stride > 0)),
            Argument,
            "arange: steps of {step} do not lead from {start} to {end}",
            step = step.text(),
            start = start.text(),
            end = end.text()
        );
        let len = match is_exact {
            true => bound.abs_diff(first).div_ceil(stride.unsigned_abs()),
            false => ((to - from) / by).ceil() as u64,
        };
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        shape::check("arange", &[len])?;
        let (dtype, steps) = (order.dtype, len.saturating_sub(1));
        let is_whole = is_exact || !dtype.is_float() && from.fract() == 0.0 && by.fract() == 0.0;
        let last: Scalar = match is_exact {
            true => first.wrapping_add(stride.wrapping_mul(steps as i64)).into(),
            false => (from + steps as f64 * by).into(),
        };
        [start, last].iter().take(len).try_for_each(|x| x.require_fit("arange", dtype))?;
        order.deliver(&match Lane::of(dtype) {
            Lane::F32 => order.singles(len, [from, last.0.to_f64()], by)?,
            _ if is_whole => ((order.ramp(len, DType::I64)? * stride)? + first)?,
            Lane::F64 => ((order.ramp(len, dtype)? * by)? + from)?,
            _ => order.singles(len, [from, last.0.to_f64()], by)?,
        })
    }

    /// `steps` evenly spaced floats from `start` to `end`, both included.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::linspace(0.0, 1.0, 3, ())?.to_vec::<f32>()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn linspace(
        start: f64,
        end: f64,
        steps: impl Integer,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let steps = shape::count("linspace", "steps", steps, 0)?;
        let order = Order::new("linspace", options, DType::F32)?;
        let dtype = order.dtype;
        ensure!(dtype.is_float(), DType, "linspace: {dtype} is not a float dtype; see `arange`");
        let last = steps.saturating_sub(1) as f64;
        // Halving first keeps the distance between the largest numbers finite.
        let step = (end / 2.0 - start / 2.0) / last.max(1.0) * 2.0;
        if dtype != DType::F64 && step.is_finite() {
            return order.deliver(&order.singles(
                steps,
                [start, if steps > 1 { end } else { start }],
                step,
            )?);
        }
        let i = order.ramp(steps, Lane::of(dtype).dtype())?;
        // Each half counts from its own end, so that both ends are exact.
        let (rising, falling) = ((&i * step)? + start, ((&i - last)? * step)? + end);
        order.deliver(&i.le(last / 2.0)?.where_cond(rising, falling)?)
    }

    /// `base` to the power of each element of a [`linspace`](Tensor::linspace).
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let decades = Tensor::logspace(0.0, 2.0, 3, 10.0, ())?;
    /// assert_eq!(decades.round()?.to_vec::<f32>()?, [1.0, 10.0, 100.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn logspace(
        start: f64,
        end: f64,
        steps: impl Integer,
        base: f64,
        options: impl IntoOptions,
    ) -> Result<Tensor> {
        let steps = shape::count("logspace", "steps", steps, 0)?;
        shape::check("logspace", &[steps])?;
        let order = Order::new("logspace", options, DType::F32)?;
        let dtype = order.dtype;
        ensure!(dtype.is_float(), DType, "logspace: {dtype} is not a float dtype");
        let powers =
            Tensor::linspace(start, end, steps, (&order.site.device, Lane::of(dtype).dtype()))?;
        order.deliver(&powers.constant(base, powers.dtype(), &[]).pow(&powers)?)
    }

    /// The identity matrix. `size` is one number, or rows and columns.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// assert_eq!(Tensor::eye(2, "i32")?.to_vec::<i32>()?, [1, 0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn eye(size: impl IntoShape, options: impl IntoOptions) -> Result<Tensor> {
        let sizes = size.integers();
        ensure!(
            matches!(sizes.len(), 1 | 2),
            Argument,
            "eye: give one or two sizes, not {sizes:?}"
        );
        let rows = shape::count("eye", "the number of rows", sizes[0], 0)?;
        let cols = shape::count("eye", "the number of columns", sizes[sizes.len() - 1], 0)?;
        let order = Order::new("eye", options, DType::F32)?;
        let row = order.ramp(rows, DType::I64)?.unsqueeze(1)?;
        order.deliver(&row.eq(order.ramp(cols, DType::I64)?)?)
    }

    /// `value` in `shape`, placed like this tensor.
    pub(crate) fn constant(
        &self,
        value: impl Into<Scalar>,
        dtype: DType,
        shape: &[usize],
    ) -> Tensor {
        let bits = value.into().rounded_to(dtype).lane_bits(dtype);
        let constant =
            Value::source(self.value.engine(), Elementwise::Constant(bits), dtype.to_real(), shape);
        let real = self.with(constant).paired(false);
        if dtype.is_complex() { real.converted(dtype) } else { real }
    }

    /// `0..len` as indices, placed like this tensor.
    pub(crate) fn positions(&self, len: usize) -> Tensor {
        let source = |dtype| Value::source(self.value.engine(), Elementwise::Index, dtype, &[len]);
        let is_short = len <= i32::MAX as usize / 2;
        self.with(if is_short { source(DType::U32).cast(DType::I32) } else { source(DType::I64) })
            .paired(false)
    }

    /// A small table that an op works out from shapes, placed like this tensor.
    pub(crate) fn table<T: Element>(&self, values: Vec<T>) -> Tensor {
        let shape = [values.len()];
        self.with(Value::host(self.value.engine(), Arc::new(Elements(values)), T::DTYPE, &shape))
            .paired(false)
    }

    /// As `table`, of floats in the lane of this tensor.
    pub(crate) fn float_table(&self, values: impl Iterator<Item = f64>) -> Tensor {
        match self.value.dtype() {
            DType::F64 => self.table(values.collect()),
            _ => self.table(values.map(|value| value as f32).collect()),
        }
    }
}

pub(super) fn filled(
    op: &'static str,
    shape: impl IntoShape,
    value: Scalar,
    options: impl IntoOptions,
) -> Result<Tensor> {
    let shape = shape::exact(op, &shape.integers())?;
    let order = Order::new(op, options, value.dtype())?;
    let dtype = order.dtype;
    value.require_fit(op, dtype)?;
    let bits = value.rounded_to(dtype).lane_bits(dtype);
    order.deliver(&order.source(Elementwise::Constant(bits), dtype, &shape))
}
