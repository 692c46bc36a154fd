//! Holds up the end of the process until the GPUs are quiet.
//!
//! Devices live in statics and are never dropped. A driver tears itself down at exit, and crashes
//! if one of its threads, or one of ours, is still working.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::lock;

/// A hung driver must not hang the exit too.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static BUSY: Mutex<usize> = Mutex::new(0);
static QUIET: Condvar = Condvar::new();

/// While one exists, a driver is at work.
pub struct Busy(());

impl Busy {
    /// Starts to hold up the exit.
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Busy {
        *lock(&BUSY) += 1;
        Busy(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut busy = lock(&BUSY);
        *busy -= 1;
        if *busy == 0 {
            QUIET.notify_all();
        }
    }
}

extern "C" fn wait_until_quiet() {
    drop(QUIET.wait_timeout_while(lock(&BUSY), LONGEST_WAIT, |busy| *busy > 0));
}

/// Arranges the wait. Exit handlers run from the newest, so call this after a driver has loaded.
pub fn wait_at_exit() {
    // A driver may add handlers later still, but the main thread's destructors precede them all.
    struct MainThread;
    impl Drop for MainThread {
        fn drop(&mut self) {
            wait_until_quiet();
        }
    }
    thread_local!(static MAIN_THREAD: MainThread = const { MainThread });
    if cfg!(unix) && std::thread::current().name() == Some("main") {
        let _already_exiting = MAIN_THREAD.try_with(|_| ());
    }
    // Windows stops all other threads before it tears a driver down.
    #[cfg(unix)]
    {
        // SAFETY: this is C's `atexit`, which takes any function and has no preconditions.
        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
        }
        atexit(wait_until_quiet);
    }
}
