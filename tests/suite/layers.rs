//! Imports point one way, as docs/architecture.md says.

use std::path::Path;

/// Each crate's folders, from the top. Its other files are at the bottom.
const LAYERS: [(&str, &[&str]); 2] = [
    (
        "src",
        &[
            "cli", "harness", "config", "report", "sweep", "analysis", "trial", "job", "dataset", "command", "meter",
            "results",
        ],
    ),
    ("crates/rowgauge-io/src", &["transfer", "strategy", "csv", "cache", "db", "files", "row", "text"]),
];

fn check(path: &Path, above: &[&str]) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| check(&entry.unwrap().path(), above));
    }
    let source = std::fs::read_to_string(path).unwrap();
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    for rest in code.split("crate::").skip(1) {
        let named = if rest.starts_with('{') { rest.split(';').next() } else { rest.split([':', ';']).next() };
        let upwards = named.unwrap().split(['{', '}', ',', ' ', ':']).find(|name| above.contains(name));
        assert_eq!(upwards, None, "{} imports from a layer above its own", path.display());
    }
}

#[test]
fn a_module_imports_only_from_below() {
    for (root, layers) in LAYERS {
        for path in
            Path::new(env!("CARGO_MANIFEST_DIR")).join(root).read_dir().unwrap().map(|entry| entry.unwrap().path())
        {
            let layer = layers.iter().position(|name| path.ends_with(name));
            assert!(layer.is_some() || path.is_file(), "{} is in no layer", path.display());
            if !path.ends_with("lib.rs") {
                check(&path, &layers[..layer.unwrap_or(layers.len())]);
            }
        }
    }
}
