//! Where in the user's own code a strategy sends its statements and holds its memory. No text here holds a row's value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What the explaining trials of one strategy found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Lines {
    /// The line that sent most calls of each statement, by the statement's text. One whose line is in doubt is absent.
    pub statements: BTreeMap<String, Place>,
    /// The lines whose share of memory grows with the rows, the largest first.
    pub memory: Vec<MemoryLine>,
    /// Why lines that were looked for are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_found: Option<String>,
    /// The frameworks that statements passed through, in lower case, such as `django`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frameworks: Vec<String>,
    /// Memory over time, with the statements marked on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

/// A line of the user's code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Place {
    /// `file:line`, relative to the working folder.
    pub line: String,
    /// The function that it is in. None at the top level of a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The `file:line` of the few frames of the user's code that led to it, the nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<String>,
    /// The number and text of a few lines around it. Empty if they hold a password or other secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<(u32, String)>,
}

/// A line whose memory grows with the rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryLine {
    /// The line.
    pub place: Place,
    /// What each row adds.
    pub bytes_per_row: f64,
    /// The variable that keeps the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// If false, only the loop or function is known, and `place` is its start.
    pub is_exact: bool,
    /// Whether it was seen to add to a container, and did not take its memory in one go.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps: bool,
}

/// One explaining trial over time. Its seconds include what the explaining costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The size.
    pub rows: u64,
    /// Seconds and bytes of RSS.
    pub rss: Vec<(f32, u64)>,
    /// The statements that took the most time, in the order of their first calls.
    pub statements: Vec<StatementSpan>,
}

/// When a statement was in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatementSpan {
    /// The statement.
    pub text: String,
    /// The times that it was run.
    pub calls: u64,
    /// The seconds at its first call.
    pub first: f32,
    /// The seconds at its last call.
    pub last: f32,
}

impl Place {
    /// The two parts of `line`.
    pub fn file_and_number(&self) -> Option<(&str, u32)> {
        let (file, number) = self.line.rsplit_once(':')?;
        Some((file, number.parse().ok()?))
    }
}
