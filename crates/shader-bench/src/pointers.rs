//! Rewrites the functions that take pointers to workgroup, storage or uniform memory, which WGSL
//! allows and naga does not. Each gets a copy for each place that it is called with, and takes only
//! that place's indices.

use std::ops::Range;

use crate::text::{self, Edits, Item};

/// No real shader needs more copies, and a recursive one could need any number.
const MAX_COPIES: usize = 256;

/// The text without such parameters. It is `None` if there are none, or if a call is wrong.
pub fn specialised(text: &str) -> Option<String> {
    let items = text::items(text);
    let functions = items.iter().filter(|item| item.keyword().1 == "fn");
    let functions: Vec<_> = functions.map(|x| Function::new(x, &items)).collect::<Option<_>>()?;
    functions.iter().find(|function| function.takes_pointers())?;

    let plain = (0..functions.len()).filter(|&index| !functions[index].takes_pointers());
    let mut instances: Vec<_> = plain.map(|index| (index, Vec::new())).collect();
    let (most, mut edits, mut done) = (instances.len() + MAX_COPIES, Edits::default(), 0);
    while let Some(&(index, _)) = instances.get(done) {
        (instances.len() <= most).then_some(())?;
        let is_first = instances[..done].iter().all(|earlier| earlier.0 != index);
        let words = Writer::write(&functions, &mut instances, done)?;
        let Function { item, .. } = functions[index];
        let each = item.tokens.iter().zip(words);
        if is_first {
            each.filter(|(old, new)| old.1 != new).for_each(|x| edits.replace(x.0.range(), x.1));
        } else {
            // On one line, so that the others keep their numbers.
            let mut line = String::new();
            let mut end = 0;
            for (old, new) in each {
                line.extend([if old.range().start == end { "" } else { " " }, &new]);
                end = old.range().end;
            }
            edits.replace(end..end, line);
        }
        done += 1;
    }
    for (index, function) in functions.iter().enumerate() {
        if instances.iter().all(|instance| instance.0 != index) {
            edits.replace(function.item.range(), "");
        }
    }
    Some(edits.apply(text))
}

struct Function<'a> {
    item: &'a Item<'a>,
    words: Vec<&'a str>,
    /// The words of each, and whether it is a pointer that naga refuses.
    parameters: Vec<(Range<usize>, bool)>,
}

impl<'a> Function<'a> {
    fn new(item: &'a Item<'a>, items: &[Item]) -> Option<Function<'a>> {
        let words: Vec<_> = item.tokens.iter().map(|token| token.1).collect();
        let is_shared =
            |ty: &[&str]| matches!(ty, ["ptr", "<", "workgroup" | "storage" | "uniform", ..]);
        let is_alias = |name: &str| {
            let mut aliases = items.iter().filter(|x| x.keyword().1 == "alias");
            let alias = aliases.find(|alias| alias.name().1 == name);
            alias.is_some_and(|x| {
                is_shared(&x.tokens.iter().skip(3).map(|x| x.1).collect::<Vec<_>>())
            })
        };
        let open = words.iter().position(|&word| word == "fn")? + 2;
        let parameters = list(&words, open)?.into_iter().map(|range| {
            let is_pointer = match &words[range.clone()] {
                [_, ":", name] => is_alias(name),
                [_, ":", ty @ ..] => is_shared(ty),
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
    for (at, &word) in words.iter().enumerate().skip(start) {
        let is_in_type = brackets.last() == Some(&"<");
        let takes_list =
            |x: &str| matches!(x, "ptr" | "array") || x.starts_with("texture_storage_");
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

/// A function, and a path such as `grid.rows[]` for each of its pointers.
type Instance = (usize, Vec<String>);

/// A variable outside the functions, or a part of one.
#[derive(Clone)]
struct Place {
    path: String,
    /// The names that hold its first indices.
    indices: Vec<String>,
}

impl Place {
    /// With names for all the indices of `path`.
    fn new(path: &str, indices: impl Iterator<Item = String>) -> Place {
        Place { path: path.into(), indices: indices.take(path.matches("[]").count()).collect() }
    }
}

/// Writes one instance, word for word.
struct Writer<'a> {
    old: &'a [&'a str],
    new: Vec<String>,
    /// The local names, each with the depth of its block and any place that it points to.
    locals: Vec<(&'a str, usize, Option<Place>)>,
}

/// The first instance of a function keeps its name, for the sake of messages.
fn name(functions: &[Function], instances: &[Instance], number: usize) -> String {
    let index = instances[number].0;
    let name = functions[index].item.name().1;
    match instances[..number].iter().any(|earlier| earlier.0 == index) {
        true => format!("{name}_situ{number}"),
        false => name.into(),
    }
}

impl<'a> Writer<'a> {
    /// The words of instance `number`. It adds those that it calls.
    fn write(
        functions: &'a [Function],
        instances: &mut Vec<Instance>,
        number: usize,
    ) -> Option<Vec<String>> {
        let function = &functions[instances[number].0];
        let old = &function.words[..];
        let new = old.iter().map(|&word| word.into()).collect();
        let mut writer = Writer { old, new, locals: Vec::new() };
        writer.new[old.iter().position(|&word| word == "fn")? + 1] =
            name(functions, instances, number);
        let (body, mut depth) = (old.iter().position(|&word| word == "{")?, 0);
        let start = writer.parameters(function, &instances[number].1)?;
        writer.new[body] += &start;
        // A name is not in scope in its own declaration.
        let mut declared = None;
        for at in body..old.len() {
            match old[at..] {
                ["{", ..] => depth += 1,
                ["}", ..] => {
                    depth -= 1;
                    writer.locals.retain(|local| local.1 <= depth);
                }
                [";", ..] => writer.locals.extend(declared.take()),
                ["let" | "var" | "const", "<", _, ">", name, ..]
                | ["let" | "var" | "const", name, ..] => {
                    let is_counter = old[at - 1] == "(";
                    let place = if is_counter { None } else { writer.pointer(at) };
                    declared = Some((name, depth + usize::from(is_counter), place));
                }
                [called, "(", ..] => {
                    let is_meant = |x: &Function| x.item.name().1 == called && x.takes_pointers();
                    let Some(index) = functions.iter().position(is_meant) else { continue };
                    let instance = (index, writer.arguments(&functions[index], at + 1)?);
                    let number = instances.iter().position(|known| *known == instance);
                    let number = number.unwrap_or(instances.len());
                    instances.extend((number == instances.len()).then_some(instance));
                    writer.new[at] = name(functions, instances, number);
                }
                _ => {}
            }
        }
        Some(writer.new)
    }

    /// Turns each pointer into its indices, and gives the statements that make it again.
    fn parameters(&mut self, function: &Function, paths: &[String]) -> Option<String> {
        let (mut pointers, mut names, mut left) = (String::new(), String::new(), paths.iter());
        for (range, is_pointer) in function.parameters.clone() {
            let (name, own) = (self.old[range.start], format!("situ_{}", range.start));
            let mut place = None;
            if is_pointer {
                let indices = (0..).map(|index| format!("{own}_{index}"));
                let Place { path, indices } = place.insert(Place::new(left.next()?, indices));
                let fill = |path: String, x: &String| path.replacen("[]", &format!("[{x}]"), 1);
                let ty = self.old[range.start + 2..range.end].concat();
                pointers +=
                    &format!("let {own}: {ty} = &{};", indices.iter().fold(path.clone(), fill));
                self.erase(range.clone(), &[]);
                self.new[range.start] = indices.iter().map(|x| format!("{x}: u32,")).collect();
            } else if paths.iter().any(|path| path.split(['.', '[']).next() == Some(name)) {
                // It would hide the variable.
                self.new[range.start].clone_from(&own);
            }
            if self.new[range.start] != name {
                names += &format!("let {name} = {own};");
            }
            let colon = range.clone().find(|&at| self.old[at] == ":")?;
            self.locals.push((self.old[colon - 1], 0, place));
        }
        Some(pointers + &names)
    }

    /// Turns each pointer of the call at `open` into its indices, and gives their paths.
    fn arguments(&mut self, called: &Function, open: usize) -> Option<Vec<String>> {
        let arguments = list(self.old, open).filter(|x| x.len() == called.parameters.len())?;
        let mut paths = Vec::new();
        for (range, _) in arguments.into_iter().zip(&called.parameters).filter(|x| x.1.1) {
            let (Place { path, indices }, own) = self.place(range.clone())?;
            self.erase(range.clone(), &own);
            self.new[range.start] = indices.iter().map(|name| format!("{name},")).collect();
            for index in own {
                (self.new[index.start - 1], self.new[index.end]) = ("u32(".into(), "),".into());
            }
            paths.push(path);
        }
        Some(paths)
    }

    /// The place that the declaration at `start` points to, if any. Its indices get names, so that
    /// each is worked out once, and here.
    fn pointer(&mut self, start: usize) -> Option<Place> {
        let end = (start..self.old.len()).find(|&at| self.old[at] == ";")?;
        let value = (start..end).find(|&at| self.old[at] == "=")? + 1..end;
        let is_pointer = match self.old[value.clone()] {
            [name] => self.locals.iter().any(|local| local.0 == name),
            ref words => words.iter().find(|&&word| word != "(") == Some(&"&"),
        };
        let (mut place, own) = self.place(value).filter(|_| is_pointer)?;
        let (mut rest, mut done) = (String::new(), start);
        self.erase(start..end, &own);
        for index in own {
            let name = place.indices.push_mut(format!("situ_{}", index.start));
            (self.new[index.start - 1], self.new[index.end]) =
                (format!("let {name} = u32("), ");".into());
            rest += &format!("{} {name}", self.old[done..index.start].join(" "));
            done = index.end;
        }
        self.new[end] = format!("{rest}{};", self.old[done..end].join(" "));
        Some(place)
    }

    /// Reads a pointer such as `&(*p)[i].x`, and finds the words of its own indices.
    fn place(&self, range: Range<usize>) -> Option<(Place, Vec<Range<usize>>)> {
        let mut at = range.clone().find(|&at| !matches!(self.old[at], "&" | "*" | "("))?;
        let mut place = match self.locals.iter().rfind(|local| local.0 == self.old[at]) {
            Some(local) => local.2.clone()?,
            None => Place { path: self.old[at].into(), indices: Vec::new() },
        };
        let mut indices = Vec::new();
        at += 1;
        while at < range.end {
            match self.old[at..] {
                [")", ..] => at += 1,
                [".", member, ..] => {
                    (place.path, at) = (format!("{}.{member}", place.path), at + 2)
                }
                ["[", ..] => {
                    at = indices.push_mut(list(self.old, at)?.pop()?).end + 1;
                    place.path += "[]";
                }
                _ => return None,
            }
        }
        Some((place, indices))
    }

    /// Removes the words of `range` and any comma after it, except those in `kept`.
    fn erase(&mut self, range: Range<usize>, kept: &[Range<usize>]) {
        let all = range.start..range.end + usize::from(self.old[range.end] == ",");
        all.filter(|at| !kept.iter().any(|x| x.contains(at))).for_each(|at| self.new[at].clear());
    }
}
