//! The shaders to rank: each file, entry point and combination of swept values.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::analysis::uniformity;
use super::analysis::usage::{self, Usage};
use super::arithmetic;
use super::layout::{self, Buffer};
use super::options::{Args, Setting, Setup, last};
use super::source::{self, Source};

const MAX_VARIANTS: usize = 1024;

/// One entry point of one file, with values for its constants.
pub struct Variant {
    /// The file and the entry point. Variants that share them share their bugs.
    pub program: String,
    pub entry: String,
    pub source: Source,
    pub workgroup: [u32; 3],
    pub buffers: Vec<Buffer>,
    /// The name that each buffer has in the first shader, by which the variants share data.
    pub roles: Vec<String>,
    /// What it takes the numbers of buffers for, by their own names.
    pub usages: Vec<(String, Usage)>,
    pub setup: Setup,
}

/// Every variant's name, with the reason if it cannot be made.
pub type Variants = Vec<(String, Result<Variant>)>;

pub fn all(files: &[PathBuf], args: &Args) -> Result<Variants> {
    let count = args.sweep.iter().map(|sweep| values(sweep).count());
    ensure!(
        count.fold(files.len(), usize::saturating_mul) <= MAX_VARIANTS,
        "the files and sweeps make more than {MAX_VARIANTS} variants; try fewer values"
    );
    for (index, sweep @ Setting { name, .. }) in args.sweep.iter().enumerate() {
        ensure!(values(sweep).next().is_some(), "--sweep {name} has no values");
        let is_repeat = last(&args.sweep[..index], &[name]).is_some();
        ensure!(!is_repeat, "--sweep names `{name}` twice; list all its values in one");
    }
    let mut variants = Variants::new();
    let mut unknown: Vec<&Setting> = args.setup.set.iter().chain(&args.sweep).collect();
    let mut seen = BTreeSet::new();
    // A file that is named twice must not confirm itself.
    for file in files.iter().filter(|&x| seen.insert(x.canonicalize().unwrap_or(x.clone()))) {
        let text = source::read(file)?;
        let added = add(&mut variants, &mut unknown, file, text, args);
        added.with_context(|| file.display().to_string())?;
    }
    if let Some(Setting { name, .. }) = unknown.first() {
        bail!("no shader has an override, a constant or a field called `{name}`");
    }
    let mut made = variants.iter_mut().filter_map(|(_, variant)| variant.as_mut().ok());
    let Some(first) = made.next() else { return Ok(variants) };
    let mut entries = vec![first.entry.clone()];
    for variant in made {
        variant.take_roles(first);
        entries.push(variant.entry.clone());
    }
    if let Some(entry) = args.setup.entry.iter().find(|entry| !entries.contains(entry)) {
        bail!("no shader that can run has an entry point `{entry}`");
    }
    Ok(variants)
}

fn values(sweep: &Setting) -> impl Iterator<Item = &str> {
    sweep.value.split(',').map(str::trim).filter(|value| !value.is_empty())
}

/// Adds a file's variants, and takes the settings that it knows out of `unknown`.
fn add(
    variants: &mut Variants,
    unknown: &mut Vec<&Setting>,
    file: &Path,
    text: String,
    args: &Args,
) -> Result<()> {
    let own = Setup::in_comments(&text)?;
    let original = Source::new(text)?;
    for Setting { name, .. } in own.set.iter().chain(&own.length) {
        let is_known = name.is_empty() || name.split('.').all(|word| original.has_word(word));
        ensure!(is_known, "its `situ bench:` comment names `{name}`, which it does not declare");
    }
    let setup = own.under(&args.setup);
    for entry in original.entry_points(&setup.entry)? {
        let mut program = file.display().to_string();
        if original.module.entry_points.len() > 1 {
            program += &format!(":{entry}");
        }
        let buffers = layout::buffers(&original, position(&original, &entry))?;
        let knows = |Setting { name, .. }: &Setting| {
            let mut fields = buffers.iter().flat_map(|buffer| &buffer.fields);
            original.has_constant(name) || fields.any(|field| field.names().contains(&&**name))
        };
        unknown.retain(|setting| !knows(setting));

        let mut combinations = vec![(program.clone(), setup.clone())];
        for sweep in args.sweep.iter().filter(|sweep| knows(sweep)) {
            let extend = |(name, setup): &(String, Setup), value: &str| {
                let mut setup = setup.clone();
                setup.set.push(Setting { name: sweep.name.clone(), value: value.into() });
                (format!("{name} {}={value}", sweep.name), setup)
            };
            let each = combinations.iter().flat_map(|x| values(sweep).map(move |y| extend(x, y)));
            combinations = each.collect();
        }
        for (name, setup) in combinations {
            if variants.iter().all(|(known, _)| *known != name) {
                variants.push((name, Variant::new(&original, &program, &entry, setup)));
            }
        }
    }
    Ok(())
}

fn position(source: &Source, entry: &str) -> usize {
    let mut entries = source.module.entry_points.iter();
    entries.position(|known| known.name == entry).expect("the name came from this shader")
}

impl Variant {
    fn new(original: &Source, program: &str, entry: &str, setup: Setup) -> Result<Variant> {
        let source = original.with(&setup.set)?;
        let index = position(&source, entry);
        let (workgroup, buffers) =
            (source.module.entry_points[index].workgroup_size, layout::buffers(&source, index)?);
        ensure!(
            buffers.iter().any(|buffer| buffer.is_written),
            "`{entry}` writes to no var<storage, read_write>, so it has no result"
        );
        uniformity::check(&source, index)?;
        let usages = usage::all(&source, index);
        let roles = buffers.iter().map(|buffer| buffer.name.clone()).collect();
        let (program, entry) = (program.into(), entry.into());
        Ok(Variant { program, entry, source, workgroup, buffers, roles, usages, setup })
    }

    /// Storage buffers whose names `first` lacks stand for those of its own that are left, in order.
    fn take_roles(&mut self, first: &Variant) {
        let own = self.roles.clone();
        let storage = first.buffers.iter().filter(|buffer| !buffer.is_uniform);
        let mut vacant = storage.map(|buffer| &buffer.name).filter(|name| !own.contains(name));
        for (buffer, role) in self.buffers.iter().zip(&mut self.roles) {
            if !buffer.is_uniform && !first.roles.contains(role) {
                vacant.next().inspect(|name| role.clone_from(name));
            }
        }
    }

    /// Each buffer with its role.
    pub fn cast(&self) -> impl Iterator<Item = (&str, &Buffer)> {
        self.roles.iter().map(String::as_str).zip(&self.buffers)
    }

    /// What a name means in a size: the shader's constant, or what a field was set to.
    pub fn value(&self, name: &str) -> Result<f64> {
        if self.source.has_constant(name) {
            return self.source.constant(name);
        }
        let mut fields = self.buffers.iter().flat_map(|buffer| &buffer.fields);
        let field = fields.find(|field| field.names().contains(&name));
        let names = field.map_or([name; 3], |field| field.names());
        match last(&self.setup.set, &names) {
            Some(text) => {
                arithmetic::evaluate(text, &|x| self.source.plain_value(x, &self.setup.set))
            }
            None => self.source.constant(name),
        }
    }
}
