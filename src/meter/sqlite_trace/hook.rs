//! The SQLite extension that records what connections to the scratch file do. It runs in the job, and never allocates.
//!
//! This file is part of the preloaded library too, so it uses only `core`.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::ring::{self, MOST_TEXT, Record, Ring, flag, kind};

/// These name the scratch file, with links resolved, and the ring.
pub const FILE_VARIABLE: &CStr = c"ROWGAUGE_TRACE_FILE";
pub const RING_VARIABLE: &CStr = c"ROWGAUGE_TRACE_RING";

/// A statement's step counter has 32 bits, so the progress handler reports each time that it passes a multiple of this.
pub const LAP: u32 = 1 << 24;
const ROWS_IN_A_RECORD: u32 = 128;

/// The totals of all connections in this process, which `watch::<true>` keeps.
pub static STATEMENTS: AtomicU64 = AtomicU64::new(0);
pub static STEPS: AtomicU64 = AtomicU64::new(0);

// From sqlite3.h.
const TRACE_STMT: c_uint = 1;
const TRACE_PROFILE: c_uint = 2;
const TRACE_ROW: c_uint = 4;
const TRACE_CLOSE: c_uint = 8;
const STMTSTATUS_FULLSCAN_STEP: c_int = 1;
const STMTSTATUS_AUTOINDEX: c_int = 3;
const STMTSTATUS_VM_STEP: c_int = 4;
const DBCONFIG_ENABLE_FKEY: c_int = 1002;
const FIRST_WITH_TRACE_V2: c_int = 3_014_000;

type Handle = *mut c_void;
type Trace = unsafe extern "C" fn(c_uint, Api, Handle, Handle) -> c_int;

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn realpath(path: *const c_char, resolved: *mut c_char) -> *const c_char;
    safe fn getpid() -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

/// The `sqlite3_api_routines` of the copy of SQLite that a connection belongs to. A process may have several.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Api(*const *const c_void);

/// Each function has a fixed place in that table; see sqlite3ext.h.
macro_rules! routines {
    ($($place:literal $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        impl Api {$(
            unsafe fn $name(self, $($argument: $type),*) $(-> $result)? {
                // SAFETY: the place holds a function of this type, and the caller gives it valid arguments.
                unsafe { self.0.add($place).cast::<unsafe extern "C" fn($($type),*) $(-> $result)?>().read()($($argument),*) }
            }
        )*}
    };
}

routines! {
    7 bind_parameter_count(statement: Handle) -> c_int;
    15 changes(db: Handle) -> c_int;
    49 db_handle(statement: Handle) -> Handle;
    60 get_autocommit(db: Handle) -> c_int;
    67 libversion_number() -> c_int;
    75 progress_handler(db: Handle, steps: c_int, handler: extern "C" fn(Handle) -> c_int, context: Handle);
    97 total_changes(db: Handle) -> c_int;
    153 sql(statement: Handle) -> *const c_char;
    170 stmt_status(statement: Handle, counter: c_int, reset: c_int) -> c_int;
    180 db_filename(db: Handle, schema: *const c_char) -> *const c_char;
    181 db_readonly(db: Handle, schema: *const c_char) -> c_int;
    185 stmt_readonly(statement: Handle) -> c_int;
    214 trace_v2(db: Handle, events: c_uint, trace: Trace, context: Api) -> c_int;
}

impl Api {
    unsafe fn has_foreign_keys(self, db: Handle) -> bool {
        type DbConfig = unsafe extern "C" fn(Handle, c_int, ...) -> c_int;
        let mut is_on: c_int = 0;
        // SAFETY: place 163 holds `db_config`. With -1 it changes nothing, and reports the setting.
        unsafe { self.0.add(163).cast::<DbConfig>().read()(db, DBCONFIG_ENABLE_FKEY, -1 as c_int, &raw mut is_on) };
        is_on != 0
    }
}

static RING: AtomicPtr<Ring> = AtomicPtr::new(null_mut());

fn send(record: Record, text: &[u8]) {
    // SAFETY: the pointer is null or from `Ring::map`.
    if let Some(ring) = unsafe { RING.load(Acquire).as_ref() } {
        ring.write(record, text);
    }
}

fn record(kind: u8, db: Handle, statement: Handle) -> Record {
    let (connection, statement) = (db as u64, statement as u64);
    Record { kind, at: ring::now(), process: getpid() as u32, connection, statement, ..Record::default() }
}

fn flag_if(is_set: bool, flag: u8) -> u8 {
    if is_set { flag } else { 0 }
}

/// Whether the connection is to the scratch file. If so, the ring is mapped.
unsafe fn joins_trace(api: Api, db: Handle) -> bool {
    let mut resolved = [0; 4096];
    // SAFETY: the strings are checked for null, and `resolved` has room for any path.
    unsafe {
        let [file, ring] = [FILE_VARIABLE, RING_VARIABLE].map(|name| getenv(name.as_ptr()));
        let opened = api.db_filename(db, c"main".as_ptr());
        if [file, ring, opened].iter().any(|text| text.is_null())
            || realpath(opened, resolved.as_mut_ptr()).is_null()
            || CStr::from_ptr(resolved.as_ptr()) != CStr::from_ptr(file)
        {
            return false;
        }
        if RING.load(Acquire).is_null() {
            let Some(ring) = Ring::map(CStr::from_ptr(ring)) else { return false };
            RING.store((&raw const *ring).cast_mut(), Release);
        }
    }
    true
}

/// The extension's entry point, which SQLite calls for each new connection.
///
/// # Safety
/// Only SQLite may call it.
pub unsafe extern "C" fn watch<const TOTALS: bool>(db: Handle, _error: Handle, api: Handle) -> c_int {
    let api = Api(api.cast());
    // SAFETY: the connection is open. The table is missing where SQLite was built without extensions.
    unsafe {
        if api.0.is_null() || api.libversion_number() < FIRST_WITH_TRACE_V2 {
            return 0;
        }
        if joins_trace(api, db) {
            let flags = flag_if(api.db_readonly(db, c"main".as_ptr()) == 0, flag::WRITES);
            send(Record { flags, ..record(kind::OPEN, db, null_mut()) }, &[]);
            api.progress_handler(db, LAP as c_int, lap_done::<TOTALS>, db);
            api.trace_v2(db, TRACE_STMT | TRACE_PROFILE | TRACE_ROW | TRACE_CLOSE, traced::<TOTALS>, api);
        } else if TOTALS {
            api.progress_handler(db, LAP as c_int, lap_done::<TOTALS>, null_mut());
            api.trace_v2(db, TRACE_PROFILE, add_to_totals, api);
        }
    }
    0
}

/// `db` is null if the connection is not traced.
extern "C" fn lap_done<const TOTALS: bool>(db: Handle) -> c_int {
    if TOTALS {
        STEPS.fetch_add(LAP.into(), Relaxed);
    }
    if !db.is_null() {
        send(record(kind::LAP, db, null_mut()), &[]);
    }
    0
}

unsafe extern "C" fn add_to_totals(_: c_uint, api: Api, statement: Handle, _: Handle) -> c_int {
    // SAFETY: SQLite passes the statement that has just ended.
    let steps = unsafe { api.stmt_status(statement, STMTSTATUS_VM_STEP, 1) };
    STEPS.fetch_add((steps as u32 % LAP).into(), Relaxed);
    STATEMENTS.fetch_add(1, Relaxed);
    0
}

/// Gathers a running statement's rows. A statement whose slot is taken sends a record for each row.
#[repr(align(64))]
struct Slot {
    statement: AtomicPtr<c_void>,
    rows: AtomicU32,
}

fn slot_of(statement: Handle) -> &'static Slot {
    const COUNT: usize = 61;
    static SLOTS: [Slot; COUNT] =
        [const { Slot { statement: AtomicPtr::new(null_mut()), rows: AtomicU32::new(0) } }; COUNT];
    &SLOTS[statement as usize % COUNT]
}

unsafe extern "C" fn traced<const TOTALS: bool>(event: c_uint, api: Api, subject: Handle, detail: Handle) -> c_int {
    // SAFETY: the subject is the connection for TRACE_CLOSE, and otherwise a statement. No other thread is using it.
    unsafe {
        match event {
            TRACE_STMT => started(api, subject, detail.cast()),
            TRACE_ROW => gave_row(api, subject),
            TRACE_PROFILE => ended(api, subject),
            _ => send(record(kind::CLOSE, subject, null_mut()), &[]),
        }
        if TOTALS && event == TRACE_PROFILE {
            add_to_totals(event, api, subject, detail);
        }
    }
    0
}

/// A record with the counters as they stand. They are not reset, since the job may read them too.
unsafe fn counters(kind: u8, api: Api, statement: Handle) -> Record {
    // SAFETY: the statement is valid, and so is its connection.
    unsafe {
        let (db, counter) = (api.db_handle(statement), |which| api.stmt_status(statement, which, 0) as u32);
        Record {
            parameters: api.bind_parameter_count(statement) as u32,
            steps: counter(STMTSTATUS_VM_STEP),
            // To build an automatic index, SQLite scans the table.
            scan_steps: counter(STMTSTATUS_FULLSCAN_STEP).wrapping_add(counter(STMTSTATUS_AUTOINDEX)),
            changes: api.changes(db) as u32,
            total_changes: api.total_changes(db) as u32,
            flags: flag_if(api.stmt_readonly(statement) == 0, flag::WRITES)
                | flag_if(api.get_autocommit(db) == 0, flag::IN_TRANSACTION)
                | flag_if(api.has_foreign_keys(db), flag::FOREIGN_KEYS),
            ..record(kind, db, statement)
        }
    }
}

unsafe fn started(api: Api, statement: Handle, text: *const c_char) {
    let owner = &slot_of(statement).statement;
    // SAFETY: the statement is valid, and its SQL ends with a zero.
    unsafe {
        // A trigger or a statement inside another comes with a comment as its text. A cascade starts the same statement again.
        if text != api.sql(statement)
            || owner.compare_exchange(null_mut(), statement, AcqRel, Relaxed) == Err(statement)
        {
            return;
        }
        let (start, sql) = (counters(kind::START, api, statement), CStr::from_ptr(text).to_bytes());
        let mut parts = sql.chunks(MOST_TEXT);
        let last = parts.next_back().unwrap_or_default();
        parts.for_each(|part| send(Record { kind: kind::TEXT, ..start }, part));
        let holder =
            RING.load(Acquire).as_ref().filter(|ring| ring.holds_calls.load(Relaxed) && is_sampled(count(sql)));
        if holder.is_some() {
            const GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };
            send(Record { kind: kind::HELD, rows: syscall(GETTID) as u32, ..start }, &[]);
        }
        send(start, last);
        holder.inspect(|ring| ring.wait_for_reader());
    }
}

/// Whether to ask which line sent a statement's call of this number. All early calls are asked about, and ever fewer
/// later ones. They are picked by a hash, since a fixed step could fall in with a job's own rhythm.
pub fn is_sampled(call: u64) -> bool {
    (call.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) % call.max(1) < 6
}

/// Counts a call of this SQL, told from others by its letters outside of strings. Returns its number.
fn count(sql: &[u8]) -> u64 {
    const COUNT: usize = 2039;
    static CALLS: [[AtomicU64; 2]; COUNT] = [const { [const { AtomicU64::new(0) }; 2] }; COUNT];
    let letters = sql.split(|&byte| byte == b'\'').step_by(2).flatten().filter(|byte| byte.is_ascii_alphabetic());
    let hash = letters.fold(0u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let [owner, calls] = &CALLS[hash as usize % COUNT];
    if owner.swap(hash, Relaxed) != hash {
        calls.store(0, Relaxed);
    }
    calls.fetch_add(1, Relaxed) + 1
}

unsafe fn gave_row(api: Api, statement: Handle) {
    let (slot, mut rows) = (slot_of(statement), 1);
    if slot.statement.load(Acquire) == statement {
        rows += slot.rows.load(Relaxed);
        slot.rows.store(rows % ROWS_IN_A_RECORD, Relaxed);
        if rows < ROWS_IN_A_RECORD {
            return;
        }
    }
    // SAFETY: the statement is valid.
    unsafe {
        // SQLite reads its schema by a statement that has no text, and reports neither its start nor its end.
        if !api.sql(statement).is_null() {
            send(Record { rows, ..record(kind::ROWS, api.db_handle(statement), statement) }, &[]);
        }
    }
}

unsafe fn ended(api: Api, statement: Handle) {
    let (slot, mut rows) = (slot_of(statement), 0);
    if slot.statement.load(Acquire) == statement {
        rows = slot.rows.swap(0, Relaxed);
        slot.statement.store(null_mut(), Release);
    }
    // SAFETY: the statement is valid.
    send(Record { rows, ..unsafe { counters(kind::END, api, statement) } }, &[]);
}
