//! Cuts a text into the words that byte-level BPE works within.

use situ::Result;

use super::pattern::Pattern;
use crate::error;

const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+";
const LETTERS: &str = r"'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|[^\r\n\p{L}\p{N}]?\p{L}+";
const SPACES: &str = r"\s*[\r\n]+|\s+";

pub struct Splitter {
    /// Each cuts up what the ones before it have left, the stretches between their matches too.
    patterns: Vec<Pattern>,
    /// Whether a run of spaces that ends a line is kept whole.
    keeps_lines: bool,
    /// Llama 3 and Tekken start a text with a token, and take a word that they know without merging.
    pub is_tiktoken: bool,
}

impl Splitter {
    /// The one that a GGUF file's `tokenizer.ggml.pre` names.
    pub fn named(name: &str) -> Result<Splitter> {
        let modern = |letters: &str, digits: u8, after: &str| {
            vec![format!(
                r"{letters}|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{after}]*|{SPACES}"
            )]
        };
        let listed =
            |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        let (patterns, is_tiktoken): (Vec<String>, _) = match name {
            "gpt-2" => (listed(&[GPT2]), false),
            "smollm" | "starcoder" | "refact" | "command-r" => (listed(&[r"\p{N}", GPT2]), false),
            "default" => (listed(&[r"[\p{P}$+<=>^~\|]+", GPT2, r"\p{N}+", "[0-9]{3}"]), false),
            "llama3" | "llama-v3" | "llama-bpe" | "falcon3" => (modern(LETTERS, 3, ""), true),
            "smaug-bpe" => (modern(LETTERS, 3, ""), false),
            "qwen2" | "deepseek-r1-qwen" => (modern(LETTERS, 1, ""), false),
            "tekken" | "pixtral" => {
                let [upper, lower] =
                    ["a-z", "A-Z"].map(|but| format!(r"[[\p{{L}}\p{{M}}]--[{but}]]"));
                let letters = format!(
                    r"[^\r\n\p{{L}}\p{{N}}]?{upper}*{lower}+|[^\r\n\p{{L}}\p{{N}}]?{upper}+{lower}*"
                );
                (modern(&letters, 1, r"\/"), true)
            }
            _ => {
                return Err(error!(
                    Unsupported,
                    "the tokenizer cuts words as `{name:.60}` does, which is not supported"
                ));
            }
        };
        let keeps_lines = patterns[0].ends_with(SPACES);
        let patterns = patterns.iter().map(|x| Pattern::new(x)).collect();
        Ok(Splitter { patterns, keeps_lines, is_tiktoken })
    }

    pub fn words<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let cut = |parts: Vec<&'t str>, pattern| {
            parts.into_iter().flat_map(|x| self.cut(pattern, x)).collect()
        };
        self.patterns.iter().fold(vec![text], cut)
    }

    fn cut<'t>(&self, pattern: &Pattern, text: &'t str) -> Vec<&'t str> {
        let (mut parts, mut done) = (Vec::new(), 0);
        let mut find = pattern.finder(text);
        while let Some(found) = find(done) {
            let (word, mut end) = (&text[found.clone()], found.end);
            // A run of spaces leaves its last to the next word. Models write that as a look-ahead,
            // which no regex of linear time has.
            let ends_line = self.keeps_lines && word.ends_with(['\r', '\n']);
            if word.trim_start().is_empty() && !ends_line && end < text.len() {
                end =
                    word.char_indices().skip(1).last().map_or(end, |(last, _)| found.start + last);
            }
            parts.extend([&text[done..found.start], &text[found.start..end]]);
            done = end;
        }
        parts.push(&text[done..]);
        parts.retain(|part| !part.is_empty());
        parts
    }
}
