//! Buffers and textures on the device, and the ways there and back.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use situ_core::Event;
use wgpu::{BufferUsages, CommandEncoder, TextureDimension, TextureUsages};

use super::Gpu;
use crate::launch::Resource;
use crate::texture::{Texture, View};

pub enum Memory {
    Buffer(wgpu::Buffer),
    Texture(wgpu::Texture, Texture),
}

/// What the resources of the last launch start with. The next mostly has the same.
#[derive(Default)]
pub struct Starts(HashMap<(u64, Option<Texture>), Rc<Memory>>);

impl Starts {
    pub fn load(&mut self, gpu: &Gpu, resources: &[Resource]) -> Vec<Rc<Memory>> {
        let key = |resource: &Resource| (resource.start.hash, resource.texture);
        let kept = resources.iter().filter_map(|resource| self.0.remove_entry(&key(resource)));
        self.0 = kept.collect();
        let load = |resource| {
            let upload = || Rc::new(Memory::upload(gpu, resource));
            self.0.entry(key(resource)).or_insert_with(upload).clone()
        };
        resources.iter().map(load).collect()
    }
}

/// A browser would free it only at its next garbage collection.
impl Drop for Memory {
    fn drop(&mut self) {
        match self {
            Memory::Buffer(buffer) => buffer.destroy(),
            Memory::Texture(texture, _) => texture.destroy(),
        }
    }
}

/// The bytes of a row of texels, and how rows lie if they start at multiples of `alignment`.
fn rows(
    Texture { format, size, .. }: &Texture,
    alignment: u32,
) -> (u32, wgpu::TexelCopyBufferLayout) {
    let row = size[0].saturating_mul(format.texel_bytes() as u32);
    let bytes_per_row = row.checked_next_multiple_of(alignment);
    (row, wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row, rows_per_image: Some(size[1]) })
}

fn extent(&Texture { size: [width, height, depth], .. }: &Texture) -> wgpu::Extent3d {
    wgpu::Extent3d { width, height, depth_or_array_layers: depth }
}

impl Memory {
    pub fn new(gpu: &Gpu, resource: &Resource) -> Memory {
        let Some(texture) = resource.texture else {
            let bound = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::INDIRECT;
            let usage = bound | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            return Memory::Buffer(gpu.buffer(resource.start.bytes.len() as u64, usage));
        };
        let mut usage =
            TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC | TextureUsages::COPY_DST;
        usage.set(TextureUsages::STORAGE_BINDING, texture.is_storage);
        let raw = gpu.device.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: extent(&texture),
            mip_level_count: texture.levels(),
            sample_count: 1,
            dimension: match texture.view {
                View::Line => TextureDimension::D1,
                View::Volume => TextureDimension::D3,
                _ => TextureDimension::D2,
            },
            format: texture.format.raw(),
            usage,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        Memory::Texture(raw, texture)
    }

    fn upload(gpu: &Gpu, resource: &Resource) -> Memory {
        let (memory, bytes) = (Memory::new(gpu, resource), &resource.start.bytes);
        match &memory {
            Memory::Buffer(buffer) => gpu.queue.write_buffer(buffer, 0, bytes),
            Memory::Texture(raw, texture) => {
                let write = |mip_level, level: &Texture, texels: &[u8]| {
                    let place = wgpu::TexelCopyTextureInfo { mip_level, ..raw.as_image_copy() };
                    gpu.queue.write_texture(place, texels, rows(level, 1).1, extent(level));
                };
                write(0, texture, bytes);
                let (mut level, mut texels) = (*texture, Cow::from(&bytes[..]));
                for index in 1..texture.levels() {
                    let (half, means) = level.halved(&texels);
                    write(index, &half, &means);
                    (level, texels) = (half, means.into());
                }
            }
        }
        memory
    }

    pub fn buffer(&self) -> &wgpu::Buffer {
        match self {
            Memory::Buffer(buffer) => buffer,
            Memory::Texture(..) => unreachable!("a pipeline that needs a buffer here is given one"),
        }
    }

    pub fn filled_from(self, start: &Memory, encoder: &mut CommandEncoder) -> Memory {
        self.copy_from(start, encoder);
        self
    }

    pub fn copy_from(&self, start: &Memory, encoder: &mut CommandEncoder) {
        match (start, self) {
            (Memory::Texture(from, _), Memory::Texture(to, _)) => {
                encoder.copy_texture_to_texture(
                    from.as_image_copy(),
                    to.as_image_copy(),
                    to.size(),
                );
            }
            _ => encoder.copy_buffer_to_buffer(
                start.buffer(),
                0,
                self.buffer(),
                0,
                self.buffer().size(),
            ),
        }
    }

    pub async fn download(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        let mut encoder = gpu.encoder();
        let Memory::Texture(raw, texture) = self else {
            return gpu.read(encoder, self.buffer(), 0, self.buffer().size()).await;
        };
        let (row, layout) = rows(texture, wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let (stride, [_, height, depth]) = (layout.bytes_per_row.unwrap_or(row), texture.size);
        let size = u64::from(stride) * u64::from(height) * u64::from(depth);
        let staging = gpu.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let destination = wgpu::TexelCopyBufferInfo { buffer: &staging, layout };
        encoder.copy_texture_to_buffer(raw.as_image_copy(), destination, raw.size());
        let padded = gpu.map(encoder, staging).await?;
        Ok(padded.chunks(stride as usize).map(|x| &x[..row as usize]).collect::<Vec<_>>().concat())
    }
}

impl Gpu {
    pub(super) fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// Submits `encoder`, and gives what a part of `buffer` holds after its commands.
    pub(super) async fn read(
        &self,
        mut encoder: CommandEncoder,
        buffer: &wgpu::Buffer,
        offset: u64,
        size: u64,
    ) -> Result<Vec<u8>> {
        let staging = self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, size);
        self.map(encoder, staging).await
    }

    async fn map(&self, encoder: CommandEncoder, staging: wgpu::Buffer) -> Result<Vec<u8>> {
        const LOST: &str = "the GPU was lost; look for a loop that runs too long";
        self.queue.submit([encoder.finish()]);
        let mapped = Event::default();
        let told = mapped.clone();
        // After a failure, the range cannot be had.
        staging.map_async(wgpu::MapMode::Read, .., move |_| told.resolve(Ok(())));
        #[cfg(not(target_family = "wasm"))]
        self.device.poll(wgpu::PollType::wait_indefinitely()).context(LOST)?;
        mapped.await?;
        let bytes = staging.get_mapped_range(..).ok().context(LOST)?.to_vec();
        staging.destroy();
        Ok(bytes)
    }
}
