//! Sizes as users write them: `N * N / 4`, `1 << 20`, `2e9`.

use anyhow::{Context, Result, bail, ensure};
use situ_core::wgsl::is_in_word;

/// Deeper brackets are refused, so that no text can overflow the stack.
const MAX_DEPTH: usize = 32;

/// The operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

/// Gives a name's value.
pub type Names<'a> = &'a dyn Fn(&str) -> Result<f64>;

/// The value of `text`. Division is exact, not WGSL's for integers.
pub fn evaluate(text: &str, names: Names) -> Result<f64> {
    let mut parser = Parser { rest: text, names, depth: 0 };
    let value = parser.level(0)?;
    ensure!(
        parser.rest.trim().is_empty(),
        "cannot read {:?}; use + - * / % << >> ( )",
        parser.rest
    );
    ensure!(value.is_finite(), "it is not a finite number");
    Ok(value)
}

/// The value of `text` as a count of things, rounded up.
pub fn count(text: &str, names: Names) -> Result<usize> {
    let value = evaluate(text, names)?.ceil();
    ensure!((1.0..=u32::MAX.into()).contains(&value), "it is {value}, not from 1 to 2^32 - 1");
    Ok(value as usize)
}

/// The parts of `text` between the commas that no bracket holds.
pub fn list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    parts.collect()
}

/// A number as Rust, Python or WGSL would write it.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim().replace('_', "");
    match text.strip_prefix("0x") {
        Some(digits) => {
            u64::from_str_radix(digits.trim_end_matches(['u', 'i']), 16).ok().map(|x| x as f64)
        }
        None => text.strip_suffix(['u', 'i', 'f', 'h']).unwrap_or(&text).parse().ok(),
    }
}

struct Parser<'a> {
    rest: &'a str,
    names: Names<'a>,
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, mark: &str) -> bool {
        self.rest.trim_start().strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    fn level(&mut self, level: usize) -> Result<f64> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut value = self.level(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.take(operator)) {
            let right = self.level(level + 1)?;
            value = match operator {
                "<<" => value * right.exp2(),
                ">>" => (value / right.exp2()).floor(),
                "+" => value + right,
                "-" => value - right,
                "*" => value * right,
                "%" => value % right,
                _ => value / right,
            };
        }
        Ok(value)
    }

    fn operand(&mut self) -> Result<f64> {
        let sign = if self.take("-") { -1.0 } else { 1.0 };
        if self.take("(") {
            let [value] = self.bracket()?[..] else { bail!("a bracket holds a list") };
            return Ok(sign * value);
        }
        let text = self.rest.trim_start();
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let ends = |&(at, c): &(usize, char)| {
            let is_exponent = is_number && "+-".contains(c) && text[..at].ends_with(['e', 'E']);
            !is_in_word(c) && c != '.' && !is_exponent
        };
        let word;
        (word, self.rest) =
            text.split_at(text.char_indices().find(ends).map_or(text.len(), |x| x.0));
        let value = match word {
            "" => bail!("a number or a name is missing before {:?}", self.rest),
            _ if is_number => number(word)
                .with_context(|| format!("{word} is not a number; to multiply, use *"))?,
            _ if self.take("(") => match (word, &self.bracket()?[..]) {
                ("log2", [x]) => x.log2(),
                ("ceil", [x]) => x.ceil(),
                ("floor", [x]) => x.floor(),
                ("min", &[a, b]) => a.min(b),
                ("max", &[a, b]) => a.max(b),
                _ => bail!("the functions are log2(x), ceil(x), floor(x), min(a, b) and max(a, b)"),
            },
            _ => (self.names)(word)?,
        };
        Ok(sign * value)
    }

    /// The values up to the end of the bracket that was just opened.
    fn bracket(&mut self) -> Result<Vec<f64>> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "it has more than {MAX_DEPTH} nested brackets");
        let mut values = vec![self.level(0)?];
        while self.take(",") {
            values.push(self.level(0)?);
        }
        ensure!(self.take(")"), "a bracket is not closed");
        self.depth -= 1;
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let names = |name: &str| (name == "p.n").then_some(4096.0).context("no such name");
        for (text, value) in [
            ("2 * p.n*p.n * p.n", 137438953472.0),
            ("1<<4+1", 32.0),
            ("(1_000u - 2 - 8) / 4", 247.5),
            ("-1e-3*-2", 0.002),
            ("0xffu >> 4", 15.0),
            ("max(1, log2(p.n) % 5) + ceil(0.1)", 3.0),
        ] {
            assert_eq!(evaluate(text, &names).unwrap(), value, "{text}");
        }
        assert_eq!(count("10/4", &names).unwrap(), 3);
        for text in ["", "4x4", "2^8", "(1", "1/0", "m", "1,000", "0", "1e10", &"(".repeat(99_999)]
        {
            assert!(count(text, &names).is_err(), "{text}");
        }
    }
}
