//! A strategy's statements over all sizes, and the causes of trouble at scale that follow from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Growth, Usage};

/// All the SQL that is the same once its values are taken out. Each point's `sql` has its figures.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statement {
    /// The SQL, with `?` for a value and `…` for a list of them.
    pub text: String,
    /// `file:line` of the user's code that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// How each of its figures grows.
    pub growth: BTreeMap<Measure, Growth>,
}

/// One figure of a statement's [`Usage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    /// The times that it was run.
    Calls,
    /// The rows that it returned or changed.
    Rows,
    /// The most rows in one answer.
    MostRows,
    /// The rows examined, or SQLite's VM steps.
    Examined,
    /// The most parameters of one call.
    Parameters,
    /// The bytes of its largest call.
    Bytes,
    /// The seconds of all its calls.
    Time,
}

impl Usage {
    /// One of its figures.
    pub fn get(&self, measure: Measure) -> Option<f64> {
        Some(match measure {
            Measure::Calls => self.calls as f64,
            Measure::Rows => self.rows as f64,
            Measure::MostRows => self.most_rows as f64,
            Measure::Examined => self.examined? as f64,
            Measure::Parameters => self.most_parameters as f64,
            Measure::Bytes => self.most_bytes as f64,
            Measure::Time => self.seconds,
        })
    }
}

/// A kind of trouble at scale.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum FindingKind {
    /// Memory grows, and one call returns a number of rows that grows.
    WholeResult,
    /// Memory grows as rows pass, though they arrive in pieces.
    Leak,
    /// A statement's calls grow with the rows, and each handles a row or a few.
    QueryPerRow,
    /// A statement's work grows faster than the rows.
    RepeatedScan,
    /// A statement's parameters or bytes grow with the rows, and will pass the database's limit.
    GrowingStatement,
    /// A writing transaction, and so its row locks, lasts longer as the rows grow.
    LongTransaction,
    /// A lock that stops a whole table's readers or writers is held for a time that grows.
    TableLock,
}

/// A named cause of trouble at scale.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// What the job does, in a sentence.
    pub summary: String,
    /// The statement at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    /// The table that is scanned or locked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// `file:line` of the user's code at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// What was measured.
    pub evidence: String,
    /// What it costs at the forecast size.
    pub cost: FindingCost,
    /// What to change.
    pub remedy: String,
}

/// What a finding costs at the forecast size. What does not apply, or is not known, is absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FindingCost {
    /// In a few words.
    pub text: String,
    /// The memory that it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<f64>,
    /// The time that it takes, or makes others wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// The size from which the job passes a limit, if that is within the forecast size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fails_at: Option<u64>,
}

/// An index that was made in the scratch database, and what it did for a statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexProof {
    /// The SQL that made it.
    pub index: String,
    /// The size.
    pub rows: u64,
    /// What the statement examined without it.
    pub examined_before: u64,
    /// And with it.
    pub examined_after: u64,
}

/// The most that one statement may hold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StatementLimits {
    /// Its parameters.
    pub parameters: u64,
    /// Its bytes.
    pub bytes: u64,
}
