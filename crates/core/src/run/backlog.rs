//! The work that a device has yet to be given, and when it is run without being asked for.
//!
//! A recipe keeps its inputs alive. So laziness would cost memory if the backlog grew without end,
//! if small results held large inputs, or if old readers made an in-place write copy its tensor.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashSet;

use crate::device::{block_on, now_or_never};
use crate::graph::{Engine, Formula, Node, State};
use crate::lock;
use crate::plan::Snapshot;
use crate::run::{Purpose, Waiting, issue};

/// The backlog is evaluated when it reaches this many nodes,
const MAX_PENDING_NODES: usize = 2048;
/// except for results among this many of the newest, whose chains may still be growing.
const SPARED_NODES: usize = 64;
/// Data is *hoarded* if only recipes hold it. That is checked whenever this much has been made,
/// and results far smaller than their hoards are evaluated if that frees as much.
const HOARD_BYTES: usize = 16 << 20;
/// Past this much, all results are.
const MAX_HOARDED_BYTES: usize = 512 << 20;

/// Both lists have the oldest first.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The nodes that no evaluation has dealt with, and some that one has.
    owed: Mutex<Vec<Weak<Node>>>,
    /// Small nodes that were fused away while something held them, and still hold large inputs.
    lingering: Mutex<Vec<Weak<Node>>>,
}

impl Engine {
    /// Notes a new node, and evaluates the backlog if that has grown large.
    pub(crate) fn track(self: &Arc<Engine>, backlog: &Backlog, node: &Arc<Node>) {
        let mut owed = lock(&backlog.owed);
        owed.push(Arc::downgrade(node));
        let is_long = owed.len() >= MAX_PENDING_NODES;
        drop(owed);
        // If sparing the newest leaves too much, as with many chains side by side, spare none.
        for spared in [SPARED_NODES, 0].into_iter().filter(|_| is_long) {
            let owed = self.forget_settled();
            if owed.len() > MAX_PENDING_NODES / 2 {
                let spare_from = owed.get(owed.len() - spared).map_or(u64::MAX, |node| node.id);
                let mut results = unread(owed);
                results.retain(|x| Formula::inflated(x).inspect(Formula::waive).is_none());
                self.relieve(results, spare_from);
            }
        }
        if self.pool.new_bytes.load(Relaxed) > HOARD_BYTES {
            self.pool.new_bytes.store(0, Relaxed);
            self.release_hoards(node.id);
        }
    }

    /// The node with the id `newest` is spared, as the op that makes it has only begun.
    fn release_hoards(self: &Arc<Engine>, newest: u64) {
        let mut results = self.owed_results();
        results.extend(self.lingering());
        // A lingering node may be owed too.
        sort_by_age(&mut results);
        results.dedup_by_key(|node| node.id);
        let graph = Snapshot::collect(&results);
        if graph.hoarded_bytes() <= MAX_HOARDED_BYTES {
            results = graph.hoarders(HOARD_BYTES);
            results.retain(|node| node.id != newest);
        }
        drop(graph);
        if !results.is_empty() {
            self.relieve(results, u64::MAX);
        }
    }

    fn relieve(self: &Arc<Engine>, roots: Vec<Arc<Node>>, spare_from: u64) {
        // Failures are kept in the nodes, for whoever reads them.
        let purpose = Purpose::Relief { spare_from };
        _ = block_on("evaluate", issue(self, &roots, purpose, Waiting::Blocking));
        self.backend().submit();
    }

    /// Issues the results that read `node`, so that a write to it need not keep it for them.
    pub(crate) fn issue_readers(&self, node: &Node) {
        let mut later = Vec::new();
        for list in [&self.runner().backlog.lingering, &self.runner().backlog.owed] {
            let list = lock(list);
            let alive = list.iter().rev().filter_map(Weak::upgrade);
            later.extend(alive.take_while(|other| other.id > node.id));
        }
        sort_by_age(&mut later);
        let mut readers = FxHashSet::from_iter([node.id]);
        later.retain(|other| {
            let reads = matches!(&*lock(&other.state), State::Pending(recipe)
                if recipe.inputs.iter().any(|input| readers.contains(&input.node.id)));
            reads && readers.insert(other.id)
        });
        if !later.is_empty() {
            // A failure shows again when the result is read.
            _ = now_or_never(issue(self, &unread(later), Purpose::Request, Waiting::Async));
        }
    }

    pub(crate) fn note_lingering(&self, node: &Arc<Node>) {
        let mut lingering = lock(&self.runner().backlog.lingering);
        if lingering.len() == lingering.capacity() {
            lingering.retain(|node| node.strong_count() > 0);
        }
        lingering.push(Arc::downgrade(node));
    }

    fn lingering(&self) -> Vec<Arc<Node>> {
        still(&self.runner().backlog.lingering, Node::is_pending)
    }

    /// What a wait for the whole device evaluates: all that is owed, and all that hoards.
    pub(crate) fn outstanding_results(&self) -> Vec<Arc<Node>> {
        let mut results = Snapshot::collect(&self.lingering()).hoarders(0);
        results.extend(self.owed_results());
        results
    }

    /// The live nodes that have not been evaluated and that nothing pending reads.
    fn owed_results(&self) -> Vec<Arc<Node>> {
        unread(self.forget_settled())
    }

    /// Forgets what an evaluation of `count` nodes settled, unless that is little of a long backlog.
    pub(crate) fn tidy_after(&self, count: usize) {
        if lock(&self.runner().backlog.owed).len() <= 8 * count {
            self.forget_settled();
        }
    }

    /// Returns the nodes that are still owed.
    pub(crate) fn forget_settled(&self) -> Vec<Arc<Node>> {
        still(&self.runner().backlog.owed, |node| !node.settled.is_set())
    }
}

/// Puts the oldest first.
pub(crate) fn sort_by_age(nodes: &mut [Arc<Node>]) {
    nodes.sort_by_key(|node| node.id);
}

/// Cuts `list` down to the live nodes that are `wanted`, and returns those.
fn still(list: &Mutex<Vec<Weak<Node>>>, wanted: fn(&Node) -> bool) -> Vec<Arc<Node>> {
    let mut list = lock(list);
    let (kept, gone): (Vec<_>, Vec<_>) =
        list.iter().filter_map(Weak::upgrade).partition(|node| wanted(node));
    list.clear();
    list.extend(kept.iter().map(Arc::downgrade));
    drop(list);
    drop(gone);
    kept
}

/// Those of `nodes` that none of the others reads.
fn unread(mut nodes: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
    let mut read = FxHashSet::default();
    for node in &nodes {
        if let State::Pending(recipe) = &*lock(&node.state) {
            read.extend(recipe.inputs.iter().map(|input| input.node.id));
        }
    }
    nodes.retain(|node| !read.contains(&node.id));
    nodes
}
