//! The shader bench, for the playground's `shaders/worker.ts`.

#![cfg(target_family = "wasm")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use situ::files::Reader;
use situ::{DType, Tensor};
use situ_shader_bench::{Contest, DataFile, Files, Gpu, Options, Verdict};
use situ_wgpu::Limits;
use wasm_bindgen::prelude::*;

/// How many turns each variant has, and about how many seconds one lasts.
const PACE: (usize, f64) = (7, 0.05);
/// The most runs in a turn. A browser's clock is coarse, and their mean is finer.
const MAX_RUNS: f64 = 64.0;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn milliseconds() -> f64;
}

/// Files by name. It lives as long as the worker, which makes one run.
#[wasm_bindgen]
#[derive(Default)]
pub struct Bench {
    /// The bytes of each, and the width and the height of those that are pictures.
    files: BTreeMap<PathBuf, (&'static [u8], Option<[usize; 2]>)>,
}

#[wasm_bindgen]
impl Bench {
    /// One with no files.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Bench {
        Bench::default()
    }

    /// Adds a shader, a description or a file of tensors.
    pub fn add(&mut self, name: String, bytes: Vec<u8>) {
        self.files.insert(name.into(), (bytes.leak(), None));
    }

    /// Adds a picture that the browser has decoded.
    #[wasm_bindgen(js_name = addPicture)]
    pub fn add_picture(&mut self, name: String, width: usize, height: usize, rgba: Vec<u8>) {
        self.files.insert(name.into(), (rgba.leak(), Some([width, height])));
    }

    /// Checks and times the files with these names, and gives the JSON of a `Report`.
    pub async fn rank(self, names: Vec<String>, options: String) -> Result<String, JsError> {
        let paths: Vec<PathBuf> = names.into_iter().map(Into::into).collect();
        let report = self.report(&paths, &options).await;
        report.map(|report| report.to_string()).map_err(|error| JsError::new(&format!("{error:#}")))
    }
}

impl Bench {
    fn file(&self, path: &Path) -> Result<(&'static [u8], Option<[usize; 2]>)> {
        let file = self.files.get(path).copied();
        file.with_context(|| format!("there is no file {}; add it under Files", path.display()))
    }

    async fn report(&self, paths: &[PathBuf], options: &str) -> Result<Value> {
        let options = Options::parse(options).context("Options")?;
        let found = situ_wgpu::discover().await;
        let adapter = found.adapters.first().context(found.why_none.unwrap_or_default())?;
        let gpu = Gpu::open("the GPU", adapter, Limits::Adapter, || milliseconds() / 1e3).await?;
        // A module's memory holds each buffer a few times.
        let contest = Contest::new(paths, &options, self, gpu.max_bytes().min(1 << 28))?;
        let mut verdicts = contest.check(&[&gpu], &|| ()).await;

        let mut samples = vec![Vec::new(); verdicts.len()];
        let mut runs = vec![1; verdicts.len()];
        // The first round only finds how many runs fill a turn.
        for round in 0..=PACE.0 {
            for (index, verdict) in
                verdicts.iter_mut().enumerate().filter(|x| x.1.rejection.is_none())
            {
                let start = milliseconds();
                match gpu.time(&verdict.plan.launch, runs[index]).await {
                    Ok(passes) if round > 0 => samples[index].push(passes),
                    Ok(_) => {
                        runs[index] =
                            (1e3 * PACE.1 / (milliseconds() - start)).clamp(1.0, MAX_RUNS) as usize
                    }
                    Err(error) => verdict.rejection = Some(error.into()),
                }
            }
        }
        let refused = contest.refused.iter().map(|(name, error)| {
            json!({ "name": name, "shape": "", "error": format!("{error:#}"), "warnings": [] })
        });
        let rows = verdicts.iter().zip(samples).map(|(verdict, samples)| row(verdict, samples));
        Ok(json!({ "rows": rows.chain(refused).collect::<Vec<_>>(), "notes": contest.notes() }))
    }
}

/// Each of the `samples` has the seconds of every pass. The median one is shown.
fn row(verdict: &Verdict, mut samples: Vec<Vec<f64>>) -> Value {
    let Verdict { name, shape, plan, is_checked, rejection, warnings, .. } = verdict;
    samples.sort_by(|a, b| a.iter().sum::<f64>().total_cmp(&b.iter().sum()));
    let median = samples.get(samples.len() / 2).filter(|_| rejection.is_none());
    let passes = plan.passes().into_iter().zip(median.into_iter().flatten());
    let pass = |((name, dispatches), seconds)| json!({ "name": name, "dispatches": dispatches, "seconds": seconds });
    let picture = rejection.as_ref().and_then(|rejection| rejection.difference.as_ref());
    json!({
        "name": name,
        "shape": shape,
        "checked": is_checked,
        "seconds": median.map(|passes| passes.iter().sum::<f64>()),
        "passes": passes.map(pass).collect::<Vec<_>>(),
        "error": rejection.as_ref().map(|rejection| &rejection.reason),
        "difference": picture.map(|x| json!({ "width": x.width, "height": x.height, "rgb": x.rgb })),
        "warnings": warnings,
        "obstacles": plan.obstacles,
    })
}

impl Files for Bench {
    fn text(&self, path: &Path) -> Result<String> {
        let text = str::from_utf8(self.file(path)?.0).ok();
        let text = text.with_context(|| format!("{} is not UTF-8; save it so", path.display()))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    fn data(&self, path: &Path) -> Result<DataFile> {
        Ok(match self.file(path)? {
            (rgba, Some([width, height])) => {
                DataFile::Picture(Tensor::from_bytes(rgba, DType::U8, [height, width, 4], "cpu")?)
            }
            (bytes, None) => DataFile::Tensors(Box::new(Reader::from_bytes(bytes)?)),
        })
    }
}
