//! The start and the end of the process, and the symbols that others look for.

use crate::{log, mpi, startup};
use core::ffi::c_char;

ctor::declarative::ctor! {
    /// No hook depends on this having run: other libraries' constructors come first, and call them.
    #[ctor(unsafe)]
    fn construct() {
        if let Some(startup) = startup::get().filter(|startup| startup.launch.is_mpi_rank) {
            mpi::switch_if_denied(startup);
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCT: extern "C" fn() = {
    extern "C" fn destruct() {
        log::report_repeats();
    }
    destruct
};

static VERSION: [u8; env!("CARGO_PKG_VERSION").len() + 1] = {
    match concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes().first_chunk() {
        Some(version) => *version,
        None => [0; _],
    }
};

/// Lets a program, or another copy of this library, see that tamer is loaded.
#[unsafe(no_mangle)]
extern "C" fn tamer_version() -> *const c_char {
    VERSION.as_ptr().cast()
}

/// Two copies, from different paths, would each wait and log. The loader binds the name to the first one's function.
pub fn is_first_copy() -> bool {
    core::hint::black_box(tamer_version as extern "C" fn() -> _)() == VERSION.as_ptr().cast()
}

/// A program that links AddressSanitizer dynamically exits unless that is the first library, or is told not to care.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
