//! Runs the example as its user does, on a tiny model.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

const MODEL: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/cli/tests/references/tiny/talker");

/// What a run in `folder` printed, or its error.
fn lora(folder: &Path, arguments: &str) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lora"));
    command.current_dir(folder).args(["--device", "cpu", "--model", MODEL]);
    let output = command.args(arguments.split(' ')).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn it_learns_a_text_and_saves_adapters_that_bring_it_back() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("my.txt"), "the cat sat on the mat and ".repeat(20))?;
    let trained = lora(folder, "my.txt --steps 60 --length 16 --rate 0.02 --prompt the")?;
    let loss = |line: &str| line.split("loss ").nth(1)?.split(' ').next()?.parse::<f32>().ok();
    let losses: Vec<f32> = trained.lines().filter_map(loss).collect();
    assert!(losses.len() == 60 && losses[59] < losses[0] / 2.0, "{trained}");

    let adapters = "runs/lora/adapters.safetensors";
    let saved = situ::files::load(folder.join(adapters), "cpu")?;
    assert!(saved.len() == 2 * 7 * 2 && saved.keys().all(|name| name.contains(".lora_")));
    assert!(trained.ends_with(&lora(folder, &format!("--adapters {adapters} --prompt the"))?));
    assert!(!trained.ends_with(&lora(folder, "--prompt the")?));

    for (arguments, advice) in [
        (&*format!("--adapters {adapters} --rank 4 --prompt the"), "--rank"),
        ("my.txt --length 5000", "--length"),
        ("my.txt --out adapters.txt", ".safetensors"),
        ("absent.txt", "absent.txt"),
    ] {
        assert!(lora(folder, arguments).is_err_and(|error| error.to_string().contains(advice)));
    }
    Ok(())
}
