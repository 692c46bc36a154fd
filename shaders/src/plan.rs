//! What the planner gives a GPU back end to run.

use situ_core::Buffer;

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
