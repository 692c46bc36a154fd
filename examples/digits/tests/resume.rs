//! Runs the example as its user does.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

fn digits(out: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_digits"));
    command.args(["--epochs", "3", "--device", "cpu", "--out"]).arg(out).stdout(Stdio::piped());
    command
}

/// Runs to the end, and returns what was printed.
fn finish(out: &Path) -> Result<String> {
    let output = digits(out).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Kills a run after its first epoch, and then finishes it.
fn interrupt_and_finish(out: &Path) -> Result<String> {
    // On a busy machine, a run could end before the signal is sent.
    for _ in 0..5 {
        let mut child = digits(out).spawn()?;
        BufReader::new(child.stdout.as_mut().expect("piped")).read_line(&mut String::new())?;
        child.kill()?;
        child.wait()?;
        let printed = finish(out)?;
        if printed.contains("epoch  3") {
            return Ok(printed);
        }
        fs::remove_dir_all(out)?;
    }
    bail!("no run was caught before its end")
}

#[test]
fn a_killed_run_resumes_to_the_same_curve_and_weights() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (whole, broken) = (folder.path().join("whole"), folder.path().join("broken"));
    let printed = finish(&whole)?;
    let accuracy = printed.rsplit(' ').next().unwrap_or_default().trim_end_matches(['%', '\n']);
    assert!(accuracy.parse::<f32>()? > 85.0, "{printed}");

    let printed = interrupt_and_finish(&broken)?;
    assert!(printed.starts_with("resuming") && !printed.contains("epoch  1"), "{printed}");
    for name in ["loss.svg", "checkpoint.safetensors"] {
        assert!(fs::read(whole.join(name))? == fs::read(broken.join(name))?, "{name} differs");
    }
    Ok(())
}
