//! What a run measured. Users store it as JSON, so a field may be added but never changed.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use situ::Device;

use crate::Timing;

const FORMAT: &str = "situ-bench";
const VERSION: u64 = 1;

/// Above this many operations to a byte, a rate is given in GFLOP/s and not in GB/s.
const COMPUTE_BOUND: f64 = 4.0;

/// A whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    format: String,
    version: u64,
    /// The release of Situ that ran.
    pub situ: String,
    /// Whether the rows are users' shaders, which are ranked among those of the same shape.
    pub ranked: bool,
    /// What the work ran on.
    pub devices: Vec<Hardware>,
    /// A row for each workload on each device.
    pub results: Vec<Row>,
}

/// A device of Situ's or of a peer's, and its measured ceilings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// What the rows call it.
    pub name: String,
    /// The adapter or processor.
    pub adapter: String,
    /// The driver, or a peer's version.
    pub driver: String,
    /// What a plain copy reads and writes in a second.
    pub peak_bytes_per_second: Option<f64>,
    /// The operations in a second of nothing but f32 multiply-adds.
    pub peak_flops_per_second: Option<f64>,
}

/// One workload on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The workload, or a shader and its variant.
    pub name: String,
    /// Its sizes.
    pub shape: String,
    /// The name of its [`Hardware`].
    pub device: String,
    /// What one run amounts to.
    #[serde(flatten)]
    pub work: Work,
    /// Whether its result was compared with anything.
    pub checked: bool,
    /// A wrong result has no time.
    pub seconds: Option<Timing>,
    /// Why it has none.
    pub error: Option<String>,
    /// What else is known of a shader.
    #[serde(flatten)]
    pub findings: Findings,
}

/// What the bench has found out about a shader. The JSON leaves out what is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// The parts of a pipeline's time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<Pass>,
    /// What may be a bug, and may be meant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Whether it runs wherever WebGPU does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub portable: Option<bool>,
    /// Why it does not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<String>,
    /// A PNG of where its result is wrong.
    #[serde(skip)]
    pub difference: Option<Vec<u8>>,
}

/// One pass of a pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// Its entry point.
    pub name: String,
    /// How often it runs in one run of the pipeline.
    pub dispatches: usize,
    /// The median time of all those together.
    pub seconds: f64,
}

impl Findings {
    /// A pass's part of the time of them all.
    pub fn percent(&self, pass: &Pass) -> f64 {
        let all: f64 = self.passes.iter().map(|pass| pass.seconds).sum();
        100.0 * pass.seconds / all.max(f64::MIN_POSITIVE)
    }
}

impl Pass {
    /// Such as `sort ×55`.
    pub fn label(&self) -> String {
        match self.dispatches {
            1 => self.name.clone(),
            count => format!("{} ×{count}", self.name),
        }
    }
}

/// What one run amounts to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// This over the seconds is a rate in `unit`.
    pub amount: f64,
    /// Such as `GB/s` or `tokens/s`.
    pub unit: String,
    /// The least arithmetic that it needs, if the device's ceilings bound it.
    pub flops: Option<f64>,
    /// The least memory traffic that it needs, likewise.
    pub bytes: Option<f64>,
}

impl Work {
    /// Work with a rate of its own.
    pub fn counting(amount: f64, unit: &str) -> Work {
        Work { amount, unit: unit.into(), flops: None, bytes: None }
    }

    /// Work that is bound by arithmetic or by memory.
    pub fn costing(flops: f64, bytes: f64) -> Work {
        let (amount, unit) =
            if flops > COMPUTE_BOUND * bytes { (flops, "GFLOP/s") } else { (bytes, "GB/s") };
        Work { flops: Some(flops), bytes: Some(bytes), ..Work::counting(amount * 1e-9, unit) }
    }
}

impl Hardware {
    /// One of Situ's devices, whose ceilings are yet to be measured.
    pub fn of(device: &Device) -> Hardware {
        let (adapter, driver) = (device.info().adapter.clone(), device.info().driver.clone());
        Hardware { name: device.to_string(), adapter, driver, ..Hardware::default() }
    }

    /// The adapter and the driver.
    pub fn description(&self) -> String {
        let parts = [self.adapter.as_str(), &self.driver];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }
}

impl Row {
    /// A row with a time or an error.
    pub fn new(names: [&str; 3], work: Work, outcome: Result<Timing>) -> Row {
        let [name, shape, device] = names.map(String::from);
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let (seconds, findings) = (outcome.ok(), Findings::default());
        Row { name, shape, device, work, checked: true, seconds, error, findings }
    }

    /// The work done in a second, in its unit.
    pub fn rate(&self) -> Option<f64> {
        Some(self.work.amount / self.seconds?.median)
    }
}

impl Results {
    /// A run with no rows yet.
    pub fn new(devices: Vec<Hardware>) -> Results {
        let (format, situ) = (FORMAT.into(), env!("CARGO_PKG_VERSION").into());
        Results { format, version: VERSION, situ, ranked: false, devices, results: Vec::new() }
    }

    /// Reads what this or any earlier release wrote.
    pub fn from_json(text: &str) -> Result<Results> {
        const ADVICE: &str = "make it with `situ bench --json > FILE`";
        ensure!(!text.trim().is_empty(), "it is empty; {ADVICE}");
        let value: Value = match serde_json::from_str(text) {
            Ok(value) => value,
            Err(error) => bail!("it is not JSON ({error}); {ADVICE}"),
        };
        ensure!(value["format"] == FORMAT, "it holds no benchmark's results; {ADVICE}");
        if let Some(version) = value["version"].as_u64().filter(|&version| version > VERSION) {
            bail!("its format is version {version}, and this Situ reads up to {VERSION}; upgrade");
        }
        let results: Results = serde_json::from_str(text).context("it is damaged")?;
        for Row { name, seconds, .. } in &results.results {
            let is_sound = |t: Timing| 0.0 < t.low && t.low <= t.median && t.median <= t.high;
            ensure!(
                seconds.is_none_or(is_sound),
                "the times of {name} are not 0 < low ≤ median ≤ high"
            );
        }
        Ok(results)
    }

    /// The runs of rows that did the same work, and so can be compared.
    pub fn groups(&self) -> impl Iterator<Item = &[Row]> {
        self.results.chunk_by(|a, b| a.shape == b.shape && (self.ranked || a.name == b.name))
    }

    /// Whether any workload gave an error or a wrong result.
    pub fn has_failures(&self) -> bool {
        self.results.iter().any(|row| row.error.is_some())
    }

    /// The least time that the device's ceilings allow a row, as a fraction of its time, and the
    /// ceiling that sets it.
    pub fn share_of_ceiling(&self, row: &Row) -> Option<(f64, &'static str)> {
        let device = self.devices.iter().find(|device| device.name == row.device)?;
        let moving = row.work.bytes? / device.peak_bytes_per_second?;
        let computing = match device.peak_flops_per_second {
            Some(peak) => row.work.flops? / peak,
            None if row.work.unit == "GB/s" => 0.0,
            None => return None,
        };
        let ceiling = if computing > moving { "compute" } else { "memory" };
        Some((moving.max(computing) / row.seconds?.median, ceiling))
    }
}
