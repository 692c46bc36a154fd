//! Dispatches over shared buffers, in the order in which they run.

mod unroll;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use naga::TypeInner;

use crate::analysis::usage::{self, Usage};
use crate::analysis::{mip_uses, uniformity};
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

    /// Words for a pass that may ask a storage texture for a mip level that it lacks.
    pub fn missed_mip_level(&self) -> Option<String> {
        self.actions.iter().find_map(|action| {
            let Action::Call(Call { pass, stage, bound, .. }) = action else { return None };
            let Stage { source, buffers, .. } = &self.stages[*stage];
            buffers.iter().zip(bound).find_map(|(variable, &index)| {
                let Buffer { name, texture, .. } = &self.buffers[index];
                let is_sampled = matches!(variable.access, Access::Sampled(_));
                texture.filter(|texture| texture.is_storage && is_sampled)?;
                let mut uses = mip_uses(source).into_iter();
                let asker = uses.find(|x| x.texture.is_none_or(|name| name == variable.name))?;
                Some(format!(
                    "line {}: its shader may ask `{name}` for a mip level above 0, at {}, but a \
                     texture that a pass writes has no other; bind each level as a texture of its own",
                    self.passes[*pass].line,
                    source.place(asker.span)
                ))
            })
        })
    }

    /// Words for what may round its results by more than the default tolerance.
    pub fn rounding(&self) -> Option<String> {
        let step = (1e3 * self.filter_step()).ceil() / 1e3;
        if step > 0.0 {
            return Some(format!(" (if filtering is the cause, add --absolute-tolerance {step})"));
        }
        let has_halves = self.stages.iter().any(|stage| stage.source.has_word("f16"));
        has_halves.then(|| " (if f16's rounding is the cause, raise --tolerance)".into())
    }

    /// What filtering may round its samples by: a step of the coarsest normalised texture.
    fn filter_step(&self) -> f64 {
        let is_linear = self.stages.iter().flat_map(|x| &x.samplers).any(|x| x.is_linear);
        let is_filtered = |x: &&Buffer| x.texture.is_some_and(|x| is_linear || x.has_mipmaps);
        let calls = self.actions.iter().filter_map(|action| match action {
            Action::Call(call) => Some(self.stages[call.stage].buffers.iter().zip(&call.bound)),
            Action::Clear(_) => None,
        });
        let sampled = calls.flatten().filter(|(x, _)| matches!(x.access, Access::Sampled(_)));
        let filtered = sampled.map(|(_, &index)| &self.buffers[index]).filter(is_filtered);
        filtered.filter_map(|x| Some(x.array_slots().next()?.step())).fold(0.0, f64::max)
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
