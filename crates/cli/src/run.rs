//! `situ run`: runs or describes an ONNX model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use situ::{PlaceExt, Profile, Tensor, files};
use situ_onnx::{Dim, Model, Port};

use crate::arguments::DeviceArg;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// The .onnx file
    model: PathBuf,
    /// The model's inputs by name, as .npz or .safetensors [default: describe the model]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Save the outputs by name, as .npz or .safetensors
    #[arg(long, value_name = "FILE", requires = "input")]
    output: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArg,
    /// Time this many runs, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 1, requires = "input")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Show the time that each kernel takes in one more run
    #[arg(long, requires = "input")]
    profile: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

type Named = BTreeMap<String, Tensor>;

pub fn run(args: &Args) -> Result<()> {
    let device = args.device.open()?;
    let (model, load_ms) = timed(|| Model::load(&args.model, &device))?;
    let Some(path) = &args.input else { return describe(&model, args.json) };
    let inputs = files::load(path, &device)?;
    let once = || -> situ::Result<Named> {
        let outputs = model.run(&inputs)?;
        outputs.sync()?;
        Ok(outputs)
    };
    let ((mut outputs, first_ms), mut times) = (timed(once)?, Vec::new());
    for _ in 0..args.repeat {
        // The next run can then have their memory.
        outputs.clear();
        let (latest, ms) = timed(once)?;
        outputs = latest;
        times.push(ms);
    }
    if let Some(path) = &args.output {
        files::save(path, &outputs).context("cannot save the outputs")?;
    }
    times.sort_by(f64::total_cmp);
    let median_ms = times[times.len() / 2].midpoint(times[(times.len() - 1) / 2]);
    let profile =
        args.profile.then(|| device.profile(once)).transpose()?.map(|(_, profile)| profile);

    if args.json {
        let output = |(name, x): (&String, &Tensor)| {
            let dtype = x.dtype().to_string();
            json!({"name": name, "dtype": dtype, "shape": x.shape()})
        };
        return terminal::print_json(&json!({
            "device": device.to_string(),
            "outputs": Vec::from_iter(outputs.iter().map(output)),
            "load_ms": load_ms,
            "first_ms": first_ms,
            "median_ms": median_ms,
            "repeat": args.repeat,
            "kernels": profile.as_ref().map(kernels),
        }));
    }
    let row =
        |(name, x): (&String, &Tensor)| vec![name.clone(), format!("{}{:?}", x.dtype(), x.shape())];
    terminal::print_table(&Vec::from_iter(outputs.iter().map(row)))?;
    say!(
        "On {device}: loaded in {load_ms:.0} ms, first run {first_ms:.1} ms, then {median_ms:.2} ms"
    )?;
    Ok(profile.iter().try_for_each(|profile| say!("\n{profile}"))?)
}

/// What `work` gives, and the milliseconds that it took.
fn timed<T>(work: impl FnOnce() -> situ::Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1e3))
}

fn kernels(profile: &Profile) -> Vec<Value> {
    let row = |row: &situ::ProfileRow| {
        let ms = row.time().as_secs_f64() * 1e3;
        json!({"name": row.name(), "shapes": row.shapes(), "calls": row.calls(), "ms": ms})
    };
    profile.rows().iter().map(row).collect()
}

/// A model that cannot run has been refused by now, with the reasons.
fn describe(model: &Model, as_json: bool) -> Result<()> {
    let device = model.device();
    let weights: usize = model.named_tensors().values().map(|x| x.numel() * x.dtype().size()).sum();
    if as_json {
        let [inputs, outputs] =
            [model.inputs(), model.outputs()].map(|ports| Vec::from_iter(ports.iter().map(port)));
        return terminal::print_json(&json!({
            "device": device.to_string(),
            "inputs": inputs,
            "outputs": outputs,
            "weight_bytes": weights,
        }));
    }
    let rows = |kind: &str, ports: &[Port]| {
        Vec::from_iter(ports.iter().map(|port| vec![kind.to_owned(), port.to_string()]))
    };
    terminal::print_table(
        &[rows("input", model.inputs()), rows("output", model.outputs())].concat(),
    )?;
    Ok(say!("It can run on {device}, with {:.1} MB of weights.", weights as f64 / 1e6)?)
}

fn port(port: &Port) -> Value {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        Dim::Unknown => Value::Null,
    };
    let shape = port.shape.as_ref().map(|dims| Vec::from_iter(dims.iter().map(dim)));
    json!({"name": port.name, "dtype": port.dtype.map(|dtype| dtype.to_string()), "shape": shape})
}
