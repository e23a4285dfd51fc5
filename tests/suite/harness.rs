//! The harness on Rust functions, which is also how a user's own tests call it.

use std::hint::black_box;
use std::time::Duration;

use rowgauge::{AnyResult, Growth, Harness, Metric, Outcome, OwnedValue, Reader, Results, Task, Transfer, Writer};

use crate::support::*;

/// Exports the rows as `change` leaves them.
fn tampering(change: fn(&mut Vec<Vec<OwnedValue>>)) -> impl Fn(&Task) -> AnyResult {
    move |task| {
        let (mut cursor, mut csv, mut rows) = (task.cursor()?, task.csv()?, Vec::new());
        cursor.read(&mut |row| {
            rows.push(row.iter().map(|&value| value.into()).collect());
            Ok(())
        })?;
        change(&mut rows);
        csv.begin(cursor.columns())?;
        rows.iter().try_for_each(|row| csv.write(&row.iter().map(OwnedValue::value).collect::<Vec<_>>()))?;
        Ok(csv.finish()?)
    }
}

fn stream(task: &Task) -> AnyResult {
    Ok(Transfer::from(task.cursor()?).to(&mut task.csv()?).map(drop)?)
}

fn outcomes(results: &Results) -> Vec<Outcome> {
    results.strategies.iter().map(|strategy| strategy.outcome()).collect()
}

#[test]
fn one_row_dropped_repeated_or_altered_is_a_wrong_output() {
    let results = Harness::new()
        .function("faithful", tampering(|_| {}))
        .function("drops", tampering(|rows| drop(rows.remove(700))))
        .function("repeats", tampering(|rows| rows.push(rows[3].clone())))
        .function("drops-and-repeats", tampering(|rows| rows[9] = rows[8].clone()))
        .function("alters", tampering(|rows| rows[41][1] = OwnedValue::Text(b"Altered".into())))
        .function(
            "swaps-values",
            tampering(|rows| {
                let first = rows[0][2].clone();
                rows[0][2] = std::mem::replace(&mut rows[1][2], first);
            }),
        )
        .function("does-nothing", |_| Ok(()))
        .options("--rows 40k,80k,160k --repeats 1 --budget 1GiB --forecast 160k")
        .compare()
        .unwrap();
    assert_eq!(outcomes(&results), [[Outcome::Ok].as_slice(), &[Outcome::WrongOutput; 6]].concat());
    assert_eq!(results.status(), 1);
    assert_eq!(results.verdict.pick.as_deref(), Some("faithful"));
    assert!(
        results.strategies[1..]
            .iter()
            .all(|strategy| strategy.points.len() == 1 && strategy.points[0].metrics.is_empty())
    );
    says(
        results.strategies[4].points[0].evidence.as_ref().unwrap(),
        &["expected: 42, \"", "found: \"42\", \"Altered\""],
    );
    assert!(!serde_json::to_string(&results.strategies).unwrap().contains("Altered"));
}

#[test]
fn a_trial_that_dies_is_recorded_and_the_sweep_goes_on() {
    let results = Harness::new()
        .function("panics", |_| panic!("out of cheese"))
        .function("aborts", |_| std::process::abort())
        .function("exits", |_| std::process::exit(0))
        .function("errs", |_| Err("no such luck".into()))
        .function("hogs", |_| {
            loop {
                black_box(vec![1u8; 1 << 20].leak());
            }
        })
        .built_in(["cursor"])
        .options("--rows 100,200 --repeats 1 --memory-limit 200MiB")
        .compare()
        .unwrap();
    use Outcome::*;
    assert_eq!(outcomes(&results), [Failed, Failed, Failed, Failed, OutOfMemory, Ok]);
    says(results.strategies[0].points[0].detail.as_ref().unwrap(), &["out of cheese"]);
    says(results.strategies[3].points[0].detail.as_ref().unwrap(), &["no such luck"]);
    assert_eq!(results.strategies[5].points.len(), 2);
}

#[test]
fn a_trial_that_hangs_times_out_and_the_next_is_run() {
    let hang = |_: &Task| loop {
        std::thread::park();
    };
    let harness = Harness::new().function("first", hang).function("second", hang).rows([100]);
    assert_eq!(outcomes(&harness.timeout(Duration::from_secs(1)).compare().unwrap()), [Outcome::Timeout; 2]);
}

#[test]
fn the_heap_holds_every_thread_and_sqlites_own_memory() {
    let results = Harness::new()
        .function("plain", stream)
        .function("thread", |task| {
            std::thread::spawn(|| drop(black_box(vec![1u8; 30_000_000]))).join().unwrap();
            stream(task)
        })
        .function("sqlite", |task| {
            // A connection of the user's own, which rowgauge never sees.
            rusqlite::Connection::open(task.db())?.query_row("SELECT length(randomblob(20000000))", [], |_| Ok(()))?;
            stream(task)
        })
        .options("--rows 100 --repeats 1")
        .compare()
        .unwrap();
    let [plain, thread, sqlite] = [0, 1, 2].map(|at| &results.strategies[at].points[0]);
    assert!(plain.get(Metric::Heap).unwrap() < 1e6);
    assert!((30e6..31e6).contains(&thread.get(Metric::Heap).unwrap()));
    assert!((20e6..21e6).contains(&sqlite.get(Metric::Heap).unwrap()));
    assert_eq!(sqlite.get(Metric::Statements), plain.get(Metric::Statements).map(|count| count + 1.0));
}

#[test]
fn our_peak_is_dhats_on_the_same_run() {
    let folder = tempfile::tempdir().unwrap();
    // Several harnesses in one test also show that a trial finds its own.
    for strategy in ["fetch-all", "keyset", "mine"] {
        let results = Harness::new()
            .function("mine", stream)
            .rows([3000])
            .option("report", folder.path().display())
            .profile(strategy)
            .unwrap();
        let profile = results.strategies[0].profile.as_ref().unwrap();
        assert_eq!((results.strategies[0].name.as_str(), profile.counted_peak), (strategy, profile.peak));
        assert!(profile.sites.iter().any(|site| site.in_sqlite && site.bytes_at_peak > 100_000));
        let file = if strategy == "mine" { "harness.rs:".into() } else { strategy.replace('-', "_") + ".rs:" };
        says(profile.sites[0].location.as_ref().unwrap(), &[&file]);
    }
}

#[test]
fn a_profile_names_the_line_of_a_leak_first() {
    const LEAK_LINE: u32 = line!() + 3;
    let leaky = |task: &Task| {
        let leak = |_: &mut [OwnedValue]| {
            black_box(vec![0u8; 2000].leak());
            Ok(())
        };
        Ok(Transfer::from(task.cursor()?).map(leak).to(&mut task.csv()?).map(drop)?)
    };
    let folder = tempfile::tempdir().unwrap();
    let results = Harness::new()
        .function("leaky", leaky)
        .rows([1000])
        .option("report", folder.path().display())
        .profile("leaky")
        .unwrap();
    let site = &results.strategies[0].profile.as_ref().unwrap().sites[0];
    assert_eq!((site.location.clone(), site.bytes_at_peak), (Some(format!("{}:{LEAK_LINE}", file!())), 2_000_000));
    let dhat: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("dhat-heap.json")).unwrap()).unwrap();
    assert_eq!(dhat["dhatFileVersion"], 2);
}

#[test]
fn a_test_can_assert_that_memory_stays_flat() {
    let harness = Harness::new().options("--rows 40k,80k,160k --repeats 1").expect(Metric::Heap, Growth::Flat);
    harness.clone().reader("mine", |task| Ok(task.cursor()?)).check().unwrap().assert_passed();
    let loading_all = harness.function("mine", tampering(|_| {})).check().unwrap();
    assert_eq!(loading_all.status(), 1, "{}", loading_all.render(rowgauge::Format::Details, None).unwrap());
    says(&loading_all.checks[1].message, &["expected flat, now linear", ".profile(\"mine\")"]);
}

#[test]
fn a_cursor_allocates_nothing_for_a_row() {
    let results =
        Harness::new().built_in(["cursor"]).options("--dataset orders --rows 20k,40k --repeats 1").compare().unwrap();
    let [small, large] = [0, 1].map(|at| results.strategies[0].points[at].get(Metric::Allocations).unwrap());
    assert!(large - small < 10.0, "{small}, then {large}");
}

#[test]
fn a_bare_compare_doubles_the_sizes_and_reports() {
    let site = Site::sqlite();
    site.run("compare", 0);
    let results = site.results();
    let names: Vec<_> = results.strategies.iter().map(|strategy| strategy.name.as_str()).collect();
    assert_eq!(names, ["fetch-all", "cursor", "csv-writer", "offset", "keyset", "batched-upsert"]);
    // How far the sizes go depends on the machine's speed.
    for strategy in &results.strategies {
        let sizes: Vec<_> = strategy.ok_points().map(|point| point.rows).collect();
        assert_eq!(sizes, (0..strategy.points.len().max(1)).map(|step| 5000 << step).collect::<Vec<u64>>());
    }
    says(site.read("reports/latest/index.html"), &names);
    assert_eq!(site.scratch_files(), 0);
}

#[test]
fn given_the_time_compare_goes_on_until_it_can_pick() {
    let site = Site::sqlite();
    site.run("compare --strategy fetch-all,cursor --repeats 1 --max-time 1h --timeout 1h", 0);
    let results = site.results();
    let rss: Vec<_> = results.strategies.iter().map(|strategy| strategy.growth[&Metric::Rss]).collect();
    assert_eq!((rss, results.verdict.pick.as_deref()), (vec![Growth::Linear, Growth::Flat], Some("cursor")));
    assert!(results.strategies.iter().all(|strategy| strategy.last_ok().unwrap().rows >= 160_000));
}

#[test]
fn bad_input_is_named() {
    let site = Site::sqlite();
    site.write(
        "notes.txt",
        "This is no database, though it is long enough for SQLite to look at its header. ".repeat(9),
    );
    for (options, message) in [
        ("--strategy kursor", "unknown export strategy `kursor`"),
        ("--strategy buffered", "cannot run here"),
        ("--rows 0", "at least 1"),
        ("--budget 512", "like 512MiB"),
        ("--dataset folk", "unknown dataset"),
        ("--report notes.txt/out", "cannot write to notes.txt/out"),
        ("--db notes.txt --table t", "not a SQLite database"),
        ("--db oracle://x", "unknown kind of database"),
        ("--latency 1ms", "SQLite has none"),
        ("update --dataset people", "dataset `subscriptions`"),
    ] {
        says(site.run(&format!("compare {options}"), 2), &[message]);
    }
    says(site.run("compare --rows 900G", 3), &["free"]);
    assert_eq!(site.scratch_files(), 0);
}
