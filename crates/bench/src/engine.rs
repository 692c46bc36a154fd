//! Runs a list of workloads on several engines.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use situ::{Device, DeviceKind};

use crate::timing::contained;
use crate::workloads::peaks;
use crate::{Hardware, Pace, Results, Row, Size, Table, Timer, Workload, race, start};

/// Something that does workloads: Situ on a device, or a peer.
pub trait Engine {
    /// What it is.
    fn hardware(&self) -> Hardware;

    /// Whether it has this workload.
    fn runs(&self, workload: &Workload) -> bool;

    /// Does the workload once, checks the result, and returns the way to time it.
    fn prepare(&mut self, workload: &Workload) -> Result<Timer<'_>>;
}

/// Situ on a device.
pub struct Situ {
    /// Where it runs.
    pub device: Device,
    /// The arguments that make this program call [`start::child`] on the device named after them.
    pub start_arguments: &'static [&'static str],
}

impl Engine for Situ {
    fn hardware(&self) -> Hardware {
        Hardware::of(&self.device)
    }

    fn runs(&self, workload: &Workload) -> bool {
        workload.name != start::WARM || self.device.kind() != DeviceKind::Cpu
    }

    fn prepare(&mut self, workload: &Workload) -> Result<Timer<'_>> {
        // The last workload may have lost the device, and has left its buffers in the pool.
        self.device.reopen()?;
        self.device.empty_cache();
        if !start::is_start(workload) {
            return workload.timer(&self.device);
        }
        let mut command = start::this_program(self.start_arguments)?;
        command.arg(self.device.to_string());
        start::timer(workload, command, start::Prints::Probes)
    }
}

/// Workloads to run.
pub struct Suite(Vec<Workload>);

impl Suite {
    /// The ceilings, and the workloads whose name has one of `filters`, or all if there are none.
    pub fn new(sizes: &[Size], filters: &[String]) -> Result<Suite> {
        let mut workloads = sizes.first().map_or_else(Vec::new, |size| size.ceilings());
        workloads.extend(sizes.iter().flat_map(|size| size.workloads()));
        let names: Vec<&str> = workloads.iter().map(|workload| &*workload.name).collect();
        ensure!(
            names.iter().collect::<HashSet<_>>().len() == names.len(),
            "these sizes have workloads of the same name; run them one at a time"
        );
        for filter in filters {
            ensure!(
                names.iter().any(|name| name.contains(filter)),
                "no workload has {filter:?} in its name; they are {}",
                names.join(" ")
            );
        }
        workloads.retain(|workload| {
            let is_chosen = filters.iter().any(|filter| workload.name.contains(filter));
            is_chosen || filters.is_empty() || peaks::is_ceiling(&workload.name)
        });
        Ok(Suite(workloads))
    }

    /// The ceilings alone.
    pub fn ceilings(size: Size) -> Suite {
        Suite(size.ceilings())
    }

    /// The workloads, in the order in which they run.
    pub fn workloads(&self) -> &[Workload] {
        &self.0
    }

    /// A table that fits the rows of a run on these devices.
    pub fn table(&self, devices: &[Hardware]) -> Table {
        let workloads = self.0.iter().map(|workload| [&*workload.name, &workload.shape, ""]);
        Table::new(workloads.chain(devices.iter().map(|device| ["", "", &device.name])))
    }

    /// Runs everything, whatever fails. `show` gets the results so far and each workload's rows.
    pub fn run(
        &self,
        engines: &mut [Box<dyn Engine>],
        pace: Pace,
        mut show: impl FnMut(&Results, &[Row]) -> Result<()>,
    ) -> Result<Results> {
        let mut results = Results::new(engines.iter().map(|engine| engine.hardware()).collect());
        for workload in &self.0 {
            let entrants = engines.iter_mut().zip(&mut results.devices);
            let (devices, timers): (Vec<_>, Vec<_>) = entrants
                .filter(|(engine, _)| engine.runs(workload))
                .map(|(engine, device)| (device, contained(move || engine.prepare(workload))))
                .unzip();
            let first = results.results.len();
            for (device, outcome) in devices.into_iter().zip(race(timers, pace)) {
                let names = [&*workload.name, &workload.shape, &device.name];
                let row = Row::new(names, workload.work.clone(), outcome);
                let per_second = row.rate().map(|giga| giga * 1e9);
                match workload.kind() {
                    peaks::COPY => device.peak_bytes_per_second = per_second,
                    peaks::FMA => device.peak_flops_per_second = per_second,
                    _ => {}
                }
                results.results.push(row);
            }
            show(&results, &results.results[first..])?;
        }
        Ok(results)
    }
}
