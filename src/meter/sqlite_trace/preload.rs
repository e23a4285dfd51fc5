//! The root of the library that is preloaded into commands; build.rs compiles it.
//!
//! It registers the hook with whichever SQLite a program uses, just before a connection is opened. So it loads no SQLite
//! of its own, and a program can still call `sqlite3_config` first.

#![cfg_attr(preloaded, no_std)]

#[cfg(preloaded)]
mod hook;
#[cfg(preloaded)]
mod ring;

use core::arch::naked_asm;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;

#[cfg(not(preloaded))]
use super::hook;

type Address = *mut c_void;

const RTLD_NEXT: Address = usize::MAX as Address;
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const RTLD_DEEPBIND: c_int = 8;
const SQLITE_CANTOPEN: c_int = 14;

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(library: Address, name: *const c_char) -> Address;
    /// The first of the four is the file that holds the address.
    fn dladdr(address: Address, info: *mut [*const c_char; 4]) -> c_int;
    fn dlclose(library: Address) -> c_int;
    safe fn dlerror() -> *const c_char;
    safe fn abort() -> !;
}

#[cfg(preloaded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// Exports a function of up to four arguments that jumps to what `$choose(first, second, return address)` gives.
///
/// Which function was meant depends on the caller, and so does where `dlopen` searches. A jump keeps the caller.
macro_rules! interpose {
    ($name:ident, $choose:path) => {
        // SAFETY: the argument registers and the stack are as they were when it jumps.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "push rdi; push rsi; push rdx; push rcx; push rax",
                "mov rdx, [rsp + 40]; call {}",
                "pop rcx; pop rcx; pop rdx; pop rsi; pop rdi; jmp rax",
                sym $choose,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "stp x0, x1, [sp, #-48]!; stp x2, x3, [sp, #16]; str x30, [sp, #32]",
                "mov x2, x30; bl {}; mov x16, x0",
                "ldr x30, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #48; br x16",
                sym $choose,
            );
        }
    };
}

const OPENERS: [&CStr; 3] = [c"sqlite3_open", c"sqlite3_open_v2", c"sqlite3_open16"];
interpose!(sqlite3_open, choose_opener::<0>);
interpose!(sqlite3_open_v2, choose_opener::<1>);
interpose!(sqlite3_open16, choose_opener::<2>);
interpose!(dlopen, choose_loader);

unsafe extern "C" fn choose_opener<const WHICH: usize>(_: Address, _: Address, caller: Address) -> Address {
    extern "C" fn no_sqlite() -> c_int {
        SQLITE_CANTOPEN
    }
    // SAFETY: the names end with a zero, and the caller keeps its own libraries loaded.
    unsafe {
        // The loader's order: the global scope, then the caller's own libraries. After a tail call the caller is unknown.
        let opener = symbol(RTLD_NEXT, OPENERS[WHICH])
            .or_else(|| symbol_in(file_of(caller)?, OPENERS[WHICH]))
            .or_else(|| symbol_in(c"libsqlite3.so.0".as_ptr(), OPENERS[WHICH]));
        register(opener.and_then(|opener| symbol_in(file_of(opener)?, AUTO_EXTENSION)));
        opener.unwrap_or(no_sqlite as Address)
    }
}

/// PHP loads its extensions with RTLD_DEEPBIND, so their calls never come here. They get the hook as they are loaded.
unsafe extern "C" fn choose_loader(path: *const c_char, flags: c_int, _: Address) -> Loader {
    unsafe extern "C" fn load_and_register(path: *const c_char, flags: c_int) -> Address {
        // SAFETY: the arguments are the program's own.
        unsafe {
            let library = loader()(path, flags);
            if !library.is_null() {
                register(symbol(library, AUTO_EXTENSION));
            }
            library
        }
    }
    // SAFETY: a path that is not null ends with a zero.
    let path = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    let is_sqlite = path.starts_with(b"/") && path.windows(6).any(|part| part == b"sqlite");
    if is_sqlite && flags & RTLD_DEEPBIND != 0 { load_and_register } else { loader() }
}

type Loader = unsafe extern "C" fn(*const c_char, c_int) -> Address;

/// The real `dlopen`.
fn loader() -> Loader {
    // SAFETY: it has this type.
    unsafe { transmute::<Address, Loader>(symbol(RTLD_NEXT, c"dlopen").unwrap_or_else(|| abort())) }
}

const AUTO_EXTENSION: &CStr = c"sqlite3_auto_extension";

/// Registering twice is harmless.
unsafe fn register(auto_extension: Option<Address>) {
    if let Some(auto_extension) = auto_extension {
        // SAFETY: the function takes an extension's entry point.
        unsafe {
            transmute::<Address, unsafe extern "C" fn(Address) -> c_int>(auto_extension)(
                hook::watch::<false> as Address,
            )
        };
    }
}

unsafe fn symbol(library: Address, name: &CStr) -> Option<Address> {
    // SAFETY: the caller gives a loaded library.
    let address = unsafe { dlsym(library, name.as_ptr()) };
    // The program must not find our error.
    dlerror();
    Some(address).filter(|address| !address.is_null())
}

/// Looks in a file that is already loaded, and in what it depends on.
unsafe fn symbol_in(file: *const c_char, name: &CStr) -> Option<Address> {
    // SAFETY: the caller gives a path, and the library stays loaded for whoever loaded it first.
    unsafe {
        let library = Some(loader()(file, RTLD_LAZY | RTLD_NOLOAD)).filter(|library| !library.is_null())?;
        let address = symbol(library, name);
        dlclose(library);
        // The main program's scope is the global one, where our own function comes first.
        address.filter(|&address| file_of(address) != file_of(loader as Address))
    }
}

fn file_of(address: Address) -> Option<*const c_char> {
    let mut info = [core::ptr::null(); 4];
    // SAFETY: dladdr takes any address, and fills in a `Dl_info`, which is four pointers.
    (unsafe { dladdr(address, &mut info) } != 0).then_some(info[0])
}
