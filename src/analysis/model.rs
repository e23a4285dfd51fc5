//! A metric as a curve that can be followed past the sizes that were measured.

use std::collections::BTreeMap;

use super::series::{self, Sample, bisect};
use super::{counter, duration, memory};
use crate::results::metric::Nature;
use crate::results::{Cost, Estimate, Growth, Metric, StrategyResult};

/// How a metric goes on from its last measured size.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub growth: Growth,
    /// The value at the last size, where a fit knows it better than the one sample does.
    pub start: f64,
    pub per_row: f64,
    pub per_row_squared: f64,
    /// What is added to the start, times these, gives the two ends of the range.
    pub gain: [f64; 2],
    /// And this is taken off the one and added to the other.
    pub noise: [f64; 2],
    /// A rise per row that is too small to tell from noise, and so goes into the high end alone.
    pub creep: f64,
}

impl Curve {
    pub fn flat(start: f64, noise: [f64; 2]) -> Curve {
        Curve { growth: Growth::Flat, start, per_row: 0.0, per_row_squared: 0.0, gain: [1.0; 2], noise, creep: 0.0 }
    }
}

pub struct Model {
    pub growth: Growth,
    curve: Curve,
    samples: Vec<Sample>,
}

#[allow(dead_code)]
impl Model {
    /// A count over growing sizes. `noise` is relative, and 0 for an exact count. None if its growth is unclear.
    pub fn of_counts(points: &[(u64, f64)], noise: f64) -> Option<Model> {
        let samples = Model::samples(points);
        let [first, _, last] = samples.last_chunk()?;
        let curve = if (last.value - first.value).abs() <= 1.0 + noise * last.value {
            Curve::flat(last.value, [1.0 + noise * last.value; 2])
        } else {
            counter::curve(&StrategyResult::default(), Metric::Statements, &samples)?
        };
        Some(Model { growth: curve.growth, curve, samples })
    }

    /// A duration over growing sizes. None if its growth is unclear.
    pub fn of_seconds(points: &[(u64, f64)]) -> Option<Model> {
        let samples = Model::samples(points);
        samples.last_chunk::<3>()?;
        let curve =
            duration::curve(&StrategyResult::default(), Metric::LongestTransaction, &samples, &BTreeMap::new())?;
        Some(Model { growth: curve.growth, curve, samples })
    }

    fn samples(points: &[(u64, f64)]) -> Vec<Sample> {
        let sample = |&(rows, value)| Sample { rows: rows as f64, value, least: value, spread: 0.1, fits_cache: false };
        points.iter().map(sample).collect()
    }

    pub fn at(&self, rows: f64) -> Estimate {
        let (curve, last) = (&self.curve, self.samples[self.samples.len() - 1]);
        let (start, added) = match self.samples.iter().position(|sample| sample.rows >= rows) {
            Some(0) => (self.samples[0].value, 0.0),
            Some(next) => {
                let (a, b) = (&self.samples[next - 1], &self.samples[next]);
                (a.value + series::slope(a, b) * (rows - a.rows), 0.0)
            }
            None => (
                curve.start,
                curve.per_row * (rows - last.rows) + curve.per_row_squared * (rows * rows - last.rows * last.rows),
            ),
        };
        let noise = curve.noise.map(|noise| noise * (start / curve.start).min(1.0));
        Estimate {
            value: start + added,
            low: (start + added * curve.gain[0] - noise[0]).max(0.0),
            high: start + added * curve.gain[1] + noise[1] + curve.creep * (rows - last.rows).max(0.0),
        }
    }

    pub fn cost(&self) -> Option<Cost> {
        let per_row = self.curve.per_row;
        let fixed = (self.curve.start - per_row * self.samples.last()?.rows).max(0.0);
        (self.growth != Growth::Quadratic).then_some(Cost { fixed, per_row })
    }

    /// The size at which it reaches `value`, if it ever does.
    pub fn rows_at(&self, value: f64) -> Option<u64> {
        const FAR: f64 = 1e15;
        (self.at(FAR).value > value).then(|| bisect(0.0, FAR, |rows| self.at(rows).value > value) as u64)
    }
}

/// A strategy's metrics that have a growth. None for one that is unclear.
pub struct Models(BTreeMap<Metric, Option<Model>>);

impl Models {
    pub fn fit(strategy: &StrategyResult) -> Models {
        let mut models = Models(BTreeMap::new());
        // Time takes its shape from the counters and from CPU, so they come first.
        for nature in [Nature::Counter, Nature::Memory, Nature::Duration] {
            for &metric in Metric::ALL.iter().rev().filter(|metric| metric.nature() == nature) {
                let samples = series::measured(strategy, metric);
                let curve = match nature {
                    _ if samples.is_empty() => continue,
                    Nature::Counter => counter::curve(strategy, metric, &samples),
                    Nature::Memory => memory::curve(strategy, metric, &samples),
                    _ => duration::curve(strategy, metric, &samples, &models.growth()),
                };
                models.0.insert(metric, curve.map(|curve| Model { growth: curve.growth, curve, samples }));
            }
        }
        models
    }

    pub fn get(&self, metric: Metric) -> Option<&Model> {
        self.0.get(&metric)?.as_ref()
    }

    pub fn classed(&self) -> impl Iterator<Item = (Metric, &Model)> {
        self.0.iter().filter_map(|(&metric, model)| Some((metric, model.as_ref()?)))
    }

    pub fn growth(&self) -> BTreeMap<Metric, Growth> {
        self.0
            .iter()
            .map(|(&metric, model)| (metric, model.as_ref().map_or(Growth::Unclear, |model| model.growth)))
            .collect()
    }
}
