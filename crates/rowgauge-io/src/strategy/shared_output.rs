//! One CSV output for several workers, in bounded memory even when one of them is slow.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::range_shards::Ranges;
use super::workers::Worker;
use crate::csv::Encoder;
use crate::db::Fetch;
use crate::db::source::Source;
use crate::error::Result;
use crate::row::{Reader, Value};

/// A worker that holds this much waits for its turn, and then writes as it goes.
const HELD_BYTES: usize = 1 << 20;

/// Takes whole lines, and the number of rows in them.
pub type Sink<'a> = dyn FnMut(&[u8], u64) -> Result<()> + Send + 'a;

#[derive(Default)]
struct Lines {
    bytes: Vec<u8>,
    rows: u64,
}

struct Queue<'a, 'sink> {
    sink: &'a mut Sink<'sink>,
    /// The range whose turn it is.
    turn: usize,
    /// Finished ranges that are waiting for theirs.
    waiting: BTreeMap<usize, Lines>,
    spare: Vec<Lines>,
}

impl Queue<'_, '_> {
    fn write(&mut self, lines: &mut Lines) -> Result<()> {
        (self.sink)(&lines.bytes, std::mem::take(&mut lines.rows))?;
        lines.bytes.clear();
        Ok(())
    }
}

pub struct SharedOutput<'a, 'sink> {
    encoder: Encoder,
    queue: Mutex<Queue<'a, 'sink>>,
    moved: Condvar,
}

impl<'a, 'sink> SharedOutput<'a, 'sink> {
    /// Writes the header.
    pub fn new(sink: &'a mut Sink<'sink>, source: &Source, spreadsheet: bool) -> Result<Self> {
        let encoder = Encoder::new(source.columns(), spreadsheet);
        let mut header = Vec::new();
        encoder.header(&mut header, source.columns());
        sink(&header, 0)?;
        let queue = Mutex::new(Queue { sink, turn: 0, waiting: BTreeMap::new(), spare: Vec::new() });
        Ok(SharedOutput { encoder, queue, moved: Condvar::new() })
    }

    fn wait_until(&self, worker: &Worker, ready: impl Fn(&Queue) -> bool) -> Result<MutexGuard<'_, Queue<'a, 'sink>>> {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        while !ready(&queue) {
            // The timeout is only to notice that another worker has failed.
            queue = self.moved.wait_timeout(queue, Duration::from_millis(50)).unwrap_or_else(PoisonError::into_inner).0;
            worker.check()?;
        }
        Ok(queue)
    }

    /// Writes a reader's rows that `keep` accepts, among the other workers' in no order.
    pub fn write_unordered(
        &self,
        worker: &Worker,
        mut reader: impl Reader,
        keep: impl Fn(&[Value]) -> bool,
    ) -> Result<u64> {
        let (mut lines, mut rows) = (Lines::default(), 0);
        reader.read(&mut |row| {
            if keep(row) {
                self.encoder.row(&mut lines.bytes, row);
                (lines.rows, rows) = (lines.rows + 1, rows + 1);
            }
            if lines.bytes.len() >= HELD_BYTES / 10 {
                self.wait_until(worker, |_| true)?.write(&mut lines)?;
            }
            worker.check()
        })?;
        self.wait_until(worker, |_| true)?.write(&mut lines)?;
        Ok(rows)
    }

    /// Takes ranges until none is left, and writes each in its turn.
    pub fn write_ranges(&self, worker: &Worker, source: &Source, ranges: &Ranges, each_row: impl Fn()) -> Result<u64> {
        // Room for the row that passes the limit. The spare is made now, so that the peak does not depend on timing.
        let buffer = || Lines { bytes: Vec::with_capacity(HELD_BYTES + HELD_BYTES / 16), rows: 0 };
        self.wait_until(worker, |_| true)?.spare.push(buffer());
        let (mut lines, mut total) = (buffer(), 0);
        source.prepare_for_ranges(&worker.db)?;
        while let Some(range) = worker.check().and_then(|()| ranges.next(&worker.db))? {
            let (mut rows, mut bytes) = (0, 0);
            source.rows(&range.filter).fetch(&worker.db, Fetch::Copy, source.columns(), &mut |row| {
                each_row();
                self.encoder.row(&mut lines.bytes, row);
                lines.rows += 1;
                if lines.bytes.len() >= HELD_BYTES {
                    (rows, bytes) = (rows + lines.rows, bytes + lines.bytes.len());
                    self.wait_until(worker, |queue| queue.turn == range.number)?.write(&mut lines)?;
                }
                Ok(())
            })?;
            total += rows + lines.rows;
            ranges.done(&range, rows + lines.rows, (bytes + lines.bytes.len()) as u64);
            self.finish_range(worker, range.number, &mut lines)?;
        }
        Ok(total)
    }

    fn finish_range(&self, worker: &Worker, number: usize, lines: &mut Lines) -> Result<()> {
        let mut queue = self.wait_until(worker, |queue| queue.turn == number || !queue.spare.is_empty())?;
        let queue = &mut *queue;
        if queue.turn != number {
            queue.waiting.insert(number, std::mem::replace(lines, queue.spare.pop().unwrap_or_default()));
            return Ok(());
        }
        queue.write(lines)?;
        queue.turn += 1;
        while let Some(mut next) = queue.waiting.remove(&queue.turn) {
            queue.write(&mut next)?;
            queue.spare.push(next);
            queue.turn += 1;
        }
        self.moved.notify_all();
        Ok(())
    }
}
