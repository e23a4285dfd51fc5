//! Scratch folders and databases. Each bears our mark and is locked while in use: only one with the mark
//! and a free lock is ever taken for stale.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::db::url::{DbUrl, Server};
use crate::db::{Access, Db, Engine, Table, Transaction};
use crate::error::{Error, OnPath, Result};
use crate::files::checksum::fingerprint;
use crate::text::units;

const FOLDER_PREFIX: &str = "rowgauge-";
const FOLDER_MARK: &str = "rowgauge-scratch.lock";
const DATABASE_PREFIX: &str = "rowgauge_scratch_";

/// A private folder that is removed on drop.
pub struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    pub fn new() -> Result<ScratchFolder> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .permissions(private)
            .tempdir_in(&parent)
            .on("make a scratch folder in", &parent)?;
        // The mark gets its name only once it is locked.
        let unnamed = folder.path().join("unmarked");
        let lock = File::create(&unnamed)?;
        lock.lock()?;
        fs::rename(unnamed, folder.path().join(FOLDER_MARK))?;
        remove_stale_folders(&parent, lock.metadata()?.uid());
        Ok(ScratchFolder { folder, _lock: lock })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn remove_stale_folders(parent: &Path, owner: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == owner);
        if ours && File::open(entry.path().join(FOLDER_MARK)).is_ok_and(|mark| mark.try_lock().is_ok()) {
            // Another run may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

pub fn require_space(folder: &Path, bytes: u64) -> Result<()> {
    match fs4::available_space(folder) {
        Ok(free) if free < bytes => Err(Error::unavailable(format!(
            "this needs about {} in {}, which has {} free",
            units::bytes(bytes as f64),
            folder.display(),
            units::bytes(free as f64),
        ))),
        _ => Ok(()),
    }
}

/// An empty database of our own, removed on drop.
pub struct ScratchDb {
    url: DbUrl,
    place: Place,
}

enum Place {
    File(PathBuf),
    Server { server: DbUrl, _lock: Lock, name: String },
}

impl ScratchDb {
    /// Makes a database on `server`, or else a file in `folder`.
    pub fn new(server: Option<&Server>, folder: &ScratchFolder) -> Result<ScratchDb> {
        ScratchDb::with_options(server, folder, None)
    }

    /// `options` are for `CREATE DATABASE`.
    pub fn with_options(server: Option<&Server>, folder: &ScratchFolder, options: Option<&str>) -> Result<ScratchDb> {
        let scratch = ScratchDb::reserve(server, folder)?;
        if let Place::Server { server, name, .. } = &scratch.place {
            let admin = admin_session(server)?;
            let created = server.engine().server().create_database(&admin, name, options);
            created.map_err(|error| lacks_create_privilege(&admin, error))?;
        }
        Ok(scratch)
    }

    /// Only takes a name, for [`ScratchDb::copy_from`] to make the database under.
    pub fn reserve(server: Option<&Server>, folder: &ScratchFolder) -> Result<ScratchDb> {
        let id = format!("{:012x}", rand::random::<u64>() >> 16);
        let Some(server) = server else {
            let path = folder.join(&format!("{id}.{}", Engine::EMBEDDED.capabilities().schemes[0]));
            File::create(&path).on("create", &path)?;
            return Ok(ScratchDb { url: DbUrl::Sqlite(path.clone()), place: Place::File(path) });
        };
        let (url, name) = (DbUrl::Server(Box::new(server.clone())), marked_name(&id));
        remove_stale_databases(&url)?;
        let _lock = lock(&url, &name)?.ok_or_else(|| Error::unavailable(format!("{name} is in use")))?;
        Ok(ScratchDb { url: server.with_database(&name), place: Place::Server { server: url, _lock, name } })
    }

    pub fn url(&self) -> &DbUrl {
        &self.url
    }

    /// Its name on its server.
    pub(crate) fn name(&self) -> &str {
        self.url.server().and_then(|server| server.database.as_deref()).unwrap_or_default()
    }

    pub fn connect(&self) -> Result<Db> {
        Db::connect(&self.url, Access::ReadWrite)
    }

    /// The size of a SQLite file.
    pub fn file_bytes(&self) -> Option<u64> {
        let Place::File(path) = &self.place else { return None };
        fs::metadata(path).ok().map(|metadata| metadata.len())
    }

    /// Brings statistics up to date and stops background work, so that trials repeat.
    pub fn settle(&self) -> Result<()> {
        let db = self.connect()?;
        Table::names(&db)?.iter().try_for_each(|name| db.engine().settle_table(&db, &db.engine().quote(name)))
    }

    /// Makes this database an exact copy of `other`.
    pub fn copy_from(&self, other: &ScratchDb) -> Result<()> {
        match (&self.place, &other.place) {
            (Place::File(to), Place::File(from)) => {
                // Opening and closing folds any journal into the file.
                drop(other.connect()?);
                remove_database_file(to);
                fs::copy(from, to).on("write", to)?;
                // Otherwise the first commit of a trial would wait for this copy to reach the disk.
                Ok(File::open(to)?.sync_all()?)
            }
            (Place::Server { server, name, .. }, Place::Server { .. }) => {
                let admin = admin_session(server)?;
                drop_database(&admin, name)?;
                admin.engine().server().copy_database(&admin, other, self)
            }
            _ => unreachable!("a run has one kind of database"),
        }
    }

    /// Text that changes with any change to this database. None if that cannot be told.
    pub fn write_mark(&self) -> Result<Option<String>> {
        let Place::File(path) = &self.place else { return self.url.engine().server().write_mark(&self.url) };
        let has_journal = ["-journal", "-wal"]
            .iter()
            .any(|suffix| fs::metadata(format!("{}{suffix}", path.display())).is_ok_and(|journal| journal.len() > 0));
        let file = fs::metadata(path).ok().filter(|_| !has_journal);
        Ok(file.map(|file| format!("{:?}", (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))))
    }

    /// Ends whatever a killed trial left running here.
    pub fn end_sessions(&self) -> Result<()> {
        match &self.place {
            Place::File(_) => Ok(()),
            Place::Server { server, name, .. } => {
                server.engine().server().end_sessions(&Db::for_clean_up(server)?, name)
            }
        }
    }
}

impl Drop for ScratchDb {
    fn drop(&mut self) {
        match &self.place {
            Place::File(path) => remove_database_file(path),
            // If the server is out of reach, a later run finds the database stale.
            Place::Server { server, name, .. } => _ = admin_session(server).map(|admin| drop_database(&admin, name)),
        }
    }
}

pub fn remove_database_file(path: &Path) {
    for suffix in ["", "-journal", "-wal", "-shm"] {
        let mut file = path.as_os_str().to_owned();
        file.push(suffix);
        let _ = fs::remove_file(file);
    }
}

/// The mark is a checksum in the name, so that a database has it from its first moment.
fn marked_name(id: &str) -> String {
    format!("{DATABASE_PREFIX}{id}_{}", &fingerprint(&id)[..12])
}

fn is_marked(name: &str) -> bool {
    let id = name.strip_prefix(DATABASE_PREFIX).and_then(|rest| rest.split_once('_'));
    id.is_some_and(|(id, _)| marked_name(id) == name)
}

/// The transaction that holds a scratch database's lock. A session's lock would stay behind on a pooled connection.
type Lock = Transaction;

/// None if another session has the lock.
fn lock(server: &DbUrl, name: &str) -> Result<Option<Lock>> {
    let db = Db::for_clean_up(server)?;
    let transaction = db.begin_with("START TRANSACTION", None)?;
    let sql = db.engine().server().try_lock_query();
    Ok((db.number(sql, &[name.into()])? == Some(1)).then_some(transaction))
}

fn lacks_create_privilege(admin: &Db, error: Error) -> Error {
    let user = admin.list("SELECT CURRENT_USER", &[]).unwrap_or_default().concat();
    if !matches!(&error, Error::Unavailable(message) if message.contains("denied")) {
        return error;
    }
    let grant = admin.engine().server().grant_statement(&user);
    Error::unavailable(format!(
        "this user may not create a scratch database; an administrator can allow it with: {grant};"
    ))
    .caused_by(error)
}

fn admin_session(server: &DbUrl) -> Result<Db> {
    let admin = Db::for_clean_up(server)?;
    admin.set(admin.engine().server().admin_settings()).map(|()| admin)
}

fn drop_database(admin: &Db, name: &str) -> Result<()> {
    admin.engine().server().end_sessions(admin, name)?;
    admin.run(&format!("DROP DATABASE IF EXISTS {}", admin.engine().quote(name)))
}

fn remove_stale_databases(server: &DbUrl) -> Result<()> {
    let admin = admin_session(server)?;
    for name in admin.list(admin.engine().server().databases_query(), &[])?.iter().filter(|name| is_marked(name)) {
        if let Some(_lock) = lock(server, name)? {
            // It may be another user's, and then is theirs to remove.
            let _ = drop_database(&admin, name);
        }
    }
    Ok(())
}
