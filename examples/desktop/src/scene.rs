//! A window with a wgpu device, which Situ shares to run the simulation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use situ::wgpu31::{self, wgpu};
use situ::{Device, Tensor};
use winit::event_loop::ActiveEventLoop;
use winit::{dpi::LogicalSize, dpi::PhysicalPosition, window::Window};

use crate::model::Model;
use crate::painter::Painter;

/// A cell's side, in logical pixels.
const CELL: f64 = 2.0;

/// Makes a model with this many columns and rows.
pub type Start = fn([u32; 2], &Device) -> situ::Result<Model>;

pub struct Scene {
    pub window: Arc<Window>,
    device: wgpu::Device,
    surface: wgpu::Surface<'static>,
    config: wgpu::SurfaceConfiguration,
    painter: Painter,
    gpu: Device,
    model: Model,
    /// When the title was last set, and the frames since.
    clock: (Instant, u32),
}

impl Scene {
    pub async fn open(events: &ActiveEventLoop, start: Start) -> Result<Scene> {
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
        let model = start(grid_size(&window), &gpu)?;
        let painter = Painter::new(&device, &queue, config.view_formats[0]);
        let clock = (Instant::now(), 0);
        let mut scene = Scene { window, device, surface, config, painter, gpu, model, clock };
        scene.fit()?;
        Ok(scene)
    }

    /// Gives the surface and the simulation the window's size, unless it is minimised.
    pub fn fit(&mut self) -> Result<()> {
        let size = self.window.inner_size();
        if size.width > 0 && size.height > 0 {
            (self.config.width, self.config.height) = size.into();
            self.surface.configure(&self.device, &self.config);
            self.model.resize(grid_size(&self.window), &self.gpu)?;
        }
        Ok(())
    }

    /// Steps the simulation, with the mouse at `brush`, and shows it.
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
        let grid =
            self.model.frame(brush.map(|at| [at.x, at.y].map(|x| cells(&self.window, x))))?;
        let format = Some(self.config.view_formats[0]);
        let view = wgpu::TextureViewDescriptor { format, ..Default::default() };
        self.painter.paint(&grid, &frame.texture.create_view(&view))?;
        self.window.pre_present_notify();
        self.device.queue().present(frame);
        self.count_frame(&grid)
    }

    fn count_frame(&mut self, grid: &Tensor) -> Result<()> {
        self.clock.1 += 1;
        let elapsed = self.clock.0.elapsed().as_secs_f32();
        if elapsed > 0.5 {
            let milliseconds = 1e3 * elapsed / self.clock.1 as f32;
            let (rows, columns) = (grid.size(-2)?, grid.size(-1)?);
            let read_back = self.gpu.stats().bytes_out;
            self.window.set_title(&format!(
                "Situ: {columns} x {rows} cells, {milliseconds:.1} ms a frame, \
                 {read_back} bytes read back"
            ));
            self.clock = (Instant::now(), 0);
        }
        Ok(())
    }
}

fn cells(window: &Window, pixels: f64) -> f32 {
    (pixels / window.scale_factor() / CELL) as f32
}

/// The columns and rows that cover the window. A fluid needs two of each.
fn grid_size(window: &Window) -> [u32; 2] {
    let size = window.inner_size();
    [size.width, size.height].map(|pixels| cells(window, pixels.into()).ceil().max(2.0) as u32)
}
