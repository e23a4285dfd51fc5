//! The formats that other programs read: CSV, JUnit and Bencher.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use rowgauge_io::csv::runs_as_formula;
use serde_json::{Map, Value, json};

use crate::analysis::deny::{self, Denied};
use crate::analysis::gate;
use crate::results::{Metric, Results, Status};

pub fn csv(results: &Results) -> String {
    let text = |text: &str| if runs_as_formula(text.as_bytes()) { format!("'{text}") } else { text.to_owned() };
    let mut lines = vec![
        ["job", "strategy", "rows", "outcome", "digest", "db_work_unit"]
            .into_iter()
            .chain(Metric::ALL.iter().map(|metric| metric.name()))
            .map(text)
            .collect(),
    ];
    for strategy in &results.strategies {
        for point in strategy.points.iter().chain(&strategy.confirmed) {
            let (digest, unit) = (
                point.digest.as_deref().unwrap_or_default(),
                strategy.work_unit.map(|unit| unit.to_string()).unwrap_or_default(),
            );
            let about =
                [&results.job, &strategy.name, &point.rows.to_string(), &point.outcome.to_string(), digest, &unit]
                    .map(text);
            let figures =
                Metric::ALL.iter().map(|&metric| point.get(metric).map(|value| value.to_string()).unwrap_or_default());
            lines.push(about.into_iter().chain(figures).collect::<Vec<_>>());
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    lines.iter().try_for_each(|line| writer.write_record(line)).expect("every line has the same fields");
    String::from_utf8(writer.into_inner().expect("memory does not fail")).expect("the fields are text")
}

/// Without a gate, each strategy's result is a test, and so is each finding in the user's own code.
pub fn junit(results: &Results) -> String {
    let of_user = results.strategies.iter().filter(|strategy| !strategy.is_built_in());
    let found = of_user
        .flat_map(|strategy| deny::checks(strategy, &[Denied(None)], &[]))
        .filter(|check| check.status == Status::Failed);
    let mut checks: Vec<_> = match &results.checks[..] {
        [] => found.chain(results.strategies.iter().map(gate::outcome)).collect(),
        checks => checks.to_vec(),
    };
    checks.sort_by_key(|check| check.kind.is_none() || check.status != Status::Failed);
    let mut suite = TestSuite::new(super::prose::heading(results));
    for check in &checks {
        let mut status = match check.status {
            Status::Passed => TestCaseStatus::success(),
            Status::Undecided => TestCaseStatus::non_success(NonSuccessKind::Error),
            Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        status.set_message(check.message.as_str());
        let mut case = TestCase::new(check.subject.as_str(), status);
        case.set_classname(check.strategy.as_str());
        suite.add_test_case(case);
    }
    let mut report = Report::new("rowgauge");
    report.add_test_suite(suite);
    report.to_string().expect("memory does not fail")
}

pub fn bencher(results: &Results) -> String {
    let mut benchmarks = Map::new();
    for strategy in &results.strategies {
        for point in strategy.ok_points() {
            let measure = |(metric, value): (&Metric, &f64)| {
                // Bencher plots a measure across benchmarks, so each unit of work is a measure of its own.
                let unit = strategy
                    .work_unit_of(*metric)
                    .map(|unit| format!("_{}", unit.to_string().to_lowercase().replace(' ', "_")));
                let mut figure = json!({ "value": value });
                if let Some(samples) = point.samples.get(metric).filter(|samples| samples.len() > 1) {
                    figure["lower_value"] = samples.iter().copied().fold(*value, f64::min).into();
                    figure["upper_value"] = samples.iter().copied().fold(*value, f64::max).into();
                }
                (format!("{metric}{}", unit.unwrap_or_default()), figure)
            };
            benchmarks.insert(
                format!("{}/{}/{}", results.job, strategy.name, point.rows),
                Value::Object(point.metrics.iter().map(measure).collect()),
            );
        }
    }
    format!("{:#}\n", Value::Object(benchmarks))
}
