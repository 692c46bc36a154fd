//! The key of a pipeline, and how its text is put together.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use situ_core::{BinaryOp, CustomShader, DType, Error, Lane, Program, UnaryOp, error};

use crate::pass::Quads;
use crate::prelude::Prelude;
use crate::{Compiler, Target, aliases, custom};

/// For FXC a longer loop stays a loop. Written out, some would take it half a minute.
const FXC_MAX_UNROLL: u32 = 8;

/// A file of `wgsl/`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct File {
    pub name: &'static str,
    pub text: &'static str,
}

/// The [`File`] with this name.
macro_rules! wgsl {
    ($name:literal) => {
        $crate::shader::File { name: $name, text: $crate::text::text!($name) }
    };
}
pub(crate) use wgsl;

impl PartialEq for File {
    fn eq(&self, other: &File) -> bool {
        self.name == other.name
    }
}

impl Eq for File {}

impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// An identifier that is cheap to make: a stem, perhaps a number, and perhaps `_field`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    stem: &'static str,
    number: Option<u16>,
    field: &'static str,
}

impl Name {
    pub fn numbered(stem: &'static str, number: u16) -> Name {
        Name { stem, number: Some(number), field: "" }
    }

    pub fn field(self, field: &'static str) -> Name {
        Name { field, ..self }
    }
}

impl From<&'static str> for Name {
    fn from(stem: &'static str) -> Name {
        Name { stem, number: None, field: "" }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.stem)?;
        if let Some(number) = self.number {
            write!(f, "{number}")?;
        }
        if !self.field.is_empty() {
            write!(f, "_{}", self.field)?;
        }
        Ok(())
    }
}

/// How a view is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    pub dtype: DType,
    /// The bindings that it takes. With none, reads give zero and writes do nothing.
    pub windows: usize,
    /// Whether one array element holds four of the view's.
    pub quads: bool,
    pub writable: bool,
}

/// The arithmetic that an axis of an index map needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MappedAxis {
    Plain,
    /// Some of its elements read nothing.
    Open,
    Folded,
    Divided,
}

/// One part of a shader. The method of [`Pass`](crate::pass::Pass) that adds it describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    File(File),
    Operand(Name, File),
    Constant(Name, u32),
    Flag(Name, bool),
    Alias(Name, Lane),
    Param(Name),
    /// A uniform `Axis`, with a number after its name if it belongs to a walk.
    Axis(Name, Option<usize>),
    /// A uniform `vec4<u32>`, with a number after its name.
    Quad(Name, usize),
    Number(Name, Lane),
    Unary(Name, UnaryOp, Lane),
    Binary(Name, BinaryOp, Lane),
    Cast(Name, Lane, Lane),
    MultiplyAdd(Lane),
    Pinned(Lane),
    /// The types of cooperative matrices with this side.
    Fragments(u32),
    /// A quad of f16, as `Staged4`.
    Halves,
    Storage(Name, Storage),
    AnyLayout,
    HoldParams(bool),
    /// Positions by flat index, over this many axes. With none, they are the flat index.
    Walk(Name, usize),
    /// How each quad of this walk lies within one row, so that it need not be tested.
    KnownQuads(Name, Quads),
    /// Elements by flat index, from the storage and the walk of the same name.
    Input(Name),
    /// Positions by flat index, through these axes from the innermost.
    IndexMap(Name, Vec<MappedAxis>),
    /// Elements by flat index through the map of the same name: of this storage, or else its mask.
    /// The flag says that the map keeps each quad together.
    MappedInput(Name, Option<Name>, bool),
    Load(Program),
    Store(Program),
    /// A further output, and its program.
    Extra(Name, Program),
    Fault(Lane),
}

/// What a pipeline is compiled from. It holds no sizes or scalar values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    name: &'static str,
    parts: Arc<[Part]>,
    /// A user's text, which takes the place of the parts.
    custom: Option<Arc<CustomShader>>,
}

impl Shader {
    pub(crate) fn new(name: &'static str, parts: Vec<Part>) -> Shader {
        Shader { name, parts: parts.into(), custom: None }
    }

    pub(crate) fn custom(custom: Arc<CustomShader>) -> Shader {
        Shader { name: "custom", parts: Arc::default(), custom: Some(custom) }
    }

    /// Whether a user wrote any of it, so that it must run with every safety check.
    pub fn is_custom(&self) -> bool {
        #[cfg(not(target_family = "wasm"))]
        if !self.functions().is_empty() {
            return true;
        }
        self.custom.is_some()
    }

    /// The users' functions that its programs call, once each.
    #[cfg(not(target_family = "wasm"))]
    fn functions(&self) -> Vec<Arc<situ_core::Function>> {
        let mut ids = Vec::new();
        for part in self.parts.iter() {
            if let Part::Load(program) | Part::Store(program) | Part::Extra(_, program) = part {
                for id in program.functions() {
                    ids.extend((!ids.contains(&id)).then_some(id));
                }
            }
        }
        ids.into_iter().map(|id| id.function()).collect()
    }

    /// The error for a compiler's complaint about this byte of the [`source`](Shader::source).
    /// For a user's shader it gives the line and column of their own text.
    pub fn mistake(&self, target: &Target, offset: Option<usize>, message: &str) -> Error {
        #[cfg(not(target_family = "wasm"))]
        if let Some(function) = self.functions().first() {
            let name = &function.name;
            return error!(Shader, "kernel `{name}`, fused into `{}`: {message}", self.name);
        }
        let Some(custom) = &self.custom else {
            return error!(Shader, "shader `{}`: {message}; use `cpu`, and report this", self.name);
        };
        #[cfg(not(target_family = "wasm"))]
        let offset = offset.map(|at| aliases::custom::offset_in(&joined(custom, target), at));
        let enables = custom::enables(custom, target).len();
        custom.mistake(offset.and_then(|offset| offset.checked_sub(enables)), message)
    }

    /// The name, with the files and constants that set it apart from the other variants.
    pub fn variant(&self) -> String {
        let choice = |part: &Part| match part {
            Part::File(file) if file.name == "common" || file.name.starts_with("seats") => None,
            Part::File(file) if !self.name.starts_with(file.name) => Some(file.name.to_owned()),
            Part::Constant(name, value) => Some(format!("{name}={value}")),
            Part::Flag(name, true) => Some(name.to_string()),
            Part::Halves if !crate::WASM => Some("HALVES".to_owned()),
            _ => None,
        };
        let choices = self.parts.iter().filter_map(choice);
        choices.fold(self.name.to_owned(), |variant, choice| format!("{variant} {choice}"))
    }

    /// For each scalar of the kernel that it reads: its first word in the uniform, and its index.
    pub(crate) fn scalars(&self) -> Vec<(usize, usize)> {
        let axes = self
            .parts
            .iter()
            .filter(|part| matches!(part, Part::Axis(..) | Part::Quad(..)))
            .count();
        let params = self.parts.iter().filter(|part| matches!(part, Part::Param(_)));
        let scalar = |(word, part): (usize, &Part)| match *part {
            Part::Param(Name { stem: "constant", number, field: "low" }) => {
                Some((word, number?.into()))
            }
            _ => None,
        };
        (4 * axes..).zip(params).filter_map(scalar).collect()
    }

    /// The name of the file that holds `main`.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The WGSL: the `enable` lines, the files, and then what is generated. It uses no alias.
    pub fn source(&self, target: &Target) -> String {
        if let Some(custom) = &self.custom {
            let text = joined(custom, target);
            #[cfg(not(target_family = "wasm"))]
            let text = aliases::custom::write_out(&text);
            return text;
        }
        let mut files = String::new();
        for part in self.parts.iter() {
            match part {
                Part::File(file) => files += file.text,
                Part::Operand(name, file) => {
                    files += &file.text.replace("operand_", &format!("{name}_"));
                }
                _ => {}
            }
        }
        // Browsers need this line, and naga refuses it.
        let subgroups = target.browser
            && files
                .split("subgroup")
                .skip(1)
                .any(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
        let subgroups = if subgroups { "enable subgroups;" } else { "" };
        let (enables, generated) = Prelude::generate(&self.parts, &files, target);
        let unrolled = self.unroll(&files, target);
        let text = aliases::write_out(&format!("{subgroups}{enables}{unrolled}\n{generated}"));
        #[cfg(not(target_family = "wasm"))]
        let text = (self.functions().iter())
            .fold(text, |text, user| text + "\n" + &aliases::custom::write_out(&user.source));
        text
    }

    /// Writes out each loop that opens `for (var i = 0u; i < COUNT; i++) { // unrolled`.
    ///
    /// Compilers keep an array in registers only if every index is constant, and they unroll by
    /// their own rules.
    fn unroll(&self, text: &str, target: &Target) -> String {
        let mut unrolled = String::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some((counter, count)) = self.unrolled_loop(line) else {
                unrolled.extend([line, "\n"]);
                continue;
            };
            let end = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
            let body: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
            let body = self.unroll(&body.join("\n"), target);
            if !crate::WASM && target.compiler == Compiler::Fxc && count > FXC_MAX_UNROLL {
                unrolled.extend([line.trim_end_matches("// unrolled"), "\n", &body, "}\n"]);
                continue;
            }
            for value in 0..count {
                unrolled += &format!("{{ const {counter} = {value}u;\n{body}}}\n");
            }
        }
        unrolled
    }

    /// The counter and the count of the loop that `line` opens, if it is to be unrolled.
    fn unrolled_loop<'a>(&self, line: &'a str) -> Option<(&'a str, u32)> {
        let condition = line.strip_suffix("{ // unrolled")?.split("; ").nth(1)?;
        let (counter, count) = condition.split_once(" < ")?;
        let constant = self.parts.iter().find_map(|part| match part {
            Part::Constant(name, value) if *name.stem == *count => Some(*value),
            _ => None,
        });
        Some((counter, constant.or_else(|| count.strip_suffix('u')?.parse().ok())?))
    }
}

/// A user's text, with what Situ puts before and after it.
fn joined(custom: &CustomShader, target: &Target) -> String {
    let CustomShader { source, declarations, .. } = custom;
    format!("{}{source}\n{declarations}", custom::enables(custom, target))
}
