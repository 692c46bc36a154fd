//! A model's tokenizer: `tokenizer.json`, as changed by the files that transformers reads with it.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use tokenizers::normalizers::{Lowercase, Sequence};
use tokenizers::{AddedToken, ModelWrapper, NormalizedString, Normalizer, NormalizerWrapper};
use tokenizers::{PreTokenizerWrapper, TruncationDirection, TruncationParams};

use crate::settings::Settings;
use crate::source::Source;

const SPECIAL_TOKENS: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];

/// What a class of transformers does to `tokenizer.json`.
#[derive(PartialEq)]
enum Class {
    /// It sets the case, accents and Chinese characters anew, by default to lower case.
    Bert,
    /// It sets the space before the first word anew, by default to none.
    ByteLevel,
    SentencePiece,
    Plain,
}

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// `tokenizer_config.json`.
    pub settings: Settings,
    cut_side: TruncationDirection,
}

impl Tokenizer {
    /// Reads the tokenizer of the model whose `config.json` is `config`. It neither pads nor cuts.
    pub fn load(source: &Source, config: &Settings) -> Result<Tokenizer> {
        let mut inner: tokenizers::Tokenizer = source.json("tokenizer.json")?;
        let settings = source.side_settings("tokenizer_config.json")?;
        settings.allow_only(&json!({"auto_map": null, "fast_tokenizer_files": null}))?;
        let cut_side = match settings.get::<String>("truncation_side")?.as_deref() {
            Some("left") => TruncationDirection::Left,
            Some("right") => TruncationDirection::Right,
            Some(_) => settings.refuse("truncation_side", "but it must be left or right")?,
            None => inner.get_truncation().map(|cut| cut.direction).unwrap_or_default(),
        };
        inner.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        inner.set_encode_special_tokens(settings.get("split_special_tokens")?.unwrap_or(false));

        let mut tokenizer = Tokenizer { inner, settings, cut_side };
        let class = tokenizer.class(config)?;
        if class == Class::Bert {
            tokenizer.set_normalizer()?;
        }
        tokenizer.set_prefix_space(&class)?;
        tokenizer.add_tokens(source)?;
        tokenizer.check_frame(&class)?;
        Ok(tokenizer)
    }

    /// The most tokens that the tokenizer's settings allow in a text.
    pub fn limit(&self) -> Result<Option<usize>> {
        let limit =
            self.settings.get::<f64>("model_max_length")?.or(self.settings.get("max_len")?);
        // "No limit" is written as 1e30, which saturates.
        Ok(limit.map(|limit| limit as usize))
    }

    /// Has [`Tokenizer::encode`] cut texts to `max_length` tokens.
    pub fn cut_to(&mut self, max_length: usize) -> Result<()> {
        let frame = self.encode("")?.0.len();
        ensure!(
            max_length > frame,
            "the model's limit of {max_length} tokens leaves no room for text"
        );
        let cut = TruncationParams { max_length, direction: self.cut_side, ..Default::default() };
        self.inner.with_truncation(Some(cut)).map(drop).map_err(|error| anyhow!(error))
    }

    /// Has texts turned to lower case before anything else, but for their special tokens.
    pub fn lower_case_first(&mut self) -> Result<()> {
        let steps = [Some(Lowercase.into()), self.inner.get_normalizer().cloned()];
        let steps = Sequence::new(steps.into_iter().flatten().collect());
        self.inner.with_normalizer(Some(steps)).map(drop).map_err(|error| anyhow!(error))
    }

    /// The ids of `text` with the model's special tokens around them, and whether it was cut.
    pub fn encode(&self, text: &str) -> Result<(Vec<u32>, bool)> {
        let encoding = self.inner.encode_fast(text, true).map_err(|error| anyhow!(error))?;
        ensure!(
            encoding.get_type_ids().iter().all(|&id| id == 0),
            "tokenizer.json gives a single text a `type_id` other than 0, which is not supported"
        );
        Ok((encoding.get_ids().to_vec(), !encoding.get_overflowing().is_empty()))
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.inner.decode(ids, false).map_err(|error| anyhow!(error))
    }

    /// Refuses settings that change the decoded text.
    pub fn check_decoding(&self) -> Result<()> {
        let forced = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";
        // Unless it is forced to, transformers leaves the spaces of a BPE tokenizer alone.
        if matches!(self.inner.get_model(), ModelWrapper::BPE(_))
            && self.settings.get(forced)? != Some(true)
        {
            return Ok(());
        }
        self.settings.allow_only(&json!({"clean_up_tokenization_spaces": false}))
    }

    fn class(&self, config: &Settings) -> Result<Class> {
        const KEY: &str = "tokenizer_class";
        let holder =
            if self.settings.get::<Value>(KEY)?.is_some() { &self.settings } else { config };
        let Some(name) = holder.get::<String>(KEY)? else {
            return Ok(match config.get::<String>("model_type")?.as_deref() {
                // Without settings, there is nothing to overrule `tokenizer.json`.
                _ if self.settings.is_empty() => Class::Plain,
                Some("bert") => Class::Bert,
                _ => Class::ByteLevel,
            });
        };
        Ok(match name.trim_end_matches("Fast").trim_end_matches("Tokenizer") {
            "Bert" | "ConvBert" | "DistilBert" | "Electra" | "MobileBert" | "MPNet" => Class::Bert,
            "GPT2" | "Roberta" => Class::ByteLevel,
            "XLMRoberta" | "Camembert" => Class::SentencePiece,
            "PreTrained" | "TokenizersBackend" => Class::Plain,
            _ => holder
                .refuse(KEY, "which may do more than tokenizer.json says, and is not supported")?,
        })
    }

    fn set_normalizer(&mut self) -> Result<()> {
        let lower_case: Option<bool> = self.settings.get("do_lower_case")?;
        let Some(NormalizerWrapper::BertNormalizer(mut normalizer)) =
            self.inner.get_normalizer().cloned()
        else {
            let mut probe = NormalizedString::from("A");
            if let Some(normalizer) = self.inner.get_normalizer() {
                normalizer.normalize(&mut probe).map_err(|error| anyhow!(error))?;
            }
            // Another kind of normalizer cannot be set, so the settings must agree with it.
            let is_lowered = !probe.get().contains('A');
            return self
                .settings
                .allow_only(&json!({"do_lower_case": is_lowered, "strip_accents": null}));
        };
        normalizer.lowercase = lower_case.unwrap_or(true);
        normalizer.strip_accents = self.settings.get("strip_accents")?;
        normalizer.handle_chinese_chars =
            self.settings.get("tokenize_chinese_chars")?.unwrap_or(true);
        self.inner.with_normalizer(Some(normalizer)).map(drop).map_err(|error| anyhow!(error))
    }

    fn set_prefix_space(&mut self, class: &Class) -> Result<()> {
        const KEY: &str = "add_prefix_space";
        let wanted = self.settings.get(KEY)?.or((*class == Class::ByteLevel).then_some(false));
        match (self.inner.get_pre_tokenizer(), wanted, class) {
            (Some(&PreTokenizerWrapper::ByteLevel(splitter)), Some(wanted), _) => {
                self.inner.with_pre_tokenizer(Some(splitter.add_prefix_space(wanted)));
                Ok(())
            }
            (_, _, Class::ByteLevel) => self.settings.allow_only(&json!({KEY: false})),
            (_, _, Class::SentencePiece) => self.settings.allow_only(&json!({KEY: true})),
            _ => Ok(()),
        }
    }

    /// Has the tokens that the other files name kept whole in a text.
    fn add_tokens(&mut self, source: &Source) -> Result<()> {
        let mut lists = vec![self.settings.clone()];
        let numbered = match self.settings.get::<BTreeMap<u32, Value>>("added_tokens_decoder")? {
            Some(tokens) => tokens,
            // Before version 4.34, transformers kept them in files of their own.
            None => {
                lists.push(source.side_settings("special_tokens_map.json")?);
                let ids: BTreeMap<String, u32> =
                    source.side_settings("added_tokens.json")?.parse()?;
                ids.into_iter().map(|(text, id)| (id, text.into())).collect()
            }
        };
        for (id, token) in numbered {
            let text = self.add_token(&token, false)?;
            ensure!(
                self.inner.token_to_id(&text) == Some(id),
                "the model's added token {text:?} should have the id {id}, but tokenizer.json disagrees"
            );
        }
        for list in lists {
            let named = SPECIAL_TOKENS.map(|name| format!("{name}_token"));
            let more = ["additional_special_tokens", "extra_special_tokens"];
            for key in named.iter().map(String::as_str).chain(more) {
                let tokens = match list.get::<Value>(key)? {
                    Some(Value::Array(tokens)) => tokens,
                    Some(Value::Object(map)) if more.contains(&key) => map.into_values().collect(),
                    token => token.into_iter().collect(),
                };
                for token in tokens {
                    // One that is there already keeps its rules.
                    if !self.is_added(content(&token)) {
                        self.add_token(&token, true)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds a token that is given as its text, or as an object with rules. Returns the text.
    fn add_token(&mut self, token: &Value, is_special: bool) -> Result<String> {
        let text = content(token).to_owned();
        if token.is_object() || !self.is_added(&text) {
            let rule = |name: &str, default| token[name].as_bool().unwrap_or(default);
            let is_special = is_special || rule("special", false);
            let added = AddedToken::from(&text, is_special)
                .single_word(rule("single_word", false))
                .lstrip(rule("lstrip", false))
                .rstrip(rule("rstrip", false))
                .normalized(rule("normalized", !is_special));
            // Each addition rebuilds the whole table of them.
            let known = self.inner.get_added_vocabulary().get_added_tokens_decoder();
            if self.inner.token_to_id(&text).and_then(|id| known.get(&id)) != Some(&added) {
                self.inner.add_tokens([added]).map_err(|error| anyhow!(error))?;
            }
        }
        Ok(text)
    }

    fn is_added(&self, text: &str) -> bool {
        self.inner.get_added_vocabulary().get_vocab().contains_key(text)
    }

    /// Refuses settings that ask for other special tokens in a text than `tokenizer.json` puts
    /// there. Versions of transformers differ on which file wins.
    fn check_frame(&self, class: &Class) -> Result<()> {
        const REASON: &str = "but tokenizer.json disagrees; make the two agree";
        let frame = self.encode("")?.0;
        for key in ["add_bos_token", "add_eos_token"] {
            if self.settings.get(key)? == Some(true) && frame.is_empty() {
                return self.settings.refuse(key, REASON);
            }
        }
        if let (Class::Bert, ModelWrapper::WordPiece(model)) = (class, self.inner.get_model()) {
            let unknown = self.inner.token_to_id(&model.unk_token);
            let used = [
                ("cls_token", frame.first().copied()),
                ("sep_token", frame.last().copied()),
                ("unk_token", unknown),
            ];
            for (key, id) in used {
                if self
                    .settings
                    .get(key)?
                    .is_some_and(|token| self.inner.token_to_id(content(&token)) != id)
                {
                    return self.settings.refuse(key, REASON);
                }
            }
        }
        Ok(())
    }
}

fn content(token: &Value) -> &str {
    token.as_str().or(token["content"].as_str()).unwrap_or_default()
}
