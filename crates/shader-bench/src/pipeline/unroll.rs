//! Writes out a description's loops and swaps, and finds which of its buffers are results.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::{Action, Call, Pass, Pipeline, Sources, Stage, at};
use crate::analysis::usage::Usage;
use crate::description::{self, Command, Loop, Statement};
use crate::layout::Buffer;
use crate::options::{Setting, Setup, last};
use crate::scope::Scope;
use crate::source::Source;

/// WebGPU has 4096 timestamps in a set.
const MAX_DISPATCHES: usize = 2048;
const MAX_STATEMENTS: usize = 8 * MAX_DISPATCHES;
const MAX_STAGES: usize = 256;

impl Pipeline {
    pub fn new(statements: &[Statement], originals: &Sources, setup: &Setup) -> Result<Pipeline> {
        let mut writer = Writer {
            originals,
            setup,
            pipeline: Pipeline::default(),
            sources: BTreeMap::new(),
            memories: Vec::new(),
            counters: Vec::new(),
            statements: 0,
        };
        for (file, original) in originals {
            let scope = Scope {
                settings: setup.set.iter().collect(),
                sources: originals.values().collect(),
                buffers: Vec::new(),
            };
            // An override may have a value in each pass alone. Any mistake is met again there.
            let shared = scope.constants_of(original).and_then(|x| writer.source(file, x));
            writer.pipeline.shared_sources.extend(shared);
        }
        writer.follow(statements)?;
        writer.finish()
    }
}

/// What has happened so far to the buffer that had this name at the start.
#[derive(Default)]
struct Memory {
    name: String,
    /// The memory that has the name now.
    holder: usize,
    /// The line that first had the name.
    line: usize,
    /// As the name is first bound.
    buffer: Option<Buffer>,
    /// Whether it is read before anything writes it.
    is_read_first: Option<bool>,
    has_atomics_first: bool,
    is_writable: bool,
    is_written: bool,
    /// Whether its first use updates it in place, so that a program would keep it for its next run.
    is_state: bool,
    /// Whether no dispatch has only read it since the last that wrote it, or it is state.
    is_result: bool,
}

/// A file, and the bits of its constants' values.
type SourceKey = (Option<String>, Vec<(String, u64)>);

struct Writer<'a> {
    originals: &'a Sources,
    setup: &'a Setup,
    pipeline: Pipeline,
    sources: BTreeMap<SourceKey, Rc<Source>>,
    memories: Vec<Memory>,
    counters: Vec<Setting>,
    statements: usize,
}

impl Writer<'_> {
    fn follow(&mut self, statements: &[Statement]) -> Result<()> {
        for &Statement { line, ref command } in statements {
            at(line, self.count())?;
            match command {
                Command::Pass(pass) => at(line, self.call(line, pass))?,
                Command::Loop(turns) => self.repeat(line, turns)?,
                Command::Swap(names) => {
                    let [a, b] = names.each_ref().map(|name| self.name(name, line));
                    let holders = (self.memories[b].holder, self.memories[a].holder);
                    (self.memories[a].holder, self.memories[b].holder) = holders;
                    if !self.pipeline.swaps.contains(&[a, b]) {
                        self.pipeline.swaps.push([a, b]);
                    }
                }
                Command::Clear(name) => {
                    let holder = self.holder(name, line);
                    let memory = &mut self.memories[holder];
                    (memory.is_writable, memory.is_result) = (true, false);
                    memory.is_read_first.get_or_insert(false);
                    self.pipeline.actions.push(Action::Clear(holder));
                }
            }
        }
        Ok(())
    }

    fn count(&mut self) -> Result<()> {
        self.statements += 1;
        ensure!(
            self.statements <= MAX_STATEMENTS && self.pipeline.actions.len() <= MAX_DISPATCHES,
            "the pipeline has over {MAX_DISPATCHES} steps; give its loops fewer turns"
        );
        Ok(())
    }

    fn scope<'b>(&'b self, own: &'b [Setting]) -> Scope<'b> {
        let sources = self.pipeline.shared_sources.iter().map(|source| &**source);
        Scope {
            settings: [&self.setup.set, &self.counters, own].into_iter().flatten().collect(),
            sources: sources.chain(self.originals.values()).collect(),
            buffers: Vec::new(),
        }
    }

    fn repeat(&mut self, line: usize, Loop { counter, range, body }: &Loop) -> Result<()> {
        let value = |text: &String| {
            at(line, self.scope(&[]).evaluate(text).with_context(|| format!("`{text}`")))
        };
        let (first, last, step) = (value(&range[0])?, value(&range[1])?, value(&range[2])?);
        ensure!(step != 0.0, "line {line}: a loop with a step of 0 never ends; give it another");
        let values = (0..).map(|turn| first + f64::from(turn) * step);
        for value in values.take_while(|value| (last - value) * step >= 0.0) {
            at(line, self.count())?;
            let outer = self.counters.len();
            self.counters
                .extend(counter.clone().map(|name| Setting { name, value: value.to_string() }));
            self.follow(body)?;
            self.counters.truncate(outer);
        }
        Ok(())
    }

    /// The memory that had this name at the start.
    fn name(&mut self, name: &str, line: usize) -> usize {
        self.memories.iter().position(|memory| memory.name == name).unwrap_or_else(|| {
            let holder = self.memories.len();
            self.memories.push(Memory { name: name.into(), holder, line, ..Memory::default() });
            holder
        })
    }

    fn holder(&mut self, name: &str, line: usize) -> usize {
        let named = self.name(name, line);
        self.memories[named].holder
    }

    fn source(&mut self, file: &Option<String>, set: BTreeMap<String, f64>) -> Result<Rc<Source>> {
        let key = (file.clone(), set.iter().map(|(name, x)| (name.clone(), x.to_bits())).collect());
        if !self.sources.contains_key(&key) {
            self.sources.insert(key.clone(), Rc::new(self.originals[file].with(&set)?));
        }
        Ok(self.sources[&key].clone())
    }

    fn stage(&mut self, pass: &description::Pass) -> Result<usize> {
        let original = &self.originals[&pass.file];
        let way_out = "name one of its entry points, as in `pass FILE.wgsl:ENTRY`";
        let entry = original.entry_points(pass.entry.as_slice(), way_out)?.swap_remove(0);
        let constants = self.scope(&pass.options.set).constants_of(original)?;
        let source = self.source(&pass.file, constants)?;
        let stages = &mut self.pipeline.stages;
        let is_same = |known: &Stage| Rc::ptr_eq(&known.source, &source) && known.entry == entry;
        if let Some(index) = stages.iter().position(is_same) {
            return Ok(index);
        }
        ensure!(
            stages.len() < MAX_STAGES,
            "its passes set constants in over {MAX_STAGES} ways; make the one that changes a uniform"
        );
        stages.push(Stage::new(source, entry, self.setup)?);
        Ok(stages.len() - 1)
    }

    fn call(&mut self, line: usize, pass: &description::Pass) -> Result<()> {
        let stage = self.stage(pass);
        let stage = match &pass.file {
            Some(file) => stage.with_context(|| file.clone())?,
            None => stage?,
        };
        let Stage { entry, buffers, usages, .. } = &self.pipeline.stages[stage];
        let (entry, buffers, usages) = (entry.clone(), buffers.clone(), usages.clone());
        let variables: Vec<&str> = buffers.iter().map(|buffer| &*buffer.name).collect();
        if let Some(stray) = pass.options.bind.iter().find(|x| !variables.contains(&&*x.name)) {
            bail!("--bind names `{}`, but `{entry}` uses {}", stray.name, variables.join(", "));
        }

        let mut bound = Vec::new();
        for buffer in &buffers {
            let name = last(&pass.options.bind, &[&buffer.name]).unwrap_or(&buffer.name);
            bound.push(self.bind(name, buffer, line)?);
        }
        let indirect = pass.options.indirect.as_deref().map(|text| {
            let holder = self.holder(text.split(',').next().unwrap_or_default().trim(), line);
            self.memories[holder].is_read_first.get_or_insert(true);
            self.memories[holder].is_result = false;
            self.pipeline.usages.push((self.memories[holder].name.clone(), Usage::Small));
            holder
        });
        for (buffer, holder) in buffers.iter().zip(&bound).filter(|(x, _)| x.is_writable) {
            ensure!(
                bound.iter().chain(&indirect).filter(|other| *other == holder).count() == 1,
                "`{entry}` may write `{}` and has the same memory a second time, which WebGPU \
                 forbids; give it two buffers, and swap them",
                buffer.name
            );
        }
        self.note_usages(&usages, |name| Some(bound[variables.iter().position(|x| *x == name)?]));

        let passes = &mut self.pipeline.passes;
        let index = passes.iter().position(|known| known.line == line).unwrap_or_else(|| {
            let file = pass.file.as_ref().filter(|_| self.originals.len() > 1);
            let name = file.map_or(entry.clone(), |file| format!("{file}:{entry}"));
            passes.push(Pass { name, line, options: pass.options.clone() });
            passes.len() - 1
        });
        let call = Call { pass: index, stage, counters: self.counters.clone(), bound, indirect };
        self.pipeline.actions.push(Action::Call(call));
        Ok(())
    }

    /// Gives the memory that a variable is bound to under `name`.
    fn bind(&mut self, name: &str, variable: &Buffer, line: usize) -> Result<usize> {
        let named = self.name(name, line);
        let first = || Buffer { name: name.into(), ..variable.clone() };
        let buffer = self.memories[named].buffer.get_or_insert_with(first);
        match (&mut buffer.texture, variable.texture) {
            (None, None) => {}
            (Some(_), Some(new)) if !new.is_storage => {}
            (Some(old), Some(new)) if !old.is_storage || old.format == new.format => *old = new,
            _ => bail!(
                "`{}` is declared otherwise than `{name}` was in an earlier pass; give it a name \
                 of its own with --bind {0}=NAME",
                variable.name
            ),
        }
        let holder = self.memories[named].holder;
        let memory = &mut self.memories[holder];
        memory.is_writable |= variable.is_writable;
        memory.is_written |= variable.is_written;
        if variable.is_touched() {
            if memory.is_read_first.is_none() {
                memory.is_read_first = Some(variable.is_read);
                memory.has_atomics_first = variable.has_atomics;
                memory.is_state = variable.is_read && variable.is_written;
            }
            memory.is_result = variable.is_written || memory.is_state;
        }
        Ok(holder)
    }

    /// Keeps a stage's usages under the names of the memories that `bound` finds for its variables.
    fn note_usages(&mut self, usages: &[(String, Usage)], bound: impl Fn(&str) -> Option<usize>) {
        let name = |variable: &str| Some(self.memories[bound(variable)?].name.clone());
        for (variable, usage) in usages {
            let usage = match usage {
                Usage::IndexOf(array) => name(array).map_or(Usage::Small, Usage::IndexOf),
                other => other.clone(),
            };
            let new = name(variable).map(|name| (name, usage));
            let new = new.filter(|new| !self.pipeline.usages.contains(new));
            self.pipeline.usages.extend(new);
        }
    }

    fn finish(self) -> Result<Pipeline> {
        let Writer { mut pipeline, memories, setup, .. } = self;
        let bound = memories.iter().filter(|memory| memory.buffer.is_some());
        let names = bound.map(|memory| &*memory.name).collect::<Vec<_>>().join(", ");
        let swapped: BTreeSet<usize> = pipeline.swaps.iter().flatten().copied().collect();
        let has_own_results = memories.iter().any(|memory| setup.result.contains(&memory.name));
        for (index, memory @ Memory { name, line, .. }) in memories.iter().enumerate() {
            let Some(buffer) = memory.buffer.clone() else {
                bail!("line {line}: no pass binds `{name}`; the buffers are {names}");
            };
            let (end, is_swapped) = (&memories[memory.holder], swapped.contains(&index));
            let is_result =
                if has_own_results { setup.result.contains(name) } else { end.is_result };
            ensure!(
                end.is_written || !is_result,
                "no pass writes `{name}`; take it out of --result"
            );
            pipeline.ends.push(memory.holder);
            pipeline.buffers.push(Buffer {
                is_writable: memory.is_writable || is_swapped,
                is_read: memory.is_read_first == Some(true),
                has_atomics: memory.has_atomics_first,
                is_written: end.is_written,
                is_result,
                ..buffer
            });
        }
        let Some(first) = pipeline.stages.first() else {
            bail!("no pass runs; give its loops more turns");
        };
        ensure!(
            pipeline.buffers.iter().any(|buffer| buffer.is_written),
            "`{}` writes to no var<storage, read_write> and no storage texture, so it has no result",
            first.entry
        );
        ensure!(
            pipeline.buffers.iter().any(|buffer| buffer.is_result),
            "all that it writes is read or cleared afterwards; name its result with --result NAME"
        );
        for action in &pipeline.actions {
            if let Action::Clear(index) | Action::Call(Call { indirect: Some(index), .. }) = action
            {
                let Memory { name, line, .. } = &memories[*index];
                ensure!(
                    pipeline.buffers[*index].texture.is_none(),
                    "`{name}` of line {line} is a texture; only a buffer can be cleared or give a grid"
                );
            }
        }
        let names: Vec<String> = pipeline.passes.iter().map(|pass| pass.name.clone()).collect();
        for pass in &mut pipeline.passes {
            if names.iter().filter(|name| **name == pass.name).count() > 1 {
                pass.name += &format!(", line {}", pass.line);
            }
        }
        Ok(pipeline)
    }
}
