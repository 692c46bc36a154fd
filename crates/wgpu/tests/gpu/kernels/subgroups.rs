use std::process::Command;

use situ_core::DType;

use super::products::matmul;
use super::reductions::sum_and_softmax;
use super::rig::Rig;
use crate::support::ADAPTER;

/// lavapipe has a lane for each 32 of this many bits. Other adapters keep their own width.
const VECTOR_BITS: &str = "LP_NATIVE_VECTOR_WIDTH";

#[test]
fn subgroups_of_4_and_of_16_lanes_give_right_results() {
    let Ok(bits) = std::env::var(VECTOR_BITS) else {
        for bits in ["128", "512"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let output = child.arg("subgroups_of_4").env(VECTOR_BITS, bits).output().unwrap();
            let log = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success() && log.contains("1 passed"), "{bits} bits: {log}");
        }
        return;
    };
    let (software, hardware) = (Rig::software(), Rig::hardware());
    if ADAPTER.name.starts_with("llvmpipe") {
        let lanes = bits.parse::<u32>().unwrap() / 32;
        assert_eq!(hardware.gpu.target().subgroup_sizes, Some((lanes, lanes)));
    }
    for shape in [[19, 100], [3, 1100]] {
        sum_and_softmax(&hardware, shape);
        sum_and_softmax(&software, shape);
    }
    matmul(&software, DType::F32, [2, 37, 20, 68], [false, true]);
    matmul(&software, DType::F32, [2, 1, 132, 36], [false, true]);
}
