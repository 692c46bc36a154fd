//! The shaders from the fastest down, and then those that were rejected.

use std::collections::BTreeSet;

use anyhow::Result;
use situ_bench::{Pass, Results, Row, duration, figure, share, spread};

use crate::bench::Lines;
use crate::terminal;

/// Keeps the rows of one shape together, with the shapes in the order in which they came.
pub fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    let shapes: Vec<String> = rows.iter().map(|row| row.shape.clone()).collect();
    let group = |row: &Row| shapes.iter().position(|shape| *shape == row.shape);
    let time = |row: &Row| match row.error {
        Some(_) => f64::INFINITY,
        None => row.seconds.map_or(0.0, |time| time.median),
    };
    rows.sort_by(|a, b| group(a).cmp(&group(b)).then(time(a).total_cmp(&time(b))));
    rows
}

pub fn print(results: &Results, has_expected: bool, out: Lines) -> Result<()> {
    out.devices(&results.devices)?;
    for rows in results.groups().filter(|rows| rows[0].error.is_none()) {
        let check = match (rows[0].checked, has_expected) {
            (true, true) => "These give the expected values",
            (true, false) => "These agree with each other",
            (false, _) => "Not checked",
        };
        let shape = &rows[0].shape;
        out.say(&if shape.is_empty() { check.into() } else { format!("{check}, with {shape}") })?;
        out.table(&table(results, rows))?;
        out.say("")?;
    }
    let mut named = BTreeSet::new();
    for Row { name, device, error, findings, .. } in &results.results {
        let place = if device.is_empty() { String::new() } else { format!(" on {device}") };
        if let Some(error) = error {
            out.say(&format!("REJECTED {name}{place}: {error}"))?;
        }
        for warning in &findings.warnings {
            out.say(&format!("WARNING {name}{place}: {warning}"))?;
        }
        if !findings.obstacles.is_empty() && named.insert(name) {
            out.say(&format!("NOT PORTABLE {name}: {}", findings.obstacles.join("; ")))?;
        }
    }
    if results.results.iter().any(|row| !row.checked && row.error.is_none()) {
        terminal::report("note", "to check a result, add --expect FILE or a second shader");
    }
    Ok(())
}

/// The rows of one shape that were not rejected, each with its passes below it.
fn table(results: &Results, rows: &[Row]) -> Vec<Vec<String>> {
    let header =
        ["", "shader", "device", "portable", "median", "spread", "time", "rate", "of ceiling"];
    let best = rows[0].seconds.map(|time| time.median);
    let mut table =
        vec![header[..if best.is_some() { 9 } else { 4 }].iter().map(|x| x.to_string()).collect()];
    for (index, row) in rows.iter().filter(|row| row.error.is_none()).enumerate() {
        let rank = best.map(|_| (index + 1).to_string()).unwrap_or_default();
        let portable = if row.findings.obstacles.is_empty() { "yes" } else { "no" };
        let cells =
            table.push_mut(vec![rank, row.name.clone(), row.device.clone(), portable.into()]);
        let (Some(time), Some(rate), Some(best)) = (row.seconds, row.rate(), best) else {
            continue;
        };
        cells.extend([
            duration(time.median),
            spread(time),
            format!("{:.2}×", time.median / best),
            format!("{} {}", figure(rate), row.work.unit),
            share(results, row),
        ]);
        for pass @ Pass { seconds, .. } in &row.findings.passes {
            let (name, part) = (format!("  {}", pass.label()), row.findings.percent(pass));
            let cells = ["", &name, "", "", &duration(*seconds), "", &format!("{part:.0}%")];
            table.push(cells.map(String::from).into());
        }
    }
    table
}
