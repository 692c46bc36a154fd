//! Uploads data that the host never holds whole, such as a file's.

use std::sync::Arc;

use crate::Result;
use crate::graph::{Causes, Engine, State, Stored, Value};
use crate::kernel::DType;

/// Enough to hide the cost of a call, and little enough to stay in the processor's cache.
const PIECE_BYTES: usize = 2 << 20;

impl Value {
    /// Copies elements to the device now, as `read` fills one piece after another with them.
    /// A piece is a multiple of `unit` bytes, and that of 16.
    pub fn upload_pieces(
        engine: &Arc<Engine>,
        dtype: DType,
        shape: &[usize],
        unit: usize,
        mut read: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Value> {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        let storage = Arc::new(engine.pool.allocate_snug(bytes)?);
        let mut stored = Stored { storage, causes: Causes::default() };
        let step = (PIECE_BYTES / unit).max(1) * unit;
        let mut piece = vec![0; bytes.min(step)];
        for offset in (0..bytes).step_by(step) {
            piece.truncate(bytes - offset);
            read(&mut piece)?;
            engine.write(&mut stored, offset, &piece)?;
        }
        Ok(Value::whole(engine, dtype, shape, State::Stored(stored)))
    }
}
