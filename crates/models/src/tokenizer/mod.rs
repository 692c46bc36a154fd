//! From text to tokens and back.

mod gguf;
#[cfg(not(target_family = "wasm"))]
mod json;
mod merging;
mod pattern;
mod spelling;
mod words;

use std::borrow::Cow;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;
use situ::Result;

use crate::error;

/// Goes inside a control token's spelling to keep it text, and is taken out once the real control
/// tokens have been found. It is a noncharacter, which Unicode keeps for such uses.
const GUARD: char = '\u{fdd0}';
/// Control tokens that end a text, though a model's files may not say so.
const ENDS: [&str; 8] = [
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<end_of_turn>",
    "<eos>",
    "</s>",
];

/// A model's tokenizer. Text that spells a control token, such as `<|im_end|>`, stays text.
pub struct Tokenizer {
    encoder: Encoder,
    /// The bytes of each token. A control token has none.
    pieces: Vec<Box<[u8]>>,
    /// Finds the spellings of the control tokens.
    controls: NFA,
    /// Whether encoding puts a space before a text.
    adds_space: bool,
    pub(crate) ends: Vec<u32>,
}

enum Encoder {
    Gguf(Box<gguf::Vocabulary>),
    #[cfg(not(target_family = "wasm"))]
    Json(Box<tokenizers::Tokenizer>),
}

impl Tokenizer {
    /// The tokens of `text`, after the model's start token if it takes one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        match &self.encoder {
            Encoder::Gguf(vocabulary) => Ok(vocabulary.encode(text, false)),
            #[cfg(not(target_family = "wasm"))]
            Encoder::Json(inner) => json::encode(inner, &self.guarded(text), true),
        }
    }

    /// The tokens of a prompt that spells out its control tokens. Any text of a user's in it must
    /// have been [`guarded`](Tokenizer::guarded).
    pub fn encode_with_controls(&self, prompt: &str) -> Result<Vec<u32>> {
        match &self.encoder {
            Encoder::Gguf(vocabulary) => Ok(vocabulary.encode(prompt, true)),
            #[cfg(not(target_family = "wasm"))]
            Encoder::Json(inner) => json::encode(inner, prompt, false),
        }
    }

    /// `text` in a form that [`encode_with_controls`](Tokenizer::encode_with_controls) takes as text.
    pub fn guarded<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let after_first = |start: usize| text.ceil_char_boundary(start + 1);
        let mut places: Vec<_> = self
            .controls
            .try_find_overlapping_iter(text.into())
            .into_iter()
            .flatten()
            .map(|x| after_first(x.start()))
            .collect();
        if places.is_empty() {
            return text.into();
        }
        places.sort_unstable();
        let (mut guarded, mut done) = (String::new(), 0);
        for place in places {
            guarded.push_str(&text[std::mem::replace(&mut done, place)..place]);
            guarded.push(GUARD);
        }
        (guarded + &text[done..]).into()
    }

    /// The text of `tokens` as they would go on from earlier text. Control tokens give nothing.
    pub fn decode(&self, tokens: &[u32]) -> String {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.piece(token)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Decodes a new text one token at a time.
    pub fn stream(&self) -> TextStream<'_> {
        TextStream { tokenizer: self, waiting: Vec::new(), drops_space: self.adds_space }
    }

    /// As [`stream`](Tokenizer::stream), for text that goes on from other text.
    #[cfg(feature = "chat")]
    pub(crate) fn sequel(&self) -> TextStream<'_> {
        TextStream { drops_space: false, ..self.stream() }
    }

    /// The tokens that end a text or a turn.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    fn piece(&self, token: u32) -> &[u8] {
        self.pieces.get(token as usize).map_or(&[], |piece| piece)
    }
}

fn finder<'t>(
    spellings: impl Iterator<Item = &'t str>,
    kind: aho_corasick::MatchKind,
) -> Result<NFA> {
    let built = NFA::builder().prefilter(false).match_kind(kind).build(spellings);
    built.map_err(|cause| error!(Format, "the tokenizer's special tokens cannot be used: {cause}"))
}

/// Gives whole characters, though one may span several tokens.
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The start of a character.
    waiting: Vec<u8>,
    drops_space: bool,
}

impl TextStream<'_> {
    /// The text that `token` completes, which may be none.
    pub fn push(&mut self, token: u32) -> String {
        let mut piece = self.tokenizer.piece(token);
        if !piece.is_empty() && std::mem::take(&mut self.drops_space) {
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
        }
        self.waiting.extend(piece);
        let tail = self.waiting.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_complete = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = self.waiting.len() - if may_complete { tail.len() } else { 0 };
        String::from_utf8_lossy(self.waiting.drain(..whole).as_slice()).into_owned()
    }
}
