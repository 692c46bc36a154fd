//! What the names in a size or a setting stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::arithmetic;
use crate::layout::Buffer;
use crate::options::Setting;
use crate::source::Source;

/// How many settings may each depend on the next.
const MAX_DEPTH: usize = 8;

/// A name is looked up among the settings, then the constants, and then the bindings' sizes.
pub struct Scope<'a> {
    /// A later one hides an earlier one of its name, except from its own value.
    pub settings: Vec<&'a Setting>,
    pub sources: Vec<&'a Source>,
    /// By the names that they have here.
    pub buffers: Vec<(&'a str, &'a Buffer)>,
}

impl Scope<'_> {
    pub fn evaluate(&self, text: &str) -> Result<f64> {
        self.evaluate_within(text, &[])
    }

    pub fn count(&self, text: &str) -> Result<usize> {
        arithmetic::count(text, &|name| self.value(name, &[]))
    }

    /// Reads `X[,Y[,Z]]`, or `XxY` of plain numbers.
    pub fn extent(&self, text: &str) -> Result<Vec<u32>> {
        let is_crossed = !text.starts_with('0')
            && text.chars().all(|c| c.is_ascii_digit() || matches!(c, 'x' | '×'));
        let axes = match is_crossed {
            true => text.split(['x', '×']).collect(),
            false => arithmetic::list(text),
        };
        ensure!(axes.len() <= 3, "it has at most three axes");
        axes.iter().map(|axis| Ok(self.count(axis)? as u32)).collect()
    }

    /// The numbers that were set for any of `names`, with the text that gave them.
    pub fn setting(&self, names: &[&str]) -> Option<(&str, Result<Vec<f64>>)> {
        let index = self.find(names, &[])?;
        let text = &self.settings[index].value;
        let parts = arithmetic::list(text).into_iter();
        Some((text, parts.map(|part| self.evaluate_within(part, &[index])).collect()))
    }

    /// The values that were set for constants of `source`.
    pub fn constants_of(&self, source: &Source) -> Result<BTreeMap<String, f64>> {
        let mut values = BTreeMap::new();
        for Setting { name, .. } in self.settings.iter().filter(|x| source.has_constant(&x.name)) {
            let Some((text, numbers)) = self.setting(&[name]) else { continue };
            let cannot = || format!("cannot set `{name}` to {text}");
            let [value] = numbers.with_context(cannot)?[..] else {
                bail!("{}: it takes one number", cannot());
            };
            values.insert(name.clone(), value);
        }
        Ok(values)
    }

    /// `open` are the settings whose values are being worked out.
    fn evaluate_within(&self, text: &str, open: &[usize]) -> Result<f64> {
        arithmetic::evaluate(text, &|name| self.value(name, open))
    }

    fn find(&self, names: &[&str], open: &[usize]) -> Option<usize> {
        let is_meant = |index: &usize| names.contains(&self.settings[*index].name.as_str());
        (0..self.settings.len()).filter(|index| !open.contains(index)).rfind(is_meant)
    }

    fn value(&self, name: &str, open: &[usize]) -> Result<f64> {
        let source = self.sources.iter().find(|source| source.has_constant(name));
        let mut fields = self.buffers.iter().flat_map(|(_, buffer)| &buffer.fields);
        let field = fields.find(|field| source.is_none() && field.names().contains(&name));
        if let Some(index) = self.find(&field.map_or([name; 3], |field| field.names()), open) {
            ensure!(open.len() < MAX_DEPTH, "over {MAX_DEPTH} settings depend on each other");
            return self.evaluate_within(&self.settings[index].value, &[open, &[index]].concat());
        }
        match (source, name) {
            (Some(source), _) => source.constant(name),
            (None, "true") => Ok(1.0),
            (None, "false") => Ok(0.0),
            (None, _) => self.size(name).map(|size| size as f64).with_context(|| {
                format!("`{name}` is not a constant of the shader, nor was it set")
            }),
        }
    }

    /// Such as `picture.width`, `x.length`, or `height` for that of the first texture.
    fn size(&self, name: &str) -> Option<usize> {
        let (owner, property) = name.rsplit_once('.').unwrap_or(("", name));
        let mut known = self.buffers.iter().filter(|(_, buffer)| buffer.length() > 0);
        let (_, buffer) =
            known.find(|(name, x)| *name == owner || owner.is_empty() && x.texture.is_some())?;
        let side = |axis: usize| Some(buffer.texture?.size[axis] as usize);
        match property {
            "width" => side(0),
            "height" => side(1),
            "depth" | "layers" => side(2),
            "length" if !owner.is_empty() => Some(buffer.length()),
            _ => None,
        }
    }
}
