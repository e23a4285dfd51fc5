//! The checks that need no stored state. What cannot be decided never passes.

use std::str::FromStr;

use rowgauge_io::error::{Error, Result, refuse, unknown};
use rowgauge_io::text::units;

use super::memory_need;
use crate::results::metric::Nature;
use crate::results::{Check, Estimate, FindingKind, Growth, Metric, Outcome, Results, Status, StrategyResult, median};

/// `rss=flat`, or `keyset:rss=flat` for one strategy: at most this growth.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub strategy: Option<String>,
    pub metric: Metric,
    pub at_most: Growth,
}

impl FromStr for Expectation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Expectation> {
        let Some((subject, growth)) = text.rsplit_once('=') else {
            refuse!("write it as METRIC=GROWTH, such as rss=flat")
        };
        let (strategy, metric) = subject
            .rsplit_once(':')
            .map_or((None, subject), |(strategy, metric)| (Some(strategy.trim().to_owned()), metric));
        let metric: Metric = metric.parse()?;
        if metric.nature() == Nature::Ratio {
            refuse!("{metric} is a ratio and has no growth");
        }
        let classes = [Growth::Flat, Growth::Linear, Growth::Quadratic];
        let at_most = classes.into_iter().find(|class| class.to_string().eq_ignore_ascii_case(growth.trim()));
        Ok(Expectation {
            strategy,
            metric,
            at_most: at_most.ok_or_else(|| unknown("growth", growth, classes.map(|class| class.to_string())))?,
        })
    }
}

/// `keyset/cursor=1.5`: the one takes at most this many times as long as the other.
#[derive(Clone, Debug)]
pub struct TimeRatio {
    pub strategy: String,
    pub reference: String,
    pub at_most: f64,
}

impl FromStr for TimeRatio {
    type Err = Error;

    fn from_str(text: &str) -> Result<TimeRatio> {
        let parse = || {
            let (names, ratio) = text.rsplit_once('=')?;
            let (strategy, reference) = names.split_once('/').filter(|(a, b)| a.trim() != b.trim())?;
            let at_most = ratio
                .trim()
                .trim_end_matches('x')
                .parse()
                .ok()
                .filter(|&ratio: &f64| ratio > 0.0 && ratio.is_finite())?;
            Some(TimeRatio { strategy: strategy.trim().to_owned(), reference: reference.trim().to_owned(), at_most })
        };
        parse().ok_or_else(|| Error::input("write it as STRATEGY/OTHER=RATIO, such as keyset/cursor=1.5"))
    }
}

pub fn check(strategy: &str, subject: impl Into<String>, status: Status, message: impl Into<String>) -> Check {
    Check {
        strategy: strategy.to_owned(),
        subject: subject.into(),
        metric: None,
        kind: None,
        status,
        message: message.into(),
    }
}

/// Its subject is the metric's name, and then `aspect`.
pub fn metric_check(strategy: &str, metric: Metric, aspect: &str, (status, message): (Status, String)) -> Check {
    Check { metric: Some(metric), ..check(strategy, format!("{metric} {aspect}"), status, message) }
}

pub fn outcome(strategy: &StrategyResult) -> Check {
    let Some(point) = strategy.trouble() else {
        let status = if strategy.last_ok().is_some() { Status::Passed } else { Status::Undecided };
        return check(&strategy.name, "result", status, format!("right at {} sizes", strategy.points.len()));
    };
    let status = match point.outcome {
        Outcome::NotRun => Status::Undecided,
        // A crash that comes with size is the job's own. One at the first size may be the set-up's.
        Outcome::Failed if strategy.last_ok().is_none() => Status::Undecided,
        Outcome::Timeout if point.slowdown.is_some() => Status::Undecided,
        _ => Status::Failed,
    };
    check(
        &strategy.name,
        "result",
        status,
        format!("{} at {}: {}", point.outcome, units::rows(point.rows), point.detail.as_deref().unwrap_or_default()),
    )
}

pub fn churn(strategy: &StrategyResult) -> Option<Check> {
    let churn = strategy.worst_churn()?;
    let status = if churn.wrong_rows() == 0 { Status::Passed } else { Status::Failed };
    Some(check(
        &strategy.name,
        "churn",
        status,
        format!("of the untouched rows, it missed {} and repeated {}", churn.missed, churn.repeated),
    ))
}

/// What would make an unclear growth clear.
fn advice(strategy: &StrategyResult) -> &str {
    strategy.cut_short.as_deref().unwrap_or("larger sizes would tell")
}

/// `origin` says where the limit comes from, as in "expected" or "was".
pub fn growth(strategy: &StrategyResult, metric: Metric, at_most: Growth, origin: &str) -> Check {
    let figures: Vec<_> = strategy
        .ok_points()
        .filter_map(|point| {
            Some(format!("{} at {}", metric.format(point.get(metric)?), units::count(point.rows as f64)))
        })
        .collect();
    let figures = figures[figures.len().saturating_sub(3)..].join(", ");
    let judgement = match strategy.growth.get(&metric) {
        None => (Status::Undecided, format!("{origin} {at_most}, but it was not measured")),
        Some(Growth::Unclear) => {
            (Status::Undecided, format!("{origin} {at_most}, now unclear ({figures}); {}", advice(strategy)))
        }
        Some(&found) => (
            if found <= at_most { Status::Passed } else { Status::Failed },
            format!("{origin} {at_most}, now {found} ({figures})"),
        ),
    };
    metric_check(&strategy.name, metric, "growth", judgement)
}

pub fn budget(strategy: &StrategyResult, rows: u64, budget: u64) -> Check {
    let (budget, limit) = (budget as f64, units::bytes(budget as f64));
    let measured = strategy.ok_points().chain(&strategy.confirmed);
    let mut measured = measured.filter_map(|point| Some((point.rows, point.get(Metric::Rss)?)));
    let proof = measured.find(|&(size, rss)| if rss > budget { size <= rows } else { size >= rows });
    let judgement = match (strategy.estimate(Metric::Rss), proof) {
        (_, Some((rows, rss))) => (
            if rss > budget { Status::Failed } else { Status::Passed },
            format!("the budget is {limit}, and it took {} at {}", units::bytes(rss), units::rows(rows)),
        ),
        (Some(rss), _)
            if let Some(heap) = strategy.heap_limit.filter(|heap| heap.may_be_reached())
                && (heap.is_surely_reached() || rss.low <= budget) =>
        {
            let status = if heap.is_surely_reached() { Status::Failed } else { Status::Undecided };
            (status, format!("the budget is {limit}, and it {}", memory_need::runs_out_of_heap(heap)))
        }
        (None, _) if strategy.trouble().is_some() => {
            (Status::Undecided, format!("the budget is {limit}, but too few of its trials ended well to forecast"))
        }
        (None, _) => {
            (Status::Undecided, format!("the budget is {limit}, but its growth is unclear; {}", advice(strategy)))
        }
        (Some(rss), _) => within(Metric::Rss, rss, budget, &format!("the budget is {limit}")),
    };
    metric_check(&strategy.name, Metric::Rss, &format!("at {}", units::rows(rows)), judgement)
}

/// The seconds that another writer may wait at the forecast size: for the longest transaction, or for a table's lock.
pub fn longest_wait(strategy: &StrategyResult) -> Option<Estimate> {
    let locked = strategy.findings.iter().filter(|finding| finding.kind == FindingKind::TableLock);
    let seen = strategy.points.iter().chain(&strategy.confirmed).filter_map(|point| Some(point.churn?.longest_wait));
    let least = locked.filter_map(|finding| finding.cost.seconds).chain(seen).fold(0.0, f64::max);
    let only_reads = strategy.last_ok()?.sql.as_ref().is_some_and(|sql| sql.writing_transactions.unwrap_or(0) == 0)
        && !strategy.growth.contains_key(&Metric::LongestTransaction);
    let none = only_reads.then_some(Estimate { value: 0.0, low: 0.0, high: 0.0 });
    let held = strategy.estimate(Metric::LongestTransaction).or(none)?;
    Some(Estimate { value: held.value.max(least), low: held.low.max(least), high: held.high.max(least) })
}

pub fn wait(strategy: &StrategyResult, rows: u64, limit: f64) -> Check {
    let allowed = format!("a writer may wait {}", units::seconds(limit));
    let judgement = match longest_wait(strategy) {
        None => (
            Status::Undecided,
            format!("{allowed}, but the length of its transactions is unclear; {}", advice(strategy)),
        ),
        Some(wait) => within(Metric::LongestTransaction, wait, limit, &allowed),
    };
    metric_check(&strategy.name, Metric::LongestTransaction, &format!("at {}", units::rows(rows)), judgement)
}

/// It passes if the whole range is within the limit, and fails if none of it is.
fn within(metric: Metric, forecast: Estimate, limit: f64, allowed: &str) -> (Status, String) {
    let status = match (forecast.high <= limit, forecast.low <= limit) {
        (true, _) => Status::Passed,
        (_, true) => Status::Undecided,
        _ => Status::Failed,
    };
    let [value, low, high] = [forecast.value, forecast.low, forecast.high].map(|figure| metric.format(figure));
    (status, format!("{allowed}, and the forecast {value} ({low} to {high})"))
}

/// The two ran in turn, so each pair of trials shared the machine's mood.
pub fn time_ratio(results: &Results, ratio: &TimeRatio) -> Check {
    let measure = || {
        let (strategy, reference) = (results.strategy(&ratio.strategy)?, results.strategy(&ratio.reference)?);
        let (own, other) = strategy
            .ok_points()
            .rev()
            .find_map(|own| Some((own, reference.ok_points().find(|other| other.rows == own.rows)?)))?;
        let mut ratios: Vec<_> = own
            .samples
            .get(&Metric::Time)?
            .iter()
            .zip(other.samples.get(&Metric::Time)?)
            .map(|(own, other)| own / other)
            .collect();
        Some((median(&mut ratios), own.rows))
    };
    let judgement = match measure() {
        None => (Status::Undecided, "the two did not finish at a common size".to_owned()),
        Some((found, rows)) => (
            if found <= ratio.at_most { Status::Passed } else { Status::Failed },
            format!("expected at most {}x, now {}x at {}", ratio.at_most, units::figure(found), units::rows(rows)),
        ),
    };
    metric_check(&ratio.strategy, Metric::Time, &format!("against {}", ratio.reference), judgement)
}
