//! The shapes of workgroup that `matmul_tiles.wgsl` comes in.

use situ_core::{DType, Lane};

use crate::pass::Pass;
use crate::planner::Planner;

/// The workgroups that keep a large GPU busy.
pub(super) const ENOUGH_TILES: usize = 128;

/// `down` by `across` threads, which each keep `tall` by `wide` blocks of 4 x 4 results.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    down: usize,
    across: usize,
    tall: usize,
    wide: usize,
}

const fn tiling(down: usize, across: usize, tall: usize, wide: usize) -> Tiling {
    Tiling { down, across, tall, wide }
}

/// From the largest tile to the smallest, which every device can run.
const TILINGS: [Tiling; 4] =
    [tiling(16, 16, 2, 2), tiling(8, 16, 2, 2), tiling(8, 16, 2, 1), tiling(8, 8, 1, 1)];

impl Planner<'_> {
    /// The largest tile of which `batches` products of `[m, n]` have enough to fill a GPU.
    pub(super) fn tiling(&self, lane: Lane, [batches, m, n]: [usize; 3]) -> Tiling {
        let runs = |tiling: &Tiling| {
            tiling.threads() <= self.target.workgroup_threads as usize && lane.dtype().size() == 4
        };
        let suits = |tiling: &Tiling| {
            let [rows, columns] = tiling.size();
            let tiles = batches * m.div_ceil(rows) * n.div_ceil(columns);
            runs(tiling) && m > rows / 2 && n > columns / 2 && tiles >= ENOUGH_TILES
        };
        let chosen = self.choice().among(&TILINGS).filter(runs);
        chosen.or(TILINGS.into_iter().find(suits)).unwrap_or(TILINGS[TILINGS.len() - 1])
    }
}

impl Tiling {
    fn threads(self) -> usize {
        self.down * self.across
    }

    /// The rows and columns of a tile.
    pub fn size(self) -> [usize; 2] {
        [4 * self.down * self.tall, 4 * self.across * self.wide]
    }

    /// Gives `pass` its constants. A tile is as deep as the threads can bring in and memory holds
    /// of `staged` elements.
    pub fn describe(self, pass: &mut Pass<'_>, staged: DType) {
        let [rows, columns] = self.size();
        let brought = 16 * self.threads() / rows.max(columns);
        let held = pass.target.workgroup_bytes as usize / ((rows + columns) * staged.size());
        pass.staged(staged).constant("DOWN", self.down).constant("ACROSS", self.across);
        pass.constant("TALL", self.tall).constant("WIDE", self.wide);
        let depth = 1 << brought.min(held).min(32).ilog2();
        // Unrolling the depth pays on desktop GPUs, but other engines found it slow on phones and in
        // browsers.
        let unrolls = pass.target.workgroup_bytes > 32 << 10 && !pass.target.browser;
        pass.constant("DEPTH", depth).constant("UNROLL", if unrolls { depth } else { 1 });
    }
}
