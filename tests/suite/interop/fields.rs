//! 16-bit and HDR textures. What a texel means is asked of the GPU's own texture unit.

use situ::prelude::*;
use situ::wgpu31::{from_texture, to_texture, wgpu};
use situ_tests::{assert_close, assert_fails, cost, seeded};
use wgpu::TextureFormat::{self, *};

use super::textures::COPYABLE;
use super::{App, adapter};

impl App {
    fn with_16_bit_norms() -> App {
        let required_features = wgpu::Features::TEXTURE_FORMAT_16BIT_NORM;
        let wishes = wgpu::DeviceDescriptor { required_features, ..Default::default() };
        App::on(pollster::block_on(adapter().request_device(&wishes)).unwrap())
    }

    /// The channels of each texel, as a shader loads them.
    fn loaded(&self, texture: &wgpu::Texture, scalar: DType) -> Vec<f64> {
        let wgsl = format!(
            "@group(0) @binding(0) var image: texture_2d_array<{scalar}>;
            @group(0) @binding(1) var<storage, read_write> found: array<vec4f>;
            @compute @workgroup_size(1) fn main(@builtin(workgroup_id) at: vec3u) {{
                let size = textureDimensions(image);
                found[(at.z * size.y + at.y) * size.x + at.x] = vec4f(textureLoad(image, at.xy, at.z, 0));
            }}"
        );
        let source = wgpu::ShaderSource::Wgsl(wgsl.into());
        let module =
            self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let wgpu::Extent3d { width, height, depth_or_array_layers: layers } = texture.size();
        let found = self.storage(&vec![0.0; (4 * width * height * layers) as usize]);
        let dimension = Some(wgpu::TextureViewDimension::D2Array);
        let view =
            texture.create_view(&wgpu::TextureViewDescriptor { dimension, ..Default::default() });
        let resources = [wgpu::BindingResource::TextureView(&view), found.as_entire_binding()];
        let entries = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &Vec::from_iter(entries));
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries,
        });
        let bytes = self.read(found.size() as usize, |encoder, staging| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(width, height, layers);
            drop(pass);
            encoder.copy_buffer_to_buffer(&found, 0, staging, 0, found.size());
        });
        let floats: Vec<f64> =
            bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x).into()).collect();
        floats.chunks(4).flat_map(|x| &x[..texture.format().components().into()]).copied().collect()
    }
}

#[test]
fn each_format_gives_what_a_shader_loads_and_takes_it_back() -> Result<()> {
    use DType::{F32, I32, U32};
    let app = App::with_16_bit_norms();
    for (format, dtype, size) in [
        (R16Unorm, F32, [131, 3, 1]),
        (Rgba16Unorm, F32, [32, 2, 2]),
        (Rg16Snorm, F32, [67, 3, 1]),
        (R16Uint, U32, [1, 1, 1]),
        (Rgba16Sint, I32, [5, 3, 2]),
        (Rgb10a2Unorm, F32, [67, 3, 1]),
        (Rgb10a2Uint, U32, [64, 2, 1]),
        (Rg11b10Ufloat, F32, [67, 9, 2]),
        (Rgb9e5Ufloat, F32, [67, 9, 2]),
    ] {
        let usage = COPYABLE | wgpu::TextureUsages::TEXTURE_BINDING;
        let [first, second] = [(); 2].map(|()| app.texture(format, size, usage));
        let len = size.iter().product::<u32>() * format.block_copy_size(None).unwrap();
        let byte = |x: &f32| (x.abs() * 256.0) as u8;
        app.paint(&first, &seeded(len as usize, 5).iter().map(byte).collect::<Vec<_>>());
        let want = app.loaded(&first, dtype);

        let image = from_texture(&app.gpu, &first)?;
        let [width, height, layers] = size.map(|n| n as usize);
        let shape = [layers, height, width, format.components().into()];
        assert_eq!((image.dtype(), image.shape()), (dtype, &shape[usize::from(layers == 1)..]));
        assert_close(&image, &want, 2e-7);

        let spent = cost(&app.gpu, || to_texture(&image, &second)?.wait())?;
        assert_eq!((spent.bytes_in, spent.bytes_out), (0, 0));
        let is_same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
        assert!(app.loaded(&second, dtype).iter().zip(&want).all(is_same), "{format:?}");
    }
    Ok(())
}

#[test]
fn values_are_rounded_and_clamped() -> Result<()> {
    let app = App::with_16_bit_norms();
    let words = |format: TextureFormat, image: Tensor| -> Result<Vec<u32>> {
        let texture = app.texture(format, [image.size(1)? as u32, 1, 1], COPYABLE);
        to_texture(&image.to(&app.gpu)?, &texture)?;
        Ok(app.texels(&texture).as_chunks().0.iter().map(|&x| u32::from_le_bytes(x)).collect())
    };
    let line = || Tensor::new([[-3.0, 0.25, f32::NAN, 9.0]]);
    assert_eq!(words(R16Unorm, line()?)?, [0x4000_0000, 0xffff_0000]);
    assert_eq!(words(Depth16Unorm, line()?)?, [0x4000_0000, 0xffff_0000]);
    assert_eq!(words(R16Snorm, line()?)?, [0x2000_8001, 0x7fff_0000]);
    assert_eq!(words(R16Uint, Tensor::new([[u32::MAX, 7]])?)?, [0x0007_ffff]);
    assert_eq!(words(R16Sint, Tensor::new([[-70_000, -2]])?)?, [0xfffe_8000]);

    let texels = || Tensor::new([[[1.0, -1.0, 1e9], [1.999, 1.01, 0.0]]]);
    assert_eq!(words(Rgb10a2Unorm, texels()?)?, [0xfff0_03ff, 0xc00f_ffff]);
    let small_floats = [15 << 6 | (30 << 5 | 31) << 22, 16 << 6 | (15 << 6 | 1) << 11];
    assert_eq!(words(Rg11b10Ufloat, texels()?)?, small_floats);
    assert_eq!(words(Rgb9e5Ufloat, texels()?)?, [31 << 27 | 511 << 18, 17 << 27 | 129 << 9 | 256]);
    assert_fails(words(R16Uint, line()?), ErrorKind::DType, &["R16Uint takes u32"]);
    assert_fails(words(R16Unorm, Tensor::new([[9u8, 0]])?), ErrorKind::DType, &["divide", "255"]);
    Ok(())
}
