//! A user's shader, as naga reads it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use anyhow::{Context, Result, anyhow, bail, ensure};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Expression, Literal, Module, ScalarKind, ShaderStage};
use situ_core::wgsl::items::{self, Edits, Item, Token, span};
use situ_core::wgsl::{is_in_word, tokens};

use crate::options::Setting;
use crate::standard::{self, Original};
use crate::{arithmetic, layout, pointers};

/// How naga begins to name what is not declared.
const UNDECLARED: &str = "no definition in scope for identifier: `";

/// WGSL that is known to be valid.
pub struct Source {
    pub text: String,
    pub module: Module,
    pub info: ModuleInfo,
    pub original: Original,
    /// The words that follow a dot.
    members: BTreeSet<String>,
    /// The constants and overrides. Each value takes a parse to find.
    constants: BTreeMap<String, OnceCell<Option<f64>>>,
}

fn constants<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = Item<'a>> {
    items::split(tokens).into_iter().filter(|item| matches!(item.keyword(), "const" | "override"))
}

fn place(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
    format!("line {}, column {column}", 1 + before.matches('\n').count())
}

/// The name that `message` says is not declared.
fn undeclared(message: &str) -> Option<&str> {
    message.split_once(UNDECLARED)?.1.split('`').next()
}

/// A constant of the type that the values are written in. [`Source::with`] gives it each in turn.
fn declaration(Setting { name, value }: &Setting) -> String {
    let values = arithmetic::list(value);
    let first = arithmetic::number(values[0]).unwrap_or(1.0);
    let is_fraction = |x: &&str| arithmetic::number(x).is_some_and(|x| x.fract() != 0.0);
    let literal = match values[0].trim() {
        "true" | "false" => "true".into(),
        text if text.ends_with('u') => format!("{first}u"),
        text if text.ends_with(".0") || values.iter().any(is_fraction) => format!("{first:?}"),
        _ => format!("{first}"),
    };
    format!("\nconst {name} = {literal};")
}

/// What to say instead of naga's words, if the line at `offset` is meant for a preprocessor.
fn template_complaint(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next()?.split("//").next()?;
    let is_import = line.trim_start().starts_with("import ");
    let mark = ["#", "${", "{{"].into_iter().find(|mark| line.contains(mark));
    let blank = text[offset..].split_inclusive('}').next().filter(|x| {
        let name = x.strip_prefix('{').and_then(|x| x.strip_suffix('}'));
        name.is_some_and(|x| !x.is_empty() && x.chars().all(is_in_word))
    });
    let mark = mark.or(blank).or(is_import.then_some("import"))?;
    Some(format!(
        "`{mark}` is for a preprocessor, and is not WGSL; give the text that your program makes \
         of this file"
    ))
}

impl Source {
    /// Parses and validates. A mistake is given with its line and column. A constant that it uses
    /// and does not declare comes from `settings`, as it would from the shader's own program.
    pub fn new(text: &str, settings: &[&Setting]) -> Result<Source> {
        let ((mut text, original), mut settings) = (standard::for_naga(text), settings.to_vec());
        loop {
            let error = match Source::parse(text.clone(), original) {
                Ok(source) => return Ok(source.without_parts().unwrap_or(source)),
                Err(error) => error.to_string(),
            };
            let Some(name) = undeclared(&error) else { bail!(error) };
            let Some(index) = settings.iter().rposition(|setting| setting.name == name) else {
                bail!(
                    "{error}; declare it, or if your program adds it as a constant, add --set \
                     {name}=VALUE"
                );
            };
            text += &declaration(settings.remove(index));
        }
    }

    fn without_parts(&self) -> Option<Source> {
        let text = pointers::without_parts(&self.text, &self.module)?;
        Source::parse(text, Original { passes_parts: true, ..self.original }).ok()
    }

    fn parse(text: String, original: Original) -> Result<Source> {
        let at = |span: Option<naga::Span>, message: String| match span.and_then(|x| x.to_range()) {
            Some(range) => anyhow!("{}: {message}", place(&text, range.start)),
            None => anyhow!(message),
        };
        #[cfg(not(target_family = "wasm"))]
        if let Some((offset, complaint)) = situ::__private::excess(&text) {
            bail!("{}: {complaint}", place(&text, offset));
        }
        let module = naga::front::wgsl::parse_str(&text).map_err(|error| {
            let words: Vec<_> = [error.message()].into_iter().chain(error.notes()).collect();
            let span = error.labels().next().map(|label| label.0);
            let template = span.and_then(|x| template_complaint(&text, x.to_range()?.start));
            at(span, template.unwrap_or_else(|| words.join("; ")))
        })?;
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        let info = validator.validate(&module).map_err(|error| {
            let causes =
                std::iter::successors(Some(error.as_inner() as &dyn Error), |x| (*x).source());
            let mut message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
            if message.ends_with("can't be passed into functions.") {
                message += " Check the arguments of its calls, or use the variable by its name";
            }
            at(error.spans().last().map(|span| span.0), message)
        })?;
        let tokens = tokens(&text);
        let constants = constants(&tokens).map(|x| (x.name().1.into(), OnceCell::new())).collect();
        let members = tokens.windows(2).filter(|x| x[0].1 == ".").map(|x| x[1].1.into()).collect();
        Ok(Source { text, module, info, original, members, constants })
    }

    /// The line and the column where `span` starts.
    pub fn place(&self, span: naga::Span) -> String {
        place(&self.text, span.to_range().map_or(0, |range| range.start))
    }

    /// The compute entry points among `wanted`, or else the one that is clearly meant.
    pub fn entry_points(&self, wanted: &[String], way_out: &str) -> Result<Vec<String>> {
        let computing = self.module.entry_points.iter().filter(|x| x.stage == ShaderStage::Compute);
        let mut names: Vec<String> = computing.map(|entry| entry.name.clone()).collect();
        ensure!(!names.is_empty(), "it has no @compute entry point");
        let all = names.join(", ");
        if !wanted.is_empty() {
            names.retain(|name| wanted.contains(name));
            ensure!(!names.is_empty(), "it has no entry point {}, only {all}", wanted.join(" or "));
        } else if names.len() > 1 {
            names.retain(|name| name == "main");
            ensure!(!names.is_empty(), "{way_out}: {all}");
        }
        Ok(names)
    }

    /// The position of an entry point that it has.
    pub fn position(&self, entry: &str) -> usize {
        let mut entries = self.module.entry_points.iter();
        entries.position(|known| known.name == entry).expect("the name came from this shader")
    }

    /// Whether this is a word of the code, outside comments.
    pub fn has_word(&self, word: &str) -> bool {
        tokens(&self.text).iter().any(|token| token.1 == word)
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

    /// Whether the code picks a member of this name from any struct.
    pub fn picks(&self, member: &str) -> bool {
        self.members.contains(member)
    }

    pub fn has_constant(&self, name: &str) -> bool {
        self.constants.contains_key(name)
    }

    /// The shader with these values, and with each override made a constant, which is what a
    /// pipeline makes of it anyway.
    pub fn with(&self, values: &BTreeMap<String, f64>) -> Result<Source> {
        let (tokens, mut edits) = (tokens(&self.text), Edits::default());
        for item in constants(&tokens) {
            let (name, old) = (item.name().1, item.value());
            if item.keyword() == "override" {
                edits.replace(span(item.declaration()[0]), "const".into());
                item.attribute("id")
                    .into_iter()
                    .for_each(|range| edits.replace(range, String::new()));
            }
            let Some(&value) = values.get(name) else {
                ensure!(
                    !old.is_empty(),
                    "the override `{name}` has no value; add --set {name}=VALUE"
                );
                continue;
            };
            let literal = self.literal(name, &self.text[old.clone()], value);
            let literal = literal.with_context(|| format!("cannot set `{name}` to {value}"))?;
            edits.replace(old, format!("= {literal}"));
        }
        Source::parse(edits.applied_to(&self.text), self.original)
    }

    /// WGSL for `number`, in the type that the constant had with its `old` value.
    fn literal(&self, name: &str, old: &str, number: f64) -> Result<String> {
        let Module { constants, overrides, types, .. } = &self.module;
        let constants = constants.iter().map(|(_, x)| (&x.name, x.ty));
        let mut all = constants.chain(overrides.iter().map(|(_, x)| (&x.name, x.ty)));
        let known = all.find(|(known, _)| known.as_deref() == Some(name));
        let (kind, wrapper) = match known.map(|(_, ty)| &types[ty].inner) {
            Some(naga::TypeInner::Scalar(scalar)) => (scalar.kind, layout::name(*scalar)),
            Some(_) => bail!("it is not a single number"),
            // naga keeps no constant whose type is left open.
            None if old.contains("vec") || old.contains("array") => {
                bail!("it is not a single number")
            }
            None if self.is_integer(name) => (ScalarKind::Sint, String::new()),
            None => (ScalarKind::Float, String::new()),
        };
        if kind == ScalarKind::Bool {
            ensure!(number == 0.0 || number == 1.0, "it takes true or false");
            return Ok(format!("bool({number})"));
        }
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

    /// The value of a constant, which naga works out.
    pub fn constant(&self, name: &str) -> Result<f64> {
        let value = self.constants.get(name).and_then(|x| *x.get_or_init(|| self.probe(name)));
        value.with_context(|| format!("`{name}` is not a plain number; give it one with --set"))
    }

    fn probe(&self, name: &str) -> Option<f64> {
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
        fraction.or_else(|| value_as("i64"))
    }
}
