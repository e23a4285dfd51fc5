//! The hooks' files, and the variables that make each runtime load its own.

use std::fs;
use std::path::Path;

use rowgauge_io::error::{OnPath, Result};

use super::{Wanted, jvm, source};
use crate::meter::variable::Variable;

/// Names the folder of the hooks and their logs.
pub const FOLDER_VARIABLE: &str = "ROWGAUGE_LINES";

const PYTHON: &str = "python/sitecustomize.py";
const PHP: &str = "php/hook.php";
const RUBY: &str = "ruby/rowgauge_hook.rb";
const NODE: &str = "node/hook.cjs";
const FILES: [(&str, &str); 5] = [
    (PYTHON, include_str!("hooks/sitecustomize.py")),
    (PHP, include_str!("hooks/hook.php")),
    (RUBY, include_str!("hooks/hook.rb")),
    (NODE, include_str!("hooks/hook.cjs")),
    (jvm::RECORDING, include_str!("hooks/large_arrays.jfc")),
];

pub fn write(folder: &Path, wanted: Wanted) -> Result<()> {
    let settings = serde_json::json!({
        "root": std::env::current_dir()?.to_string_lossy().trim_end_matches('/'),
        "libraries": source::LIBRARIES,
        "memory": wanted.memory,
        "page_bytes": rustix::param::page_size(),
    });
    // The opcode cache would keep the filtered source under the real file's name.
    let ini = format!("auto_prepend_file='{}'\nopcache.enable_cli=0\n", folder.join(PHP).display());
    for (name, text) in FILES.into_iter().chain([("settings.json", &*settings.to_string()), ("php/hook.ini", &ini)]) {
        let path = folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text)).on("write", &path)?;
    }
    Ok(())
}

pub fn variables(folder: &Path, wanted: Wanted) -> Vec<Variable> {
    let folder = folder.display();
    vec![
        Variable::in_front("PYTHONPATH", format!("{folder}/python"), ':'),
        // The last file wins, and an empty entry stands for PHP's own folder.
        Variable::behind("PHP_INI_SCAN_DIR", format!("{folder}/php"), ':'),
        Variable::in_front("RUBYLIB", format!("{folder}/ruby"), ':'),
        Variable::in_front("RUBYOPT", "-rrowgauge_hook".into(), ' '),
        Variable::in_front("NODE_OPTIONS", format!("--require \"{folder}/{NODE}\""), ' '),
        Variable::in_front("JAVA_TOOL_OPTIONS", jvm::options(wanted), ' '),
    ]
}
