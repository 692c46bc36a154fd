//! Edits the declarations of a shader's text. Every line keeps its number, so errors still point
//! at the user's file.

use std::ops::Range;

const KEYWORDS: [&str; 8] =
    ["fn", "var", "const", "override", "struct", "alias", "enable", "requires"];

/// A word or a single mark, and where it starts.
#[derive(Clone, Copy)]
pub struct Token<'a>(usize, pub &'a str);

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.0..self.0 + self.1.len()
    }
}

/// A declaration outside any function, with its attributes.
pub struct Item<'a> {
    pub tokens: Vec<Token<'a>>,
    /// The position of its keyword among the tokens.
    keyword: usize,
}

impl<'a> Item<'a> {
    pub fn keyword(&self) -> Token<'a> {
        self.tokens[self.keyword]
    }

    pub fn name(&self) -> Token<'a> {
        let skipped = self.template().len();
        *self.tokens.get(self.keyword + 1 + skipped).unwrap_or(&self.keyword())
    }

    /// The `<...>` after `var`.
    pub fn template(&self) -> &[Token<'a>] {
        let rest = &self.tokens[self.keyword + 1..];
        let has_one = rest.first().is_some_and(|token| token.1 == "<");
        let end = rest.iter().position(|token| token.1 == ">").filter(|_| has_one);
        &rest[..end.map_or(0, |at| at + 1)]
    }

    pub fn range(&self) -> Range<usize> {
        self.tokens[0].0..self.tokens[self.tokens.len() - 1].range().end
    }

    /// The text of an attribute such as `@binding(2)`.
    pub fn attribute(&self, name: &str) -> Option<Range<usize>> {
        let attributes = &self.tokens[..self.keyword];
        let mut each = attributes.chunk_by(|_, next| next.1 != "@");
        let tokens = each.find(|tokens| tokens.get(1).is_some_and(|token| token.1 == name))?;
        Some(tokens[0].0..tokens[tokens.len() - 1].range().end)
    }

    fn is_entry_point(&self) -> bool {
        ["compute", "vertex", "fragment"].iter().any(|stage| self.attribute(stage).is_some())
    }

    /// The offset just after the first `mark` that follows its keyword.
    pub fn after(&self, mark: &str) -> Option<usize> {
        self.tokens[self.keyword..].iter().find(|token| token.1 == mark).map(|x| x.range().end)
    }

    /// The text from its `=` up to its `;`, which is empty if it has no value.
    pub fn value(&self) -> Range<usize> {
        let end = self.tokens[self.tokens.len() - 1].0;
        let equals = self.tokens[self.keyword..].iter().find(|token| token.1 == "=");
        equals.map_or(end, |token| token.0)..end
    }
}

/// The declarations that begin with one of [`KEYWORDS`].
pub fn items(source: &str) -> Vec<Item<'_>> {
    let (mut items, mut tokens, mut depth) = (Vec::new(), Vec::<Token>::new(), 0usize);
    for (start, word) in situ::__private::tokens(source) {
        let token = Token(start, word);
        tokens.push(token);
        match token.1 {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 && matches!(token.1, ";" | "}") {
            let tokens = std::mem::take(&mut tokens);
            let keyword = tokens.iter().position(|token| KEYWORDS.contains(&token.1));
            items.extend(keyword.map(|keyword| Item { tokens, keyword }));
        }
    }
    items
}

/// The text with `entry` as its only entry point, called `main`. `binding` gives a variable's
/// number in group 0, and whether it must leave the uniform address space.
pub fn rebound(
    source: &str,
    entry: &str,
    binding: impl Fn(&str) -> Option<(usize, bool)>,
) -> String {
    let mut edits = Edits::default();
    for (index, item) in items(source).iter().enumerate() {
        let name = item.name();
        if item.is_entry_point() && name.1 != entry {
            edits.replace(item.range(), "");
            continue;
        }
        if let (Some(group), Some(number)) = (item.attribute("group"), item.attribute("binding")) {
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
    edits.apply(source)
}

/// Replacements of parts of a text that do not overlap.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, with: impl Into<String>) {
        self.0.push((range, with.into()));
    }

    pub fn apply(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut done) = (String::new(), 0);
        for (range, with) in self.0 {
            let old = &source[range.clone()];
            let last_line = old.rsplit('\n').next().unwrap_or(old).chars().count();
            let breaks = old.matches('\n').count();
            let padding = last_line.saturating_sub(if breaks == 0 { with.len() } else { 0 });
            text.extend([&source[done..range.start], &with, &"\n".repeat(breaks)]);
            text += &" ".repeat(padding);
            done = range.end;
        }
        text + &source[done..]
    }
}
