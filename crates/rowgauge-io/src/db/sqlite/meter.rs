//! Shows SQLite's C allocations to our allocator, and counts the work of every connection in the process.

use std::alloc::Layout;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use rusqlite::ffi;

use crate::db::observer::{Event, notify};
use crate::error::{Result, refuse};

/// Turns off SQLite's own statistics, which take a global lock around each allocation.
/// It has no effect once SQLite has started, so call it before any thread can be using SQLite.
pub fn tune() {
    // SAFETY: this option takes one int.
    unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0 as c_int) };
}

pub fn install(skip_fsync: bool) -> Result<()> {
    let methods = ffi::sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(resize),
        xSize: Some(size),
        xRoundup: Some(round_up),
        xInit: Some(start),
        xShutdown: None,
        pAppData: null_mut(),
    };
    // SAFETY: SQLite copies the methods, and refuses them if it has already started.
    unsafe {
        if ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const methods) != ffi::SQLITE_OK {
            refuse!("SQLite was used before the harness, so its memory cannot be counted; open it inside the strategy");
        }
        if skip_fsync {
            ffi::sqlite3_auto_extension(Some(turn_off_fsync));
        }
        ffi::sqlite3_auto_extension(Some(watch_connection));
    }
    Ok(())
}

/// Each block starts with its size, since SQLite frees without telling it. SQLite needs 8-byte alignment.
const HEADER: usize = 8;

fn layout(size: c_int) -> Layout {
    Layout::from_size_align(size as usize + HEADER, HEADER).expect("SQLite's sizes fit in an int")
}

/// # Safety
/// `block` must be null or have room for the header.
unsafe fn after_header(block: *mut u8, size: c_int) -> *mut c_void {
    if block.is_null() {
        return null_mut();
    }
    // SAFETY: as above.
    unsafe {
        block.cast::<c_int>().write(size);
        block.add(HEADER).cast()
    }
}

// SAFETY of the next four: SQLite passes only positive sizes, and only pointers that came from `allocate` or `resize`.
unsafe extern "C" fn allocate(bytes: c_int) -> *mut c_void {
    unsafe { after_header(std::alloc::alloc(layout(bytes)), bytes) }
}

unsafe extern "C" fn size(data: *mut c_void) -> c_int {
    unsafe { data.byte_sub(HEADER).cast::<c_int>().read() }
}

unsafe extern "C" fn free(data: *mut c_void) {
    unsafe { std::alloc::dealloc(data.byte_sub(HEADER).cast(), layout(size(data))) }
}

unsafe extern "C" fn resize(data: *mut c_void, bytes: c_int) -> *mut c_void {
    unsafe {
        after_header(std::alloc::realloc(data.byte_sub(HEADER).cast(), layout(size(data)), layout(bytes).size()), bytes)
    }
}

extern "C" fn round_up(bytes: c_int) -> c_int {
    (bytes + 7) & !7
}

extern "C" fn start(_: *mut c_void) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn turn_off_fsync(
    db: *mut ffi::sqlite3,
    _: *mut *mut c_char,
    _: *const ffi::sqlite3_api_routines,
) -> c_int {
    // SAFETY: SQLite passes a connection that it has just opened. If the pragma fails, the trial is only slower.
    unsafe { ffi::sqlite3_exec(db, c"PRAGMA synchronous = OFF".as_ptr(), None, null_mut(), null_mut()) };
    ffi::SQLITE_OK
}

/// A statement's step counter has 32 bits. The progress handler counts whole laps, and the statement's end the rest.
const LAP: u32 = 1 << 24;

unsafe extern "C" fn watch_connection(
    db: *mut ffi::sqlite3,
    _: *mut *mut c_char,
    _: *const ffi::sqlite3_api_routines,
) -> c_int {
    // SAFETY: SQLite passes a connection that it has just opened.
    unsafe {
        ffi::sqlite3_progress_handler(db, LAP as c_int, Some(lap_done), null_mut());
        ffi::sqlite3_trace_v2(db, ffi::SQLITE_TRACE_PROFILE, Some(statement_done), null_mut())
    }
}

extern "C" fn lap_done(_: *mut c_void) -> c_int {
    notify(Event::TracedWork(LAP.into()));
    0
}

unsafe extern "C" fn statement_done(_: c_uint, _: *mut c_void, statement: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: for this event SQLite passes the statement that has just ended.
    let steps = unsafe { ffi::sqlite3_stmt_status(statement.cast(), ffi::SQLITE_STMTSTATUS_VM_STEP, 1) };
    notify(Event::TracedWork((steps as u32 % LAP).into()));
    notify(Event::TracedStatement);
    0
}
