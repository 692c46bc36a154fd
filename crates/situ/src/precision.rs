//! Mixed precision: which ops round their operands to a half type, and which widen them.

use std::cell::{Cell, RefCell};

use situ_core::{DType, LEAN, Layout, Origin, Result, ensure, is_recording};

use crate::list_map::ListMap;
use crate::{Tensor, replay};

thread_local! {
    static HALF: Cell<Option<DType>> = const { Cell::new(None) };
    /// By storage, the latest view of each leaf that was rounded, and what it was rounded to.
    static ROUNDED: RefCell<ListMap<u64, (Layout, Tensor)>> = RefCell::default();
}

/// Runs `work` in mixed precision on this thread. `dtype` is f16 or bf16, or f32 to turn it off.
///
/// | Ops | Their operands |
/// |---|---|
/// | `matmul`, `linear`, `einsum`, `tensordot`, `attention` and the convolutions | f32 and halves become `dtype`. |
/// | The losses, `softmax`, `softmin`, `log_softmax`, `layer_norm`, `rms_norm`, `group_norm`, `sum`, `prod`, `cumsum`, `cumprod`, `dot`, `vecdot`, `cross`, `scatter_add`, `exp`, `log`, `pow`, `lstm`, `gru`, `prelu` and `grid_sample` | Halves become f32. |
/// | All others | Stay as they are. |
///
/// Parameters stay f32, and so do their gradients. With f16, give the optimizer a
/// [`LossScaler`](crate::optim::LossScaler).
///
/// ```
/// # use situ::{nn::Linear, prelude::*};
/// let (model, x) = (Linear::new(4, 2, ())?, Tensor::ones([3, 4], ())?);
/// let loss = situ::autocast(DType::BF16, || {
///     let y = model.forward(&x)?;
///     assert_eq!(y.dtype(), DType::BF16);
///     y.mse_loss(&Tensor::zeros([3, 2], ())?, ())
/// })?;
/// assert_eq!(loss.backward()?.get(&model.weight)?.dtype(), DType::F32);
/// # Ok::<(), Error>(())
/// ```
pub fn autocast<T>(dtype: DType, work: impl FnOnce() -> Result<T>) -> Result<T> {
    ensure!(
        is_half(dtype) || dtype == DType::F32,
        DType,
        "autocast: it takes f16 or bf16, or f32 to turn it off, but not {dtype}"
    );
    with(Some(dtype).filter(|&dtype| is_half(dtype)), work)
}

/// The half type in force on this thread.
pub(crate) fn current() -> Option<DType> {
    if LEAN { None } else { HALF.get() }
}

/// Runs `work` with `half` in force.
pub(crate) fn with<T>(half: Option<DType>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<DType>, ListMap<u64, (Layout, Tensor)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HALF.set(self.0);
            ROUNDED.set(std::mem::take(&mut self.1));
        }
    }
    if LEAN || half.or(current()).is_none() {
        return work();
    }
    let _restore = Restore(HALF.replace(half), ROUNDED.take());
    work()
}

/// Runs `work` without mixed precision, as the steps of a composite op or of a rule must be.
pub(crate) fn exact<T>(work: impl FnOnce() -> T) -> T {
    with(None, work)
}

/// Lets go of the rounded leaves, which a training loop is about to replace.
pub(crate) fn forget_leaves() {
    if current().is_some() {
        ROUNDED.take();
    }
}

/// Gives `operand` the dtype that `op` takes it in.
#[inline]
pub(crate) fn adjust(op: &str, operand: &mut Tensor) {
    let Some(half) = current() else { return };
    let dtype = operand.dtype();
    if is_product(op) && dtype != half && (is_half(dtype) || dtype == DType::F32) {
        *operand = rounded(operand, half);
    } else if is_half(dtype) && needs_range(op) {
        *operand = operand.widened();
    }
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

fn is_product(op: &str) -> bool {
    matches!(op, "matmul" | "einsum" | "tensordot" | "attention")
        || matches!(op, "linear" | "joint_linear" | "gated_linear")
        || op.starts_with("conv")
}

/// Whether the op would often overflow a half or lose digits that matter, or takes one dtype for
/// operands of which some are usually f32.
fn needs_range(op: &str) -> bool {
    matches!(op, "softmax" | "softmin" | "log_softmax" | "layer_norm" | "rms_norm" | "group_norm")
        || matches!(op, "sum" | "prod" | "cumsum" | "cumprod" | "dot" | "exp" | "log" | "pow")
        || matches!(op, "lstm" | "gru" | "prelu" | "grid_sample" | "kl_div")
        || matches!(op, "cross" | "vecdot" | "scatter_add")
        || op.ends_with("_loss")
        || op.contains("cross_entropy")
}

/// A leaf is rounded once, or a loop would save a copy of its weights for each turn.
fn rounded(operand: &Tensor, half: DType) -> Tensor {
    let is_leaf = operand.value.tape().is_some_and(|x| matches!(x.origin(), Origin::Leaf { .. }));
    if !is_leaf || !is_recording() || replay::is_recording() {
        return operand.converted(half);
    }
    let (storage, layout) = operand.identity();
    let known = ROUNDED.with_borrow_mut(|all| all.remove(storage)).filter(|x| x.0 == layout);
    let (layout, copy) = known.unwrap_or_else(|| (layout, operand.detach().converted(half)));
    let value = copy.value.clone();
    ROUNDED.with_borrow_mut(|all| all.insert(storage, (layout, copy)));
    operand.with(value).with_rule(&[operand], |_, g| Ok(vec![g.clone()]))
}
