//! Runs the example on a virtual screen, and uses it with a mouse and a keyboard.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// A process that does not outlive the test.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Desktop {
    example: Process,
    _server: Process,
    display: String,
    /// Where the server keeps the screen, as an XWD file.
    folder: TempDir,
}

impl Desktop {
    fn start() -> Result<Desktop> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new("Xvfb");
        command.args("-displayfd 1 -nolisten tcp -noreset -screen 0 900x500x24 -fbdir".split(' '));
        let server = command.arg(folder.path()).stdout(Stdio::piped()).spawn();
        let mut server = Process(server.context("no Xvfb, which scripts/test installs")?);
        let mut number = String::new();
        BufReader::new(server.0.stdout.as_mut().expect("piped")).read_line(&mut number)?;
        anyhow::ensure!(!number.is_empty(), "Xvfb did not start");
        let display = format!(":{}", number.trim());

        let mut command = Command::new(env!("CARGO_BIN_EXE_desktop"));
        command.env("DISPLAY", &display).env("WINIT_X11_SCALE_FACTOR", "1");
        Ok(Desktop { example: Process(command.spawn()?), _server: server, display, folder })
    }

    fn xdotool(&self, words: &str) -> String {
        let mut command = Command::new("xdotool");
        let output = command.env("DISPLAY", &self.display).args(words.split(' ')).output();
        String::from_utf8(output.expect("no xdotool, which scripts/test installs").stdout).unwrap()
    }

    fn title(&self) -> String {
        self.xdotool("search --name ^Situ getwindowname")
    }

    /// The blue, green and red of these pixels of the screen. The window is at its top left.
    fn pixels(&self, columns: Range<usize>, rows: Range<usize>) -> Vec<[u8; 3]> {
        let file = std::fs::read(self.folder.path().join("Xvfb_screen0")).unwrap();
        let field = |i: usize| u32::from_be_bytes(file[4 * i..][..4].try_into().unwrap()) as usize;
        let (header, row_bytes, colours) = (field(0), field(12), field(19));
        let start = |x: usize, y: usize| header + 12 * colours + y * row_bytes + 4 * x;
        let starts = rows.flat_map(|y| columns.clone().map(move |x| start(x, y)));
        starts.map(|i| [file[i], file[i + 1], file[i + 2]]).collect()
    }

    fn wait_until(&mut self, what: &str, holds: impl Fn(&Desktop) -> bool) -> Result<()> {
        let started = Instant::now();
        while !holds(self) {
            if let Some(status) = self.example.0.try_wait()? {
                bail!("the example ended with {status} before {what}");
            }
            anyhow::ensure!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

fn is_lit(pixel: &[u8; 3]) -> bool {
    pixel.iter().any(|&channel| channel > 120)
}

/// The dish's dark blue, which the screen's black is not.
fn is_empty_dish(&[blue, green, red]: &[u8; 3]) -> bool {
    red < green && green < blue && blue < 60
}

/// The example keeps wgpu's own error handler, so a validation error would end it with a panic.
#[test]
fn the_window_moves_follows_the_mouse_and_resizes_with_nothing_read_back() -> Result<()> {
    let mut desktop = Desktop::start()?;
    desktop.wait_until("frames were timed", |x| x.title().contains("400 x 200 cells"))?;
    let first_drop = |x: &Desktop| x.pixels(60..180, 80..200);
    desktop.wait_until("a drop was shown", |x| first_drop(x).iter().any(is_lit))?;
    let before = first_drop(&desktop);
    assert!(before.iter().any(is_empty_dish));
    let changed = |x: &Desktop| first_drop(x).iter().zip(&before).filter(|(a, b)| a != b).count();
    desktop.wait_until("the drop changed", |x| changed(x) > 100)?;

    desktop.xdotool("search --name ^Situ windowsize 261 480");
    let new_part = |x: &Desktop| x.pixels(190..210, 445..465);
    desktop.wait_until("the dish grew", |x| new_part(x).iter().all(is_empty_dish))?;
    desktop.wait_until("the grid was resized", |x| x.title().contains("131 x 240 cells"))?;
    assert!(first_drop(&desktop).iter().any(is_lit), "resizing wiped the dish");

    desktop.xdotool("mousemove 200 455 mousedown 1");
    desktop.wait_until("the mouse made a drop", |x| new_part(x).iter().any(is_lit))?;
    desktop.xdotool("mouseup 1");
    let title = desktop.title();
    assert!(title.contains("ms a frame, 0 bytes read back"), "{title}");

    desktop.xdotool("search --name ^Situ windowfocus --sync key --window 0 Escape");
    let started = Instant::now();
    while desktop.example.0.try_wait()?.is_none() {
        assert!(started.elapsed() < PATIENCE, "Escape did not end the example");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(desktop.example.0.wait()?.success());
    Ok(())
}
