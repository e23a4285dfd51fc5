//! Builds a server's rows one at a time. A value is lent from the message where it can be, and spelled where it cannot.

use crate::error::Result;
use crate::row::{EachRow, Value, recycle};

#[derive(Default)]
pub struct RowBuilder {
    scratch: Vec<Vec<u8>>,
    row: Vec<Value<'static>>,
}

impl RowBuilder {
    /// Hands over one row. `value` is given each column's place, and an empty buffer to spell into.
    #[inline(always)]
    pub fn emit<'a>(
        &'a mut self,
        width: usize,
        mut value: impl FnMut(usize, &'a mut Vec<u8>) -> Result<Value<'a>>,
        each: &mut EachRow,
    ) -> Result<()> {
        if self.scratch.len() < width {
            self.scratch.resize_with(width, Vec::new);
        }
        let mut row = recycle(std::mem::take(&mut self.row));
        for (place, scratch) in self.scratch[..width].iter_mut().enumerate() {
            scratch.clear();
            row.push(value(place, scratch)?);
        }
        each(&row)?;
        self.row = recycle(row);
        Ok(())
    }
}
