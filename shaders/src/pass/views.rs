//! Gives a pass its views, and the fused programs that read and write them.
//!
//! A *quad* is four neighbouring elements, of which the first `n` count; reads repeat one of those
//! in the other lanes, or give padding. Passing `aligned` promises that every quad starts at a
//! multiple of four and is full, except at the end of the tensor, and allows vector loads and
//! stores. Nothing here checks bounds.

use situ_core::{DType, Instruction, Kernel, LEAN, Lane, Layout, Program, View};

use super::Pass;
use crate::planner::resource;
use crate::shader::{Name, Part, Storage, wgsl};
use crate::{Binding, Target};

/// How a walk's aligned quads lie in memory. The values are those of `common.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Quads {
    Scattered = 0,
    Repeated = 1,
    Whole = 2,
    /// Whole, and in order.
    Dense = 3,
}

impl Pass<'_> {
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

    /// `name_get(i)` and `name_set(i, entry)`, of a contiguous view of real or complex entries.
    pub fn entries(&mut self, name: &'static str, view: &View) -> &mut Self {
        self.write(name, view, false).include_as(name, wgsl!("entry_storage"))
    }

    /// The functions of `write` with no buffer behind them, for a branch that is never taken.
    pub fn absent(&mut self, name: &'static str, dtype: DType) -> &mut Self {
        let storage = Storage { dtype, windows: 0, quads: false, writable: true };
        self.add(Part::Storage(name.into(), storage))
    }

    /// The functions of `input`, as `absent` gives those of `write`.
    pub fn absent_input(&mut self, name: &'static str, dtype: DType) -> &mut Self {
        self.absent(name, dtype).add(Part::Walk(name.into(), 0)).add(Part::Input(name.into()))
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
    pub(super) fn runs_both_branches(&self) -> bool {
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
            if aligned && self.runs_both_branches() && quads_lie_within_rows(&view.layout) {
                self.add(Part::KnownQuads(name, quads));
            }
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
            // A primitive writes its further results by itself.
            if !LEAN && program.steps.is_empty() {
                continue;
            }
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
                Instruction::Remapped { .. } | Instruction::Mask(_) if LEAN => {}
                Instruction::Remapped { input, map } => {
                    self.mapped_input(kernel, map, Some(input), aligned)
                }
                Instruction::Mask(map) => self.mapped_input(kernel, map, None, aligned),
                _ => {}
            }
        }
        self
    }
}

/// How the quads at flat indices 0, 4, 8... of `layout` lie in memory.
fn quads_lie_within_rows(layout: &Layout) -> bool {
    let layout = layout.coalesced();
    layout.rank() == 1 || layout.shape.last().is_some_and(|size| size % 4 == 0)
}

fn quads(layout: &Layout) -> Quads {
    let (within_rows, layout) = (quads_lie_within_rows(layout), layout.coalesced());
    let mut axes = layout.axes().rev();
    let (_, stride) = axes.next().unwrap_or((1, 1));
    let rows_aligned = layout.offset.is_multiple_of(4) && axes.all(|(_, stride)| stride % 4 == 0);
    match stride {
        0 if within_rows => Quads::Repeated,
        1 if layout.rank() == 1 && rows_aligned => Quads::Dense,
        1 if within_rows && rows_aligned => Quads::Whole,
        _ => Quads::Scattered,
    }
}
