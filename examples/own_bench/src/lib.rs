//! The job, written with no knowledge of rowgauge.

use std::error::Error;
use std::path::Path;

pub fn dump(db: &str, out: &Path) -> Result<(), Box<dyn Error>> {
    let (db, mut csv) = (rusqlite::Connection::open(db)?, csv::Writer::from_path(out)?);
    let mut people = db.prepare("SELECT id, name, email, created_at FROM people")?;
    for person in people.query_map([], |row| <(i64, String, String, String)>::try_from(row))? {
        csv.serialize(person?)?;
    }
    Ok(csv.flush()?)
}
