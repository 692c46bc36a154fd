//! A value that follows a parameter, so that every holder of the parameter sees each new version.
//!
//! Whatever is made from it, a clone or a view or an op's result, takes the version of that moment.
//! So the graph only ever holds nodes that never change.

use std::sync::{Arc, Mutex};

use crate::graph::{Node, State, Value, covers, out_of_order};
use crate::{error, lock};

impl Node {
    /// The node that holds the elements now.
    pub fn current(self: &Arc<Node>) -> Arc<Node> {
        let Some(version) = &self.version else { return self.clone() };
        lock(version).clone().unwrap_or_else(|| {
            let moved = error!(
                Argument,
                "this parameter was moved through a clone while its tensor was borrowed; \
                 borrow the `Param` instead"
            );
            Node::new(&self.engine, self.dtype, self.len, State::Failed(moved))
        })
    }
}

impl Value {
    /// A value like this one, whose elements [`follow`](Value::follow) can replace.
    pub fn follower(&self) -> Value {
        let Value { node, layout, tape } = self.clone();
        let unused = State::Failed(out_of_order());
        let mut follower = Node::unshared(&node.engine, node.dtype, node.len, unused);
        follower.version = Some(Box::new(Mutex::new(Some(node))));
        Value { node: Arc::new(follower), layout, tape }
    }

    /// Whether both are the same view of nodes of one device, dtype and length.
    pub fn fits(&self, other: &Value) -> bool {
        Arc::ptr_eq(self.engine(), other.engine())
            && (self.dtype(), self.node.len) == (other.dtype(), other.node.len)
            && self.layout == other.layout
    }

    /// Gives a [`follower`](Value::follower) the elements of `next`, if that [fits](Value::fits).
    /// Otherwise it lets go of its own, and reading it is an error.
    pub fn follow(&self, next: &Value) {
        let next = self.fits(next).then(|| next.node.current());
        let _dropped_unlocked =
            self.node.version.as_ref().map(|version| std::mem::replace(&mut *lock(version), next));
    }

    /// The same elements in the layout of `other`, which is [`dense`](Value::dense) and has the
    /// same shape. They are copied only if they must move.
    pub fn arranged_as(&self, other: &Value) -> Value {
        let ordered = self.permuted(&other.layout.memory_order());
        let is_whole = covers(&ordered.layout, ordered.node.len);
        let whole = if is_whole { ordered } else { ordered.copy(self.dtype()) };
        whole.with_layout(other.layout.clone())
    }
}
