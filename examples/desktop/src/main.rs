//! A simulation, stepped with tensors and drawn straight from them: a reaction-diffusion model, or
//! with the argument `fluid`, smoke.
//!
//! Drag with the mouse to add drops, or to move the smoke's source. Escape quits.

mod fluid;
mod model;
mod painter;
mod scene;
mod simulation;

use anyhow::{Context, Error, Result, bail};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalPosition;
use winit::event::{MouseButton, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::keyboard::NamedKey;
use winit::window::WindowId;

use model::Model;
use scene::{Scene, Start};

struct App {
    start: Start,
    scene: Option<Scene>,
    cursor: PhysicalPosition<f64>,
    is_pressed: bool,
    /// Set by a press and cleared by a frame, so that a click between two frames counts.
    was_clicked: bool,
    failure: Option<Error>,
}

impl App {
    fn handle(&mut self, events: &ActiveEventLoop, event: WindowEvent) -> Result<()> {
        let Some(scene) = &mut self.scene else { return Ok(()) };
        match event {
            WindowEvent::RedrawRequested => {
                let drips = std::mem::take(&mut self.was_clicked) || self.is_pressed;
                scene.frame(drips.then_some(self.cursor))?;
                scene.window.request_redraw();
            }
            WindowEvent::Resized(_) => scene.fit()?,
            WindowEvent::CursorMoved { position, .. } => self.cursor = position,
            WindowEvent::MouseInput { button: MouseButton::Left, state, .. } => {
                self.is_pressed = state.is_pressed();
                self.was_clicked |= self.is_pressed;
            }
            WindowEvent::KeyboardInput { event, .. } if event.logical_key == NamedKey::Escape => {
                events.exit();
            }
            WindowEvent::CloseRequested => events.exit(),
            _ => {}
        }
        Ok(())
    }

    fn stop(&mut self, events: &ActiveEventLoop, error: Error) {
        self.failure = Some(error);
        events.exit();
    }
}

impl ApplicationHandler for App {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        match pollster::block_on(Scene::open(events, self.start)) {
            Ok(scene) => self.scene.insert(scene).window.request_redraw(),
            Err(error) => self.stop(events, error),
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        if let Err(error) = self.handle(events, event) {
            self.stop(events, error);
        }
    }

    // The surface must go while the connection to the display is still open.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.scene = None;
    }
}

fn main() -> Result<()> {
    let start = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => Model::reaction,
        [name] if name == "fluid" => Model::smoke,
        others => bail!("cannot run {others:?}; give no argument, or `fluid`"),
    };
    let (scene, cursor, is_pressed, was_clicked, failure) = Default::default();
    let mut app = App { start, scene, cursor, is_pressed, was_clicked, failure };
    EventLoop::new().context("this example needs a display")?.run_app(&mut app)?;
    app.failure.map_or(Ok(()), Err)
}
