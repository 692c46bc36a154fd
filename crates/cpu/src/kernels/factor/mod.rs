//! The steps of factorisations. A matrix is copied into padded lines, so that every inner loop is
//! whole vectors, and the matrices of a batch are shared among the threads.

mod eliminate;
mod iterate;
mod lines;
mod reflect;
mod schur;
mod substitute;
mod tridiagonal;

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use num_complex::Complex;
use situ_core::{DType, FactorStep, Factoring, Form, Result};

use self::lines::{Entry, Run, Vector};
use super::{Cuts, Launch, TASK};
use crate::memory::Scratch;
use crate::simd::load_short;
use crate::threads;

pub(super) fn factor(launch: Launch<'_>, factoring: Factoring) -> Result<()> {
    let job = Job { launch, factoring };
    match launch.kernel.output.dtype {
        DType::F32 if !Factoring::CPU_WIDENS => job.run::<f32, Complex<f32>>(),
        _ => job.run::<f64, Complex<f64>>(),
    }
}

#[derive(Clone, Copy)]
struct Job<'a> {
    launch: Launch<'a>,
    factoring: Factoring,
}

/// One matrix of an operand.
#[derive(Clone, Copy)]
struct Given<'a, T: Entry> {
    floats: &'a [T::Real],
    /// Of a row, a column and the imaginary part.
    strides: [usize; 3],
}

impl<T: Entry> Given<'_, T> {
    #[inline(always)]
    fn at(self, row: usize, col: usize) -> T {
        let place = row * self.strides[0] + col * self.strides[1];
        T::from_parts(self.floats[place], || self.floats[place + self.strides[2]])
    }

    /// `len` entries of a row from `col`, and then zeros.
    #[inline(always)]
    fn padded_row<S: Simd, const N: usize>(
        self,
        simd: S,
        row: usize,
        col: usize,
        len: usize,
    ) -> [T; N] {
        let (mut line, width) = ([T::zero(); N], Vector::<S, T>::LEN);
        if self.strides[1] != 1 || !T::IS_REAL || N < width {
            let mut line = line;
            self.copy_row(row, col, &mut line[..len]);
            return line;
        }
        let floats = &self.floats[row * self.strides[0] + col..][..len];
        for (to, start) in
            cast_slice_mut(&mut line).chunks_exact_mut(width).zip((0..).step_by(width))
        {
            let vector: Vector<S, T> = match floats.get(start..start + width) {
                Some(whole) => SimdBase::from_slice(simd, whole),
                None => load_short(simd, &floats[start.min(len)..], num_traits::zero()),
            };
            vector.store_slice(to);
        }
        line
    }

    /// Fills `to` from a row, starting at `col`.
    #[inline(always)]
    fn copy_row(self, row: usize, col: usize, to: &mut [T]) {
        if self.strides[1] == 1 && T::IS_REAL && to.len() >= lines::RUN {
            let floats = &self.floats[row * self.strides[0] + col..][..to.len()];
            return to.copy_from_slice(bytemuck::cast_slice(floats));
        }
        to.iter_mut().zip(col..).for_each(|(to, col)| *to = self.at(row, col));
    }
}

impl<'a> Job<'a> {
    fn run<R: Entry<Real = R>, C: Entry<Real = R>>(self) -> Result<()> {
        match self.factoring.step {
            FactorStep::Iterate { form: Form::Hessenberg, vectors } => {
                schur::iterate::<C>(self, vectors)
            }
            FactorStep::Iterate { form, vectors } => iterate::iterate::<R>(self, form, vectors),
            FactorStep::Eigenvectors => schur::eigenvectors::<C>(self),
            _ if self.factoring.parts == 2 => self.run_direct::<C>(),
            _ => self.run_direct::<R>(),
        }
    }

    fn run_direct<T: Entry>(self) -> Result<()> {
        match self.factoring.step {
            FactorStep::Cholesky => eliminate::cholesky::<T>(self),
            FactorStep::Lu => eliminate::lu::<T>(self),
            FactorStep::Substitute { upper, unit } => {
                substitute::substitute::<T>(self, upper, unit)
            }
            FactorStep::Reflect(Form::Triangular) => reflect::one_side::<T>(self),
            FactorStep::Reflect(Form::Tridiagonal) => tridiagonal::reduce::<T>(self),
            FactorStep::Reflect(form) => reflect::both_sides::<T>(self, form),
            FactorStep::Iterate { .. } | FactorStep::Eigenvectors => {
                unreachable!("`run` has these")
            }
        }
    }

    #[inline(always)]
    fn given<T: Entry>(self, operand: usize, matrix: usize) -> Given<'a, T> {
        let source = self.launch.operands[operand];
        let (strides, memory) = (&source.layout.strides[..], source.memory);
        let memory = memory.skip(source.layout.offset + matrix * strides[0]);
        let floats = memory.row(0, memory.bytes.len() / size_of::<T::Real>());
        Given { floats, strides: [strides[1], strides[2], strides[3]] }
    }

    /// Calls `work` with each matrix's number, stale room for `runs`, and its part of each result.
    fn each_matrix<T: Entry, const N: usize>(
        self,
        runs: usize,
        work: impl Fn(usize, &mut [Run<T>], [&mut [u8]; N]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (Factoring { batch, rows, cols, .. }, kernel) = (self.factoring, self.launch.kernel);
        let matrices = Cuts::new(batch, TASK / 4 / (rows * cols));
        let len = |result: usize| {
            let view = result.checked_sub(1).map_or(&kernel.output, |i| &kernel.extras[i].1);
            view.layout.numel() / batch
        };
        threads::share(matrices.count(), &|tasks| {
            let mut room = Scratch::<T>::new(runs * lines::RUN)?;
            // SAFETY: a task uses only the parts of its own matrices.
            let open = |result| unsafe { self.launch.result(result) }.with_pitch(len(result));
            let mut results: [_; N] = std::array::from_fn(open);
            for (first, count) in tasks.map(|task| matrices.piece(task)) {
                for matrix in first..first + count {
                    let own = results.each_mut().map(|result| result.row(matrix, result.pitch));
                    work(matrix, room.as_chunks_mut().0, own)?;
                }
            }
            Ok(())
        })
    }
}
