//! Looks each report's stop up through Redis, and updates its vehicle. The cache outlives the run.
//!
//!     rowgauge seed --db transit.db --dataset transit --rows 10k
//!     cargo run --example cached_enrich transit.db redis://localhost:6379

use std::time::Duration;

use rowgauge::{Db, Keyset, Lookup, Mode, OwnedValue, RedisCache, Selection, Source, TableWriter, Transfer};

/// Change this whenever a new timetable is loaded, and no run will see the old one.
const TIMETABLE_VERSION: &str = "spring";

fn main() -> rowgauge::Result<()> {
    let [database, redis] = [1, 2].map(|at| std::env::args().nth(at).expect("name a database and a Redis server"));
    let db = Db::open(&database)?;
    let cache = RedisCache::connect(&redis, "stops", TIMETABLE_VERSION, Duration::from_secs(3600))?;
    let mut stops = Lookup::new(&db, &Selection::query("SELECT id, name FROM stops"), "id")?.cached(cache);

    let reports = Selection::query("SELECT vehicle_id AS id, stop_id AS label FROM reports").key("id");
    let mut vehicles = TableWriter::new(&db, "vehicles", Mode::Update)?.commit_each_chunk();
    // `get` takes a round trip for each row. Across a network, gather a chunk's keys and call `get_many`.
    let name_the_stop = |row: &mut [OwnedValue]| {
        let name = stops
            .get(row[1].value())?
            .and_then(|stop| Some(stop[1].value().as_str()?.chars().take(12).collect::<String>()));
        row[1] = name.map_or(OwnedValue::Null, |name| OwnedValue::Text(name.into_bytes()));
        Ok(())
    };
    Transfer::from(Keyset::new(&db, &Source::open(&db, &reports)?, 5000)?).map(name_the_stop).to(&mut vehicles)?;
    eprintln!("{} vehicles labelled", vehicles.written().rows);
    Ok(())
}
