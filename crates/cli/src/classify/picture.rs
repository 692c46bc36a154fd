//! From an image file to a model's input.

use std::path::Path;

use anyhow::Result;
use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use serde::Deserialize;
use situ::{Device, Tensor};

use crate::settings::Settings;

/// How the model's images were prepared.
pub struct Preprocessing {
    side: u32,
    filter: FilterType,
    crop_pct: f64,
    crop_mode: CropMode,
    mean: [f32; 3],
    std: [f32; 3],
}

/// Which of an image's sides is scaled to the model's size, before the centre is cut out.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CropMode {
    /// The short one.
    #[default]
    Center,
    /// Both.
    Squash,
    /// The long one, with the mean colour beside the other.
    Border,
}

/// Decodes an image as a viewer shows it: upright, and on white where it is transparent.
pub fn read(path: &Path) -> Result<RgbImage> {
    let image = crate::picture::read(path)?;
    if !image.has_alpha() {
        return Ok(image.into_rgb8());
    }
    let image = image.into_rgba8();
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [r, g, b, alpha] = image[(x, y)].0.map(u16::from);
        Rgb([r, g, b].map(|value| 255 - ((255 - value) * alpha / 255) as u8))
    }))
}

impl Preprocessing {
    /// Reads timm's `pretrained_cfg`, with timm's defaults.
    pub fn new(settings: &Settings) -> Result<Preprocessing> {
        let is_square =
            |size: &[u32; 3]| matches!(*size, [3, height @ 1..=4096, width] if height == width);
        let size =
            settings.get_if("input_size", "square RGB, of at most 4096 a side", is_square)?;
        let crop_pct =
            settings.get_if("crop_pct", "from 0.25 to 1", |share| (0.25..=1.0).contains(share))?;
        let filter = match settings.get::<String>("interpolation")?.as_deref() {
            None | Some("bicubic") => FilterType::CatmullRom,
            Some("bilinear") => FilterType::Triangle,
            Some("lanczos") => FilterType::Lanczos3,
            Some(_) => {
                settings.refuse("interpolation", "but it must be bicubic, bilinear or lanczos")?
            }
        };
        let std =
            settings.get_if("std", "above 0", |std: &[f32; 3]| std.iter().all(|&x| x > 0.0))?;
        Ok(Preprocessing {
            side: size.map_or(224, |[_, side, _]| side),
            filter,
            crop_pct: crop_pct.unwrap_or(0.875),
            crop_mode: settings.get("crop_mode")?.unwrap_or_default(),
            mean: settings.get("mean")?.unwrap_or([0.485, 0.456, 0.406]),
            std: std.unwrap_or([0.229, 0.224, 0.225]),
        })
    }

    /// Scales, crops and normalises, as timm does for evaluation.
    pub fn apply(&self, image: &RgbImage, device: &Device) -> Result<Tensor> {
        let image = centre(&self.scale(image), self.side);
        let fill = Rgb(self.mean.map(|mean| (255.0 * mean).round_ties_even() as u8));
        let mut framed = RgbImage::from_pixel(self.side, self.side, fill);
        let margin = |length: u32| i64::from(self.side - length) / 2;
        imageops::replace(&mut framed, &image, margin(image.width()), margin(image.height()));

        let side = self.side as usize;
        let pixels = Tensor::from_vec(framed.into_raw(), [1, side, side, 3])?;
        let pixels = (pixels.to(device)? / 255.0)?;
        let normalised = ((pixels - Tensor::new(self.mean)?)? / Tensor::new(self.std)?)?;
        Ok(normalised.permute([0, 3, 1, 2])?.contiguous()?)
    }

    fn scale(&self, image: &RgbImage) -> RgbImage {
        let size = (f64::from(self.side) / self.crop_pct) as u32;
        let resize =
            |image: &RgbImage, width, height| imageops::resize(image, width, height, self.filter);
        let (width, height) = image.dimensions();
        match self.crop_mode {
            CropMode::Center => {
                // Scaling all of a long strip would take far more memory than its centre needs.
                let short = width.min(height);
                let image = centre(image, short * 4);
                let scaled =
                    |length| (u64::from(size) * u64::from(length) / u64::from(short)) as u32;
                resize(&image, scaled(image.width()), scaled(image.height()))
            }
            // `resize` does the height first, which would make a wide strip huge.
            CropMode::Squash => resize(&resize(image, size, height.min(size)), size, size),
            CropMode::Border => {
                let ratio = f64::from(width.max(height)) / f64::from(size);
                let scaled = |length| (f64::from(length) / ratio).round_ties_even().max(1.0) as u32;
                resize(image, scaled(width), scaled(height))
            }
        }
    }
}

/// The middle of `image`, at most `side` pixels each way.
fn centre(image: &RgbImage, side: u32) -> RgbImage {
    let margin =
        |length: u32| (f64::from(length.saturating_sub(side)) / 2.0).round_ties_even() as u32;
    imageops::crop_imm(image, margin(image.width()), margin(image.height()), side, side).to_image()
}
