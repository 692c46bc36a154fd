//! Finds the copies that placement makes without being asked.

use std::cell::Cell;
use std::io::Write;
use std::panic::Location;

use situ_core::{Result, bail};

use crate::{Device, Tensor};

/// What happens when an op would copy an uncommitted operand to another device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// The copy is made.
    #[default]
    Allow,
    /// The copy is made, and a line on standard error names the call.
    Log,
    /// The op fails with [`ErrorKind::Transfer`](crate::ErrorKind::Transfer).
    Deny,
}

thread_local! {
    static GUARD: Cell<Guard> = const { Cell::new(Guard::Allow) };
}

/// Runs `work` with `guard` in force on this thread. Explicit moves and reads are always allowed.
///
/// ```
/// # use situ::{Guard, prelude::*};
/// # situ::set_default_device("cpu")?;
/// let (x, on_gpu) = (Tensor::new([1, 2])?, Tensor::ones([2], "gpu")?);
/// let refused = situ::with_transfer_guard(Guard::Deny, || &x + &on_gpu);
/// assert_eq!(refused.unwrap_err().kind(), ErrorKind::Transfer);
/// # Ok::<(), Error>(())
/// ```
pub fn with_transfer_guard<T>(guard: Guard, work: impl FnOnce() -> T) -> T {
    struct Restore(Guard);
    impl Drop for Restore {
        fn drop(&mut self) {
            GUARD.set(self.0);
        }
    }
    let _restore = Restore(GUARD.replace(guard));
    work()
}

pub(crate) fn check(op: &str, operand: &Tensor, to: &Device, caller: &Location) -> Result<()> {
    let copy = || format!("implicit copy of {} to {to} at {caller}", operand.summary());
    match GUARD.get() {
        Guard::Allow => {}
        Guard::Log => _ = writeln!(std::io::stderr(), "situ: {op}: {}", copy()),
        Guard::Deny => {
            bail!(Transfer, "{op}: the guard refused an {}; move it with `.to(device)`", copy())
        }
    }
    Ok(())
}
