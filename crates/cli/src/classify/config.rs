//! The `config.json` of one of timm's ResNets.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use situ_models::resnet::{self, GlobalPool};

use super::picture::Preprocessing;
use crate::settings::Settings;
use crate::source::Source;

/// The `model_args` that are followed, and then those that matter only in training.
const KNOWN_ARGUMENTS: [&str; 7] = [
    "act_layer",
    "global_pool",
    "num_classes",
    "drop_block_rate",
    "drop_path_rate",
    "drop_rate",
    "zero_init_last",
];

pub struct Config {
    pub model: resnet::Config,
    pub preprocessing: Preprocessing,
    pub classes: usize,
    /// The model's own class names.
    pub labels: Option<Vec<String>>,
}

impl Config {
    pub fn load(source: &Source) -> Result<Config> {
        let config = source.config(None, "timm's ResNets, such as timm/resnet50.a1_in1k")?;
        let mut pretrained = config.section("pretrained_cfg")?;
        if pretrained.is_empty() {
            // Older files have it all at the top.
            pretrained = config.clone();
            pretrained.rename("labels", "label_names");
        }
        pretrained.allow_only(&json!({
            "custom_load": false,
            "hf_hub_filename": "model.safetensors",
            "label_offset": 0,
        }))?;
        let either = |key| config.get::<Value>(key).map(|set| set.map_or(&pretrained, |_| &config));
        let classes = either("num_classes")?.get_if(
            "num_classes",
            "above 0, to classify",
            |&count: &usize| count > 0,
        )?;
        let classes = classes.unwrap_or(1000);
        let architecture: String =
            config.get("architecture")?.context("config.json names no `architecture`")?;
        let mut model = resnet::Config::new(&architecture, classes)?;
        follow_arguments(&config.section("model_args")?, &mut model, classes)?;
        for holder in [&config, &pretrained] {
            // timm records the pooling here, but builds the model without looking.
            if holder.get::<GlobalPool>("global_pool")?.is_some_and(|pool| pool != model.pool) {
                holder.refuse::<()>(
                    "global_pool",
                    "but timm follows only `model_args`; set it there too",
                )?;
            }
        }

        let descriptions: HashMap<String, String> =
            either("label_descriptions")?.get("label_descriptions")?.unwrap_or_default();
        let describe = |name| descriptions.get(&name).cloned().unwrap_or(name);
        let names: Option<Vec<String>> = either("label_names")?.get("label_names")?;
        let labels = names.map(|names| names.into_iter().map(describe).collect());
        Ok(Config { model, preprocessing: Preprocessing::new(&pretrained)?, classes, labels })
    }
}

fn follow_arguments(
    arguments: &Settings,
    model: &mut resnet::Config,
    classes: usize,
) -> Result<()> {
    let defaults = json!({
        "avg_down": false,
        "block_reduce_first": 1,
        "cardinality": 1,
        "channels": [64, 128, 256, 512],
        "down_kernel_size": 1,
        "in_chans": 3,
        "output_stride": 32,
        "replace_stem_pool": false,
        "stem_type": "",
        "stem_width": 64,
    });
    arguments.allow_nothing_but(&KNOWN_ARGUMENTS, &defaults)?;
    // For any other number, timm would make up a new classifier.
    arguments.allow_only(&json!({"num_classes": classes}))?;
    model.pool = arguments.get("global_pool")?.unwrap_or(model.pool);
    model.activation = arguments.get("act_layer")?.unwrap_or(model.activation);
    Ok(())
}
