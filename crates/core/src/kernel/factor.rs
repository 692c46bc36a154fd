//! The steps that factorisations are built from. `situ::linalg` cuts large matrices into blocks,
//! and leaves the rest of the work to matrix products.

/// A step on each of a batch of f32 or f64 matrices.
///
/// An operand is any view `[batch, rows, cols, parts]`, where a complex entry has two parts and a
/// real one has one. Results have such entries too. Unless noted, the first has the last operand's
/// shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Factoring {
    pub step: FactorStep,
    pub batch: usize,
    /// With `cols`, the size of the last operand.
    pub rows: usize,
    pub cols: usize,
    pub parts: usize,
}

/// What a [`Factoring`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum FactorStep {
    /// The lower factor, from the lower triangle. A pivot that is not positive gives a diagonal of 0.
    Cholesky,
    /// `L` below the diagonal and `U` from it, by partial pivoting. A pivot of 0 divides nothing.
    /// The further results are I32: the row that each came from, and the number of swaps.
    Lu,
    /// Solves for the second operand with a triangle of the first, whose diagonal is 1 if `unit`.
    Substitute { upper: bool, unit: bool },
    /// Reduces a matrix that is not wide to the form, with real entries wherever a reflection ends.
    /// Entries outside the form hold anything. Those of the operand are at most about 1.
    ///
    /// Reflection `k` is `I - tau v vᴴ`, with LAPACK's signs. The further results are each `v` as
    /// `[batch, sides, cols, rows]`, and each `tau` as `[batch, sides, cols]`. With `Q` and `P` their
    /// products in order, the form is `Qᴴ A`, `Qᴴ A Q`, or if it is bidiagonal `Qᴴ A P`.
    Reflect(Form),
    /// Rotates a form until its eigenvalues, or its singular values up to sign, are on the diagonal.
    /// A `Hessenberg` one is a whole complex matrix. The others are real, as two rows: the diagonal,
    /// and the line beside it with a zero at the end. Only the diagonal of the result counts.
    ///
    /// The second result is `[batch, sides, cols, cols]`, whose rows are the conjugates of the
    /// vectors, or without `vectors` one spare entry for each matrix. The third is I32 `[batch, 2]`,
    /// whose first column is 0 unless the [budget](Factoring::most_rotations) ran out.
    Iterate { form: Form, vectors: bool },
    /// The eigenvectors of a complex upper triangle with entries of about 1, one in each row. They
    /// have any scale.
    Eigenvectors,
}

/// A pattern of zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Upper triangular.
    Triangular,
    /// Zero below the first subdiagonal.
    Hessenberg,
    /// The same of a Hermitian matrix. Only its diagonal and subdiagonal count.
    Tridiagonal,
    /// Upper bidiagonal.
    Bidiagonal,
}

impl Form {
    /// How many sets of vectors it has: the left and the right ones, or one for both.
    pub const fn sides(self) -> usize {
        if matches!(self, Form::Bidiagonal) { 2 } else { 1 }
    }

    /// How far below the diagonal a column's reflection starts.
    pub const fn shift(self) -> usize {
        matches!(self, Form::Hessenberg | Form::Tridiagonal) as usize
    }
}

impl Factoring {
    /// The most columns that an `Lu` step takes.
    pub const MOST_ELIMINATED: usize = 32;

    /// Whether the CPU's steps take only f64, which spares a page half of their code.
    pub const CPU_WIDENS: bool = cfg!(target_family = "wasm");

    /// When an iteration gives up. It usually takes about `cols²`.
    pub const fn most_rotations(self) -> usize {
        self.cols.saturating_mul(6 * self.cols + 300)
    }

    /// Roughly how many multiply-adds it takes.
    pub fn work(self) -> f64 {
        let each = match self.step {
            FactorStep::Substitute { .. } => self.rows / 2,
            FactorStep::Iterate { .. } => 4 * self.cols * self.cols / self.rows,
            FactorStep::Reflect(_) => 2 * self.cols,
            FactorStep::Cholesky | FactorStep::Lu | FactorStep::Eigenvectors => self.cols / 3,
        };
        let sizes = [self.batch, self.rows, self.cols, self.parts * self.parts, 1 + each];
        sizes.into_iter().map(|size| size as f64).product()
    }
}
