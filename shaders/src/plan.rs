//! What the planner gives a GPU back end to run.

use std::borrow::Cow;

use situ_core::{Buffer, Result};

/// The most that a dispatch's parameters take.
pub const MAX_PARAMS_BYTES: usize = 4096;

/// The dispatches that carry out one kernel, in order.
#[derive(Default)]
pub struct Plan {
    /// The size in bytes of each [`Resource::Scratch`]. Their contents start out stale.
    pub scratch: Vec<usize>,
    /// The dispatches.
    pub dispatches: Vec<Dispatch>,
}

/// One run of a shader, whose entry point is `main`. Everything is in bind group 0.
pub struct Dispatch {
    /// The shader.
    pub shader: crate::Shader,
    /// The contents of the uniform at binding 0.
    pub params: Vec<u32>,
    /// The storage buffers at bindings 1 and up.
    pub bindings: Vec<Binding>,
    /// The grid, within the target's limit.
    pub groups: [u32; 3],
    /// The work in multiply-adds, roughly, so that the back end can keep its submissions short.
    pub cost: u64,
}

/// Part of a buffer as a shader sees it.
#[derive(Clone)]
pub struct Binding {
    /// The buffer.
    pub resource: Resource,
    /// The first byte: a multiple of the target's alignment.
    pub offset: usize,
    /// The length in bytes: a positive multiple of four, within the buffer and the target's limit.
    pub size: usize,
    /// Whether the shader declares it `read_write`.
    pub writable: bool,
}

/// A buffer that a dispatch uses.
#[derive(Clone)]
pub enum Resource {
    /// One of the kernel's own.
    Buffer(Buffer),
    /// The plan's scratch buffer with this index.
    Scratch(usize),
    /// One word that starts as zero, and that a shader sets when it meets a bad index.
    /// The back end chooses where it lies.
    Fault,
}

/// A plan with a back end's pipeline for each dispatch.
pub struct Compiled<P> {
    /// As [`Plan::scratch`].
    pub scratch: Vec<usize>,
    /// The dispatches.
    pub steps: Vec<Step<P>>,
}

/// A dispatch and its pipeline.
#[allow(missing_docs)]
pub struct Step<P> {
    pub dispatch: Dispatch,
    pub pipeline: P,
    /// In a remembered plan: where the parameters hold which of the kernel's scalars.
    pub(crate) scalars: Vec<(usize, usize)>,
}

impl Plan {
    /// Finds the pipeline of each dispatch.
    pub fn compile<P>(self, pipeline: impl Fn(&Dispatch) -> Result<P>) -> Result<Compiled<P>> {
        let mut steps = Vec::with_capacity(self.dispatches.len());
        for dispatch in self.dispatches {
            steps.push(Step { pipeline: pipeline(&dispatch)?, dispatch, scalars: Vec::new() });
        }
        Ok(Compiled { scratch: self.scratch, steps })
    }
}

impl<P> Step<P> {
    /// The contents of the uniform, for a kernel with these scalars.
    pub fn params(&self, constants: &[u64]) -> Cow<'_, [u32]> {
        let mut params = Cow::from(&self.dispatch.params[..]);
        for &(word, index) in self.scalars.iter().filter(|_| !situ_core::LEAN) {
            let bits = constants[index];
            params.to_mut()[word..word + 2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
        }
        params
    }
}
