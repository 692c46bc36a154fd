//! Issues the kernels of a replayed step as CUDA graphs.
//!
//! They are held back until the step ends, or the stream is given something else, such as a call of
//! cuBLAS. A series that has been seen before becomes a graph, which is then told only of the
//! arguments that have changed.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{CUgraph_st, CUgraphExec_st, CUgraphNode_st, CUstream};
use rustc_hash::FxHashMap;
use situ_core::{Buffer, Result};

use crate::context::{Context, Entered};
use crate::kernels::Launch;
use crate::library::Handle;

/// Fewer kernels are as quick to launch one by one.
const FEWEST_KERNELS: usize = 4;
const MOST_SERIES: usize = 1024;

#[derive(Default)]
pub struct Graphs {
    held: Vec<Launch>,
    /// What those use, which must not be freed before they are queued.
    buffers: Vec<Buffer>,
    /// By a series' place in its step and its functions. It has no graph until it comes again.
    known: FxHashMap<(usize, Vec<usize>), Option<Graph>>,
    /// The series that this step has issued.
    issued: usize,
}

struct Graph {
    context: Arc<Context>,
    template: Handle<CUgraph_st>,
    executable: Handle<CUgraphExec_st>,
    nodes: Vec<(Handle<CUgraphNode_st>, Launch)>,
}

impl Graphs {
    pub fn hold(&mut self, launches: impl IntoIterator<Item = Launch>, buffers: &[&Buffer]) {
        self.held.extend(launches);
        self.buffers.extend(buffers.iter().copied().cloned());
    }

    pub fn end_step(&mut self) {
        self.issued = 0;
    }

    /// Queues what is held. Its events have been given out, so a failure loses the device.
    pub fn release(&mut self, context: &Arc<Context>, stream: CUstream) {
        if !self.held.is_empty() {
            let queued = context.enter().and_then(|cuda| self.queue(context, &cuda, stream));
            queued.unwrap_or_else(|error| _ = context.lose(&error.to_string()));
            self.held.clear();
            self.buffers.clear();
        }
    }

    fn queue(&mut self, context: &Arc<Context>, cuda: &Entered, stream: CUstream) -> Result<()> {
        if self.held.len() >= FEWEST_KERNELS {
            if self.known.len() >= MOST_SERIES {
                self.known.clear();
            }
            let functions = self.held.iter().map(|launch| Arc::as_ptr(&launch.function).addr());
            let key = (self.issued, functions.collect());
            self.issued += 1;
            match self.known.get_mut(&key) {
                Some(Some(graph)) => return graph.launch(cuda, stream, self.held.drain(..)),
                Some(unbuilt) => {
                    let graph = Graph::new(context, cuda, self.held.drain(..))?;
                    return unbuilt.insert(graph).launch(cuda, stream, []);
                }
                None => _ = self.known.insert(key, None),
            }
        }
        self.held.iter().try_for_each(|launch| launch.queue(cuda, stream))
    }
}

impl Graph {
    /// A chain, in which each kernel follows the one before.
    fn new(
        context: &Arc<Context>,
        cuda: &Entered,
        launches: impl Iterator<Item = Launch>,
    ) -> Result<Graph> {
        let (template, executable) = (Handle(ptr::null_mut()), Handle(ptr::null_mut()));
        let mut graph = Graph { context: context.clone(), template, executable, nodes: Vec::new() };
        // SAFETY: each call writes one handle, reads at most one, and copies the arguments.
        unsafe {
            cuda.check("a graph", (cuda.cuGraphCreate)(&mut graph.template.0, 0))?;
            for launch in launches {
                let (mut node, last) = (ptr::null_mut(), graph.nodes.last());
                let (after, count) = last.map_or((ptr::null(), 0), |x| (&raw const x.0.0, 1));
                let add = cuda.cuGraphAddKernelNode_v2;
                let added =
                    launch.describe(|it| add(&mut node, graph.template.0, after, count, it));
                cuda.check("a graph", added)?;
                graph.nodes.push((Handle(node), launch));
            }
            let instantiate = cuda.cuGraphInstantiateWithFlags;
            cuda.check("a graph", instantiate(&mut graph.executable.0, graph.template.0, 0))?;
        }
        Ok(graph)
    }

    /// Queues it, with the arguments of `launches`.
    fn launch(
        &mut self,
        cuda: &Entered,
        stream: CUstream,
        launches: impl IntoIterator<Item = Launch>,
    ) -> Result<()> {
        for ((node, old), new) in self.nodes.iter_mut().zip(launches) {
            if !new.repeats(old) {
                let set = cuda.cuGraphExecKernelNodeSetParams_v2;
                // SAFETY: the node is this graph's, and keeps its function. Runs that have been
                // queued keep their own arguments.
                let status = new.describe(|it| unsafe { set(self.executable.0, node.0, it) });
                cuda.check("a graph", status)?;
                *old = new;
            }
        }
        // SAFETY: every node now has the arguments of a launch whose buffers are alive.
        cuda.check("a graph", unsafe { (cuda.cuGraphLaunch)(self.executable.0, stream) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(cuda) = self.context.enter() else { return };
        // SAFETY: the handles are ours or null, and the driver lets queued runs finish.
        unsafe {
            _ = (cuda.cuGraphExecDestroy)(self.executable.0);
            _ = (cuda.cuGraphDestroy)(self.template.0);
        }
    }
}
