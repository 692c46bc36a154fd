//! A shader's uniforms, as the members of the one that a kernel has.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use half::f16;
use situ_core::{DType, Result, bail, ensure};
use wgpu::naga::proc::Layouter;
use wgpu::naga::{ArraySize, Expression, GlobalVariable, Handle, Module, StorageAccess};
use wgpu::naga::{Type, TypeInner, VectorSize};

use super::{Edits, Item, Parsed, dtype_of, listed};
use crate::Scalar;
use crate::kernel::variable::fitted;

#[derive(Default)]
pub struct Uniforms {
    /// The members, in WGSL.
    members: String,
    /// The name and the bytes of each.
    blocks: Vec<(String, Range<usize>)>,
    alignment: usize,
    fields: Vec<Field>,
    /// The fields by their paths. `PATH[#i]` is number `i` of a vector, a matrix or an array.
    places: HashMap<String, usize>,
    /// The same without the uniform's name. `None` if several have the path.
    short_places: HashMap<String, Option<usize>>,
}

/// One number.
struct Field {
    path: String,
    dtype: DType,
    offset: usize,
    /// False if the text never names it, as with padding, and no output can take its struct whole.
    is_read: bool,
}

impl Uniforms {
    /// Makes a member of the uniform that `item` declares, and sends its readers there.
    pub fn add(
        &mut self,
        parsed: &Parsed,
        global: Handle<GlobalVariable>,
        item: Item,
        entry: usize,
        edits: &mut Edits,
    ) -> Result<()> {
        let (Parsed { shader, module, .. }, (offset, name)) = (parsed, item.name());
        let (ty, mut layouts) = (module.global_variables[global].ty, Layouter::default());
        layouts
            .update(module.to_ctx())
            .map_err(|x| shader.mistake(Some(offset), &x.to_string()))?;
        let alignment = (layouts[ty].alignment.round_up(1) as usize).max(16);
        let start = self.end().next_multiple_of(alignment);
        let bytes = start..start + layouts[ty].size as usize;
        if bytes.end > situ_wgpu::MAX_PARAMS_BYTES {
            let most = situ_wgpu::MAX_PARAMS_BYTES;
            let advice = "make it `var<storage>`, and pass a tensor";
            let message = format!("with `{name}`, the uniforms take over {most} bytes; {advice}");
            return Err(shader.mistake(Some(offset), &message));
        }

        let member = format!("member{}", self.blocks.len());
        self.members += &format!("    @align({alignment}) {member}: {},\n", item.type_text());
        self.alignment = self.alignment.max(alignment);
        self.blocks.push((name.to_owned(), bytes));
        self.add_fields(parsed, ty, name, start, true);

        edits.replace(item.span(), String::new());
        let functions = module.functions.iter().map(|(_, function)| function);
        for function in functions.chain([&module.entry_points[entry].function]) {
            for (handle, expression) in function.expressions.iter() {
                if *expression == Expression::GlobalVariable(global)
                    && let Some(range) = function.expressions.get_span(handle).to_range()
                {
                    edits.replace(range, format!("situ_params.{member}"));
                }
            }
        }
        Ok(())
    }

    fn add_fields(
        &mut self,
        parsed: &Parsed,
        ty: Handle<Type>,
        path: &str,
        at: usize,
        is_read: bool,
    ) {
        let (module, first) = (&parsed.module, self.fields.len());
        let inner = &module.types[ty].inner;
        let dtype = inner.scalar().map_or(DType::F32, dtype_of);
        let field = |path: &str, offset| Field { path: path.to_owned(), dtype, offset, is_read };
        match inner {
            TypeInner::Scalar(_) => return self.add_field(field(path, at)),
            &TypeInner::Vector { size, .. } => return self.add_vector(field(path, at), size),
            &TypeInner::Matrix { columns, rows, .. } => {
                let stride = (rows as usize).next_power_of_two() * dtype.size();
                for i in 0..columns as usize {
                    self.add_vector(field(&format!("{path}[{i}]"), at + i * stride), rows);
                }
            }
            &TypeInner::Array { base, size: ArraySize::Constant(count), stride } => {
                for i in 0..count.get() as usize {
                    let (path, at) = (format!("{path}[{i}]"), at + i * stride as usize);
                    self.add_fields(parsed, base, &path, at, is_read);
                }
            }
            TypeInner::Struct { members, .. } => {
                let may_be_copied = module.global_variables.iter().any(|(_, it)| {
                    it.binding.is_some()
                        && it.space.access().contains(StorageAccess::STORE)
                        && holds(module, it.ty, ty)
                });
                for member in members {
                    let name = member.name.as_deref().unwrap_or_default();
                    let is_named =
                        parsed.tokens.windows(2).any(|x| (x[0].1, x[1].1) == (".", name));
                    let (path, at) = (format!("{path}.{name}"), at + member.offset as usize);
                    let is_read = is_read && is_named || may_be_copied;
                    self.add_fields(parsed, member.ty, &path, at, is_read);
                }
                return;
            }
            _ => {}
        }
        self.name_list(path, first);
    }

    /// `whole` has the vector's path and its offset.
    fn add_vector(&mut self, whole: Field, size: VectorSize) {
        let first = self.fields.len();
        for i in 0..size as usize {
            let offset = whole.offset + i * whole.dtype.size();
            self.add_field(Field { path: format!("{}[{i}]", whole.path), offset, ..whole });
        }
        self.name_list(&whole.path, first);
    }

    fn add_field(&mut self, field: Field) {
        self.name(field.path.clone(), self.fields.len());
        self.fields.push(field);
    }

    /// Numbers the fields from the `first` on, for `param_list`.
    fn name_list(&mut self, path: &str, first: usize) {
        (first..self.fields.len()).for_each(|x| self.name(format!("{path}[#{}]", x - first), x));
    }

    fn name(&mut self, path: String, place: usize) {
        if let Some((_, short)) = path.split_once('.') {
            let entry = self.short_places.entry(short.to_owned());
            entry.and_modify(|known| *known = None).or_insert(Some(place));
        }
        self.places.insert(path, place);
    }

    fn end(&self) -> usize {
        self.blocks.last().map_or(0, |(_, bytes)| bytes.end)
    }

    pub fn declarations(&self) -> String {
        match &*self.members {
            "" => String::new(),
            members => format!(
                "struct SituParams {{\n{members}}}\n\
                 @group(0) @binding(0) var<uniform> situ_params: SituParams;\n"
            ),
        }
    }

    /// The contents of the one uniform, from `numbers` and from whole `blocks`.
    pub fn words(
        &self,
        op: &str,
        numbers: &[(String, Scalar)],
        blocks: &[(String, Vec<u8>)],
    ) -> Result<Vec<u32>> {
        let mut words = vec![0u32; self.end().next_multiple_of(self.alignment.max(4)) / 4];
        let (bytes, mut filled) = (bytemuck::cast_slice_mut::<_, u8>(&mut words), Vec::new());
        for (name, given) in blocks {
            let Some((_, range)) = self.blocks.iter().find(|block| block.0 == *name) else {
                let names = listed(self.blocks.iter().map(|block| &*block.0));
                bail!(Argument, "{op}: it uses no uniform {name:?}, only {names}");
            };
            // A host's struct is often padded further at its end.
            let (size, count) = (range.len(), given.len());
            ensure!(
                count >= size,
                Argument,
                "{op}: `{name}` takes {size} bytes with its padding, not {count}"
            );
            bytes[range.clone()].copy_from_slice(&given[..size]);
            filled.push(range);
        }
        let mut values = vec![None; self.fields.len()];
        for (name, value) in numbers {
            values[self.place_of(op, name)?] = Some(*value);
        }
        for (&Field { ref path, dtype, offset, is_read }, value) in self.fields.iter().zip(values) {
            if value.is_some() || is_read && !filled.iter().any(|range| range.contains(&offset)) {
                let number = fitted(op, path, dtype, value)?.0;
                let bits = match dtype {
                    DType::F16 => f16::from_f64(number.to_f64()).to_bits().into(),
                    _ => number.lane_bits(dtype),
                };
                bytes[offset..][..dtype.size()]
                    .copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            }
        }
        Ok(words)
    }

    fn place_of(&self, op: &str, name: &str) -> Result<usize> {
        let find = |path: &str| {
            self.places.get(path).map(|&place| Some(place)).or(self.short_places.get(path).copied())
        };
        let whole = name.split_once("[#").map_or(name, |(list, _)| list);
        match (find(name), find(&format!("{whole}[#0]"))) {
            (Some(Some(place)), _) => Ok(place),
            (Some(None), _) => {
                bail!(
                    Argument,
                    "{op}: several uniforms have `{whole}`; put one's name and `.` first"
                )
            }
            (None, Some(_)) if whole == name => {
                bail!(Argument, "{op}: `{name}` has several numbers; give them with `param_list`")
            }
            (None, Some(_)) => {
                let count = (0..).take_while(|i| find(&format!("{whole}[#{i}]")).is_some()).count();
                bail!(Argument, "{op}: `{whole}` has only {count} numbers; leave the padding out")
            }
            (None, None) => {
                let kind = if whole == name { "parameter" } else { "vector, matrix or array" };
                let names = listed(self.fields.iter().map(|field| &*field.path));
                bail!(Argument, "{op}: it uses no {kind} {whole:?}, only {names}")
            }
        }
    }
}

/// Whether `whole` is `part`, or has one inside.
fn holds(module: &Module, whole: Handle<Type>, part: Handle<Type>) -> bool {
    let (mut pending, mut seen) = (vec![whole], HashSet::new());
    while let Some(ty) = pending.pop() {
        match &module.types[ty].inner {
            _ if !seen.insert(ty) => {}
            TypeInner::Array { base, .. } => pending.push(*base),
            TypeInner::Struct { members, .. } => pending.extend(members.iter().map(|x| x.ty)),
            _ => {}
        }
    }
    seen.contains(&part)
}
