//! The further ops, one to a line. `js/full/ops.ts` gives their types.

use crate::arguments::Held;
use crate::calls::Call;

pub const METHODS: &[Call] = calls! {
    mish(this: Held) => this.mish();
};
