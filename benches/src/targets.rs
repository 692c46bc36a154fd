//! The speeds that Situ aims for, and whether a run met them.

use situ_bench::{Results, Row, TENFOLD};

use self::Target::{Bandwidth, Every, Growth, Mean, One};
use crate::contest::{BARE, BURN_GPU, Contest, ONNX, Set, TORCH_CPU, TORCH_CUDA};

/// The number is the least that meets it. For a peer it is how many times as fast Situ is.
#[derive(Clone, Copy)]
enum Target {
    One(&'static str, &'static str, f64),
    /// Every workload but the starts.
    Every(&'static str, f64),
    /// The geometric mean of each set.
    Mean(&'static str, f64),
    /// Each memory-bound workload that the function picks, as a share of the best copy's bandwidth.
    Bandwidth(fn(&Row) -> bool, f64),
    /// The rate at ten times the work, over the rate at the standard size.
    Growth(f64),
}

/// Less than 5% is noise.
const LINEAR: Target = Growth(0.95);

const ON_CPU: &[Target] = &[
    Mean(TORCH_CPU, 1.3),
    Every(TORCH_CPU, 1.0 / 1.1),
    One("gelu_chain", TORCH_CPU, 1.0),
    One("minilm", TORCH_CPU, 1.0),
    One("minilm", ONNX, 1.0 / 1.1),
    One("resnet18", TORCH_CPU, 1.0),
    One("distilgpt2", TORCH_CPU, 1.5),
    LINEAR,
];

const ON_SOFTWARE_GPU: &[Target] = &[
    Mean(BURN_GPU, 2.5),
    Every(BURN_GPU, 1.0),
    One("start", BURN_GPU, 10.0),
    One("start", BARE, 0.1),
    One("matmul1024", BARE, 2.5),
    Bandwidth(|row| row.name != "gemv" && !row.name.starts_with("matmul"), 0.85),
    LINEAR,
];

/// With TF32 off, PyTorch's product is cuBLAS's in f32.
const ON_HARDWARE_GPU: &[Target] = &[
    One("start", BARE, 0.1),
    One("matmul4096", TORCH_CUDA, 0.7),
    Bandwidth(|_| true, 0.85),
    LINEAR,
];

const ON_CUDA: &[Target] = &[
    One("matmul4096", TORCH_CUDA, 1.0 / 1.05),
    One("matmul4096_f16", TORCH_CUDA, 1.0 / 1.05),
    One("matmul4096_bf16", TORCH_CUDA, 1.0 / 1.05),
    One("gelu_chain", TORCH_CUDA, 2.0),
    Bandwidth(|_| true, 0.85),
    LINEAR,
];

/// A line for each target that this run measured. `software` names the GPUs that a CPU emulates.
pub fn verdicts(results: &Results, software: &[String]) -> String {
    let mut lines = String::new();
    for contest in Contest::all(results) {
        let targets = match contest.kind {
            "cpu" => ON_CPU,
            "cuda" => ON_CUDA,
            _ if software.contains(&contest.device.name) => ON_SOFTWARE_GPU,
            _ => ON_HARDWARE_GPU,
        };
        for target in targets {
            let (figures, measure, least) = target.measure(&contest);
            for (subject, figure) in figures {
                let word = if figure >= least { "met   " } else { "MISSED" };
                let device = &contest.device.name;
                lines += &format!(
                    "{word}  {subject} on {device}: {figure:.2} {measure}; the target is {least:.2}\n"
                );
            }
        }
    }
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

impl Target {
    /// What was measured with each one's figure, what the figures are, and the least that will do.
    fn measure(self, contest: &Contest) -> (Vec<(String, f64)>, String, f64) {
        let rows = || {
            [Set::Standard, Set::Awkward, Set::Everyday]
                .into_iter()
                .flat_map(|set| contest.rows(set))
        };
        let each = |figure: &dyn Fn(&Row) -> Option<f64>| -> Vec<(String, f64)> {
            rows().filter_map(|row| Some((row.name.clone(), figure(row)?))).collect()
        };
        let beside = |peer: &str| format!("times as fast as {peer}");
        match self {
            One(name, peer, least) => {
                let speed = contest.speed(name, peer).map(|speed| (name.into(), speed));
                (speed.into_iter().collect(), beside(peer), least)
            }
            Every(peer, least) => {
                // Each miss, or else the nearest to one.
                let mut speeds = each(&|row| contest.speed(&row.name, peer));
                speeds.sort_by(|a, b| a.1.total_cmp(&b.1));
                match speeds.partition_point(|(_, speed)| *speed < least) {
                    0 => {
                        speeds.truncate(1);
                        speeds
                            .iter_mut()
                            .for_each(|(name, _)| *name = format!("the worst, {name},"));
                    }
                    misses => speeds.truncate(misses),
                }
                (speeds, beside(peer), least)
            }
            Mean(peer, least) => {
                let mean = |set: Set| {
                    let (mean, count) = contest.mean_speed(set, peer)?;
                    Some((format!("the geometric mean of {count} {}", set.mean_name()?), mean))
                };
                (Set::ALL.into_iter().filter_map(mean).collect(), beside(peer), least)
            }
            Bandwidth(is_chosen, least) => {
                let is_memory_bound =
                    |row: &Row| row.work.unit == "GB/s" && row.work.bytes.is_some();
                let share = |row: &Row| Some(row.rate()? / best_copy(contest)?);
                let shares =
                    each(&|row| share(row).filter(|_| is_memory_bound(row) && is_chosen(row)));
                (shares, "of the best copy's bandwidth".into(), least)
            }
            Growth(least) => {
                let big = |row: &Row| contest.row(&format!("{}{TENFOLD}", row.name), &row.device);
                let kept = each(&|row| Some(big(row)?.rate()? / row.rate()?));
                (kept, "of its rate at ten times the work".into(), least)
            }
        }
    }
}

/// The rate of the quickest copy by any engine on the same adapter.
fn best_copy(contest: &Contest) -> Option<f64> {
    let alike = contest.results.devices.iter().filter(|x| x.adapter == contest.device.adapter);
    alike.filter_map(|device| contest.row("peak_copy", &device.name)?.rate()).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contest::run_of;

    #[test]
    fn a_gpu_is_held_to_the_targets_of_its_own_kind() {
        let run = run_of(&[
            ("peak_copy", "gpu:0", 1.0),
            ("peak_copy", TORCH_CUDA, 0.8),
            ("matmul1024", "gpu:0", 1.0),
            ("matmul1024", BARE, 2.0),
            ("matmul4096", "gpu:0", 1.0),
            ("matmul4096", TORCH_CUDA, 0.75),
            ("sum256M", "gpu:0", 1.0),
        ]);
        assert_eq!(
            verdicts(&run, &[]),
            "\nmet     matmul4096 on gpu:0: 0.75 times as fast as torch:cuda; the target is 0.70\n\
             MISSED  sum256M on gpu:0: 0.80 of the best copy's bandwidth; the target is 0.85\n"
        );
        let on_software = verdicts(&run, &["gpu:0".into()]);
        assert!(on_software.contains("MISSED  matmul1024 on gpu:0: 2.00"), "{on_software}");
    }

    #[test]
    fn a_mean_leaves_out_the_start_and_does_not_hide_a_loss() {
        let times = [("bmm", 8.0), ("gemv", 0.5), ("matmul_nt", 9.0), ("start", 500.0)];
        let rows = times.map(|(name, time)| [(name, "cpu", 1.0), (name, TORCH_CPU, time)]);
        let lines = verdicts(&run_of(rows.as_flattened()), &[]);
        assert!(
            lines.contains("met     the geometric mean of 2 standard sizes on cpu: 2.00"),
            "{lines}"
        );
        assert!(lines.contains("MISSED  gemv on cpu: 0.50") && !lines.contains("bmm"), "{lines}");
    }
}
