//! The database that a user's code, or any that writes, runs in. It is copied afresh only after it has been written to.

use std::collections::HashSet;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::scratch::ScratchDb;
use rowgauge_io::error::Result;

#[derive(Default)]
pub struct WorkingCopy {
    database: Option<ScratchDb>,
    /// Its write mark as it was copied, where that was taken.
    mark: Option<String>,
    /// Whether the next trial can have it as it is.
    is_fresh: bool,
    /// The strategies that have been seen to write.
    writers: HashSet<String>,
}

impl WorkingCopy {
    /// Hands out a copy of `start`. `reader` names the strategy, unless that is sure to write.
    pub fn lend(
        &mut self,
        start: &ScratchDb,
        reader: Option<&str>,
        create: impl FnOnce() -> Result<ScratchDb>,
    ) -> Result<DbUrl> {
        let database = match &mut self.database {
            Some(database) => database,
            none => none.insert(create()?),
        };
        if !std::mem::take(&mut self.is_fresh) {
            database.copy_from(start)?;
            let may_only_read = reader.is_some_and(|name| !self.writers.contains(name));
            self.mark = if may_only_read { database.write_mark()? } else { None };
        }
        Ok(database.url().clone())
    }

    /// Finds out whether the strategy that has just run wrote.
    pub fn was_written_by(&mut self, strategy: &str) -> Result<bool> {
        if let Some((database, mark)) = self.database.as_ref().zip(self.mark.as_ref()) {
            self.is_fresh = database.write_mark()?.as_ref() == Some(mark);
        }
        if !self.is_fresh {
            self.writers.insert(strategy.to_owned());
        }
        Ok(!self.is_fresh)
    }

    /// Changes the copy that has just been lent, and keeps it for the next trial. False if the database refuses.
    pub fn change(&mut self, sql: &str) -> Result<bool> {
        let Some(database) = &self.database else { return Ok(false) };
        if database.connect()?.run(sql).is_err() {
            return Ok(false);
        }
        database.settle()?;
        (self.is_fresh, self.mark) = (true, None);
        Ok(true)
    }

    /// Takes the database as it is.
    pub fn take(&mut self) -> Option<ScratchDb> {
        self.is_fresh = false;
        self.database.take()
    }

    pub fn end_sessions(&self) -> Result<()> {
        self.database.iter().try_for_each(ScratchDb::end_sessions)
    }
}
