//! Shows SQLite's C allocations to our allocator, and gives every connection in the process to a tracing extension.

use std::alloc::Layout;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use rusqlite::ffi;

use super::Extension;
use crate::error::{Result, refuse};

/// Turns off SQLite's own statistics, which take a global lock around each allocation.
/// It has no effect once SQLite has started, so call it before any thread can be using SQLite.
pub fn tune() {
    // SAFETY: this option takes one int.
    unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0 as c_int) };
}

pub fn install(skip_fsync: bool, trace: Extension) -> Result<()> {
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
    // The two types of extension differ only in what their pointers point to.
    unsafe {
        if ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const methods) != ffi::SQLITE_OK {
            refuse!("SQLite was used before the harness, so its memory cannot be counted; open it inside the strategy");
        }
        if skip_fsync {
            ffi::sqlite3_auto_extension(Some(turn_off_fsync));
        }
        ffi::sqlite3_auto_extension(Some(
            std::mem::transmute::<Extension, rusqlite::auto_extension::RawAutoExtension>(trace),
        ));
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
