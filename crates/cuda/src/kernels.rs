//! Shaders as CUDA kernels: translating, compiling and launching them.

use std::borrow::Cow;
use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUdeviceptr, CUfunc_st};
use rustc_hash::FxHashMap;
use situ_core::{Buffer, ErrorKind, Result, error, lock};
use situ_shaders::{Cache, Dispatch, Resource, Shader};
use smallvec::SmallVec;

use crate::card::TARGET;
use crate::context::Context;
use crate::library::{Architecture, Handle, Nvrtc};
use crate::memory::Memory;
use crate::stream::{Stream, Turn};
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

    /// Queues `dispatch`, whose shader this is.
    pub fn launch(
        &self,
        turn: &Turn,
        context: &Context,
        dispatch: &Dispatch,
        mut uniform: Cow<'_, [u32]>,
        scratch: &[&Buffer],
    ) -> Result<()> {
        let mut words = SmallVec::<[CUdeviceptr; ARGUMENTS]>::new();
        for parameter in &self.parameters {
            let binding = || {
                let binding = dispatch.bindings.get((parameter.binding as usize).wrapping_sub(1));
                binding.ok_or_else(|| error!(Shader, "a shader has a binding that nothing fills"))
            };
            words.push(match parameter.kind {
                ParameterKind::Uniform { size } => {
                    if uniform.len() < size.div_ceil(4) as usize {
                        uniform.to_mut().resize(size.div_ceil(4) as usize, 0);
                    }
                    0
                }
                ParameterKind::Length => binding()?.size as u64,
                ParameterKind::Pointer { .. } => {
                    let binding = binding()?;
                    let bytes = binding.offset..binding.offset + binding.size;
                    match &binding.resource {
                        Resource::Buffer(buffer) => Memory::locate(context, buffer, bytes)?,
                        Resource::Scratch(i) => Memory::locate(context, scratch[*i], bytes)?,
                        Resource::Fault => turn.fault_word,
                    }
                }
            });
        }
        let argument = |(parameter, word): (&Parameter, &CUdeviceptr)| match parameter.kind {
            ParameterKind::Uniform { .. } => uniform.as_ptr().cast_mut().cast(),
            _ => ptr::from_ref(word).cast_mut().cast(),
        };
        let mut arguments: SmallVec<[*mut c_void; ARGUMENTS]> =
            self.parameters.iter().zip(&words).map(argument).collect();
        let ([x, y, z], [width, height, depth]) = (dispatch.groups, self.block);
        let (cuda, arguments, extra) = (turn.cuda, arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: there is an argument of the right size for each parameter, and the driver copies
        // them. The bindings lie within their buffers, and a shader keeps within its bindings.
        cuda.check("a launch", unsafe {
            (cuda.cuLaunchKernel)(
                self.raw.0,
                x,
                y,
                z,
                width,
                height,
                depth,
                0,
                turn.stream,
                arguments,
                extra,
            )
        })
    }
}
