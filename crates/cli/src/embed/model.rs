//! A model in the layout of sentence-transformers: a tokenizer, BERT, pooling and normalisation.

use std::cmp::Reverse;

use anyhow::Result;
use serde_json::json;
use situ::Device;
use situ_models::bert::{self, Batch, Bert};

use super::head::{Head, Module};
use super::similarity::Similarity;
use crate::settings::Settings;
use crate::source::{Source, read_output};
use crate::terminal;
use crate::tokenizer::Tokenizer;

/// The tokens in one forward pass, padding included. It bounds the memory that a file needs.
const BATCH_TOKENS: usize = 4096;

pub struct SentenceModel {
    tokenizer: Tokenizer,
    max_length: usize,
    /// What goes before each text.
    prompt: String,
    bert: Bert,
    head: Head,
    /// How many of an embedding's values are kept.
    max_width: usize,
    pub similarity: Similarity,
    device: Device,
}

impl SentenceModel {
    pub fn load(source: &Source, device: &Device) -> Result<SentenceModel> {
        let config = source.config(Some("bert"), "BERT models")?;
        config.allow_only(&json!({"is_causal": false, "is_decoder": false, "position_embedding_type": "absolute"}))?;
        let sizes: bert::Config = config.parse()?;
        let modules: Option<Vec<Module>> = source.optional_json("modules.json")?;
        let transformer = transformer_settings(source)?;
        let whole = match modules {
            Some(_) => source.side_settings("config_sentence_transformers.json")?,
            None => Settings::default(),
        };
        whole.allow_only(&json!({"model_type": "SentenceTransformer"}))?;

        let mut tokenizer = Tokenizer::load(source, &config)?;
        // With padding on the left, a text's embedding would depend on the others in its batch.
        tokenizer.settings.allow_only(&json!({"padding_side": "right"}))?;
        let max_length = transformer.get("max_seq_length")?.or(tokenizer.limit()?);
        let max_length = max_length.unwrap_or(usize::MAX).min(sizes.max_position_embeddings);
        tokenizer.cut_to(max_length)?;
        if transformer.get("do_lower_case")? == Some(true) {
            tokenizer.lower_case_first()?;
        }
        let prompt = default_prompt(&whole)?;
        let prompt_tokens = match prompt.as_str() {
            "" => 0,
            // The token that closes a text is not the prompt's.
            prompt => tokenizer.encode(prompt.trim())?.0.len().saturating_sub(1),
        };
        let head =
            modules.map_or(Ok(Head::plain()), |list| Head::load(source, &list, prompt_tokens))?;
        let max_width = whole.get_if("truncate_dim", "above 0", |&width: &usize| width > 0)?;
        Ok(SentenceModel {
            tokenizer,
            max_length,
            prompt,
            head,
            max_width: max_width.unwrap_or(usize::MAX),
            similarity: whole.get("similarity_fn_name")?.unwrap_or_default(),
            bert: Bert::load(&sizes, &source.weights(device)?)?,
            device: device.clone(),
        })
    }

    /// Returns one vector for each text, in order.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let tokens = self.tokenize(texts)?;
        let mut embeddings = vec![Vec::new(); texts.len()];
        let bar = terminal::progress("embedding", texts.len());
        for indices in batches(&tokens) {
            let texts: Vec<_> = indices.iter().map(|&index| &tokens[index]).collect();
            let batch = Batch::new(&texts, &self.device)?;
            let values = read_output(&self.head.forward(&self.bert.forward(&batch)?, &batch)?)?;
            for (&index, row) in indices.iter().zip(values.chunks(values.len() / indices.len())) {
                embeddings[index] = row[..row.len().min(self.max_width)].to_vec();
            }
            bar.inc(indices.len() as u64);
        }
        Ok(embeddings)
    }

    fn tokenize(&self, texts: &[String]) -> Result<Vec<Vec<u32>>> {
        let (mut tokens, mut cut) = (Vec::new(), 0);
        for text in texts {
            let text = format!("{}{text}", self.prompt);
            let (ids, is_cut) = self.tokenizer.encode(text.trim())?;
            cut += usize::from(is_cut);
            tokens.push(ids);
        }
        if cut > 0 {
            let (all, limit) = (texts.len(), self.max_length);
            let note = format!("cut {cut} of {all} texts to the model's limit of {limit} tokens");
            terminal::report("note", &note);
        }
        Ok(tokens)
    }
}

/// `sentence_bert_config.json`, whose keys are the arguments of the Transformer module.
fn transformer_settings(source: &Source) -> Result<Settings> {
    const FILE: &str = "sentence_bert_config.json";
    let settings = Settings::new(FILE, source.optional_json(FILE)?.unwrap_or_default());
    let defaults = json!({
        "backend": "torch",
        "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
        "module_output_name": "token_embeddings",
        "transformer_task": "feature-extraction",
    });
    settings.allow_nothing_but(&["do_lower_case", "max_seq_length", "unpad_inputs"], &defaults)?;
    Ok(settings)
}

fn default_prompt(settings: &Settings) -> Result<String> {
    const KEY: &str = "default_prompt_name";
    let Some(name) = settings.get::<String>(KEY)? else { return Ok(String::new()) };
    let prompt = settings.section("prompts")?.get(&name)?;
    prompt.map_or_else(|| settings.refuse(KEY, "but has no such prompt"), Ok)
}

/// Groups the indices of texts of similar length, so that little work goes into padding.
fn batches(tokens: &[Vec<u32>]) -> Vec<Vec<usize>> {
    let length = |index: usize| tokens[index].len();
    let mut order: Vec<usize> = (0..tokens.len()).collect();
    order.sort_by_key(|&index| Reverse(length(index)));
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for index in order {
        let fits = |batch: &&mut Vec<usize>| {
            let longest = length(batch[0]);
            let is_similar = longest - length(index) <= 8.max(longest / 4);
            is_similar && (batch.len() + 1) * longest <= BATCH_TOKENS
        };
        match batches.last_mut().filter(fits) {
            Some(batch) => batch.push(index),
            None => batches.push(vec![index]),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_hold_every_text_once_and_little_padding() {
        let tokens: Vec<Vec<u32>> = (0..5000).map(|i| vec![0; 3 + i * i % 251]).collect();
        let batches = batches(&tokens);
        let padded = |batch: &Vec<usize>| batch.len() * tokens[batch[0]].len();
        assert!(batches.iter().all(|batch| padded(batch) <= BATCH_TOKENS));
        assert!(batches.iter().map(padded).sum::<usize>() < tokens.concat().len() * 102 / 100);

        let mut seen = batches.concat();
        seen.sort();
        assert!(seen.into_iter().eq(0..5000));
    }
}
