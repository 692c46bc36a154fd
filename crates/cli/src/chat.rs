//! `situ chat`: a conversation on the terminal, or with the lines of a pipe.

use std::io::{self, BufRead, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use situ::ErrorKind;
use situ_models::{Chat, Ending, LanguageModel, Message};

use crate::arguments::{DeviceArg, SamplingArgs};
use crate::source::language_model;
use crate::{terminal, text};

/// The status of a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;
const LONGEST_LINE: u64 = 1 << 24;

#[derive(clap::Args)]
pub struct Args {
    /// A .gguf file, a model's folder, or its name on the Hugging Face Hub
    #[arg(long, value_name = "MODEL", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Tell the model how to behave
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// How many tokens of the conversation the model remembers
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(16..))]
    context: u32,
    /// Cut each reply off after about this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    #[command(flatten)]
    sampling: SamplingArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let device = args.device.open()?;
    let model = LanguageModel::open(language_model(&args.model)?, &device)?;
    model.chat_template()?;
    let mut chat = Chat::new(model, args.context as usize)?;
    chat.sampler = args.sampling.overrule(chat.sampler, &device);
    chat.messages.extend(args.system.iter().map(|text| Message::new("system", text)));

    let is_replying = Arc::new(AtomicBool::new(false));
    let (canceller, may_cancel) = (chat.canceller(), is_replying.clone());
    let interrupt = move || match may_cancel.swap(false, SeqCst) {
        true => canceller.cancel(),
        false => std::process::exit(INTERRUPTED),
    };
    ctrlc::set_handler(interrupt).context("cannot listen for Ctrl-C")?;
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        terminal::report("note", "Ctrl-C stops a reply, and at the prompt it ends the chat");
    }
    let mut has_refused = false;
    while let Some(line) = next_line(is_typed)? {
        for message in text::lines(&line) {
            is_replying.store(true, SeqCst);
            let answered = answer(&mut chat, message, args.max_tokens.unwrap_or(usize::MAX));
            is_replying.store(false, SeqCst);
            match answered {
                // A message that is too long loses nothing, so the chat goes on.
                Err(error)
                    if error
                        .downcast_ref::<situ::Error>()
                        .is_some_and(|x| x.kind() == ErrorKind::Argument) =>
                {
                    terminal::report("error", &format!("{error:#}"));
                    has_refused = true;
                }
                answered => answered?,
            }
        }
    }
    // A person has seen the error, but a script has only the status.
    Ok(if has_refused && !is_typed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn next_line(is_typed: bool) -> Result<Option<String>> {
    if is_typed {
        eprint!("\n> ");
    }
    let mut line = String::new();
    let read = io::stdin().lock().take(LONGEST_LINE).read_line(&mut line);
    let len = read.context("cannot read a message, which must be UTF-8")?;
    ensure!((len as u64) < LONGEST_LINE, "a message is longer than 16 MiB; shorten it");
    ensure!(!line.contains('\0'), "a message holds zero bytes, so it is not UTF-8 text");
    Ok((len > 0).then_some(line))
}

fn answer(chat: &mut Chat, message: &str, max_tokens: usize) -> Result<()> {
    let mut reply = chat.reply(message)?;
    if let count @ 1.. = reply.forgotten() {
        terminal::report(
            "note",
            &format!("the context is full, so the {count} oldest messages are forgotten"),
        );
    }
    for text in reply.by_ref().take(max_tokens) {
        terminal::stream(&text?)?;
    }
    terminal::stream("\n")?;
    match reply.ending() {
        Some(Ending::ContextFull) => {
            terminal::report("note", "the reply has filled the context; --context gives more")
        }
        Some(Ending::Cancelled) => terminal::report("note", "stopped"),
        _ => {}
    }
    Ok(())
}
