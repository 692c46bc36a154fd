//! A model in the layout of sentence-transformers: a tokenizer, BERT, pooling and normalisation.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use situ::{Device, Tensor};
use situ_models::bert::{self, Batch, Bert, Pooling};
use tokenizers::{Tokenizer, TruncationParams};

use crate::source::{Source, read_output};
use crate::terminal;

/// The tokens in one forward pass, padding included. It bounds the memory that a file needs.
const BATCH_TOKENS: usize = 4096;

pub struct SentenceModel {
    tokenizer: Tokenizer,
    max_length: usize,
    lower_case: bool,
    bert: Bert,
    head: Head,
    device: Device,
}

impl SentenceModel {
    pub fn load(source: &Source, device: &Device) -> Result<SentenceModel> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Settings {
            max_seq_length: Option<usize>,
            do_lower_case: bool,
        }

        let config: bert::Config = source.config(Some("bert"), "BERT models")?;
        let head = Head::load(source)?;
        let settings: Settings =
            source.optional_json("sentence_bert_config.json")?.unwrap_or_default();
        let max_length = match settings.max_seq_length {
            Some(length) => length,
            None => tokenizer_limit(source)?.unwrap_or(usize::MAX),
        };
        let max_length = max_length.min(config.max_position_embeddings);
        ensure!(max_length > 2, "the model's limit of {max_length} tokens leaves no room for text");

        let mut tokenizer = source.tokenizer()?;
        let truncation = TruncationParams { max_length, ..Default::default() };
        tokenizer.with_truncation(Some(truncation)).map_err(|error| anyhow!(error))?;
        let bert = Bert::load(&config, &source.weights(device)?)?;
        let (lower_case, device) = (settings.do_lower_case, device.clone());
        Ok(SentenceModel { tokenizer, max_length, lower_case, bert, head, device })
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
                embeddings[index] = row.to_vec();
            }
            bar.inc(indices.len() as u64);
        }
        Ok(embeddings)
    }

    fn tokenize(&self, texts: &[String]) -> Result<Vec<Vec<u32>>> {
        let (mut tokens, mut cut) = (Vec::new(), 0);
        for text in texts {
            let text = if self.lower_case { text.to_lowercase() } else { text.clone() };
            let encoding =
                self.tokenizer.encode_fast(text.trim(), true).map_err(|error| anyhow!(error))?;
            cut += usize::from(!encoding.get_overflowing().is_empty());
            tokens.push(encoding.get_ids().to_vec());
        }
        if cut > 0 {
            let (all, limit) = (texts.len(), self.max_length);
            let note = format!("cut {cut} of {all} texts to the model's limit of {limit} tokens");
            terminal::report("note", &note);
        }
        Ok(tokens)
    }
}

fn tokenizer_limit(source: &Source) -> Result<Option<usize>> {
    let config: Value = source.optional_json("tokenizer_config.json")?.unwrap_or_default();
    // "No limit" is written as 1e30, which saturates.
    Ok(config["model_max_length"].as_f64().map(|limit| limit as usize))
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

/// What `modules.json` lists after the transformer.
struct Head {
    /// Several poolings are concatenated.
    poolings: Vec<Pooling>,
    normalize: bool,
}

impl Head {
    fn load(source: &Source) -> Result<Head> {
        #[derive(Deserialize)]
        struct Module {
            r#type: String,
            path: String,
        }

        // A plain BERT checkpoint gets the mean, as in sentence-transformers.
        let mut head = Head { poolings: vec![Pooling::Mean], normalize: false };
        let modules: Vec<Module> = source.optional_json("modules.json")?.unwrap_or_default();
        for module in modules {
            match module.r#type.rsplit('.').next().unwrap_or_default() {
                "Transformer" => {}
                "Pooling" => {
                    let file = format!("{}/config.json", module.path);
                    head.poolings = poolings(&source.json(&file)?)
                        .with_context(|| format!("cannot pool as {file} asks"))?;
                }
                "Normalize" => head.normalize = true,
                other => bail!(
                    "the model has a `{other}` module, \
                     but only Transformer, Pooling and Normalize are supported"
                ),
            }
        }
        Ok(head)
    }

    fn forward(&self, hidden: &Tensor, batch: &Batch) -> situ::Result<Tensor> {
        let parts = self.poolings.iter().map(|pooling| pooling.forward(hidden, batch));
        let pooled = Tensor::cat(parts.collect::<situ::Result<Vec<_>>>()?, 1)?;
        if self.normalize { bert::normalize(&pooled) } else { Ok(pooled) }
    }
}

/// Reads `pooling_mode`, or the flag for each mode that older files have instead.
fn poolings(config: &Value) -> Result<Vec<Pooling>> {
    const FLAGS: [(&str, &str); 6] = [
        ("cls_token", "cls"),
        ("max_tokens", "max"),
        ("mean_tokens", "mean"),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
        ("weightedmean_tokens", "weightedmean"),
        ("lasttoken", "lasttoken"),
    ];
    let is_set = |(flag, _): &(&str, &str)| config[format!("pooling_mode_{flag}")] == true;
    let modes: Vec<Value> = match &config["pooling_mode"] {
        Value::Null => FLAGS.into_iter().filter(is_set).map(|(_, mode)| mode.into()).collect(),
        Value::Array(modes) => modes.clone(),
        mode => vec![mode.clone()],
    };
    ensure!(!modes.is_empty(), "it names no pooling mode");
    Ok(serde_json::from_value(modes.into())?)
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
