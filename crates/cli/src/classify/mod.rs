//! `situ classify`: names what an image shows, with one of timm's ResNets.

mod config;
mod picture;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use situ_models::resnet::ResNet;

use self::config::Config;
use crate::arguments::DeviceArg;
use crate::source::{Source, read_output};
use crate::terminal;

const TOP: usize = 5;

/// timm's checkpoints leave out ImageNet's class names, which this model's config.json has.
const IMAGENET_NAMES: &str = "microsoft/resnet-50";

#[derive(clap::Args)]
pub struct Args {
    /// A JPEG, PNG, WebP or BMP file
    image: PathBuf,
    /// A timm ResNet: its name on the Hugging Face Hub, or its folder
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "timm/resnet18.a1_in1k")]
    model: String,
    #[command(flatten)]
    device: DeviceArg,
    /// Print {"classes": [{"id", "label", "probability"}, ...]}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Output {
    classes: Vec<Class>,
}

#[derive(Serialize)]
struct Class {
    id: usize,
    label: Option<String>,
    probability: f32,
}

pub fn run(args: &Args) -> Result<()> {
    let device = args.device.open()?;
    let image = picture::read(&args.image).with_context(|| {
        format!("cannot read {} as a JPEG, PNG, WebP or BMP image", args.image.display())
    })?;
    let source = Source::new(&args.model)?;
    let config = Config::load(&source)?;
    let input = config.preprocessing.apply(&image, &device)?;
    let model = ResNet::load(&config.model, &source.weights(&device)?)?;

    let probabilities = read_output(&model.forward(&input)?.softmax(-1)?)?;
    let mut ranked: Vec<(usize, f32)> = probabilities.into_iter().enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut labels = labels(config);
    let class = |(id, probability)| Class { id, label: labels.remove(&id), probability };
    let classes: Vec<Class> = ranked.into_iter().take(TOP).map(class).collect();
    if args.json {
        return terminal::print_json(&Output { classes });
    }
    let row = |class: Class| {
        let percent = format!("{:5.1}%", class.probability * 100.0);
        vec![percent, format!("class {}", class.id), class.label.unwrap_or_default()]
    };
    terminal::print_table(&classes.into_iter().map(row).collect::<Vec<_>>())
}

/// The model's own class names, or ImageNet's for a model of 1000 classes that has none.
fn labels(config: Config) -> HashMap<usize, String> {
    #[derive(Deserialize)]
    struct Names {
        id2label: HashMap<usize, String>,
    }

    match config.labels {
        Some(names) => names.into_iter().enumerate().collect(),
        None if config.classes == 1000 => Source::new(IMAGENET_NAMES)
            .and_then(|source| source.impatient().json("config.json"))
            .map(|names: Names| names.id2label)
            .inspect_err(|error| terminal::report("note", &format!("no class names: {error:#}")))
            .unwrap_or_default(),
        None => HashMap::new(),
    }
}
