//! The threads that work together on one row.

use situ_core::Lane;

use crate::Compiler;
use crate::pass::Pass;
use crate::planner::Planner;
use crate::shader::{File, wgsl};

/// The quads that a GPU's thread takes of a row, unless the row is too long for the largest team.
pub(crate) const SHARE: usize = 4;

/// One thread, a part of a subgroup, or a whole workgroup.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    /// The threads of a team.
    pub size: usize,
    /// The threads of a workgroup.
    threads: usize,
    file: File,
    /// The file that gives each thread its place among them.
    seats: File,
}

/// Whether partial results made of `lane` can be shuffled.
fn shuffles(lane: Option<Lane>) -> bool {
    matches!(lane, Some(Lane::F32 | Lane::I32 | Lane::U32))
}

impl Planner<'_> {
    /// Teams of one thread.
    pub(crate) fn solo(&self) -> Team {
        let threads = if self.target.software { 8 } else { 64 };
        Team { size: 1, threads, file: wgsl!("team_solo"), seats: wgsl!("seats_threads") }
    }

    /// The workgroup for a run of `len` elements. `lane` is that of its partial results, if they
    /// are numbers or vectors.
    pub(crate) fn workgroup(&self, len: usize, lane: Option<Lane>) -> Team {
        let wanted = match self.choice().team {
            0 if self.target.software => 64,
            0 => len.div_ceil(4 * SHARE),
            chosen => chosen,
        };
        let threads = self.threads(wanted.clamp(64, 256).next_power_of_two());
        let file = match self.target.subgroup_sizes {
            Some(_) if shuffles(lane) => wgsl!("team_subgroup"),
            _ => wgsl!("team_tree"),
        };
        Team { size: threads, threads, file, seats: wgsl!("seats_threads") }
    }

    /// The team for a run of `len` elements: on a GPU, short runs alone go without a workgroup.
    pub(crate) fn team(&self, len: usize, lane: Option<Lane>) -> Team {
        let wanted = match self.choice().team {
            0 if self.target.software || len <= 32 => 1,
            0 => len.div_ceil(4 * SHARE),
            chosen => chosen,
        };
        if wanted == 1 {
            return self.solo();
        }
        self.lanes(wanted, lane).unwrap_or_else(|| self.workgroup(len, lane))
    }

    /// A part of a subgroup with at least `wanted` lanes, if the device has one.
    pub(crate) fn lanes(&self, wanted: usize, lane: Option<Lane>) -> Option<Team> {
        // Spare teams return early, after which a browser allows no shuffle. For DX12, naga only
        // guesses a thread's subgroup from its index.
        if crate::WASM || self.target.browser || self.target.compiler == Compiler::Dxc {
            return None;
        }
        let lanes = self.target.subgroup_sizes.filter(|_| shuffles(lane));
        let fits = |&size: &usize| {
            wanted <= size && lanes.is_some_and(|(fewest, _)| size <= fewest as usize)
        };
        let size = [8, 32].into_iter().find(fits)?;
        let (file, seats) = (wgsl!("team_lanes"), wgsl!("seats_lanes"));
        Some(Team { size, threads: self.threads(128), file, seats })
    }
}

impl Team {
    /// Gives `pass` this team's files, `THREADS`, `TEAM` and `params.teams`, and returns its
    /// workgroups.
    pub fn join(self, pass: &mut Pass<'_>, teams: usize) -> usize {
        pass.include(self.file).constant("THREADS", self.threads).constant("TEAM", self.size);
        pass.include(self.seats).param("teams", teams);
        teams.div_ceil(self.threads / self.size)
    }
}
