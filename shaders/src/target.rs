//! What the planner knows about a device.

/// The limits and features that shaders are written for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Whether the device is a CPU, where barriers and workgroup memory are costly.
    pub software: bool,
    /// Whether a browser compiles the text. Browsers and naga differ in their `enable` lines.
    pub browser: bool,
    /// The system's compiler behind naga.
    pub compiler: Compiler,
    /// Whether WGSL's `i64` exists. Without it, an i64 is a pair of words.
    pub int64: bool,
    /// Whether WGSL's `f64` exists.
    pub f64: bool,
    /// Whether WGSL's `f16` exists.
    pub f16: bool,
    /// The narrowest and the widest subgroup, if the device has subgroups.
    pub subgroup_sizes: Option<(u32, u32)>,
    /// The side of the f16 matrices that a subgroup multiplies at once, summing in f32.
    /// The subgroups then have one width.
    pub matrix_side: Option<u32>,
    /// Threads in one workgroup.
    pub workgroup_threads: u32,
    /// Bytes of workgroup memory.
    pub workgroup_bytes: u32,
    /// Workgroups along one axis of a grid.
    pub groups_per_axis: u32,
    /// Storage bindings in one shader.
    pub bindings: usize,
    /// The size of one storage binding: a power of two.
    pub binding_bytes: usize,
    /// What the offset of a binding is a multiple of.
    pub binding_alignment: usize,
    /// What tuning has found best for the kernel in hand.
    pub choice: Choice,
}

/// The compilers that shaders must make allowances for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compiler {
    /// Windows' older compiler for DX12, which is slow on long code.
    Fxc,
    /// The newer one for DX12, which does not tell a thread which subgroup it is in.
    Dxc,
    /// Apple's, whose matrix units cannot load from arrays of vectors.
    Metal,
    /// A Vulkan driver, NVRTC, or whatever a browser uses.
    Other,
}

/// Overrules the planner, where that applies. Zero leaves a matter to the planner, and any value
/// gives a right result for any kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    /// Which of its shader's tiles a product uses, from 1.
    pub tile: usize,
    /// The slices that a product's depth is cut into.
    pub slices: usize,
    /// Whether f16 operands stay f16 in workgroup memory.
    pub halves: bool,
    /// The threads that share a row.
    pub team: usize,
}

impl Choice {
    /// Leaves everything to the planner.
    pub const PLANNER: Choice = Choice { tile: 0, slices: 0, halves: false, team: 0 };

    /// The chosen one of `tiles`, if any.
    pub(crate) fn among<T: Copy>(self, tiles: &[T]) -> Option<T> {
        tiles.get(self.tile.checked_sub(1)?).copied()
    }
}

impl Target {
    /// WebGPU's default limits, with no optional features.
    pub const WEBGPU: Target = Target {
        software: false,
        browser: false,
        compiler: Compiler::Other,
        int64: false,
        f64: false,
        f16: false,
        subgroup_sizes: None,
        matrix_side: None,
        workgroup_threads: 256,
        workgroup_bytes: 16 << 10,
        groups_per_axis: 65_535,
        bindings: 8,
        binding_bytes: 128 << 20,
        binding_alignment: 256,
        choice: Choice::PLANNER,
    };
}
