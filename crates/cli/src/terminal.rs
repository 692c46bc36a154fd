//! What the command shows: safe text, tables, JSON and progress bars.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use situ_models::hub::Event;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Like `println!`, but a closed pipe is an error to return rather than a panic.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($line)*)
    }};
}
pub(crate) use say;

/// Whether a terminal would act on `c` instead of showing it.
fn is_unsafe(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text || matches!(c, '\u{2028}' | '\u{2029}')
}

/// Spells out the control characters of `text`, except those in `keep`.
pub fn escape(text: &str, keep: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !keep.contains(&c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Prints one line, such as `note: ...`, on standard error.
pub fn report(label: &str, message: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{label}: {}", escape(message, &[]));
}

/// Escapes `text` and cuts it to at most `width` columns.
pub fn excerpt(text: &str, width: usize) -> String {
    let text = escape(text, &[]);
    if text.width() <= width {
        return text;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Prints `rows` in aligned columns.
pub fn print_table(rows: &[Vec<String>]) -> Result<()> {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| escape(cell, &[])).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = widths[column].max(cell.width());
    }
    for row in &rows {
        let pad = |(cell, width): (&String, &usize)| {
            format!("{cell}{}", " ".repeat(width - cell.width() + 2))
        };
        say!("{}", row.iter().zip(&widths).map(pad).collect::<String>().trim_end())?;
    }
    Ok(())
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    // JSON itself escapes only the control characters below the space.
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_unsafe(c) {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    Ok(say!("{line}")?)
}

/// A bar that counts up to `total` items. It shows only if standard error is a terminal.
pub fn progress(label: &str, total: usize) -> ProgressBar {
    bar(label, Some(total as u64), "{pos}/{len}")
}

/// Shows downloads as they go.
pub fn download_listener() -> impl Fn(Event<'_>) {
    let shown = RefCell::new(None);
    move |event| match event {
        Event::Progress { file, bytes, total } => {
            let new =
                || bar(file, total, "{bytes}/{total_bytes} {bytes_per_sec}").with_position(bytes);
            shown.borrow_mut().get_or_insert_with(new).set_position(bytes);
        }
        Event::Retrying(why) if io::stderr().is_terminal() => report("note", why),
        Event::Waiting(file) => {
            report("note", &format!("waiting for another program to download {file}"))
        }
        _ => drop(shown.take()),
    }
}

/// Prints a model's text at once, with its lines and tabs.
pub fn stream(text: &str) -> io::Result<()> {
    write!(io::stdout(), "{}", escape(text, &['\n', '\t'])).and_then(|()| io::stdout().flush())
}

fn bar(label: &str, total: Option<u64>, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {counts} {{eta}}"))
        .expect("the template is fixed");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(escape(label, &[]));
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(escape("a\x1b[2J\u{9b}\u{202e}\n", &[]), r"a\u{1b}[2J\u{9b}\u{202e}\n");
        assert_eq!(escape("é\t\"猫\"\r\n", &['\n', '\t']), "é\t\"猫\"\\r\n");
    }

    #[test]
    fn an_excerpt_counts_columns() {
        assert_eq!(excerpt("abcde", 5), "abcde");
        assert_eq!(excerpt("abcdef", 5), "abcd…");
        assert_eq!(excerpt("猫猫猫", 5), "猫猫…");
    }
}
