//! How to run a shader, or a pipeline of several passes, as its comments or a small file say.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use situ_core::wgsl::is_in_word;

use crate::options::{self, Setting, Setup, named};

const MAX_NESTING: usize = 16;
const KEYWORDS: [&str; 5] = ["pass", "repeat", "for", "swap", "clear"];

#[derive(Default)]
pub struct Description {
    pub setup: Setup,
    /// There are none for a shader that runs once.
    pub statements: Vec<Statement>,
}

pub struct Statement {
    /// It is 0 for the one pass of a shader that describes none.
    pub line: usize,
    pub command: Command,
}

pub enum Command {
    Pass(Pass),
    Loop(Loop),
    Swap([String; 2]),
    Clear(String),
}

#[derive(Default)]
pub struct Pass {
    /// Relative to the description. `None` is the shader that holds the description.
    pub file: Option<String>,
    pub entry: Option<String>,
    pub options: PassOptions,
}

#[derive(clap::Args, Clone, Default)]
pub struct PassOptions {
    #[arg(long, value_name = "X[,Y[,Z]]")]
    pub threads: Option<String>,
    #[arg(long, value_name = "X[,Y[,Z]]", conflicts_with = "threads")]
    pub groups: Option<String>,
    #[arg(long, value_name = "BUFFER[,BYTES]", conflicts_with_all = ["threads", "groups"])]
    pub indirect: Option<String>,
    #[arg(long, value_name = "NAME=VALUE", value_parser = named)]
    pub set: Vec<Setting>,
    #[arg(long, value_name = "VARIABLE=NAME", value_parser = named)]
    pub bind: Vec<Setting>,
}

pub struct Loop {
    pub counter: Option<String>,
    /// The first value, the last, and the step.
    pub range: [String; 3],
    pub body: Vec<Statement>,
}

/// Whether a file holds only a description, and no WGSL.
pub fn stands_alone(path: &Path, text: &str) -> bool {
    let first = text.lines().map(bare).find(|line| !line.is_empty()).unwrap_or_default();
    let opens = |word: &&str| first.split(' ').next() == Some(word);
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("passes"))
        || first.starts_with("--")
        || KEYWORDS.iter().any(opens)
}

/// A line without its comment, and with single spaces.
fn bare(line: &str) -> String {
    let end = ["#", "//"].iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len());
    line[..end].split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_name(word: &str) -> bool {
    word.chars().all(is_in_word) && word.starts_with(|c: char| !c.is_ascii_digit())
}

impl Description {
    /// Reads a file that holds nothing else.
    pub fn in_file(text: &str) -> Result<Description> {
        let description = Reader::read(text.lines().map(bare), "")?;
        let passes = description.passes();
        let (line, first) = passes.first().context("it has no pass; add `pass FILE.wgsl`")?;
        ensure!(first.file.is_some(), "line {line}: name the shader, as in `pass FILE.wgsl:ENTRY`");
        Ok(description)
    }

    /// Reads the comments of a shader that open with `situ bench:`.
    pub fn in_comments(wgsl: &str) -> Result<Description> {
        let own_part = |line: &str| {
            let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
            let comment = line.strip_prefix("//")?.trim_start_matches('/').trim_start();
            comment.strip_prefix("situ bench:").map(bare)
        };
        let lines = wgsl.lines().map(|line| own_part(line).unwrap_or_default());
        Reader::read(lines, "in its `situ bench:` comment, ")
    }

    /// Each pass, with its line.
    pub fn passes(&self) -> Vec<(usize, &Pass)> {
        let passes = flatten(&self.statements).into_iter().filter_map(|x| match &x.command {
            Command::Pass(pass) => Some((x.line, pass)),
            _ => None,
        });
        passes.collect()
    }

    /// Whether any of its arithmetic has this name in it.
    pub fn mentions(&self, name: &str) -> bool {
        let mut formulas: Vec<&String> = self.setup.formulas().collect();
        for Statement { command, .. } in flatten(&self.statements) {
            match command {
                Command::Pass(Pass { options, .. }) => {
                    let grids = [&options.threads, &options.groups, &options.indirect];
                    formulas.extend(grids.into_iter().flatten());
                    formulas.extend(options.set.iter().map(|setting| &setting.value));
                }
                Command::Loop(Loop { range, .. }) => formulas.extend(range),
                _ => {}
            }
        }
        formulas.iter().any(|text| text.split(|c| !is_in_word(c) && c != '.').any(|x| x == name))
    }
}

fn flatten(statements: &[Statement]) -> Vec<&Statement> {
    let mut all = Vec::new();
    for statement in statements {
        all.push(statement);
        if let Command::Loop(Loop { body, .. }) = &statement.command {
            all.extend(flatten(body));
        }
    }
    all
}

#[derive(Default)]
struct Reader {
    description: Description,
    /// The loops that have not ended, with their lines.
    open: Vec<(usize, Loop)>,
    /// That of the last pass, which the next has too unless it names one.
    file: Option<String>,
}

impl Reader {
    fn read(lines: impl Iterator<Item = String>, within: &str) -> Result<Description> {
        let mut reader = Reader::default();
        for (line, text) in (1..).zip(lines).filter(|(_, text)| !text.is_empty()) {
            if let Err(error) = reader.add(line, &text) {
                bail!("line {line}: {within}{error:#}");
            }
        }
        if let Some((line, _)) = reader.open.pop() {
            bail!("line {line}: {within}this loop is not closed; add `end` after its last pass");
        }
        Ok(reader.description)
    }

    fn add(&mut self, mut line: usize, text: &str) -> Result<()> {
        let (keyword, rest) = text.split_once(' ').unwrap_or((text, ""));
        let names: Vec<&str> = rest.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let command = match (keyword, &names[..]) {
            _ if text.starts_with("--") => {
                let setup = &mut self.description.setup;
                *setup = std::mem::take(setup).and(options::parse(text)?);
                return Ok(());
            }
            ("pass", _) => Command::Pass(self.pass(rest)?),
            ("repeat", []) => bail!("write `repeat COUNT`"),
            ("repeat", _) => return self.open(line, None, ["1", rest, "1"]),
            ("for", _) => {
                let (counter, range) = range(rest).context(
                    "write `for NAME from FIRST to LAST`, and `by STEP` for a step other than 1",
                )?;
                return self.open(line, Some(counter), range);
            }
            ("end", []) => {
                let ended;
                (line, ended) =
                    self.open.pop().context("`end` has no `repeat` or `for`; remove it")?;
                Command::Loop(ended)
            }
            ("swap", &[a, b]) if a != b => Command::Swap([a, b].map(String::from)),
            ("swap", _) => bail!("write `swap A B`, with the names of two buffers or textures"),
            ("clear", &[name]) => Command::Clear(name.into()),
            ("clear", _) => bail!("write `clear NAME`, with the name of one buffer"),
            _ => bail!(
                "cannot read `{}`; a line opens with {} or an --option, or is `end`",
                keyword.chars().take(40).collect::<String>(),
                KEYWORDS.join(", ")
            ),
        };
        let body = self.open.last_mut().map(|(_, open)| &mut open.body);
        body.unwrap_or(&mut self.description.statements).push(Statement { line, command });
        Ok(())
    }

    fn open(&mut self, line: usize, counter: Option<&str>, range: [&str; 3]) -> Result<()> {
        ensure!(self.open.len() < MAX_NESTING, "loops nest over {MAX_NESTING} deep; merge some");
        let (counter, range) = (counter.map(String::from), range.map(String::from));
        self.open.push((line, Loop { counter, range, body: Vec::new() }));
        Ok(())
    }

    fn pass(&mut self, text: &str) -> Result<Pass> {
        let text = format!(" {text}");
        let (target, options) = text.split_at(text.find(" --").unwrap_or(text.len()));
        let target = target.trim().replace(['"', '\''], "");
        let (file, entry) = match target.rsplit_once(':') {
            Some((file, entry)) if is_name(entry.trim()) => (Some(file.trim()), Some(entry.trim())),
            _ if target.to_ascii_lowercase().ends_with(".wgsl") => (Some(&*target), None),
            _ if is_name(&target) => (None, Some(&*target)),
            _ => bail!("write `pass ENTRY` or `pass FILE.wgsl[:ENTRY]`, and then its --options"),
        };
        // A description that was written on Windows runs anywhere.
        self.file = file.map(|file| file.replace('\\', "/")).or(self.file.take());
        let (file, entry) = (self.file.clone(), entry.map(String::from));
        Ok(Pass { file, entry, options: options::parse(options)? })
    }
}

/// Reads `NAME from FIRST to LAST [by STEP]`.
fn range(text: &str) -> Option<(&str, [&str; 3])> {
    let (counter, rest) = text.split_once(" from ").filter(|(counter, _)| is_name(counter))?;
    let (first, rest) = rest.split_once(" to ")?;
    let (last, step) = rest.split_once(" by ").unwrap_or((rest, "1"));
    Some((counter, [first, last, step]))
}
