//! The calls of `js/full/language.ts`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Read};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, ready};

use js_sys::{Function, Promise, Uint8Array};
use situ::Device;
use situ::files::Reader;
use situ::nn::Sampler;
use situ_core::error;
use situ_models::{Chat, Ending, LanguageModel, Message, Template};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;

use super::held::{Handle, hold};
use crate::arguments::{Argument, FromJs};
use crate::calls::Call;
use crate::host::{Result, Thrown, host};
use crate::objects::Object;
use crate::options::build;
use crate::results::{ToJs, promise, record};

struct Speaker {
    model: Arc<LanguageModel>,
    /// The model's own way to draw tokens.
    sampler: Sampler,
    /// A reply takes it for as long as it lasts.
    chat: RefCell<Option<Chat>>,
}

pub const CALLS: &[Call] = calls! {
    loadLanguageModel(take: Function, device: Device, context: u64) => promise(load(take, device, context));
    languageFacts(this: Handle<Rc<Speaker>>) => {
        let model = &this.0.borrow().model;
        record(&[
            ("architecture", (&model.decoder.config().architecture).into()),
            ("context", model.decoder.config().context.into()),
            ("canChat", model.template.is_some().into()),
        ])
    };
    encode(this: Handle<Rc<Speaker>>, text: String) => numbers(&this.0.borrow().model.tokenizer.encode(&text)?);
    decode(this: Handle<Rc<Speaker>>, tokens: Tokens) => this.0.borrow().model.tokenizer.decode(&tokens.0);
    // `hear` is given each piece with the new tokens. `pause` promises whether to go on.
    speak(this: Handle<Rc<Speaker>>, prompt: Prompt, options: JsValue, hear: Function, pause: Function) => {
        let speaker = this.0.borrow().clone();
        let options = Argument { call: "generate", name: "options", value: &options };
        let settings = settings(speaker.sampler, options)?;
        promise(async move {
            let mut chat = speaker.chat.take().expect("JavaScript makes replies take turns");
            let ending = pausing(speak(&mut chat, prompt, settings, &hear), &pause).await;
            speaker.chat.replace(Some(chat));
            ending
        })
    };
};

fn numbers(tokens: &[u32]) -> Vec<usize> {
    tokens.iter().map(|&token| token as usize).collect()
}

struct Tokens(Vec<u32>);

impl FromJs for Tokens {
    fn from_js(argument: Argument<'_>) -> Result<Tokens> {
        let ids: Option<_> =
            argument.read::<Vec<u64>>()?.into_iter().map(|id| id.try_into().ok()).collect();
        ids.map(Tokens).ok_or_else(|| argument.expected("an array of the model's tokens"))
    }
}

enum Prompt {
    Tokens(Vec<u32>),
    Messages(Vec<Message>),
}

impl FromJs for Prompt {
    /// A message is an array of its role and its content.
    fn from_js(argument: Argument<'_>) -> Result<Prompt> {
        match argument.read::<Vec<Vec<String>>>() {
            Ok(pairs) if !pairs.is_empty() => {
                Ok(Prompt::Messages(pairs.iter().map(|x| Message::new(&x[0], &x[1])).collect()))
            }
            _ => argument.read().map(|Tokens(tokens)| Prompt::Tokens(tokens)),
        }
    }
}

fn settings(sampler: Sampler, options: Argument<'_>) -> Result<(Sampler, usize)> {
    let count = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    Ok(build!(options, (sampler, usize::MAX), |both| {
        maxTokens(most: u64) => (both.0, count(most)),
        temperature(x: f64) => (both.0.temperature(x), both.1),
        topK(k: u64) => (both.0.top_k(count(k)), both.1),
        topP(p: f64) => (both.0.top_p(p), both.1),
        minP(p: f64) => (both.0.min_p(p), both.1),
        repetitionPenalty(x: f64) => (both.0.repetition_penalty(x), both.1),
        signal(_signal: JsValue) => both,
    }))
}

/// Bytes that have arrived, and lie outside wasm's memory.
struct Outside(Uint8Array, u32);

impl Read for Outside {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = (self.0.length() - self.1).min(target.len() as u32);
        self.0.subarray(self.1, self.1 + count).copy_to(&mut target[..count as usize]);
        self.1 += count;
        Ok(count as usize)
    }
}

async fn answer(function: &Function, argument: JsValue) -> Result<JsValue> {
    let promise: Promise = function.call1(&JsValue::UNDEFINED, &argument)?.unchecked_into();
    Ok(JsFuture::from(promise).await?)
}

/// JavaScript's Jinja is an eighth the size of Rust's.
fn render(template: &Template, messages: &[Message]) -> situ::Result<String> {
    let pairs = messages.iter().map(|x| vec![x.role.clone(), x.content.clone()]);
    let arguments = [template.parts().map(String::from).to_vec()].into_iter().chain(pairs);
    let rendered = arguments.collect::<Vec<_>>().to_js().and_then(|all| Ok(host().render(&all)?));
    rendered.map_err(Thrown::postpone)
}

/// `take` promises so many more bytes of the file.
async fn load(take: Function, device: Device, context: u64) -> Result<Object> {
    let next = async |count: u64| {
        let bytes = answer(&take, (count as f64).into()).await.map_err(Thrown::postpone)?;
        Ok(Outside(bytes.unchecked_into(), 0))
    };
    let file = Reader::from_gguf_async(next, &device).await?;
    let model = Arc::new(LanguageModel::from_gguf(&file, &device)?);
    let chat =
        Chat::with_renderer(model.clone(), context.try_into().unwrap_or(usize::MAX), render)?;
    Ok(hold(Rc::new(Speaker { model, sampler: chat.sampler, chat: RefCell::new(Some(chat)) })))
}

/// Gives why the reply ended, as JavaScript says it.
async fn speak(
    chat: &mut Chat,
    prompt: Prompt,
    (sampler, most): (Sampler, usize),
    hear: &Function,
) -> Result<String> {
    chat.sampler = sampler;
    let reply = match prompt {
        Prompt::Tokens(tokens) => chat.complete(&tokens)?,
        Prompt::Messages(mut messages) => {
            let question = messages.pop().filter(|last| last.role == "user");
            let question = question
                .ok_or_else(|| error!(Argument, "chat: the last message must be the user's"))?;
            chat.messages = messages;
            chat.reply(&question.content)?
        }
    };
    let (mut reply, mut heard) = (reply.at_most(most), 0);
    while reply.ending().is_none() {
        let piece = reply.next_async().await.transpose()?.unwrap_or_default();
        let tokens =
            numbers(&reply.tokens()[std::mem::replace(&mut heard, reply.tokens().len())..]);
        let told = hear.call3(
            &JsValue::UNDEFINED,
            &piece.into(),
            &tokens.to_js()?,
            &reply.forgotten().into(),
        )?;
        JsFuture::from(Promise::resolve(&told)).await?;
    }
    Ok(if reply.ending() == Some(Ending::Finished) { "finished" } else { "length" }.into())
}

/// Awaits `pause` before each step of `work`, and drops that if it says so.
async fn pausing<T>(work: impl Future<Output = T>, pause: &Function) -> Option<T> {
    let (mut work, mut paused) = (pin!(work), None);
    poll_fn(|context| {
        let asking = paused.get_or_insert_with(|| Box::pin(answer(pause, JsValue::UNDEFINED)));
        let goes_on =
            ready!(Pin::as_mut(asking).poll(context)).is_ok_and(|answer| answer.is_truthy());
        paused = None;
        if goes_on { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }
    })
    .await
}
