//! The start of the process, its sandbox and its end.

use crate::process::{BUILDS, STATE, begin, call, call_to_start_a_program};
use core::ffi::{c_char, c_int};
use tamer_core::builds::hold;
use tamer_core::denials::mpi;
use tamer_core::life;
use tamer_core::start::added;
use tamer_sys::site::ReturnAddress;
use tamer_sys::{Linux, environment};

export!(prctl);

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
        added::remove_others(state, &Linux, &|name| environment::unset(name));
        mpi::switch_if_denied(state, &Linux, &|name, value| environment::set(name, value));
    }
    // SAFETY: this function's own code stays loaded.
    let here = unsafe { ReturnAddress::from_address(construct as *const () as usize) };
    hold::at_start(state, &BUILDS, || call("constructor", here));
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCT: extern "C" fn() = {
    extern "C" fn destruct() {
        if let Some(state) = STATE.get() {
            hold::at_end(state, &Linux, &BUILDS);
            life::end(state, &Linux);
        }
    }
    destruct
};

unsafe extern "C" fn prctl(from: ReturnAddress, option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { real!("prctl", option, a, b, c, d) };
    if option == libc::PR_SET_SECCOMP { sandboxing("prctl", from, real) } else { real() }
}

/// For a call that puts in a seccomp filter, and gives -1 if it can't.
pub fn sandboxing<T: Copy + From<i8> + PartialEq>(name: &'static str, from: ReturnAddress, real: impl Fn() -> T) -> T {
    let (Some(call), mut result) = (call_to_start_a_program(name, from), T::from(-1)) else { return real() };
    life::enter_sandbox(&call, || {
        result = real();
        result != T::from(-1)
    });
    result
}

/// A program that links AddressSanitizer dynamically exits unless that is the first library, or is told not to care.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
