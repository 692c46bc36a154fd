//! A conversation that keeps its cache between turns.

mod template;

use situ::Result;
use situ::nn::Sampler;

pub use self::template::Template;
use crate::decoder::{Cache, Canceller, Generation};
use crate::{LanguageModel, TextStream, error};

/// Old turns are forgotten until a reply has room for this many tokens, or a quarter of the context.
const REPLY_ROOM: usize = 512;
/// No token stands for more bytes, so a longer text can be refused unread.
const LONGEST_TOKEN: usize = 1024;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// The text.
    pub content: String,
}

impl Message {
    /// `content`, as said by `role`.
    pub fn new(role: &str, content: &str) -> Message {
        Message { role: role.into(), content: content.into() }
    }
}

/// Why a [`Reply`] has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model had said all.
    Finished,
    /// The context had no room for more.
    ContextFull,
    /// It was cancelled.
    Cancelled,
}

/// A conversation with a model.
///
/// ```no_run
/// use situ_models::{Chat, LanguageModel};
///
/// let mut chat = Chat::new(LanguageModel::open("model.gguf", "gpu")?, 4096)?;
/// for text in chat.reply("Why is the sky blue?")? {
///     print!("{}", text?);
/// }
/// # Ok::<(), situ::Error>(())
/// ```
pub struct Chat {
    /// What has been said. Change it at will, for example to put a `system` message first: the next
    /// reply reads again only from the first token that differs.
    pub messages: Vec<Message>,
    /// How tokens are drawn. It starts as the model's own way, or else llama.cpp's default.
    pub sampler: Sampler,
    model: LanguageModel,
    cache: Cache,
    /// It starts with the tokens that the cache holds.
    tokens: Vec<u32>,
    canceller: Canceller,
}

impl Chat {
    /// Takes the memory for `context` tokens, or for as many as the model can see if that is less.
    pub fn new(model: LanguageModel, context: usize) -> Result<Chat> {
        template_of(&model)?;
        let usual = Sampler::new().temperature(0.8).top_k(40).top_p(0.95).min_p(0.05);
        let cache = model.decoder.cache(1, context.min(model.decoder.config().context))?;
        let (messages, tokens, canceller) = Default::default();
        Ok(Chat {
            messages,
            sampler: model.sampler.unwrap_or(usual),
            model,
            cache,
            tokens,
            canceller,
        })
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    /// Stops the reply that is being made, from any thread. Dropping the reply does so too.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Adds a user's message, and gives the model's reply piece by piece.
    ///
    /// If the context is nearly full, the oldest turns are forgotten. A message that does not fit
    /// even then is an error, which changes nothing.
    pub fn reply(&mut self, text: &str) -> Result<Reply<'_>> {
        self.canceller.reset();
        let mut messages = self.messages.clone();
        messages.push(Message::new("user", text));
        let (count, prompt) = (messages.len(), self.fit(&mut messages)?);
        let forgotten = count - messages.len();

        let shared = self.tokens.iter().zip(&prompt).take_while(|(old, new)| old == new).count();
        self.cache.truncate(shared);
        let reused = self.cache.len().min(prompt.len().saturating_sub(1));
        let generation = self.model.decoder.generate(&mut self.cache, &prompt, self.sampler)?;
        (self.tokens, self.messages) = (prompt, messages);
        Ok(Reply {
            generation: generation.cancelled_by(&self.canceller),
            stream: self.model.tokenizer.stream(),
            ends: self.model.tokenizer.ends(),
            canceller: &self.canceller,
            tokens: &mut self.tokens,
            said: &mut self.messages.push_mut(Message::new("assistant", "")).content,
            ending: None,
            forgotten,
            reused,
        })
    }

    /// Drops old turns until the rest fit, and gives their prompt.
    fn fit(&self, messages: &mut Vec<Message>) -> Result<Vec<u32>> {
        let capacity = self.cache.capacity();
        let first = messages.iter().take_while(|message| message.role == "system").count();
        let prompt_from =
            |turn: usize| self.prompt(messages[..first].iter().chain(&messages[turn..]));
        let fits =
            |prompt: &Option<Vec<u32>>, most| prompt.as_ref().is_some_and(|x| x.len() <= most);
        let (mut turn, mut prompt) = (first, prompt_from(first)?);
        if !fits(&prompt, capacity - REPLY_ROOM.min(capacity / 4)) {
            // Forgetting means reading everything again, so it makes room for several turns.
            let is_too_early =
                |&turn: &usize| prompt_from(turn).is_ok_and(|x| !fits(&x, capacity / 2));
            let turns: Vec<_> =
                (first..messages.len()).filter(|&i| messages[i].role == "user").collect();
            turn = turns[turns[..turns.len() - 1].partition_point(is_too_early)];
            prompt = prompt_from(turn)?;
        }
        messages.drain(first..turn);
        let count = prompt.as_ref().map_or("too many".into(), |prompt| prompt.len().to_string());
        prompt.filter(|prompt| prompt.len() < capacity).ok_or_else(|| {
            error!(
                Argument,
                "the message does not fit in a context of {capacity} tokens: with the template and any \
                 system text it has {count}; shorten those, or take a larger context"
            )
        })
    }

    /// The tokens of a conversation, unless it is far too long.
    fn prompt<'m>(
        &self,
        messages: impl Iterator<Item = &'m Message> + Clone,
    ) -> Result<Option<Vec<u32>>> {
        let bytes: usize = messages.clone().map(|message| message.content.len()).sum();
        if bytes / LONGEST_TOKEN > self.cache.capacity() {
            return Ok(None);
        }
        let tokenizer = &self.model.tokenizer;
        let guard =
            |x: &Message| Message::new(&tokenizer.guarded(&x.role), &tokenizer.guarded(&x.content));
        let text = template_of(&self.model)?.render(&messages.map(guard).collect::<Vec<_>>())?;
        tokenizer.encode_with_controls(&text).map(Some)
    }
}

fn template_of(model: &LanguageModel) -> Result<&Template> {
    let missing = || {
        error!(Unsupported, "the model has no chat template; take its instruction-tuned version")
    };
    model.template.as_ref().ok_or_else(missing)
}

/// The text of one reply, in whole characters. What has been taken from it joins the conversation.
pub struct Reply<'a> {
    generation: Generation<'a>,
    stream: TextStream<'a>,
    ends: &'a [u32],
    canceller: &'a Canceller,
    tokens: &'a mut Vec<u32>,
    said: &'a mut String,
    ending: Option<Ending>,
    forgotten: usize,
    reused: usize,
}

impl Reply<'_> {
    /// Why it has ended, once it has without an error.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// How many old messages were forgotten to make room for it.
    pub fn forgotten(&self) -> usize {
        self.forgotten
    }

    /// How many tokens of its prompt the cache held already.
    pub fn reused(&self) -> usize {
        self.reused
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        while self.ending.is_none() {
            match self.generation.next() {
                Some(Ok(token)) if self.ends.contains(self.tokens.push_mut(token)) => {
                    self.ending = Some(Ending::Finished);
                }
                Some(Ok(token)) => {
                    let text = self.stream.push(token);
                    if !text.is_empty() {
                        self.said.push_str(&text);
                        return Some(Ok(text));
                    }
                }
                Some(Err(error)) => {
                    // The cache is of no use after a failure, so the next reply reads all again.
                    self.tokens.clear();
                    return Some(Err(error));
                }
                None if self.tokens.is_empty() => break,
                None if self.canceller.is_cancelled() => self.ending = Some(Ending::Cancelled),
                None => self.ending = Some(Ending::ContextFull),
            }
        }
        None
    }
}
