//! Gives a script's small slots the same buffers in every run.
//!
//! The pool would hand them out in a new order each time. A GPU binds buffers in groups, and making
//! a group that it has not seen costs several times as much as a small dispatch.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::script::Line;
use crate::device::Storage;
use crate::graph::{Causes, Engine, Stored};
use crate::run::{Action, Slot};
use crate::{Result, lock};

/// Beside a kernel that writes more, the host's cost does not matter.
const LARGEST_ROOM: usize = 256 << 10;
const MOST_BYTES: usize = 8 << 20;
/// One run's output is the next run's input, so two buffers take turns.
const BUFFERS_A_ROOM: usize = 2;

pub(super) struct Rooms {
    /// By slot. Slots share a room if their lives allow.
    numbers: Vec<Option<usize>>,
    buffers: Mutex<Vec<SmallVec<[Arc<Storage>; BUFFERS_A_ROOM]>>>,
}

impl Rooms {
    pub fn plan(lines: &[Line], slots: usize) -> Rooms {
        // A room's hold on a buffer would make a write in place copy it.
        let mut is_overwritten = vec![false; slots];
        let bases = lines.iter().flat_map(|line| line.cue.bases());
        bases.for_each(|slot| is_overwritten[slot.name as usize] = true);

        let (mut numbers, mut count, mut bytes) = (vec![None; slots], 0, 0);
        let mut vacant: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for Line { cue, frees, .. } in lines {
            let is_fresh = matches!(cue.action, Action::Launch(_)) && cue.bases().is_empty();
            for slot in cue.writes.iter().filter(|x| is_fresh && !is_overwritten[x.name as usize]) {
                let room = &mut numbers[slot.name as usize];
                *room = vacant.get_mut(&slot.bytes()).and_then(Vec::pop);
                if room.is_none() && slot.bytes() <= LARGEST_ROOM.min(MOST_BYTES - bytes) {
                    (*room, count, bytes) = (Some(count), count + 1, bytes + slot.bytes());
                }
            }
            // The result of these lives on in the buffer of what they read.
            let passes_on = matches!(cue.action, Action::Acquittal | Action::Alias);
            for slot in frees.iter().filter(|_| !passes_on) {
                vacant.entry(slot.bytes()).or_default().extend(numbers[slot.name as usize]);
            }
        }
        Rooms { numbers, buffers: Mutex::new(vec![SmallVec::new(); count]) }
    }

    /// Memory for `slot` that nothing else holds.
    pub fn allocate(&self, engine: &Engine, slot: Slot) -> Result<Stored> {
        let Some(room) = self.numbers[slot.name as usize] else {
            return engine.allocate(slot.bytes());
        };
        let buffers = &mut lock(&self.buffers)[room];
        if let Some(idle) = buffers.iter().find(|storage| Arc::strong_count(storage) == 1) {
            return Ok(Stored { storage: idle.clone(), causes: Causes::default() });
        }
        let stored = engine.allocate(slot.bytes())?;
        if buffers.len() == BUFFERS_A_ROOM {
            buffers.remove(0);
        }
        buffers.push(stored.storage.clone());
        Ok(stored)
    }
}
