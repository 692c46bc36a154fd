//! Matrix products.

use situ_core::{DType, Dims, Primitive, Result, Value, ensure};

use crate::{Tensor, shape, site};

/// Matrix products. A bias or an activation that follows one runs in the same kernel.
impl Tensor {
    /// The matrix product. Leading axes are batches, which broadcast. A vector on the left is a
    /// row, and on the right a column.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let a = Tensor::new([[1.0, 2.0], [3.0, 4.0]])?;
    /// assert_eq!(a.matmul(&a.t()?)?.to_vec::<f32>()?, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let [a, b] = site::gather_any("matmul", [self, other])?;
        a.require_same_dtype("matmul", &b)?;
        Ok(a.product("matmul", &b)?.converted(a.dtype()))
    }

    /// `self @ weight.t() + bias`, where `weight` is `[out, in]`. If this tensor is f32, the weight
    /// may be f16 or bf16, and is read as it is. With an f16 weight and 32 rows or more, a GPU's matrix
    /// units round the rows to 11 bits.
    ///
    /// ```
    /// # use situ::prelude::*;
    /// let (weight, bias) = (Tensor::new([[1.0, 10.0]])?, Tensor::new([0.5])?);
    /// assert_eq!(Tensor::new([1.0, 2.0])?.linear(&weight, Some(&bias))?.item::<f32>()?, 21.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn linear(&self, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let ([x, weight], [bias]) = match self.is_complex() {
            true => (site::gather_any("linear", [self, weight])?, [bias.cloned()]),
            false => site::gather_optional("linear", [self, weight], [bias])?,
        };
        if weight.rank() != 1 {
            weight.require_rank("linear", "weight", &["out", "in"])?;
        }
        for other in [&weight].into_iter().chain(&bias).filter(|other| !x.widens(other)) {
            x.require_same_dtype("linear", other)?;
        }
        let mut y = x.product("linear", &weight.t()?)?;
        if let Some(bias) = bias {
            y = (&y + bias.broadcast_to("linear", y.shape())?.widened())?;
        }
        Ok(y.converted(x.dtype()))
    }

    /// Whether this is f32, and `other` of a half type.
    pub(super) fn widens(&self, other: &Tensor) -> bool {
        self.dtype() == DType::F32 && matches!(other.dtype(), DType::F16 | DType::BF16)
    }

    /// The product of two tensors of one lane, in that lane.
    pub(crate) fn product(&self, op: &str, other: &Tensor) -> Result<Tensor> {
        ensure!(
            self.dtype() != DType::Bool,
            DType,
            "{op}: bools are not numbers; use `.to(\"i32\")`"
        );
        let (left, right) = (self.shape(), other.shape());
        let refusal = || format!("{op}: cannot multiply {left:?} by {right:?}");
        ensure!(self.rank() > 0 && other.rank() > 0, Shape, "{}: use `*` for a scalar", refusal());
        let a = if self.rank() == 1 { self.along(1, 2) } else { self.clone() };
        let b = if other.rank() == 1 { other.along(0, 2) } else { other.clone() };
        let (a_batch, a_matrix) = a.shape().split_at(a.rank() - 2);
        let (b_batch, b_matrix) = b.shape().split_at(b.rank() - 2);
        let [m, k, other_k, n] = [a_matrix[0], a_matrix[1], b_matrix[0], b_matrix[1]];
        ensure!(k == other_k, Shape, "{}: inner sizes {k} and {other_k} differ", refusal());
        let batch = shape::broadcast(op, a_batch, b_batch)?;

        let mut shape = batch.clone();
        shape.extend(
            (self.rank() > 1).then_some(m).into_iter().chain((other.rank() > 1).then_some(n)),
        );
        shape::check(op, &shape)?;
        if a.is_complex() {
            return Ok(a.complex_product(op, &b)?.reshaped(&shape));
        }
        let dtype = situ_core::Lane::of(a.dtype()).dtype();
        if k == 0 {
            return a.constant(0, dtype, &shape).flat_in(&[&a, &b]);
        }
        // With one matrix on the right, the batch is just more rows.
        let rows = a.value.layout().reshaped(&[a.numel() / k, k]);
        let (a, b) = match rows.filter(|_| b.numel() == k * n) {
            Some(rows) => (a.value.with_layout(rows), b.value.reshaped(&[k, n])),
            None => {
                let batched =
                    |matrix: &[usize]| batch.iter().chain(matrix).copied().collect::<Dims>();
                (a.value.broadcast(&batched(a_matrix)), b.value.broadcast(&batched(b_matrix)))
            }
        };
        Ok(self.with(Value::apply(Primitive::Matmul, &[&a, &b], dtype, &shape)))
    }
}
