//! A chart axis whose ticks fall where people would put them: 64 MiB, 1M rows, 10 s.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::results::metric::Unit;

const MOST_TICKS: usize = 6;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
/// Round times past ten seconds, each about twice or three times the last.
const CLOSE_TIMES: [f64; 16] = [
    30.0,
    MINUTE,
    2.0 * MINUTE,
    5.0 * MINUTE,
    10.0 * MINUTE,
    20.0 * MINUTE,
    HOUR,
    2.0 * HOUR,
    5.0 * HOUR,
    12.0 * HOUR,
    DAY,
    2.0 * DAY,
    5.0 * DAY,
    10.0 * DAY,
    30.0 * DAY,
    100.0 * DAY,
];
/// The same, each about ten times the last.
const FAR_TIMES: [f64; 6] = [2.0 * MINUTE, 20.0 * MINUTE, 3.0 * HOUR, 2.0 * DAY, 30.0 * DAY, 365.0 * DAY];

#[derive(Clone)]
pub struct Axis {
    unit: Unit,
    logarithmic: bool,
    low: f64,
    high: f64,
    ticks: Vec<f64>,
    /// What stands at each tick in place of its value.
    names: Vec<String>,
}

impl Axis {
    /// An axis that holds `values`: logarithmic if they span a wide range, and otherwise from zero.
    pub fn over(unit: Unit, values: impl IntoIterator<Item = f64>, prefer_logarithmic: bool) -> Axis {
        let (least, most) = values
            .into_iter()
            .filter(|value| *value > 0.0 && value.is_finite())
            .fold((f64::MAX, 0.0f64), |(least, most), value| (least.min(value), most.max(value)));
        let (least, most) = if most > 0.0 { (least, most) } else { (1.0, 1.0) };
        if !prefer_logarithmic && most / least < 20.0 || unit == Unit::Share {
            return Axis::from_zero(unit, most);
        }
        let margin = (most / least).powf(0.05).max(1.25).max((6.5 * least / most).sqrt());
        let (low, high) = (least / margin, most * margin);
        let within =
            |ticks: Vec<f64>| -> Vec<f64> { ticks.into_iter().filter(|tick| (low..=high).contains(tick)).collect() };
        let decades = |steps: &[f64]| {
            within((-9..19).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power))).collect())
        };
        let choices = match unit {
            Unit::Bytes => [1, 2, 4, 5, 10]
                .map(|step| within((0..64).step_by(step).map(|power| 2f64.powi(power)).collect()))
                .to_vec(),
            Unit::Seconds if high > 200.0 => {
                let short = decades(&[1.0]).into_iter().filter(|&tick| tick <= 10.0);
                let with_short = |long: &[f64]| short.clone().chain(within(long.to_vec())).collect();
                vec![with_short(&CLOSE_TIMES), with_short(&FAR_TIMES)]
            }
            _ => vec![decades(&[1.0, 2.0, 5.0]), decades(&[1.0, 3.0]), decades(&[1.0])],
        };
        let few = choices.iter().position(|ticks| ticks.len() <= MOST_TICKS).unwrap_or(choices.len() - 1);
        // Where one choice has too many and the next too few, the first is thinned.
        let ticks = &choices[if choices[few].len() < 2 { few.saturating_sub(1) } else { few }];
        Axis {
            unit,
            logarithmic: true,
            names: Vec::new(),
            low,
            high,
            ticks: ticks.iter().copied().step_by(ticks.len().div_ceil(MOST_TICKS).max(1)).collect(),
        }
    }

    pub fn from_zero(unit: Unit, most: f64) -> Axis {
        let least_step = most.max(1e-9) / (MOST_TICKS - 1) as f64;
        let step = match unit {
            Unit::Bytes => 2f64.powf(least_step.log2().ceil()),
            _ => [1.0, 2.0, 5.0, 10.0]
                .map(|step| step * 10f64.powf(least_step.log10().floor()))
                .into_iter()
                .find(|&step| step >= least_step)
                .unwrap_or(least_step),
        };
        let high = most.max(1e-9) * 1.08;
        Axis {
            unit,
            logarithmic: false,
            names: Vec::new(),
            low: 0.0,
            high,
            ticks: (0..).map(|count| f64::from(count) * step).take_while(|&tick| tick <= high).collect(),
        }
    }

    /// An axis of `count` places, counted from 1, some of which have names.
    pub fn of_names(count: usize, named: impl Iterator<Item = (usize, String)>) -> Axis {
        let (ticks, names) = named.map(|(place, name)| (place as f64, name)).unzip();
        Axis { unit: Unit::Count, logarithmic: false, low: 0.5, high: count as f64 + 0.5, ticks, names }
    }

    pub fn with_ticks(self, ticks: Vec<f64>) -> Axis {
        Axis { ticks, ..self }
    }

    pub fn is_logarithmic(&self) -> bool {
        self.logarithmic
    }

    pub fn label(&self, value: f64) -> String {
        let name = self.ticks.iter().position(|&tick| tick == value).and_then(|at| self.names.get(at).cloned());
        name.unwrap_or_else(|| if value == 0.0 { "0".to_owned() } else { self.unit.format(value) })
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let share = (scale(value.clamp(self.low, self.high)) - scale(self.low)) / (scale(self.high) - scale(self.low));
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.label(*value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logarithmic_axis_can_always_be_read() {
        for unit in [Unit::Seconds, Unit::Bytes, Unit::Count] {
            for (least, span) in
                (0..50).flat_map(|step| [1.0, 2.5, 7.0, 40.0, 1e3].map(|span| (1.3f64.powi(step), span)))
            {
                let ticks = Axis::over(unit, [least, least * span], true).ticks;
                assert!((2..=MOST_TICKS).contains(&ticks.len()), "{least} to {}: {ticks:?}", least * span);
            }
        }
    }
}
