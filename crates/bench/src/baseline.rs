//! Compares a run with an earlier one.

use crate::workloads::peaks;
use crate::{Results, Row, Timing};

/// Two runs on one machine differ by about this much, even where each one's samples agree.
const NOISE: f64 = 0.05;

/// A row that both runs timed.
pub struct Change<'a> {
    /// The new row.
    pub row: &'a Row,
    /// Its time in the baseline.
    pub old: Timing,
    /// Its time now.
    pub new: Timing,
}

/// Which way a time has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Down, beyond the noise.
    Faster,
    /// Not beyond the noise.
    Same,
    /// Up, beyond the noise.
    Slower,
}

impl Change<'_> {
    /// A change counts if more than `NOISE` lies between the middle halves of the two runs.
    pub fn verdict(&self) -> Verdict {
        let is_above = |upper: Timing, lower: Timing| upper.low > lower.high * (1.0 + NOISE);
        match (is_above(self.new, self.old), is_above(self.old, self.new)) {
            (true, _) => Verdict::Slower,
            (_, true) => Verdict::Faster,
            _ => Verdict::Same,
        }
    }

    /// How many percent longer it takes now.
    pub fn percent(&self) -> f64 {
        100.0 * (self.new.median / self.old.median - 1.0)
    }

    /// Whether it measures the machine, and not the code.
    pub fn is_ceiling(&self) -> bool {
        peaks::is_ceiling(&self.row.name)
    }

    /// Such as `slower, +12.0%`.
    pub fn summary(&self) -> String {
        let word = match self.verdict() {
            Verdict::Faster => "faster",
            Verdict::Same => "within the noise",
            Verdict::Slower => "slower",
        };
        format!("{word}, {:+.1}%", self.percent())
    }
}

impl Results {
    /// The rows that `baseline` timed too, at the same size. If it has only one device, that
    /// stands for any.
    pub fn changes_since(&self, baseline: &Results) -> Vec<Change<'_>> {
        let is_same = |old: &Row, new: &Row| {
            (&old.name, &old.shape) == (&new.name, &new.shape)
                && (old.device == new.device || baseline.devices.len() == 1)
        };
        let changes = self.results.iter().filter_map(|row| {
            let old = baseline.results.iter().find(|old| is_same(old, row))?.seconds?;
            Some(Change { row, old, new: row.seconds? })
        });
        changes.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../fixtures/results-1.json");

    #[test]
    fn stored_results_open_and_are_written_with_every_field_they_had() {
        let results = Results::from_json(STORED).unwrap();
        let stored: serde_json::Value = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_value(&results).unwrap(), stored);

        let refusal = |text: &str| format!("{:#}", Results::from_json(text).unwrap_err());
        assert!(refusal(&STORED.replace(r#""version": 1"#, r#""version": 2"#)).contains("upgrade"));
        assert!(refusal(&STORED.replace(r#""low": "#, r#""low": -"#)).contains("0 < low"));
        assert!(refusal(&STORED[..200]).contains("not JSON"));
        assert!(refusal(r#"{"devices": []}"#).contains("no benchmark's results"));
    }

    #[test]
    fn only_a_change_beyond_both_spreads_counts() {
        let mut old = Results::from_json(STORED).unwrap();
        old.results.truncate(1);
        old.results[0].seconds = Some(Timing { low: 0.9, median: 1.0, high: 1.1, samples: 9 });
        for ([low, median, high], verdict) in [
            ([1.12, 1.13, 1.14], Verdict::Same),
            ([1.0, 1.5, 2.0], Verdict::Same),
            ([1.2, 1.21, 1.22], Verdict::Slower),
            ([0.7, 0.8, 0.85], Verdict::Faster),
        ] {
            let mut new = old.clone();
            new.results[0].seconds = Some(Timing { low, median, high, samples: 9 });
            assert_eq!(new.changes_since(&old)[0].verdict(), verdict, "{median}");
            new.results[0].shape += "0";
            assert!(new.changes_since(&old).is_empty());
        }
    }
}
