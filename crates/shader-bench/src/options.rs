//! The options for shaders, from a command line and from a shader's own description.

use anyhow::{Result, anyhow, ensure};
use clap::{Command, FromArgMatches};
use situ_core::wgsl::is_in_word;

use crate::compare::Tolerance;

/// What applies to all the shaders of a run.
#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub(crate) setup: Setup,
    /// Try each value of an override, a constant or a uniform's field. Several give every combination
    #[arg(long, value_name = "NAME=A,B,...", value_parser = named)]
    pub(crate) sweep: Vec<Setting>,
    /// Fill a buffer or a texture from a .npy, .npz or safetensors file, a picture, or with `zeros`
    /// [default: seeded values]. Without a name, the file's tensors fill the buffers of their names
    #[arg(long, value_name = "[NAME=]FILE", value_parser = maybe_named)]
    pub(crate) input: Vec<Setting>,
    /// What a buffer or a texture must hold after one run [default: what most of the variants agree on]
    #[arg(long, value_name = "[NAME=]FILE", value_parser = maybe_named)]
    pub expect: Vec<Setting>,
    /// The error allowed in each float, as a fraction of its size and of the terms that it comes
    /// from [default: 1e-4; f16: 1e-2]
    #[arg(long, value_name = "FRACTION", value_parser = not_negative)]
    tolerance: Option<f64>,
    /// An error that any number may have besides, for results that should be zero or are in fixed point [default: 0]
    #[arg(long, value_name = "ERROR", value_parser = not_negative)]
    absolute_tolerance: Option<f64>,
    /// Compare no outputs, for variants that are meant to differ
    #[arg(long, conflicts_with = "expect")]
    pub(crate) unchecked: bool,
    /// Chooses the seeded values [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
}

/// What a shader may also say of itself, in a comment that opens with `situ bench:`.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct Setup {
    /// The entry point. Several are ranked as variants [default: the only one, or `main`]
    #[arg(long, value_name = "NAME")]
    pub entry: Vec<String>,
    /// How many threads to run, rounded up to whole workgroups. Sizes may be sums and products of
    /// the shader's constants, such as N/4,N [default: one for each texel of a texture]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    pub threads: Option<String>,
    /// How many workgroups to run
    #[arg(long, value_name = "X[,Y[,Z]]", conflicts_with = "threads")]
    pub groups: Option<String>,
    /// How many numbers an array holds. Without a name, it is for every array that has no length
    #[arg(long, value_name = "[NAME=]COUNT", value_parser = maybe_named)]
    pub length: Vec<Setting>,
    /// A texture's width, height, and depth or layers [default: the first texture's]
    #[arg(long, value_name = "[NAME=]W,H[,D]", value_parser = maybe_named)]
    pub texture: Vec<Setting>,
    /// A sampled texture's format, such as rgba16float [default: its file's, or rgba8unorm]
    #[arg(long, value_name = "[NAME=]FORMAT", value_parser = maybe_named)]
    pub format: Vec<Setting>,
    /// A sampler's filter, linear or nearest, and its edges, clamp, repeat or mirror [default:
    /// linear,clamp]
    #[arg(long, value_name = "[NAME=]FILTER,EDGES", value_parser = maybe_named)]
    pub sampler: Vec<Setting>,
    /// The least and the greatest of the seeded values of a buffer or a texture
    #[arg(long, value_name = "NAME=LOW,HIGH", value_parser = named)]
    pub range: Vec<Setting>,
    /// Set an override, a constant or a uniform's field. A vector's numbers are parted by commas
    #[arg(long, value_name = "NAME=VALUE", value_parser = named)]
    pub set: Vec<Setting>,
    /// A buffer or a texture to compare [default: those that are written and then not read again]
    #[arg(long, value_name = "NAME")]
    pub result: Vec<String>,
    /// The arithmetic of one run, for its GFLOP/s and its place on the roofline
    #[arg(long, value_name = "COUNT")]
    pub flops: Option<String>,
}

/// `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// It is empty if there was none.
    pub name: String,
    /// It is not empty.
    pub value: String,
}

/// Reads `NAME=VALUE` or `VALUE`.
pub fn maybe_named(text: &str) -> Result<Setting, &'static str> {
    let is_name = |name: &str| name.trim().chars().all(|c| is_in_word(c) || c == '.');
    let (name, value) =
        text.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or(("", text));
    let setting = Setting { name: name.trim().into(), value: value.trim().into() };
    if setting.value.is_empty() { Err("it has no value") } else { Ok(setting) }
}

/// Reads `NAME=VALUE`.
pub fn named(text: &str) -> Result<Setting, &'static str> {
    maybe_named(text).and_then(|x| if x.name.is_empty() { Err("write NAME=VALUE") } else { Ok(x) })
}

/// Reads a finite number from 0 up.
pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("it must be a number from 0 up, with no unit")
}

/// The value that was last given to any of `names`.
pub fn last<'a>(settings: &'a [Setting], names: &[&str]) -> Option<&'a str> {
    let found = settings.iter().rfind(|setting| names.contains(&setting.name.as_str()));
    found.map(|setting| setting.value.as_str())
}

/// The value that was last given to any of `names`, or else without a name.
pub fn last_or_unnamed<'a>(settings: &'a [Setting], names: &[&str]) -> Option<&'a str> {
    last(settings, names).or(last(settings, &[""]))
}

/// Reads options from a line. No shell reads it, so a value runs up to the next option, spaces
/// and all.
pub fn parse<T: clap::Args + FromArgMatches>(line: &str) -> Result<T> {
    let line = format!(" {line}");
    let words = line.split(" --").skip(1).map(|option| {
        let (flag, value) = option.split_once([' ', '=']).unwrap_or((option, ""));
        let value = value.trim().trim_matches(['"', '\'']);
        if value.is_empty() { format!("--{flag}") } else { format!("--{flag}={value}") }
    });
    let command = T::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    let flags: Vec<_> = command.get_arguments().filter_map(|option| option.get_long()).collect();
    let flags = flags.join(", --");
    command.try_get_matches_from(words).and_then(|x| T::from_arg_matches(&x)).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("{cause}; the options here are --{flags}")
    })
}

impl Options {
    /// Reads them from text that no shell has split.
    pub fn parse(text: &str) -> Result<Options> {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(line.is_empty() || line.starts_with("--"), "open each option with --");
        parse(&line)
    }

    pub(crate) fn tolerance(&self) -> Tolerance {
        Tolerance { relative: self.tolerance, absolute: self.absolute_tolerance.unwrap_or(0.0) }
    }
}

impl Setup {
    /// These options, and then the `later` ones.
    pub(crate) fn and(self, later: Setup) -> Setup {
        let has_grid = later.threads.is_some() || later.groups.is_some();
        let (threads, groups) =
            if has_grid { (later.threads, later.groups) } else { (self.threads, self.groups) };
        Setup {
            entry: [self.entry, later.entry].concat(),
            threads,
            groups,
            length: [self.length, later.length].concat(),
            texture: [self.texture, later.texture].concat(),
            format: [self.format, later.format].concat(),
            sampler: [self.sampler, later.sampler].concat(),
            range: [self.range, later.range].concat(),
            set: [self.set, later.set].concat(),
            result: [self.result, later.result].concat(),
            flops: later.flops.or(self.flops),
        }
    }

    /// These options, overruled by `others`.
    pub(crate) fn under(mut self, others: &Setup) -> Setup {
        if last(&others.length, &[""]).is_some() {
            self.length.clear();
        }
        self.entry.retain(|_| others.entry.is_empty());
        self.result.retain(|_| others.result.is_empty());
        self.and(others.clone())
    }

    /// The names of bindings in these options, each with its flag. An empty one stands for all.
    pub(crate) fn bindings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let lists = [
            ("--length", &self.length),
            ("--texture", &self.texture),
            ("--format", &self.format),
            ("--sampler", &self.sampler),
            ("--range", &self.range),
        ];
        let names = lists.into_iter().flat_map(|(flag, x)| x.iter().map(move |x| (flag, &x.name)));
        let names = names.chain(self.result.iter().map(|name| ("--result", name)));
        names.map(|(flag, name)| (flag, name.as_str()))
    }

    /// The arithmetic in these options.
    pub(crate) fn formulas(&self) -> impl Iterator<Item = &String> {
        let settings = [&self.length, &self.texture, &self.range, &self.set].into_iter().flatten();
        let plain = [&self.threads, &self.groups, &self.flops].into_iter().flatten();
        settings.map(|setting| &setting.value).chain(plain)
    }
}
