//! The growth of a time. Its shape comes from the counters, and only its size from the noisy clock.

use std::collections::BTreeMap;

use super::model::Curve;
use super::series::{self, Sample, exponent};
use crate::results::{Growth, Metric, StrategyResult, WorkUnit};

/// How far the speed of a shared machine drifts between one minute and the next.
const DRIFT: f64 = 0.28;
/// A shorter time says little about its own shape.
const LEAST_SECONDS_FOR_GROWTH: f64 = 0.05;
/// A shorter time is mostly start-up, and says nothing about a row.
const SHORTEST_SECONDS: f64 = 0.003;
const SIZES_FITTED: usize = 6;

pub fn curve(
    strategy: &StrategyResult,
    metric: Metric,
    measured: &[Sample],
    known: &BTreeMap<Metric, Growth>,
) -> Option<Curve> {
    let samples = series::for_growth(strategy, measured);
    let samples = &samples[samples.len().saturating_sub(SIZES_FITTED)..];
    let [.., before, last] = samples else { return None };
    if metric != Metric::LongestTransaction && last.value < SHORTEST_SECONDS {
        return None;
    }
    let growth = shape(strategy, metric, samples, known)?;
    if growth == Growth::Flat {
        return Some(Curve::flat(last.value, [last.value * 0.4, last.value]));
    }
    let terms: &[&[i32]] =
        if growth == Growth::Linear { &[&[0, 1], &[1]] } else { &[&[0, 1, 2], &[1, 2], &[0, 2], &[2]] };
    let [fixed, per_row, per_row_squared] = terms.iter().find_map(|powers| fit(samples, powers))?;
    let fitted = |rows: f64| fixed + per_row * rows + per_row_squared * rows * rows;
    let start = fitted(last.rows);
    let misfit = [before, last].map(|sample| (fitted(sample.rows) / sample.value - 1.0).abs());
    // Where start-up is most of the time, the same noise says less about the cost of a row.
    let blur = (last.spread + misfit[0].max(misfit[1])) * start / (start - fixed);
    let square = per_row_squared * last.rows * last.rows;
    // So too where the square term, which will be all of the time, is still a small part of it.
    let doubt = 1.0 + DRIFT + if square > 0.0 { (blur + 0.07) * (start / square).min(8.0) } else { blur };
    // Small trials reuse pages that are warm. On a virtual machine, fresh ones can cost more than the job itself.
    let memory_grows = known.get(&Metric::Rss).is_some_and(|&rss| matches!(rss, Growth::Linear | Growth::Quadratic));
    // A square term that noise could have made, or that two sizes alone gave, may really be next to nothing.
    let low = if square > 0.0 && (square < 0.2 * start || samples.len() < 3) { 0.0 } else { 1.0 / doubt };
    let high = doubt * if memory_grows { 2.5 } else { 1.0 };
    Some(Curve {
        creep: 0.0,
        growth,
        start,
        per_row,
        per_row_squared,
        gain: [low, high],
        noise: [start * (1.0 - 1.0 / doubt), start * (doubt - 1.0)],
    })
}

fn shape(
    strategy: &StrategyResult,
    metric: Metric,
    samples: &[Sample],
    known: &BTreeMap<Metric, Growth>,
) -> Option<Growth> {
    let least: Vec<_> = samples.iter().map(|&sample| Sample { value: sample.least, ..sample }).collect();
    let [.., before, last] = &least[..] else { return None };
    let overall = series::rough_exponent(&least[least.len().saturating_sub(3)], last);
    if metric == Metric::LongestTransaction {
        return match overall {
            0.7..1.4 => Some(Growth::Linear),
            // The slowest of many is a little slower than the slowest of few.
            ..0.45 => Some(Growth::Flat),
            _ => None,
        };
    }
    // A server's work is not the client's CPU.
    let in_process = strategy.work_unit != Some(WorkUnit::RowsExamined);
    let counts = [Metric::Statements, Metric::RoundTrips, Metric::Allocations]
        .into_iter()
        .chain((metric == Metric::Time || in_process).then_some(Metric::DbWork));
    let counted: Vec<_> = counts.filter_map(|count| known.get(&count).map(|&growth| (count, growth))).collect();
    if counted.iter().any(|&(_, growth)| growth == Growth::Quadratic) {
        return Some(Growth::Quadratic);
    }
    // The code may have a square term that no counter sees, and then the clock has to show it plainly.
    let own = least
        .last_chunk::<3>()
        .filter(|[first, ..]| last.value - first.value >= LEAST_SECONDS_FOR_GROWTH)
        .and_then(exponent);
    let steep = series::rough_exponent(before, last) > 1.4 && last.value >= LEAST_SECONDS_FOR_GROWTH;
    let work = counted.iter().find(|(count, _)| *count == Metric::DbWork).map(|&(_, growth)| growth);
    // A square term in the code shows in its CPU too. In the clock alone, it may be a machine that has become busy.
    let only_waits = metric == Metric::Time && known.get(&Metric::Cpu) == Some(&Growth::Linear);
    match (own, work) {
        (Some(1.7..2.4), _) if steep && overall > 1.4 && !only_waits => Some(Growth::Quadratic),
        _ if steep && overall > 1.3 => None,
        (_, Some(Growth::Linear)) => Some(Growth::Linear),
        (_, Some(Growth::Flat)) if overall < 0.15 => Some(Growth::Flat),
        (_, Some(Growth::Unclear)) => None,
        (Some(0.7..1.3), _) => Some(Growth::Linear),
        _ => (!in_process && (0.7..1.3).contains(&overall)).then_some(Growth::Linear),
    }
}

/// The coefficients of rows to the powers 0, 1 and 2, by least squares on `powers` alone. None if one would be negative.
///
/// Errors are relative, and count for more at the larger sizes, which are nearer to production.
fn fit(samples: &[Sample], powers: &[i32]) -> Option<[f64; 3]> {
    let largest = samples.last().filter(|_| samples.len() >= powers.len())?.rows;
    let mut equations = vec![vec![0.0; powers.len() + 1]; powers.len()];
    for sample in samples {
        let size = sample.rows / largest;
        let weight = size.powf(if powers.contains(&2) { 0.5 } else { 1.0 }) / sample.value.powi(2);
        for (equation, &row_power) in equations.iter_mut().zip(powers) {
            let terms = powers.iter().map(|&power| size.powi(power)).chain([sample.value]);
            equation.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * size.powi(row_power) * term);
        }
    }
    for pivot in 0..powers.len() {
        let scaled: Vec<_> = equations[pivot].iter().map(|term| term / equations[pivot][pivot]).collect();
        for equation in &mut equations {
            let factor = equation[pivot];
            equation.iter_mut().zip(&scaled).for_each(|(term, scaled)| *term -= factor * scaled);
        }
        equations[pivot] = scaled;
    }
    let mut coefficients = [0.0; 3];
    for (equation, &power) in equations.iter().zip(powers) {
        coefficients[power as usize] =
            Some(equation[powers.len()] / largest.powi(power)).filter(|&coefficient| coefficient > 0.0)?;
    }
    Some(coefficients)
}
