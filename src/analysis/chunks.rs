//! Where a job's chunk is. Under that size a chunk still grows with the table, and flat memory looks linear.

use super::convergence::ROWS_PAST_ANY_CHUNK;
use super::model::BEND;
use crate::results::{Point, StrategyResult, Usage};

/// An answer of fewer rows takes no memory to speak of.
const LEAST_CHUNK: u64 = 100;

pub struct Chunks {
    /// The least size at which every known chunk is full.
    pub full_from: u64,
    /// Whether a statement that asks for a limited number of rows still got them all in one answer.
    pub is_one_filling: bool,
}

fn usage<'a>(point: &'a Point, text: &str) -> Option<&'a Usage> {
    point.sql.as_ref()?.statements.get(text)
}

/// A driver may fetch a first few rows by themselves.
fn is_one_answer(usage: &Usage) -> bool {
    usage.rows.saturating_sub(usage.most_rows) < LEAST_CHUNK
}

/// A LIMIT inside brackets is a subquery's, and does not bound the answer.
fn is_limited(text: &str) -> bool {
    let text = text.to_uppercase();
    let end = text.rsplit(')').next().unwrap_or_default();
    end.contains(" LIMIT ") || (text.starts_with("FETCH ") || end.contains(" FETCH ")) && !end.contains(" ALL ")
}

impl Chunks {
    pub fn of(strategy: &StrategyResult) -> Chunks {
        let full_from = strategy.chunk.unwrap_or(0) * strategy.workers.unwrap_or(1);
        let mut chunks = Chunks { full_from, is_one_filling: false };
        let mut points = strategy.ok_points().rev();
        let (Some(last), Some(before)) = (points.next(), points.next()) else { return chunks };
        for (text, now) in last.sql.iter().flat_map(|sql| &sql.statements) {
            let Some(was) = usage(before, text).filter(|was| now.most_rows >= LEAST_CHUNK && now.rows > was.rows)
            else {
                continue;
            };
            let is_full = |usage: &Usage| usage.most_rows as f64 >= (1.0 - BEND) * now.most_rows as f64;
            if is_one_answer(now) {
                let is_fetched = now.calls == 1 && now.most_rows < now.rows;
                chunks.is_one_filling |=
                    !is_full(was) && now.rows < ROWS_PAST_ANY_CHUNK && (is_fetched || is_limited(text));
            } else if is_full(was) || is_one_answer(was) {
                let first_full = strategy.ok_points().find(|point| usage(point, text).is_some_and(is_full));
                chunks.full_from = chunks.full_from.max(first_full.map_or(0, |point| point.rows));
            }
        }
        chunks
    }
}
