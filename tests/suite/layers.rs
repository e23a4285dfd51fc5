//! Imports point one way, as docs/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rowgauge_io::db::Engine;

/// Each crate's folders, from the top. Its other files are at the bottom.
const LAYERS: [(&str, &[&str]); 2] = [
    (
        "src",
        &[
            "cli", "harness", "config", "report", "sweep", "analysis", "trial", "job", "dataset", "command", "git",
            "meter", "results",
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

const DB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/rowgauge-io/src/db");

/// Each file under `path`, without its comment lines and its tests.
fn sources(path: &Path) -> BTreeMap<PathBuf, String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    let lines =
        text.lines().take_while(|line| *line != "#[cfg(test)]").filter(|line| !line.trim_start().starts_with("//"));
    [(path.to_owned(), lines.collect::<Vec<_>>().join("\n"))].into()
}

#[test]
fn an_engine_is_named_only_in_its_own_folder_and_in_the_list() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (path, code) in LAYERS.iter().flat_map(|(folder, _)| sources(&root.join(folder))) {
        for name in Engine::ALL.map(|engine| format!("{engine:?}")) {
            let module = name.to_lowercase();
            // The harness may have a file for one engine too, such as a decoder of its protocol.
            let is_its_own = path.strip_prefix(root).unwrap().with_extension("").iter().any(|part| *part == *module);
            let mut signs = vec![format!("Engine::{name}"), "Engine::*".into(), "Engine::{".into()];
            if path.starts_with(DB) {
                signs.push(format!("{module}::"));
            }
            let found = signs.iter().find(|sign| code.contains(*sign));
            assert!(found.is_none() || is_its_own || path == Path::new(DB).join("mod.rs"), "{path:?} has {found:?}");
        }
    }
}

/// The paths into `db` that a file's code has, each from `db` down.
fn paths_in(file: &Path, code: &str) -> Vec<PathBuf> {
    let module = if file.ends_with("mod.rs") { file.parent().unwrap().to_owned() } else { file.with_extension("") };
    let mut paths = Vec::new();
    for (start, base) in [("crate::db::", Path::new(DB)), ("super::", module.parent().unwrap()), ("self::", &module)] {
        for rest in code.split(start).skip(1) {
            let (stem, rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap());
            let names = rest.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
            paths.extend(names.split(',').map(|name| base.join(format!("{stem}{}", name.trim()).replace("::", "/"))));
        }
    }
    paths
}

/// The file that defines what a path names, through any re-exports.
fn home<'a>(files: &'a BTreeMap<PathBuf, String>, path: &Path) -> &'a Path {
    let file_of = |module: &Path| {
        [module.with_extension("rs"), module.join("mod.rs")].iter().find_map(|file| files.get_key_value(file))
    };
    let (module, (file, code)) = path.ancestors().find_map(|module| Some((module, file_of(module)?))).unwrap();
    let rest = path.strip_prefix(module).unwrap();
    let exports =
        code.split("\npub use ").skip(1).flat_map(|export| paths_in(file, export.split_inclusive(';').next().unwrap()));
    let found = exports.into_iter().find(|export| rest.starts_with(export.file_name().unwrap()));
    found.map_or(file, |export| home(files, &export.with_file_name(rest)))
}

/// Removes the imports of modules that import nothing, until only circles and the ways into them are left.
fn circles(mut imports: BTreeSet<(PathBuf, PathBuf)>) -> BTreeSet<(PathBuf, PathBuf)> {
    imports.retain(|(from, to)| from != to);
    loop {
        let before = imports.clone();
        imports.retain(|(_, to)| before.iter().any(|(from, _)| from == to));
        if imports == before {
            return imports;
        }
    }
}

/// `db/mod.rs` is left out: it has the list of engines, which is the one way up.
#[test]
fn the_files_and_folders_of_db_import_in_no_circle() {
    let files = sources(Path::new(DB));
    let short = |file: &Path| file.strip_prefix(DB).unwrap().to_owned();
    let mut imports = BTreeSet::new();
    for (file, code) in files.iter().filter(|(file, _)| short(file) != Path::new("mod.rs")) {
        imports.extend(paths_in(file, code).iter().map(|path| (short(file), short(home(&files, path)))));
    }
    assert!(imports.contains(&("write/batch.rs".into(), "write/target.rs".into())));
    let folder = |file: &PathBuf| file.iter().take(1).collect();
    let of_folders = imports.iter().map(|(from, to)| (folder(from), folder(to))).collect();
    assert_eq!(circles(imports), BTreeSet::new());
    assert_eq!(circles(of_folders), BTreeSet::new());
}
