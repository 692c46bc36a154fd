//! Turns a variant into a launch: its grids, and the contents of its buffers.

use anyhow::{Context, Result, bail, ensure};

use crate::launch::{Dispatch, Grid, Launch, Resource, Shader, Step};
use crate::layout::{self, Buffer, Field, Slot};
use crate::options::last;
use crate::pipeline::{Action, Call, Pass, Stage, at};
use crate::plan::Shared;
use crate::poison;
use crate::scope::Scope;
use crate::seeds::{self, Trial, Values};
use crate::variant::Variant;

pub fn launch(variant: &Variant, trial: Trial, shared: &Shared) -> Result<Launch> {
    let pipeline = &variant.pipeline;
    let shader = |Stage { source, entry, buffers, samplers, .. }: &Stage| Shader {
        entry: entry.clone(),
        wgsl: source.text.clone(),
        bindings: buffers.iter().map(|buffer| (buffer.name.clone(), buffer.access)).collect(),
        samplers: samplers.clone(),
    };
    let launch =
        Launch { shaders: pipeline.stages.iter().map(shader).collect(), ..Launch::default() };
    let places = vec![None; pipeline.buffers.len()];
    let mut filler = Filler { variant, trial, shared, launch, places };
    for action in &pipeline.actions {
        let step = match action {
            Action::Clear(index) => Step::Clear(filler.buffer(*index)?),
            Action::Call(call) => at(pipeline.passes[call.pass].line, filler.dispatch(call))?,
        };
        filler.launch.steps.push(step);
    }
    for (_, &end) in pipeline.buffers.iter().zip(&pipeline.ends).filter(|(x, _)| x.is_writable) {
        let output = filler.buffer(end)?;
        filler.launch.outputs.push(output);
    }
    Ok(filler.launch)
}

struct Filler<'a> {
    variant: &'a Variant,
    trial: Trial,
    shared: &'a Shared,
    launch: Launch,
    /// The resource of each of the pipeline's buffers, once it has one.
    places: Vec<Option<usize>>,
}

impl Filler<'_> {
    fn dispatch(&mut self, call: &Call) -> Result<Step> {
        let (variant, scope) = (self.variant, self.variant.scope_of(call));
        let (stage, pass) =
            (&variant.pipeline.stages[call.stage], &variant.pipeline.passes[call.pass]);
        let grid = self.grid(call, pass, &scope)?;
        let mut resources = Vec::new();
        for (variable @ Buffer { name, .. }, &index) in stage.buffers.iter().zip(&call.bound) {
            if variant.is_parameter(variable, index) {
                resources.push(self.add(&variant.roles[index], variable, &scope)?);
                continue;
            }
            let mut fields = variable.fields.iter();
            if let Some(field) = fields.find(|x| last(&pass.options.set, &x.names()).is_some()) {
                bail!(
                    "`{}` is in a buffer that the passes share; set it outside the pass, or make it \
                     a uniform",
                    field.path
                );
            }
            let (has, needs) = (variant.pipeline.buffers[index].bytes(), variable.bytes());
            ensure!(
                has >= needs,
                "`{name}` needs {needs} bytes but is given {has}; raise its --length"
            );
            resources.push(self.buffer(index)?);
        }
        Ok(Step::Dispatch(Dispatch { pass: call.pass, shader: call.stage, resources, grid }))
    }

    fn grid(&mut self, call: &Call, Pass { options, .. }: &Pass, scope: &Scope) -> Result<Grid> {
        let Variant { pipeline, setup, .. } = self.variant;
        if let (Some(index), Some(text)) = (call.indirect, &options.indirect) {
            let offset = text.split_once(',').map_or(Ok(0.0), |(_, bytes)| scope.evaluate(bytes));
            let offset = offset.with_context(|| format!("--indirect {text}"))?;
            let bytes = pipeline.buffers[index].bytes();
            ensure!(
                offset % 4.0 == 0.0 && (0.0..=bytes as f64 - 12.0).contains(&offset),
                "--indirect {text}: the buffer has {bytes} bytes; give it three u32 at a byte that \
                 is a multiple of 4"
            );
            return Ok(Grid::Indirect { resource: self.buffer(index)?, offset: offset as usize });
        }
        let stage = &pipeline.stages[call.stage];
        let extent = |flag, text| scope.extent(text).with_context(|| format!("{flag} {text}"));
        let (sizes, divisors) = match (
            &options.threads,
            &options.groups,
            &setup.threads,
            &setup.groups,
        ) {
            (Some(text), ..) | (_, None, Some(text), _) => {
                (extent("--threads", text)?, stage.workgroup)
            }
            (_, Some(text), ..) | (.., Some(text)) => (extent("--groups", text)?, [1; 3]),
            _ => {
                let bound = stage.buffers.iter().zip(&call.bound);
                let textures =
                    bound.filter_map(|(x, &index)| Some((x, pipeline.buffers[index].texture?)));
                let (_, texture) = textures.min_by_key(|(variable, _)| !variable.is_written).context(
                    "the size of the grid is missing; add --threads X[,Y[,Z]] or --groups X[,Y[,Z]]",
                )?;
                (texture.size.into(), stage.workgroup)
            }
        };
        Ok(Grid::Groups(
            [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |x| x.div_ceil(divisors[axis]))),
        ))
    }

    /// The resource of one of the pipeline's buffers.
    fn buffer(&mut self, index: usize) -> Result<usize> {
        if let Some(place) = self.places[index] {
            return Ok(place);
        }
        let variant = self.variant;
        let place =
            self.add(&variant.roles[index], &variant.pipeline.buffers[index], &variant.scope())?;
        Ok(*self.places[index].insert(place))
    }

    fn add(&mut self, role: &str, buffer: &Buffer, scope: &Scope) -> Result<usize> {
        let Filler { variant, trial, shared, .. } = *self;
        let values = if let Trial::On(values) = trial { values } else { Values::Plain };
        let mut bytes = contents(scope, role, buffer, values, shared)?;
        match trial {
            Trial::Nudged(turn) => {
                seeds::nudge(&mut bytes, buffer, role, turn, seeds::nudge_size(variant));
            }
            // Offsets that are out of order could make a loop all but endless.
            Trial::Shifted if shared.seeds.bound(role).is_none() => {
                seeds::shift(&mut bytes, buffer)
            }
            Trial::Poisoned if shared.is_blank(role, buffer) => poison::fill(&mut bytes, buffer),
            _ => {}
        }
        let is_seen = buffer.is_read || buffer.has_atomics || variant.pipeline.actions.len() > 1;
        self.launch.resources.push(Resource {
            start: shared.store(bytes),
            texture: buffer.texture,
            is_writable: buffer.is_writable,
            is_restored: buffer.is_writable && is_seen,
        });
        Ok(self.launch.resources.len() - 1)
    }
}

/// What a buffer holds before the shader runs.
fn contents(
    scope: &Scope,
    role: &str,
    buffer: &Buffer,
    values: Values,
    shared: &Shared,
) -> Result<Vec<u8>> {
    let (mut bytes, given) = (vec![0; buffer.bytes()], shared.inputs.get(role));
    let is_seeded = shared.is_input(role, buffer);
    let takes_seed = |slot: &Slot| shared.is_seeded(role, *slot);
    match given {
        Some(Some(data)) => {
            data.fill(&mut bytes, buffer)
                .with_context(|| format!("the input of `{}`", buffer.name))?;
        }
        None if is_seeded => {
            shared.seeds.fill(
                &mut bytes,
                buffer.array_slots().filter(takes_seed),
                [role; 2],
                values,
            );
            buffer.texture.inspect(|texture| texture.add_blotches(&mut bytes));
        }
        _ => {}
    }
    let is_filled = matches!(given, Some(None)) || given.is_some() && buffer.array.is_none();
    let picks = |name| scope.sources.iter().any(|source| source.picks(name));
    let mut unset = Vec::new();
    for field @ Field { path, slots, .. } in &buffer.fields {
        let own_name = field.names()[2];
        let is_padding = own_name.starts_with('_')
            || own_name.starts_with("pad") && own_name.ends_with(char::is_numeric)
            || matches!(own_name, "pad" | "padding");
        // Many shaders share one large struct, and each reads a little of it.
        let is_unused = !picks(own_name) && buffer.fields.iter().any(|x| picks(x.names()[2]));
        match scope.setting(&field.names()) {
            Some((text, numbers)) => (numbers.and_then(|x| set(&mut bytes, slots, &x)))
                .with_context(|| format!("cannot set `{path}` to {text}"))?,
            None if is_filled || is_padding => {}
            None if field.is_array && is_seeded => {
                let slots = slots.iter().copied().filter(takes_seed);
                shared.seeds.fill(&mut bytes, slots, [role, own_name], values);
            }
            None if is_unused || buffer.is_writable && (buffer.is_written || !buffer.is_read) => {}
            None => {
                let values = vec![layout::name(slots[0].scalar).to_uppercase(); slots.len()];
                unset.push((path, format!(" --set {path}={}", values.join(","))));
            }
        }
    }
    if let [(first, _), ..] = unset[..] {
        bail!("`{first}` has no value; add{}", unset.iter().map(|x| &*x.1).collect::<String>());
    }
    Ok(bytes)
}

fn set(bytes: &mut [u8], slots: &[Slot], numbers: &[f64]) -> Result<()> {
    let (given, wanted) = (numbers.len(), slots.len());
    ensure!(given == wanted, "it takes {wanted} of {}, not {given}", layout::name(slots[0].scalar));
    slots.iter().zip(numbers).try_for_each(|(slot, &number)| slot.write(bytes, number))
}
