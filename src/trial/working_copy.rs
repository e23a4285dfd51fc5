//! The database that a user's code, or any that writes, runs in. It is copied afresh only after it has been written to.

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
}

impl WorkingCopy {
    /// The data itself, for a strategy that is not expected to write.
    pub fn of(database: ScratchDb) -> Result<WorkingCopy> {
        Ok(WorkingCopy { mark: database.write_mark()?, database: Some(database), is_fresh: true })
    }

    pub fn is_empty(&self) -> bool {
        self.database.is_none()
    }

    /// Hands out the database as it is, if nothing has written to it.
    pub fn lend_again(&mut self) -> Option<DbUrl> {
        let is_fresh = std::mem::take(&mut self.is_fresh);
        self.database.as_ref().filter(|_| is_fresh).map(|database| database.url().clone())
    }

    /// Hands out a new copy of `start`.
    pub fn lend(
        &mut self,
        start: &ScratchDb,
        may_only_read: bool,
        create: impl FnOnce() -> Result<ScratchDb>,
    ) -> Result<DbUrl> {
        let database = match &mut self.database {
            Some(database) => database,
            none => none.insert(create()?),
        };
        database.copy_from(start)?;
        self.mark = if may_only_read { database.write_mark()? } else { None };
        Ok(database.url().clone())
    }

    /// Finds out whether the strategy that has just run wrote.
    pub fn was_written(&mut self) -> Result<bool> {
        if let Some((database, mark)) = self.database.as_ref().zip(self.mark.as_ref()) {
            self.is_fresh = database.write_mark()?.as_ref() == Some(mark);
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
