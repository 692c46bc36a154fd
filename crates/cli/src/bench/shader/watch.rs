//! `--watch`: runs again whenever a file is saved, and says what that changed.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use situ_bench::{Results, Row, duration};

use super::disk::{self, Disk};
use super::{Bench, Round};
use crate::terminal;

const INTERVAL: Duration = Duration::from_millis(100);

/// Runs until it is interrupted, or nothing reads its output. `present` is given each run's results.
pub fn run(mut bench: Bench, present: impl Fn(&Results) -> Result<()>) -> Result<()> {
    let is_piped = bench.paths.iter().any(|path| path == Path::new("-"));
    ensure!(!is_piped, "--watch cannot follow standard input; name a file");
    let mut last: Option<Round> = None;
    loop {
        let disk = Disk::default();
        // A run may fail before it has come to them all.
        bench.paths.iter().for_each(|path| _ = disk.note(path));
        let shown = bench.round(&disk).and_then(|round| {
            let presented = present(&round.results);
            if let Some(last) = &last {
                let rows = round.results.results.iter().map(|row| change(row, &round, last));
                bench.out.say("Since the last run")?;
                bench.out.table(&rows.collect::<Vec<_>>())?;
            }
            last = Some(round);
            presented
        });
        match shown {
            Err(error) if crate::is_closed_output(&error) => return Err(error),
            Err(error) => terminal::report("error", &format!("{error:#}")),
            Ok(()) => {}
        }
        terminal::report("note", "waiting for a file to be saved; Ctrl-C ends it");
        wait(&disk);
        bench.out.say("")?;
    }
}

/// Returns once a file has changed and then stayed as it is, since an editor saves in steps.
fn wait(disk: &Disk) {
    let seen = disk.seen.borrow();
    let stamps = || seen.keys().map(|path| disk::stamp(path)).collect::<Vec<_>>();
    let mut before = stamps();
    loop {
        sleep(INTERVAL);
        let now = stamps();
        if now == before && !seen.values().eq(&now) {
            return;
        }
        before = now;
    }
}

fn change(row: &Row, new: &Round, old: &Round) -> Vec<String> {
    let key = (row.name.clone(), row.device.clone());
    // A variant that no device could run has none.
    let mut rows = old.results.results.iter().filter(|x| x.name == row.name);
    let before =
        rows.find(|x| x.device == row.device || x.device.is_empty() || row.device.is_empty());
    let status = match (before.map(|before| before.error.is_some()), row.error.is_some()) {
        (None, _) => "new",
        (Some(false), true) => "now rejected",
        (Some(true), true) => "still rejected",
        (Some(true), false) => "no longer rejected",
        (Some(false), false) if new.digests.get(&key) == old.digests.get(&key) => {
            "the same results"
        }
        (Some(false), false) => "other results",
    };
    let mut cells = vec![key.0, key.1, status.into()];
    if let Some(time) = new.results.changes_since(&old.results).iter().find(|x| x.row == row) {
        cells.push(format!("{} → {}", duration(time.old.median), duration(time.new.median)));
        cells.push(time.summary());
    }
    cells
}
