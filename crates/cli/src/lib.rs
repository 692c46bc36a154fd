//! The inside of the `situ` command. It is a library only for its tests, and may change at will.

#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod chat;
mod check;
mod classify;
mod devices;
mod embed;
mod generate;
mod picture;
mod run;
mod settings;
mod source;
mod terminal;
mod text;
mod tokenizer;
mod tour;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

pub use crate::source::Source;

/// Situ, a tensor engine for any GPU and the CPU.
///
/// Without a command, it lists the devices, shows how tensors move between them, and times a
/// matrix product on each.
#[derive(Parser)]
#[command(name = "situ", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices, with their limits and dtypes
    Devices(devices::Args),
    /// Check every op on a device against PyTorch's values
    Check(check::Args),
    /// Time the standard workloads, a language model or your own WGSL shaders
    Bench(Box<bench::Args>),
    /// Run an ONNX model, or describe it
    Run(run::Args),
    /// Embed sentences with a BERT model, and compare them
    Embed(embed::Args),
    /// Continue a text with a language model
    Generate(generate::Args),
    /// Talk with a language model
    Chat(chat::Args),
    /// Name what an image shows, with a ResNet
    Classify(classify::Args),
}

fn run(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        None => tour::run(),
        Some(Command::Devices(args)) => devices::run(&args),
        Some(Command::Check(args)) => return check::run(&args),
        Some(Command::Bench(args)) => return bench::run(&args),
        Some(Command::Run(args)) => run::run(&args),
        Some(Command::Embed(args)) => embed::run(&args),
        Some(Command::Generate(args)) => generate::run(&args),
        Some(Command::Chat(args)) => return chat::run(&args),
        Some(Command::Classify(args)) => classify::run(&args),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let result = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) if error.use_stderr() => {
            terminal::report("error", &arguments::one_line(&error));
            return ExitCode::from(2);
        }
        Err(help) => help.print().map(|()| ExitCode::SUCCESS).map_err(Into::into),
    };
    match result {
        Ok(code) => code,
        Err(error) if is_closed_output(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Whether the reader of our output has seen enough, as `head` does. That is not a failure.
fn is_closed_output(error: &anyhow::Error) -> bool {
    // Any other pipe's error has been given a context, and so is not the outermost.
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
