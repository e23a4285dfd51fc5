//! What the user may say about a file.

use super::convention::{DateOrder, DecimalMark};

/// What a file may leave open about itself. [`CsvFormat`] has the rest.
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    /// The encoding of a file that is neither UTF-8 nor marked as UTF-16, such as windows-1252.
    pub encoding: Option<String>,
    /// How to read 1,234, where the file does not show it.
    pub decimal_mark: Option<DecimalMark>,
    /// How to read 03/04/2024, where the file does not show it.
    pub date_order: Option<DateOrder>,
}

/// How a file differs from ordinary CSV with a header.
///
/// ```
/// // What MySQL's INTO OUTFILE and psql's \copy write.
/// let mut format = rowgauge_io::CsvFormat::default();
/// format.no_header = true;
/// format.null = Some(r"\N".into());
/// format.escape = Some(rowgauge_io::Escape::Backslash);
/// let import = rowgauge_io::Import::new("shop.db", "people").format(format);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CsvFormat {
    /// The file has no header, and holds the table's columns in their order.
    pub no_header: bool,
    /// The file has no header, and holds these columns. An empty name skips a field.
    pub columns: Vec<String>,
    /// Columns of the file to leave out.
    pub ignore_columns: Vec<String>,
    /// Lines to skip at the start of the file, whatever they hold.
    pub skip_lines: usize,
    /// What separates fields, where the file does not show it: one character, or `tab`.
    pub separator: Option<char>,
    /// The unquoted text that means NULL, such as '\N' or NULL. An empty field is then the empty string.
    pub null: Option<String>,
    /// Whether a backslash escapes the next character, as in the files of MySQL and psql.
    pub escape: Option<Escape>,
    /// Whether quotes enclose fields. [default: yes, except between tabs with backslash escapes]
    pub quotes: Option<bool>,
    /// Read amounts with this sign or code, such as $900.00, and (7.50) as negative.
    pub currency: Option<String>,
}

/// What a backslash means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::EnumMessage, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Escape {
    /// It starts an escape, such as \" or \n.
    #[strum(to_string = "backslash", serialize = "\\")]
    Backslash,
    /// It is text.
    None,
}
