//! All that a device needs for one run of a shader or a pipeline.

use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::rebind::rebound;
use crate::texture::{Sampler, Texture, View};

/// The contents of a launch's outputs, once it has run.
pub type Running<'a> = Pin<Box<dyn Future<Output = Result<Vec<Vec<u8>>>> + 'a>>;

/// A device that runs launches.
pub trait Runner {
    /// Such as `gpu:0`.
    fn name(&self) -> &str;

    /// Runs the steps once. A texture comes back row after row, with no gaps.
    fn run<'a>(&'a self, launch: &'a Launch) -> Running<'a>;
}

/// Steps over shared resources, with every loop and swap written out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// What the dispatches run.
    pub shaders: Vec<Shader>,
    /// What they bind.
    pub resources: Vec<Resource>,
    /// What happens, in order.
    pub steps: Vec<Step>,
    /// The resources to read back.
    pub outputs: Vec<usize>,
}

/// An entry point, and the bindings that it uses.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shader {
    /// The function's name.
    pub entry: String,
    pub(crate) wgsl: String,
    /// Its buffers and textures, by their variables' names.
    pub bindings: Vec<(String, Access)>,
    pub(crate) samplers: Vec<Sampler>,
}

/// How a shader declares a buffer or a texture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Access {
    Uniform,
    Storage { is_writable: bool },
    Sampled(View),
    StorageTexture { view: View, is_readable: bool, is_writable: bool },
}

/// A buffer or a texture.
#[derive(Clone, Serialize, Deserialize)]
pub struct Resource {
    /// What it holds before the run.
    pub start: Blob,
    pub(crate) texture: Option<Texture>,
    /// If not, it may share its memory with others that hold the same.
    pub is_writable: bool,
    /// If so, every timed run starts from `start` again: a sort must not be timed on sorted data.
    pub is_restored: bool,
}

/// Bytes that many launches share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blob {
    /// It is the same for the same bytes.
    pub hash: u64,
    /// They are too many for JSON, and have to travel by another way.
    #[serde(skip)]
    pub bytes: Arc<Vec<u8>>,
}

/// One command to the device.
#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// Runs a shader.
    Dispatch(Dispatch),
    /// Fills this buffer with zeros.
    Clear(usize),
}

/// One run of one shader.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch {
    /// The pass that it is a turn of. They are numbered from 0 as they first run.
    pub pass: usize,
    /// A position among the launch's shaders.
    pub shader: usize,
    /// The resource for each of its bindings.
    pub resources: Vec<usize>,
    /// How many workgroups it has.
    pub grid: Grid,
}

/// How many workgroups a dispatch has.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Grid {
    Groups([u32; 3]),
    /// Three `u32` at this byte of a buffer say.
    Indirect {
        resource: usize,
        offset: usize,
    },
}

impl Access {
    /// Whether the shader may write through it.
    pub fn is_writable(self) -> bool {
        match self {
            Access::Storage { is_writable } | Access::StorageTexture { is_writable, .. } => {
                is_writable
            }
            _ => false,
        }
    }

    /// Whether it is a texture, and no buffer.
    pub fn is_texture(self) -> bool {
        matches!(self, Access::Sampled(_) | Access::StorageTexture { .. })
    }
}

impl Grid {
    /// The workgroups that the bytes of an indirect dispatch ask for.
    pub fn read(bytes: &[u8], most: u32) -> Result<[u32; 3]> {
        let groups = [0, 1, 2].map(|axis| u32::from_le_bytes(bytes.as_chunks().0[axis]));
        ensure!(
            groups.iter().all(|&count| count <= most),
            "an indirect pass is given {groups:?} workgroups, and the limit is {most} along an \
             axis; check the pass that writes them"
        );
        Ok(groups)
    }
}

impl Launch {
    /// How many passes its dispatches are turns of.
    pub fn passes(&self) -> usize {
        self.dispatches().map(|dispatch| dispatch.pass + 1).max().unwrap_or(0)
    }

    /// The steps that run a shader.
    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.steps.iter().filter_map(|step| match step {
            Step::Dispatch(dispatch) => Some(dispatch),
            Step::Clear(_) => None,
        })
    }
}

impl Shader {
    /// The text with one entry point, called `main`. `binding` gives a variable's number in group
    /// 0, and whether it must leave the uniform address space.
    pub fn rebound(&self, binding: impl Fn(&str) -> Option<(usize, bool)>) -> String {
        rebound(&self.wgsl, &self.entry, binding)
    }

    /// The same, with the bindings numbered in their order, and then the samplers.
    pub(crate) fn numbered(&self) -> String {
        let samplers = self.samplers.iter().map(|sampler| &sampler.name);
        let names = self.bindings.iter().map(|(name, _)| name).chain(samplers);
        self.rebound(|name| Some((names.clone().position(|known| known == name)?, false)))
    }
}
