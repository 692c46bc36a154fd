//! Steps and paints with no window, and compares each pixel with plain loops in f64.

use anyhow::Result;
use situ::wgpu31::{self, wgpu};

use crate::painter::Painter;
use crate::simulation::Simulation;

const WIDTH: u32 = 64;
const HEIGHT: u32 = 42;

/// Rows of `(u, v)`.
struct Dish(Vec<Vec<(f64, f64)>>);

impl Dish {
    fn at(&self, x: i64, y: i64) -> (f64, f64) {
        let cell = self.0.get(y as usize).and_then(|row| row.get(x as usize));
        cell.copied().unwrap_or((1.0, 0.0))
    }

    fn remake(&mut self, [columns, rows]: [u32; 2], cell: impl Fn(&Dish, i64, i64) -> (f64, f64)) {
        let row = |y| (0..columns.into()).map(|x| cell(self, x, y)).collect();
        self.0 = (0..rows.into()).map(row).collect();
    }

    fn stepped(&self, x: i64, y: i64) -> (f64, f64) {
        let (mut spread_u, mut spread_v) = (0.0, 0.0);
        for (dx, dy) in (0..9).map(|i| (i % 3 - 1, i / 3 - 1)) {
            let (weight, (u, v)) =
                ([-1.0, 0.2, 0.05][(dx * dx + dy * dy) as usize], self.at(x + dx, y + dy));
            (spread_u, spread_v) = (spread_u + weight * u, spread_v + weight * v);
        }
        let (u, v) = self.at(x, y);
        let feed = mix(0.056, 0.030, x as f64 / (self.0[0].len() - 1) as f64);
        (
            u + spread_u - u * v * v + feed * (1.0 - u),
            v + 0.5 * spread_v + u * v * v - (feed + 0.062) * v,
        )
    }

    fn height(&self, x: f64, y: f64) -> f64 {
        let cell = |x: f64, y: f64| {
            self.0[(y as usize).min(self.0.len() - 1)][(x as usize).min(self.0[0].len() - 1)].1
        };
        let (left, top) = (x.floor(), y.floor());
        let along = |y| mix(cell(left, y), cell(left + 1.0, y), x - left);
        mix(along(top), along(top + 1.0), y - top)
    }

    fn pixel(&self, column: u32, row: u32) -> [f64; 3] {
        let across = (f64::from(column) + 0.5) / f64::from(WIDTH);
        let down = (f64::from(row) + 0.5) / f64::from(HEIGHT);
        let (x, y) = (across * self.0[0].len() as f64 - 0.5, down * self.0.len() as f64 - 0.5);
        let level = self.height(x, y);
        let [dx, dy] =
            [self.height(x + 1.0, y), self.height(x, y + 1.0)].map(|h| 9.0 * (h - level));
        let light = ((0.48 * dx + 0.6 * dy + 0.64) / (dx * dx + dy * dy + 1.0).sqrt()).max(0.0);
        [(0.004, 1.0, 0.02), (0.007, 0.2, 0.62), (0.02, 0.08, 0.66)].map(|(dark, left, right)| {
            let hue = mix(left, right, smoothstep(0.1, 0.9, across));
            let body = hue * (0.15 + light) + 0.4 * light.powi(24);
            255.0 * mix(dark, body, smoothstep(0.11, 0.22, level)).min(1.0)
        })
    }
}

fn mix(a: f64, b: f64, t: f64) -> f64 {
    a + (b - a) * t
}

fn smoothstep(low: f64, high: f64, x: f64) -> f64 {
    let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
    t * t * (3.0 - 2.0 * t)
}

fn read(device: &wgpu::Device, texture: &wgpu::Texture) -> Result<Vec<u8>> {
    let buffer = &device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: (4 * WIDTH * HEIGHT).into(),
        usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
        mapped_at_creation: false,
    });
    let layout =
        wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * WIDTH), ..Default::default() };
    let mut encoder = device.create_command_encoder(&Default::default());
    let target = wgpu::TexelCopyBufferInfo { buffer, layout };
    encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size());
    let (sender, mapped) = std::sync::mpsc::channel();
    encoder.map_buffer_on_submit(buffer, wgpu::MapMode::Read, .., move |x| sender.send(x).unwrap());
    device.queue().submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    mapped.recv()??;
    Ok(buffer.get_mapped_range(..)?.to_vec())
}

/// wgpu's own error handler stays in place, so a validation error would panic.
#[test]
fn each_frame_has_the_pixels_of_the_model() -> Result<()> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let format = wgpu::TextureFormat::Rgba8Unorm;
    let target = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
        texture_binding_view_dimension: None,
    };
    let (gpu, painter) = (wgpu31::adopt(&device, &queue)?, Painter::new(&device, &queue, format));
    let (mut simulation, mut dish) = (Simulation::new([1, 1], &gpu)?, Dish(Vec::new()));

    // No frame is read before the last is queued, so Situ reuses buffers that were drawn from.
    let mut frames = Vec::new();
    for (size, [x, y]) in [([31, 21], [9, 8]), ([31, 21], [28, 18]), ([37, 17], [20, 2])] {
        simulation.resize(size)?;
        simulation.drip([x as f32, y as f32])?;
        simulation.advance(16)?;
        let texture = device.create_texture(&target);
        painter.paint(simulation.v(), &texture.create_view(&Default::default()))?;

        dish.remake(size, |dish, i, j| {
            let is_wet = (i - x) * (i - x) + (j - y) * (j - y) < 25;
            (dish.at(i, j).0, if is_wet { 0.5 } else { dish.at(i, j).1 })
        });
        (0..16).for_each(|_| dish.remake(size, Dish::stepped));
        let pixels = (0..WIDTH * HEIGHT).map(|i| dish.pixel(i % WIDTH, i / WIDTH));
        frames.push((texture, pixels.collect::<Vec<_>>()));
    }

    for (frame, (texture, want)) in frames.iter().enumerate() {
        assert!(want.iter().filter(|pixel| pixel[0] > 64.0).count() > 100);
        for (i, (got, want)) in read(&device, texture)?.chunks(4).zip(want).enumerate() {
            let is_close = got.iter().zip(want).all(|(&a, b)| (f64::from(a) - b).abs() <= 1.0);
            assert!(is_close && got[3] == 255, "frame {frame}, pixel {i}: {got:?}, not {want:?}");
        }
    }
    assert_eq!(gpu.stats().bytes_out, 0);
    Ok(())
}
