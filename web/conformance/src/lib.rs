//! The conformance runner and the shader variants, for `js/conformance.ts`.

#![cfg(target_family = "wasm")]

use std::collections::BTreeMap;

use situ::files::Reader;
use situ::{Device, Tensor};
use situ_conformance::{Case, Family, Outcome};
use situ_shaders::{Target, samples};
use wasm_bindgen::prelude::*;

/// Cases, and the device that they run on.
#[wasm_bindgen]
pub struct Corpus {
    device: Device,
    families: Vec<Family>,
}

#[wasm_bindgen]
impl Corpus {
    /// An empty corpus on the device with this name.
    pub async fn on(name: String) -> Result<Corpus, JsError> {
        situ::init().await?;
        let device: Device = name.parse()?;
        device.reopen_async().await?;
        Ok(Corpus { device, families: Vec::new() })
    }

    /// Adds the cases of a family's two files.
    pub fn add(&mut self, lines: &[u8], tensors: Vec<u8>) -> Result<(), JsError> {
        // A family borrows its tensors for good, so each distinct file is kept once.
        static FILES: std::sync::Mutex<Vec<&'static [u8]>> = std::sync::Mutex::new(Vec::new());
        let mut files = FILES.lock()?;
        let kept = files.iter().copied().find(|&file| *file == tensors).unwrap_or_else(|| {
            files.push(tensors.leak());
            files[files.len() - 1]
        });
        self.families.push(Family::new(str::from_utf8(lines)?, Reader::from_bytes(kept)?)?);
        Ok(())
    }

    /// The name of each case.
    pub fn ids(&self) -> Vec<String> {
        self.cases().map(|(_, case)| case.name.clone()).collect()
    }

    /// Runs one case, and gives `passed`, `skipped` or the reason that it failed.
    pub async fn run(&self, index: usize) -> Result<String, JsError> {
        let (family, case) = self.cases().nth(index).ok_or_else(|| JsError::new("no such case"))?;
        Ok(match family.run(case, &self.device).await {
            Outcome::Passed => "passed".into(),
            Outcome::Skipped => "skipped".into(),
            Outcome::Failed(reason) => reason,
        })
    }

    /// The device's name and kind.
    pub fn device(&self) -> String {
        let info = self.device.info();
        format!("{} ({})", self.device, format!("{} {}", info.adapter_type, info.adapter).trim())
    }

    /// The shaders compiled so far.
    pub fn pipelines(&self) -> f64 {
        self.device.stats().pipelines as f64
    }

    fn cases(&self) -> impl Iterator<Item = (&Family, &Case)> {
        self.families.iter().flat_map(|family| family.cases.iter().map(move |case| (family, case)))
    }
}

/// The name and the text of each distinct shader, for every kind of adapter that browsers have.
#[wasm_bindgen]
pub fn shaders() -> Result<Vec<JsValue>, JsError> {
    let least = Target { browser: true, ..Target::WEBGPU };
    let desktop = Target {
        workgroup_threads: 1024,
        workgroup_bytes: 32 << 10,
        bindings: 16,
        binding_bytes: 1 << 30,
        ..least.clone()
    };
    let targets = [
        Target { software: true, ..least.clone() },
        Target { software: true, subgroup_sizes: Some((4, 4)), ..least.clone() },
        Target { subgroup_sizes: Some((32, 32)), ..desktop.clone() },
        Target { subgroup_sizes: Some((4, 128)), ..desktop.clone() },
        desktop,
        least,
    ];
    let mut names = BTreeMap::new();
    for target in &targets {
        for shader in samples(target)? {
            names.insert(shader.source(target), shader.name().to_owned());
        }
    }
    Ok(names.into_iter().map(|(source, name)| vec![name, source].into()).collect())
}

/// What a blocking read on the GPU gives. The npm package has no such call to test.
#[wasm_bindgen]
pub async fn blocking_read() -> Result<String, JsError> {
    situ::init().await?;
    Ok(format!("{:?}", Tensor::ones([4], "gpu")?.exp()?.to_vec::<f32>()))
}

/// The profile of a product on the GPU.
#[wasm_bindgen]
pub async fn profile() -> Result<String, JsError> {
    situ::init().await?;
    let x = Tensor::rand([64, 64], "gpu")?;
    let (_, profile) = x.device().profile_async(async { x.matmul(&x) }).await?;
    Ok(profile.to_string())
}
