//! Rows held in two reusable buffers, so that a page after the first costs no allocation.

use std::sync::mpsc;

use crate::error::{Error, Result};
use crate::row::{EachRow, Value};

#[derive(Clone, Copy)]
enum Cell {
    Null,
    Int(i64),
    Float(f64),
    Text { start: usize, len: u32 },
    Blob { start: usize, len: u32 },
}

#[derive(Default)]
pub struct Page {
    rows: usize,
    width: usize,
    cells: Vec<Cell>,
    bytes: Vec<u8>,
    /// The line of a file that each row came from, where the filler knows it.
    pub lines: Vec<u64>,
}

/// Grows by a quarter: doubling would leave up to half of a page's memory unused for good.
#[inline(always)]
fn make_room<T>(buffer: &mut Vec<T>, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        buffer.reserve_exact(more.max(buffer.len() / 4).max(1024));
    }
}

impl Page {
    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Whether a batch should end here: at `rows`, or sooner if they are so wide that memory would follow them.
    #[inline]
    pub fn is_full(&self, rows: usize) -> bool {
        const BYTES_PER_ROW: usize = 30;
        const LEAST_BYTES: usize = 1280 * 1024;
        self.rows >= rows || self.size() >= rows.saturating_mul(BYTES_PER_ROW).max(LEAST_BYTES)
    }

    /// The memory that the rows take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.cells.len() * size_of::<Cell>()
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.cells.clear();
        self.bytes.clear();
        self.lines.clear();
    }

    pub fn push(&mut self, row: &[Value]) {
        row.iter().for_each(|&value| self.push_value(value));
        self.end_row(row.len());
    }

    #[inline(always)]
    pub fn push_value(&mut self, value: Value) {
        let (start, len) = (self.bytes.len(), value.byte_len() as u32);
        if let Value::Text(bytes) | Value::Blob(bytes) = value {
            make_room(&mut self.bytes, bytes.len());
            self.bytes.extend_from_slice(bytes);
        }
        make_room(&mut self.cells, 1);
        self.cells.push(match value {
            Value::Null => Cell::Null,
            Value::Int(number) => Cell::Int(number),
            Value::Float(number) => Cell::Float(number),
            Value::Text(_) => Cell::Text { start, len },
            Value::Blob(_) => Cell::Blob { start, len },
        });
    }

    /// Adds a text value that `write` appends in place.
    #[inline]
    pub fn push_text<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.bytes.len();
        let result = write(&mut self.bytes);
        self.cells.push(Cell::Text { start, len: (self.bytes.len() - start) as u32 });
        result
    }

    #[inline]
    pub fn end_row(&mut self, width: usize) {
        self.rows += 1;
        self.width = width;
    }

    #[inline]
    pub fn row(&self, index: usize) -> impl ExactSizeIterator<Item = Value<'_>> {
        self.cells[index * self.width..][..self.width].iter().map(|&cell| self.lend(cell))
    }

    #[inline]
    pub fn value(&self, row: usize, column: usize) -> Value<'_> {
        self.lend(self.cells[row * self.width + column])
    }

    #[inline]
    fn lend(&self, cell: Cell) -> Value<'_> {
        match cell {
            Cell::Null => Value::Null,
            Cell::Int(number) => Value::Int(number),
            Cell::Float(number) => Value::Float(number),
            Cell::Text { start, len } => Value::Text(&self.bytes[start..start + len as usize]),
            Cell::Blob { start, len } => Value::Blob(&self.bytes[start..start + len as usize]),
        }
    }

    /// Hands over the first `width` values of each row.
    pub fn each(&self, width: usize, each: &mut EachRow) -> Result<()> {
        let mut row = Vec::with_capacity(width);
        (0..self.rows).try_for_each(|index| {
            row.clear();
            row.extend(self.row(index).take(width));
            each(&row)
        })
    }
}

/// Fills pages on a second thread while this one drains them. An empty page ends the run.
pub fn pipeline(
    mut fill: impl FnMut(&mut Page) -> Result<()> + Send,
    mut drain: impl FnMut(&Page) -> Result<()>,
) -> Result<()> {
    const PAGES: usize = 2;
    std::thread::scope(|scope| {
        let (give_back, empty) = mpsc::channel::<Page>();
        let (hand_over, full) = mpsc::channel::<Result<Page, Error>>();
        scope.spawn(move || {
            for mut page in std::iter::repeat_with(Page::default).take(PAGES).chain(empty) {
                page.clear();
                let filled = fill(&mut page).map(|()| page);
                let last = filled.as_ref().map_or(true, Page::is_empty);
                if hand_over.send(filled).is_err() || last {
                    break;
                }
            }
        });
        for page in full {
            let page = page?;
            if page.is_empty() {
                break;
            }
            drain(&page)?;
            // The filler may have ended already.
            let _ = give_back.send(page);
        }
        Ok(())
    })
}
