//! The loop that draws one token after another.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use situ::DeviceKind;
use situ::nn::Sampler;
use situ::prelude::*;

use super::{Cache, Decoder};
use crate::{error, require};

/// Stops a generation from any thread. Clones are the same switch.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Ends the generation before its next token, or its next part of the prompt.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`cancel`](Canceller::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Undoes [`cancel`](Canceller::cancel).
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }
}

/// The tokens that follow a prompt. It ends when the cache is full, or on an error or a cancel.
///
/// On a GPU each step is issued before the token of the last one has come back. So the cache may
/// hold the newest token already.
pub struct Generation<'a> {
    decoder: &'a Decoder,
    cache: &'a mut Cache,
    sampler: Sampler,
    canceller: Canceller,
    /// The tokens to penalise.
    seen: Option<Tensor>,
    stage: Stage,
}

/// A thread that blocks does the CPU's work meanwhile, so that is not the same as awaiting.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    Blocking,
    Async,
}

impl Waiting {
    async fn item<T: situ::Element>(self, x: &Tensor) -> Result<T> {
        match self {
            Waiting::Blocking => x.item(),
            Waiting::Async => x.item_async().await,
        }
    }
}

async fn give_way() {
    let mut is_back = false;
    poll_fn(|context| match std::mem::replace(&mut is_back, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

enum Stage {
    Prompt(Vec<u32>),
    /// This token has been given out, and not yet read by the model.
    After(Tensor),
    /// This token is being computed.
    Ahead(Tensor),
    Ended,
}

impl Decoder {
    /// Reads one sequence's `tokens` after those in `cache`, and gives the logits of the next.
    /// Unlike [`forward`](Decoder::forward), it takes any number in bounded memory.
    pub fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        self.check(tokens, cache)?;
        let (earlier, last) = tokens.split_at((tokens.len() - 1) / self.chunk() * self.chunk());
        for chunk in earlier.chunks(self.chunk()) {
            self.hidden(&self.ids(chunk)?, cache)?.block_until_ready()?;
        }
        self.forward(&self.ids(last)?, cache)
    }

    /// Continues `prompt`, whose first [`cache.len()`](Cache::len) tokens the cache holds already.
    pub fn generate<'a>(
        &'a self,
        cache: &'a mut Cache,
        prompt: &[u32],
        sampler: Sampler,
    ) -> Result<Generation<'a>> {
        cache.truncate(prompt.len().saturating_sub(1));
        let unread = prompt[cache.len()..].to_vec();
        self.check(&unread, cache)?;
        let marks = || {
            let mut marks = vec![false; self.vocabulary()];
            prompt
                .iter()
                .for_each(|&id| marks.get_mut(id as usize).into_iter().for_each(|x| *x = true));
            Tensor::from_vec(marks, [1, self.vocabulary()])?.to(self.device())
        };
        let (seen, canceller) =
            (sampler.penalizes().then(marks).transpose()?, Canceller::default());
        Ok(Generation {
            decoder: self,
            cache,
            sampler,
            canceller,
            seen,
            stage: Stage::Prompt(unread),
        })
    }

    /// A prompt is read this many tokens at a time, which bounds the memory and the wait for a cancel.
    fn chunk(&self) -> usize {
        if self.device().kind() == DeviceKind::Cpu { 96 } else { 256 }
    }

    /// A bad token would be found on the device too, but only once it had spoilt the cache.
    fn check(&self, tokens: &[u32], cache: &Cache) -> Result<()> {
        let (total, room, known) =
            (cache.len() + tokens.len(), cache.capacity(), self.vocabulary());
        require(!tokens.is_empty(), || "the model needs a prompt to continue".into())?;
        require(total <= room, || {
            format!("the prompt has {total} tokens; shorten it to at most {room}")
        })?;
        let stray = tokens.iter().find(|&&id| id as usize >= known);
        stray.map_or(Ok(()), |id| {
            Err(error!(Index, "there is no token {id}; the model has {known}"))
        })
    }

    fn ids(&self, tokens: &[u32]) -> Result<Tensor> {
        let ids: Vec<i64> = tokens.iter().map(|&id| id.into()).collect();
        Tensor::from_vec(ids, [1, tokens.len()])?.to(self.device())
    }
}

impl Generation<'_> {
    /// Lets `canceller` stop it.
    pub fn cancelled_by(self, canceller: &Canceller) -> Self {
        Generation { canceller: canceller.clone(), ..self }
    }

    /// As `next`, without blocking. It lets other tasks run between the parts of a long prompt.
    pub async fn next_async(&mut self) -> Option<Result<u32>> {
        self.advance(Waiting::Async).await.transpose()
    }

    pub(crate) async fn advance(&mut self, waiting: Waiting) -> Result<Option<u32>> {
        let token = match std::mem::replace(&mut self.stage, Stage::Ended) {
            _ if self.canceller.is_cancelled() => return Ok(None),
            Stage::Prompt(tokens) => match self.read_prompt(&tokens, waiting).await? {
                Some(logits) => self.sampler.sample(&logits, self.seen.as_ref())?,
                None => return Ok(None),
            },
            Stage::After(last) if self.has_room() => self.step(&last)?,
            Stage::Ahead(token) => token,
            Stage::After(_) | Stage::Ended => return Ok(None),
        };
        // Sent first, it comes back while the device works on the next.
        let arriving = token.to("cpu")?;
        let stage = match self.decoder.device().kind() != DeviceKind::Cpu && self.has_room() {
            true => Stage::Ahead(self.step(&token).inspect(|next| _ = next.is_ready())?),
            false => Stage::After(token),
        };
        let id: i64 = waiting.item(&arriving).await?;
        self.stage = stage;
        Ok(Some(id as u32))
    }

    async fn read_prompt(&mut self, tokens: &[u32], waiting: Waiting) -> Result<Option<Tensor>> {
        let mut logits = None;
        for chunk in tokens.chunks(self.decoder.chunk()) {
            if logits.is_some() {
                give_way().await;
            }
            if self.canceller.is_cancelled() {
                return Ok(None);
            }
            // Damaged weights would else give one token, again and again.
            let read = logits.insert(self.decoder.read(chunk, self.cache)?);
            // Computed by themselves, they serve both the check and the sampler.
            read.start_computing()?;
            if !waiting.item::<bool>(&read.isfinite()?.all(..)?).await? {
                self.cache.truncate(0);
                return Err(error!(
                    Format,
                    "the model gave values that are not numbers; its weights may be damaged"
                ));
            }
        }
        Ok(logits)
    }

    fn has_room(&self) -> bool {
        self.cache.len() < self.cache.capacity()
    }

    fn step(&mut self, last: &Tensor) -> Result<Tensor> {
        let last = last.unsqueeze(1)?;
        if let Some(seen) = &mut self.seen {
            *seen = seen.scatter(1, &last, true)?;
        }
        self.sampler.sample(&self.decoder.forward(&last, self.cache)?, self.seen.as_ref())
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        pollster::block_on(self.advance(Waiting::Blocking)).transpose()
    }
}
