//! Builds one dispatch: its shader's key, its parameters and its bindings.
//!
//! Each method names the WGSL that it makes available.

mod maps;
mod views;

use situ_core::{BinaryOp, DType, Lane, Result, UnaryOp, ensure};

pub(crate) use self::views::Quads;
use crate::cost::slowness;
use crate::planner::MAX_ELEMENTS;
use crate::shader::{File, Name, Part, wgsl};
use crate::{Binding, Dispatch, MAX_PARAMS_BYTES, Resource, Shader, Target};

/// The f32 multiply-adds of one dispatch: about a third of a second on a weak GPU.
const MAX_COST: u64 = 1 << 35;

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

    /// `hold_params()`, which must come before any use of `params`. If `holds`, it copies them, and
    /// they are then read from the copy.
    pub fn hold_params(&mut self, holds: bool) -> &mut Self {
        self.add(Part::HoldParams(holds))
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

    /// `name(a)` and `name4(a)`, from the maths library. They pin `a`.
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

    /// `pinned(a)` and `pinned4(a)`: `a`, rounded as it is written. No compiler can regroup the
    /// arithmetic that gives it with the arithmetic that uses it.
    pub fn pinned(&mut self, lane: Lane) -> &mut Self {
        self.add(Part::Pinned(lane))
    }

    /// `SIDE`, and the cooperative matrices `FragmentA` and `FragmentB` of f16 and `FragmentC` of f32.
    pub fn fragments(&mut self, side: u32) -> &mut Self {
        self.constant("SIDE", side as usize).add(Part::Fragments(side))
    }

    /// `Staged4`: a quad of `dtype` in workgroup memory. It is f16 or the dtype of a lane.
    pub fn staged(&mut self, dtype: DType) -> &mut Self {
        match dtype {
            DType::F16 if !crate::WASM => self.add(Part::Halves),
            _ => self.alias("Staged", Lane::of(dtype)),
        }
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
        self.param("zero", 0).param("grid_width", 0).param("first_group", 0).check()?;
        let cost = cost.saturating_mul(slowness(&self.parts, self.target));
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
