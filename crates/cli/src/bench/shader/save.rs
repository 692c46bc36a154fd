//! `--save`: keeps a variant's results.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use image::{DynamicImage, ImageFormat, Rgba32FImage};
use situ_shader_bench::{Contest, Export, Setting};

use super::disk::Disk;

fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn flag(Setting { name, value }: &Setting) -> String {
    format!("--save {name}{}{value}", if name.is_empty() { "" } else { "=" })
}

/// Refuses before a run what would spoil its end.
pub fn check(save: &Setting, contest: &Contest, disk: &Disk) -> Result<()> {
    let (Setting { name, value }, outputs) = (save, contest.outputs());
    let (path, all) = (Path::new(value), outputs.keys().copied().collect::<Vec<_>>().join(", "));
    let checked = || {
        let holds_one = match &*extension(value) {
            "npz" | "safetensors" => false,
            "npy" | "png" => true,
            _ => bail!("end its name in .npz, .safetensors, .npy or .png"),
        };
        ensure!(crate::bench::folder_of(path).is_dir(), "its folder does not exist; make it first");
        ensure!(!disk.has_read(path), "this run reads that file; choose another name");
        ensure!(
            name.is_empty() || outputs.contains_key(&**name),
            "that is none of the outputs: {all}"
        );
        let is_clear =
            !name.is_empty() || outputs.values().filter(|&&is_result| is_result).count() == 1;
        ensure!(is_clear || !holds_one, "say which output it is for, as NAME={value}: {all}");
        Ok(())
    };
    checked().with_context(|| flag(save))
}

pub fn write(save: &Setting, exports: &[Export]) -> Result<()> {
    let Setting { name, value: path } = save;
    let is_meant = |x: &&Export| if name.is_empty() { x.is_result() } else { x.name() == name };
    let written = || {
        let meant: Vec<_> = exports.iter().filter(is_meant).collect();
        let first = meant.first().context("the variant has no such output; run one that has")?;
        match &*extension(path) {
            "png" => fs::write(path, png(picture(first)?)?)?,
            "npy" => situ::files::save_npy(path, &first.tensor()?)?,
            _ => {
                let mut tensors = Vec::new();
                for export in meant {
                    tensors.push((export.name().to_owned(), export.tensor()?));
                    tensors.extend(export.header()?);
                }
                situ::files::save(path, tensors)?;
            }
        }
        anyhow::Ok(())
    };
    written().with_context(|| flag(save))
}

fn picture(export: &Export) -> Result<DynamicImage> {
    let ([width, height], levels) = export.pixels()?;
    let image = Rgba32FImage::from_raw(width, height, levels).expect("each pixel has four levels");
    let image = DynamicImage::from(image);
    Ok(if export.is_deep() { image.into_rgba16().into() } else { image.into_rgba8().into() })
}

pub fn png(image: DynamicImage) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png)?;
    Ok(bytes.into_inner())
}
