//! Situ's times beside its peers', and the ratios that it aims for.

use situ_bench::{Results, Row};

use crate::bare_wgpu::BARE;
use crate::pytorch::{ON_CPU, ON_CUDA};

/// A workload, a kind of device, a peer, and the most that Situ may take of the peer's time.
const TARGETS: [(&str, &str, &str, f64); 10] = [
    ("matmul1024", "cpu", ON_CPU, 1.15),
    ("gelu_chain", "cpu", ON_CPU, 1.0),
    ("minilm", "cpu", ON_CPU, 1.25),
    ("train_step", "cpu", ON_CPU, 1.25),
    ("matmul1024", "gpu", BARE, 1.0 / 2.5),
    ("start", "gpu", BARE, 10.0),
    ("matmul4096", "cuda", ON_CUDA, 1.05),
    ("matmul4096_f16", "cuda", ON_CUDA, 1.05),
    ("matmul4096_bf16", "cuda", ON_CUDA, 1.05),
    ("gelu_chain", "cuda", ON_CUDA, 0.5),
];

/// On CUDA these should move their bytes at [`BANDWIDTH_TARGET`] of the card's copy bandwidth.
const MEMORY_BOUND: [&str; 6] =
    ["gemv", "gelu_chain", "sum256M", "softmax", "layernorm", "transpose"];
const BANDWIDTH_TARGET: f64 = 0.85;

fn find<'a>(results: &'a Results, name: &str, device: &str) -> Option<&'a Row> {
    results.results.iter().find(|row| row.name == name && row.device.starts_with(device))
}

fn ratio(results: &Results, row: &Row, peer: &str) -> Option<f64> {
    Some(row.seconds?.median / find(results, &row.name, peer)?.seconds?.median)
}

/// The row's time over that of each of its peers.
pub fn ratios(results: &Results, row: &Row) -> String {
    let peers: &[&str] = match row.device.split(':').next() {
        Some("cpu") => &[ON_CPU],
        Some("gpu") => &[ON_CUDA, BARE],
        Some("cuda") => &[ON_CUDA],
        _ => &[],
    };
    let against = |peer: &&str| Some(format!("{:5.2} {peer}", ratio(results, row, peer)?));
    peers.iter().filter_map(against).collect::<Vec<_>>().join(", ")
}

/// A line for each target that this run measured.
pub fn verdicts(results: &Results) -> String {
    let word = |is_met: bool| if is_met { "met    " } else { "MISSED " };
    let of_time = TARGETS.into_iter().filter_map(|(name, device, peer, limit)| {
        let ratio = ratio(results, find(results, name, device)?, peer)?;
        let speed = if ratio < 1.0 { format!(" ({:.2}x as fast)", 1.0 / ratio) } else { "".into() };
        Some(format!(
            "{} {name} on {device}: {ratio:.2} of the time of {peer}{speed}; \
             the target is {limit:.2}\n",
            word(ratio <= limit)
        ))
    });
    let of_bandwidth = MEMORY_BOUND.into_iter().filter_map(|name| {
        let copies = ["cuda", ON_CUDA].map(|device| find(results, "peak_copy", device)?.rate());
        let copy = copies.into_iter().flatten().reduce(f64::max)?;
        let share = find(results, name, "cuda")?.rate()? / copy;
        Some(format!(
            "{} {name} on cuda: {share:.2} of the best copy's bandwidth; \
             the target is {BANDWIDTH_TARGET}\n",
            word(share >= BANDWIDTH_TARGET)
        ))
    });
    let lines: String = of_time.chain(of_bandwidth).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
