//! The buffer that a job's processes write their records to, and that rowgauge reads.
//!
//! It is a file that all of them map. So a record costs no write, a fork needs no care, and a crash loses nothing.
//! This file is part of the preloaded library too, so it uses only `core`.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::ptr::{copy_nonoverlapping, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

const CAPACITY: usize = 128 * 1024;
/// The most text in one record.
pub const MOST_TEXT: usize = CAPACITY / 8;
/// A writer waits in this many pauses, five seconds or more, before it gives up.
const MOST_PAUSES: u32 = 50_000;
const PAUSE_MICROSECONDS: c_uint = 100;

unsafe extern "C" {
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn mmap(
        at: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
    fn close(file: c_int) -> c_int;
    safe fn usleep(microseconds: c_uint) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
}

/// Nanoseconds, on a clock that all processes share.
pub fn now() -> u64 {
    const CLOCK_MONOTONIC: c_int = if cfg!(target_os = "linux") { 1 } else { 6 };
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// The values of `Record::kind`.
pub mod kind {
    pub const OPEN: u8 = 0;
    /// A part of the SQL of the call that starts next.
    pub const TEXT: u8 = 1;
    /// A call starts. Its text is the last part of its SQL.
    pub const START: u8 = 2;
    pub const ROWS: u8 = 3;
    /// The running call's step counter has passed a multiple of `LAP`.
    pub const LAP: u8 = 4;
    pub const END: u8 = 5;
    pub const CLOSE: u8 = 6;
    /// The call that starts next waits until it has been handled. `rows` is its thread's id.
    pub const HELD: u8 = 7;
}

/// The bits of `Record::flags`.
pub mod flag {
    /// The connection or the statement can write.
    pub const WRITES: u8 = 1;
    pub const IN_TRANSACTION: u8 = 2;
    pub const FOREIGN_KEYS: u8 = 4;
}

/// It has no padding, and any bytes make a valid one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    pub at: u64,
    /// This and `statement` are addresses in `process`.
    pub connection: u64,
    pub statement: u64,
    pub process: u32,
    pub rows: u32,
    pub parameters: u32,
    /// This and the next three are SQLite's own counters, which wrap around.
    pub steps: u32,
    pub scan_steps: u32,
    pub changes: u32,
    pub total_changes: u32,
    pub text_length: u16,
    pub kind: u8,
    pub flags: u8,
}

/// All zeros make an empty one.
#[repr(C)]
pub struct Ring {
    is_locked: AtomicBool,
    /// Set by a writer that gave up. Nothing more is written.
    pub is_broken: AtomicBool,
    /// Set by the reader, if a sample of calls is to wait for it.
    pub holds_calls: AtomicBool,
    /// These three count all bytes so far.
    written: AtomicUsize,
    read: AtomicUsize,
    handled: AtomicUsize,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: a byte belongs to the writer that holds the lock until `written` passes it, then to the reader until `read` does.
unsafe impl Sync for Ring {}

impl Ring {
    /// Maps a file of this type's size.
    pub fn map(path: &CStr) -> Option<&'static Ring> {
        const O_RDWR: c_int = 2;
        const PROT_READ_WRITE: c_int = 3;
        const MAP_SHARED: c_int = 1;
        // SAFETY: the mapping is new, and any bytes that this code writes make a valid ring.
        unsafe {
            let file = open(path.as_ptr(), O_RDWR);
            let mapping = mmap(null_mut(), size_of::<Ring>(), PROT_READ_WRITE, MAP_SHARED, file, 0).cast::<u8>();
            close(file);
            if mapping as isize == -1 {
                return None;
            }
            // Otherwise its pages would come in one by one, and look like the job's growth.
            (0..size_of::<Ring>()).step_by(4096).for_each(|at| _ = mapping.add(at).read_volatile());
            Some(&*mapping.cast())
        }
    }

    /// Waits while the ring is full. `text` has at most `MOST_TEXT` bytes.
    pub fn write(&self, record: Record, text: &[u8]) {
        let record = Record { text_length: text.len() as u16, ..record };
        for _ in 0..MOST_PAUSES {
            if self.is_broken.load(Relaxed) || self.try_write(&record, text) {
                return;
            }
            usleep(PAUSE_MICROSECONDS);
        }
        // The reader has stopped, or a writer was killed while it held the lock.
        self.is_broken.store(true, Relaxed);
    }

    /// Waits until the reader is done with all that has been written.
    pub fn wait_for_reader(&self) {
        let written = self.written.load(Acquire);
        for _ in
            (0..10 * MOST_PAUSES).take_while(|_| self.handled.load(Acquire) < written && !self.is_broken.load(Relaxed))
        {
            usleep(PAUSE_MICROSECONDS);
        }
    }

    fn try_write(&self, record: &Record, text: &[u8]) -> bool {
        // The lock is held for a few nanoseconds, so spinning usually gets it.
        if (0..100).all(|_| self.is_locked.swap(true, Acquire)) {
            return false;
        }
        let (start, length) = (self.written.load(Relaxed), size_of::<Record>() + text.len());
        let fits = start.wrapping_sub(self.read.load(Acquire)) + length <= CAPACITY;
        if fits {
            let put = |at: usize, from: *const u8, length| {
                // SAFETY: `from` has `length` bytes, and these bytes of the ring are free.
                self.parts(at, length, |part, offset, length| unsafe {
                    copy_nonoverlapping(from.add(offset), part, length)
                });
            };
            put(start, (&raw const *record).cast(), size_of::<Record>());
            put(start.wrapping_add(size_of::<Record>()), text.as_ptr(), text.len());
            self.written.store(start.wrapping_add(length), Release);
        }
        self.is_locked.store(false, Release);
        fits
    }

    /// Takes the next record, and puts its text at the start of `text`. There is only one reader.
    pub fn read(&self, text: &mut [u8; MOST_TEXT]) -> Option<Record> {
        let (start, mut record) = (self.read.load(Relaxed), Record::default());
        self.handled.store(start, Release);
        if start == self.written.load(Acquire) {
            return None;
        }
        let get = |at: usize, to: *mut u8, length| {
            // SAFETY: `to` has room for `length` bytes, and these bytes of the ring are written.
            self.parts(at, length, |part, offset, length| unsafe { copy_nonoverlapping(part, to.add(offset), length) });
        };
        get(start, (&raw mut record).cast(), size_of::<Record>());
        record.text_length = record.text_length.min(MOST_TEXT as u16);
        let text_start = start.wrapping_add(size_of::<Record>());
        get(text_start, text.as_mut_ptr(), record.text_length.into());
        self.read.store(text_start.wrapping_add(record.text_length.into()), Release);
        Some(record)
    }

    /// Gives the parts of a range before and after the ring's end: each one's address, offset in the range, and length.
    fn parts(&self, at: usize, length: usize, each: impl Fn(*mut u8, usize, usize)) {
        let (bytes, at) = (self.bytes.get().cast::<u8>(), at % CAPACITY);
        let first = length.min(CAPACITY - at);
        each(bytes.wrapping_add(at), 0, first);
        each(bytes, first, length - first);
    }
}
