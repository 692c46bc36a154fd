//! `--baseline`: what has changed since an earlier run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use situ_bench::{Change, Results, Verdict, duration};

use super::Lines;
use crate::{terminal, text};

pub struct Baseline(Results);

impl Baseline {
    pub fn read(path: &Path) -> Result<Baseline> {
        let results = Results::from_json(&text::read(path)?);
        results
            .map(Baseline)
            .with_context(|| format!("cannot use {} as a baseline", path.display()))
    }

    pub fn changes<'a>(&self, results: &'a Results) -> Vec<Change<'a>> {
        results.changes_since(&self.0)
    }

    /// Shows the changes, and fails if there are none to show or one is past the limit.
    pub fn judge(
        &self,
        results: &Results,
        changes: &[Change],
        limit: Option<f64>,
        out: Lines,
    ) -> Result<()> {
        let of_code = || changes.iter().filter(|change| !change.is_ceiling());
        let is_about_ceilings = results.results.len() == changes.len();
        ensure!(
            of_code().next().is_some() || is_about_ceilings,
            "no time of this run has one in the baseline with the same name, shape and device"
        );
        for device in &results.devices {
            if self.0.devices.iter().all(|old| old.description() != device.description()) {
                let note = format!("the baseline did not run on {}", device.description());
                terminal::report("note", &note);
            }
        }

        let moved = changes.iter().filter(|change| change.verdict() != Verdict::Same);
        let describe = |change: &Change| {
            let times =
                format!("{} → {}", duration(change.old.median), duration(change.new.median));
            vec![change.row.name.clone(), change.row.device.clone(), times, change.summary()]
        };
        let rows: Vec<_> = moved.map(describe).collect();
        let count = format!("{} of {} times changed beyond the noise", rows.len(), changes.len());
        let summary = match results.results.len() - changes.len() {
            0 => count,
            others => format!("{count}; {others} more could not be compared"),
        };
        out.say("")?;
        out.say(&format!("Since the baseline, {summary}"))?;
        out.table(&rows)?;
        if out.is_json {
            rows.iter().for_each(|row| terminal::report("changed", &row.join("  ")));
        }

        let Some(limit) = limit else { return Ok(()) };
        let slower = of_code().filter(|x| x.verdict() == Verdict::Slower && x.percent() > limit);
        let names: Vec<_> = slower.map(|x| format!("{} on {}", x.row.name, x.row.device)).collect();
        ensure!(
            names.is_empty(),
            "more than {limit}% slower than the baseline: {}",
            names.join(", ")
        );
        Ok(())
    }
}
