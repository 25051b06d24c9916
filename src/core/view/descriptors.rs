//! A limit of a billion open files means "none". Programs make a table of that size, or close each descriptor in turn.
//!
//! Such a limit is reported as the usual highest one. A lower limit is somebody's choice, and so is one that the program
//! sets. The real limit is not changed.

use crate::call::{Call, REPORTING};
use crate::log::{Kind, System};
use core::sync::atomic::Ordering::Relaxed;

/// Container runtimes and systemd leave 2^30 or 2^31, less a few.
pub const NO_LIMIT: u64 = 1_000_000_000;
/// The kernel's default `fs.nr_open`.
pub const REPORTED: u64 = 1 << 20;

/// What to report for a soft or a hard limit of at least [`NO_LIMIT`].
#[cold]
pub fn report(call: &Call<impl System>, real: u64, is_hard: bool) -> u64 {
    let state = call.state;
    if state.view.has_set_open_files.load(Relaxed) || call.sees_host() {
        return real;
    }
    let cause = cause!("open_files", ("the real one, {real}, stands for none"), (""));
    call.announce(Kind::Fitted, 0, REPORTING, format_args!("a limit of {REPORTED} open files"), cause);
    if is_hard && state.acts() {
        state.view.hidden_open_files.store(real, Relaxed);
    }
    if state.acts() { REPORTED } else { real }
}

/// The program sets its soft and hard limits. `apply` makes its call, with other limits if given them.
pub fn set(call: &Call<impl System>, [soft, hard]: [u64; 2], apply: &mut dyn FnMut(Option<[u64; 2]>) -> bool) {
    let (state, hidden) = (call.state, call.state.view.hidden_open_files.load(Relaxed));
    // Someone else may have lowered the hard limit since.
    if hard == REPORTED && soft <= hidden && hidden != 0 && apply(Some([soft, hidden])) {
        state.view.has_set_open_files.fetch_or(soft >= NO_LIMIT, Relaxed);
    } else if apply(None) && !call.kernel.is_in_vfork() {
        state.view.hidden_open_files.store(0, Relaxed);
        state.view.has_set_open_files.store(hard >= NO_LIMIT, Relaxed);
    }
}
