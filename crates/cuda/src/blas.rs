//! Matrix products through cuBLAS.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::cublas::sys::{cublasComputeType_t, cublasContext, cublasGemmAlgo_t, cublasMath_t};
use cudarc::cublas::sys::{cublasOperation_t, cublasStatus_t, cudaDataType};
use situ_core::{DType, Result, View, error};

use crate::context::{Context, no_memory};
use crate::gemm::{Gemm, Matrix};
use crate::library::{Cublas, Handle, Status};
use crate::memory::Memory;
use crate::stream::Turn;

const NO_MEMORY: Status = Status(cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED as u32);
const OLD_CARD: Status = Status(cublasStatus_t::CUBLAS_STATUS_ARCH_MISMATCH as u32);
const NOT_SUPPORTED: Status = Status(cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED as u32);

static TF32: AtomicBool = AtomicBool::new(false);

/// Lets later f32 products round their operands to TF32, or stops that.
pub fn set_tf32(allowed: bool) {
    TF32.store(allowed, Relaxed);
}

/// cuBLAS on one stream. It lasts as long as the context.
pub struct Blas {
    cublas: &'static Cublas,
    handle: Handle<cublasContext>,
}

impl Blas {
    /// `None` if cuBLAS does not start, as when the card has no room for it.
    pub fn new(cublas: &'static Cublas, turn: &Turn) -> Option<Blas> {
        let mut handle = ptr::null_mut();
        // Partial sums of half types stay in f32, as on Situ's other devices.
        let mode = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the stream is of the current context, and the handle is used only if it was made.
        let started = unsafe {
            (cublas.cublasCreate_v2)(&mut handle).is_success()
                && (cublas.cublasSetStream_v2)(handle, turn.stream.cast()).is_success()
                && (cublas.cublasSetMathMode)(handle, mode).is_success()
        };
        started.then_some(Blas { cublas, handle: Handle(handle) })
    }

    /// Queues `gemm` on the views that it describes. `Unsupported` if cuBLAS has no such kernel.
    pub fn run(
        &self,
        turn: &Turn,
        context: &Context,
        gemm: &Gemm,
        views: [&View; 3],
    ) -> Result<()> {
        use cublasComputeType_t::*;
        let (compute, one): (_, *const c_void) = match views[0].dtype {
            DType::F64 => (CUBLAS_COMPUTE_64F, ptr::from_ref(&1f64).cast()),
            DType::F32 if TF32.load(Relaxed) => {
                (CUBLAS_COMPUTE_32F_FAST_TF32, ptr::from_ref(&1f32).cast())
            }
            _ => (CUBLAS_COMPUTE_32F, ptr::from_ref(&1f32).cast()),
        };
        let zero = ptr::from_ref(&0f64).cast();
        let Gemm { m, n, k, count, matrices: [a, b, c] } = gemm;
        let [a_type, b_type, c_type] = views.map(|view| data_type(view.dtype));
        let (handle, algorithm) = (self.handle.0, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        for call in 0..gemm.calls() {
            let start = |matrix: &Matrix, View { buffer, dtype, layout }: &View| {
                let (first, end) = (matrix.starts.position(call), layout.offset + layout.span());
                let address =
                    Memory::locate(context, buffer, first * dtype.size()..end * dtype.size());
                address.map(|address| ptr::without_provenance_mut::<c_void>(address as usize))
            };
            let (a_at, b_at, c_at) =
                (start(a, views[0])?, start(b, views[1])?, start(c, views[2])?);
            // SAFETY: the matrices lie within their views, and those within their buffers. The
            // turn keeps other threads from the handle.
            #[rustfmt::skip]
            let status = unsafe {
                match count {
                    1 => (self.cublas.cublasGemmEx)(
                        handle, operation(b), operation(a), *n, *m, *k,
                        one, b_at, b_type, b.leading, a_at, a_type, a.leading,
                        zero, c_at, c_type, c.leading, compute, algorithm,
                    ),
                    _ => (self.cublas.cublasGemmStridedBatchedEx)(
                        handle, operation(b), operation(a), *n, *m, *k,
                        one, b_at, b_type, b.leading, b.stride, a_at, a_type, a.leading, a.stride,
                        zero, c_at, c_type, c.leading, c.stride, *count, compute, algorithm,
                    ),
                }
            };
            match status {
                Status::SUCCESS => {}
                OLD_CARD | NOT_SUPPORTED => return Err(error!(Unsupported, "cuBLAS lacks it")),
                NO_MEMORY => return Err(no_memory("cuBLAS")),
                Status(code) => {
                    // cuBLAS hides the driver's errors, which may be sticky.
                    // SAFETY: the call has no preconditions.
                    turn.cuda.insist(unsafe { (turn.cuda.cuCtxSynchronize)() })?;
                    let advice = "use `gpu` or `cpu`, and report this";
                    return Err(error!(
                        Shader,
                        "cuBLAS refused a product (status {code}); {advice}"
                    ));
                }
            }
        }
        Ok(())
    }
}

fn operation(matrix: &Matrix) -> cublasOperation_t {
    if matrix.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
}

fn data_type(dtype: DType) -> cudaDataType {
    match dtype {
        DType::F16 => cudaDataType::CUDA_R_16F,
        DType::BF16 => cudaDataType::CUDA_R_16BF,
        DType::F64 => cudaDataType::CUDA_R_64F,
        _ => cudaDataType::CUDA_R_32F,
    }
}
