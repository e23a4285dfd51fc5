//! What the user may say about a file.

use super::convention::{DateOrder, DecimalMark};

/// What a file may leave open about itself. [`CsvFormat`] has the rest.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct CsvOptions {
    /// The encoding of a file that is neither UTF-8 nor marked as UTF-16, such as windows-1252.
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// How to read 1,234, where the file does not show it.
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub decimal_mark: Option<DecimalMark>,
    /// How to read 03/04/2024, where the file does not show it.
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    pub date_order: Option<DateOrder>,
}

/// How a file differs from ordinary CSV with a header.
///
/// ```
/// // What MySQL's INTO OUTFILE and psql's \copy write.
/// let mut format = rowgauge::CsvFormat::default();
/// format.no_header = true;
/// format.null = Some(r"\N".into());
/// format.escape = Some(rowgauge::Escape::Backslash);
/// let import = rowgauge::Import::new("shop.db", "people").format(format);
/// ```
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct CsvFormat {
    /// The file has no header, and holds the table's columns in their order.
    #[arg(long)]
    pub no_header: bool,
    /// The file has no header, and holds these columns. An empty name skips a field.
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Columns of the file to leave out.
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub ignore_columns: Vec<String>,
    /// Lines to skip at the start of the file, whatever they hold.
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub skip_lines: usize,
    /// What separates fields, where the file does not show it: one character, or `tab`.
    #[arg(long, value_name = "CHAR", value_parser = parse_separator)]
    pub separator: Option<char>,
    /// The unquoted text that means NULL, such as '\N' or NULL. An empty field is then the empty string.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Option<String>,
    /// Whether a backslash escapes the next character, as in the files of MySQL and psql.
    #[arg(long, value_name = "KIND", ignore_case = true, num_args = 0..=1, default_missing_value = "backslash")]
    pub escape: Option<Escape>,
    /// Whether quotes enclose fields. [default: yes, except between tabs with backslash escapes]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub quotes: Option<bool>,
    /// Read amounts with this sign or code, such as $900.00, and (7.50) as negative.
    #[arg(long, value_name = "SIGN")]
    pub currency: Option<String>,
}

/// What a backslash means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Escape {
    /// It starts an escape, such as \" or \n.
    #[value(alias = "\\")]
    Backslash,
    /// It is text.
    None,
}

fn parse_separator(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character, or `tab`"),
    }
}
