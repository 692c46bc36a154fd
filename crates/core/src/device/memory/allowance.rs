//! How far past its peak a pool may grow.
//!
//! A step that uses several sizes in turn needs more buffers than are ever live at once, and so does
//! a cycle of steps. The pool learns that when a size which it evicted is soon *recalled*. Sequences
//! of many different lengths recall sizes too, but by chance, and among requests that are *strays*.

use std::collections::VecDeque;

/// Any pool may pass its peak by an eighth, or by this much.
const MIN_SLACK_BYTES: u64 = 16 << 20;
/// Reuse earns at most this many times the steps' *swing*: the rise and fall of the live bytes.
pub const MAX_SWINGS: u64 = 5;
/// Recalls in any order are no chance once they have gone on for this many swings.
const LONG_RUN: u64 = 16;
/// A stray takes back this many times its size of what recalls have earned.
const DOUBT: u64 = 8;
const MAX_EVICTIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Allowance {
    earned: u64,
    /// Oldest first.
    evictions: VecDeque<Eviction>,
    /// Since the last eviction.
    levels: Levels,
    recalled_bytes: u64,
    stray_bytes: u64,
}

/// Times are by the pool's clock, which counts the bytes that have come back to it.
struct Eviction {
    bytes: u64,
    freed_at: u64,
    /// How long the buffer would have been idle, once its size has been recalled.
    idle: Option<u64>,
    /// Since the eviction before.
    levels: Levels,
}

/// The least and the most bytes that were live over some time.
#[derive(Clone, Copy, Default)]
struct Levels(u64, u64);

impl Levels {
    fn join(self, other: Levels) -> Levels {
        Levels(self.0.min(other.0), self.1.max(other.1))
    }
}

impl Allowance {
    /// The most that live and free buffers may take together.
    pub fn limit(&self, peak: u64) -> u64 {
        peak + MIN_SLACK_BYTES.max(peak / 8) + self.earned
    }

    /// Makes the limit at least `bytes`, until strays take that back.
    pub fn raise_to(&mut self, bytes: u64, peak: u64) {
        self.earned += bytes.saturating_sub(self.limit(peak));
    }

    pub fn note_live(&mut self, live: u64) {
        self.levels = self.levels.join(Levels(live, live));
    }

    pub fn note_eviction(&mut self, bytes: u64, freed_at: u64, live: u64) {
        if self.evictions.len() == MAX_EVICTIONS {
            self.evictions.pop_front();
        }
        let levels = std::mem::replace(&mut self.levels, Levels(live, live));
        self.evictions.push_back(Eviction { bytes, freed_at, idle: None, levels });
    }

    /// Notes that no free buffer has this size. If the pool `is_full`, a new one would evict others.
    pub fn note_miss(&mut self, bytes: u64, now: u64, is_full: bool) {
        if let Some((at, swing)) = self.recall(bytes) {
            let idle = now - self.evictions[at].freed_at;
            let alike = self.evictions.iter().filter(|x| x.bytes == bytes);
            let is_periodic = alike.filter_map(|x| x.idle).any(|x| x.abs_diff(idle) <= idle / 256);
            self.evictions[at].idle = Some(idle);
            self.recalled_bytes += bytes;
            // Any step starts with some strays, so a pool that has seen no more needs no proof.
            let is_new = self.stray_bytes <= 2 * swing;
            if is_periodic || is_new || self.recalled_bytes >= LONG_RUN * swing {
                self.earned += bytes;
            }
        } else if is_full {
            self.stray_bytes += bytes;
            self.earned = self.earned.saturating_sub(DOUBT * bytes);
            self.recalled_bytes = self.recalled_bytes.saturating_sub(DOUBT * bytes);
        }
    }

    /// The last eviction of this size and the swing since, if keeping that buffer was within bounds.
    fn recall(&self, bytes: u64) -> Option<(usize, u64)> {
        let (mut needed, mut levels) = (self.earned, self.levels);
        for (at, eviction) in self.evictions.iter().enumerate().rev() {
            if eviction.idle.is_none() {
                needed += eviction.bytes;
                if eviction.bytes == bytes {
                    let swing = levels.1 - levels.0;
                    return (needed <= MAX_SWINGS * swing).then_some((at, swing));
                }
            }
            levels = levels.join(eviction.levels);
        }
        None
    }
}
