//! Whether outputs in different tools' formats hold the same rows. The first field of a row is its id.

use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::contest::{Output, shell};

#[derive(Clone, Default)]
pub struct Summary {
    rows: u64,
    texts: u64,
    /// Numbers are summed and not hashed, since some tools print only fifteen digits.
    numbers: f64,
}

impl Summary {
    pub fn of(output: &Output) -> Summary {
        let mut summary = Summary::default();
        let lines = |path: &std::path::Path| {
            BufReader::new(File::open(path).expect("the output exists"))
                .split(b'\n')
                .map(|line| String::from_utf8(line.expect("it reads")).expect("it is UTF-8"))
        };
        match output {
            Output::Csv(path) => csv::Reader::from_path(path)
                .expect("the output exists")
                .records()
                .for_each(|record| summary.add(&record.expect("it is CSV"))),
            Output::Tabs(path) => lines(path.as_ref())
                .for_each(|line| summary.add(unescaped(&line, '\t', None).iter().map(String::as_str))),
            Output::Inserts(folder) => {
                let files = std::fs::read_dir(folder).expect("the output exists").flatten().map(|entry| entry.path());
                for line in files.flat_map(|file| lines(&file)).filter(|line| line.starts_with('(')) {
                    summary.add(
                        unescaped(line[1..].trim_end_matches([')', ',', ';']), ',', Some('"'))
                            .iter()
                            .map(String::as_str),
                    );
                }
            }
            Output::None => {}
            Output::Exported(command, path) => {
                shell(command);
                return Summary::of(&Output::Csv(path.clone()));
            }
        }
        summary
    }

    fn add<'a>(&mut self, fields: impl IntoIterator<Item = &'a str>) {
        let mut id = None;
        self.rows += 1;
        for (column, field) in (1..).zip(fields) {
            let id = *id.get_or_insert_with(|| field.parse::<u64>().expect("an id comes first"));
            let is_timestamp = field.len() >= 19 && field.as_bytes()[4] == b'-' && field.as_bytes()[13] == b':';
            let text = if is_timestamp { &field[..19].replace('T', " ") } else { field };
            match text.parse::<f64>() {
                Ok(number) if number.is_finite() => {
                    self.numbers += number * ((id + column) % 97) as f64 / if column == 1 { 1e6 } else { 1.0 }
                }
                _ if text.is_empty() || text == "NULL" => {}
                _ => {
                    self.texts = self
                        .texts
                        .wrapping_add(twox_hash::XxHash3_64::oneshot_with_seed(id * 100 + column, text.as_bytes()))
                }
            }
        }
    }

    pub fn agrees_with(&self, other: &Summary) -> bool {
        self.rows > 0
            && (self.rows, self.texts) == (other.rows, other.texts)
            && (self.numbers / other.numbers - 1.0).abs() < 1e-10
    }
}

/// Splits a line in which a backslash escapes.
fn unescaped(line: &str, separator: char, quote: Option<char>) -> Vec<String> {
    let (mut fields, mut quoted, mut chars) = (vec![String::new()], false, line.chars());
    while let Some(c) = chars.next() {
        let field = fields.last_mut().expect("there is always one");
        match c {
            '\\' => field.extend(chars.next().map(|escaped| {
                [('n', '\n'), ('r', '\r'), ('t', '\t')]
                    .iter()
                    .find(|pair| pair.0 == escaped)
                    .map_or(escaped, |pair| pair.1)
            })),
            _ if Some(c) == quote => quoted = !quoted,
            _ if c == separator && !quoted => fields.push(String::new()),
            _ => field.push(c),
        }
    }
    fields
}
