//! The table of medians, and the ratios that Situ aims for.

use std::fmt;

use situ_benches::Workload;

use crate::{bare_wgpu, pytorch, start};

pub const HEADER: &str = "workload    engine        median ms        rate            time / peer's";

/// The most that Situ's time on a device may be, as a multiple of its peer's.
const TARGETS: [(&str, &str, f64); 6] = [
    ("matmul1024", "gpu", 1.0 / 2.5),
    ("matmul1024", "cpu", 1.15),
    ("gelu_chain", "cpu", 1.0),
    ("minilm", "cpu", 1.25),
    ("train_step", "cpu", 1.25),
    ("start", "gpu", 10.0),
];

/// One workload's median seconds on each engine.
pub struct Row {
    pub workload: &'static Workload,
    pub medians: Vec<(String, f64)>,
}

impl Row {
    /// The peer of `engine` and the ratio of their times, if that peer ran.
    fn against_peer(&self, (engine, seconds): &(String, f64)) -> Option<(&str, f64)> {
        let peers: &[&str] = match engine.get(..3)? {
            "cpu" => &[pytorch::ENGINE],
            "gpu" => &[bare_wgpu::TEXTBOOK, start::BARE_DEVICE],
            _ => &[],
        };
        let (peer, time) = self.medians.iter().find(|(peer, _)| peers.contains(&peer.as_str()))?;
        Some((peer, seconds / time))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut name, (work, unit)) = (self.workload.name, self.workload.rate);
        for median @ (engine, seconds) in &self.medians {
            let ratio =
                self.against_peer(median).map(|(peer, ratio)| format!("{ratio:7.2} {peer}"));
            let (ms, rate, ratio) = (seconds * 1e3, work / seconds, ratio.unwrap_or_default());
            let line = format!("{name:12}{engine:12}{ms:11.3}{rate:12.2} {unit:9}{ratio}");
            writeln!(f, "{}", line.trim_end())?;
            name = "";
        }
        Ok(())
    }
}

/// A line for each target that this run measured.
pub fn targets(rows: &[Row]) -> String {
    let line = |(name, device, limit): (&str, &str, f64)| {
        let row = rows.iter().find(|row| row.workload.name == name)?;
        let median = row.medians.iter().find(|(engine, _)| engine.starts_with(device))?;
        let (peer, ratio) = row.against_peer(median)?;
        let verdict = if ratio <= limit { "met" } else { "MISSED" };
        let speed = if ratio < 1.0 { format!(" ({:.2}x as fast)", 1.0 / ratio) } else { "".into() };
        Some(format!(
            "{verdict:7} {name} on {device}: {ratio:.2} of the time of {peer}{speed}; \
             the target is {limit:.2}\n"
        ))
    };
    let lines: String = TARGETS.into_iter().filter_map(line).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
