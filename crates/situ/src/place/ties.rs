//! Decides anew which members of a [`Place`] are one variable.

use super::{Change, Member, Place, Role, Variable, VisitorMut, members, replace};
use crate::list_map::ListMap;

/// Gives `place` variables of its own, with the same values and the same ties among them.
pub(crate) fn set_apart(place: &mut (impl Place + ?Sized)) {
    rebind(place, |_| false);
}

/// Makes `place` the replica with this number of what it was cloned from. Its parameters keep their
/// ids and go on sharing values, but are placed apart. Its statistics and random draws are its own.
pub(crate) fn make_replica(place: &mut (impl Place + ?Sized), number: usize) {
    rebind(place, |role| matches!(role, Role::Param(_)));
    place.visit_mut(&mut VisitorMut { change: Change::Replica(number as u64) });
}

fn rebind(place: &mut (impl Place + ?Sized), keeps_id: fn(Role) -> bool) {
    let mut members = members(place);
    let mut by_id = ListMap::<u64, Variable>::default();
    let mut by_address = ListMap::<u64, Variable>::default();
    for Member { tensor, role, variable, .. } in &mut members {
        let Some(old) = variable else { continue };
        let new = match (by_address.get(old.address()), by_id.get(old.id())) {
            (Some(made), _) => made.clone(),
            (None, Some(relative)) => relative.replica(tensor),
            (None, None) if keeps_id(*role) => old.replica(tensor),
            (None, None) => Variable::new(tensor),
        };
        by_id.insert(old.id(), new.clone());
        by_address.insert(old.address(), new.clone());
        *old = new;
    }
    replace(place, members);
    place.visit_mut(&mut VisitorMut { change: Change::Rebound(&by_id) });
}

/// The [`members`] of `place`, and then their replicas that are elsewhere. New values go to all.
pub(crate) fn members_and_replicas(place: &(impl Place + ?Sized)) -> Vec<Member> {
    let mut all = members(place);
    let mut known: Vec<u64> = all.iter().flat_map(|x| &x.variable).map(Variable::address).collect();
    known.sort_unstable();
    for place in 0..all.len() {
        for replica in all[place].variable.iter().flat_map(Variable::replicas).collect::<Vec<_>>() {
            if let Err(gap) = known.binary_search(&replica.address()) {
                known.insert(gap, replica.address());
                let (name, role) = (all[place].name.clone(), all[place].role);
                all.push(Member {
                    name,
                    tensor: (*replica).clone(),
                    role,
                    variable: Some(replica),
                });
            }
        }
    }
    all
}
