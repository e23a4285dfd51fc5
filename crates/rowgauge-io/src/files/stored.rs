//! Files that outlive a run: written whole or not at all, and read back only in a format that we know.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, OnPath, Result, refuse};

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    // Linux can give a name to an unnamed file only through `/proc`.
    if cfg!(target_os = "linux") && !Path::new("/proc/self").exists() {
        let folder = std::path::absolute(path)?.with_file_name("");
        let usual = std::fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(folder).on("write", path)?;
        return file.write_all(contents).and_then(|()| file.persist(path)?.sync_all()).on("write", path);
    }
    let mut file = AtomicWriteFile::open(path).on("write", path)?;
    file.write_all(contents).and_then(|()| file.commit()).on("write", path)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_vec_pretty(value).expect("our types have string keys");
    json.push(b'\n');
    write(path, &json)
}

/// Reads a file that people edit, and that Windows may have saved with a byte-order mark or as UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).on("read", path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => refuse!("{} is not UTF-8 text", path.display()),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path, what: &str, format: u32) -> Result<T> {
    parse_json(&read_text(path)?, what, format).map_err(|error| error.at(path.display()))
}

/// Parses a `what` whose `format` field must be from 1 to `format`.
pub fn parse_json<T: DeserializeOwned>(json: &str, what: &str, format: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = |error: serde_json::Error| {
        Error::input(format!("this is not a rowgauge {what}, or it is damaged: {error}")).caused_by(error)
    };
    match serde_json::from_str::<Versioned>(json).map_err(damaged)?.format {
        found if (1..=format).contains(&found) => serde_json::from_str(json).map_err(damaged),
        found if found > format => {
            refuse!(
                "this {what} has format {found}, newer than the {format} that this rowgauge reads; upgrade rowgauge"
            )
        }
        found => refuse!("this {what} is damaged: there is no format {found}"),
    }
}
