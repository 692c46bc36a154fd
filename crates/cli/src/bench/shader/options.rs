//! The command line's options for shaders.

use situ_shader_bench::{Options, Setting, maybe_named};

use crate::arguments::not_negative;

const DEFAULT_SECONDS: f64 = 20.0;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub options: Options,
    /// Keep the fastest right variant's results in a .npz or safetensors file, or one of them in a
    /// .npy or .png
    #[arg(long, value_name = "[NAME=]FILE", value_parser = maybe_named)]
    pub save: Vec<Setting>,
    /// Only check the shaders, and time none
    #[arg(long, conflicts_with = "baseline")]
    pub untimed: bool,
    /// Run again whenever one of the files is saved, and show what has changed
    #[arg(long, conflicts_with = "fail_above")]
    pub watch: bool,
    /// Stop a shader that takes longer than this to compile and run [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = not_negative)]
    time_limit: Option<f64>,
}

impl Args {
    pub fn is_unused(&self) -> bool {
        *self == Args::default()
    }

    pub fn time_limit(&self) -> f64 {
        self.time_limit.unwrap_or(DEFAULT_SECONDS)
    }
}
