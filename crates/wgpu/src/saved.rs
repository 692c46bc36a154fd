//! What tuning leaves on disk for later runs: its winners, and the driver's compiled pipelines.
//!
//! The winners are text. A line is a class, a colon, and the fields of a [`Choice`] as numbers.

use std::collections::BTreeMap;

use situ_shaders::{Cache, Choice, Target};

use crate::context::Context;

/// Every program that tunes adds its pipelines. Past this size they would slow every start.
const MAX_PIPELINE_BYTES: usize = 64 << 20;

/// The choice for each class of kernel.
pub type Winners = BTreeMap<String, Choice>;

/// One device's part of the user's cache.
pub struct Saved {
    cache: Cache,
    /// All that the entries hold for: Situ's version, the adapter, its driver and its limits.
    owner: String,
}

impl Saved {
    /// `None` if the cache is turned off.
    pub fn of(context: &Context, target: &Target) -> Option<Saved> {
        let wgpu::AdapterInfo { backend, vendor, device, name, driver, driver_info, .. } =
            context.device.adapter_info();
        let version = env!("CARGO_PKG_VERSION");
        let owner = format!(
            "situ {version}\n{backend} {vendor:x}:{device:x} {name}\n{driver} {driver_info}\n{target:?}"
        );
        Some(Saved { cache: Cache::of_user()?, owner })
    }

    fn recipe(&self, what: &str) -> String {
        format!("{what} 1\n{}", self.owner)
    }

    pub fn winners(&self) -> Winners {
        self.cache.load(&self.recipe("winners")).and_then(parse).unwrap_or_default()
    }

    /// Adds `found` to what is on disk, which another process may have added to meanwhile.
    pub fn add_winners(&self, found: &Winners) {
        let mut winners = self.winners();
        winners.extend(found.clone());
        self.cache.store(&self.recipe("winners"), text(&winners).as_bytes());
    }

    /// Gives the device a cache of pipelines, if its API has one, with what earlier runs saved.
    pub fn restore_pipelines(&self, context: &Context) {
        if !context.device.features().contains(wgpu::Features::PIPELINE_CACHE) {
            return;
        }
        let data = self.cache.load(&self.recipe("pipelines"));
        let descriptor =
            wgpu::PipelineCacheDescriptor { label: None, data: data.as_deref(), fallback: true };
        // SAFETY: the data is what `get_data` gave on this adapter and driver, as its recipe and
        // its checksum show.
        let create = || unsafe { context.device.create_pipeline_cache(&descriptor) };
        if let Ok((cache, check)) = context.checked("a cache of pipelines", create)
            && check.outcome() == Some(&Ok(()))
        {
            _ = context.pipeline_cache.set(cache);
        }
    }

    pub fn save_pipelines(&self, context: &Context) {
        let recipe = self.recipe("pipelines");
        if let Ok(Some(data)) = context.guarded(|| context.pipeline_cache()?.get_data())
            && data.len() <= MAX_PIPELINE_BYTES
            && self.cache.load(&recipe).as_ref() != Some(&data)
        {
            self.cache.store(&recipe, &data);
        }
    }
}

fn text(winners: &Winners) -> String {
    let line = |(class, &Choice { tile, slices, halves, team }): (&String, &Choice)| {
        format!("{class}: {tile} {slices} {} {team}\n", u8::from(halves))
    };
    winners.iter().map(line).collect()
}

fn parse(bytes: Vec<u8>) -> Option<Winners> {
    let winner = |line: &str| {
        let (class, numbers) = line.split_once(": ")?;
        let numbers: Option<Vec<usize>> = numbers.split(' ').map(|x| x.parse().ok()).collect();
        let [tile, slices, halves, team] = numbers?.try_into().ok()?;
        Some((class.to_owned(), Choice { tile, slices, halves: halves != 0, team }))
    };
    String::from_utf8(bytes).ok()?.lines().map(winner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_of_the_winners_reads_and_writes_and_nothing_else_does() {
        let fixture = "matmul f16 64x1024v 1024x64v: 2 8 1 0\nsoftmax f32 4x128: 0 0 0 32\n";
        let winners = parse(fixture.into()).unwrap();
        let choices: Vec<_> = winners.values().copied().collect();
        let product = Choice { tile: 2, slices: 8, halves: true, team: 0 };
        assert_eq!(choices, [product, Choice { team: 32, ..Choice::PLANNER }]);
        assert_eq!(text(&winners), fixture);
        for bad in [&b"sum: 1 2 3"[..], b"sum: 1 2 3 4 5", b"sum: 1 2 3 -4", b"sum", b"\xff"] {
            assert_eq!(parse(bad.to_vec()), None);
        }
    }
}
