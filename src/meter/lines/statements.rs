//! Decides which line sends each statement.

use std::collections::BTreeMap;
use std::time::Instant;

use super::log::Stack;
use super::source::{self, Sources};
use super::{Calls, Collected};
use crate::results::{Place, SqlActivity, StatementSpan};

/// The share of a statement's calls that a line must send. They are only sampled, so half is not enough.
const MAJORITY: f64 = 0.6;
const MOST_SPANS: usize = 6;

/// Each with a part of the path of its files.
const FRAMEWORKS: [(&str, &str); 8] = [
    ("django", "/django/db/"),
    ("sqlalchemy", "/sqlalchemy/"),
    ("pandas", "/pandas/io/"),
    ("eloquent", "/illuminate/database/"),
    ("doctrine", "/doctrine/orm/"),
    ("activerecord", "/active_record/"),
    ("knex", "/knex/"),
    ("jdbc", "/jdbc/"),
];

impl Collected {
    pub fn places(&self, sources: &Sources) -> BTreeMap<String, Place> {
        let place = |calls: &Calls| Some((calls.text.clone(), sources.place(&self.main_sender(calls, sources)?)?));
        self.calls.iter().filter_map(place).collect()
    }

    /// Each answer stands for the calls since the one that was asked about before it.
    fn main_sender(&self, calls: &Calls, sources: &Sources) -> Option<Stack> {
        let (mut lines, mut all, mut before) = (BTreeMap::<_, (f64, Stack)>::new(), 0.0, 0);
        for &(number, question) in &calls.questions {
            let weight = number.saturating_sub(std::mem::replace(&mut before, number)).max(1) as f64;
            let Some(own) = self.answers.get(&question).map(|stack| sources.own(stack)) else { continue };
            all += weight;
            if let Some(line) = source::line_of(&own) {
                let sent = lines.entry(line).or_default();
                *sent = (sent.0 + weight, own);
            }
        }
        lines.into_values().find(|(weight, _)| *weight >= MAJORITY * all).map(|(_, stack)| stack)
    }

    pub fn frameworks(&self, sources: &Sources) -> Vec<String> {
        let libraries = self.answers.values().flatten().filter(|frame| !sources.is_own(&frame.0));
        let paths: std::collections::BTreeSet<_> = libraries.map(|frame| frame.0.to_ascii_lowercase()).collect();
        let seen = FRAMEWORKS.iter().filter(|(_, part)| paths.iter().any(|path| path.contains(part)));
        seen.map(|&(name, _)| name.to_owned()).collect()
    }

    /// When the statements that took the most time were in use, in seconds since `start`.
    pub fn spans(&self, activity: Option<&SqlActivity>, start: Instant) -> Vec<StatementSpan> {
        let took =
            |calls: &Calls| activity.and_then(|sql| sql.statements.get(&calls.text)).map_or(0.0, |usage| usage.seconds);
        let mut main: Vec<_> = self.calls.iter().collect();
        main.sort_by(|a, b| took(b).total_cmp(&took(a)));
        main.truncate(MOST_SPANS);
        main.sort_by_key(|calls| calls.first);
        let since = |at: Instant| at.saturating_duration_since(start).as_secs_f32();
        let span = |calls: &Calls| StatementSpan {
            text: calls.text.clone(),
            calls: calls.count,
            first: since(calls.first),
            last: since(calls.last),
        };
        main.into_iter().map(span).collect()
    }
}
