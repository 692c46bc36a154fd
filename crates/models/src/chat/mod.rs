//! A conversation that keeps its cache between turns.

mod reply;
mod template;

use std::sync::Arc;

use situ::Result;
use situ::nn::Sampler;

pub use self::reply::{Ending, Reply};
pub use self::template::Template;
use crate::decoder::{Cache, Canceller};
use crate::{LanguageModel, error};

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
    model: Arc<LanguageModel>,
    cache: Cache,
    /// It starts with the tokens that the cache holds.
    tokens: Vec<u32>,
    canceller: Canceller,
    render: fn(&Template, &[Message]) -> Result<String>,
}

impl Chat {
    /// Takes the memory for `context` tokens, or for as many as the model can see if that is less.
    pub fn new(model: impl Into<Arc<LanguageModel>>, context: usize) -> Result<Chat> {
        Chat::with_renderer(model, context, Template::render)
    }

    /// As [`new`](Chat::new), with `render` in place of [`Template::render`]. A program that calls
    /// only this one leaves the Jinja engine out.
    pub fn with_renderer(
        model: impl Into<Arc<LanguageModel>>,
        context: usize,
        render: fn(&Template, &[Message]) -> Result<String>,
    ) -> Result<Chat> {
        let model = model.into();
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
            render,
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
        let mut messages = self.messages.clone();
        messages.push(Message::new("user", text));
        let (count, prompt) = (messages.len(), self.fit(&mut messages)?);
        let forgotten = count - messages.len();
        messages.push(Message::new("assistant", ""));
        Ok(Reply { forgotten, ..self.start(prompt, Some(messages))? })
    }

    /// Continues plain text, given as tokens, with no template. The messages stay as they are.
    pub fn complete(&mut self, prompt: &[u32]) -> Result<Reply<'_>> {
        self.start(prompt.to_vec(), None)
    }

    /// The last of the new `messages` receives the reply.
    fn start(&mut self, prompt: Vec<u32>, messages: Option<Vec<Message>>) -> Result<Reply<'_>> {
        self.canceller.reset();
        let shared = self.tokens.iter().zip(&prompt).take_while(|(old, new)| old == new).count();
        self.cache.truncate(shared);
        let reused = self.cache.len().min(prompt.len().saturating_sub(1));
        let generation = self.model.decoder.generate(&mut self.cache, &prompt, self.sampler)?;
        let said = messages.and_then(|messages| {
            self.messages = messages;
            self.messages.last_mut().map(|last| &mut last.content)
        });
        let tokenizer = &self.model.tokenizer;
        self.tokens = prompt;
        Ok(Reply {
            generation: generation.cancelled_by(&self.canceller),
            stream: if said.is_some() { tokenizer.stream() } else { tokenizer.sequel() },
            ends: tokenizer.ends(),
            canceller: &self.canceller,
            start: self.tokens.len(),
            tokens: &mut self.tokens,
            most: usize::MAX,
            said,
            ending: None,
            forgotten: 0,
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
        let text =
            (self.render)(self.model.chat_template()?, &messages.map(guard).collect::<Vec<_>>())?;
        tokenizer.encode_with_controls(&text).map(Some)
    }
}

impl LanguageModel {
    /// Its [`template`](LanguageModel::template), or an error that says what to do without one.
    pub fn chat_template(&self) -> Result<&Template> {
        let missing = || {
            error!(
                Unsupported,
                "the model has no chat template; take its instruction-tuned version"
            )
        };
        self.template.as_ref().ok_or_else(missing)
    }
}
