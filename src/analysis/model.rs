//! The one method by which any figure gets its growth and its forecast. docs/how-it-measures.md explains it.
//!
//! Flat, linear and quadratic curves are each drawn through earlier sizes, and asked for the last size. The simplest one
//! that predicts it is taken, if the sizes could have refuted it. The forecast is that curve through the largest sizes.

use super::cache_misses::{CacheMisses, SECONDS_PER_MISS};
use super::memory_need::Overhead;
use crate::results::metric::Nature;
use crate::results::{Cost, Estimate, Growth};

/// No growth is named on fewer sizes.
pub const LEAST_SIZES: usize = 3;
/// The share of a simpler shape's miss that a shape may leave unexplained. It admits N log N, and containers that double.
pub const BEND: f64 = 0.25;
/// Memory is flat only if this many bytes a row, which is one small object, would have risen above the noise.
const SMALLEST_LEAK: f64 = 128.0;

/// How far a figure strays.
#[derive(Clone, Copy)]
pub struct Noise {
    /// Two runs differ by up to this amount,
    pub floor: f64,
    /// and this share of the figure.
    pub share: f64,
    /// The share by which the cost of a row may change past the sizes that were measured.
    pub drift: f64,
}

impl Noise {
    /// A last chunk that is partly filled adds one.
    pub const COUNT: Noise = Noise { floor: 1.0, share: 0.002, drift: 0.03 };
    /// The longest of many waits.
    pub const WAIT: Noise = Noise { floor: 0.002, share: 0.5, drift: 0.25 };

    pub fn sample(self, rows: u64, value: f64) -> Sample {
        // A figure that is small beside the floor must not pass for flat when it doubles.
        Sample { rows: rows as f64, value, noise: self.floor.min(BEND * value) + self.share * value, cache: 0.0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub rows: f64,
    pub value: f64,
    /// How far two runs differ.
    pub noise: f64,
    /// What a cache that is not yet full may still add. A rise within that is no proof of growth.
    pub cache: f64,
}

/// One figure over growing sizes.
#[derive(Clone)]
pub struct Series {
    /// Smallest first.
    pub samples: Vec<Sample>,
    pub nature: Nature,
    pub drift: f64,
    /// Under this size the job's chunk was not yet full.
    pub usable_from: f64,
}

impl Series {
    pub fn new(points: &[(u64, f64)], nature: Nature, noise: Noise) -> Series {
        let samples = points.iter().map(|&(rows, value)| noise.sample(rows, value)).collect();
        Series { samples, nature, drift: noise.drift, usable_from: 0.0 }
    }

    /// The sizes that a curve may be drawn through. Each is about twice the one before or more, so that a buffer that
    /// doubles shows in every step. A count that falls has changed its plan, and the sizes before that are left out.
    pub fn usable(&self) -> Vec<Sample> {
        let mut kept: Vec<Sample> = Vec::new();
        for sample in self.samples.iter().rev().filter(|sample| sample.rows >= self.usable_from) {
            match kept.last() {
                Some(larger) if self.nature == Nature::Counter && rises(larger, sample) => break,
                Some(larger) if larger.rows + 1.0 < 2.0 * sample.rows => {}
                _ => kept.push(*sample),
            }
        }
        kept.reverse();
        kept
    }

    /// Whether a line through earlier sizes came near the last, be the growth clear or not.
    pub fn is_nearly_straight(&self) -> bool {
        let Some(&[first, before, last]) = self.usable().last_chunk() else { return false };
        Miss::of(&[first, before], &last).by.abs() <= BEND * (last.value - before.value)
    }

    fn growth(&self, usable: &[Sample]) -> Option<Growth> {
        let is_memory = self.nature == Nature::Memory;
        let [.., before, last] = usable else { return None };
        // Memory that has levelled off needs no third size over its chunk.
        if (if is_memory { &self.samples } else { usable }).len() < LEAST_SIZES {
            return None;
        }
        let (rise, noise) = (last.value - before.value, (before.noise + last.noise) / 2.0);
        let line = usable.last_chunk().map(|[first, ..]: &[_; 3]| (first, Miss::of(&[*first, *before], last)));
        if rise <= noise {
            let creeps =
                line.is_some_and(|(first, line)| last.value - first.value > noise && line.by.abs() <= rise.max(0.0));
            let could_hide_leak = is_memory && noise > SMALLEST_LEAK * (last.rows - before.rows);
            return (!creeps && !could_hide_leak).then_some(Growth::Flat);
        }
        let (_, line) = line.filter(|(first, _)| rises(first, before) && rises(before, last))?;
        if line.by > line.noise {
            // Memory bends upwards for many reasons, and hardly ever for a square, so that must hold at two sizes.
            // So must a slight bend of any figure, which longer keys or another plan can make.
            let earlier = &usable[..usable.len() - 1];
            let needs_two = is_memory || line.by <= BEND * rise && earlier.len() >= LEAST_SIZES;
            if is_quadratic(usable) && (!needs_two || is_quadratic(earlier)) {
                return Some(Growth::Quadratic);
            }
            // The bend of N log N fades. One that has not been seen to fade may be a square that is still small.
            let fades = earlier.last_chunk::<3>().is_some_and(|three| Miss::of(three, last).by < 0.0);
            if !is_memory && !fades {
                return None;
            }
        }
        (line.by.abs() <= line.noise + BEND * rise).then_some(Growth::Linear)
    }
}

/// Whether the figure is larger at `to` by more than noise and a cache explain.
pub fn rises(from: &Sample, to: &Sample) -> bool {
    to.value - from.value > (from.noise + from.cache + to.noise + to.cache) / 2.0
}

/// The share that each sample has in the value at `rows` of the polynomial through them all.
fn weights(through: &[Sample], rows: f64) -> impl Iterator<Item = (f64, &Sample)> {
    through.iter().map(move |own| {
        let others = through.iter().filter(|other| other.rows != own.rows);
        (others.map(|other| (rows - other.rows) / (own.rows - other.rows)).product(), own)
    })
}

/// That value, and how far the samples' noise moves it.
fn predict(through: &[Sample], rows: f64) -> (f64, f64) {
    weights(through, rows).fold((0.0, 0.0), |(value, noise), (weight, sample)| {
        (value + weight * sample.value, noise + weight.abs() * (sample.noise + sample.cache) / 2.0)
    })
}

/// How far a size lies above a curve that had not seen it.
#[derive(Clone, Copy, Default)]
struct Miss {
    by: f64,
    /// How far noise alone could put it.
    noise: f64,
}

impl Miss {
    fn of(through: &[Sample], unseen: &Sample) -> Miss {
        let (value, noise) = predict(through, unseen.rows);
        Miss { by: unseen.value - value, noise: noise + unseen.noise / 2.0 }
    }

    /// Of the better of two parabolas: through three earlier sizes, and through two and no cost for no rows.
    fn of_parabola(usable: &[Sample]) -> Option<Miss> {
        let (last, earlier) = usable.split_last()?;
        let &[first, before] = earlier.last_chunk()?;
        let origin = Sample { rows: 0.0, value: 0.0, noise: 0.0, cache: 0.0 };
        let parabolas = earlier.last_chunk().copied().into_iter().chain([[origin, first, before]]);
        parabolas.map(|three| Miss::of(&three, last)).min_by(|a, b| a.by.abs().total_cmp(&b.by.abs()))
    }
}

/// Whether a line missed the last size, and a parabola explains most of that miss.
fn is_quadratic(usable: &[Sample]) -> bool {
    let (Some([first, before, last]), Some(parabola)) = (usable.last_chunk(), Miss::of_parabola(usable)) else {
        return false;
    };
    let line = Miss::of(&[*first, *before], last);
    line.by > line.noise && parabola.by.abs() <= (parabola.noise + BEND * line.by).min(2.0 * BEND * line.by)
}

/// A figure as a curve that can be followed past the sizes that were measured.
#[derive(Clone)]
pub struct Model {
    pub growth: Growth,
    series: Series,
    /// The one, two or three sizes that the curve passes through.
    through: Vec<Sample>,
    /// By how much this shape missed the last size, when it had not seen it.
    miss: f64,
    /// A rise per row that the sizes can neither show nor rule out, and so goes into the high end alone.
    creep: f64,
    /// What each doubling of the rows adds to the high end.
    tail: f64,
    misses: Option<CacheMisses>,
    /// The size that was measured before the last.
    rows_before: f64,
    /// Where the curve is of a steadier figure than the RSS that it stands for.
    overhead: Option<Overhead>,
}

impl Model {
    /// None if the growth is unclear.
    pub fn fit(series: Series) -> Option<Model> {
        let usable = series.usable();
        let growth = series.growth(&usable)?;
        let [first, .., before, last] = usable[usable.len().saturating_sub(3)..] else {
            return Model::with_shape(series, growth);
        };
        // A leak shows in the last step and over both. A cache that has filled, or noise, does not.
        let slope = |from: Sample| (last.value - from.value) / (last.rows - from.rows);
        let creeps = growth == Growth::Flat && series.nature == Nature::Memory;
        let creep = if creeps { slope(first).min(slope(before)).max(0.0) } else { 0.0 };
        Some(Model { creep, ..Model::with_shape(series, growth)? })
    }

    /// For a noisy figure whose shape a steadier one has shown. None if it does not show that shape's cost.
    pub fn with_shape(series: Series, growth: Growth) -> Option<Model> {
        let usable = series.usable();
        let &[before, last] = usable.last_chunk()?;
        let first = usable.last_chunk().map(|&[first, _, _]| first);
        let line = first.map(|first| Miss::of(&[first, before], &last)).unwrap_or_default();
        let is_short_step = last.rows < 4.0 * before.rows;
        let (through, miss) = match growth {
            Growth::Flat => (vec![last], last.value - before.value),
            Growth::Linear => {
                // Over a longer stretch, noise tilts the line less.
                let is_straight = line.by.abs() <= line.noise && is_short_step;
                let from = first.filter(|first| is_straight && first.cache == 0.0).unwrap_or(before);
                (rises(&from, &last).then(|| vec![from, last])?, line.by)
            }
            Growth::Quadratic if line.by > 0.0 => {
                let through = match usable.last_chunk() {
                    // The clock's noise bends a parabola less if its sizes are further apart.
                    Some(&[a, _, b, _, c])
                        if series.nature == Nature::Duration && is_short_step && Miss::of(&[a, b], &c).by > 0.0 =>
                    {
                        vec![a, b, c]
                    }
                    _ => vec![first?, before, last],
                };
                (through, Miss::of_parabola(&usable)?.by.clamp(-line.by, line.by))
            }
            _ => return None,
        };
        Some(Model {
            growth,
            series,
            through,
            miss,
            creep: 0.0,
            tail: 0.0,
            misses: None,
            rows_before: before.rows,
            overhead: None,
        })
    }

    /// A count over growing sizes. `noise` is relative, and 0 for an exact count. None if its growth is unclear.
    pub fn of_counts(points: &[(u64, f64)], noise: f64) -> Option<Model> {
        Model::fit(Series::new(points, Nature::Counter, Noise { share: Noise::COUNT.share + noise, ..Noise::COUNT }))
    }

    /// The length of a wait, such as a transaction or a lock, over growing sizes. None if its growth is unclear.
    pub fn of_seconds(points: &[(u64, f64)]) -> Option<Model> {
        Model::fit(Series::new(points, Nature::Duration, Noise::WAIT))
    }

    /// Whether the last size lies further above the curve than its shape allows.
    pub fn was_outrun(&self) -> bool {
        let Some(&[first, before, last]) = self.series.usable().last_chunk() else { return false };
        self.miss > Miss::of(&[first, before], &last).noise + BEND * (last.value - before.value)
    }

    fn last(&self) -> &Sample {
        &self.through[self.through.len() - 1]
    }

    pub fn with_creep(self, per_row: f64) -> Model {
        Model { creep: self.creep + per_row, ..self }
    }

    /// The longest of many waits has no bound. Each doubling of their number may add as much as two runs differ by.
    pub fn with_long_tail(self) -> Model {
        Model { tail: self.last().noise, ..self }
    }

    pub fn with_misses(self, misses: Option<CacheMisses>) -> Model {
        Model { misses, ..self }
    }

    pub fn with_overhead(self, overhead: Overhead) -> Model {
        Model { overhead: Some(overhead), ..self }
    }

    pub fn overhead(&self) -> Option<&Overhead> {
        self.overhead.as_ref()
    }

    pub fn at(&self, rows: f64) -> Estimate {
        let mut own = self.curve_at(rows);
        if let Some(misses) = self.misses.filter(|_| rows > self.last().rows) {
            // The curve already has those of the sizes that it passes through.
            let seen: f64 = weights(&self.through, rows).map(|(weight, sample)| weight * misses.at(sample.rows)).sum();
            let [low, value, high] = SECONDS_PER_MISS.map(|seconds| seconds * (misses.at(rows) - seen).max(0.0));
            own = Estimate { value: own.value + value, low: own.low + low, high: own.high + high };
        }
        self.overhead().map_or(own, |overhead| overhead.at(rows, own))
    }

    fn curve_at(&self, rows: f64) -> Estimate {
        let (samples, last) = (&self.series.samples, self.last());
        let (value, below, above) = match samples.iter().position(|sample| sample.rows >= rows) {
            Some(next) => {
                let (value, noise) = predict(&samples[next.saturating_sub(1)..=next], rows);
                (value, 2.0 * noise, 2.0 * noise)
            }
            None => {
                let (value, noise) = predict(&self.through, rows);
                // The last size may be off by as much as it was missed by. That moves the curve more, the further it goes.
                let leverage = weights(&self.through, rows).last().map_or(1.0, |(weight, _)| weight);
                let missed = leverage * self.miss.abs();
                // A line that fell short may do so again at every step.
                let steps = (rows / last.rows).ln() / (last.rows / self.rows_before).ln();
                let repeats =
                    if self.growth == Growth::Linear && self.miss > 0.0 { steps.sqrt().max(1.0) } else { 1.0 };
                let drift = self.series.drift * (value - last.value);
                let is_constant = self.growth == Growth::Flat && self.series.nature == Nature::Counter;
                let noise = if is_constant { 0.0 } else { noise + last.noise / 2.0 };
                let error = |missed: f64| noise.max(missed).hypot(drift);
                let unseen = self.creep * (rows - last.rows) + self.tail * (rows / last.rows).log2();
                (value, error(missed), error(missed * repeats) + last.cache / 2.0 + unseen)
            }
        };
        // The low end is a ratio, and so never below 0.
        Estimate { value, low: if value > 0.0 { value * value / (value + below) } else { 0.0 }, high: value + above }
    }

    pub fn cost(&self) -> Option<Cost> {
        let [fixed, with_one_row] = [0.0, 1.0].map(|rows| predict(&self.through, rows).0);
        let own = Cost { fixed: fixed.max(0.0), per_row: with_one_row - fixed };
        (self.growth != Growth::Quadratic).then(|| self.overhead().map_or(own, |overhead| overhead.cost(own)))
    }

    /// The size at which it reaches `value`, if it ever does.
    pub fn rows_at(&self, value: f64) -> Option<u64> {
        let (mut low, mut high) = (0, 1u64 << 50);
        let is_over = |rows: u64| self.at(rows as f64).value > value;
        while low < high {
            let middle = (low + high) / 2;
            if is_over(middle) { high = middle } else { low = middle + 1 }
        }
        is_over(high).then_some(high)
    }
}
