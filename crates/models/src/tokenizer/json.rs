//! The `tokenizer.json` of transformers, which the `tokenizers` crate runs.

use std::path::Path;

use aho_corasick::MatchKind;
use serde::de::IgnoredAny;
use situ::Result;
use tokenizers::normalizers::{Replace, Sequence};

use super::spelling::bytes_of;
use super::{ENDS, Encoder, GUARD, Tokenizer, finder};
use crate::decoder::folder::read;
use crate::error;

const MOST_TOKENS: u32 = 1 << 24;

impl Tokenizer {
    /// Reads a `tokenizer.json`.
    pub fn open(path: impl AsRef<Path>) -> Result<Tokenizer> {
        let path = path.as_ref();
        let text = read(path)?.ok_or_else(|| error!(Io, "there is no {path:?}"))?;
        let unusable = |cause: tokenizers::Error| {
            error!(Format, "{path:?} cannot be used: {:.200}", cause.to_string())
        };
        // The crate panics on some JSON that does not parse.
        serde_json::from_str::<IgnoredAny>(&text).map_err(|cause| unusable(cause.into()))?;
        let mut inner: tokenizers::Tokenizer = text.parse().map_err(unusable)?;
        inner.with_padding(None).with_truncation(None).map_err(unusable)?;

        // Control tokens are found before a text is normalised, and that then takes the guards out.
        let added = inner.get_added_tokens_decoder();
        let controls = || added.values().filter(|token| token.special && !token.content.is_empty());
        let late = controls()
            .filter(|token| token.normalized)
            .map(|token| token.clone().normalized(false));
        inner.add_special_tokens(late.collect::<Vec<_>>()).map_err(unusable)?;
        let unguard = Replace::new(GUARD.to_string(), "").map_err(unusable)?;
        let steps = [Some(unguard.into()), inner.get_normalizer().cloned()];
        inner
            .with_normalizer(Some(Sequence::new(steps.into_iter().flatten().collect())))
            .map_err(unusable)?;

        let is_byte_level =
            serde_json::to_string(&inner.get_decoder()).is_ok_and(|x| x.contains("ByteLevel"));
        let mut pieces: Vec<Box<[u8]>> = Vec::new();
        for (token, id) in inner.get_vocab(true).into_iter().filter(|&(_, id)| id < MOST_TOKENS) {
            pieces.resize(pieces.len().max(id as usize + 1), Box::default());
            pieces[id as usize] = match added.get(&id) {
                Some(added) if added.special => Box::default(),
                Some(_) if is_byte_level => token.as_bytes().into(),
                _ => bytes_of(&token, is_byte_level),
            };
        }
        let is_end = |(_, token): &(&u32, &tokenizers::AddedToken)| {
            token.special && ENDS.contains(&&*token.content)
        };
        let probe = encode(&inner, "a", false)?;
        Ok(Tokenizer {
            adds_space: probe
                .first()
                .and_then(|&id| pieces.get(id as usize))
                .is_some_and(|x| x.starts_with(b" ")),
            controls: finder(controls().map(|token| token.content.as_str()), MatchKind::Standard)?,
            ends: added.iter().filter(is_end).map(|(&id, _)| id).collect(),
            encoder: Encoder::Json(Box::new(inner)),
            pieces,
        })
    }
}

pub(super) fn encode(inner: &tokenizers::Tokenizer, text: &str, frames: bool) -> Result<Vec<u32>> {
    let encoded = inner.encode_fast(text, frames);
    Ok(encoded
        .map_err(|cause| error!(Argument, "cannot encode the text: {cause}"))?
        .get_ids()
        .to_vec())
}
