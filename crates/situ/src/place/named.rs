//! Gives the members of a [`Place`](super::Place) new values by name.

use std::collections::{BTreeMap, HashMap};

use situ_core::{Result, Value, ensure};

use super::{Member, Place, Role};
use crate::Tensor;

/// Gives every member its tensor, or none. `context` opens the error.
pub(crate) fn load(
    place: &mut (impl Place + ?Sized),
    mut tensors: BTreeMap<String, Tensor>,
    context: &str,
) -> Result<()> {
    let (members, mut problems) = (super::members(place), Problems::default());
    let sources = problems.pair(&members, &mut tensors);
    problems.verdict(context, &tensors)?;
    super::replace(place, placed_like(&members, sources)?);
    Ok(())
}

/// Everything that keeps named tensors from fitting a model.
#[derive(Default)]
pub(crate) struct Problems {
    missing: Vec<String>,
    misshaped: Vec<String>,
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

    /// Takes a tensor for each member. They are all there unless a problem was noted.
    pub fn pair(
        &mut self,
        members: &[Member],
        tensors: &mut BTreeMap<String, Tensor>,
    ) -> Vec<Tensor> {
        let take_given = |Member { name, tensor, .. }: &Member| {
            tensors.contains_key(name).then(|| self.take(tensors, name, tensor.shape()))
        };
        let given: Vec<Option<Option<Tensor>>> = members.iter().map(take_given).collect();
        let mut first_clones = HashMap::new();
        for (member, found) in members.iter().zip(&given) {
            if let (Role::Param(id), Some(found)) = (member.role, found) {
                first_clones.entry(id).or_insert(found);
            }
        }
        let source =
            |(Member { name, tensor, role }, found): (&Member, &Option<_>)| match (found, role) {
                (Some(found), _) => Option::clone(found),
                (None, Role::Param(id)) if first_clones.contains_key(id) => {
                    first_clones[id].clone()
                }
                (None, _) => self.take(tensors, name, tensor.shape()),
            };
        members.iter().zip(&given).filter_map(source).collect()
    }

    /// An error that lists every problem, and the tensors that are left over.
    pub fn verdict(self, context: &str, extra: &BTreeMap<String, Tensor>) -> Result<()> {
        let extra = extra.keys().map(|name| format!("{name:?}")).collect();
        let lists = [("missing", self.missing), ("extra", extra), ("wrong shape", self.misshaped)];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let report: Vec<String> =
            lists.map(|(kind, names)| format!("{kind}: {}", names.join(", "))).collect();
        ensure!(
            report.is_empty(),
            Format,
            "{context}: the tensors do not fit the model; {}",
            report.join("; ")
        );
        Ok(())
    }
}

/// Each source with all the options of its member, and computed. Clones that are given equal values
/// share storage.
pub(crate) fn placed_like(members: &[Member], sources: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let mut earlier_clones: HashMap<u64, Vec<usize>> = HashMap::new();
    let mut placed: Vec<Tensor> = Vec::new();
    for (Member { tensor, role, .. }, mut source) in members.iter().zip(&sources) {
        if let Role::Param(id) = role {
            let earlier = earlier_clones.entry(*id).or_default();
            match earlier.iter().find(|&&other| are_equal(&sources[other], source)) {
                Some(&other) => source = &placed[other],
                None => earlier.push(placed.len()),
            }
        }
        let source = source.detach().to((tensor, tensor.memory_format()))?;
        placed.push(tensor.leaf_key().map_or(source.clone(), |key| source.leaf(key)));
    }
    Value::start_all(placed.iter().map(|tensor| &tensor.value))?;
    Ok(placed)
}

/// Tensors that cannot be read now, as on a browser's GPU, count as different.
fn are_equal(a: &Tensor, b: &Tensor) -> bool {
    let have_equal_bytes = || matches!((a.to_bytes(), b.to_bytes()), (Ok(a), Ok(b)) if a == b);
    a.identity() == b.identity() || a.dtype() == b.dtype() && have_equal_bytes()
}
