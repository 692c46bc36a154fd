//! The CUDA back end, on the stand-in or on a card. See `situ_tests::cuda`.

mod copies;
mod corpus;
mod faults;
mod kernels;
mod libraries;
mod placement;
mod products;
mod standin;

use situ::prelude::*;
use situ_tests::cuda::*;
use situ_tests::*;

/// Seeded values in memory on `device`, with no kernel.
fn stored(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::from_vec(seeded(shape.iter().product(), seed), shape)?.to(device)
}
