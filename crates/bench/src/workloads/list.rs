//! The list of workloads, at two sizes.

use situ::{AdapterType, DType, Device};

use super::{Workload, models, ops, peaks, training};

const MI: usize = 1 << 20;

/// How big the workloads are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Milliseconds each on a CPU.
    Standard,
    /// Ten times the largest GPU's cache, and long beside the cost of a launch.
    Large,
}

impl Size {
    /// The size that `--size` names.
    pub fn named(name: &str) -> Size {
        if name == "large" { Size::Large } else { Size::Standard }
    }

    /// The size that suits all of `devices`.
    pub fn of(devices: &[Device]) -> Size {
        let is_discrete = |device: &Device| device.info().adapter_type == AdapterType::Discrete;
        if devices.iter().all(is_discrete) { Size::Large } else { Size::Standard }
    }

    /// Every workload, beginning with those that measure the ceilings.
    pub fn workloads(self) -> Vec<Workload> {
        let pick = |standard: usize, large: usize| match self {
            Size::Standard => standard,
            Size::Large => large,
        };
        // Without optimisation the host's multiply-adds take minutes, and no time means much.
        let (copied, chains) = match cfg!(debug_assertions) {
            true => (MI, 4096),
            false => (pick(32 * MI, 128 * MI), pick(MI / 4, 4 * MI)),
        };
        let mut all = vec![peaks::copy(copied), peaks::multiply_add(chains)];
        all.push(ops::square_matmul(1024, DType::F32));
        if self == Size::Large {
            let dtypes = [DType::F32, DType::F16, DType::BF16];
            all.extend(dtypes.map(|dtype| ops::square_matmul(4096, dtype)));
        }
        all.extend([
            ops::gemv(pick(768, 8192), pick(3072, 16384)),
            ops::bmm(pick(12, 256), pick(128, 512), 64),
            ops::gelu_chain(pick(4 * MI, 64 * MI)),
            ops::sum(pick(16 * MI, 256 * MI)),
            ops::softmax(pick(4096, 65536), 1024),
            ops::layernorm(pick(4096, 131072), 768),
            ops::transpose(pick(2048, 8192)),
            ops::conv2d(pick(1, 64)),
            ops::attention(pick(1, 8), pick(256, 1024)),
            ops::tiny1000(),
            ops::upload64(),
            ops::download64(),
            models::minilm(pick(1, 8)),
            models::distilgpt2(),
            models::resnet18(pick(1, 32)),
            training::train_step(pick(1, 8)),
            ops::start(),
            ops::start().named(crate::start::WARM),
        ]);
        all
    }
}
