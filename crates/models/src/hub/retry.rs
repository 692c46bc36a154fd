//! Tries again after a failure that may pass.

use std::thread;
use std::time::Duration;

use anyhow::{Error, Result};

use super::Event;
use super::repo::Listener;

/// Each later wait is twice the last, unless the server names one.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub enum Failure {
    /// Another try would end the same way.
    Final(Error),
    /// It may pass, perhaps after the wait that the server asks for.
    Passing(Error, Option<Duration>),
    /// The try got further than any before it, and so does not count.
    Interrupted,
}

impl Failure {
    pub fn passing(error: Error) -> Failure {
        Failure::Passing(error, None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Final(error)
    }
}

/// Calls `attempt` until it succeeds, or has failed `tries` times in a row.
pub fn retry<T>(
    tries: u32,
    listener: &Listener,
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    let mut failures = 0;
    loop {
        let (error, wait) = match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Interrupted) => {
                failures = 0;
                continue;
            }
            Err(Failure::Passing(error, wait)) => (error, wait),
        };
        let wait = wait.unwrap_or(FIRST_WAIT * (1 << failures));
        let seconds = wait.as_secs_f64().ceil();
        failures += 1;
        if wait > LONGEST_WAIT {
            return Err(error.context(format!("try again in {seconds} seconds")));
        } else if failures == tries {
            return Err(error.context(format!("{tries} tries failed")));
        }
        listener(Event::Retrying(&format!("{error:#}; trying again in {seconds} s")));
        thread::sleep(wait);
    }
}
