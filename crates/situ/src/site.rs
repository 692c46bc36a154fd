//! Where an op runs: beside its committed operands, or else on the default device.

use std::panic::Location;
use std::sync::Arc;

use situ_core::{DType, Engine, Error, LEAN, Result, Value, error};

use crate::{Device, Options, Tensor, default_device, guard, precision};

/// The device of one op, and the commitment of its result.
pub(crate) struct Site {
    op: &'static str,
    caller: &'static Location<'static>,
    pub device: Device,
    pub engine: Arc<Engine>,
    committed: bool,
}

/// The operands of `op`, all on the device where it runs. Complex ones are refused.
#[track_caller]
pub(crate) fn gather<const N: usize>(
    op: &'static str,
    operands: [&Tensor; N],
) -> Result<[Tensor; N]> {
    Ok(gather_optional(op, operands, [])?.0)
}

/// As [`gather`], for an op that takes complex numbers.
#[track_caller]
#[inline]
pub(crate) fn gather_any<const N: usize>(
    op: &'static str,
    operands: [&Tensor; N],
) -> Result<[Tensor; N]> {
    if LEAN {
        return gather(op, operands);
    }
    let (site, mut operands) = (Site::of(op, operands.into_iter())?, operands.map(Tensor::clone));
    operands.iter_mut().try_for_each(|operand| site.bring_any(operand))?;
    Ok(operands)
}

/// As [`gather`], with some operands that may be absent.
#[track_caller]
pub(crate) fn gather_optional<const N: usize, const M: usize>(
    op: &'static str,
    required: [&Tensor; N],
    optional: [Option<&Tensor>; M],
) -> Result<([Tensor; N], [Option<Tensor>; M])> {
    let site = Site::of(op, required.into_iter().chain(optional.into_iter().flatten()))?;
    let (mut required, mut optional) = (required.map(Tensor::clone), optional.map(|x| x.cloned()));
    for operand in required.iter_mut().chain(optional.iter_mut().flatten()) {
        site.bring(operand)?;
    }
    Ok((required, optional))
}

impl Site {
    #[track_caller]
    pub fn of<'a>(
        op: &'static str,
        operands: impl Iterator<Item = &'a Tensor> + Clone,
    ) -> Result<Site> {
        let mut committed = operands.clone().filter(|operand| operand.committed);
        let Some(first) = committed.next() else {
            return Site::on(op, default_device()?, false);
        };
        if committed.any(|other| other.device != first.device) {
            return Err(incompatible(op, &operands.collect::<Vec<_>>()));
        }
        let (device, engine) = (first.device.clone(), first.value.engine().clone());
        Ok(Site { op, caller: Location::caller(), device, engine, committed: true })
    }

    #[track_caller]
    pub fn on(op: &'static str, device: Device, committed: bool) -> Result<Site> {
        Ok(Site { op, caller: Location::caller(), engine: device.engine()?, device, committed })
    }

    /// The device that `options` name, or else the default one.
    #[track_caller]
    pub fn named(op: &'static str, options: &Options) -> Result<Site> {
        match options.target() {
            Some((device, committed)) => Site::on(op, device, committed),
            None => Site::on(op, default_device()?, false),
        }
    }

    /// Whether an op with no committed operand runs on `engine`.
    pub fn is_default(engine: &Arc<Engine>) -> bool {
        default_device().and_then(|device| device.engine()).is_ok_and(|x| Arc::ptr_eq(&x, engine))
    }

    /// Makes `operand` a tensor of this site. An uncommitted one is copied, once per device.
    #[inline]
    pub fn bring(&self, operand: &mut Tensor) -> Result<()> {
        operand.require_real(self.op)?;
        self.bring_any(operand)
    }

    /// As `bring`, for an op that takes complex numbers.
    pub fn bring_any(&self, operand: &mut Tensor) -> Result<()> {
        self.require(operand.dtype())?;
        if !Arc::ptr_eq(operand.value.engine(), &self.engine) {
            if operand.device == self.device && !operand.value.is_on_host() {
                // The device was reopened, so one of the two is from before the loss.
                operand.value.engine().backend().health()?;
                self.engine.backend().health()?;
            }
            operand.value = match operand.value.replica(&self.engine) {
                Some(replica) => replica,
                None => {
                    guard::check(self.op, operand, &self.device, self.caller)?;
                    operand.value.replicate(&self.engine)?
                }
            };
            operand.device = self.device.clone();
        }
        operand.committed = self.committed;
        precision::adjust(self.op, operand);
        Ok(())
    }

    pub fn require(&self, dtype: DType) -> Result<()> {
        self.device.require(self.op, dtype)
    }

    pub fn tensor(&self, value: Value) -> Tensor {
        Tensor::of(value, self.device.clone(), self.committed)
    }
}

fn incompatible(op: &str, operands: &[&Tensor]) -> Error {
    const MOST_LISTED: usize = 8;
    let conflict = match operands {
        [left, right] => format!("left is {} but right is {}", left.summary(), right.summary()),
        _ => {
            // A long list still shows the first operand on each device.
            let is_new = |i: usize| operands[..i].iter().all(|x| x.device != operands[i].device);
            let listed = (0..operands.len()).filter(|&i| i < MOST_LISTED || is_new(i));
            let parts = listed.map(|i| format!("operand {} is {}", i + 1, operands[i].summary()));
            parts.collect::<Vec<_>>().join(", ")
        }
    };
    error!(IncompatibleDevices, "{op}: {conflict}; move one with `.to(device)`")
}
