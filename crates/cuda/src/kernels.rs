//! Shaders as CUDA kernels: translating, compiling and launching them.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUdeviceptr, CUfunc_st, CUstream};
use rustc_hash::FxHashMap;
use situ_core::{Buffer, ErrorKind, Result, error, lock};
use situ_shaders::{Cache, Dispatch, Resource, Shader};
use smallvec::SmallVec;

use crate::card::TARGET;
use crate::context::{Context, Entered};
use crate::library::{Architecture, Handle, Nvrtc};
use crate::memory::Memory;
use crate::stream::Stream;
use crate::translate::{KERNEL, Options, Parameter, ParameterKind, translate_or_locate};

/// Room for the arguments of any of Situ's own kernels, so that a launch allocates nothing.
const ARGUMENTS: usize = TARGET.bindings + 4;

/// A loaded kernel. It lasts as long as its context.
pub struct Function {
    raw: Handle<CUfunc_st>,
    block: [u32; 3],
    parameters: Vec<Parameter>,
}

/// The kernels of one device, refused ones included.
pub struct Kernels {
    nvrtc: &'static Nvrtc,
    architecture: Architecture,
    cache: Option<Cache>,
    loaded: Mutex<FxHashMap<Shader, Result<Arc<Function>>>>,
}

impl Kernels {
    pub fn new(nvrtc: &'static Nvrtc, architecture: Architecture) -> Kernels {
        Kernels { nvrtc, architecture, cache: Cache::of_user(), loaded: Mutex::default() }
    }

    /// The kernel of `shader`. Other threads carry on while it compiles.
    pub fn get(&self, stream: &Stream, shader: &Shader) -> Result<Arc<Function>> {
        if let Some(function) = lock(&self.loaded).get(shader) {
            return function.clone();
        }
        stream.context.health()?;
        let build = || crate::catch(|| self.build(&stream.context, shader));
        let function = shader.with_stack(build).map(Arc::new);
        // Memory may come free, so only a refusal is final.
        if function.as_ref().is_err_and(|error| error.kind() != ErrorKind::Shader) {
            return function;
        }
        let mut loaded = lock(&self.loaded);
        let entry = loaded.entry(shader.clone()).or_insert_with(|| {
            stream.counters.pipelines.add(1);
            function
        });
        entry.clone()
    }

    fn build(&self, context: &Context, shader: &Shader) -> Result<Function> {
        let options =
            Options { entry_point: Some("main"), overrides: &[], checked: shader.is_custom() };
        let translation = translate_or_locate(&shader.source(&TARGET), &options)
            .map_err(|(offset, reason)| shader.mistake(&TARGET, offset, &reason))?;
        let recipe = self.nvrtc.recipe(&translation.source, self.architecture);
        let cached = self.cache.as_ref().and_then(|cache| cache.load(&recipe));
        let raw = match cached.and_then(|image| load(context, &image).ok()) {
            Some(raw) => raw,
            None => {
                let image = self.nvrtc.compile(&translation.source, self.architecture)?;
                self.cache.iter().for_each(|cache| cache.store(&recipe, &image));
                load(context, &image)?
            }
        };
        Ok(Function { raw, block: translation.workgroup_size, parameters: translation.parameters })
    }
}

fn load(context: &Context, image: &[u8]) -> Result<Handle<CUfunc_st>> {
    let (cuda, name) = (context.enter()?, CString::new(KERNEL).unwrap_or_default());
    let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the image is whole as NVRTC made it, and each call writes one handle.
    unsafe {
        cuda.check("a kernel", (cuda.cuModuleLoadData)(&mut module, image.as_ptr().cast()))?;
        cuda.check("a kernel", (cuda.cuModuleGetFunction)(&mut function, module, name.as_ptr()))?;
    }
    Ok(Handle(function))
}

impl Function {
    /// Refuses a user's dispatch that lacks bytes which the shader uses with no check.
    pub fn check(&self, dispatch: &Dispatch) -> Result<()> {
        for &Parameter { group, binding, kind, fixed_bytes } in &self.parameters {
            let is_uniform = matches!(kind, ParameterKind::Uniform { .. });
            let given = match (group, binding.checked_sub(1)) {
                (0, None) if is_uniform => Some(4 * dispatch.params.len()),
                (0, Some(i)) if !is_uniform => dispatch.bindings.get(i as usize).map(|x| x.size),
                _ => None,
            };
            let problem = match given {
                None => "is not among its inputs, outputs and parameters".into(),
                Some(given) if given >= fixed_bytes as usize => continue,
                Some(given) => format!("needs {fixed_bytes} bytes, but has {given}"),
            };
            let message = format!("@group({group}) @binding({binding}) {problem}");
            return Err(dispatch.shader.mistake(&TARGET, None, &message));
        }
        Ok(())
    }

    /// A run of `dispatch`, whose shader this is.
    pub fn bind(
        self: &Arc<Function>,
        (context, fault_word): (&Context, CUdeviceptr),
        dispatch: &Dispatch,
        uniform: &[u32],
        scratch: &[&Buffer],
    ) -> Result<Launch> {
        let (mut words, mut uniform) = (SmallVec::new(), SmallVec::from_slice(uniform));
        for parameter in &self.parameters {
            let binding = || {
                let binding = dispatch.bindings.get((parameter.binding as usize).wrapping_sub(1));
                binding.ok_or_else(|| error!(Shader, "a shader has a binding that nothing fills"))
            };
            words.push(match parameter.kind {
                ParameterKind::Uniform { size } => {
                    uniform.resize(uniform.len().max(size.div_ceil(4) as usize), 0);
                    0
                }
                ParameterKind::Length => binding()?.size as u64,
                ParameterKind::Pointer { .. } => {
                    let binding = binding()?;
                    let bytes = binding.offset..binding.offset + binding.size;
                    match &binding.resource {
                        Resource::Buffer(buffer) => Memory::locate(context, buffer, bytes)?,
                        Resource::Scratch(i) => Memory::locate(context, scratch[*i], bytes)?,
                        Resource::Fault => fault_word,
                    }
                }
            });
        }
        Ok(Launch { function: self.clone(), groups: dispatch.groups, words, uniform })
    }
}

/// A kernel with its arguments, which keep within their buffers.
pub struct Launch {
    pub function: Arc<Function>,
    groups: [u32; 3],
    words: SmallVec<[CUdeviceptr; ARGUMENTS]>,
    uniform: SmallVec<[u32; 64]>,
}

impl Launch {
    /// Whether a launch of the same function has the same arguments.
    pub fn repeats(&self, other: &Launch) -> bool {
        (self.groups, &self.words, &self.uniform) == (other.groups, &other.words, &other.uniform)
    }

    /// Lends it to `call` in the driver's terms, with an argument of the right size for each parameter.
    pub fn describe<T>(&self, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let argument = |(parameter, word): (&Parameter, &CUdeviceptr)| match parameter.kind {
            ParameterKind::Uniform { .. } => self.uniform.as_ptr().cast_mut().cast(),
            _ => ptr::from_ref(word).cast_mut().cast(),
        };
        let Function { raw, block, parameters } = &*self.function;
        let mut arguments: SmallVec<[*mut c_void; ARGUMENTS]> =
            parameters.iter().zip(&self.words).map(argument).collect();
        call(&CUDA_KERNEL_NODE_PARAMS {
            func: raw.0,
            gridDimX: self.groups[0],
            gridDimY: self.groups[1],
            gridDimZ: self.groups[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: 0,
            kernelParams: arguments.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    pub fn queue(&self, cuda: &Entered, stream: CUstream) -> Result<()> {
        let ([x, y, z], [width, height, depth]) = (self.groups, self.function.block);
        // SAFETY: the driver copies the arguments, and a shader keeps within its bindings.
        let status = self.describe(|it| unsafe {
            let (launch, arguments) = (cuda.cuLaunchKernel, it.kernelParams);
            launch(it.func, x, y, z, width, height, depth, 0, stream, arguments, it.extra)
        });
        cuda.check("a launch", status)
    }
}
