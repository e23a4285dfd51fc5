//! The enrich job: each position report is looked up in the timetable, and its vehicle gets its delay.

use std::num::NonZeroUsize;

use rowgauge_io::cache::{MemoryCache, RedisCache};
use rowgauge_io::db::Db;
use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::error::{Error, Result};
use rowgauge_io::row::{Column, Kind, OwnedValue, Value, Writer};
use rowgauge_io::strategy::{DEFAULT_CHUNK, Keyset, Lookup, TableWriter};

use super::Need::{Chunk, Redis};
use super::{Expected, Job, Schema, Strategy, Task};

const MEMORY_CACHE_ENTRIES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

const TIMETABLE: &str = "SELECT s.id, r.departs, s.due_after, h.dwell, s.name AS stop, r.name AS route, h.polyline \
    FROM stops s JOIN routes r ON r.id = s.route_id JOIN shapes h ON h.id = s.shape_id";

pub struct Enrich;

impl Job for Enrich {
    fn strategies(&self) -> Vec<Strategy> {
        strategies()
    }

    fn expected(&self, _: &Source) -> Vec<Expected> {
        let vehicles = "SELECT v.id, v.label, CASE WHEN p.id IS NULL THEN v.delay
                        ELSE p.seconds + p.seconds_to_stop + h.dwell - r.departs - s.due_after END
                    FROM vehicles v LEFT JOIN reports p ON p.vehicle_id = v.id LEFT JOIN stops s ON s.id = p.stop_id
                    LEFT JOIN routes r ON r.id = s.route_id LEFT JOIN shapes h ON h.id = s.shape_id";
        let unchanged = ["reports", "stops", "routes", "shapes"].map(Expected::unchanged);
        [Expected::table("vehicles", vehicles)].into_iter().chain(unchanged).collect()
    }

    fn default_dataset(&self) -> &'static str {
        "transit"
    }

    fn schema(&self) -> Schema {
        &[
            ("reports", &["id", "vehicle_id", "stop_id", "seconds", "seconds_to_stop"]),
            ("vehicles", &["id", "label", "delay"]),
            ("stops", &["id", "route_id", "shape_id", "name", "due_after"]),
            ("routes", &["id", "name", "departs"]),
            ("shapes", &["id", "dwell", "polyline"]),
        ]
    }

    fn warm_cache(&self, db: &Db, cache: RedisCache) -> Result<()> {
        let stops = db.rows("SELECT DISTINCT stop_id FROM reports", &[])?;
        timetable(db)?.cached(cache).get_many(&stops.iter().map(|stop| stop[0].value()).collect::<Vec<_>>()).map(drop)
    }
}

/// Whether a step is taken for each report, or for a chunk of them at once.
#[derive(Clone, Copy, PartialEq)]
enum Per {
    Row,
    Chunk,
}

fn strategies() -> Vec<Strategy> {
    vec![
        Strategy::built_in(
            "per-row",
            "Runs a look-up query and an UPDATE for each report.",
            "For a handful of rows. Each one waits for two round trips and a commit.",
            &[],
            |task| enrich(task, Ok, Per::Row, Per::Row),
        ),
        Strategy::built_in(
            "redis",
            "Reads through a Redis cache, with an UPDATE for each report.",
            "When the look-up itself is slow. It saves no round trip.",
            &[Redis],
            |task| enrich(task, |lookup| Ok(lookup.cached(task.own_redis()?)), Per::Row, Per::Row),
        ),
        Strategy::built_in(
            "batched-upsert",
            "Runs a look-up query for each report, and writes by multi-row upsert.",
            "When the commits are the cost, and the look-ups rarely repeat.",
            &[Chunk],
            |task| enrich(task, Ok, Per::Row, Per::Chunk),
        ),
        Strategy::built_in(
            "redis-batched",
            "Reads a chunk's look-ups from Redis at once, and writes by multi-row upsert.",
            "When the cache must outlive a run or be shared between machines.",
            &[Chunk, Redis],
            |task| enrich(task, |lookup| Ok(lookup.cached(task.own_redis()?)), Per::Chunk, Per::Chunk),
        ),
        Strategy::built_in(
            "memory-batched",
            "Keeps look-ups in a bounded cache in the process, and writes by multi-row upsert.",
            "When the hot rows fit in the process, and a cold start is cheap.",
            &[Chunk],
            |task| {
                enrich(task, |lookup| Ok(lookup.cached(MemoryCache::new(MEMORY_CACHE_ENTRIES))), Per::Chunk, Per::Chunk)
            },
        ),
    ]
}

fn timetable(db: &Db) -> Result<Lookup> {
    Lookup::new(db, &Selection::query(TIMETABLE), "id")
}

fn enrich(task: &Task, with_cache: impl FnOnce(Lookup) -> Result<Lookup>, look_up: Per, write: Per) -> Result<()> {
    let db = task.open()?;
    let mut lookup = with_cache(timetable(&db)?)?;
    let (mode, chunk) = if write == Per::Row { (Mode::Update, 1) } else { (Mode::Upsert, task.chunk) };
    let mut vehicles = TableWriter::new(&db, "vehicles", mode)?.chunk(chunk).commit_each_chunk();
    vehicles.begin(&["id", "delay"].map(|name| Column::new(name, Kind::Integer)))?;

    Keyset::new(&db, task.source()?, if write == Per::Row { DEFAULT_CHUNK } else { chunk })?.chunks(|reports, _| {
        let stops: Vec<_> = (0..reports.len()).map(|row| reports.value(row, 2)).collect();
        let mut row = 0;
        for keys in stops.chunks(if look_up == Per::Row { 1 } else { stops.len() }) {
            for stop in lookup.get_many(keys)? {
                task.row_cost.spend();
                let delay = stop.and_then(|stop| delay(reports.value(row, 3), reports.value(row, 4), &stop));
                let delay = delay.ok_or_else(|| Error::input("a report's stop is not in the timetable"))?;
                vehicles.write(&[reports.value(row, 1), Value::Int(delay)])?;
                row += 1;
            }
        }
        Ok(())
    })?;
    vehicles.finish()
}

/// The seconds by which the vehicle will leave the stop later than it is due.
fn delay(seconds: Value, seconds_to_stop: Value, stop: &[OwnedValue]) -> Option<i64> {
    let [departs, due_after, dwell] = [1, 2, 3].map(|column| stop[column].value().as_i64());
    Some(seconds.as_i64()? + seconds_to_stop.as_i64()? + dwell? - departs? - due_after?)
}
