//! Each device's random generator.

use std::sync::atomic::{AtomicU64, Ordering};

use situ_core::{lock, threefry};

use super::{Device, discovery};

/// The seed for a device that is found after [`set_seed`].
static SHARED_SEED: AtomicU64 = AtomicU64::new(0);

pub(super) struct Generator {
    seed: u64,
    draws: u64,
}

impl Default for Generator {
    fn default() -> Generator {
        Generator { seed: SHARED_SEED.load(Ordering::Relaxed), draws: 0 }
    }
}

/// Restarts every device's generator from `seed`.
///
/// ```
/// # use situ::prelude::*;
/// situ::set_seed(7);
/// let (a, b) = (Tensor::rand([4], "cpu")?, Tensor::rand([4], "gpu")?);
/// assert_eq!(a.to_vec::<f32>()?, b.to_vec::<f32>()?);
/// # Ok::<(), Error>(())
/// ```
pub fn set_seed(seed: u64) {
    SHARED_SEED.store(seed, Ordering::Relaxed);
    discovery::known().for_each(|device| device.set_seed(seed));
}

impl Device {
    /// Restarts this device's generator from `seed`, and leaves the others alone.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let cpu = Device::cpu();
    /// cpu.set_seed(7);
    /// let first = Tensor::rand([4], &cpu)?.to_vec::<f32>()?;
    /// cpu.set_seed(7);
    /// assert_eq!(Tensor::rand([4], &cpu)?.to_vec::<f32>()?, first);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn set_seed(&self, seed: u64) {
        self.set_generator_state([seed, 0]);
    }

    /// The seed that this device's generator started from. It is 0 until one is set.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// situ::set_seed(7);
    /// assert_eq!(Device::cpu().seed(), 7);
    /// ```
    pub fn seed(&self) -> u64 {
        lock(&self.0.generator).seed
    }

    /// The generator's seed, and the draws made since.
    pub(crate) fn generator_state(&self) -> [u64; 2] {
        let generator = lock(&self.0.generator);
        [generator.seed, generator.draws]
    }

    pub(crate) fn set_generator_state(&self, [seed, draws]: [u64; 2]) {
        *lock(&self.0.generator) = Generator { seed, draws };
    }

    /// The key of the generator's next draw.
    pub(crate) fn next_key(&self) -> u64 {
        crate::grad::key(|| {
            let mut generator = lock(&self.0.generator);
            generator.draws = generator.draws.wrapping_add(1);
            threefry(generator.seed, generator.draws)
        })
    }
}
