//! Checkpoints in several files: shards with an index, and split GGUF.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;
use situ_core::{bail, ensure, error};

use super::content::Content;
use super::reader::kind_of;
use super::{Reader, detect, gguf, within};
use crate::Result;

impl Reader<'static> {
    fn of_one(path: &Path) -> Result<Self> {
        let (mut reader, content) = (Reader::empty(), Content::open(path)?);
        let kind = kind_of(&content)?;
        reader.add(format!("{path:?}"), content, kind).map(|_| reader)
    }

    pub(super) fn add_shards(&mut self, index_path: &Path, index: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        let Index { weight_map } = serde_json::from_slice(detect::without_bom(index))
            .map_err(|error| error!(Format, "it is JSON, but no checkpoint's index: {error}"))?;
        let mut shards: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, shard) in weight_map {
            shards.entry(shard).or_default().push(name);
        }
        for (shard, names) in &shards {
            let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            ensure!(
                Path::new(shard).components().all(is_inside),
                Format,
                "it names the shard {shard:?}, which is outside its folder"
            );
            let path = index_path.with_file_name("").join(shard);
            let mut add = || {
                let mut file = Reader::of_one(&path)?;
                // The index decides where a tensor is, should two shards hold its name.
                for name in names {
                    let Some(mut entry) = file.entries.remove(name) else {
                        bail!(Format, "it lacks {name:?}; are the files of one checkpoint?")
                    };
                    entry.file = self.files.len();
                    self.entries.insert(name.clone(), entry);
                }
                self.files.append(&mut file.files);
                Ok(())
            };
            add().map_err(|error| within(format_args!("shard {shard:?}"), error))?;
        }
        Ok(())
    }

    /// All `parts` of the GGUF file that `path` is one of. The first has the metadata.
    pub(super) fn of_parts(path: &Path, parts: u64) -> Result<Self> {
        const STRANGER: &str = "are the files of one model?";
        let mut whole = Reader::empty();
        for number in 1..=parts {
            let path = gguf::part_path(path, number, parts)?;
            let mut part = Reader::of_one(&path)
                .map_err(|error| within(format_args!("part {path:?}"), error))?;
            let place = (part.metadata("split.no")?, part.metadata("split.count")?);
            ensure!(
                place == (Some(number - 1), Some(parts)),
                Format,
                "{path:?} is another part; {STRANGER}"
            );
            for (name, mut entry) in part.entries {
                entry.file = whole.files.len();
                ensure!(
                    !whole.entries.contains_key(&name),
                    Format,
                    "two parts have {name:?}; {STRANGER}"
                );
                whole.entries.insert(name, entry);
            }
            whole.files.append(&mut part.files);
            if number == 1 {
                whole.metadata = part.metadata;
            }
        }
        let (found, listed) = (whole.entries.len(), whole.metadata("split.tensors.count")?);
        let listed: usize = listed.unwrap_or(found);
        ensure!(found == listed, Format, "its parts have {found} of {listed} tensors; {STRANGER}");
        Ok(whole)
    }
}
