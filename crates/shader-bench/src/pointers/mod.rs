//! Rewrites the functions that take pointers which WGSL allows and naga does not. Each gets a copy
//! for each place that it is called with, and takes only what leads there.

mod writer;

use std::ops::Range;

use naga::Module;
use naga::common::wgsl::TypeContext;
use situ_core::wgsl::items::{self, Edits, Item, span};
use situ_core::wgsl::tokens;

use writer::Writer;

/// No real shader needs more copies, and a recursive one could need any number.
const MAX_COPIES: usize = 256;

/// The text without parameters that point to memory which threads share. It is `None` if there are
/// none, or if a call is wrong.
pub fn without_shared(text: &str) -> Option<String> {
    let spaces = &["workgroup", "storage", "uniform"];
    Some(Rewrite { spaces, prefix: "situ", variables: Vec::new() }.apply(text)?.0)
}

/// The text with no pointer to a part of a thread's own variable in any call, if it has one. naga
/// takes those, and then fails to compile them for Vulkan.
pub fn without_parts(text: &str, module: &Module) -> Option<String> {
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let mut variables = Vec::new();
    for function in module.functions.iter().map(|(_, function)| function).chain(entries) {
        for (handle, local) in function.local_variables.iter().filter(|x| x.1.name.is_some()) {
            let declaration = function.local_variables.get_span(handle).to_range()?;
            variables.push((declaration, module.to_ctx().type_to_string(local.ty)));
        }
    }
    let rewrite = Rewrite { spaces: &["function", "private"], prefix: "situ_part", variables };
    let (text, instances) = rewrite.apply(text)?;
    let mut targets = instances.iter().flat_map(|instance| &instance.targets);
    targets.any(|target| target.path.contains(['.', '['])).then_some(text)
}

struct Rewrite {
    /// The address spaces of the pointers to remove.
    spaces: &'static [&'static str],
    /// It starts the names that are made up.
    prefix: &'static str,
    /// The text that declares each variable within a function, and its type.
    variables: Vec<(Range<usize>, String)>,
}

/// A copy of a function, with what each of its pointers points to.
#[derive(PartialEq)]
struct Instance {
    function: usize,
    targets: Vec<Target>,
}

/// A variable, or a part of one.
#[derive(Clone, PartialEq)]
struct Target {
    /// Such as `grid.rows[]`. A function's variable has no name here.
    path: String,
    /// The type of a function's variable, which has to be passed along.
    local: Option<String>,
}

impl Rewrite {
    fn apply(&self, text: &str) -> Option<(String, Vec<Instance>)> {
        let tokens = tokens(text);
        let items = items::split(&tokens);
        let functions = items.iter().filter(|item| item.keyword() == "fn");
        let functions = functions.map(|&item| Function::new(item, &items, self.spaces));
        let functions: Vec<_> = functions.collect::<Option<_>>()?;
        functions.iter().find(|function| function.takes_pointers())?;

        let plain = (0..functions.len()).filter(|&index| !functions[index].takes_pointers());
        let mut instances: Vec<_> =
            plain.map(|function| Instance { function, targets: Vec::new() }).collect();
        let (most, mut edits, mut done) = (instances.len() + MAX_COPIES, Edits::default(), 0);
        while done < instances.len() {
            (instances.len() <= most).then_some(())?;
            let words = Writer::write(self, &functions, &mut instances, done)?;
            let each = functions[instances[done].function].item.0.iter().copied().zip(words);
            if is_first(&instances, done) {
                each.filter(|(old, new)| old.1 != new).for_each(|x| edits.replace(span(x.0), x.1));
            } else {
                // On one line, so that the others keep their numbers.
                let (mut line, mut end) = (String::new(), 0);
                for (old, new) in each {
                    line.extend([if old.0 == end { "" } else { " " }, &new]);
                    end = span(old).end;
                }
                edits.replace(end..end, line);
            }
            done += 1;
        }
        for (index, function) in functions.iter().enumerate() {
            if instances.iter().all(|instance| instance.function != index) {
                edits.replace(function.item.span(), String::new());
            }
        }
        Some((edits.applied_to(text), instances))
    }
}

/// The first instance of a function keeps its name and its lines, for the sake of messages.
fn is_first(instances: &[Instance], number: usize) -> bool {
    instances[..number].iter().all(|earlier| earlier.function != instances[number].function)
}

struct Function<'a> {
    item: Item<'a>,
    words: Vec<&'a str>,
    /// The words of each, and whether it is a pointer to remove.
    parameters: Vec<(Range<usize>, bool)>,
}

impl<'a> Function<'a> {
    fn new(item: Item<'a>, items: &[Item], spaces: &[&str]) -> Option<Function<'a>> {
        let words: Vec<_> = item.words().collect();
        let is_meant = |ty: &[&str]| matches!(ty, ["ptr", "<", x, ..] if spaces.contains(x));
        let is_alias = |name: &str| {
            let alias = items.iter().find(|x| x.keyword() == "alias" && x.name().1 == name);
            is_meant(&alias.iter().flat_map(|alias| alias.words()).skip(3).collect::<Vec<_>>())
        };
        let open = words.iter().position(|&word| word == "fn")? + 2;
        let parameters = list(&words, open)?.into_iter().map(|range| {
            let is_pointer = match &words[range.clone()] {
                [_, ":", name] => is_alias(name),
                [_, ":", ty @ ..] => is_meant(ty),
                _ => false,
            };
            (range, is_pointer)
        });
        Some(Function { item, parameters: parameters.collect(), words })
    }

    fn takes_pointers(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.1)
    }
}

/// The parts between the commas of the bracket at `open`.
fn list(words: &[&str], open: usize) -> Option<Vec<Range<usize>>> {
    let (mut brackets, mut parts, mut start) = (Vec::new(), Vec::new(), open + 1);
    let takes_list = |x: &str| matches!(x, "ptr" | "array") || x.starts_with("texture_storage_");
    for (at, &word) in words.iter().enumerate().skip(start) {
        let is_in_type = brackets.last() == Some(&"<");
        match word {
            "," | ")" | "]" if brackets.is_empty() => {
                parts.extend((start < at).then_some(start..at));
                start = at + 1;
                if word != "," {
                    return Some(parts);
                }
            }
            "(" | "[" => brackets.push(word),
            "<" if is_in_type || takes_list(words[at - 1]) => brackets.push(word),
            ")" | "]" => _ = brackets.pop(),
            ">" if is_in_type => _ = brackets.pop(),
            _ => {}
        }
    }
    None
}
