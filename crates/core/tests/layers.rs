//! Imports run one way through the crate's folders.

use std::fs;
use std::path::Path;

const LAYERS: [&str; 6] = ["kernel", "device", "graph", "plan", "run", "replay"];
/// All that may be taken from the crate's root, which would else hide where a name is from.
const COMMON: [&str; 7] = ["Error", "ErrorKind", "Result", "bail", "ensure", "error", "lock"];

fn check(path: &Path, allowed: &[&str]) -> usize {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .map(|entry| check(&entry.unwrap().path(), allowed))
            .sum();
    }
    let text = fs::read_to_string(path).unwrap();
    let imports = text.lines().filter_map(|line| line.trim().strip_prefix("use crate::"));
    let check_import = |import: &&str| {
        let sources = import.split("::").next().unwrap().trim_matches(['{', '}', ';']);
        for source in sources.split(", ") {
            assert!(
                allowed.contains(&source) || COMMON.contains(&source),
                "{path:?} uses {import}"
            );
        }
    };
    imports.inspect(check_import).count()
}

#[test]
fn no_folder_imports_from_a_later_one() {
    for (place, layer) in LAYERS.iter().enumerate() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer);
        assert!(check(&folder, &LAYERS[..=place]) > 0);
    }
}
