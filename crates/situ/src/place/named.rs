//! Gives the members of a [`Place`](super::Place) new values by name.

use std::collections::BTreeMap;

use situ_core::{Result, Value, ensure};

use super::{Member, Place};
use crate::Tensor;
use crate::list_map::ListMap;

/// Gives every member its tensor, or none. `context` opens the error.
pub(crate) fn load(
    place: &mut (impl Place + ?Sized),
    mut members: Vec<Member>,
    mut tensors: BTreeMap<String, Tensor>,
    context: &str,
) -> Result<()> {
    let mut problems = Problems::default();
    let sources = problems.pair(&members, &mut tensors)?;
    problems.verdict(context, "model", &tensors)?;
    give(&mut members, &sources)?;
    super::replace(place, members);
    Ok(())
}

/// Everything that keeps named tensors from fitting a model.
#[derive(Default)]
pub(crate) struct Problems {
    missing: Vec<String>,
    misshaped: Vec<String>,
    at_odds: Vec<String>,
}

impl Problems {
    /// Removes `name` from `tensors`, and gives it if it has this shape.
    pub fn take(
        &mut self,
        tensors: &mut BTreeMap<String, Tensor>,
        name: &str,
        shape: &[usize],
    ) -> Option<Tensor> {
        match tensors.remove(name) {
            Some(tensor) if tensor.shape() == shape => return Some(tensor),
            Some(tensor) => {
                self.misshaped.push(format!("{name:?} is {:?}, not {shape:?}", tensor.shape()))
            }
            None => self.missing.push(format!("{name:?}")),
        }
        None
    }

    /// Takes a tensor for each member, and the same one for members that are tied. They are all
    /// there unless a problem was noted.
    pub fn pair(
        &mut self,
        members: &[Member],
        tensors: &mut BTreeMap<String, Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut by_id = ListMap::<u64, (&str, Option<Tensor>)>::default();
        for member @ Member { name, tensor, .. } in members {
            let Some(id) = member.id().filter(|_| tensors.contains_key(name)) else { continue };
            let found = self.take(tensors, name, tensor.shape());
            match (by_id.get(id), found) {
                (None, found) => by_id.insert(id, (name, found)),
                (Some((first, Some(known))), Some(found)) if !are_equal(known, &found)? => {
                    self.at_odds.push(format!("{first:?} and {name:?}"));
                }
                _ => {}
            }
        }
        let source = |member: &Member| match member.id().and_then(|id| by_id.get(id)) {
            Some((_, found)) => found.clone(),
            None => self.take(tensors, &member.name, member.tensor.shape()),
        };
        Ok(members.iter().filter_map(source).collect())
    }

    /// An error that lists every problem, and the tensors that are left over.
    pub fn verdict(
        self,
        context: &str,
        taker: &str,
        extra: &BTreeMap<String, Tensor>,
    ) -> Result<()> {
        let extra = extra.keys().map(|name| format!("{name:?}")).collect();
        let tied =
            "tied, but not seen to be equal (give one of them, or untie them with `deep_clone`)";
        let lists = [
            ("missing", self.missing),
            ("extra", extra),
            ("wrong shape", self.misshaped),
            (tied, self.at_odds),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let report: Vec<String> =
            lists.map(|(kind, names)| format!("{kind}: {}", names.join(", "))).collect();
        ensure!(
            report.is_empty(),
            Format,
            "{context}: the tensors do not fit the {taker}; {}",
            report.join("; ")
        );
        Ok(())
    }
}

/// Gives each of `members` the elements of its source, and starts computing them.
pub(crate) fn give(members: &mut [Member], sources: &[Tensor]) -> Result<()> {
    let mut by_address = ListMap::<u64, Tensor>::default();
    for (member, source) in members.iter_mut().zip(sources) {
        let address = member.variable.as_ref().map(|variable| variable.address());
        member.tensor = match address.and_then(|address| by_address.get(address)) {
            Some(of_a_clone) => of_a_clone.clone(),
            None => member.holding(source)?,
        };
        address.into_iter().for_each(|address| by_address.insert(address, member.tensor.clone()));
    }
    Value::start_all(members.iter().map(|member| &member.tensor.value))
}

/// In the narrower of their dtypes. What cannot be read now, as on a browser's GPU, is not equal.
pub(crate) fn are_equal(a: &Tensor, b: &Tensor) -> Result<bool> {
    let dtype = std::cmp::min_by_key(a.dtype(), b.dtype(), |dtype| dtype.size());
    let bytes = |x: &Tensor| x.detach().to(dtype)?.to_bytes();
    if a.identity() == b.identity() {
        return Ok(true);
    }
    match bytes(a).and_then(|a| Ok(a == bytes(b)?)) {
        Err(error) if error.kind() == situ_core::ErrorKind::WouldBlock => Ok(false),
        known => known,
    }
}
