//! The driver API, as it has been since CUDA 12.0.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::ops::Deref;
use std::ptr;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction};
use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode};
use cudarc::driver::sys::{CUdevice_attribute, CUmodule, CUresult as _Returned, CUstream};

use super::{MAJORS, Status, functions, search};

functions! {
    Functions like sys {
        cuInit(c_uint);
        cuDriverGetVersion(*mut c_int);
        cuDeviceGetCount(*mut c_int);
        cuDeviceGet(*mut CUdevice, c_int);
        cuDeviceGetName(*mut c_char, c_int, CUdevice);
        cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);
        cuCtxDestroy_v2(CUcontext);
        cuCtxPushCurrent_v2(CUcontext);
        cuCtxPopCurrent_v2(*mut CUcontext);
        cuCtxSynchronize();
        cuCtxEnablePeerAccess(CUcontext, c_uint);
        cuMemAlloc_v2(*mut CUdeviceptr, usize);
        cuMemFree_v2(CUdeviceptr);
        cuMemHostRegister_v2(*mut c_void, usize, c_uint);
        cuMemHostUnregister(*mut c_void);
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
        cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, usize, CUstream);
        cuMemsetD32Async(CUdeviceptr, c_uint, usize, CUstream);
        cuStreamCreate(*mut CUstream, c_uint);
        cuStreamWaitEvent(CUstream, CUevent, c_uint);
        cuEventCreate(*mut CUevent, c_uint);
        cuEventRecord(CUevent, CUstream);
        cuEventQuery(CUevent);
        cuEventSynchronize(CUevent);
        cuModuleLoadData(*mut CUmodule, *const c_void);
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
        cuGraphCreate(*mut CUgraph, c_uint);
        cuGraphAddKernelNode_v2(
            *mut CUgraphNode, CUgraph, *const CUgraphNode, usize, *const CUDA_KERNEL_NODE_PARAMS
        );
        cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, c_ulonglong);
        cuGraphExecKernelNodeSetParams_v2(CUgraphExec, CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS);
        cuGraphLaunch(CUgraphExec, CUstream);
        cuGraphExecDestroy(CUgraphExec);
        cuGraphDestroy(CUgraph);
        cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
            *mut *mut c_void, *mut *mut c_void
        );
    } and {
        // CUDA 13's headers drop these two, but its drivers keep them.
        cuCtxCreate_v2(*mut CUcontext, c_uint, CUdevice);
        cuEventElapsedTime(*mut f32, CUevent, CUevent);
        // It takes any code.
        cuGetErrorString(Status, *mut *const c_char);
    }
}

const NO_DEVICE: Status = Status(_Returned::CUDA_ERROR_NO_DEVICE as u32);

/// A driver that has started.
pub struct Driver {
    functions: Functions,
    /// The newest CUDA that it runs.
    pub version: (c_int, c_int),
}

/// The driver, or why there is none.
pub fn driver() -> Result<&'static Driver, String> {
    static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(Driver::start);
    DRIVER.as_ref().map_err(Clone::clone)
}

impl Driver {
    fn start() -> Result<Driver, String> {
        const REMEDY: &str =
            "install version 525 or later from your system's packages or nvidia.com";
        let functions = search::find_driver(Functions::find_in).map_err(|why| match why {
            Some(why) => format!("the NVIDIA driver cannot be used ({why}); {REMEDY}"),
            None => format!("the NVIDIA driver is missing; {REMEDY}"),
        })?;
        let mut version = 0;
        // SAFETY: the first call writes one integer, and the second has no preconditions.
        let (_, started) =
            unsafe { ((functions.cuDriverGetVersion)(&mut version), (functions.cuInit)(0)) };
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let driver = Driver { functions, version: (major, minor) };
        match started {
            Status::SUCCESS if driver.majors().is_empty() => {
                Err(format!("the NVIDIA driver stops at CUDA {major}.{minor}; {REMEDY}"))
            }
            Status::SUCCESS => Ok(driver),
            NO_DEVICE => Err("the NVIDIA driver sees no card; check `nvidia-smi` and \
                              CUDA_VISIBLE_DEVICES"
                .into()),
            status => Err(format!(
                "the NVIDIA driver does not start ({}); check `nvidia-smi`",
                driver.describe(status)
            )),
        }
    }

    /// The major versions of the toolkit whose libraries it runs, newest first.
    pub(super) fn majors(&self) -> &'static [c_int] {
        &MAJORS[MAJORS.partition_point(|&major| major > self.version.0)..]
    }

    /// The driver's own words for `status`.
    pub fn describe(&self, status: Status) -> String {
        let mut words = ptr::null();
        // SAFETY: the call sets the pointer to null or to a static string.
        let words = unsafe {
            _ = (self.cuGetErrorString)(status, &mut words);
            if words.is_null() { c"unknown error" } else { CStr::from_ptr(words) }
        };
        format!("{}, CUDA error {}", words.to_string_lossy(), status.0)
    }
}

impl Deref for Driver {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}
