//! The lists of workloads, one for each kind of size.

use situ::{AdapterType, DType, Device};

use super::{Workload, algebra, everyday, models, ops, peaks, training};

const MI: usize = 1 << 20;

/// What ends the name of a workload that has ten times the work of its namesake.
pub const TENFOLD: &str = "_x10";

/// How big the workloads are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Milliseconds each on a CPU.
    Standard,
    /// Ten times the largest GPU's cache, and long beside the cost of a launch.
    Large,
    /// Primes, transposed operands, short rows and tall columns, which no tile fits.
    Awkward,
    /// Ordinary jobs of many other kinds: gradients, images, sorting and so on.
    Everyday,
    /// Transforms and factorisations, of one large problem and of many small ones.
    Algebra,
    /// Standard workloads, each followed by itself with ten times the work.
    Tenfold,
}

impl Size {
    /// The size that `--size` names.
    pub fn named(name: &str) -> Size {
        match name {
            "large" => Size::Large,
            "awkward" => Size::Awkward,
            "everyday" => Size::Everyday,
            "algebra" => Size::Algebra,
            "tenfold" => Size::Tenfold,
            _ => Size::Standard,
        }
    }

    /// The size that suits all of `devices`.
    pub fn of(devices: &[Device]) -> Size {
        let is_discrete = |device: &Device| device.info().adapter_type == AdapterType::Discrete;
        if devices.iter().all(is_discrete) { Size::Large } else { Size::Standard }
    }

    /// The workloads that measure the ceilings.
    pub(crate) fn ceilings(self) -> Vec<Workload> {
        // Without optimisation the host's multiply-adds take minutes, and no time means much.
        let (copied, chains) = match self {
            _ if cfg!(debug_assertions) => (MI, 4096),
            Size::Large => (128 * MI, 4 * MI),
            _ => (32 * MI, MI / 4),
        };
        vec![peaks::copy(copied), peaks::multiply_add(chains)]
    }

    /// Every workload but the ceilings.
    pub fn workloads(self) -> Vec<Workload> {
        match self {
            Size::Standard | Size::Large => round(self == Size::Large),
            Size::Awkward => awkward(),
            Size::Everyday => everyday::all(),
            Size::Algebra => algebra::all(),
            Size::Tenfold => tenfold(),
        }
    }
}

fn round(is_large: bool) -> Vec<Workload> {
    let pick = |standard: usize, large: usize| if is_large { large } else { standard };
    let mut all = vec![ops::square_matmul(1024, DType::F32)];
    if is_large {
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
        ops::transpose(pick(2048, 8192), pick(2048, 8192)),
        ops::conv2d(pick(1, 64), 64, 56, 64),
        ops::attention(pick(1, 8), pick(256, 1024)),
        ops::tiny1000::<1>(),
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

fn awkward() -> Vec<Workload> {
    vec![
        ops::matmul("matmul_prime", DType::F32, &[], [509, 1021, 761]),
        ops::matmul_nt([197, 769, 1531]),
        ops::matmul_tn([61, 30011, 67]),
        ops::matmul("matmul_flat", DType::F32, &[], [5, 2053, 3001]),
        ops::add_transposed(1531, 2039),
        ops::sum_columns(999_983, 7),
        ops::softmax(299_993, 13).named("softmax_short"),
        ops::layernorm(3001, 1009).named("layernorm_prime"),
        ops::transpose(1021, 4093).named("transpose_prime"),
        ops::conv2d(3, 37, 41, 43).named("conv2d_prime"),
    ]
}

fn tenfold() -> Vec<Workload> {
    let pairs = [
        [1024, 2208].map(|size| ops::square_matmul(size, DType::F32)),
        [1, 10].map(|times| ops::gemv(768, times * 3072)),
        [1, 10].map(|times| ops::bmm(times * 12, 128, 64)),
        [1, 10].map(|times| ops::gelu_chain(times * 4 * MI)),
        [1, 10].map(|times| ops::sum(times * 16 * MI)),
        [1, 10].map(|times| ops::softmax(times * 4096, 1024)),
        [1, 10].map(|times| ops::layernorm(times * 4096, 768)),
        [2048, 6480].map(|size| ops::transpose(size, size)),
        [1, 10].map(|times| ops::conv2d(times, 64, 56, 64)),
        [256, 810].map(|length| ops::attention(1, length)),
        [ops::tiny1000::<1>(), ops::tiny1000::<10>()],
        [1, 10].map(models::resnet18),
    ];
    let name_alike = |[small, big]: [Workload; 2]| {
        let big = big.named(format!("{}{TENFOLD}", small.name));
        [small, big]
    };
    pairs.into_iter().flat_map(name_alike).collect()
}
