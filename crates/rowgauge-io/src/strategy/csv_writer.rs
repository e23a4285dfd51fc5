//! `csv-writer`: one streamed statement, written by the `csv` crate, as most Rust programs do it.
//!
//! Memory is flat, as with `cursor`. But NULL and the empty string both become an empty field, so `export` does not
//! offer it. Choose it in your own code when that difference does not matter.

use std::io::{self, Write};

use crate::error::Result;
use crate::row::Reader;

/// Writes a header and every row to `out`. `on_row` runs once for each row.
pub fn export(mut reader: impl Reader, out: impl Write, mut on_row: impl FnMut()) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(reader.columns().iter().map(|column| &column.name)).map_err(io::Error::from)?;
    let mut fields = vec![Vec::new(); reader.columns().len()];
    reader.read(&mut |row| {
        on_row();
        for (field, value) in fields.iter_mut().zip(row) {
            field.clear();
            value.spell(field);
        }
        Ok(writer.write_record(&fields).map_err(io::Error::from)?)
    })?;
    Ok(writer.flush()?)
}
