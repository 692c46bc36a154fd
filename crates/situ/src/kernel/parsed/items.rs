//! The declarations at the top level of a text, and changes to it that keep its lines.

use std::ops::Range;

type Token<'a> = (usize, &'a str);

/// The tokens of one declaration or directive, with its attributes. There is at least one.
#[derive(Clone, Copy)]
pub struct Item<'a>(pub &'a [Token<'a>]);

pub fn split<'a>(tokens: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let mut depth = 0isize;
    let is_last = |&(_, word): &Token| {
        depth += isize::from(word == "{") - isize::from(word == "}");
        depth == 0 && matches!(word, ";" | "}")
    };
    tokens.split_inclusive(is_last).map(Item).collect()
}

pub fn span((offset, word): Token) -> Range<usize> {
    offset..offset + word.len()
}

impl<'a> Item<'a> {
    pub fn words(self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|token| token.1)
    }

    pub fn span(self) -> Range<usize> {
        self.0[0].0..span(self.0[self.0.len() - 1]).end
    }

    /// Such as `fn`, `var` or `enable`.
    pub fn keyword(self) -> &'a str {
        self.0[self.keyword_place()].1
    }

    /// The name that it declares, or else an empty token.
    pub fn name(self) -> Token<'a> {
        let rest = &self.0[self.keyword_place()..];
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

    /// No attribute holds one of these words.
    fn keyword_place(self) -> usize {
        self.words().position(|word| matches!(word, "fn" | "var" | "override")).unwrap_or(0)
    }
}

/// Replacements in a text. Of two that overlap, the one that starts first is made.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, with: String) {
        self.0.push((range, with));
    }

    /// Later lines keep their numbers, and their columns too unless a replacement is longer.
    pub fn applied_to(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| range.start);
        let (mut text, mut done) = (String::new(), 0);
        for (range, with) in self.0 {
            if range.start >= done {
                text.extend([&source[done..range.start], &with]);
                let mut covered = with.chars();
                let blank = |c| match (c, covered.next()) {
                    ('\n', _) => Some('\n'),
                    (_, covered) => covered.is_none().then_some(' '),
                };
                text.extend(source[range.clone()].chars().filter_map(blank));
                done = range.end;
            }
        }
        text + &source[done..]
    }
}
