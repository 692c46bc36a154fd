//! The shaders from the fastest down, and then those that were rejected.

use anyhow::Result;
use situ_bench::{Results, Row, duration, figure, share, spread};

use crate::bench::Lines;
use crate::terminal;

/// Keeps the rows of one shape together, with the shapes in the order in which they came.
pub fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    let shapes: Vec<String> = rows.iter().map(|row| row.shape.clone()).collect();
    let group = |row: &Row| shapes.iter().position(|shape| *shape == row.shape);
    let time = |row: &Row| row.seconds.map_or(f64::INFINITY, |time| time.median);
    rows.sort_by(|a, b| group(a).cmp(&group(b)).then(time(a).total_cmp(&time(b))));
    rows
}

pub fn print(results: &Results, has_expected: bool, out: Lines) -> Result<()> {
    out.devices(&results.devices)?;
    for rows in results.groups().filter(|rows| rows[0].seconds.is_some()) {
        let header = ["", "shader", "device", "median", "spread", "time", "rate", "of ceiling"];
        let mut table = vec![header.map(String::from).to_vec()];
        let best = rows[0].seconds.map_or(0.0, |time| time.median);
        for (index, row) in rows.iter().enumerate() {
            let (Some(time), Some(rate)) = (row.seconds, row.rate()) else { break };
            table.push(vec![
                (index + 1).to_string(),
                row.name.clone(),
                row.device.clone(),
                duration(time.median),
                spread(time),
                format!("{:.2}×", time.median / best),
                format!("{} {}", figure(rate), row.work.unit),
                share(results, row),
            ]);
        }
        let check = match (rows[0].checked, has_expected) {
            (true, true) => "These give the expected values",
            (true, false) => "These agree with each other",
            (false, _) => "Not checked",
        };
        let shape = &rows[0].shape;
        out.say(&if shape.is_empty() { check.into() } else { format!("{check}, with {shape}") })?;
        out.table(&table)?;
        out.say("")?;
    }
    for Row { name, device, error, .. } in &results.results {
        let place = if device.is_empty() { String::new() } else { format!(" on {device}") };
        if let Some(error) = error {
            out.say(&format!("REJECTED {name}{place}: {error}"))?;
        }
    }
    if results.results.iter().any(|row| !row.checked && row.seconds.is_some()) {
        terminal::report("note", "to check a result, add --expect FILE or a second shader");
    }
    Ok(())
}
