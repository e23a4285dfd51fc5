//! Imports point one way, as docs/architecture.md says.

use std::path::Path;

/// From the top. Whatever is not named here is plain data, at the bottom.
const LAYERS: [&str; 14] = [
    "cli", "harness", "report", "sweep", "analysis", "trial", "job", "transfer", "strategy", "dataset", "csv", "cache",
    "db", "meter",
];

fn check(path: &Path, layer: usize) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| check(&entry.unwrap().path(), layer));
    }
    let source = std::fs::read_to_string(path).unwrap();
    for rest in source.split("crate::").skip(1) {
        let named = if rest.starts_with('{') { rest.split(';').next() } else { rest.split([':', ';']).next() };
        let above = named.unwrap().split(['{', '}', ',', ' ']).find(|name| LAYERS[..layer].contains(name));
        assert_eq!(above, None, "{} imports from a layer above its own", path.display());
    }
}

#[test]
fn a_module_imports_only_from_below() {
    for path in Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap().map(|entry| entry.unwrap().path())
    {
        if !path.ends_with("lib.rs") {
            check(&path, LAYERS.iter().position(|name| path.ends_with(name)).unwrap_or(LAYERS.len()));
        }
    }
}
