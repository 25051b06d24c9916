//! The start of the process, its sandbox and its end.

use crate::process::{Hook, STATE, begin};
use core::ffi::{c_char, c_int};
use tamer_core::builds::hold;
use tamer_core::denials::mpi;
use tamer_core::life;
use tamer_core::start::added;
use tamer_sys::site::ReturnAddress;
use tamer_sys::{Linux, environment};

hooks! {
    prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int
        => sandboxing(real(), option == libc::PR_SET_SECCOMP);
}

ctor::declarative::ctor! {
    /// No hook depends on this having run: other libraries' constructors come first, and call them.
    #[ctor(unsafe)]
    fn on_load() {
        construct();
    }
}

fn construct() {
    let Some(state) = begin() else { return };
    // SAFETY: constructors run before the program has threads of its own.
    unsafe {
        if state.has_added_variables {
            added::remove_others(state, &Linux, &|name| environment::unset(name));
        }
        if state.launch.is_mpi_rank {
            mpi::switch_if_denied(state, &Linux, &|name, value| environment::set(name, value));
        }
    }
    // SAFETY: this function's own code stays loaded.
    let from = unsafe { ReturnAddress::from_address(construct as *const () as usize) };
    hold::at_start(state, || Hook { name: "constructor", from }.call());
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCT: extern "C" fn() = {
    extern "C" fn destruct() {
        if let Some(state) = STATE.get() {
            life::end(state, &Linux);
        }
    }
    destruct
};

/// For a call that may put in a seccomp filter, and gives -1 if it can't.
pub fn sandboxing<T: Copy + Into<i64>>(hook: Hook, real: &impl Fn() -> T, is_filter: bool) -> T {
    let call = is_filter.then(|| hook.call_to_start_a_program()).flatten();
    call.map_or_else(real, |call| life::enter_sandbox(&call, real))
}

/// A program that links AddressSanitizer dynamically exits unless that is the first library, or is told not to care.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
