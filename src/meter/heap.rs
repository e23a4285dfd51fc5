//! The global allocator: off for timing, counting for peak heap, or routed through dhat for call sites.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// The allocator that heap figures come from. A program that measures its own functions declares it:
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;
/// # fn main() {}
/// ```
///
/// Outside a trial that counts, it is the system allocator behind one branch.
#[derive(Debug)]
pub struct Allocator;

const OFF: u8 = 0;
const COUNTING: u8 = 1;
const COUNTING_AND_DHAT: u8 = 2;
static MODE: AtomicU8 = AtomicU8::new(OFF);

// Only the thread that began the count writes these, so it needs no atomic operation. The bytes wrap.
static OWN_BYTES: AtomicU64 = AtomicU64::new(0);
static OWN_CALLS: AtomicU64 = AtomicU64::new(0);

// For all other threads, live bytes and the number of calls share a word, so that an allocation costs one.
const BYTE_BITS: u32 = 44;
const ONE_CALL: u64 = 1 << BYTE_BITS;
const CALLS_PER_WRAP: u64 = 1 << (u64::BITS - BYTE_BITS);
/// Live bytes start here, since blocks from before the count may be freed during it.
const ZERO: u64 = ONE_CALL / 2;
static STATE: AtomicU64 = AtomicU64::new(ZERO);
static WRAPS: AtomicU64 = AtomicU64::new(0);
static PEAK: AtomicU64 = AtomicU64::new(ZERO);

thread_local! {
    static INSIDE_DHAT: Cell<bool> = const { Cell::new(false) };
    static BEGAN_COUNT: Cell<bool> = const { Cell::new(false) };
}

/// A peak ends with a fall, so it is looked for only then, and growing costs nothing more.
#[inline]
fn note_peak() {
    let live = STATE.load(Relaxed).wrapping_add(OWN_BYTES.load(Relaxed)) % ONE_CALL;
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
}

#[inline]
fn count_change(bytes: i64, calls: u64) {
    if bytes < 0 {
        note_peak();
    }
    if BEGAN_COUNT.get() {
        OWN_BYTES.store(OWN_BYTES.load(Relaxed).wrapping_add_signed(bytes), Relaxed);
        OWN_CALLS.store(OWN_CALLS.load(Relaxed) + calls, Relaxed);
        return;
    }
    let step = (calls * ONE_CALL).wrapping_add_signed(bytes);
    if STATE.fetch_add(step, Relaxed).checked_add(step).is_none() && calls > 0 {
        WRAPS.fetch_add(1, Relaxed);
    }
}

/// Runs `call` on the allocator of the current mode, then `count` unless counting is off or the call is dhat's own.
#[inline(always)]
fn route<T: Copy>(call: impl FnOnce(&dyn GlobalAlloc) -> T, count: impl FnOnce(T)) -> T {
    let mode = MODE.load(Relaxed);
    // dhat's own bookkeeping comes back through here.
    if mode == OFF || mode == COUNTING_AND_DHAT && INSIDE_DHAT.replace(true) {
        return call(&System);
    }
    let result = if mode == COUNTING {
        call(&System)
    } else {
        let result = call(&dhat::Alloc);
        INSIDE_DHAT.set(false);
        result
    };
    count(result);
    result
}

#[inline(always)]
fn count_if_granted(change: i64) -> impl FnOnce(*mut u8) {
    move |block| {
        if !block.is_null() {
            count_change(change, 1);
        }
    }
}

// SAFETY: each method passes its arguments on unchanged, and `dhat::Alloc` takes its blocks from `System`,
// so a block may be allocated in one mode and freed in another.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        route(|heap| unsafe { heap.alloc(layout) }, count_if_granted(layout.size() as i64))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        route(|heap| unsafe { heap.alloc_zeroed(layout) }, count_if_granted(layout.size() as i64))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let change = size as i64 - layout.size() as i64;
        route(|heap| unsafe { heap.realloc(block, layout, size) }, count_if_granted(change))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        route(|heap| unsafe { heap.dealloc(block, layout) }, |()| count_change(-(layout.size() as i64), 0));
    }
}

pub struct Usage {
    pub peak: u64,
    pub allocations: u64,
}

/// Counts the heap of every thread while `work` runs. `with_dhat` also shows it to a running dhat profiler.
pub fn count<T>(with_dhat: bool, work: impl FnOnce() -> T) -> (T, Usage) {
    STATE.store(ZERO, Relaxed);
    PEAK.store(ZERO, Relaxed);
    [&WRAPS, &OWN_BYTES, &OWN_CALLS].iter().for_each(|counter| counter.store(0, Relaxed));
    BEGAN_COUNT.set(true);
    MODE.store(if with_dhat { COUNTING_AND_DHAT } else { COUNTING }, Relaxed);
    let result = work();
    MODE.store(OFF, Relaxed);
    BEGAN_COUNT.set(false);
    note_peak();
    let allocations = WRAPS.load(Relaxed) * CALLS_PER_WRAP + STATE.load(Relaxed) / ONE_CALL + OWN_CALLS.load(Relaxed);
    (result, Usage { peak: PEAK.load(Relaxed) - ZERO, allocations })
}

/// Whether the program declared [`Allocator`]. Not for use during a trial.
pub fn is_installed() -> bool {
    static PROBING: Mutex<()> = Mutex::new(());
    let _alone = PROBING.lock().unwrap_or_else(PoisonError::into_inner);
    count(false, || drop(std::hint::black_box(Box::new(0u8)))).1.allocations > 0
}
