//! Samples of Fourier transforms and of the steps of factorisations.

use situ_core::{Along, DType, FactorStep, Factoring, Form, Kernel, Primitive, Program, Transform};

use super::{taking, view};

pub(super) fn kernels(dtype: DType) -> Vec<Kernel> {
    let iterate = |form| FactorStep::Iterate { form, vectors: true };
    let mut kernels = vec![fourier(dtype, 8 * 13), fourier(dtype, 17)];
    // One thread takes a line of the first size, and a workgroup one of the second.
    for (size, parts) in [(3, 2), (130, 1)] {
        let direct = [
            FactorStep::Cholesky,
            FactorStep::Lu,
            FactorStep::Substitute { upper: false, unit: false },
            FactorStep::Reflect(Form::Triangular),
        ];
        kernels.extend(direct.map(|step| factor(dtype, step, size, parts)));
        kernels.extend([
            factor(dtype, iterate(Form::Tridiagonal), size, 1),
            factor(dtype, iterate(Form::Bidiagonal), size, 1),
            factor(dtype, iterate(Form::Hessenberg), size, 2),
        ]);
    }
    kernels.push(factor(dtype, FactorStep::Eigenvectors, 3, 2));
    kernels
}

fn fourier(dtype: DType, len: usize) -> Kernel {
    let op = Primitive::Fourier(Transform::Forward, Along { outer: 1, len, inner: 1 });
    taking(op, vec![view(dtype, &[len, 2])], dtype, 2 * len)
}

fn factor(dtype: DType, step: FactorStep, size: usize, parts: usize) -> Kernel {
    let op = Primitive::Factor(Factoring { step, batch: 1, rows: size, cols: size, parts });
    let further = match step {
        FactorStep::Lu => [DType::I32; 2],
        FactorStep::Iterate { .. } => [dtype, DType::I32],
        _ => [dtype; 2],
    };
    let matrix = |dtype| view(dtype, &[1, size, size, parts]);
    Kernel {
        extras: further.map(|dtype| (Program::default(), matrix(dtype))).to_vec(),
        ..taking(op, vec![matrix(dtype)], dtype, size * size * parts)
    }
}
