//! `situ classify`: names what an image shows, with one of timm's ResNets.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, Rgb, RgbImage};
use serde::{Deserialize, Serialize};
use situ::{Device, Tensor};
use situ_models::resnet::{self, ResNet};

use crate::DeviceArg;
use crate::source::Source;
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

#[derive(Deserialize)]
struct Config {
    architecture: String,
    num_classes: usize,
    label_names: Option<Vec<String>>,
    #[serde(default)]
    label_descriptions: HashMap<String, String>,
    pretrained_cfg: Preprocessing,
}

/// How the model's images were prepared.
#[derive(Deserialize)]
struct Preprocessing {
    input_size: [u16; 3],
    interpolation: String,
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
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
    let image = read_image(&args.image).with_context(|| {
        format!("cannot read {} as a JPEG, PNG, WebP or BMP image", args.image.display())
    })?;
    let source = Source::new(&args.model)?;
    let config: Config = source.config(None, "timm's ResNets, such as timm/resnet50.a1_in1k")?;
    let shape = resnet::Config::new(&config.architecture, config.num_classes)?;
    let input = config.pretrained_cfg.apply(&image, &device)?;
    let model = ResNet::load(&shape, &source.weights(&device)?)?;

    let probabilities = model.forward(&input)?.softmax(-1)?.to_vec::<f32>()?;
    ensure!(
        probabilities.iter().all(|value| value.is_finite()),
        "the model gave values that are not numbers; its weights may be damaged"
    );
    let mut ranked: Vec<(usize, f32)> = probabilities.into_iter().enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut labels = config.labels();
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

/// Decodes an image as a viewer shows it: upright, and on white where it is transparent.
fn read_image(path: &Path) -> Result<RgbImage> {
    let bytes = std::fs::read(path)?;
    ensure!(!is_truncated_jpeg(&bytes), "it is truncated; copy or download it again");
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=1 << 28).contains(&(u64::from(width) * u64::from(height))),
        "it is {width} x {height}, and the limit is 268 million pixels"
    );
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    if !image.has_alpha() {
        return Ok(image.into_rgb8());
    }
    let image = image.into_rgba8();
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [r, g, b, alpha] = image[(x, y)].0.map(u16::from);
        Rgb([r, g, b].map(|value| 255 - ((255 - value) * alpha / 255) as u8))
    }))
}

/// Whether a JPEG lacks its end marker. The decoder would silently make up the missing part.
fn is_truncated_jpeg(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    // The segments before the scan may hold a thumbnail, with an end marker of its own.
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|pair| pair == [0xff, 0xd9])
}

impl Preprocessing {
    /// Scales the short side, crops the centre and normalises, as timm does for evaluation.
    fn apply(&self, image: &RgbImage, device: &Device) -> Result<Tensor> {
        let side = match self.input_size {
            [3, height @ 1..=4096, width] if height == width => u32::from(height),
            size => bail!("config.json has the input_size {size:?}; only square RGB is supported"),
        };
        ensure!((0.25..=1.0).contains(&self.crop_pct), "config.json needs a crop_pct of 0.25 to 1");
        let filter = match self.interpolation.as_str() {
            "bicubic" => FilterType::CatmullRom,
            "bilinear" => FilterType::Triangle,
            other => bail!("config.json asks for `{other}` interpolation; use bicubic or bilinear"),
        };
        // Scaling all of a long strip would take far more memory than its centre needs.
        let short = image.width().min(image.height());
        let image = centre(image, short * 4);
        let scaled_short = (f64::from(side) / self.crop_pct) as u64;
        let scaled = |length| (scaled_short * u64::from(length) / u64::from(short)) as u32;
        let image = imageops::resize(&image, scaled(image.width()), scaled(image.height()), filter);

        let side = side as usize;
        let pixels = Tensor::from_vec(centre(&image, side as u32).into_raw(), [1, side, side, 3])?;
        let pixels = (pixels.to(device)? / 255.0)?;
        let normalised = ((pixels - Tensor::new(self.mean)?)? / Tensor::new(self.std)?)?;
        Ok(normalised.permute([0, 3, 1, 2])?.contiguous()?)
    }
}

/// The middle of `image`, at most `side` pixels each way.
fn centre(image: &RgbImage, side: u32) -> RgbImage {
    let margin =
        |length: u32| (f64::from(length.saturating_sub(side)) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(image, margin(image.width()), margin(image.height()), side, side).to_image()
}

impl Config {
    /// The model's own class names, or ImageNet's for a model of 1000 classes that has none.
    fn labels(&self) -> HashMap<usize, String> {
        #[derive(Deserialize)]
        struct Names {
            id2label: HashMap<usize, String>,
        }

        let describe = |name| self.label_descriptions.get(name).unwrap_or(name).clone();
        match &self.label_names {
            Some(names) => names.iter().map(describe).enumerate().collect(),
            None if self.num_classes == 1000 => Source::new(IMAGENET_NAMES)
                .and_then(|source| source.json("config.json"))
                .map(|names: Names| names.id2label)
                .inspect_err(|error| {
                    terminal::report("note", &format!("no class names: {error:#}"))
                })
                .unwrap_or_default(),
            None => HashMap::new(),
        }
    }
}
