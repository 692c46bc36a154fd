//! The derivatives of index maps and of pooling.

use situ_core::{AxisMap, Beyond, PoolOp, Pooling, Result};

use super::Step;
use crate::Tensor;

const OP: &str = "backward";

impl Step<'_> {
    pub(super) fn remap(&self, maps: &[AxisMap]) -> Result<Tensor> {
        let (mut g, mut undo) = (self.g.clone(), Vec::new());
        for (axis, map) in maps.iter().enumerate() {
            let &AxisMap { len, size, scale, shift, divisor, beyond, .. } = map;
            undo.push(match (scale, divisor) {
                (-1, 1) => map.clone(),
                (1, 1) if map.is_identity() || (beyond == Beyond::Wrap && len == size) => {
                    AxisMap::shifted(size, size, shift, beyond)
                }
                // Each element was read several times in a row.
                (1, _) if shift == 0 && len as i64 == size as i64 * divisor => {
                    let (before, after) = (&g.shape()[..axis], &g.shape()[axis + 1..]);
                    g = g.reshaped(&[before, &[size, len / size], after].concat()).sum(axis + 1)?;
                    AxisMap::identity(size)
                }
                _ => {
                    let mut shape = g.shape().to_vec();
                    shape[axis] = size;
                    g = self.zeros(&shape).index_add(axis, &g.sources_of(map), &g)?;
                    AxisMap::identity(size)
                }
            });
        }
        Ok(g.with(g.value.remapped(&undo)))
    }

    pub(super) fn pool(&self, op: PoolOp, pooling: Pooling) -> Result<Tensor> {
        let g = if pooling.windows.channels_last {
            self.g.permuted(&[0, 3, 1, 2])
        } else {
            self.g.clone()
        };
        let chosen = match op {
            PoolOp::Sum => None,
            PoolOp::Max | PoolOp::ArgMax => Some(self.input(0)?.pooled(PoolOp::ArgMax, pooling)),
        };
        Ok(g.unpooled(chosen.as_ref(), pooling))
    }

    pub(super) fn unpool(&self, pooling: Pooling) -> Result<Tensor> {
        let g = if pooling.windows.channels_last {
            self.g.permuted(&[0, 3, 1, 2])
        } else {
            self.g.clone()
        };
        if self.record.inputs.len() == 1 {
            return Ok(g.pooled(PoolOp::Sum, pooling));
        }
        // A window that lies wholly in the padding has chosen -1.
        let chosen = self.input(1)?.flatten(2, 3)?;
        chosen.ge(0)?.where_cond(g.flatten(2, 3)?.gathered(OP, 2, &chosen.maximum(0)?)?, 0.0)
    }
}
