//! libpq's service file, where each `[name]` is followed by lines of `parameter=value`.

use std::path::PathBuf;

use crate::db::url::{Parameters, in_home};
use crate::error::{OnPath, Result, refuse};

/// Looks in the user's file, and then in the system's.
pub fn read(name: &str, own_file: Option<PathBuf>) -> Result<Parameters> {
    let own_file = own_file.or_else(|| in_home(".pg_service.conf").filter(|file| file.exists()));
    let system_folder = PathBuf::from(std::env::var_os("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into()));
    let system_file = Some(system_folder.join("pg_service.conf")).filter(|file| file.exists());
    for file in own_file.into_iter().chain(system_file) {
        let (text, place) = (std::fs::read_to_string(&file).on("read", &file)?, file.display().to_string());
        let mut lines =
            text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        if !lines.any(|(line, _)| line.starts_with(&format!("[{name}]"))) {
            continue;
        }
        let mut service = Parameters::default();
        for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
            let Some((key, value)) = line.split_once('=').filter(|(key, _)| !key.contains(' ')) else {
                refuse!("line {number} of {place} is not written as parameter=value")
            };
            // The first value counts.
            let mut later = Parameters::default();
            later.set(key, value, &place);
            service = service.or(later);
        }
        return Ok(service);
    }
    refuse!("the service `{name}` is not in ~/.pg_service.conf, PGSERVICEFILE or the folder PGSYSCONFDIR")
}
