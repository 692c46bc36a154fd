//! The shaders to rank: each file, entry point and combination of swept values.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::data::Files;
use crate::description::{self, Command, Description, Pass, Statement};
use crate::launch::Access;
use crate::layout::{self, Buffer};
use crate::options::{Options, Setting, Setup, last};
use crate::pipeline::{Call, Pipeline, Sources, at};
use crate::scope::Scope;
use crate::source::Source;

const MAX_VARIANTS: usize = 1024;

/// One entry point or pipeline, with values for its constants.
pub struct Variant {
    /// The file, and any entry point that was chosen. Variants that share them share their bugs.
    pub program: String,
    pub pipeline: Pipeline,
    /// The name that each buffer has in the first shader, by which the variants share data.
    pub roles: Vec<String>,
    pub setup: Setup,
}

/// Every variant's name, with the reason if it cannot be made.
pub type Variants = Vec<(String, Result<Variant>)>;

pub fn all(paths: &[PathBuf], args: &Options, files: &dyn Files) -> Result<Variants> {
    let count = args.sweep.iter().map(|sweep| values(sweep).count());
    ensure!(
        count.fold(paths.len(), usize::saturating_mul) <= MAX_VARIANTS,
        "the files and sweeps make more than {MAX_VARIANTS} variants; try fewer values"
    );
    for (index, sweep @ Setting { name, .. }) in args.sweep.iter().enumerate() {
        ensure!(values(sweep).next().is_some(), "--sweep {name} has no values");
        let is_repeat = last(&args.sweep[..index], &[name]).is_some();
        ensure!(!is_repeat, "--sweep names `{name}` twice; list all its values in one");
    }
    let mut variants = Variants::new();
    let mut unknown: Vec<&Setting> = args.setup.set.iter().chain(&args.sweep).collect();
    for path in paths {
        let text = read_text(path, files)?;
        let added = read(path, &text, args, files)
            .and_then(|(own, sources)| add(&mut variants, &mut unknown, path, own, &sources, args));
        added.with_context(|| path.display().to_string())?;
    }
    if let Some(Setting { name, .. }) = unknown.first() {
        bail!("no shader has an override, a constant or a field called `{name}`");
    }
    let mut made = variants.iter_mut().filter_map(|(_, variant)| variant.as_mut().ok());
    let Some(first) = made.next() else { return Ok(variants) };
    made.for_each(|variant| variant.take_roles(first));
    let made = variants.iter().filter_map(|(_, variant)| variant.as_ref().ok());
    let stages = made.flat_map(|variant| &variant.pipeline.stages);
    if let Some(entry) = args.setup.entry.iter().find(|x| stages.clone().all(|y| y.entry != **x)) {
        bail!("no shader that can run has an entry point `{entry}`");
    }
    Ok(variants)
}

fn values(sweep: &Setting) -> impl Iterator<Item = &str> {
    sweep.value.split(',').map(str::trim).filter(|value| !value.is_empty())
}

/// With `\n` at the end of each line.
fn read_text(path: &Path, files: &dyn Files) -> Result<String> {
    Ok(files.text(path)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A file's description, and the shaders that it runs.
fn read(
    path: &Path,
    text: &str,
    args: &Options,
    files: &dyn Files,
) -> Result<(Description, Sources)> {
    let mut sources = Sources::new();
    let stands_alone = description::stands_alone(path, text);
    let own =
        if stands_alone { Description::in_file(text) } else { Description::in_comments(text) }?;
    let settings: Vec<_> = own.setup.set.iter().chain(&args.setup.set).chain(&args.sweep).collect();
    if !stands_alone {
        sources.insert(None, Source::new(text, &settings)?);
    }
    for (line, Pass { file, .. }) in own.passes() {
        if let Some(name) = file.as_ref().filter(|_| !sources.contains_key(file)) {
            let text = at(line, read_text(&path.with_file_name(name), files))?;
            sources.insert(
                file.clone(),
                at(line, Source::new(&text, &settings).with_context(|| name.clone()))?,
            );
        }
    }
    check_names(&own, &sources)?;
    Ok((own, sources))
}

/// Refuses a name in a description that stands for nothing, and so is misspelt.
fn check_names(own: &Description, sources: &Sources) -> Result<()> {
    let passes = own.passes();
    let is_bound = |name| passes.iter().flat_map(|x| &x.1.options.bind).any(|x| x.value == name);
    let has = |source: &Source, name: &str| name.split('.').all(|word| source.has_word(word));
    let set = own.setup.set.iter().map(|setting| setting.name.as_str());
    for name in set.chain(own.setup.bindings().map(|(_, name)| name).filter(|x| !x.is_empty())) {
        let is_known =
            sources.values().any(|x| has(x, name)) || own.mentions(name) || is_bound(name);
        let place = if sources.contains_key(&None) { "its `situ bench:` comment" } else { "it" };
        ensure!(is_known, "{place} names `{name}`, which no shader declares; check its spelling");
    }
    for (line, Pass { file, options, .. }) in &passes {
        for Setting { name, .. } in &options.set {
            ensure!(
                has(&sources[file], name) || own.mentions(name),
                "line {line}: --set names `{name}`, which the shader does not declare; check its \
                 spelling"
            );
        }
    }
    Ok(())
}

/// Adds a file's variants, and takes the settings that it knows out of `unknown`.
fn add(
    variants: &mut Variants,
    unknown: &mut Vec<&Setting>,
    path: &Path,
    mut own: Description,
    sources: &Sources,
    args: &Options,
) -> Result<()> {
    own.setup = own.setup.under(&args.setup);
    let is_pipeline = !own.statements.is_empty() && args.setup.entry.is_empty();
    let mut programs = Vec::new();
    match sources.get(&None).filter(|_| !is_pipeline) {
        None => programs.push((path.display().to_string(), None)),
        Some(source) => {
            let way_out = "choose among its entry points with --entry, or run them in turn with \
                           comments such as `// situ bench: pass ENTRY`";
            for entry in source.entry_points(&own.setup.entry, way_out)? {
                let has_others = source.module.entry_points.len() > 1;
                let suffix = if has_others { format!(":{entry}") } else { String::new() };
                let command = Command::Pass(Pass { entry: Some(entry), ..Pass::default() });
                programs.push((
                    format!("{}{suffix}", path.display()),
                    Some(Statement { line: 0, command }),
                ));
            }
        }
    }

    let mut buffers = Vec::new();
    for source in sources.values() {
        // An entry point that cannot be run says so when it is chosen.
        let entries = 0..source.module.entry_points.len();
        buffers.extend(entries.flat_map(|entry| layout::buffers(source, entry)).flatten());
    }
    let knows = |Setting { name, .. }: &Setting| {
        let mut fields = buffers.iter().flat_map(|buffer| &buffer.fields);
        sources.values().any(|source| source.has_constant(name))
            || fields.any(|field| field.names().contains(&&**name))
            || own.mentions(name)
    };
    unknown.retain(|setting| !knows(setting));

    for (program, only) in &programs {
        let statements = only.as_ref().map_or(&own.statements[..], std::slice::from_ref);
        let mut combinations = vec![(program.clone(), own.setup.clone())];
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
                let made = Pipeline::new(statements, sources, &setup).map(|pipeline| {
                    let roles = pipeline.buffers.iter().map(|x| x.name.clone()).collect();
                    Variant { program: program.clone(), pipeline, roles, setup }
                });
                variants.push((name, made));
            }
        }
    }
    Ok(())
}

impl Variant {
    /// Its inputs and results whose names `first` lacks stand for those of its own that are left, in
    /// order: buffers for buffers, and textures for textures.
    fn take_roles(&mut self, first: &Variant) {
        let own = self.roles.clone();
        for is_texture in [false, true] {
            let has_role = |x: &Buffer| {
                x.access != Access::Uniform && !x.is_private() && x.texture.is_some() == is_texture
            };
            let names = first.pipeline.buffers.iter().filter(|x| has_role(x)).map(|x| &x.name);
            let mut vacant = names.filter(|name| !own.contains(name));
            for (buffer, role) in self.pipeline.buffers.iter().zip(&mut self.roles) {
                if has_role(buffer) && !first.roles.contains(role) {
                    vacant.next().inspect(|name| role.clone_from(name));
                }
            }
        }
    }

    /// Each buffer with its role.
    pub fn cast(&self) -> impl Iterator<Item = (&str, &Buffer)> {
        self.roles.iter().map(String::as_str).zip(&self.pipeline.buffers)
    }

    /// The roles of its results.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        self.cast().filter(|(_, buffer)| buffer.is_result).map(|(role, _)| role)
    }

    /// The buffer that has this name of its own, with its role.
    pub fn find(&self, name: &str) -> Option<(&str, &Buffer)> {
        self.cast().find(|(_, buffer)| buffer.name == name)
    }

    /// What names mean outside the passes.
    pub fn scope(&self) -> Scope<'_> {
        let Pipeline { stages, buffers, shared_sources, .. } = &self.pipeline;
        let sources = shared_sources.iter().chain(stages.iter().map(|stage| &stage.source));
        Scope {
            settings: self.setup.set.iter().collect(),
            sources: sources.map(|source| &**source).collect(),
            buffers: buffers.iter().map(|buffer| (&*buffer.name, buffer)).collect(),
        }
    }

    /// What names mean in one turn of a pass.
    pub fn scope_of<'a>(&'a self, call: &'a Call) -> Scope<'a> {
        let (mut scope, stage) = (self.scope(), &self.pipeline.stages[call.stage]);
        scope
            .settings
            .extend(call.counters.iter().chain(&self.pipeline.passes[call.pass].options.set));
        scope.sources.insert(0, &stage.source);
        let bound = stage.buffers.iter().zip(&call.bound).map(|(variable, &index)| {
            let is_own = self.is_parameter(variable, index);
            (&*variable.name, if is_own { variable } else { &self.pipeline.buffers[index] })
        });
        scope.buffers.splice(0..0, bound);
        scope
    }

    /// Whether a variable that is bound to this buffer gets values of its own in each pass.
    pub fn is_parameter(&self, variable: &Buffer, index: usize) -> bool {
        !self.pipeline.buffers[index].is_writable
            && (variable.access == Access::Uniform || variable.array.is_none())
    }
}
