//! Builds one dispatch: its shader's key, its parameters and its bindings.
//!
//! Each method names the WGSL that it makes available. A *quad* is four neighbouring elements,
//! of which the first `n` count; reads repeat one of those in the other lanes, or give padding.
//! Passing `aligned` promises that every quad starts at a multiple of four and is full, except at
//! the end of the tensor, and allows vector loads and stores. Nothing here checks bounds.

use situ_core::{
    BinaryOp, DType, Instruction, Kernel, Lane, Layout, Program, Result, UnaryOp, View, ensure,
};

use crate::planner::{MAX_ELEMENTS, resource};
use crate::shader::{File, Name, Part, Storage, wgsl};
use crate::{Binding, Dispatch, MAX_PARAMS_BYTES, Resource, Shader, Target};

/// The multiply-adds of one dispatch: about a third of a second on a weak GPU.
const MAX_COST: u64 = 1 << 35;

/// How a walk's aligned quads lie in memory. The values are those of `common.wgsl`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Quads {
    Scattered = 0,
    Repeated = 1,
    Whole = 2,
    /// Whole, and in order.
    Dense = 3,
}

/// A dispatch under construction.
pub(crate) struct Pass<'a> {
    pub target: &'a Target,
    name: &'static str,
    parts: Vec<Part>,
    /// The uniform holds the axes first, since they must be aligned.
    axes: Vec<u32>,
    words: Vec<u32>,
    bindings: Vec<Binding>,
    /// The largest size or position met.
    largest: usize,
}

impl<'a> Pass<'a> {
    /// Starts from the file that holds `main`. It also gets `common.wgsl`.
    pub fn new(file: File, target: &'a Target) -> Pass<'a> {
        let mut parts = Vec::with_capacity(48);
        parts.extend([Part::File(file), Part::File(wgsl!("common"))]);
        Pass {
            target,
            name: file.name,
            parts,
            axes: Vec::new(),
            words: Vec::new(),
            bindings: Vec::new(),
            largest: 0,
        }
    }

    fn add(&mut self, part: Part) -> &mut Self {
        self.parts.push(part);
        self
    }

    /// Everything in another file.
    pub fn include(&mut self, file: File) -> &mut Self {
        self.add(Part::File(file))
    }

    /// Everything in another file, with `name_` in place of `operand_`.
    pub fn include_as(&mut self, name: &'static str, file: File) -> &mut Self {
        self.add(Part::Operand(name.into(), file))
    }

    /// `const NAME: u32`. Each value is another pipeline.
    pub fn constant(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.add(Part::Constant(name.into(), value as u32))
    }

    /// `const NAME: bool`.
    pub fn flag(&mut self, name: impl Into<Name>, value: bool) -> &mut Self {
        self.add(Part::Flag(name.into(), value))
    }

    /// The types `Name` and `Name4`. The quad is a `vec4`, or an array if i64 is emulated.
    pub fn alias(&mut self, name: &'static str, lane: Lane) -> &mut Self {
        self.add(Part::Alias(name.into(), lane))
    }

    /// `params.name: u32`.
    pub fn param(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.largest = self.largest.max(value);
        self.words.push(value as u32);
        self.add(Part::Param(name.into()))
    }

    /// `params.name: Axis`, for `quotient` and `remainder`.
    pub fn axis(&mut self, name: impl Into<Name>, size: usize, stride: usize) -> &mut Self {
        self.push_axis(size, stride).add(Part::Axis(name.into(), None))
    }

    fn push_axis(&mut self, size: usize, stride: usize) -> &mut Self {
        let stride = if size == 1 { 0 } else { stride };
        self.largest = self.largest.max(size).max(stride);
        // Division by an invariant integer (Granlund and Montgomery, 1994).
        let divisor = size.clamp(1, MAX_ELEMENTS) as u64;
        let bits = divisor.next_power_of_two().ilog2();
        let magic = (((1 << bits) - divisor) << 32) / divisor + 1;
        self.axes.extend([size as u32, stride as u32, magic as u32, bits]);
        self
    }

    /// `name()`: the value of `lane` with these bits. It is a uniform, so it may be infinite.
    pub fn number(&mut self, name: impl Into<Name>, lane: Lane, bits: u64) -> &mut Self {
        let name = name.into();
        self.bits(name, bits).add(Part::Number(name, lane))
    }

    fn bits(&mut self, name: Name, bits: u64) -> &mut Self {
        self.words.extend([bits as u32, (bits >> 32) as u32]);
        self.add(Part::Param(name.field("low"))).add(Part::Param(name.field("high")))
    }

    /// `name(a)` and `name4(a)`, from the maths library.
    pub fn unary(&mut self, name: &'static str, op: UnaryOp, lane: Lane) -> &mut Self {
        self.add(Part::Unary(name.into(), op, lane))
    }

    /// `name(a, b)` and `name4(a, b)`, from the maths library.
    pub fn binary(&mut self, name: &'static str, op: BinaryOp, lane: Lane) -> &mut Self {
        self.add(Part::Binary(name.into(), op, lane))
    }

    /// `name(a)`, which converts between lanes.
    pub fn cast(&mut self, name: &'static str, from: Lane, to: Lane) -> &mut Self {
        self.add(Part::Cast(name.into(), from, to))
    }

    /// `multiply_add(a, b, c)`: the scalar `a` times the quad `b`, plus the quad `c`.
    pub fn multiply_add(&mut self, lane: Lane) -> &mut Self {
        self.add(Part::MultiplyAdd(lane))
    }

    /// `SIDE`, and the cooperative matrices `FragmentA` and `FragmentB` of f16 and `FragmentC` of f32.
    pub fn fragments(&mut self, side: u32) -> &mut Self {
        self.constant("SIDE", side as usize).add(Part::Fragments(side))
    }

    /// `name_read(p)` and `name_read4(p)`, in the dtype's lane. `p` counts elements of the buffer
    /// from the view's first, and a quad must be full.
    pub fn read(&mut self, name: impl Into<Name>, view: &View, aligned: bool) -> &mut Self {
        self.bind(name.into(), view, aligned, false)
    }

    /// As `read`, with `name_write4(p, values)`, and `name_write(p, value)` unless `aligned`.
    /// Threads may write neighbouring elements of any dtype.
    pub fn write(&mut self, name: impl Into<Name>, view: &View, aligned: bool) -> &mut Self {
        self.bind(name.into(), view, aligned, true)
    }

    /// The functions of `write` with no buffer behind them, for a branch that is never taken.
    pub fn absent(&mut self, name: &'static str, dtype: DType) -> &mut Self {
        let storage = Storage { dtype, windows: 0, quads: false, writable: true };
        self.add(Part::Storage(name.into(), storage))
    }

    /// Binds the bytes that `view` spans, in as many windows as that takes.
    fn bind(&mut self, name: Name, view: &View, aligned: bool, writable: bool) -> &mut Self {
        let View { dtype, ref layout, .. } = *view;
        let Target { binding_bytes, binding_alignment, .. } = *self.target;
        let first = layout.offset * dtype.size();
        let start = first - first % binding_alignment.max(16);
        let end = (first + layout.span() * dtype.size()).next_multiple_of(16);
        let windows = (start..end).step_by(binding_bytes).map(|offset| Binding {
            resource: resource(&view.buffer),
            offset,
            size: binding_bytes.min(end - offset),
            writable,
        });
        let quads = aligned && dtype.size() < 8;
        let storage = Storage { dtype, windows: windows.len(), quads, writable };
        self.bindings.extend(windows);
        self.largest = self.largest.max((end - start) / dtype.size());
        self.param(name.field("offset"), (first - start) / dtype.size());
        self.add(Part::Storage(name, storage))
    }

    /// From now on contiguous and broadcast views get the same code, so sizes cannot change it.
    pub fn any_layout(&mut self) -> &mut Self {
        if self.runs_both_branches() { self } else { self.add(Part::AnyLayout) }
    }

    /// SwiftShader runs both sides of a branch under a mask, so there a test of the layout makes
    /// every view as slow as the slowest. A shader for each layout is up to 8 times as fast.
    fn runs_both_branches(&self) -> bool {
        self.target.browser && self.target.software
    }

    /// `name_position(i)` and `name_positions(i, n)`: the `p` of a flat index, and of a quad.
    pub fn walk(&mut self, name: impl Into<Name>, layout: &Layout) -> &mut Self {
        let (name, layout) = (name.into(), layout.coalesced());
        let rank = layout.rank().max(2);
        let mut axes = layout.axes().rev().chain([(1, 0)]);
        for (number, (size, stride)) in axes.by_ref().take(rank).enumerate() {
            self.push_axis(size, stride).add(Part::Axis(name.field("axis"), Some(number)));
        }
        self.largest = self.largest.max(layout.numel());
        self.add(Part::Walk(name, rank))
    }

    /// `read` and `walk`, with `name_at(i)` and `name_at4(i, n)`: elements by flat index.
    pub fn input(&mut self, name: impl Into<Name>, view: &View, aligned: bool) -> &mut Self {
        let name = name.into();
        let quads = quads(&view.layout);
        let dense = if aligned { quads == Quads::Dense } else { view.layout.is_contiguous() };
        if dense && !self.parts.contains(&Part::AnyLayout) {
            self.add(Part::Walk(name, 0));
        } else {
            self.walk(name, &view.layout).param(name.field("quads"), quads as usize);
        }
        let only_scalars = quads == Quads::Scattered && self.runs_both_branches();
        self.read(name, view, aligned && !only_scalars).add(Part::Input(name))
    }

    /// `load(i)` and `load4(i, n)`: the kernel's load program.
    pub fn load(&mut self, kernel: &Kernel, aligned: bool) -> &mut Self {
        self.load_program(kernel, &kernel.load, aligned)
    }

    /// As `load`, for either of the kernel's programs.
    pub fn load_program(&mut self, kernel: &Kernel, program: &Program, aligned: bool) -> &mut Self {
        self.arguments(kernel, program, aligned).add(Part::Load(program.clone()))
    }

    /// `store4(i, n, results)`, and `store(i, result)` unless `aligned`: runs the kernel's store
    /// program and writes its output. `store4` writes the extra outputs too.
    pub fn store(&mut self, kernel: &Kernel, aligned: bool) -> &mut Self {
        self.store_program(kernel, &kernel.store, aligned)
    }

    /// As `store`, with another program. An empty one stores the result as it is.
    pub fn store_program(
        &mut self,
        kernel: &Kernel,
        program: &Program,
        aligned: bool,
    ) -> &mut Self {
        let (name, output) = (Name::from("output"), &kernel.output);
        let mut program = program.clone();
        if program.steps.is_empty() {
            program.push(Instruction::Result, Lane::of(output.dtype));
        }
        self.arguments(kernel, &program, aligned);
        if kernel.op.is_in_place() {
            // What follows the view is not padding, so a last quad that is not full stays scalar.
            let full = output.layout.numel().is_multiple_of(4);
            let whole = full && quads(&output.layout) >= Quads::Whole;
            self.walk(name, &output.layout).write(name, output, aligned && whole);
        } else {
            self.add(Part::Walk(name, 0)).write(name, output, aligned);
        }
        for (number, (program, view)) in (0..).zip(&kernel.extras) {
            let name = Name::numbered("extra", number);
            self.arguments(kernel, program, aligned).write(name, view, aligned);
            self.add(Part::Extra(name, program.clone()));
        }
        self.add(Part::Store(program))
    }

    /// The inputs and constants that `program` reads, unless the other program brought them.
    fn arguments(&mut self, kernel: &Kernel, program: &Program, aligned: bool) -> &mut Self {
        for step in &program.steps {
            match step.instruction {
                Instruction::Input(index) => {
                    let name = Name::numbered("input", index);
                    if !self.parts.contains(&Part::Input(name)) {
                        self.input(name, &kernel.inputs[usize::from(index)], aligned);
                    }
                }
                Instruction::Constant(index) | Instruction::Random(index) => {
                    let name = Name::numbered("constant", index);
                    if !self.parts.contains(&Part::Param(name.field("low"))) {
                        self.bits(name, kernel.constants[usize::from(index)]);
                    }
                }
                _ => {}
            }
        }
        self
    }

    /// `checked_index(index) -> u32`, for an I32 or I64 `index`. One outside `0..size` sets the
    /// fault flag and gives 0.
    pub fn checked_index(&mut self, lane: Lane, size: usize) -> &mut Self {
        self.bindings.push(Binding {
            resource: Resource::Fault,
            offset: 0,
            size: 4,
            writable: true,
        });
        self.param("index_limit", size).add(Part::Fault(lane))
    }

    /// The dispatches that run `groups` workgroups, none much costlier than [`MAX_COST`].
    pub fn finish(mut self, groups: usize, cost: u64) -> Result<Vec<Dispatch>> {
        self.largest = self.largest.max(groups);
        self.param("grid_width", 0).param("first_group", 0).check()?;
        let shader = Shader::new(self.name, self.parts);
        let mut params = self.axes;
        params.extend(self.words);
        let grid_at = params.len() - 2;
        params.resize(params.len().next_multiple_of(4), 0);

        let side = self.target.groups_per_axis as usize;
        let pieces = cost.div_ceil(MAX_COST).clamp(1, groups.max(1) as u64) as usize;
        let most = groups.div_ceil(pieces).min(side.saturating_mul(side));
        let (mut dispatches, mut first) = (Vec::new(), 0);
        while first < groups {
            let count = most.min(groups - first);
            let height = count.div_ceil(side);
            let width = count.div_ceil(height);
            params[grid_at..grid_at + 2].copy_from_slice(&[width as u32, first as u32]);
            dispatches.push(Dispatch {
                shader: shader.clone(),
                params: params.clone(),
                bindings: self.bindings.clone(),
                groups: [width as u32, height as u32, 1],
                cost: (cost as f64 * count as f64 / groups as f64) as u64,
            });
            first += width * height;
        }
        Ok(dispatches)
    }

    fn check(&self) -> Result<()> {
        let (name, target) = (self.name, self.target);
        ensure!(
            self.largest <= MAX_ELEMENTS,
            Unsupported,
            "{name}: {} elements are more than the {MAX_ELEMENTS} that a GPU kernel can index; \
             work on parts, or on the CPU",
            self.largest
        );
        ensure!(
            self.bindings.len() <= target.bindings,
            Unsupported,
            "{name}: these tensors take {} storage bindings of up to {} bytes, but the device has \
             {}; work on parts, or on the CPU",
            self.bindings.len(),
            target.binding_bytes,
            target.bindings
        );
        ensure!(
            (self.axes.len() + self.words.len()) * 4 <= MAX_PARAMS_BYTES,
            Unsupported,
            "{name}: the axes of these views need more than {MAX_PARAMS_BYTES} bytes of \
             parameters; make some of them contiguous first"
        );
        Ok(())
    }
}

/// How the quads at flat indices 0, 4, 8... of `layout` lie in memory.
fn quads(layout: &Layout) -> Quads {
    let layout = layout.coalesced();
    let mut axes = layout.axes().rev();
    let (size, stride) = axes.next().unwrap_or((1, 1));
    let within_rows = layout.rank() == 1 || size % 4 == 0;
    let rows_aligned = layout.offset.is_multiple_of(4) && axes.all(|(_, stride)| stride % 4 == 0);
    match stride {
        0 if within_rows => Quads::Repeated,
        1 if layout.rank() == 1 && rows_aligned => Quads::Dense,
        1 if within_rows && rows_aligned => Quads::Whole,
        _ => Quads::Scattered,
    }
}
