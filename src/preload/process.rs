//! This process's state, filled in by the constructor or the first hook, whichever comes first.

use core::ffi::c_char;
use tamer_core::kernel::Kernel;
use tamer_core::life::{self, Arrival};
use tamer_core::state::State;
use tamer_core::workers::Workers;
use tamer_sys::once::FillOnce;
use tamer_sys::site::ReturnAddress;
use tamer_sys::{Linux, loader, process};

pub static STATE: FillOnce<State> = FillOnce::new(State::NEW);

/// With no `.bss`, this shares a page with the start of the state.
#[unsafe(link_section = ".data")]
pub static WORKERS: Workers = Workers::NONE;

pub type Call = tamer_core::call::Call<'static, Linux>;

/// The function that was called, and from where.
#[derive(Clone, Copy)]
pub struct Hook {
    pub name: &'static str,
    pub from: ReturnAddress,
}

impl Hook {
    /// `None` where the call is to be forwarded unchanged.
    #[inline]
    pub fn call(self) -> Option<Call> {
        Call::new(state()?, &Linux, self.name, self.from)
    }

    pub fn call_to_start_a_program(self) -> Option<Call> {
        Call::to_start_a_program(state()?, &Linux, self.name, self.from)
    }
}

/// `None` while it is being filled in.
fn state() -> Option<&'static State> {
    STATE.get().or_else(begin)
}

/// The constructor calls this outright: a look at the state before the first write would be one more page fault.
#[cold]
#[inline(never)]
pub fn begin() -> Option<&'static State> {
    let mut has_mistakes = false;
    STATE.fill(|state| {
        Linux.with_environment(|environment| {
            let arrival = Arrival {
                // SAFETY: the program's `main` has not begun, since our constructor has not ended.
                names: unsafe { process::names() },
                environment: (!process::is_set_id()).then_some(environment),
                is_first_copy: is_first_copy(),
                // SAFETY: no thread has been made yet, or its `pthread_create` would have come here first.
                is_loaded: &|wanted| unsafe { loader::is_loaded(wanted) },
            };
            has_mistakes = life::begin(state, &Linux, &arrival);
        });
    });
    let state = STATE.get()?;
    if has_mistakes {
        life::report_mistakes(state, &Linux);
    }
    Some(state)
}

static VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "\0");

/// Lets a program, or another copy of this library, see that tamer is loaded.
#[unsafe(no_mangle)]
extern "C" fn tamer_version() -> *const c_char {
    VERSION.as_ptr().cast()
}

/// The loader binds the name to the first copy's function.
fn is_first_copy() -> bool {
    core::hint::black_box(tamer_version as extern "C" fn() -> _)() == VERSION.as_ptr().cast()
}
