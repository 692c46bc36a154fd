//! Reads image files.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageReader};

use crate::text;

/// Decodes an image, and turns it upright as a viewer does.
pub fn read(path: &Path) -> Result<DynamicImage> {
    let bytes = text::read_bytes(path)?;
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
    Ok(image)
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
