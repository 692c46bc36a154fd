//! `situ classify`, and ResNet.

use std::fs::{self, File};

use image::codecs::png::PngEncoder;
use image::{ImageEncoder, Rgb, RgbImage, Rgba, RgbaImage, imageops};
use serde_json::json;
use situ::Tensor;
use situ_models::Weights;
use situ_models::resnet::{Config, ResNet};

use crate::support::*;

/// The references' formula image. Their input is `(pixel - 128) / 64`.
fn pixel(channel: u32, y: u32, x: u32) -> u8 {
    (83 * channel + 7 * y + 13 * x + x * y) as u8
}

#[test]
fn logits_match_pytorch() -> situ::Result<()> {
    let weights = fetch(RESNET18, "model.safetensors");
    let want: Vec<f32> = parse(&reference("resnet18")["formula"]["logits"]);
    let value =
        |at: u32| (f32::from(pixel(at / 224 / 224, at / 224 % 224, at % 224)) - 128.0) / 64.0;
    let (_turn, devices) = devices();
    let image = Tensor::from_vec((0..3 * 224 * 224).map(value).collect(), [1, 3, 224, 224])?;
    for device in devices {
        let model =
            ResNet::load(&Config::new("resnet18", 1000)?, &Weights::open(&weights, &device)?)?;
        assert_within(1e-3, &model.forward(&image)?.to_vec::<f32>()?, &want, device);
    }
    Ok(())
}

#[test]
fn an_image_is_cropped_classified_and_named_as_in_pytorch_on_every_device() {
    let folder = Folder::of(RESNET18, &[]);
    folder.edit_config(|config| {
        config["pretrained_cfg"]["crop_pct"] = json!(0.875);
        config["pretrained_cfg"]["mean"] = json!(vec![128.0 / 255.0; 3]);
        config["pretrained_cfg"]["std"] = json!(vec![64.0 / 255.0; 3]);
    });
    // The centre of this picture is the formula image. The file's name misleads, as many do.
    let picture = RgbImage::from_fn(300, 256, |x, y| {
        Rgb([0, 1, 2].map(|channel| pixel(channel, y.saturating_sub(16), x.saturating_sub(38))))
    });
    let path = folder.join("really a png.jpg");
    picture.save_with_format(&path, image::ImageFormat::Png).unwrap();

    let want = &reference("resnet18")["formula"]["top5"];
    for mut command in on_every_device(&["classify", "--json", "--model", folder.path(), &path]) {
        let classes = command.json()["classes"].take();
        let column =
            |key| classes.as_array().unwrap().iter().map(|class| class[key].clone()).collect();
        assert_eq!(column("id"), want["ids"], "{command:?}");
        assert_eq!(column("label"), want["labels"]);
        let probabilities: Vec<f32> = parse::<Vec<f32>>(&column("probability"));
        assert_within(1e-4, &probabilities, &parse::<Vec<f32>>(&want["probabilities"]), command);
    }
}

#[test]
fn an_image_is_seen_upright_and_on_white() {
    let folder = Folder::of(RESNET18, &[]);
    let path = folder.join("image.png");
    let classify = || situ(&["classify", "--json", "--model", folder.path(), &path]).json();
    let is_shape = |x: u32, y: u32| x < 2 * y;
    let colour = |x, y| Rgb(if is_shape(x, y) { [90, 0, 0] } else { [255; 3] });
    RgbImage::from_fn(40, 30, colour).save(&path).unwrap();
    let plain = classify();

    let colour = |x, y| Rgba([90, 0, 0, if is_shape(x, y) { 255 } else { 0 }]);
    let sideways = imageops::rotate270(&RgbaImage::from_fn(40, 30, colour));
    let mut encoder = PngEncoder::new(File::create(&path).unwrap());
    // A TIFF directory with one entry: orientation 6, "turn clockwise".
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.into()).unwrap();
    sideways.write_with_encoder(encoder).unwrap();
    assert_eq!(classify(), plain);
}

#[test]
fn any_size_of_image_is_taken_and_other_files_are_refused() {
    let folder = Folder::of(RESNET18, &[]);
    let path = folder.join("image.png");
    let classify = || situ(&["classify", "--model", folder.path(), &path]);
    RgbImage::from_pixel(1, 30_000, Rgb([200, 30, 30])).save(&path).unwrap();
    assert_eq!(classify().text().lines().count(), 5);

    folder.edit_config(|config| config["architecture"] = json!("resnet50d"));
    classify().fails_with("`resnet50d` is not one of resnet18");
    folder.write("image.png", &fs::read(&path).unwrap()[..60]);
    classify().fails_with("cannot read");

    let picture = RgbImage::from_fn(64, 64, |x, y| Rgb([pixel(0, y, x); 3]));
    picture.save_with_format(&path, image::ImageFormat::Jpeg).unwrap();
    classify().fails_with("resnet50d");
    let jpeg = fs::read(&path).unwrap();
    folder.write("image.png", &jpeg[..jpeg.len() - 100]);
    classify().fails_with("it is truncated");
}
