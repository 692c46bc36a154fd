//! The tokenizer in a GGUF file's metadata. It gives llama.cpp's tokens.

use aho_corasick::MatchKind;
use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use situ::Result;
use situ::files::Reader;

use super::merging::merged;
use super::spelling::{SPACE, byte_level, byte_token, bytes_of};
use super::words::Splitter;
use super::{ENDS, Encoder, GUARD, Tokenizer, finder};
use crate::error;

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

pub(super) struct Vocabulary {
    ids: FxHashMap<Box<str>, u32>,
    method: Method,
    /// The tokens that are found whole in a text: without the control tokens, and with them.
    whole: [NFA; 2],
    start: Option<u32>,
    end: Option<u32>,
}

enum Method {
    Bpe { ranks: FxHashMap<[u32; 2], u32>, splitter: Splitter },
    SentencePiece { scores: Vec<f32>, adds_space: bool, unknown: Option<u32> },
}

fn key<T: DeserializeOwned>(file: &Reader<'_>, name: &str) -> Result<Option<T>> {
    file.metadata(&format!("tokenizer.ggml.{name}"))
}

fn required<T: DeserializeOwned>(file: &Reader<'_>, name: &str) -> Result<T> {
    key(file, name)?.ok_or_else(|| {
        error!(Format, "the file lacks `tokenizer.ggml.{name}`; convert the model again")
    })
}

impl Tokenizer {
    /// The tokenizer of a GGUF file: byte-level BPE, or SentencePiece.
    pub fn from_gguf(file: &Reader<'_>) -> Result<Tokenizer> {
        let (model, tokens): (String, Vec<Box<str>>) =
            (required(file, "model")?, required(file, "tokens")?);
        let is_bpe = model == "gpt2";
        if !is_bpe && model != "llama" {
            return Err(error!(
                Unsupported,
                "the tokenizer is `{model:.60}`, but only gpt2 and llama are supported"
            ));
        }
        let mut kinds = key(file, "token_type")?.unwrap_or_else(|| vec![NORMAL; tokens.len()]);
        let scores = key(file, "scores")?.unwrap_or_else(|| vec![0.0; tokens.len()]);
        if kinds.len() != tokens.len() || scores.len() != tokens.len() {
            return Err(error!(
                Format,
                "the tokenizer's lists differ in length; convert the model again"
            ));
        }
        let id = |name: &str| {
            Ok::<_, situ::Error>(key::<i64>(file, name)?.and_then(|id| u32::try_from(id).ok()))
        };
        let [start, end] = [
            id("bos_token_id")?.or((!is_bpe).then_some(1)),
            id("eos_token_id")?.or((!is_bpe).then_some(2)),
        ];
        let mut ends: Vec<u32> =
            [end, id("eot_token_id")?, id("eom_token_id")?].into_iter().flatten().collect();
        for (id, (token, kind)) in (0..).zip(tokens.iter().zip(&mut kinds)) {
            // Some converters take these for ordinary tokens. `</s>` may really be one.
            if ENDS.contains(&&**token) && (*kind == CONTROL || &**token != "</s>") {
                ends.push(id);
                *kind = CONTROL;
            }
        }

        let of_kinds = |wanted: &'static [i32]| {
            let all = tokens.iter().zip(&kinds);
            all.filter(|(token, kind)| wanted.contains(kind) && !token.is_empty())
                .map(|(token, _)| &**token)
        };
        let controls = finder(of_kinds(&[CONTROL, UNKNOWN]), MatchKind::Standard)?;
        let [plain, all] = [&[USER_DEFINED][..], &[USER_DEFINED, CONTROL, UNKNOWN]]
            .map(|kinds| finder(of_kinds(kinds), MatchKind::LeftmostLongest));
        let piece = |(token, &kind): (&str, &i32)| match kind {
            CONTROL | UNKNOWN | UNUSED => Box::default(),
            USER_DEFINED => token.as_bytes().into(),
            _ => bytes_of(token, is_bpe),
        };
        let pieces = tokens.iter().map(|token| &**token).zip(&kinds).map(piece).collect();
        let ids: FxHashMap<_, _> = tokens.into_iter().zip(0..).collect();

        let adds_space = !is_bpe && key(file, "add_space_prefix")?.unwrap_or(true);
        let method = match is_bpe {
            true => Method::bpe(file, &ids)?,
            false => Method::SentencePiece { scores, adds_space, unknown: id("unknown_token_id")? },
        };
        let starts = !matches!(&method, Method::Bpe { splitter, .. } if !splitter.is_tiktoken);
        let (starts, closes) =
            (key(file, "add_bos_token")?.unwrap_or(starts), key(file, "add_eos_token")?);
        let (start, end) = (start.filter(|_| starts), end.filter(|_| closes == Some(true)));
        let encoder =
            Encoder::Gguf(Box::new(Vocabulary { ids, method, whole: [plain?, all?], start, end }));
        Ok(Tokenizer { encoder, pieces, controls, adds_space, ends })
    }
}

impl Method {
    fn bpe(file: &Reader<'_>, ids: &FxHashMap<Box<str>, u32>) -> Result<Method> {
        let splitter =
            Splitter::named(key::<String>(file, "pre")?.as_deref().unwrap_or("default"))?;
        let pair = |merge: &str| {
            let (left, right) = merge.split_once(' ')?;
            Some([*ids.get(left)?, *ids.get(right)?])
        };
        let merges: Vec<Box<str>> = required(file, "merges")?;
        // Backwards, so that the first of two equal merges counts.
        let ranked = merges.iter().enumerate().rev();
        let ranks = ranked.filter_map(|(rank, merge)| Some((pair(merge)?, rank as u32))).collect();
        Ok(Method::Bpe { ranks, splitter })
    }
}

impl Vocabulary {
    pub fn encode(&self, text: &str, finds_controls: bool) -> Vec<u32> {
        let (mut tokens, mut done) = (Vec::from_iter(self.start), 0);
        let plain = |text: &str, tokens: &mut Vec<u32>| match finds_controls {
            true => self.encode_plain(&text.replace(GUARD, ""), tokens),
            false => self.encode_plain(text, tokens),
        };
        for found in
            self.whole[usize::from(finds_controls)].try_find_iter(text.into()).into_iter().flatten()
        {
            plain(&text[done..found.start()], &mut tokens);
            // A template may start the text by itself.
            let id = self.ids.get(&text[found.range()]).copied();
            tokens.extend(id.filter(|_| found.start() > 0 || id != self.start));
            done = found.end();
        }
        plain(&text[done..], &mut tokens);
        tokens.extend(self.end.filter(|_| !finds_controls));
        tokens
    }

    fn encode_plain(&self, text: &str, tokens: &mut Vec<u32>) {
        let id = |symbol: &str| self.ids.get(symbol).copied();
        match &self.method {
            _ if text.is_empty() => {}
            Method::Bpe { ranks, splitter } => {
                let rank = |pair: &str, at: usize| {
                    ranks.get(&[id(&pair[..at])?, id(&pair[at..])?]).copied()
                };
                for word in splitter.words(text).into_iter().map(byte_level) {
                    match id(&word).filter(|_| splitter.is_tiktoken) {
                        Some(whole) => tokens.push(whole),
                        None => tokens.extend(merged(&word, rank).into_iter().filter_map(id)),
                    }
                }
            }
            Method::SentencePiece { scores, adds_space, unknown } => {
                let text =
                    [if *adds_space { SPACE } else { "" }, &text.replace(' ', SPACE)].concat();
                let rank = |pair: &str, _| id(pair).map(|id| rank_of(scores[id as usize]));
                for symbol in merged(&text, rank) {
                    match id(symbol) {
                        Some(whole) => tokens.push(whole),
                        None => tokens
                            .extend(symbol.bytes().filter_map(|x| id(&byte_token(x)).or(*unknown))),
                    }
                }
            }
        }
    }
}

/// A number that falls as the score rises.
fn rank_of(score: f32) -> u32 {
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 1 { bits } else { 0x7fff_ffff - bits }
}
