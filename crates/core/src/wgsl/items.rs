//! The declarations at the top level of a text, and changes to it that keep its lines.

use std::ops::Range;

/// A word or a single mark, and where it starts.
pub type Token<'a> = (usize, &'a str);

/// The tokens of one declaration or directive, with its attributes. There is at least one.
#[derive(Clone, Copy)]
pub struct Item<'a>(pub &'a [Token<'a>]);

/// The items of a text, in order.
pub fn split<'a>(tokens: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let mut depth = 0isize;
    let is_last = |&(_, word): &Token| {
        depth += isize::from(word == "{") - isize::from(word == "}");
        depth == 0 && matches!(word, ";" | "}")
    };
    tokens.split_inclusive(is_last).map(Item).collect()
}

/// Where a token lies in its text.
pub fn span((offset, word): Token) -> Range<usize> {
    offset..offset + word.len()
}

impl<'a> Item<'a> {
    /// Its tokens without their offsets.
    pub fn words(self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|token| token.1)
    }

    /// Where it lies in its text.
    pub fn span(self) -> Range<usize> {
        self.0[0].0..span(self.0[self.0.len() - 1]).end
    }

    /// Such as `fn`, `var` or `enable`.
    pub fn keyword(self) -> &'a str {
        self.0[self.keyword_place()].1
    }

    /// Its tokens from the keyword on.
    pub fn declaration(self) -> &'a [Token<'a>] {
        &self.0[self.keyword_place()..]
    }

    /// The address space of a variable that names one.
    pub fn space(self) -> Option<Token<'a>> {
        let [(_, "var"), (_, "<"), space, ..] = *self.declaration() else { return None };
        Some(space)
    }

    /// The name that it declares, or else an empty token.
    pub fn name(self) -> Token<'a> {
        let rest = self.declaration();
        let name = match rest {
            [(_, "var"), (_, "<"), ..] => rest.iter().skip_while(|token| token.1 != ">").nth(1),
            [(_, "var" | "fn" | "const" | "override" | "struct" | "alias"), ..] => rest.get(1),
            _ => None,
        };
        name.copied().unwrap_or((rest[0].0, ""))
    }

    /// What lies between the name and the closing `;`.
    pub fn after_name(self) -> Range<usize> {
        span(self.name()).end..self.0[self.0.len() - 1].0
    }

    /// The type of a variable with no initial value, on one line.
    pub fn type_text(self) -> String {
        let tokens = self.0.iter().filter(|token| self.after_name().contains(&token.0));
        tokens.skip(1).map(|token| token.1).collect()
    }

    /// What lies before the keyword.
    pub fn attributes(self) -> Range<usize> {
        self.0[0].0..self.0[self.keyword_place()].0
    }

    /// The text of an attribute such as `@binding(2)`.
    pub fn attribute(self, name: &str) -> Option<Range<usize>> {
        let mut each = self.0[..self.keyword_place()].chunk_by(|_, next| next.1 != "@");
        each.find(|tokens| tokens.get(1).is_some_and(|x| x.1 == name)).map(|x| Item(x).span())
    }

    /// The offset just after the first `mark` that follows its keyword.
    pub fn after(self, mark: &str) -> Option<usize> {
        self.declaration().iter().find(|token| token.1 == mark).map(|&token| span(token).end)
    }

    /// The text from its `=` up to its `;`, which is empty if it has no value.
    pub fn value(self) -> Range<usize> {
        let end = self.0[self.0.len() - 1].0;
        self.after("=").map_or(end, |after| after - 1)..end
    }

    /// No attribute holds one of these words.
    fn keyword_place(self) -> usize {
        self.words().position(|word| matches!(word, "fn" | "var" | "override")).unwrap_or(0)
    }
}

/// Replacements in a text. Of two that overlap, the one that starts first is made.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// An empty range inserts. `with` must have no line break.
    pub fn replace(&mut self, range: Range<usize>, with: String) {
        self.0.push((range, with));
    }

    /// Later lines keep their numbers, and their columns too unless a replacement is longer.
    pub fn applied_to(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, !range.is_empty()));
        let (mut text, mut done) = (String::new(), 0);
        for (range, with) in self.0 {
            if range.start >= done {
                let old = &source[range.clone()];
                let last_line = old.rsplit('\n').next().unwrap_or(old).chars().count();
                let breaks = old.matches('\n').count();
                let covered = if breaks == 0 { with.chars().count() } else { 0 };
                let padding = " ".repeat(last_line.saturating_sub(covered));
                text.extend([&source[done..range.start], &with, &"\n".repeat(breaks), &padding]);
                done = range.end;
            }
        }
        text + &source[done..]
    }
}
