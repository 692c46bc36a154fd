//! Situ's times on one device, beside its peers'.

use situ_bench::{Hardware, Results, Row, Size, TENFOLD, is_ceiling, start};

pub const TORCH_CPU: &str = "torch:cpu";
pub const TORCH_CUDA: &str = "torch:cuda";
pub const BURN_GPU: &str = "burn:gpu";
pub const ONNX: &str = "onnx:cpu";
/// The name of the peer that uses wgpu alone.
pub const BARE: &str = "bare wgpu";

/// Each kind of Situ's devices, and its peers.
const RIVALS: [(&str, &[&str]); 3] = [
    ("cpu", &[TORCH_CPU, "burn:cpu", "candle:cpu", ONNX]),
    ("gpu", &[BURN_GPU, TORCH_CUDA, BARE]),
    ("cuda", &[TORCH_CUDA]),
];

/// The part of a run that a workload is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Set {
    Standard,
    Awkward,
    Everyday,
    Algebra,
    /// These are in no mean, which the time to import PyTorch would swamp.
    Start,
}

impl Set {
    pub const ALL: [Set; 5] =
        [Set::Standard, Set::Awkward, Set::Everyday, Set::Algebra, Set::Start];

    fn of(name: &str) -> Option<Set> {
        let is_in = |size: Size| size.workloads().iter().any(|x| x.name == name);
        match name {
            _ if is_ceiling(name) || name.ends_with(TENFOLD) => None,
            start::COLD | start::WARM => Some(Set::Start),
            _ if is_in(Size::Awkward) => Some(Set::Awkward),
            _ if is_in(Size::Everyday) => Some(Set::Everyday),
            _ if is_in(Size::Algebra) => Some(Set::Algebra),
            _ => Some(Set::Standard),
        }
    }

    /// What its geometric mean is called, if it has one.
    pub fn mean_name(self) -> Option<&'static str> {
        match self {
            Set::Standard => Some("standard sizes"),
            Set::Awkward => Some("awkward sizes"),
            Set::Everyday => Some("everyday jobs"),
            Set::Algebra => Some("transforms and factorisations"),
            Set::Start => None,
        }
    }
}

/// One of Situ's devices in a run, and the peers that it is compared with.
pub struct Contest<'a> {
    pub(crate) results: &'a Results,
    pub(crate) device: &'a Hardware,
    /// `cpu`, `gpu` or `cuda`.
    pub(crate) kind: &'static str,
    pub(crate) peers: Vec<&'a Hardware>,
}

impl<'a> Contest<'a> {
    /// That of the device with this name, unless it is a peer's.
    pub fn of(results: &'a Results, name: &str) -> Option<Contest<'a>> {
        let find = |name: &str| results.devices.iter().find(|device| device.name == name);
        let (kind, peers) =
            RIVALS.into_iter().find(|(kind, _)| name.split(':').next() == Some(kind))?;
        let peers = peers.iter().filter_map(|peer| find(peer)).collect();
        Some(Contest { results, device: find(name)?, kind, peers })
    }

    pub(crate) fn all(results: &'a Results) -> Vec<Contest<'a>> {
        results.devices.iter().filter_map(|device| Contest::of(results, &device.name)).collect()
    }

    pub(crate) fn row(&self, name: &str, device: &str) -> Option<&'a Row> {
        self.results.results.iter().find(|row| row.name == name && row.device == device)
    }

    /// Situ's rows.
    pub(crate) fn rows(&self, set: Set) -> impl Iterator<Item = &'a Row> {
        let rows = self.results.results.iter().filter(|row| row.device == self.device.name);
        rows.filter(move |row| Set::of(&row.name) == Some(set))
    }

    /// How many times as fast as the peer Situ is on a workload.
    pub(crate) fn speed(&self, name: &str, peer: &str) -> Option<f64> {
        let median = |device: &str| Some(self.row(name, device)?.seconds?.median);
        Some(median(peer)? / median(&self.device.name)?)
    }

    /// The geometric mean of the speeds in a set, and how many there are, if there are several.
    pub(crate) fn mean_speed(&self, set: Set, peer: &str) -> Option<(f64, usize)> {
        let speeds: Vec<f64> =
            self.rows(set).filter_map(|row| self.speed(&row.name, peer)).collect();
        let mean = speeds.iter().map(|speed| speed.ln()).sum::<f64>() / speeds.len() as f64;
        (speeds.len() > 1).then(|| (mean.exp(), speeds.len()))
    }

    /// The speed against each peer, in a few words.
    pub fn speeds(&self, name: &str) -> String {
        let against = |peer: &&Hardware| {
            Some(format!("{:5.2}× {}", self.speed(name, &peer.name)?, peer.name))
        };
        self.peers.iter().filter_map(against).collect::<Vec<_>>().join(", ")
    }
}

/// A run with these medians in seconds. A row whose name has `sum` or `copy` moves a gigabyte.
#[cfg(test)]
pub fn run_of(rows: &[(&str, &str, f64)]) -> Results {
    let mut results = Results::new(Vec::new());
    for &(name, device, median) in rows {
        if results.devices.iter().all(|known| known.name != device) {
            let (name, driver) = (device.into(), device.to_uppercase());
            results.devices.push(Hardware { name, driver, ..Hardware::default() });
        }
        let flops = if name.contains("sum") || name.contains("copy") { 0.0 } else { 1e12 };
        let time = situ_bench::Timing { median, low: median, high: median, samples: 3 };
        let work = situ_bench::Work::costing(flops, 1e9);
        results.results.push(Row::new([name, "", device], work, Ok(time)));
    }
    results
}
