//! The two things that one value may not tell about itself: its decimal mark, and whether the day comes first.

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::EnumMessage, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum DecimalMark {
    /// 1,234.5
    #[strum(to_string = "point", serialize = ".", serialize = "dot")]
    Point,
    /// 1.234,5
    #[strum(to_string = "comma", serialize = ",")]
    Comma,
}

/// The order of a date that ends in its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::EnumMessage, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum DateOrder {
    /// 31/12/2024
    Dmy,
    /// 12/31/2024
    Mdy,
}

/// Which of two conventions: 0 is the point or the day first, 1 the comma or the month first.
pub type Side = usize;
pub const POINT: Side = 0;
pub const COMMA: Side = 1;
pub const DAY_FIRST: Side = 0;

/// What is known about one column's convention.
#[derive(Clone, Default)]
pub struct Convention {
    /// Set by an option.
    pub given: Option<Side>,
    /// The sign that amounts may carry.
    pub currency: Option<String>,
    /// Whether the file's separator suggests a decimal comma.
    pub semicolons: bool,
    /// For each side, how many values could only be read by it.
    pub shown: [u64; 2],
    /// How many values had two readings.
    pub ambiguous: u64,
    /// The side that those are being read by.
    pub assumed: Option<Side>,
    /// Whether that made the mark of some number a thousands separator.
    pub assumed_grouping: bool,
}

pub enum ValueError {
    Invalid(String),
    /// The value has two readings, and the rest of the file has to decide.
    Ambiguous,
    /// The value can only be read by this side, and earlier ones were read by the other.
    Conflict(Side),
}

impl From<&str> for ValueError {
    fn from(reason: &str) -> ValueError {
        ValueError::Invalid(reason.to_owned())
    }
}

impl Convention {
    /// As it was before any value was read.
    pub fn cleared(&self) -> Convention {
        Convention { shown: [0; 2], ambiguous: 0, assumed: None, assumed_grouping: false, ..self.clone() }
    }

    /// The side that the column's values show, if they show one.
    pub fn evidence(&self) -> Option<Side> {
        self.shown.iter().position(|&count| count > 0)
    }

    /// Chooses the side for a value that can be read by those in `readable`, at least one of them.
    #[inline]
    pub fn choose(&mut self, readable: [bool; 2], option: &str) -> Result<Side, ValueError> {
        if self.given.is_some_and(|side| !readable[side]) {
            return Err(ValueError::Invalid(format!("it does not fit {option}")));
        }
        if readable == [true, true] && self.given.is_none() {
            self.ambiguous += 1;
            return self.assumed.ok_or(ValueError::Ambiguous);
        }
        let side = self.given.unwrap_or(usize::from(readable[1]));
        if self.shown[1 - side] > 0 || self.assumed == Some(1 - side) {
            return Err(ValueError::Conflict(side));
        }
        self.shown[side] += 1;
        Ok(side)
    }
}
