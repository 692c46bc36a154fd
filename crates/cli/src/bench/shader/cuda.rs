//! Runs launches on CUDA, as kernels of the engine's.

use std::collections::HashMap;

use anyhow::{Result, bail};
use situ::__private::run_shader;
use situ::{DType, Device, Tensor};
use situ_shader_bench::{Access, Dispatch, Grid, Launch, Step};

/// The most that the engine passes as a uniform.
const MAX_UNIFORM_BYTES: usize = 4096;

/// As on wgpu, though CUDA takes more along x.
const MAX_INDIRECT_GROUPS: u32 = 65_535;

pub struct Cuda {
    device: Device,
    /// What the buffers of the last launch start with, by its hash.
    starts: HashMap<u64, Tensor>,
}

/// A name that none of Situ's own kernels has.
fn label(launch: &Launch, dispatch: &Dispatch) -> String {
    format!("{} of pass {}", launch.shaders[dispatch.shader].entry, dispatch.pass + 1)
}

impl Cuda {
    pub fn open(device: &Device) -> Result<Cuda> {
        device.reopen()?;
        Ok(Cuda { device: device.clone(), starts: HashMap::new() })
    }

    pub fn run(&mut self, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let mut buffers = self.load(launch)?;
        self.follow(launch, &mut buffers)?;
        launch.outputs.iter().map(|&output| Ok(buffers[output].to_bytes()?)).collect()
    }

    /// The mean seconds of each pass, over so many runs.
    pub fn time(&mut self, launch: &Launch, runs: usize) -> Result<Vec<f64>> {
        let starts = self.load(launch)?;
        let mut buffers = starts.clone();
        let (outcome, profile) = self.device.profile(|| {
            Ok((0..runs).try_for_each(|_| {
                for (index, _) in launch.resources.iter().enumerate().filter(|(_, x)| x.is_restored)
                {
                    buffers[index] = starts[index].clone();
                }
                self.follow(launch, &mut buffers)
            }))
        })?;
        outcome?;
        // The other rows are the copies of the buffers' starts.
        let mut seconds = vec![0.0; launch.passes()];
        for row in profile.rows() {
            if let Some(dispatch) = launch.dispatches().find(|x| label(launch, x) == row.name()) {
                seconds[dispatch.pass] += row.time().as_secs_f64() / runs as f64;
            }
        }
        Ok(seconds)
    }

    fn load(&mut self, launch: &Launch) -> Result<Vec<Tensor>> {
        let mut bindings = launch.shaders.iter().flat_map(|shader| &shader.bindings);
        if let Some((name, _)) = bindings.find(|(_, access)| access.is_texture()) {
            bail!("`{name}` is a texture, and Situ has none on CUDA; use --device gpu");
        }
        let starts = || launch.resources.iter().map(|resource| &resource.start);
        self.starts.retain(|&hash, _| starts().any(|start| start.hash == hash));
        for start in starts() {
            if !self.starts.contains_key(&start.hash) {
                let words = [start.bytes.len() / 4];
                let tensor = Tensor::from_bytes(&start.bytes, DType::U32, words, &self.device)?;
                tensor.block_until_ready()?;
                self.starts.insert(start.hash, tensor);
            }
        }
        Ok(starts().map(|start| self.starts[&start.hash].clone()).collect())
    }

    fn follow(&self, launch: &Launch, buffers: &mut [Tensor]) -> Result<()> {
        for step in &launch.steps {
            match step {
                Step::Clear(index) => {
                    buffers[*index] =
                        Tensor::zeros([buffers[*index].numel()], (DType::U32, &self.device))?;
                }
                Step::Dispatch(dispatch) => issue(launch, dispatch, buffers)?,
            }
            self.device.submit()?;
        }
        Ok(())
    }
}

fn issue(launch: &Launch, dispatch: &Dispatch, buffers: &mut [Tensor]) -> Result<()> {
    let groups = match dispatch.grid {
        Grid::Groups(groups) => groups,
        // CUDA takes a grid only from the host. The device's clock leaves the wait out.
        Grid::Indirect { resource, offset } => {
            Grid::read(&buffers[resource].to_bytes()?[offset..], MAX_INDIRECT_GROUPS)?
        }
    };
    let shader = &launch.shaders[dispatch.shader];
    let (mut uniform, mut inputs, mut outputs) = (None, Vec::new(), Vec::new());
    for ((name, access), &index) in shader.bindings.iter().zip(&dispatch.resources) {
        let resource = &launch.resources[index];
        let is_small = !resource.is_writable && resource.start.bytes.len() <= MAX_UNIFORM_BYTES;
        match access {
            Access::Uniform if is_small && uniform.is_none() => uniform = Some((name, resource)),
            _ if access.is_writable() => outputs.push((name, false, index)),
            _ => inputs.push((name, *access == Access::Uniform, index)),
        }
    }
    if groups.contains(&0) || outputs.is_empty() {
        return Ok(());
    }
    let wgsl = shader.rebound(|name| {
        let found = (1..).zip(inputs.iter().chain(&outputs)).find(|(_, bound)| bound.0 == name);
        let as_uniform = uniform.filter(|uniform| uniform.0 == name).map(|_| (0, false));
        found.map(|(number, &(_, is_uniform, _))| (number, is_uniform)).or(as_uniform)
    });
    let words = uniform.iter().flat_map(|(_, resource)| resource.start.bytes.as_chunks().0);
    let words: Vec<u32> = words.copied().map(u32::from_le_bytes).collect();
    let [read, starts] = [&inputs, &outputs]
        .map(|bound| bound.iter().map(|x| buffers[x.2].clone()).collect::<Vec<_>>());
    let results = run_shader(&label(launch, dispatch), &wgsl, &words, &read, &starts, groups)?;
    outputs.iter().zip(results).for_each(|(bound, result)| buffers[bound.2] = result);
    Ok(())
}
