//! Factorisations and transforms beyond the corpus: their accuracy, their errors and their costs.

mod corners;
mod factors;
mod transforms;

use situ::fft::{self, FftOptions};
use situ::prelude::*;
use situ::{files, linalg};
use situ_tests::{on_every_device, python};

const PEER: &str = "suite/algebra/lapack.py";

fn answer(op: &str, a: &Tensor) -> Result<Vec<Tensor>> {
    let (two, three) = (|(a, b)| vec![a, b], |(a, b, c)| vec![a, b, c]);
    let ones = Tensor::ones([a.size(0)?], a)?;
    Ok(match op {
        "solve" => vec![linalg::solve(a, &ones)?],
        "inv" => vec![linalg::inv(a)?],
        "cholesky" => vec![linalg::cholesky(a)?],
        "lstsq" => vec![linalg::lstsq(a, &ones, None)?],
        "lu" => three(linalg::lu(a)?),
        "qr" => two(linalg::qr(a)?),
        "eigh" => two(linalg::eigh(a)?),
        "eig" => two(linalg::eig(a)?),
        "svd" => three(linalg::svd(a)?),
        "fft" => vec![fft::fft(&a.complex(a.flip(0))?, ())?],
        "rfft" => vec![fft::rfft(a, ())?],
        _ => vec![fft::irfft(a, FftOptions::new().length(a.numel()))?],
    })
}

on_every_device! {
    fn residuals_are_within_ten_times_those_of_lapack_and_pocketfft(device) {
        let (folder, mut answers) = (tempfile::tempdir().unwrap(), Vec::new());
        python(PEER, "pose", folder.path());
        for (key, problem) in files::load(folder.path().join("problems.npz"), "cpu")? {
            if device.supports(problem.dtype()) {
                let results = answer(key.split('/').next().unwrap(), &problem.to(device)?)?;
                for (place, result) in results.iter().enumerate() {
                    result.block_until_ready().expect(&key);
                    answers.push((format!("{key}/{place}"), result.to("cpu")?));
                }
            }
        }
        files::save(folder.path().join("answers.npz"), answers)?;
        eprintln!("On {device}:\n{}", python(PEER, "judge", folder.path()));
    }
}
