//! A table as plain cells. The terminal, Markdown and HTML each lay it out in their own way.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Cell {
        Cell { text: text.into(), tone: Tone::Plain }
    }
}

impl Cell {
    pub fn toned(text: impl Into<String>, tone: Tone) -> Cell {
        Cell { text: text.into(), tone }
    }
}

pub struct Column {
    pub header: String,
    pub numeric: bool,
    pub cells: Vec<Cell>,
}

/// Its first column names each row.
pub struct Table {
    pub title: String,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Table {
        Table { title: title.into(), columns: Vec::new() }
    }

    /// Adds a column, unless none of its cells has anything to say.
    pub fn with<T>(mut self, header: &str, numeric: bool, rows: &[T], cell: impl Fn(&T) -> Option<Cell>) -> Table {
        let cells: Vec<_> = rows.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            self.columns.push(Column {
                header: header.to_owned(),
                numeric,
                cells: cells.into_iter().map(|cell| cell.unwrap_or("-".into())).collect(),
            });
        }
        self
    }

    pub fn rows(&self) -> Vec<Vec<(&Cell, bool)>> {
        let rows = self.columns.first().map_or(0, |column| column.cells.len());
        (0..rows).map(|row| self.columns.iter().map(|column| (&column.cells[row], column.numeric)).collect()).collect()
    }

    pub fn if_filled(self) -> Option<Table> {
        (self.columns.len() > 1).then_some(self)
    }
}
