//! The gate on unchanged code, on an idle and a busy machine, and on four planted regressions.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rowgauge::{FetchAll, Harness, Keyset, Offset, Reader, Result, Transfer};

use crate::forecast::{DATASETS, short};

const RUNS: usize = 100;
const FAULTS: [&str; 4] = ["more-heap", "leak", "fetch-all", "offset"];

/// One check in a process of its own, whose exit status is the gate's.
pub fn once(dataset: &str, fault: &str, option: &str, baseline: &str) -> Result<()> {
    let (streaming, paging) = (fault.to_owned(), fault.to_owned());
    let results = Harness::new()
        .function("streaming", move |task| {
            // A twentieth of the 2.2 MiB that this function peaks at.
            let _held = black_box(vec![1u8; if streaming == "more-heap" { 115_000 } else { 0 }]);
            let reader: Box<dyn Reader> = match streaming.as_str() {
                "fetch-all" => Box::new(FetchAll::new(&task.open()?, task.source()?)),
                _ => Box::new(task.cursor()?),
            };
            let mut leaked = Vec::new();
            let transfer = Transfer::from(reader).on_progress(|progress| {
                if streaming == "leak" {
                    leaked.reserve_exact(progress.rows as usize - leaked.len());
                    leaked.resize(progress.rows as usize, 1u64);
                }
            });
            Ok(transfer.to(&mut task.csv()?).map(drop)?)
        })
        .reader("paging", move |task| -> rowgauge::AnyResult<Box<dyn Reader>> {
            let (db, source) = (task.open()?, task.source()?);
            Ok(if paging == "offset" {
                Box::new(Offset::new(&db, source, 5000)?)
            } else {
                Box::new(Keyset::new(&db, source, 5000)?)
            })
        })
        .built_in(["fetch-all", "cursor", "offset", "keyset", "batched-upsert"])
        .option("dataset", dataset)
        .option(option, baseline)
        .options("--rows 20k,40k,80k --repeats 1")
        .check()?;
    for check in results.checks.iter().filter(|check| check.status != rowgauge::results::Status::Passed) {
        println!("  {}, {}: {}", check.strategy, check.subject, check.message.lines().next().unwrap_or_default());
    }
    std::process::exit(results.status().into())
}

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let check = |dataset: &str, fault: &str, option: &str| {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["gate-once", dataset, fault, option]).arg(folder.path().join(short(dataset))).output()
    };
    for dataset in DATASETS {
        assert!(check(dataset, "none", "save-baseline")?.status.success());
        for fault in FAULTS {
            println!(
                "{:<8}{fault:<10} caught: {}",
                short(dataset),
                check(dataset, fault, "baseline")?.status.code() == Some(1)
            );
        }
    }
    for spinners in [0, std::thread::available_parallelism()?.get()] {
        let done = AtomicBool::new(false);
        let outputs: std::io::Result<Vec<_>> = std::thread::scope(|scope| {
            (0..spinners).for_each(|_| _ = scope.spawn(|| while !done.load(Relaxed) {}));
            let outputs =
                DATASETS.iter().cycle().take(RUNS / 2).map(|dataset| check(dataset, "none", "baseline")).collect();
            done.store(true, Relaxed);
            outputs
        });
        let alarms: Vec<_> = outputs?.into_iter().filter(|output| !output.status.success()).collect();
        alarms.iter().for_each(|alarm| print!("{}", String::from_utf8_lossy(&alarm.stdout)));
        println!("{} alarms in {} runs of unchanged code, with {spinners} cores kept busy", alarms.len(), RUNS / 2);
    }
    Ok(())
}
