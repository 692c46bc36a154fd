//! Tokenizers, against llama.cpp on hard text.

use std::fs;

use serde_json::json;
use situ::Result;
use situ::files::Reader;
use situ_models::Tokenizer;

use crate::support::*;

const SPLITTERS: [&str; 7] =
    ["gpt-2", "default", "smollm", "llama-bpe", "smaug-bpe", "qwen2", "tekken"];

fn texts() -> Vec<String> {
    parse(&reference("tokens")["texts"])
}

fn text_with_controls() -> String {
    texts().into_iter().find(|text| text.contains("<|im_end|>")).unwrap()
}

fn byte_level(splitter: &str) -> Result<Tokenizer> {
    let file = fs::read(reference_path("tiny/byte_level.gguf")).unwrap();
    Tokenizer::from_gguf(&Reader::from_bytes(&respelled(&file, "gpt-2", splitter))?)
}

fn sentence_piece() -> Result<Tokenizer> {
    Tokenizer::from_gguf(&Reader::open(reference_path("tiny/talker/model.gguf"))?)
}

/// One of each kind.
fn all() -> Result<[Tokenizer; 4]> {
    let json = |model| Tokenizer::open(reference_path(&format!("tiny/{model}/tokenizer.json")));
    Ok([byte_level("qwen2")?, sentence_piece()?, json("gpt2")?, json("talker")?])
}

pub fn assert_tokens_of_llama_cpp(tokenizer: &Tokenizer, name: &str) -> Result<()> {
    let want = &reference("tokens")[name];
    for (at, text) in texts().iter().enumerate() {
        assert_eq!(json!(tokenizer.encode(text)?), want["plain"][at], "{name}: {text:?}");
    }
    let got = tokenizer.encode_with_controls(&text_with_controls())?;
    assert_eq!(json!(got), want["with_controls"], "{name}");
    Ok(())
}

#[test]
fn byte_level_bpe_gives_llama_cpps_tokens_however_it_cuts_words() -> Result<()> {
    SPLITTERS.iter().try_for_each(|name| assert_tokens_of_llama_cpp(&byte_level(name)?, name))
}

#[test]
fn sentence_piece_gives_llama_cpps_tokens() -> Result<()> {
    assert_tokens_of_llama_cpp(&sentence_piece()?, "sentence_piece")
}

#[test]
fn an_unknown_way_to_cut_words_is_refused_by_name() {
    let error = byte_level("novel").err().unwrap().to_string();
    assert!(error.contains("`novel`"), "{error}");
}

#[test]
fn a_stream_holds_a_character_back_until_it_is_whole() -> Result<()> {
    for tokenizer in all()? {
        for text in ["a 🦉🦉 owl", "𠮷é 犬\u{fffd}x"] {
            let mut stream = tokenizer.stream();
            let pieces: Vec<_> =
                tokenizer.encode(text)?.into_iter().map(|x| stream.push(x)).collect();
            assert_eq!(pieces.concat(), text);
            assert!(
                pieces[1..].contains(&String::new()),
                "no character of {pieces:?} spans tokens"
            );
        }
    }
    Ok(())
}

#[test]
fn text_that_spells_a_control_token_stays_text() -> Result<()> {
    let text = text_with_controls();
    for tokenizer in all()? {
        // Control tokens decode to nothing, so the whole text comes back only without them.
        let round_trip = |tokens: Vec<u32>| tokenizer.decode(&tokens).trim_start().to_owned();
        assert_eq!(round_trip(tokenizer.encode(&text)?), text);
        assert_eq!(round_trip(tokenizer.encode_with_controls(&tokenizer.guarded(&text))?), text);
        assert!(round_trip(tokenizer.encode_with_controls(&text)?).len() < text.len());
    }
    Ok(())
}
