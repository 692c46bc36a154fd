//! Results as lines of text, which can be printed as they come.

use crate::{Results, Row, Timing};

/// Columns that are wide enough for a run's names.
pub struct Table {
    widths: [usize; 3],
}

impl Table {
    /// A table for these names, shapes and devices.
    pub fn new<'a>(rows: impl IntoIterator<Item = [&'a str; 3]>) -> Table {
        let widen = |widths: [usize; 3], row: [&str; 3]| {
            [0, 1, 2].map(|column| widths[column].max(row[column].chars().count()))
        };
        Table { widths: rows.into_iter().fold([8, 5, 6], widen) }
    }

    /// The names of the columns.
    pub fn header(&self) -> String {
        let names = self.names(["workload", "shape", "device"]);
        format!("{names}{:>9} {:>7} {:>8} {:9} of ceiling", "median", "spread", "rate", "")
    }

    /// The line of one of the rows of `results`.
    pub fn line(&self, results: &Results, row: &Row) -> String {
        let names = self.names([&row.name, &row.shape, &row.device]);
        let (Some(time), Some(rate)) = (row.seconds, row.rate()) else {
            return format!("{names}FAILED: {}", row.error.as_deref().unwrap_or_default());
        };
        let (median, spread) = (duration(time.median), spread(time));
        let (rate, unit, share) = (figure(rate), &row.work.unit, share(results, row));
        format!("{names}{median:>9} {spread:>7} {rate:>8} {unit:9} {share:12}")
    }

    fn names(&self, names: [&str; 3]) -> String {
        names.iter().zip(self.widths).map(|(name, width)| format!("{name:width$}  ")).collect()
    }
}

/// A row's share of its ceiling, if it has one.
pub fn share(results: &Results, row: &Row) -> String {
    let text = |(share, ceiling): (f64, &str)| format!("{:3.0}% {ceiling}", 100.0 * share);
    results.share_of_ceiling(row).map(text).unwrap_or_default()
}

/// The spread of a time, unless it has only one sample.
pub fn spread(time: Timing) -> String {
    if time.samples > 1 { format!("±{:.1}%", 100.0 * time.spread()) } else { String::new() }
}

/// A number with three significant digits, or all of its whole part.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}

/// Seconds, in a unit that suits them.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", figure(seconds * 1e6)),
        ..1.0 => format!("{} ms", figure(seconds * 1e3)),
        _ => format!("{} s", figure(seconds)),
    }
}
