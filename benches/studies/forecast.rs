//! Forecasts from small sizes, held against real runs: time at ten times the rows, and RSS at a hundred times.

use rowgauge::{Harness, Metric, Result};

pub const EVENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/studies/events.toml");
pub const DATASETS: [&str; 3] = ["people", "orders", EVENTS];

pub fn short(dataset: &str) -> &str {
    dataset.rsplit('/').next().unwrap_or(dataset).trim_end_matches(".toml")
}

pub fn run(wanted: Metric) -> Result<()> {
    const SIZES: &str = "12500,25k,50k,100k,200k";
    let runs = [
        (Metric::Time, format!("--rows {SIZES} --forecast 2M")),
        (
            Metric::Rss,
            format!("--rows {SIZES} --forecast 20M --repeats 1 --strategy fetch-all,cursor,keyset,batched-upsert"),
        ),
        // At 20M rows one trial of offset takes a quarter of an hour, so it starts from a smaller size.
        (Metric::Rss, "--rows 10k,20k,40k --forecast 4M --repeats 1 --strategy offset".to_owned()),
    ];
    let mut forecasts = Vec::new();
    for (metric, options) in runs.iter().filter(|(metric, _)| *metric == wanted) {
        for dataset in DATASETS {
            let results = Harness::new()
                .option("dataset", dataset)
                .options(options)
                .options("--confirm --timeout 30min --memory-limit 20GiB")
                .compare()?;
            for strategy in &results.strategies {
                let fact = strategy.confirmed.as_ref().and_then(|point| point.get(*metric));
                let Some((estimate, fact)) = strategy.predicted(*metric).zip(fact) else {
                    println!("{:<5}{:<8}{:<16}no forecast, or no fact", metric.name(), short(dataset), strategy.name);
                    continue;
                };
                let (error, width, holds) = (
                    estimate.value / fact - 1.0,
                    (estimate.high - estimate.low) / 2.0 / estimate.value,
                    (estimate.low..=estimate.high).contains(&fact),
                );
                let (forecast, fact) = (metric.format(estimate.value), metric.format(fact));
                println!(
                    "{:<5}{:<8}{:<16}{forecast:>10} ±{:>2.0}%, fact {fact:>10}: {:+.1}%, in range: {holds}",
                    metric.name(),
                    short(dataset),
                    strategy.name,
                    width * 100.0,
                    error * 100.0
                );
                forecasts.push((error.abs(), width, holds));
            }
        }
    }
    forecasts.sort_by(|a, b| a.1.total_cmp(&b.1));
    let worst = forecasts.iter().map(|forecast| forecast.0).fold(0.0, f64::max);
    let (width, held) = (forecasts[forecasts.len() / 2].1, forecasts.iter().filter(|forecast| forecast.2).count());
    println!(
        "worst error {:.1}%, median range ±{:.0}%, {held} of {} in range",
        worst * 100.0,
        width * 100.0,
        forecasts.len()
    );
    Ok(())
}
