//! The steps of factorisations. They work in place on a copy of the matrices, with a dispatch or two
//! for each column, so no size is part of a pipeline and no workgroup waits for another.

use situ_core::{DType, FactorStep, Factoring, Form, Kernel, Lane, Number, Primitive, Result};
use situ_core::{UnaryOp, View};

use crate::pass::Pass;
use crate::planner::{Planner, count, reading, writing};
use crate::shader::{File, wgsl};

/// The longest line that one thread takes, unless the lines are very many.
const SOLO_LEN: usize = 32;
/// About how many rotations one thread applies in a dispatch, which spares the watchdog.
const ROTATIONS: usize = 1 << 14;

struct Steps<'p, 'a> {
    planner: &'p mut Planner<'a>,
    kernel: &'p Kernel,
    factoring: Factoring,
    /// The copy of the matrices.
    work: View,
}

/// A reflection, and the lines that it runs along.
#[derive(Clone, Copy)]
struct Reflection {
    /// Among a matrix's reflections, of which there are `count`.
    place: usize,
    count: usize,
    start: usize,
    from_right: bool,
}

impl Planner<'_> {
    pub(crate) fn factor(&mut self, kernel: &Kernel, factoring: Factoring) -> Result<()> {
        let Factoring { step, batch, rows, cols, parts } = factoring;
        let floats = count(&[batch, rows, cols, parts])?;
        let work = match step {
            FactorStep::Eigenvectors => self.scratch(kernel.output.dtype, &[floats]),
            _ => kernel.output.clone(),
        };
        let bare = Kernel { extras: Vec::new(), ..writing(kernel, &work) };
        let copy = reading(&bare, Primitive::Map, &kernel.operands[kernel.operands.len() - 1]);
        self.map(&copy, &copy.load)?;

        let mut steps = Steps { planner: self, kernel, factoring, work };
        match step {
            FactorStep::Cholesky => (0..cols).try_for_each(|step| {
                let pass = steps.start(wgsl!("factor/cholesky"), step);
                steps.run(pass, batch * rows, 1, 3 * step)
            }),
            FactorStep::Lu => (0..rows.min(cols)).try_for_each(|step| steps.eliminate(step)),
            FactorStep::Substitute { upper, unit } => steps.substitute(upper, unit),
            FactorStep::Reflect(form) => (0..cols).try_for_each(|step| steps.reduce(form, step)),
            FactorStep::Iterate { form, vectors } => steps.iterate(form, vectors),
            FactorStep::Eigenvectors => (0..cols).rev().try_for_each(|step| {
                let mut pass = steps.start(wgsl!("factor/eigenvectors"), step);
                pass.entries("vectors", &kernel.output);
                steps.run(pass, batch * rows, 1, cols - step)
            }),
        }
    }
}

impl<'a> Steps<'_, 'a> {
    fn start(&self, file: File, step: usize) -> Pass<'a> {
        let (Factoring { rows, cols, parts, .. }, dtype) = (self.factoring, self.work.dtype);
        let (eps, least) = match dtype {
            DType::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
            _ => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        };
        let (lane, bits) = (Lane::of(dtype), |value| Number::Float(value).lane_bits(dtype));
        let mut pass = self.planner.entries(file, lane, parts);
        pass.axis("rows", rows, 0).param("cols", cols).param("step", step).entries("a", &self.work);
        // A smaller sum of squares has lost digits.
        pass.number("eps", lane, bits(eps)).number("tiny", lane, bits(least / eps));
        pass.unary("root", UnaryOp::Sqrt, lane);
        pass
    }

    /// The threads that share each of `lines` of `len`.
    fn team(&self, lines: usize, len: usize) -> usize {
        let is_busy = lines >= 1 << 15 || self.planner.target.software;
        match len <= if is_busy { 4 * SOLO_LEN } else { SOLO_LEN } {
            true => 1,
            false => self.planner.threads(if self.planner.target.software { 32 } else { 256 }),
        }
    }

    /// Gives each of `count` jobs, of about `len` multiply-adds, to a team.
    fn run(&mut self, mut pass: Pass<'_>, count: usize, team: usize, len: usize) -> Result<()> {
        let threads = if team > 1 { team } else { self.planner.threads(64) };
        pass.constant("THREADS", threads).constant("TEAM", team).param("count", count);
        // Each one reads and writes memory.
        let cost = (count as u64).saturating_mul(32 * len as u64);
        self.planner.run(pass, count.div_ceil(threads / team), cost)
    }

    /// As `run`, with a team that suits and can sum.
    fn run_summing(&mut self, mut pass: Pass<'_>, count: usize, len: usize) -> Result<()> {
        let team = self.team(count, len);
        pass.include(if team > 1 { wgsl!("team_tree") } else { wgsl!("team_solo") });
        self.run(pass, count, team, len)
    }

    fn eliminate(&mut self, step: usize) -> Result<()> {
        let (Factoring { batch, rows, cols, .. }, extras) = (self.factoring, &self.kernel.extras);
        let mut pass = self.start(wgsl!("factor/pivot"), step);
        pass.write("order", &extras[0].1, false).write("swaps", &extras[1].1, false);
        self.run_summing(pass, batch, rows)?;
        let pass = self.start(wgsl!("factor/eliminate"), step);
        self.run(pass, batch * rows * usize::from(step + 1 < rows), 1, cols - step)
    }

    fn substitute(&mut self, upper: bool, unit: bool) -> Result<()> {
        let (Factoring { batch, rows, cols, .. }, triangle) =
            (self.factoring, &self.kernel.operands[0]);
        let mut pass = self.start(wgsl!("factor/substitute"), 0);
        pass.read("triangle", triangle, false).axis("columns", cols, 0);
        pass.param("upper", upper.into()).param("unit", unit.into());
        let names = ["matrix_stride", "row_stride", "column_stride", "part_stride"];
        for (name, (size, stride)) in names.into_iter().zip(triangle.layout.axes()) {
            pass.param(name, if size > 1 { stride } else { 0 });
        }
        self.run(pass, batch * cols, 1, rows * rows / 2)
    }

    fn reduce(&mut self, form: Form, step: usize) -> Result<()> {
        let (cols, start) = (self.factoring.cols, step + form.shift());
        let left = Reflection { place: step, count: form.sides() * cols, start, from_right: false };
        let right = Reflection { start: step + 1, from_right: true, ..left };
        self.make(left, step)?;
        self.apply(left, step + 1)?;
        match form {
            Form::Triangular => Ok(()),
            Form::Hessenberg => self.apply(right, 0),
            Form::Tridiagonal => self.apply(right, step + 1),
            Form::Bidiagonal => {
                let right = Reflection { place: cols + step, ..right };
                self.make(right, step)?;
                self.apply(right, step + 1)
            }
        }
    }

    fn reflecting(&self, file: File, reflection: Reflection, step: usize) -> Pass<'a> {
        let (Reflection { place, count, start, from_right }, cols) =
            (reflection, self.factoring.cols);
        let (along, across) = if from_right { (1, cols) } else { (cols, 1) };
        let mut pass = self.start(file, step);
        pass.entries("vectors", &self.kernel.extras[0].1).entries("taus", &self.kernel.extras[1].1);
        pass.param("place", place).param("reflections", count).param("start", start);
        pass.param("along_stride", along).param("line_stride", across);
        pass.param("from_right", from_right.into());
        pass
    }

    fn make(&mut self, reflection: Reflection, line: usize) -> Result<()> {
        let pass = self.reflecting(wgsl!("factor/reflection"), reflection, line);
        self.run_summing(pass, self.factoring.batch, self.factoring.rows)
    }

    fn apply(&mut self, reflection: Reflection, first_line: usize) -> Result<()> {
        let Factoring { batch, rows, cols, .. } = self.factoring;
        let mut pass = self.reflecting(wgsl!("factor/reflect"), reflection, 0);
        pass.param("first_line", first_line).axis("lines", cols - first_line, 0);
        self.run_summing(pass, batch * (cols - first_line), rows.saturating_sub(reflection.start))
    }

    /// The host cannot know when the matrices converge, so it issues the whole budget.
    fn iterate(&mut self, form: Form, vectors: bool) -> Result<()> {
        let (Factoring { batch, cols, .. }, extras) = (self.factoring, &self.kernel.extras);
        let turns = self.planner.scratch(self.work.dtype, &[batch, form.sides(), cols, 3]);
        let lines = if vectors { form.sides() * cols } else { 0 };
        let shared = if form == Form::Hessenberg { 3 * cols } else { lines };
        let team = self.team(batch, 2 * shared);
        let rotations = (ROTATIONS / shared.div_ceil(team).max(1)).max(cols);
        (0..self.factoring.most_rotations().div_ceil(rotations)).try_for_each(|step| {
            let mut pass = self.start(wgsl!("factor/iterate"), step);
            match form {
                Form::Hessenberg => pass.include(wgsl!("factor/hessenberg")),
                Form::Bidiagonal => {
                    pass.include(wgsl!("factor/bidiagonal")).include(wgsl!("factor/bands"))
                }
                _ => pass.include(wgsl!("factor/tridiagonal")).include(wgsl!("factor/bands")),
            };
            pass.include(if team > 1 {
                wgsl!("factor/wait_workgroup")
            } else {
                wgsl!("factor/wait_solo")
            });
            pass.constant("SIDES", form.sides())
                .param("lines", lines)
                .param("rotations", rotations);
            pass.entries("vectors", &extras[0].1).write("state", &extras[1].1, false);
            pass.write("turns", &turns, false);
            self.run(pass, batch, team, rotations.min(2 * cols * cols) * (shared + 8))
        })
    }
}
