//! The threads that work together on one row.

use situ_core::Lane;

use crate::pass::Pass;
use crate::planner::Planner;
use crate::shader::{File, wgsl};

/// One thread, or a whole workgroup.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    /// The threads of a team.
    pub size: usize,
    /// The threads of a workgroup.
    threads: usize,
    file: File,
}

impl Planner<'_> {
    /// Teams of one thread.
    pub(crate) fn solo(&self) -> Team {
        let threads = if self.target.software { 8 } else { 64 };
        Team { size: 1, threads, file: wgsl!("team_solo") }
    }

    /// The workgroup for a run of `len` elements. `lane` is that of its partial results, if they
    /// are numbers or vectors.
    pub(crate) fn workgroup(&self, len: usize, lane: Option<Lane>) -> Team {
        let threads = self.threads(if len <= 4096 || self.target.software { 64 } else { 256 });
        let shuffles = matches!(lane, Some(Lane::F32 | Lane::I32 | Lane::U32));
        let file = match self.target.subgroup_sizes {
            Some(_) if shuffles => wgsl!("team_subgroup"),
            _ => wgsl!("team_tree"),
        };
        Team { size: threads, threads, file }
    }

    /// The team for a run of `len` elements: on a GPU, short runs alone go without a workgroup.
    pub(crate) fn team(&self, len: usize, lane: Option<Lane>) -> Team {
        if self.target.software || len <= 32 { self.solo() } else { self.workgroup(len, lane) }
    }
}

impl Team {
    /// Gives `pass` this team's file, `THREADS` and `params.teams`, and returns its workgroups.
    pub fn join(self, pass: &mut Pass<'_>, teams: usize) -> usize {
        pass.include(self.file).constant("THREADS", self.threads).param("teams", teams);
        teams.div_ceil(self.threads / self.size)
    }
}
