//! From an image file to a model's input.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, Rgb, RgbImage};
use serde::Deserialize;
use situ::{Device, Tensor};

/// How the model's images were prepared.
#[derive(Deserialize)]
pub struct Preprocessing {
    input_size: [u16; 3],
    interpolation: String,
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

/// Decodes an image as a viewer shows it: upright, and on white where it is transparent.
pub fn read(path: &Path) -> Result<RgbImage> {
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
    pub fn apply(&self, image: &RgbImage, device: &Device) -> Result<Tensor> {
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
