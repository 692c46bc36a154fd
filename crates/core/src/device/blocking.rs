//! Waiting without an executor.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::{Result, error};

/// The output of `future`, if it needs no waiting.
pub fn now_or_never<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Waits for `future`. A browser cannot, so there the error names `twin`, the call to use instead.
pub fn block_on<T>(twin: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
    if cfg!(target_family = "wasm") {
        let refusal = || error!(WouldBlock, "a browser cannot wait for the GPU; await `{twin}`");
        now_or_never(future).unwrap_or_else(|| Err(refusal()))
    } else {
        pollster::block_on(future)
    }
}
