//! A window with a wgpu device, which Situ shares to run the simulation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use situ::wgpu31::{self, wgpu};
use winit::event_loop::ActiveEventLoop;
use winit::{dpi::LogicalSize, dpi::PhysicalPosition, window::Window};

use crate::painter::Painter;
use crate::simulation::Simulation;

/// A cell's side, in logical pixels.
const CELL: f64 = 2.0;
const STEPS_PER_FRAME: usize = 16;

pub struct Scene {
    pub window: Arc<Window>,
    device: wgpu::Device,
    surface: wgpu::Surface<'static>,
    config: wgpu::SurfaceConfiguration,
    painter: Painter,
    simulation: Simulation,
    /// When the title was last set, and the frames since.
    clock: (Instant, u32),
}

impl Scene {
    pub async fn open(events: &ActiveEventLoop) -> Result<Scene> {
        let attributes = Window::default_attributes().with_inner_size(LogicalSize::new(800, 400));
        let window = Arc::new(events.create_window(attributes.with_title("Situ"))?);
        let instance = wgpu::Instance::default();
        let surface = instance.create_surface(window.clone())?;
        let wishes = wgpu::RequestAdapterOptions {
            compatible_surface: Some(&surface),
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter = instance.request_adapter(&wishes).await?;
        let required_limits = wgpu::Limits::default().using_resolution(adapter.limits());
        let wishes = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = adapter.request_device(&wishes).await?;
        let mut config = surface.get_default_config(&adapter, 1, 1).context("no way to present")?;
        config.present_mode = wgpu::PresentMode::AutoVsync;
        config.view_formats = vec![config.format.add_srgb_suffix()];

        let gpu = wgpu31::adopt(&device, &queue)?;
        let simulation = Simulation::new([1, 1], &gpu)?;
        let painter = Painter::new(&device, &queue, config.view_formats[0]);
        let clock = (Instant::now(), 0);
        let mut scene = Scene { window, device, surface, config, painter, simulation, clock };
        scene.fit()?;
        for [column, row] in [[60, 70], [130, 140], [200, 60], [270, 130], [345, 80]] {
            scene.simulation.drip([column as f32, row as f32])?;
        }
        Ok(scene)
    }

    /// Gives the surface and the simulation the window's size, unless it is minimised.
    pub fn fit(&mut self) -> Result<()> {
        let size = self.window.inner_size();
        if size.width > 0 && size.height > 0 {
            (self.config.width, self.config.height) = size.into();
            self.surface.configure(&self.device, &self.config);
            let cells = |pixels: u32| self.cells(pixels.into()).ceil() as u32;
            self.simulation.resize([cells(size.width), cells(size.height)])?;
        }
        Ok(())
    }

    /// Steps the simulation, with a drop under `brush`, and shows it.
    pub fn frame(&mut self, brush: Option<PhysicalPosition<f64>>) -> Result<()> {
        use wgpu::CurrentSurfaceTexture::*;
        let frame = match self.surface.get_current_texture() {
            Success(frame) | Suboptimal(frame) => frame,
            Timeout | Occluded => {
                // Nothing paces a hidden window.
                std::thread::sleep(Duration::from_millis(50));
                return Ok(());
            }
            Outdated => return self.fit(),
            Lost | Validation => bail!("the window's surface was lost"),
        };
        if let Some(brush) = brush {
            self.simulation.drip([self.cells(brush.x), self.cells(brush.y)])?;
        }
        self.simulation.advance(STEPS_PER_FRAME)?;
        let format = Some(self.config.view_formats[0]);
        let view = wgpu::TextureViewDescriptor { format, ..Default::default() };
        self.painter.paint(self.simulation.v(), &frame.texture.create_view(&view))?;
        self.window.pre_present_notify();
        self.device.queue().present(frame);
        self.count_frame();
        Ok(())
    }

    fn cells(&self, pixels: f64) -> f32 {
        (pixels / self.window.scale_factor() / CELL) as f32
    }

    fn count_frame(&mut self) {
        self.clock.1 += 1;
        let elapsed = self.clock.0.elapsed().as_secs_f32();
        if elapsed > 0.5 {
            let (grid, milliseconds) = (self.simulation.v(), 1e3 * elapsed / self.clock.1 as f32);
            let (rows, columns) = (grid.shape()[2], grid.shape()[3]);
            let read_back = grid.device().stats().bytes_out;
            self.window.set_title(&format!(
                "Situ: {columns} x {rows} cells, {milliseconds:.1} ms a frame, \
                 {read_back} bytes read back"
            ));
            self.clock = (Instant::now(), 0);
        }
    }
}
