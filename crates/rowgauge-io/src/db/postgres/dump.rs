//! Finds and runs pg_dump, and takes its script apart.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::db::url::Server;
use crate::db::{Db, Engine};
use crate::error::{Error, OnPath, Result};
use crate::interrupt;
use crate::text::{secret, units};

/// Where packages put each version's programs: a folder, and the path within each of its entries.
const INSTALLED: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", "bin/pg_dump"),
    ("/usr", "bin/pg_dump"),
    ("/opt/homebrew/opt", "bin/pg_dump"),
    ("/usr/local/opt", "bin/pg_dump"),
    ("/Applications/Postgres.app/Contents/Versions", "bin/pg_dump"),
];

/// What pg_dump writes before each object.
const HEADING: &str = "\n--\n-- Name: ";

pub struct Dump<'a> {
    program: PathBuf,
    version: u32,
    server: &'a Server,
    snapshot: Option<String>,
    timeout: Duration,
    folder: &'a Path,
}

#[derive(Default)]
pub struct Section {
    /// Each object's kind and name, and the statements that make it.
    objects: Vec<(String, String)>,
    /// The statements about owners and privileges.
    pub rights: Vec<String>,
}

fn major_version(program: &Path) -> Option<u32> {
    let printed = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    printed.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

/// The oldest that can read the server, since a newer one may write what the server cannot read back.
fn find_program(server_version: u32) -> Result<(u32, PathBuf)> {
    let within = |(folder, rest): (&str, &'static str)| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(move |entry| entry.path().join(rest))
    };
    let programs = INSTALLED.into_iter().flat_map(within).filter(|path| path.exists()).chain(["pg_dump".into()]);
    let found = programs.filter_map(|program| Some((major_version(&program)?, program)));
    let mut newer = Vec::new();
    for (version, program) in found.filter(|&(version, _)| version >= server_version) {
        if version == server_version {
            return Ok((version, program));
        }
        newer.push((version, program));
    }
    newer.into_iter().min().ok_or_else(|| {
        Error::unavailable(format!(
            "copying the schema takes pg_dump {server_version} or later, and none is on the PATH; \
             install it, as with: apt install postgresql-client-{server_version}"
        ))
    })
}

impl<'a> Dump<'a> {
    /// Of the database as the transaction of `db` sees it, if one is open.
    pub fn of(db: &'a Db, timeout: Duration, folder: &'a Path) -> Result<Dump<'a>> {
        let server_version = db.number("SHOW server_version_num", &[])?.unwrap_or(0) / 10_000;
        let (version, program) = find_program(server_version as u32)?;
        let snapshot = db.in_transaction().then(|| db.list("SELECT pg_export_snapshot()", &[])).transpose()?;
        let snapshot = snapshot.map(|id| id.concat());
        Ok(Dump { program, version, server: db.url().server().expect("it is a server"), snapshot, timeout, folder })
    }

    /// What comes before the rows, and what after.
    pub fn sections(&self) -> Result<[Section; 2]> {
        Ok([self.section("pre-data")?, self.section("post-data")?])
    }

    fn section(&self, name: &str) -> Result<Section> {
        let (script, log) = (self.folder.join("dump.sql"), self.folder.join("dump.log"));
        let mut command = Command::new(&self.program);
        command
            .args(["--no-password", "--encoding=UTF8", "--no-blobs", "--no-tablespaces", "--no-security-labels"])
            .args(["--no-subscriptions", "--no-publications", "--section", name])
            .args(self.snapshot.iter().map(|snapshot| format!("--snapshot={snapshot}")))
            .arg(format!("--lock-wait-timeout={}", self.timeout.as_millis().min(i32::MAX as u128)))
            .arg(format!("--dbname={}", self.server))
            .envs(self.server.password().map(|password| ("PGPASSWORD", password)))
            .stdin(Stdio::null())
            .stdout(File::create(&script)?)
            .stderr(File::create(&log)?);
        if self.server.tls.verifies() && self.server.own_ca().is_none() {
            // Unlike our own client, libpq trusts no public CA by itself.
            command
                .env("PGSSLROOTCERT", if self.version < 16 { "/etc/ssl/certs/ca-certificates.crt" } else { "system" });
        }
        if !self.wait_for(&mut command)? {
            let said = secret::redact(fs::read_to_string(log)?.lines().next().unwrap_or_default());
            return Err(Error::unavailable(format!("cannot copy the schema: {said}")));
        }
        let section = Section::parse(&fs::read_to_string(&script)?);
        // It may hold the passwords of foreign servers.
        fs::remove_file(script)?;
        Ok(section)
    }

    /// Whether it succeeded.
    fn wait_for(&self, command: &mut Command) -> Result<bool> {
        let (started, mut child) = (Instant::now(), command.spawn().on("run", &self.program)?);
        let error = loop {
            if let Err(error) = interrupt::check() {
                break error;
            } else if let Some(status) = child.try_wait()? {
                return Ok(status.success());
            } else if started.elapsed() > self.timeout {
                let limit = units::seconds(self.timeout.as_secs_f64());
                break Error::TimedOut(format!("pg_dump had not ended after {limit}; raise --timeout").into());
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        child.kill().and_then(|()| child.wait())?;
        Err(error)
    }
}

impl Section {
    /// What comes before the first object sets up a session, perhaps for a newer server, and is left out.
    fn parse(script: &str) -> Section {
        let mut section = Section::default();
        let script = script.rsplit_once("\n-- PostgreSQL database dump complete").map_or(script, |(rest, _)| rest);
        for entry in script.split(HEADING).skip(1) {
            let (heading, body) = entry.split_once('\n').unwrap_or((entry, ""));
            let (name, rest) = heading.rsplit_once("; Type: ").unwrap_or((heading, ""));
            match rest.split(';').next().unwrap_or_default() {
                // Without one, a foreign table reaches no other server.
                "USER MAPPING" => {}
                "ACL" | "DEFAULT ACL" => section.rights.push(body.to_owned()),
                kind => {
                    let role = heading.rsplit_once("; Owner: ").map_or("", |(_, role)| role);
                    let ends = [role, &Engine::Postgres.quote(role)].map(|role| format!(" OWNER TO {role};\n"));
                    let is_owner = |part: &&str| {
                        part.trim_start().starts_with("ALTER ") && ends.iter().any(|end| part.ends_with(end))
                    };
                    let mut parts: Vec<_> = body.split_inclusive(";\n").collect();
                    let owner = parts.iter().rposition(is_owner);
                    section.rights.extend(owner.map(|at| parts.remove(at).to_owned()));
                    section.objects.push((format!("{} {name}", kind.to_lowercase()), parts.concat()));
                }
            }
        }
        section
    }

    pub fn run(&self, db: &Db) -> Result<()> {
        let make =
            |(what, sql): &(String, String)| db.run(sql).map_err(|error| error.at(format_args!("copying the {what}")));
        self.objects.iter().try_for_each(make)
    }
}
