//! Bounds on a user's WGSL. Compilers follow each chain in it by recursion, so a long one would
//! overflow their stack, which no error handling survives.

use situ_core::wgsl::{is_in_word, tokens};

const MAX_MARKS: usize = 4096;
const MAX_NESTING: usize = 256;
const MAX_STATEMENTS: usize = 16_384;
const MAX_DECLARATIONS: usize = 1024;

/// The inside of a pair of `()` or `[]`, or a statement outside any.
#[derive(Default)]
struct Brackets {
    /// The marks since the last comma.
    marks: usize,
    /// The depth of the deepest brackets among them.
    inner: usize,
    /// The depth of the deepest item before that comma.
    earlier: usize,
    /// How many `<` may be open. A comma within a type's does not end the expression.
    angles: usize,
}

impl Brackets {
    /// No less than the height of its syntax tree.
    fn depth(&self) -> usize {
        self.earlier.max(self.marks + self.inner)
    }
}

/// The offset at which `source` first passes a limit, and what to tell its author.
pub fn excess(source: &str) -> Option<(usize, String)> {
    let (mut brackets, mut outer) = (Brackets::default(), Vec::new());
    // The nesting of each open block, and of the block that was closed last.
    let (mut blocks, mut closed, mut after_else) = (Vec::new(), 0, false);
    let (mut statements, mut declarations) = (0, 0);
    for (offset, word) in tokens(source) {
        match word {
            "(" | "[" => {
                brackets.marks += 1;
                outer.push(std::mem::take(&mut brackets));
            }
            ")" | "]" => {
                let depth = brackets.depth();
                brackets = outer.pop().unwrap_or_default();
                brackets.inner = brackets.inner.max(depth);
            }
            "," if brackets.angles == 0 => {
                brackets = Brackets { earlier: brackets.depth(), ..Brackets::default() };
            }
            ";" => (brackets, statements) = (Brackets::default(), statements + 1),
            "{" => {
                // Compilers put each `else` within the branch before it.
                let around = if after_else { closed } else { *blocks.last().unwrap_or(&0) };
                blocks.push(around + 1);
                (brackets, after_else) = (Brackets::default(), false);
            }
            "}" => (brackets, closed) = (Brackets::default(), blocks.pop().unwrap_or(0)),
            "else" => after_else = true,
            "fn" | "struct" | "alias" => declarations += 1,
            _ if word.starts_with(is_in_word) => {}
            _ => {
                let is_shift =
                    source[offset..].starts_with("<<") || source[..offset].ends_with('<');
                brackets.marks += 1;
                brackets.angles += usize::from(word == "<" && !is_shift);
                brackets.angles = brackets.angles.saturating_sub(usize::from(word == ">"));
            }
        }
        let complaint = if brackets.depth() + outer.len() > MAX_MARKS {
            format!(
                "an expression has over {MAX_MARKS} operators, dots and brackets; split it with \
                 `let`, or use a loop"
            )
        } else if blocks.last() > Some(&MAX_NESTING) {
            format!(
                "blocks nest over {MAX_NESTING} deep, where each `else` is one deeper; use \
                 `switch`, or move some to a function"
            )
        } else if statements > MAX_STATEMENTS {
            format!("it has over {MAX_STATEMENTS} statements; use loops")
        } else if declarations > MAX_DECLARATIONS {
            format!("it has over {MAX_DECLARATIONS} functions, structs and aliases; merge some")
        } else {
            continue;
        };
        return Some((offset, complaint));
    }
    None
}
