//! A backfill in flat memory, with brief locks, that never creates a row.
//!
//!     rowgauge seed --db shop.db --dataset subscriptions --rows 100k
//!     cargo run --example keyset_backfill shop.db

use rowgauge::{Db, Keyset, Mode, Selection, Source, TableWriter, Transfer};

fn main() -> rowgauge::Result<()> {
    let db = Db::open(&std::env::args().nth(1).expect("name a database"))?;
    // Columns are matched by name, so the task's id is read as `id`.
    let query = "SELECT task_id AS id, subscriber_id, lookup_id, tags, expires_at FROM subscriptions";
    let subscriptions = Keyset::new(&db, &Source::open(&db, &Selection::query(query).key("id"))?, 5000)?;
    let mut tasks = TableWriter::new(&db, "tasks", Mode::Update)?.commit_each_chunk();
    Transfer::from(subscriptions).on_progress(|progress| eprint!("\r{} rows", progress.rows)).to(&mut tasks)?;
    eprintln!("\n{} updated, {} without a task", tasks.written().rows, tasks.written().unmatched);
    Ok(())
}
