//! Names the causes of trouble at scale. Each comes from growth, never from a bare count.

mod growing_statement;
mod locks;
mod memory;
mod query_per_row;
mod remedies;
mod repeated_scan;
mod series;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use rowgauge_io::db::Engine;
use rowgauge_io::text::units;
use strum::VariantArray;

use self::remedies::Framework;
pub use self::repeated_scan::pages_by_offset;
use self::series::StatementSeries;
pub use self::series::{SAMPLING_NOISE, Trend};
use super::model::LEAST_SIZES;
use super::verdict::rough_in_unit;
use crate::results::{
    Finding, FindingCost, FindingKind, Measure, Metric, Point, RunOptions, SqlActivity, StrategyResult,
};

/// Without a budget, memory past this is put before all else.
const MUCH_MEMORY: f64 = (1u64 << 30) as f64;

const STATEMENTS_IN_BRIEF: usize = 10;

/// What is known of one strategy.
struct Evidence<'a> {
    strategy: &'a StrategyResult,
    options: &'a RunOptions,
    /// The points whose statements were recorded, smallest first.
    sizes: Vec<(&'a Point, &'a SqlActivity)>,
    /// Those of the largest size, the slowest first.
    statements: Vec<StatementSeries<'a>>,
    framework: Option<&'static Framework>,
}

/// What looking for one kind of finding came to.
#[derive(Default)]
struct Search {
    found: Vec<Finding>,
    /// Why there may be one that was not found.
    doubt: Option<String>,
}

impl Search {
    fn doubt(&mut self, what: &str, statement: &str) {
        let start: String = statement.chars().take(60).collect();
        let cut = if start.len() < statement.len() { "…" } else { "" };
        self.doubt.get_or_insert_with(|| format!("{what} of `{start}{cut}` is unclear; larger sizes would tell"));
    }
}

impl<'a> Evidence<'a> {
    fn of(strategy: &'a StrategyResult, options: &'a RunOptions) -> Evidence<'a> {
        let sizes: Vec<_> = strategy.ok_points().filter_map(|point| Some((point, point.sql.as_ref()?))).collect();
        let texts = sizes.last().into_iter().flat_map(|(_, sql)| sql.statements.keys());
        let mut statements: Vec<_> = texts.map(|text| StatementSeries::of(text, &sizes)).collect();
        statements.sort_by(|a, b| b.last().seconds.total_cmp(&a.last().seconds));
        Evidence { framework: Framework::of(strategy, &statements), strategy, options, sizes, statements }
    }

    fn statement(&self, text: &str) -> Option<&StatementSeries<'a>> {
        self.statements.iter().find(|statement| statement.text == text)
    }

    fn forecast(&self) -> f64 {
        self.options.forecast as f64
    }

    /// As in "12k at 40k rows".
    fn at_largest(&self, figure: &str) -> String {
        format!("{figure} at {}", units::rows(self.sizes.last().map_or(0, |(point, _)| point.rows)))
    }

    fn line_of(&self, statement: &str) -> Option<String> {
        Some(self.strategy.lines.as_ref()?.statements.get(statement)?.line.clone())
    }

    fn finding(&self, kind: FindingKind, statement: Option<&str>, summary: impl Into<String>) -> Finding {
        Finding {
            kind,
            summary: summary.into(),
            statement: statement.map(str::to_owned),
            table: None,
            line: statement.and_then(|statement| self.line_of(statement)),
            evidence: String::new(),
            cost: FindingCost::default(),
            remedy: remedies::remedy(
                kind,
                self.framework,
                statement.unwrap_or_default(),
                self.options.engine().map(Engine::online_changes),
            ),
        }
    }

    /// Why the statements cannot show that there is no finding.
    fn gap(&self) -> Option<String> {
        match self.sizes.iter().find_map(|(_, sql)| sql.not_measured.as_ref()) {
            Some(reason) => Some(format!("its statements were not all measured: {reason}")),
            None if self.sizes.is_empty() => Some("its statements were not measured".into()),
            None if self.sizes.len() < LEAST_SIZES => Some(format!("that takes at least {LEAST_SIZES} sizes")),
            None if self.has_ever_more_statements() => {
                Some("it sends more different statements on more rows, so their calls cannot be added up".into())
            }
            None => None,
        }
    }

    /// As when the name of a table or column holds a row's key.
    fn has_ever_more_statements(&self) -> bool {
        let counts: Vec<_> = self.sizes.iter().map(|(point, sql)| (point.rows, sql.statements.len() as f64)).collect();
        let is_many =
            counts.last().is_some_and(|&(rows, count)| count * query_per_row::PAGE_ROWS as f64 >= rows as f64);
        is_many && Trend::of_counts(counts, 0.0).follows_rows() == Some(true)
    }

    fn search(&self, kind: FindingKind) -> Search {
        let mut search = match kind {
            FindingKind::WholeResult | FindingKind::Leak => return memory::search(self, kind),
            _ if self.sizes.len() < LEAST_SIZES => Search::default(),
            FindingKind::QueryPerRow => query_per_row::search(self),
            FindingKind::RepeatedScan => repeated_scan::search(self),
            FindingKind::GrowingStatement => growing_statement::search(self),
            FindingKind::LongTransaction => locks::long_transaction(self),
            FindingKind::TableLock => locks::table_locks(self),
        };
        search.doubt = self.gap().or(search.doubt);
        search
    }

    /// Why the sweep says nothing of production, if so: the job did no more work on more rows.
    fn shown_nothing(&self) -> Option<String> {
        let points: Vec<_> = self.strategy.ok_points().collect();
        let [first, .., last] = points[..] else { return None };
        let handles_no_rows = || Some("it handled no rows, so the data may match none of its conditions".to_owned());
        if last.get(Metric::RowsPerSecond) == Some(0.0) {
            return handles_no_rows();
        }
        let rises = |points: &mut dyn Iterator<Item = (u64, f64)>| series::keeps_rising(&points.collect::<Vec<_>>());
        let works_more = if self.sizes.len() == points.len()
            && self.sizes.iter().all(|(_, sql)| sql.not_measured.is_none())
        {
            let grows = |statement: &&StatementSeries| {
                [Measure::Calls, Measure::Rows, Measure::Examined]
                    .into_iter()
                    .any(|measure| rises(&mut statement.figures(measure)))
                    || statement.is_new_since(first.rows)
            };
            let growing: Vec<_> = self.statements.iter().filter(grows).collect();
            if !growing.is_empty() && growing.iter().all(|statement| statement.is_query() && statement.last().rows == 0)
            {
                return handles_no_rows();
            }
            // Not every change of a schema shows the rows that it examines.
            !growing.is_empty()
                || self.statements.iter().any(StatementSeries::changes_schema) && self.works_more(&points)
        } else {
            self.works_more(&points)
        };
        (!works_more).then(|| {
            format!("it did no more work on {} than on {}", units::rows(last.rows), units::count(first.rows as f64))
        })
    }

    fn works_more(&self, points: &[&Point]) -> bool {
        [Metric::DbWork, Metric::NetworkBytes, Metric::Allocations].into_iter().any(|metric| {
            let figures = points.iter().filter_map(|point| Some((point.rows, point.get(metric)?)));
            series::keeps_rising(&figures.collect::<Vec<_>>())
        })
    }
}

/// What ends the job comes first, the soonest first, and then what takes the longest.
fn by_cost(a: &Finding, b: &Finding) -> Ordering {
    let key = |Finding { cost, .. }: &Finding| {
        (cost.fails_at.unwrap_or(u64::MAX), cost.bytes < Some(MUCH_MEMORY), -cost.seconds.unwrap_or(0.0))
    };
    key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
}

/// Whether its statements leave a doubt that larger sizes would settle.
pub fn need_larger_sizes(strategy: &StrategyResult, options: &RunOptions) -> bool {
    let evidence = Evidence::of(strategy, options);
    let mut kinds =
        FindingKind::VARIANTS.iter().filter(|kind| !matches!(kind, FindingKind::WholeResult | FindingKind::Leak));
    evidence.gap().is_none() && kinds.any(|&kind| evidence.search(kind).doubt.is_some())
}

/// Fills in the statements and the findings. The growth of its metrics must be known.
pub fn conclude(strategy: &mut StrategyResult, options: &RunOptions) {
    let evidence = Evidence::of(strategy, options);
    let (mut findings, mut undecided) = (Vec::new(), Vec::new());
    for &kind in FindingKind::VARIANTS {
        let Search { found, doubt } = evidence.search(kind);
        undecided.extend(doubt.map(|doubt| (kind, doubt)));
        findings.extend(found);
    }
    findings.sort_by(by_cost);
    let statements = evidence.statements.iter().map(|series| series.summary(evidence.line_of(series.text))).collect();
    (strategy.shown_nothing, strategy.statements) = (evidence.shown_nothing(), statements);
    strategy.sql =
        strategy.statements.iter().take(STATEMENTS_IN_BRIEF).map(|statement| statement.text.clone()).collect();
    (strategy.findings, strategy.undecided) = (findings, undecided.into_iter().collect());
}

/// The seconds that a statement takes at the forecast size, if its time follows `trend`.
fn scaled_seconds(evidence: &Evidence, statement: &StatementSeries, trend: &Trend) -> Option<f64> {
    // Counting slows a job down, and no statement takes longer than the whole of a timed trial.
    let whole = evidence.sizes.last()?.0.get(Metric::Time).unwrap_or(f64::INFINITY);
    Some(rough_in_unit(Metric::Time, statement.last().seconds.min(whole) * trend.factor_at(evidence.forecast())?))
}
