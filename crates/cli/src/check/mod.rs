//! `situ check`: runs the op corpus, or ONNX's tests, on the user's own device.

mod onnx;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use situ::Device;
use situ::files::Reader;
use situ_bench::Hardware;
use situ_conformance::{Family, Outcome, Tally};

use crate::arguments::DeviceArg;
use crate::terminal::{self, say};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArg,
    /// Run the NAME.jsonl and NAME.safetensors pairs in this folder [default: the built-in corpus]
    #[arg(long, value_name = "FOLDER")]
    cases: Option<PathBuf>,
    /// Run the ONNX tests in this folder, each a NAME/model.onnx with a NAME/test_data_set_0
    #[arg(long, value_name = "FOLDER", conflicts_with = "cases")]
    onnx: Option<PathBuf>,
    /// Run only the cases whose name has this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run only part K of N, so that N processes can compile shaders side by side
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
}

/// Neighbouring cases share shaders, so they are dealt to the shards in runs of up to this many.
const RUN: usize = 32;

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let parts = text.split_once('/').and_then(|(k, n)| Some((k.parse().ok()?, n.parse().ok()?)));
    parts.filter(|&(k, n)| (1..=n).contains(&k)).ok_or("write K/N, with K from 1 to N")
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let device = args.device.open()?;
    if let Some(folder) = &args.onnx {
        return check(args, &device, onnx::find(folder)?, "test_matmul", |test| {
            onnx::run(test, &device)
        });
    }
    let families = args.cases.as_deref().map_or_else(|| Ok(Family::built_in()?), read_folder)?;
    ensure!(families.iter().any(|family| !family.cases.is_empty()), "the .jsonl files are empty");
    let cases = families.iter().flat_map(|family| {
        family.cases.iter().map(move |case| (case.name.clone(), (family, case)))
    });
    check(args, &device, cases.collect(), "matmul/", |(family, case)| {
        (pollster::block_on(family.run(case, &device)), None)
    })
}

/// Runs those of the named `cases` that `args` choose. `run` may say why it skipped one.
fn check<T>(
    args: &Args,
    device: &Device,
    mut cases: Vec<(String, T)>,
    example: &str,
    run: impl Fn(&T) -> (Outcome, Option<String>),
) -> Result<ExitCode> {
    let filter = args.filter.as_deref().unwrap_or("");
    cases.retain(|(name, _)| name.contains(filter));
    ensure!(
        !cases.is_empty(),
        "no case has {filter:?} in its name; names start with an op, as in {example:?}"
    );
    let (part, parts) = args.shard.unwrap_or((1, 1));
    let runs = cases.chunks((cases.len() / parts).clamp(1, RUN)).skip(part - 1).step_by(parts);
    let cases: Vec<_> = runs.flatten().collect();

    let hardware = Hardware::of(device).description();
    let place = terminal::escape(&format!("{device} ({hardware})"), &[]);
    say!("Checking {} cases on {place}", cases.len())?;

    let (bar, mut tally) = (terminal::progress("checking", cases.len()), Tally::default());
    for (name, case) in cases {
        let (outcome, reason) = run(case);
        if let Some(reason) = reason {
            bar.suspend(|| {
                say!("{}", terminal::escape(&format!("skipped {name}: {reason}"), &[]))
            })?;
        }
        if let Outcome::Failed(why) = &outcome {
            let [name, why] = [name, why].map(|text| terminal::escape(text, &[]));
            bar.suspend(|| say!("FAILED {name} on {place}: {why}"))?;
            // A case that lost the device should not fail all the others.
            device.reopen()?;
        }
        tally.add(&outcome);
        bar.inc(1);
    }
    bar.finish_and_clear();
    say!("{tally}")?;
    Ok(if tally.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_folder(folder: &Path) -> Result<Vec<Family>> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>();
    let mut paths =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    // macOS leaves a hidden `._NAME.jsonl` beside each file that it copies.
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    paths.retain(|path| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl")) && !is_hidden(path)
    });
    paths.sort();
    ensure!(!paths.is_empty(), "{} has no .jsonl files of cases", folder.display());
    let read = |path: &PathBuf| {
        let (lines, tensors) =
            (text::read(path)?, Reader::open(path.with_extension("safetensors"))?);
        Family::new(&lines, tensors).with_context(|| path.display().to_string())
    };
    paths.iter().map(read).collect()
}
