//! What the command lines of several commands share.

use situ::Device;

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

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("it must be a number from 0 up, with no unit")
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
