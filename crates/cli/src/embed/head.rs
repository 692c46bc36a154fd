//! What `modules.json` lists after the transformer: pooling, and normalisation.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use situ::Tensor;
use situ_models::bert::{self, Batch, Pooling};

use crate::settings::Settings;
use crate::source::Source;

/// The flag that older files have for each mode, in the order in which their results are joined.
const FLAGS: [(&str, Pooling); 6] = [
    ("pooling_mode_cls_token", Pooling::Cls),
    ("pooling_mode_max_tokens", Pooling::Max),
    ("pooling_mode_mean_tokens", Pooling::Mean),
    ("pooling_mode_mean_sqrt_len_tokens", Pooling::MeanSqrtLenTokens),
    ("pooling_mode_weightedmean_tokens", Pooling::WeightedMean),
    ("pooling_mode_lasttoken", Pooling::LastToken),
];

/// An entry of `modules.json`.
#[derive(Deserialize)]
pub struct Module {
    r#type: String,
    path: String,
}

pub struct Head {
    /// Several poolings are concatenated.
    poolings: Vec<Pooling>,
    /// How many tokens at the start of a text are left out of the pooling.
    skipped: usize,
    normalize: bool,
}

impl Head {
    /// A plain BERT checkpoint gets the mean, as in sentence-transformers.
    pub fn plain() -> Head {
        Head { poolings: vec![Pooling::Mean], skipped: 0, normalize: false }
    }

    /// Follows `modules`, for texts that open with a prompt of `prompt_tokens`.
    pub fn load(source: &Source, modules: &[Module], prompt_tokens: usize) -> Result<Head> {
        let mut head: Option<Head> = None;
        for (place, Module { r#type, path }) in modules.iter().enumerate() {
            // A class of the same name in another package is other code.
            let class = r#type
                .strip_prefix("sentence_transformers.")
                .and_then(|rest| rest.rsplit('.').next());
            let file = format!("{path}/config.json").trim_start_matches('/').to_owned();
            match (class.unwrap_or(r#type), class.is_some(), &mut head) {
                ("Transformer", true, _) if place == 0 => ensure!(
                    matches!(path.as_str(), "" | "."),
                    "modules.json gives the Transformer the `path` {path}; move its files up beside modules.json, and empty the path"
                ),
                ("Pooling", true, None) => {
                    head = Some(Head::pooling(&source.settings(&file)?, prompt_tokens)?)
                }
                ("Normalize", true, Some(head)) => {
                    let of_sentences = json!({
                        "module_input_name": "sentence_embedding",
                        "module_output_name": "sentence_embedding",
                    });
                    source.side_settings(&file)?.allow_only(&of_sentences)?;
                    head.normalize = true;
                }
                (name, ..) => bail!(
                    "modules.json has a `{name}` module, but only the Transformer, Pooling and \
                     Normalize of sentence-transformers are supported, in that order"
                ),
            }
        }
        head.map_or_else(
            || bail!("modules.json has no Pooling module, so the model embeds no sentences"),
            Ok,
        )
    }

    fn pooling(settings: &Settings, prompt_tokens: usize) -> Result<Head> {
        let others =
            ["pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"];
        settings.allow_nothing_but(
            &[&FLAGS.map(|(flag, _)| flag)[..], &others].concat(),
            &Value::Null,
        )?;
        let mut poolings = Vec::new();
        match settings.get::<Value>("pooling_mode")? {
            Some(Value::Array(_)) => poolings = settings.get("pooling_mode")?.unwrap_or_default(),
            Some(_) => poolings.extend(settings.get::<Pooling>("pooling_mode")?),
            None => {
                for (flag, pooling) in FLAGS {
                    poolings.extend((settings.get(flag)? == Some(true)).then_some(pooling));
                }
            }
        }
        if poolings.is_empty() {
            poolings.push(Pooling::Mean);
        }
        let skipped =
            if settings.get("include_prompt")? == Some(false) { prompt_tokens } else { 0 };
        if skipped > 0 && poolings.contains(&Pooling::Cls) {
            // Versions of sentence-transformers differ on which token is then the first.
            settings.refuse::<()>(
                "include_prompt",
                "which is not supported with CLS pooling and a prompt",
            )?;
        }
        Ok(Head { poolings, skipped, normalize: false })
    }

    pub fn forward(&self, hidden: &Tensor, batch: &Batch) -> situ::Result<Tensor> {
        let batch = batch.without_first(self.skipped)?;
        let parts = self.poolings.iter().map(|pooling| pooling.forward(hidden, &batch));
        let pooled = Tensor::cat(parts.collect::<situ::Result<Vec<_>>>()?, 1)?;
        if self.normalize { bert::normalize(&pooled) } else { Ok(pooled) }
    }
}
