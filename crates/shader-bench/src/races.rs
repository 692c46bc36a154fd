//! Looks for results that depend on luck, or on what memory held before.

use anyhow::{Context, Result};

use crate::compare::Tolerance;
use crate::layout::Slot;
use crate::outcome::{Outcome, Rejection};
use crate::poison;
use crate::seeds::Trial;

/// How many more times the same run is made.
const REPEATS: usize = 3;

/// How the results vary from run to run beyond the tolerance, if they do. A smaller change is added
/// to the `warnings`.
pub async fn variation(
    outcome: &Outcome<'_>,
    tolerance: Tolerance,
    warnings: &mut Vec<String>,
) -> Result<Option<Rejection>> {
    let mut unsteady = None;
    for _ in 0..REPEATS {
        let again = outcome.entrant.run(&outcome.entrant.plan.launch).await;
        let again = again.context("it fails in some runs only")?;
        if let Some(difference) = outcome.change_in(&again, tolerance).await {
            return Ok(Some(difference.within(
                "its results vary between runs: ",
                "; look for a missing barrier, or for threads that use one place while another \
                 writes it",
            )));
        }
        let mut pairs = again.iter().zip(outcome.plain());
        let changed = pairs.find(|(new, old)| new.buffer.is_result && new.bytes != old.bytes);
        unsteady = unsteady.or(changed.map(|(new, _)| &new.buffer.name));
    }
    warnings.extend(unsteady.map(|name| {
        format!(
            "`{name}` varies between runs within the tolerance, as when terms come in any order"
        )
    }));
    Ok(None)
}

/// WGSL starts workgroup memory as zeros, so a shader that reads it early may be right.
pub async fn early_reads(outcome: &Outcome<'_>, tolerance: Tolerance) -> Option<String> {
    let plan = outcome.entrant.plan;
    let (mut launch, mut names) = (plan.launch.clone(), Vec::new());
    for (stage, shader) in plan.variant.pipeline.stages.iter().zip(&mut launch.shaders) {
        if let Some((wgsl, variables)) = poison::workgroup(stage) {
            shader.wgsl = wgsl;
            names.extend(variables);
        }
    }
    names.first()?;
    names.sort();
    names.dedup();
    let effect = match outcome.entrant.run(&launch).await {
        Ok(outputs) => outcome.change_in(&outputs, tolerance).await?.reason,
        Err(error) => format!("{error:#}"),
    };
    Some(format!(
        "it reads workgroup memory (`{}`) before it is written: with rubbish there, {effect}; \
         unless it counts on WGSL's zeros, add a workgroupBarrier() before the read",
        names.join("`, `")
    ))
}

/// A new buffer holds zeros, but one that an application uses again does not.
pub async fn stale_outputs(outcome: &Outcome<'_>, tolerance: Tolerance) -> Result<Option<String>> {
    let (entrant, shared) = (outcome.entrant, outcome.entrant.shared);
    if !entrant.plan.variant.cast().any(|(role, buffer)| shared.is_blank(role, buffer)) {
        return Ok(None);
    }
    let launch = entrant.plan.launch_on(Trial::Poisoned, shared)?;
    let outputs = match entrant.run(&launch).await {
        Ok(outputs) => outputs,
        Err(error) => return Ok(Some(format!("with rubbish in its outputs, {error:#}"))),
    };
    for (new, old) in outputs.iter().zip(outcome.plain()).filter(|(new, _)| new.buffer.is_result) {
        let is_left = |slot: Slot| {
            let value = slot.read(&new.bytes);
            value == poison::value(slot) && value != slot.read(&old.bytes)
        };
        let mut left = new.buffer.array_slots().enumerate().filter(|&(_, slot)| is_left(slot));
        if let Some((first, _)) = left.next() {
            return Ok(Some(format!(
                "it never writes {} of the {} numbers of `{}`, first {}; unless those are spare, \
                 check its grid and its bounds",
                1 + left.count(),
                new.buffer.length(),
                new.buffer.name,
                new.place(first),
            )));
        }
    }
    Ok(outcome.change_in(&outputs, tolerance).await.map(|difference| {
        format!(
            "it reads part of a buffer that no pass wrote: with rubbish there, {}; add `clear NAME` \
             if it needs zeros",
            difference.reason
        )
    }))
}
