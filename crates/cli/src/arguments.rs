//! What the command lines of several commands share.

use std::hash::{BuildHasher, RandomState};

use situ::Device;
use situ::nn::Sampler;
pub use situ_shader_bench::not_negative;

/// The `--device` option of several commands.
#[derive(clap::Args)]
pub struct DeviceArg {
    /// Where to run: cpu, gpu, gpu:1, cuda, ... [default: SITU_DEVICE, else CUDA, else a hardware
    /// GPU, else the CPU]
    #[arg(long, value_name = "D")]
    device: Option<String>,
}

impl DeviceArg {
    /// Makes it the default too, so that no driver is loaded only to choose one.
    pub fn open(&self) -> situ::Result<Device> {
        self.device.iter().try_for_each(situ::set_default_device)?;
        situ::default_device()
    }
}

/// The options that overrule a language model's own way to draw tokens.
#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// Sample at this temperature, or take the likeliest token for 0 [default: the model's, else 0
    /// for generate and 0.8 for chat]
    #[arg(long, value_name = "T", value_parser = not_negative, allow_negative_numbers = true)]
    pub temperature: Option<f64>,
    /// Draw from only this many of the likeliest tokens, or from all for 0
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,
    /// Draw from only the likeliest tokens that have this much probability together
    #[arg(long, value_name = "P", value_parser = share)]
    top_p: Option<f64>,
    /// Draw from only the tokens that have this share of the likeliest's probability
    #[arg(long, value_name = "P", value_parser = share)]
    min_p: Option<f64>,
    /// Make tokens that have appeared less likely, if this is above 1
    #[arg(long, value_name = "X", value_parser = positive)]
    repetition_penalty: Option<f64>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl SamplingArgs {
    /// Also seeds the device.
    pub fn overrule(&self, mut sampler: Sampler, device: &Device) -> Sampler {
        device.set_seed(self.seed.unwrap_or_else(|| RandomState::new().hash_one(0)));
        sampler = self.temperature.map_or(sampler, |x| sampler.temperature(x));
        sampler = self.top_k.map_or(sampler, |x| sampler.top_k(x));
        sampler = self.top_p.map_or(sampler, |x| sampler.top_p(x));
        sampler = self.min_p.map_or(sampler, |x| sampler.min_p(x));
        self.repetition_penalty.map_or(sampler, |x| sampler.repetition_penalty(x))
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|&share| share <= 1.0).ok_or("it must be from 0 to 1")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|&number| number > 0.0).ok_or("it must be above 0")
}

/// Joins clap's message and tips, without its usage text.
pub fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let is_footer = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more");
    let parts =
        text.trim_start_matches("error: ").split("\n\n").take_while(|part| !is_footer(part));
    let parts = parts.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    parts.chain(["see --help".into()]).collect::<Vec<_>>().join("; ")
}
