//! The options for shaders, from the command line and from a shader's own comments.

use anyhow::{Result, anyhow, ensure};
use clap::{Args as _, Command, FromArgMatches};
use situ::__private::is_in_word;

use super::compare::Tolerance;
use crate::arguments::{not_negative, one_line};

const DEFAULT_SECONDS: f64 = 20.0;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub setup: Setup,
    /// Try each value of an override, a constant or a uniform's field. Several give every combination
    #[arg(long, value_name = "NAME=A,B,...", value_parser = named)]
    pub sweep: Vec<Setting>,
    /// Fill a buffer from a .npy, .npz or safetensors file, or with `zeros` [default: seeded values].
    /// Without a name, the file's tensors fill the buffers of their names
    #[arg(long, value_name = "[NAME=]FILE", value_parser = maybe_named)]
    pub input: Vec<Setting>,
    /// What a buffer must hold after one run [default: what most of the variants agree on]
    #[arg(long, value_name = "[NAME=]FILE", value_parser = maybe_named)]
    pub expect: Vec<Setting>,
    /// The error allowed in each float, as a fraction of its size and of the terms that it comes
    /// from [default: 1e-4; f16: 1e-2]
    #[arg(long, value_name = "FRACTION", value_parser = not_negative)]
    tolerance: Option<f64>,
    /// An error that any float may have besides, for results that should be zero [default: 0]
    #[arg(long, value_name = "ERROR", value_parser = not_negative)]
    absolute_tolerance: Option<f64>,
    /// Compare no outputs, for variants that are meant to differ
    #[arg(long, conflicts_with = "expect")]
    pub unchecked: bool,
    /// Chooses the seeded values [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop a shader that takes longer than this to compile and run [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = not_negative)]
    time_limit: Option<f64>,
}

/// What a shader may also say of itself, in a comment that opens with `situ bench:`.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct Setup {
    /// The entry point. Several are ranked as variants [default: the only one, or `main`]
    #[arg(long, value_name = "NAME")]
    pub entry: Vec<String>,
    /// How many threads to run, rounded up to whole workgroups. Sizes may be sums and products of
    /// the shader's constants, such as N/4,N
    #[arg(long, value_name = "X[,Y[,Z]]")]
    pub threads: Option<String>,
    /// How many workgroups to run
    #[arg(long, value_name = "X[,Y[,Z]]", conflicts_with = "threads")]
    pub groups: Option<String>,
    /// How many numbers an array holds. Without a name, it is for every array that has no length
    #[arg(long, value_name = "[NAME=]COUNT", value_parser = maybe_named)]
    pub length: Vec<Setting>,
    /// Set an override, a constant or a uniform's field. A vector's numbers are parted by commas
    #[arg(long, value_name = "NAME=VALUE", value_parser = named)]
    pub set: Vec<Setting>,
    /// The arithmetic of one run, for its GFLOP/s and its place on the roofline
    #[arg(long, value_name = "COUNT")]
    pub flops: Option<String>,
}

/// `NAME=VALUE`. The name is empty if there was none.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

fn maybe_named(text: &str) -> Result<Setting, &'static str> {
    let is_name = |name: &str| name.trim().chars().all(|c| is_in_word(c) || c == '.');
    let (name, value) =
        text.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or(("", text));
    let setting = Setting { name: name.trim().into(), value: value.trim().into() };
    if setting.value.is_empty() { Err("it has no value") } else { Ok(setting) }
}

fn named(text: &str) -> Result<Setting, &'static str> {
    maybe_named(text).and_then(|x| if x.name.is_empty() { Err("write NAME=VALUE") } else { Ok(x) })
}

/// The value that was last given to any of `names`.
pub fn last<'a>(settings: &'a [Setting], names: &[&str]) -> Option<&'a str> {
    let found = settings.iter().rfind(|setting| names.contains(&setting.name.as_str()));
    found.map(|setting| setting.value.as_str())
}

impl Args {
    pub fn is_unused(&self) -> bool {
        *self == Args::default()
    }

    pub fn tolerance(&self) -> Tolerance {
        Tolerance { relative: self.tolerance, absolute: self.absolute_tolerance.unwrap_or(0.0) }
    }

    pub fn time_limit(&self) -> f64 {
        self.time_limit.unwrap_or(DEFAULT_SECONDS)
    }
}

impl Setup {
    /// The options in the comments of `source`.
    pub fn in_comments(source: &str) -> Result<Setup> {
        let mut words: Vec<String> = Vec::new();
        for (index, line) in source.lines().enumerate() {
            let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
            let comment = line.strip_prefix("//").map(|x| x.trim_start_matches('/'));
            let options = comment.and_then(|text| text.trim_start().strip_prefix("situ bench:"));
            let Some(options) = options else { continue };
            let line = index + 1;
            ensure!(options.trim_start().starts_with("--"), "line {line}: an option opens with --");
            // No shell reads these, so a value runs up to the next option, spaces and all.
            for option in format!(" {options}").split(" --").skip(1) {
                let (flag, value) = option.split_once([' ', '=']).unwrap_or((option, ""));
                words.push(format!("--{flag}={}", value.trim().trim_matches(['"', '\''])));
            }
        }
        let command = Command::new("situ bench").no_binary_name(true).disable_help_flag(true);
        let matches = Setup::augment_args(command).try_get_matches_from(words);
        matches
            .and_then(|matches| Setup::from_arg_matches(&matches))
            .map_err(|error| anyhow!("in its `situ bench:` comment, {}", one_line(&error)))
    }

    /// These options, overruled by `others`.
    pub fn under(mut self, others: &Setup) -> Setup {
        if last(&others.length, &[""]).is_some() {
            self.length.clear();
        }
        let others = others.clone();
        let has_grid = others.threads.is_some() || others.groups.is_some();
        let (threads, groups) =
            if has_grid { (others.threads, others.groups) } else { (self.threads, self.groups) };
        Setup {
            entry: if others.entry.is_empty() { self.entry } else { others.entry },
            threads,
            groups,
            length: [self.length, others.length].concat(),
            set: [self.set, others.set].concat(),
            flops: others.flops.or(self.flops),
        }
    }
}
