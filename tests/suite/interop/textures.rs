//! Tensors to and from textures. Expected texels are written and read by wgpu alone.

use situ::prelude::*;
use situ::wgpu31::{from_texture, to_texture, wgpu};
use situ_tests::{assert_fails, cost, seeded};
use wgpu::TextureFormat::{self, *};
use wgpu::TextureUsages as Usage;

use super::{App, bytes};

pub const COPYABLE: Usage = Usage::COPY_SRC.union(Usage::COPY_DST);

fn descriptor(
    format: TextureFormat,
    size: [u32; 3],
    usage: Usage,
) -> wgpu::TextureDescriptor<'static> {
    let [width, height, depth_or_array_layers] = size;
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    }
}

fn row_bytes(texture: &wgpu::Texture) -> u32 {
    texture.width() * texture.format().block_copy_size(None).unwrap()
}

fn layout(texture: &wgpu::Texture, row: u32) -> wgpu::TexelCopyBufferLayout {
    let rows_per_image = Some(texture.height());
    wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(row), rows_per_image }
}

impl App {
    pub fn texture(&self, format: TextureFormat, size: [u32; 3], usage: Usage) -> wgpu::Texture {
        self.device.create_texture(&descriptor(format, size, usage))
    }

    pub fn paint(&self, texture: &wgpu::Texture, texels: &[u8]) {
        let layout = layout(texture, row_bytes(texture));
        self.queue.write_texture(texture.as_image_copy(), texels, layout, texture.size());
    }

    pub fn texels(&self, texture: &wgpu::Texture) -> Vec<u8> {
        let row = row_bytes(texture).next_multiple_of(256);
        let size = row * texture.height() * texture.depth_or_array_layers();
        let padded = self.read(size as usize, |encoder, buffer| {
            let target = wgpu::TexelCopyBufferInfo { buffer, layout: layout(texture, row) };
            encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size());
        });
        padded
            .chunks(row as usize)
            .flat_map(|row| &row[..row_bytes(texture) as usize])
            .copied()
            .collect()
    }
}

#[test]
fn every_format_goes_both_ways_at_any_width() -> Result<()> {
    let app = App::new();
    let families: [(DType, &[TextureFormat]); 6] = [
        (
            DType::U8,
            &[
                R8Unorm,
                Rg8Unorm,
                Rgba8Unorm,
                Rgba8UnormSrgb,
                Bgra8Unorm,
                Bgra8UnormSrgb,
                R8Uint,
                Rg8Uint,
                Rgba8Uint,
            ],
        ),
        (DType::I8, &[R8Sint, Rg8Sint, Rgba8Sint]),
        (DType::F16, &[R16Float, Rg16Float, Rgba16Float]),
        (DType::F32, &[R32Float, Rg32Float, Rgba32Float]),
        (DType::U32, &[R32Uint, Rg32Uint, Rgba32Uint]),
        (DType::I32, &[R32Sint, Rg32Sint, Rgba32Sint]),
    ];
    let formats =
        families.iter().flat_map(|(dtype, all)| all.iter().map(|format| (*dtype, *format)));
    for (dtype, format) in formats {
        for size in [[1, 1, 1], [67, 3, 1], [256, 2, 1], [5, 3, 2]] {
            let texture = app.texture(format, size, COPYABLE);
            let [width, height, layers] = size.map(|n| n as usize);
            let shape = [layers, height, width, format.components().into()];
            let shape = &shape[usize::from(layers == 1)..];
            // Neither 0x7c nor 0x7f is among these, so no float is a NaN.
            let byte = |x: &f32| (x.abs() * 255.0) as u8 & 0xbf;
            let len = shape.iter().product::<usize>() * dtype.size();
            let rgba: Vec<u8> = seeded(len, width as u64).iter().map(byte).collect();
            let mut stored = rgba.clone();
            if matches!(format, Bgra8Unorm | Bgra8UnormSrgb) {
                stored.chunks_mut(4).for_each(|texel| texel.swap(0, 2));
            }

            to_texture(&Tensor::from_bytes(&rgba, dtype, shape, &app.gpu)?, &texture)?;
            assert_eq!(app.texels(&texture), stored, "to {format:?} {size:?}");

            let texture = app.texture(format, size, COPYABLE);
            app.paint(&texture, &stored);
            let image = from_texture(&app.gpu, &texture)?;
            app.paint(&texture, &vec![0; len]);
            assert_eq!((image.dtype(), image.shape()), (dtype, shape));
            assert_eq!(image.to_bytes()?, rgba, "from {format:?} {size:?}");
        }
    }
    Ok(())
}

#[test]
fn floats_and_three_channels_are_converted_on_the_device() -> Result<()> {
    let app = App::new();
    let planes = [[-1.0, 0.2], [0.5, 1.0], [7.0, f32::NAN]];
    let image = Tensor::new([planes])?.to((&app.gpu, "grad"))?.transpose(1, 2)?;
    let fill = |image: &Tensor, format| -> Result<Vec<u8>> {
        let texture = app.texture(format, [2, 1, 1], COPYABLE);
        let spent = cost(&app.gpu, || to_texture(image, &texture)?.wait())?;
        assert_eq!((spent.bytes_in, spent.bytes_out), (0, 0));
        Ok(app.texels(&texture))
    };
    assert_eq!(fill(&image, Rgba8Unorm)?, [0, 128, 255, 255, 51, 255, 0, 255]);
    assert_eq!(fill(&image, Bgra8UnormSrgb)?, [255, 128, 0, 255, 0, 255, 51, 255]);
    assert_eq!(fill(&image, Rgba32Float)?[..16], bytes(&[-1.0, 0.5, 7.0, 1.0]));
    assert_eq!(fill(&image.i((.., .., 1))?, R16Float)?, [0x00, 0x38, 0x00, 0x3c]);
    let rgb = Tensor::new([[[1u8, 2, 3], [4, 5, 6]]])?.to(&app.gpu)?;
    assert_eq!(fill(&rgb, Rgba8Unorm)?, [1, 2, 3, 255, 4, 5, 6, 255]);

    // An uncommitted tensor stays where it is, though the default device is another by now.
    let uncommitted = situ::with_default_device(&app.gpu, || Tensor::ones([1, 2], ()))?;
    assert_eq!(fill(&uncommitted, R8Unorm)?, [255, 255]);
    Ok(())
}

#[test]
fn what_the_application_rendered_becomes_a_tensor() -> Result<()> {
    let app = App::new();
    let usage = Usage::RENDER_ATTACHMENT | Usage::COPY_SRC;
    let [colour, depth] =
        [Bgra8Unorm, Depth32Float].map(|format| app.texture(format, [3, 2, 1], usage));
    let [colour_view, depth_view] = [&colour, &depth].map(|x| x.create_view(&Default::default()));
    let store = wgpu::StoreOp::Store;
    let mut encoder = app.device.create_command_encoder(&Default::default());
    encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        color_attachments: &[Some(wgpu::RenderPassColorAttachment {
            view: &colour_view,
            depth_slice: None,
            resolve_target: None,
            ops: wgpu::Operations { load: wgpu::LoadOp::Clear(wgpu::Color::RED), store },
        })],
        depth_stencil_attachment: Some(wgpu::RenderPassDepthStencilAttachment {
            view: &depth_view,
            depth_ops: Some(wgpu::Operations { load: wgpu::LoadOp::Clear(0.25), store }),
            stencil_ops: None,
        }),
        ..Default::default()
    });
    app.queue.submit([encoder.finish()]);
    assert_eq!(from_texture(&app.gpu, &colour)?.to_vec::<u8>()?, [255, 0, 0, 255].repeat(6));
    assert_eq!(from_texture(&app.gpu, &depth)?.to_vec::<f32>()?, [0.25; 6]);
    Ok(())
}

#[test]
fn an_unusable_texture_is_refused_and_spoils_nothing() -> Result<()> {
    let (app, stranger) = (App::new(), App::stranger());
    let image = (Tensor::ones([4, 8, 4], &app.gpu)? * 0.2)?;
    let texture = |format, usage| app.texture(format, [8, 4, 1], usage);
    let destroyed = texture(Rgba8Unorm, COPYABLE);
    destroyed.destroy();
    let drawn = descriptor(Rgba8Unorm, [8, 4, 1], Usage::RENDER_ATTACHMENT);
    let multisampled =
        app.device.create_texture(&wgpu::TextureDescriptor { sample_count: 4, ..drawn });
    for (bad, kind, word) in [
        (destroyed, ErrorKind::Argument, "has been destroyed"),
        (stranger.texture(Rgba8Unorm, [8, 4, 1], COPYABLE), ErrorKind::Argument, "adopted device"),
        (texture(Rgba8Unorm, Usage::TEXTURE_BINDING), ErrorKind::Argument, "the usage COPY_"),
        (multisampled, ErrorKind::Argument, "4 samples"),
        (texture(Depth24Plus, COPYABLE), ErrorKind::Unsupported, "Depth24Plus"),
    ] {
        assert_fails(to_texture(&image, &bad), kind, &["to_texture", word]);
        assert_fails(from_texture(&app.gpu, &bad), kind, &["from_texture", word]);
    }
    let good = texture(Rgba8Unorm, COPYABLE);
    let words = ["[4, 8, 4]", "[8, 4, 4]"];
    assert_fails(to_texture(&image.transpose(0, 1)?, &good), ErrorKind::Shape, &words);
    assert_fails(to_texture(&image.to("i32")?, &good), ErrorKind::DType, &["u8", "i32"]);
    assert_fails(to_texture(&image, &texture(Rgba8Uint, COPYABLE)), ErrorKind::DType, &["f32"]);
    assert_fails(to_texture(&image.to("cpu")?, &good), ErrorKind::IncompatibleDevices, &["cpu"]);

    to_texture(&image, &good)?;
    assert_eq!(app.texels(&good), [51; 128]);
    Ok(())
}

#[test]
fn a_function_that_reads_a_texture_has_no_trace() -> Result<()> {
    let app = App::new();
    let texture = app.texture(R32Float, [1, 1, 1], COPYABLE);
    let scaled = |x: &[Tensor]| Ok(vec![(from_texture(&app.gpu, &texture)? * &x[0])?]);
    let (_, trace) = situ::Trace::record(&[Tensor::ones([1], &app.gpu)?], scaled)?;
    assert!(trace.is_none());
    Ok(())
}

#[test]
fn what_only_another_entry_point_needs_is_not_asked_of_the_device() -> Result<()> {
    let wgsl = "enable f16, subgroups; enable wgpu_binding_array, wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> y: f32;
        @compute @workgroup_size(1) fn plain() { y = 3; }
        @compute @workgroup_size(1) fn halves() { y = f32(f16(y) + 1.h); }
        @compute @workgroup_size(1) fn wide() { y = f32(f64(y) + 1) + subgroupAdd(y); }";
    let app = App::new();
    let run = |entry| {
        let kernel = situ::Kernel::shader("plain", wgsl).entry_point(entry).build()?;
        kernel.call([]).output(1).workgroups(1).on(&app.gpu).run_all()
    };
    assert_eq!(run("plain")?[0].item::<f32>()?, 3.0);
    assert_fails(run("halves"), ErrorKind::Unsupported, &["f16"]);
    Ok(())
}
