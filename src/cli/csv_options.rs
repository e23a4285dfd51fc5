//! What `rowgauge import` may be told about its file.

use clap::builder::BoolishValueParser;
use rowgauge_io::{CsvFormat, CsvOptions, DateOrder, DecimalMark, Escape};

use super::choice::choice;

#[derive(clap::Args)]
#[command(next_help_heading = "The file")]
pub struct CsvArguments {
    /// The encoding of a file that is neither UTF-8 nor marked as UTF-16, such as windows-1252.
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// How to read 1,234, where the file does not show it.
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = choice::<DecimalMark>())]
    decimal_mark: Option<DecimalMark>,
    /// How to read 03/04/2024, where the file does not show it.
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = choice::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// The file has no header, and holds the table's columns in their order.
    #[arg(long)]
    no_header: bool,
    /// The file has no header, and holds these columns. An empty name skips a field.
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    columns: Vec<String>,
    /// Columns of the file to leave out.
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    ignore_columns: Vec<String>,
    /// Lines to skip at the start of the file, whatever they hold.
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    skip_lines: usize,
    /// What separates fields, where the file does not show it: one character, or `tab`.
    #[arg(long, value_name = "CHAR", value_parser = parse_separator)]
    separator: Option<char>,
    /// The unquoted text that means NULL, such as '\N' or NULL. An empty field is then the empty string.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Option<String>,
    /// Whether a backslash escapes the next character, as in the files of MySQL and psql.
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = choice::<Escape>())]
    #[arg(num_args = 0..=1, default_missing_value = "backslash")]
    escape: Option<Escape>,
    /// Whether quotes enclose fields. [default: yes, except between tabs with backslash escapes]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    quotes: Option<bool>,
    /// Read amounts with this sign or code, such as $900.00, and (7.50) as negative.
    #[arg(long, value_name = "SIGN")]
    currency: Option<String>,
}

impl CsvArguments {
    pub fn into_parts(self) -> (CsvOptions, CsvFormat) {
        let mut format = CsvFormat::default();
        (format.no_header, format.columns, format.ignore_columns) = (self.no_header, self.columns, self.ignore_columns);
        (format.skip_lines, format.separator, format.null) = (self.skip_lines, self.separator, self.null);
        (format.escape, format.quotes, format.currency) = (self.escape, self.quotes, self.currency);
        (CsvOptions { encoding: self.encoding, decimal_mark: self.decimal_mark, date_order: self.date_order }, format)
    }
}

fn parse_separator(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character, or `tab`"),
    }
}
