//! Gives each array its length, and each texture its format and size.

use anyhow::{Context, Result, bail, ensure};
use situ::DType;

use crate::analysis::mip_uses;
use crate::data::Data;
use crate::layout::Buffer;
use crate::options::{last, last_or_unnamed};
use crate::plan::Shared;
use crate::texture::{Format, Sample, Texture, View};
use crate::variant::Variant;

pub fn sized(mut variant: Variant, shared: &Shared) -> Result<Variant> {
    let mut order: Vec<usize> = (0..variant.roles.len()).collect();
    // A size may be given in terms of those that are known by then.
    order.sort_by_cached_key(|&index| Own::new(&variant, index, shared).turn());
    for index in order {
        let own = Own::new(&variant, index, shared);
        let texture = own.buffer.texture.map(|declared| own.texture(declared)).transpose()?;
        let elements = if texture.is_none() { own.elements()? } else { 0 };
        let buffer = &mut variant.pipeline.buffers[index];
        buffer.array.iter_mut().for_each(|array| array.count = elements);
        if let Some(texture) = texture {
            (buffer.texture, buffer.array) = (Some(texture), Some(texture.array()));
        }
        let (name, bytes, most) = (&buffer.name, buffer.bytes(), shared.max_bytes);
        ensure!(bytes as u64 <= most, "`{name}` takes {bytes} bytes, but a binding holds {most}");
    }
    for pair in &variant.pipeline.swaps {
        let [a, b] = pair.map(|index| &variant.pipeline.buffers[index]);
        let describe = |buffer: &Buffer| match buffer.texture {
            Some(texture) => format!("{} texels of {}", texture.extent(), texture.format.name()),
            None => format!("{} bytes", buffer.bytes()),
        };
        ensure!(
            describe(a) == describe(b),
            "`{}` has {} and `{}` has {}, so they cannot be swapped; make them alike",
            a.name,
            describe(a),
            b.name,
            describe(b)
        );
    }
    Ok(variant)
}

/// What the options say of one buffer, or of those that it is swapped with.
struct Own<'a> {
    variant: &'a Variant,
    shared: &'a Shared,
    buffer: &'a Buffer,
    partners: Vec<&'a Buffer>,
    names: Vec<&'a str>,
    input: Option<&'a Data>,
    expected: Option<&'a Data>,
}

impl<'a> Own<'a> {
    fn new(variant: &'a Variant, index: usize, shared: &'a Shared) -> Own<'a> {
        let (buffers, all) = (&variant.pipeline.buffers, variant.pipeline.partners(index));
        let roles = || all.iter().map(|&index| variant.roles[index].as_str());
        let partners: Vec<&Buffer> = all.iter().map(|&index| &buffers[index]).collect();
        let mut names: Vec<&str> = partners.iter().map(|x| &*x.name).chain(roles()).collect();
        let own = [&*buffers[index].name, &variant.roles[index]];
        if last(&variant.setup.length, &own).or(last(&variant.setup.texture, &own)).is_some() {
            names = own.into();
        }
        let input = roles().find_map(|role| shared.inputs.get(role)?);
        let expected = roles().find_map(|role| shared.expected.get(role)?);
        Own { variant, shared, buffer: &buffers[index], partners, names, input, expected }
    }

    fn file(&self) -> Option<&'a Data> {
        self.input.or(self.expected)
    }

    /// Files come first, then the textures whose sizes need no other's, and arrays last.
    fn turn(&self) -> u8 {
        let named = last(&self.variant.setup.texture, &self.names);
        let is_plain = named.is_some_and(|text| self.variant.scope().extent(text).is_ok());
        match self.buffer.texture {
            _ if self.input.is_some() => 0,
            Some(_) if is_plain => 1,
            Some(_) if self.expected.is_some() => 2,
            Some(_) => 3,
            None => 4,
        }
    }

    /// How many elements its last array has.
    fn elements(&self) -> Result<usize> {
        let Buffer { name, array: Some(array), .. } = self.buffer else { return Ok(0) };
        let width = array.slots.len();
        let numbers = match (self.file(), last_or_unnamed(&self.variant.setup.length, &self.names))
        {
            _ if array.count > 0 => return Ok(array.count),
            (Some(data), _) => data.tensor.numel(),
            (None, Some(text)) => (self.variant.scope().count(text))
                .with_context(|| format!("the length of `{name}`, {text}"))?,
            (None, None) => bail!(
                "the size of `{name}` is missing; add --length {name}=COUNT or --input {name}=FILE"
            ),
        };
        // One length for all arrays cannot suit the elements of each.
        let is_own =
            self.file().is_some() || last(&self.variant.setup.length, &self.names).is_some();
        ensure!(
            numbers > 0 && (numbers.is_multiple_of(width) || !is_own),
            "`{name}` has {numbers} numbers, which do not fill elements of {width}; give it \
             {width} for each element"
        );
        Ok(numbers.div_ceil(width))
    }

    fn texture(&self, declared: Texture) -> Result<Texture> {
        let name = &self.buffer.name;
        let stored = self.partners.iter().find_map(|x| x.texture.filter(|x| x.is_storage));
        let format = self.format(declared, stored).with_context(|| format!("`{name}`"))?;
        let size @ [width, height, _] = self.size(declared)?;
        ensure!(
            width == height || !declared.view.is_cube(),
            "`{name}` would be {width}×{height}, but a cube's faces are square; give it a square \
             file, or --texture {name}=SIDE,SIDE"
        );
        let is_storage = stored.is_some();
        // A storage binding is one level, and WebGPU's textures of one axis have no more.
        let has_mipmaps = !is_storage
            && declared.view != View::Line
            && self.variant.pipeline.stages.iter().any(|stage| !mip_uses(&stage.source).is_empty());
        Ok(Texture { format, size, is_storage, has_mipmaps, ..declared })
    }

    fn format(&self, declared: Texture, stored: Option<Texture>) -> Result<Format> {
        let formats = &self.variant.setup.format;
        if let Some(Texture { format, .. }) = stored {
            ensure!(
                last(formats, &self.names).is_none_or(|name| name == format.name()),
                "it is a storage texture of {}; change that in the shader, and drop its --format",
                format.name()
            );
            return Ok(format);
        }
        let sample = declared.format.sample();
        if let Some(name) = last_or_unnamed(formats, &self.names) {
            let is_depth = sample == Sample::Depth;
            ensure!(
                !is_depth || name.eq_ignore_ascii_case(&declared.format.name()),
                "a depth texture can be filled only as depth16unorm; drop its --format"
            );
            let format = Format::named(name)?;
            ensure!(
                format.sample() == sample,
                "{name} does not suit its type in the shader; give --format one like {}",
                declared.format.name()
            );
            return Ok(format);
        }
        let Some(data) = self.input else { return Ok(declared.format) };
        let channels = ["r", "rg", "rgba", "rgba"][data.texels(&declared)?.1 - 1];
        let numbers = match (sample, data.tensor.dtype()) {
            (Sample::Depth, _) => return Ok(declared.format),
            (Sample::Uint, _) => "32uint",
            (Sample::Sint, _) => "32sint",
            (Sample::Float, DType::U8) => "8unorm",
            (Sample::Float, DType::F16) => "16float",
            (Sample::Float, _) => "32float",
        };
        Format::named(&format!("{channels}{numbers}"))
    }

    fn size(&self, declared: Texture) -> Result<[u32; 3]> {
        let stated = self.size_without_file(declared).map(|sides| declared.fit(&sides));
        let Some(data) = self.file() else { return stated };
        let name = &self.buffer.name;
        let (own, _) = data.texels(&declared).with_context(|| format!("the file of `{name}`"))?;
        let extent = |size| Texture { size, ..declared }.extent();
        match (stated, own) {
            (Ok(stated), _) if data.covers(own, stated) => Ok(stated),
            (Ok(stated), _) if last(&self.shared.texture_sizes, &self.names).is_some() => bail!(
                "the file of `{name}` has {} texels, but --texture gives it {}; drop one of them",
                extent(own),
                extent(stated)
            ),
            (_, [width, height, _]) if data.is_picture && declared.view.is_cube() => {
                let size = declared.fit(&[width, width, height / width]);
                ensure!(
                    data.covers(own, size),
                    "the picture of `{name}` is {width}×{height}; put a cube's six square faces one \
                     below another"
                );
                Ok(size)
            }
            _ => Ok(declared.fit(&own)),
        }
    }

    fn size_without_file(&self, declared: Texture) -> Result<Vec<u32>> {
        let (Own { variant, shared, .. }, name) = (self, &self.buffer.name);
        let textures = variant.cast().filter_map(|(role, buffer)| Some((role, buffer.texture?)));
        let known = textures.filter(|(_, texture)| texture.size[0] > 0);
        let has_file = |role| shared.inputs.get(role).flatten().is_some();
        let first = known.min_by_key(|&(role, _)| !has_file(role));
        // A picture from the command line overrules the size that a shader gives itself.
        let follows_file =
            first.is_some_and(|x| has_file(x.0)) && last(&shared.texture_sizes, &[""]).is_none();
        let unnamed = last(&variant.setup.texture, &[""]).filter(|_| !follows_file);
        let named = last(&variant.setup.texture, &self.names);
        // One size for all textures has the axes of the one with the most.
        let views = || variant.cast().filter_map(|(_, buffer)| Some(buffer.texture?.view));
        let ranks = views().map(View::rank);
        let rank = ranks.filter(|_| named.is_none()).fold(declared.view.rank(), usize::max);
        let extent = |text: &str| {
            let mut sides = variant.scope().extent(text)?;
            let fits = sides.iter().skip(rank).all(|&side| side == 1);
            ensure!(fits, "that is too many axes for its type; give {rank}");
            // A shader cannot store to a cube, so it writes the faces as layers.
            if sides.len() == 2 && declared.view == View::Layers && views().any(View::is_cube) {
                sides.push(6);
            }
            Ok(sides)
        };
        match (named.or(unnamed), first) {
            (Some(text), _) => {
                extent(text).with_context(|| format!("the size of `{name}`, {text}"))
            }
            (None, Some((_, first))) => Ok(first.size.into()),
            (None, None) => bail!(
                "the size of `{name}` is missing; add --texture {name}=WIDTH,HEIGHT or --input \
                 {name}=FILE"
            ),
        }
    }
}
