//! The two things that one value may not tell about itself: its decimal mark, and whether the day comes first.

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    #[value(alias = ".", alias = "dot")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

/// The order of a date that ends in its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// 31/12/2024
    Dmy,
    /// 12/31/2024
    Mdy,
}

/// Which of two conventions: 0 is the point or the day first, 1 the comma or the month first.
pub type Side = usize;

/// What is known about one column's convention.
#[derive(Clone, Copy, Default)]
pub struct Convention {
    /// Set by an option.
    pub given: Option<Side>,
    /// The sides that some value could only be read by.
    pub shown: [bool; 2],
    /// The side that ambiguous values are being read by.
    pub assumed: Option<Side>,
}

pub enum Trouble {
    Invalid(String),
    /// The value has two readings, and the rest of the file has to decide.
    Ambiguous,
}

impl From<&str> for Trouble {
    fn from(reason: &str) -> Trouble {
        Trouble::Invalid(reason.to_owned())
    }
}

impl Convention {
    /// The side that the column's values show, if they show exactly one.
    pub fn evidence(&self) -> Option<Side> {
        (self.shown[0] != self.shown[1]).then_some(usize::from(self.shown[1]))
    }

    /// Chooses the side for a value that can be read by those in `readable`, at least one of them.
    pub fn choose(&mut self, readable: [bool; 2], option: &str) -> Result<Side, Trouble> {
        match (self.given, readable) {
            (Some(side), _) if readable[side] => Ok(side),
            (Some(_), _) => Err(Trouble::Invalid(format!("it does not fit {option}"))),
            (None, [true, true]) => {
                self.assumed = self.assumed.or(self.evidence());
                self.assumed.ok_or(Trouble::Ambiguous)
            }
            (None, _) => {
                let side = usize::from(readable[1]);
                self.shown[side] = true;
                if self.assumed.is_some_and(|assumed| assumed != side) {
                    return Err(Trouble::Invalid(format!(
                        "the column mixes two conventions, so some of its values have two readings; see {option}"
                    )));
                }
                Ok(side)
            }
        }
    }
}
