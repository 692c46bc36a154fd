//! cuBLAS, for matrix products. It is large, so only the first product loads it.

use std::ffi::{c_int, c_longlong, c_void};
use std::ops::Deref;
use std::sync::LazyLock;

use cudarc::cublas::sys::{self, cublasComputeType_t, cublasGemmAlgo_t, cublasHandle_t};
use cudarc::cublas::sys::{cublasMath_t, cublasOperation_t, cublasStatus_t as _Returned};
use cudarc::cublas::sys::{cudaDataType, cudaStream_t, libraryPropertyType};

use super::search::Part;
use super::{functions, majors};

functions! {
    Functions like sys {
        cublasGetProperty(libraryPropertyType, *mut c_int);
        cublasCreate_v2(*mut cublasHandle_t);
        cublasSetStream_v2(cublasHandle_t, cudaStream_t);
        cublasSetMathMode(cublasHandle_t, cublasMath_t);
        cublasGemmEx(
            cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
            *const c_void,
            *const c_void, cudaDataType, c_int,
            *const c_void, cudaDataType, c_int,
            *const c_void,
            *mut c_void, cudaDataType, c_int,
            cublasComputeType_t, cublasGemmAlgo_t
        );
        cublasGemmStridedBatchedEx(
            cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
            *const c_void,
            *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void,
            *mut c_void, cudaDataType, c_int, c_longlong,
            c_int, cublasComputeType_t, cublasGemmAlgo_t
        );
    }
}

const PART: Part = Part { title: "cuBLAS", stem: "cublas", companion: "cublasLt", wheel: "cublas" };

/// The library.
pub struct Cublas {
    functions: Functions,
    pub version: (c_int, c_int),
}

/// The library, or why there is none.
pub fn cublas() -> Result<&'static Cublas, &'static str> {
    static CUBLAS: LazyLock<Result<Cublas, String>> = LazyLock::new(|| {
        PART.find(majors(), |library| {
            let functions = Functions::find_in(library)?;
            let property = |property| {
                let mut value = 0;
                // SAFETY: the call writes one integer.
                _ = unsafe { (functions.cublasGetProperty)(property, &mut value) };
                value
            };
            use libraryPropertyType::{MAJOR_VERSION, MINOR_VERSION};
            let version = (property(MAJOR_VERSION), property(MINOR_VERSION));
            Ok(Cublas { functions, version })
        })
    });
    CUBLAS.as_ref().map_err(String::as_str)
}

impl Deref for Cublas {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}
