//! Refuses results that show nothing. Any two shaders would agree on those.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::compare::{Contents, show};
use crate::launch::{Dispatch, Grid, Launch, Step};
use crate::layout::{Buffer, Slot};
use crate::outcome::{Entrant, Outcome};
use crate::seeds::{Trial, Values};

const WAYS_OUT: &str = "give values that suit it with --input FILE or --range NAME=LOW,HIGH, or what it should \
                        make of them with --expect FILE; to time it anyway, add --unchecked";

/// So many equal or untouched numbers in a row are no accident.
const LONG_RUN: usize = 16;

/// The grid of a dispatch is no longer than this on any device.
const MAX_GROUPS: u32 = 65_535;

/// A writable buffer, before and after a run.
struct Change<'a> {
    before: Arc<Vec<u8>>,
    after: &'a Contents<'a>,
}

impl<'a> Change<'a> {
    fn all(launch: &Launch, outputs: &'a [Contents<'a>]) -> Vec<Change<'a>> {
        let starts =
            launch.outputs.iter().map(|&output| launch.resources[output].start.bytes.clone());
        starts.zip(outputs).map(|(before, after)| Change { before, after }).collect()
    }

    fn is_at(&self, slot: Slot) -> bool {
        slot.bits(&self.before) != slot.bits(&self.after.bytes)
    }

    /// The numbers from the first that changed to the last. The buffer may be larger than needed.
    fn span(&self) -> std::ops::Range<usize> {
        let slots = self.after.buffer.data_slots().enumerate();
        let mut changed = slots.filter(|&(_, slot)| self.is_at(slot)).map(|(index, _)| index);
        changed.next().map_or(0..0, |first| first..changed.last().unwrap_or(first) + 1)
    }

    /// Those up to the last that changed.
    fn results(&self) -> impl Iterator<Item = Slot> + use<'a> {
        self.after.buffer.data_slots().take(self.span().end)
    }
}

pub async fn require(outcome: &Outcome<'_>) -> Result<()> {
    let Entrant { plan, shared, .. } = outcome.entrant;
    let mut runs = Vec::new();
    // The large values are compared too loosely to count.
    for (values, outputs) in
        outcome.runs.iter().filter(|run| matches!(run.0, Values::Plain | Values::AllBits))
    {
        runs.push(match values {
            Values::Plain => Change::all(&plan.launch, outputs),
            _ => Change::all(&plan.launch_on(Trial::On(*values), shared)?, outputs),
        });
    }
    let mut checks = String::from("check its sizes");
    if plan.launch.dispatches().any(|x| matches!(x.grid, Grid::Indirect { .. })) {
        checks += ", and that no axis of its indirect grid is left at 0";
    }
    if plan.variant.results().count() > 1 {
        checks += ", or leave scratch space out with --result";
    }
    ensure!(
        runs.iter().flatten().any(|change| *change.before != change.after.bytes),
        "it changed none of its buffers; {checks}, or {WAYS_OUT}"
    );
    let has_input = plan.variant.cast().any(|(_, x)| x.is_read && x.array.is_some());
    for (index, plain) in runs[0].iter().enumerate().filter(|(_, x)| x.after.buffer.is_result) {
        require_numbers(plain)?;
        let changes: Vec<_> = runs.iter().map(|run| &run[index]).collect();
        require_variety(&changes, has_input, &checks)?;
        require_whole_grid(outcome.entrant, index, &runs[0], has_input).await?;
    }
    Ok(())
}

fn require_numbers(change: &Change) -> Result<()> {
    let Contents { buffer, bytes, .. } = change.after;
    let header = buffer.slots().take(buffer.slots().count() - buffer.data_slots().count());
    let floats = header.filter(|&slot| change.is_at(slot)).chain(change.results());
    let (mut all, mut lost) = (0, 0);
    for slot in floats.filter(|slot| slot.is_float()) {
        (all, lost) = (all + 1, lost + usize::from(!slot.read(bytes).is_finite()));
    }
    // Half may be lost, as in `sqrt(x)`, and the rest still tell.
    ensure!(
        5 * lost <= 3 * all,
        "{lost} of the {all} results in `{}` are NaN or infinite, which checks nothing; {WAYS_OUT}",
        buffer.name
    );
    Ok(())
}

/// `changes` are those of one buffer, on each set of values.
fn require_variety(changes: &[&Change], has_input: bool, checks: &str) -> Result<()> {
    let Buffer { name, .. } = changes[0].after.buffer;
    let results = changes.iter().flat_map(|x| x.results().map(|slot| (slot, &x.after.bytes)));
    let mut results = results.peekable();
    let Some(&(first, first_bytes)) = results.peek() else {
        let is_short = changes[0].after.buffer.length() < LONG_RUN;
        ensure!(is_short, "it changed nothing in `{name}`; {checks}, or {WAYS_OUT}");
        return Ok(());
    };
    let is_long = changes.iter().any(|change| change.span().end >= LONG_RUN);
    if has_input && is_long && results.all(|(slot, x)| slot.read(x) == first.read(first_bytes)) {
        let value = show(first, first_bytes);
        bail!("every result in `{name}` is {value}, which checks nothing; {WAYS_OUT}");
    }
    Ok(())
}

/// Refuses a grid that leaves an end of output `index` undone. An end may also be spare, as in a
/// sum's few results, so the test is whether more workgroups carry on with more of the input.
async fn require_whole_grid(
    entrant: &Entrant<'_>,
    index: usize,
    all: &[Change<'_>],
    has_input: bool,
) -> Result<()> {
    let (Entrant { plan, shared, .. }, own) = (entrant, &all[index]);
    let buffer = own.after.buffer;
    // Where dispatches differ, one may be meant to do a part.
    let grids: HashSet<_> = plan.launch.dispatches().map(|x| (x.pass, x.grid)).collect();
    if grids.len() > 1 || !plan.variant.pipeline.swaps.is_empty() {
        return Ok(());
    }
    let (span, length) = (own.span(), buffer.length());
    let is_long = |count: usize| count >= LONG_RUN.min(length.div_ceil(4));
    let ends = [0..span.start, span.end..length].map(|x| if is_long(x.len()) { x } else { 0..0 });
    if length == 0 || span.is_empty() || ends.iter().all(|end| end.is_empty()) {
        return Ok(());
    }
    let slots = || buffer.data_slots().enumerate();
    let undone = || slots().filter(|(at, _)| ends.iter().any(|end| end.contains(at))).map(|x| x.1);
    for axis in 0..3 {
        let mut launch = plan.launch.clone();
        for step in &mut launch.steps {
            if let Step::Dispatch(Dispatch { grid: Grid::Groups(groups), .. }) = step {
                groups[axis] = groups[axis].saturating_mul(2).min(MAX_GROUPS);
            }
        }
        // A shader that fails on another grid was written for its own.
        let Ok(outputs) = entrant.run(&launch).await else { continue };
        let mut wider = Change::all(&launch, &outputs);
        let agrees = |a: &Change, b: &Change, slot: Slot| {
            slot.bits(&a.after.bytes) == slot.bits(&b.after.bytes)
        };
        // One that shares its work among any number of workgroups, or appends, gives other results.
        let keeps_results = all.iter().zip(&wider).all(|(own, wider)| {
            own.after.buffer.slots().all(|slot| !own.is_at(slot) || agrees(own, wider, slot))
        });
        let wider = wider.swap_remove(index);
        if !keeps_results || !undone().any(|slot| wider.is_at(slot)) {
            continue;
        }
        let launch = Launch { steps: launch.steps, ..plan.launch_on(Trial::Shifted, shared)? };
        let Ok(outputs) = entrant.run(&launch).await else { continue };
        let shifted = Change::all(&launch, &outputs).swap_remove(index);
        let is_of_input = |slot| shifted.is_at(slot) && !agrees(&wider, &shifted, slot);
        ensure!(
            has_input && !undone().any(is_of_input),
            "its grid covers only part of `{name}`: it leaves {} of {length} numbers undone, and \
             more workgroups along {} go on with them; raise --threads or --groups, or shorten \
             it with {}",
            undone().count(),
            ["x", "y", "z"][axis],
            match buffer.texture {
                Some(_) => format!("--texture {}=WIDTH,HEIGHT", buffer.name),
                None => format!("--length {}=COUNT", buffer.name),
            },
            name = buffer.name,
        );
    }
    Ok(())
}
