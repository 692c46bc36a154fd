//! A pool's free buffers and totals.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::allowance::{Allowance, MAX_SWINGS};
use crate::kernel::{Buffer, LEAN};

/// The totals are `u64`, since a browser's GPU may hold more than its `usize` counts.
#[derive(Default)]
pub(super) struct Books {
    /// By size, each with the time it came back, oldest first.
    free: FxHashMap<usize, VecDeque<(Buffer, u64)>>,
    /// The bytes that have come back.
    clock: u64,
    pub allocations: u64,
    pub live: u64,
    pub cached: u64,
    pub peak: u64,
    pub budget: Option<u64>,
    allowance: Allowance,
    step: Option<KeptStep>,
}

/// Work that will be repeated, and so keeps the buffers that it frees.
struct KeptStep {
    /// How many overlap. They count as one.
    holders: usize,
    started_at: u64,
    /// The live bytes when it started, and the most since.
    levels: [u64; 2],
}

impl Books {
    /// Counts `size` bytes as live, which the budget allows. Gives a free buffer of that size if it
    /// may `reuse` one, or else the buffers that make room for a new one.
    pub fn take(&mut self, size: usize, reuse: bool) -> (Option<Buffer>, Vec<Buffer>) {
        let bytes = size as u64;
        self.live += bytes;
        self.allowance.note_live(self.live);
        if !LEAN && let Some(KeptStep { levels: [_, most], .. }) = &mut self.step {
            *most = self.live.max(*most);
        }
        if reuse && let Some((buffer, _)) = self.free.get_mut(&size).and_then(VecDeque::pop_back) {
            self.cached -= bytes;
            return (Some(buffer), Vec::new());
        }
        let peak = self.peak.max(self.live);
        if reuse {
            let is_full = self.live + self.cached > self.allowance.limit(peak);
            self.allowance.note_miss(bytes, self.clock, is_full);
        }
        let limit = self.allowance.limit(peak);
        let limit = if LEAN { limit } else { limit.max(self.live + self.kept_bytes()) };
        (None, self.evict_down_to(limit.min(self.budget.unwrap_or(u64::MAX)) - self.live))
    }

    pub fn start_keeping(&mut self) {
        let first = KeptStep { holders: 0, started_at: self.clock, levels: [self.live; 2] };
        self.step.get_or_insert(first).holders += 1;
    }

    pub fn stop_keeping(&mut self) {
        // With a little to spare, so that the next run's inputs evict none of them.
        self.allowance.raise_to(self.live + self.kept_bytes() * 9 / 8, self.peak);
        self.step.iter_mut().for_each(|step| step.holders -= 1);
        self.step.take_if(|step| step.holders == 0);
    }

    /// The free bytes that a kept step has used. They are the newest, so they are evicted last.
    fn kept_bytes(&self) -> u64 {
        let Some(KeptStep { started_at, levels: [first, most], .. }) = self.step else { return 0 };
        let own = self.free.iter().map(|(&size, buffers)| {
            (size * (buffers.len() - buffers.partition_point(|x| x.1 <= started_at))) as u64
        });
        own.sum::<u64>().min(MAX_SWINGS * (most - first))
    }

    /// Counts `size` bytes as live no more, and keeps their `buffer` for reuse.
    pub fn give_back(&mut self, size: usize, buffer: Option<Buffer>) {
        let bytes = size as u64;
        self.live -= bytes;
        self.allowance.note_live(self.live);
        if let Some(buffer) = buffer {
            self.clock += bytes;
            self.cached += bytes;
            self.free.entry(size).or_default().push_back((buffer, self.clock));
        }
    }

    /// Removes every free buffer, and forgets what was learnt of their reuse.
    pub fn empty(&mut self) -> Vec<Buffer> {
        let evicted = self.evict_down_to(0);
        self.allowance = Allowance::default();
        evicted
    }

    /// Removes the buffers that have been free longest. The caller drops them outside the lock.
    fn evict_down_to(&mut self, bytes: u64) -> Vec<Buffer> {
        let mut evicted = Vec::new();
        while self.cached > bytes {
            self.free.retain(|_, buffers| !buffers.is_empty());
            let oldest = self.free.iter_mut().min_by_key(|(_, buffers)| buffers[0].1);
            let oldest = oldest.and_then(|(&size, buffers)| Some((size, buffers.pop_front()?)));
            let Some((size, (buffer, freed_at))) = oldest else { break };
            evicted.push(buffer);
            self.cached -= size as u64;
            self.allowance.note_eviction(size as u64, freed_at, self.live);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::device::memory::size_class;
    use crate::kernel::threefry;

    impl Books {
        /// Holds tensors of these sizes at once, and lets them go.
        fn hold(&mut self, sizes: &[usize]) {
            let sizes = sizes.iter().map(|&size| size_class(size, usize::MAX));
            for size in sizes.clone() {
                self.allocations += u64::from(self.take(size, true).0.is_none());
                self.peak = self.peak.max(self.live);
            }
            sizes.for_each(|size| self.give_back(size, Some(Arc::new(()))));
        }

        /// Runs a network of four layers on each length, and counts the new buffers.
        fn run(&mut self, lengths: impl IntoIterator<Item = usize>) -> u64 {
            let before = self.allocations;
            for length in lengths {
                let unit = length * 100_000;
                for _ in 0..4 {
                    self.hold(&[unit, 3 * unit]);
                    self.hold(&[unit, unit, length * length * 300]);
                }
            }
            self.allocations - before
        }
    }

    fn without_and_with_weights() -> [Books; 2] {
        [0, 1 << 30].map(|weights| Books { live: weights, ..Books::default() })
    }

    fn random(seed: u64, limit: u64) -> impl Iterator<Item = usize> {
        (0..200).map(move |i| 1 + (threefry(seed, i) % limit) as usize)
    }

    #[test]
    fn sequences_of_many_lengths_stay_near_the_peak() {
        for seed in 0..5 {
            for mut books in without_and_with_weights() {
                let weights = books.live;
                let held = |length| (books.run([length]), books.cached).1;
                let held: Vec<_> = random(seed, 512).chain(1..512).map(held).collect();
                let (mean, most) = (held.iter().sum::<u64>() / 711, *held.iter().max().unwrap());
                let slack = books.peak / 8;
                let step = books.peak - weights;
                assert!(mean < step * 5 / 4 + slack && most < 2 * step + slack, "{mean}, {most}");
            }
        }
    }

    #[test]
    fn a_step_that_needs_more_buffers_than_its_peak_is_warm_after_two_runs() {
        let mut books = Books::default();
        let mut step = || {
            [100, 90, 80].iter().for_each(|mebibytes| books.hold(&[mebibytes << 20]));
            books.allocations
        };
        let warm = [step(), step()][1];
        assert_eq!([step(), step(), step()], [warm; 3]);
    }

    #[test]
    fn a_kept_step_is_warm_at_once_and_other_steps_do_not_pile_up() {
        let mut books = Books::default();
        for scale in [10, 13, 7, 9, 12] {
            let mut step = || {
                books.start_keeping();
                [10, 9, 8].iter().for_each(|size| books.hold(&[(size * scale) << 20]));
                books.stop_keeping();
                // An input that is used where it lies.
                books.take(1 << 20, false);
                books.give_back(1 << 20, None);
                books.allocations
            };
            assert_eq!(step(), step());
            assert!(books.cached < 4 * books.peak, "{}", books.cached);
        }
        books.start_keeping();
        (1..500).for_each(|mebibytes| books.hold(&[mebibytes << 20]));
        assert!(books.cached <= (MAX_SWINGS + 1) * books.peak);
    }

    #[test]
    fn a_cycle_of_a_few_lengths_is_warm_after_three_turns_whatever_came_before() {
        for mut books in without_and_with_weights() {
            for cycle in [&[512][..], &[512, 300], &[128, 256, 384, 512], &[500, 100, 300, 50]] {
                books.run(random(1, 512));
                books.run(cycle.repeat(3));
                assert_eq!(books.run(cycle.repeat(3)), 0, "{cycle:?}");
            }
        }
    }

    #[test]
    fn a_few_lengths_in_any_order_become_warm() {
        for mut books in without_and_with_weights() {
            books.run(random(1, 4).map(|x| 128 * x));
            assert_eq!(books.run(random(2, 4).map(|x| 128 * x)), 0);
        }
    }
}
