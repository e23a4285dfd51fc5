//! The studies behind the figures in docs/benchmarks.md.
//!
//!     cargo bench --bench studies -- time|rss|gate|verdict|heap|library|overhead

mod forecast;
mod gate;
mod interfaces;

use std::time::{Duration, Instant};

use criterion::Criterion;
use rowgauge::{Harness, Metric, Results};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

/// Peak heap and allocations of the flat strategies, a hundredfold apart.
fn heap() -> rowgauge::Result<()> {
    for dataset in ["people", "orders"] {
        let results = Harness::new()
            .built_in(["cursor", "keyset"])
            .option("dataset", dataset)
            .options("--rows 100k,10M --repeats 1")
            .compare()?;
        for (name, point) in
            results.strategies.iter().flat_map(|strategy| strategy.points.iter().map(|point| (&strategy.name, point)))
        {
            let [heap, allocations] = [Metric::Heap, Metric::Allocations]
                .map(|metric| point.get(metric).map(|value| metric.format(value)).unwrap_or_default());
            println!("{dataset:<8}{name:<8}{:>10} rows  heap {heap:>9}  allocations {allocations:>6}", point.rows);
        }
    }
    Ok(())
}

/// The default `compare` against criterion's defaults on the same strategies and sizes.
///
/// Criterion is given its best case: each iteration sleeps for the measured time, with no seeding and no verification.
fn verdict() -> rowgauge::Result<()> {
    let folder = tempfile::tempdir()?;
    let ours = interfaces::seconds(|| interfaces::command_line(folder.path(), &["compare"]))?;
    let (mut criterion, started) = (Criterion::default().output_directory(folder.path()), Instant::now());
    for strategy in Results::load(folder.path().join("reports/latest/results.json"))?.strategies {
        for point in strategy.ok_points() {
            let time = Duration::from_secs_f64(point.get(Metric::Time).unwrap_or(0.0));
            criterion.bench_function(&format!("{}/{}", strategy.name, point.rows), |bencher| {
                bencher.iter(|| std::thread::sleep(time))
            });
        }
    }
    let theirs = started.elapsed().as_secs_f64();
    println!("compare: {ours:.1} s; criterion's defaults: {theirs:.0} s; {:.0}x", theirs / ours);
    Ok(())
}

fn main() -> rowgauge::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["time"] => forecast::run(Metric::Time),
        ["rss"] => forecast::run(Metric::Rss),
        ["gate"] => gate::run(),
        ["gate-once", dataset, fault, option, baseline] => gate::once(dataset, fault, option, baseline),
        ["verdict"] => verdict(),
        ["heap"] => heap(),
        ["library"] => interfaces::library(),
        ["overhead"] => interfaces::overhead(),
        _ => Err(rowgauge::Error::Input("name a study: time, rss, gate, verdict, heap, library or overhead".into())),
    }
}
