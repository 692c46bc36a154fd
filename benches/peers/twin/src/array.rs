//! The inputs and weights of `situ_models`, made without it.

use std::sync::LazyLock;

const PERIOD: u32 = 1_000_003;

/// Values on the host, in row-major order.
#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Array {
    /// The values of `situ_models::seeded_values`.
    pub fn input(name: &str, shape: &[usize]) -> Array {
        static TABLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
            let mix = |x: u32| (x ^ (x >> 16)).wrapping_mul(0x045d_9f3b);
            (0..PERIOD).map(|i| (mix(mix(mix(i))) >> 8) as f32 / (1 << 23) as f32 - 1.0).collect()
        });
        let start = name.bytes().fold(0, |hash, byte| (hash * 131 + u32::from(byte)) % PERIOD);
        let cycle = TABLE[start as usize..].iter().chain(TABLE.iter().cycle());
        Array { shape: shape.into(), values: cycle.take(shape.iter().product()).copied().collect() }
    }

    /// The values of `situ_models::Weights::seeded`.
    pub fn weight(name: &str, shape: &[usize]) -> Array {
        let (scale, shift) = match shape {
            [_] if name.ends_with("weight") || name.ends_with("running_var") => (0.1, 1.0),
            [_] => (0.1, 0.0),
            _ => ((3.0 / shape[1..].iter().product::<usize>() as f32).sqrt(), 0.0),
        };
        let mut array = Array::input(name, shape);
        array.values.iter_mut().for_each(|value| *value = *value * scale + shift);
        array
    }

    /// The transpose of a matrix.
    pub fn transposed(&self) -> Array {
        let (rows, width) = (self.shape[0], self.shape[1]);
        let column = |first: usize| self.values[first..].iter().step_by(width).copied();
        Array { shape: vec![width, rows], values: (0..width).flat_map(column).collect() }
    }

    /// The arrays one after another, along their first axis.
    pub fn joined(parts: &[Array]) -> Array {
        let mut shape = parts[0].shape.clone();
        shape[0] *= parts.len();
        Array { shape, values: parts.iter().flat_map(|part| &part.values).copied().collect() }
    }
}
