//! A user's shader, as naga reads it.

use std::error::Error;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Expression, Literal, Module, ScalarKind, ShaderStage};

use super::arithmetic;
use super::options::{Setting, last};
use super::text::{self, Edits, Item};

/// Far more than any compute shader needs. It stops a data file early.
const MAX_BYTES: u64 = 4 << 20;

/// WGSL that is known to be valid.
pub struct Source {
    pub text: String,
    pub module: Module,
    pub info: ModuleInfo,
}

/// The text of a shader's file, with `\n` at the end of each line.
pub fn read(path: &Path) -> Result<String> {
    let is_huge = path.metadata().is_ok_and(|file| file.len() > MAX_BYTES);
    ensure!(!is_huge, "{} is over 4 MiB, so it is no shader; data goes to --input", path.display());
    let text = crate::text::read(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let mut edits = Edits::default();
    // Browsers need this line, and naga refuses it.
    for item in text::items(&text).iter().filter(|item| item.keyword().1 == "enable") {
        let words = item.tokens.iter().map(|token| token.1).filter(|word| word.len() > 1).skip(1);
        let (subgroups, others): (Vec<_>, Vec<_>) = words.partition(|&word| word == "subgroups");
        if !subgroups.is_empty() {
            let others = others.iter().map(|name| format!("enable {name};"));
            edits.replace(item.range(), others.collect::<String>());
        }
    }
    Ok(edits.apply(&text))
}

fn place(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
    format!("line {}, column {column}", 1 + before.matches('\n').count())
}

impl Source {
    /// Parses and validates. A mistake is given with its line and column.
    pub fn new(text: String) -> Result<Source> {
        let at = |span: Option<naga::Span>, message: String| match span.and_then(|x| x.to_range()) {
            Some(range) => anyhow!("{}: {message}", place(&text, range.start)),
            None => anyhow!(message),
        };
        if let Some((offset, complaint)) = situ::__private::excess(&text) {
            bail!("{}: {complaint}", place(&text, offset));
        }
        let module = naga::front::wgsl::parse_str(&text).map_err(|error| {
            let words: Vec<_> = [error.message()].into_iter().chain(error.notes()).collect();
            at(error.labels().next().map(|label| label.0), words.join("; "))
        })?;
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        let info = validator.validate(&module).map_err(|error| {
            let causes =
                std::iter::successors(Some(error.as_inner() as &dyn Error), |x| (*x).source());
            let causes: Vec<_> = causes.map(ToString::to_string).collect();
            at(error.spans().last().map(|span| span.0), causes.join(": "))
        })?;
        Ok(Source { text, module, info })
    }

    /// The line and the column where `span` starts.
    pub fn place(&self, span: naga::Span) -> String {
        place(&self.text, span.to_range().map_or(0, |range| range.start))
    }

    /// The compute entry points among `wanted`, or else the one that is clearly meant.
    pub fn entry_points(&self, wanted: &[String]) -> Result<Vec<String>> {
        let computing = self.module.entry_points.iter().filter(|x| x.stage == ShaderStage::Compute);
        let mut names: Vec<String> = computing.map(|entry| entry.name.clone()).collect();
        ensure!(!names.is_empty(), "it has no @compute entry point");
        let all = names.join(", ");
        if !wanted.is_empty() {
            names.retain(|name| wanted.contains(name));
            ensure!(!names.is_empty(), "it has no entry point {}, only {all}", wanted.join(" or "));
        } else if names.len() > 1 {
            names.retain(|name| name == "main");
            ensure!(!names.is_empty(), "choose among its entry points with --entry: {all}");
        }
        Ok(names)
    }

    fn constants(&self) -> impl Iterator<Item = Item<'_>> {
        let items = text::items(&self.text).into_iter();
        items.filter(|item| matches!(item.keyword().1, "const" | "override"))
    }

    /// Whether this is a word of the code, outside comments.
    pub fn has_word(&self, word: &str) -> bool {
        text::items(&self.text).iter().flat_map(|item| &item.tokens).any(|token| token.1 == word)
    }

    /// Whether it declares this binding, and no entry point uses it.
    pub fn neglects(&self, name: &str) -> bool {
        self.module.global_variables.iter().any(|(handle, variable)| {
            let mut entries = 0..self.module.entry_points.len();
            variable.binding.is_some()
                && variable.name.as_deref() == Some(name)
                && entries.all(|entry| self.info.get_entry_point(entry)[handle].is_empty())
        })
    }

    pub fn has_constant(&self, name: &str) -> bool {
        self.constants().any(|item| item.name().1 == name)
    }

    /// The shader with these values, and with each override made a constant, which is what a
    /// pipeline makes of it anyway.
    pub fn with(&self, settings: &[Setting]) -> Result<Source> {
        let mut edits = Edits::default();
        for item in self.constants() {
            let (name, old) = (item.name().1, item.value());
            if item.keyword().1 == "override" {
                edits.replace(item.keyword().range(), "const");
                item.attribute("id").into_iter().for_each(|range| edits.replace(range, ""));
            }
            let Some(value) = last(settings, &[name]) else {
                ensure!(
                    !old.is_empty(),
                    "the override `{name}` has no value; add --set {name}=VALUE"
                );
                continue;
            };
            let literal = self.literal(name, &self.text[old.clone()], value, settings);
            let literal = literal.with_context(|| format!("cannot set `{name}` to {value}"))?;
            edits.replace(old, format!("= {literal}"));
        }
        Source::new(edits.apply(&self.text))
    }

    /// WGSL for `value`, in the type that the constant had with its `old` value.
    fn literal(&self, name: &str, old: &str, value: &str, settings: &[Setting]) -> Result<String> {
        let Module { constants, overrides, types, .. } = &self.module;
        let constants = constants.iter().map(|(_, x)| (&x.name, x.ty));
        let mut all = constants.chain(overrides.iter().map(|(_, x)| (&x.name, x.ty)));
        let known = all.find(|(known, _)| known.as_deref() == Some(name));
        let (kind, wrapper) = match known.map(|(_, ty)| &types[ty].inner) {
            Some(naga::TypeInner::Scalar(scalar)) => (scalar.kind, super::layout::name(*scalar)),
            Some(_) => bail!("it is not a single number"),
            // naga keeps no constant whose type is left open.
            None if old.contains("vec") || old.contains("array") => {
                bail!("it is not a single number")
            }
            None if self.is_integer(name) => (ScalarKind::Sint, String::new()),
            None => (ScalarKind::Float, String::new()),
        };
        if kind == ScalarKind::Bool {
            ensure!(matches!(value, "true" | "false" | "1" | "0"), "it takes true or false");
            return Ok(format!("bool({value})"));
        }
        let number = arithmetic::evaluate(value, &|name| self.plain_value(name, settings))?;
        if kind == ScalarKind::Float {
            return Ok(format!("{wrapper}({number:?})"));
        }
        ensure!(number.fract() == 0.0, "it takes a whole number");
        ensure!(number >= 0.0 || kind != ScalarKind::Uint, "it takes no negative number");
        Ok(format!("{wrapper}({number})"))
    }

    /// Whether a constant whose type is left open is an integer, as `4` is but `4e3` is not.
    fn is_integer(&self, name: &str) -> bool {
        let text = format!("{}\nconst situ_probe: i64 = {name};", self.text);
        naga::front::wgsl::parse_str(&text).is_ok()
    }

    /// What a name means in another setting's value: a plain number that it was set to, or else
    /// the shader's constant.
    pub fn plain_value(&self, name: &str, settings: &[Setting]) -> Result<f64> {
        match last(settings, &[name]) {
            Some(text) => {
                arithmetic::evaluate(text, &|other| bail!("`{name}` depends on `{other}`"))
            }
            None => self.constant(name),
        }
    }

    /// The value of a constant, which naga works out.
    pub fn constant(&self, name: &str) -> Result<f64> {
        ensure!(
            self.has_constant(name),
            "`{name}` is not a constant of the shader, nor was it set"
        );
        let value_as = |wrapper: &str| {
            let text = format!("{}\nconst situ_probe = {wrapper}({name});", self.text);
            let module = naga::front::wgsl::parse_str(&text).ok()?;
            let mut constants = module.constants.iter().map(|(_, constant)| constant);
            let probe = constants.find(|x| x.name.as_deref() == Some("situ_probe"))?;
            match module.global_expressions[probe.init] {
                Expression::Literal(Literal::I64(value)) => Some(value as f64),
                Expression::Literal(Literal::F32(value)) => Some(value.into()),
                _ => None,
            }
        };
        // An f32 has too few digits for a large count.
        let fraction = value_as("f32").filter(|value| value.fract() != 0.0);
        let value = fraction.or_else(|| value_as("i64"));
        value.with_context(|| format!("`{name}` is not a plain number; give it one with --set"))
    }

    /// The text with `entry` as its only entry point, called `main`. `binding` gives a variable's
    /// number in group 0, and whether it must leave the uniform address space.
    pub fn rebound(&self, entry: &str, binding: impl Fn(&str) -> Option<(usize, bool)>) -> String {
        let mut edits = Edits::default();
        let is_entry = |name: &str| self.module.entry_points.iter().any(|x| x.name == name);
        for (index, item) in text::items(&self.text).iter().enumerate() {
            let name = item.name();
            if is_entry(name.1) && name.1 != entry {
                edits.replace(item.range(), "");
                continue;
            }
            if let (Some(group), Some(number)) =
                (item.attribute("group"), item.attribute("binding"))
            {
                let bound = binding(name.1);
                // What the entry point does not use only has to stay out of the way.
                edits.replace(group, if bound.is_some() { "@group(0)" } else { "@group(1)" });
                edits.replace(number, format!("@binding({})", bound.map_or(index, |x| x.0)));
                if let (Some((_, true)), [_, space, ..]) = (bound, item.template()) {
                    edits.replace(space.range(), "storage");
                }
            }
            for token in &item.tokens {
                if name.1 == entry && token.range() == name.range() {
                    edits.replace(token.range(), "main");
                } else if token.1 == "main" {
                    edits.replace(token.range(), "main_of_user");
                }
            }
        }
        edits.apply(&self.text)
    }
}
