//! Writes one copy of a function, word for word.

use std::ops::Range;

use super::{Function, Instance, Rewrite, Target, is_first, list};

/// What a pointer points to.
#[derive(Clone)]
struct Place {
    target: Target,
    /// What leads there: a pointer to the variable if it is a function's, and then the indices.
    leads: Vec<String>,
}

pub(super) struct Writer<'a> {
    rewrite: &'a Rewrite,
    old: &'a [&'a str],
    new: Vec<String>,
    /// The local names, each with the depth of its block and any place that it stands for.
    locals: Vec<(&'a str, usize, Option<Place>)>,
}

impl<'a> Writer<'a> {
    /// The words of instance `number`. It adds those that it calls.
    pub(super) fn write(
        rewrite: &'a Rewrite,
        functions: &'a [Function],
        instances: &mut Vec<Instance>,
        number: usize,
    ) -> Option<Vec<String>> {
        let function = &functions[instances[number].function];
        let old = &function.words[..];
        let new = old.iter().map(|&word| word.into()).collect();
        let mut writer = Writer { rewrite, old, new, locals: Vec::new() };
        writer.rename(old.iter().position(|&word| word == "fn")? + 1, instances, number);
        let (body, mut depth) = (old.iter().position(|&word| word == "{")?, 0);
        let start = writer.parameters(function, &instances[number].targets)?;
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
                ["var", "<", _, ">", name, ..] | ["let" | "var" | "const", name, ..] => {
                    let is_counter = old[at - 1] == "(";
                    let place = match old[at] {
                        "var" => writer.variable(name, function.item.0[at + 1].0),
                        _ if is_counter => None,
                        _ => writer.pointer(at),
                    };
                    declared = Some((name, depth + usize::from(is_counter), place));
                }
                [called, "(", ..] => {
                    let is_meant = |x: &Function| x.item.name().1 == called && x.takes_pointers();
                    let Some(function) = functions.iter().position(is_meant) else { continue };
                    let targets = writer.arguments(&functions[function], at + 1)?;
                    let instance = Instance { function, targets };
                    let number = instances.iter().position(|known| *known == instance);
                    let number = number.unwrap_or(instances.len());
                    instances.extend((number == instances.len()).then_some(instance));
                    writer.rename(at, instances, number);
                }
                _ => {}
            }
        }
        Some(writer.new)
    }

    fn rename(&mut self, at: usize, instances: &[Instance], number: usize) {
        if !is_first(instances, number) {
            self.new[at] += &format!("_{}{number}", self.rewrite.prefix);
        }
    }

    /// A new name for what starts at this word.
    fn name(&self, at: usize) -> String {
        format!("{}_{at}", self.rewrite.prefix)
    }

    /// Turns each pointer into its leads, and gives the statements that make it again.
    fn parameters(&mut self, function: &Function, targets: &[Target]) -> Option<String> {
        let (mut pointers, mut names, mut left) = (String::new(), String::new(), targets.iter());
        for (range, is_pointer) in function.parameters.clone() {
            let (name, own) = (self.old[range.start], self.name(range.start));
            let mut place = None;
            if is_pointer {
                let target = left.next()?.clone();
                let (mut path, mut leads, mut list) = (target.path.clone(), vec![], String::new());
                if let Some(ty) = &target.local {
                    let whole = leads.push_mut(format!("{own}_whole"));
                    list += &format!("{whole}: ptr<function, {ty}>,");
                    path.insert_str(0, &format!("(*{whole})"));
                }
                while path.contains("[]") {
                    let index = leads.push_mut(format!("{own}_{}", leads.len()));
                    list += &format!("{index}: u32,");
                    path = path.replacen("[]", &format!("[{index}]"), 1);
                }
                let ty = self.old[range.start + 2..range.end].concat();
                pointers += &format!("let {own}: {ty} = &{path};");
                self.erase(range.clone(), &[]);
                (self.new[range.start], place) = (list, Some(Place { target, leads }));
            } else if targets.iter().any(|x| x.path.split(['.', '[']).next() == Some(name)) {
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

    /// Turns each pointer of the call at `open` into its leads.
    fn arguments(&mut self, called: &Function, open: usize) -> Option<Vec<Target>> {
        let arguments = list(self.old, open).filter(|x| x.len() == called.parameters.len())?;
        let mut targets = Vec::new();
        for (range, _) in arguments.into_iter().zip(&called.parameters).filter(|x| x.1.1) {
            let (Place { target, leads }, indices) = self.place(range.clone())?;
            self.erase(range.clone(), &indices);
            self.new[range.start] = leads.iter().map(|lead| format!("{lead},")).collect();
            for index in indices {
                (self.new[index.start - 1], self.new[index.end]) = ("u32(".into(), "),".into());
            }
            targets.push(target);
        }
        Some(targets)
    }

    /// The variable whose declaration holds this offset of the text.
    fn variable(&self, name: &str, offset: usize) -> Option<Place> {
        let (_, ty) = self.rewrite.variables.iter().find(|x| x.0.contains(&offset))?;
        let target = Target { path: String::new(), local: Some(ty.clone()) };
        Some(Place { target, leads: vec![format!("&{name}")] })
    }

    /// The place that the `let` at `start` points to, if any. Its leads get names, so that each is
    /// worked out once, and here.
    fn pointer(&mut self, start: usize) -> Option<Place> {
        let end = (start..self.old.len()).find(|&at| self.old[at] == ";")?;
        let value = (start..end).find(|&at| self.old[at] == "=")? + 1..end;
        let (mut place, indices) = self.place(value.clone())?;
        let variable = place.leads.first_mut().filter(|lead| lead.starts_with('&'));
        let is_pointer = match self.old[value] {
            [name] => variable.is_none() && self.locals.iter().any(|local| local.0 == name),
            ref words => words.iter().find(|&&word| word != "(") == Some(&"&"),
        };
        is_pointer.then_some(())?;
        self.erase(start..end, &indices);
        if let Some(lead) = variable {
            self.new[start] = format!("let {} = {lead};", self.name(start));
            *lead = self.name(start);
        }
        let (mut rest, mut done) = (String::new(), start);
        for index in indices {
            let name = place.leads.push_mut(self.name(index.start));
            self.new[index.start - 1] = format!("let {name} = u32(");
            self.new[index.end] = ");".into();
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
            None => {
                Place { target: Target { path: self.old[at].into(), local: None }, leads: vec![] }
            }
        };
        let mut indices = Vec::new();
        at += 1;
        while at < range.end {
            match self.old[at..] {
                [")", ..] => at += 1,
                [".", member, ..] => {
                    place.target.path += &format!(".{member}");
                    at += 2;
                }
                ["[", ..] => {
                    place.target.path += "[]";
                    at = indices.push_mut(list(self.old, at)?.pop()?).end + 1;
                }
                _ => return None,
            }
        }
        (at == range.end).then_some((place, indices))
    }

    /// Removes the words of `range` and any comma after it, except those in `kept`.
    fn erase(&mut self, range: Range<usize>, kept: &[Range<usize>]) {
        let all = range.start..range.end + usize::from(self.old[range.end] == ",");
        all.filter(|at| !kept.iter().any(|x| x.contains(at))).for_each(|at| self.new[at].clear());
    }
}
