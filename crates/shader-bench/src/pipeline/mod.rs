//! Dispatches over shared buffers, in the order in which they run.

mod unroll;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use naga::TypeInner;

use crate::analysis::usage::{self, Usage};
use crate::analysis::{mip_level, uniformity};
use crate::description::PassOptions;
use crate::launch::Access;
use crate::layout::{self, Buffer};
use crate::options::{Setting, Setup, last_or_unnamed};
use crate::source::Source;
use crate::texture::Sampler;

/// The shaders that a description names. `None` is the one that holds it.
pub type Sources = BTreeMap<Option<String>, Source>;

/// A shader that runs once is a pipeline of one pass.
#[derive(Default)]
pub struct Pipeline {
    pub stages: Vec<Stage>,
    pub passes: Vec<Pass>,
    pub actions: Vec<Action>,
    /// The buffers and textures, in the order in which they are first bound.
    pub buffers: Vec<Buffer>,
    /// For each buffer's name, the buffer that has it after the last swap.
    pub ends: Vec<usize>,
    pub swaps: Vec<[usize; 2]>,
    /// What the shaders take the numbers of buffers for.
    pub usages: Vec<(String, Usage)>,
    /// The shaders with the settings that all passes share.
    pub shared_sources: Vec<Rc<Source>>,
}

/// An entry point, with values for its constants.
pub struct Stage {
    pub source: Rc<Source>,
    pub entry: String,
    pub workgroup: [u32; 3],
    pub buffers: Vec<Buffer>,
    pub samplers: Vec<Sampler>,
    usages: Vec<(String, Usage)>,
}

/// A line of the description that runs a shader.
pub struct Pass {
    pub name: String,
    pub line: usize,
    pub options: PassOptions,
}

pub enum Action {
    Call(Call),
    Clear(usize),
}

/// One turn of a pass.
pub struct Call {
    pub pass: usize,
    pub stage: usize,
    /// The counters of the loops around it.
    pub counters: Vec<Setting>,
    /// The buffer for each of the stage's.
    pub bound: Vec<usize>,
    pub indirect: Option<usize>,
}

/// Says in which line of a description an error arose.
pub fn at<T>(line: usize, result: Result<T>) -> Result<T> {
    if line == 0 { result } else { result.with_context(|| format!("line {line}")) }
}

impl Pipeline {
    /// The buffers that swaps bring under one name with this one, itself first.
    pub fn partners(&self, buffer: usize) -> Vec<usize> {
        let (mut all, mut done) = (vec![buffer], 0);
        while let Some(&next) = all.get(done) {
            for &other in self.swaps.iter().filter(|pair| pair.contains(&next)).flatten() {
                if !all.contains(&other) {
                    all.push(other);
                }
            }
            done += 1;
        }
        all
    }

    /// Where a pass may ask for a further mip level as it samples a storage texture, and its name.
    pub fn missed_mip_level(&self) -> Option<(String, &str)> {
        self.actions.iter().find_map(|action| {
            let Action::Call(Call { stage, bound, .. }) = action else { return None };
            let Stage { source, buffers, .. } = &self.stages[*stage];
            let bound = bound.iter().map(|&index| &self.buffers[index]);
            let (_, stored) = buffers.iter().zip(bound).find(|(variable, buffer)| {
                matches!(variable.access, Access::Sampled(_))
                    && buffer.texture.is_some_and(|texture| texture.is_storage)
            })?;
            Some((mip_level(source)?, &*stored.name))
        })
    }
}

impl Stage {
    fn new(source: Rc<Source>, entry: String, setup: &Setup) -> Result<Stage> {
        let index = source.position(&entry);
        let buffers = layout::buffers(&source, index)?;
        uniformity::check(&source, index)?;
        let mut samplers = Vec::new();
        for (variable, _) in layout::variables(&source, index) {
            if let TypeInner::Sampler { comparison } = source.module.types[variable.ty].inner {
                let name = variable.name.clone().unwrap_or_default();
                let words = last_or_unnamed(&setup.sampler, &[&name]);
                samplers.push(Sampler::new(name, comparison, words)?);
            }
        }
        let (workgroup, usages) =
            (source.module.entry_points[index].workgroup_size, usage::all(&source, index));
        Ok(Stage { source, entry, workgroup, buffers, samplers, usages })
    }
}
