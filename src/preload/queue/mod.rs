//! Retries the creation of a thread or a process until there is room for it.

mod inquiry;

use crate::budget;
use crate::call::Call;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;
use inquiry::Inquiry;
use tamer_core::errno::Errno;
use tamer_core::policy::callers;
use tamer_core::policy::refusal::Failure;
use tamer_core::policy::waiting::Line;
use tamer_sys::attr::Attr;
use tamer_sys::python::Gil;
use tamer_sys::{clock, output, process};

static LINE: Line = Line::new();
/// Creations that have passed the reserve, and that `pids.current` may not show yet.
static UNDER_WAY: AtomicU32 = AtomicU32::new(0);

/// What one try came to.
#[derive(Clone, Copy)]
pub enum Tried {
    Made,
    /// This is the child of a `fork`.
    Forked,
    Refused(Errno),
    /// An error that is not about making a task, such as a program that is not there.
    Failed(Errno),
}

/// A thread's attribute, or `None` for a process.
pub type Thread = Option<Attr>;

pub fn after_fork() {
    LINE.reset();
    UNDER_WAY.store(0, Relaxed);
    budget::after_fork();
}

#[inline]
pub fn create(call: &Call, thread: Thread, mut attempt: impl FnMut() -> Tried) -> Result<(), Errno> {
    let mut refused = None;
    if LINE.is_empty() && call.startup.settings.reserve == 0 {
        match try_once(&mut attempt) {
            (Tried::Made | Tried::Forked, _) => return Ok(()),
            (Tried::Failed(error), _) => return Err(error),
            (Tried::Refused(error), underlying) => refused = Some(Failure { error, underlying }),
        }
    }
    wait_in_line(call, thread, refused, &mut attempt)
}

/// Also gives what the try left in `errno`, or 0.
#[inline]
fn try_once(attempt: &mut (impl FnMut() -> Tried + ?Sized)) -> (Tried, Errno) {
    let before = process::errno();
    process::set_errno(Errno(0));
    let (tried, left) = (attempt(), process::errno());
    if left == Errno(0) || matches!(tried, Tried::Refused(_)) {
        process::set_errno(before);
    }
    (tried, left)
}

#[cold]
#[inline(never)]
fn wait_in_line(
    call: &Call,
    thread: Thread,
    mut refused: Option<Failure>,
    attempt: &mut dyn FnMut() -> Tried,
) -> Result<(), Errno> {
    let allowance = if call.startup.acts() { call.startup.settings.wait } else { Duration::ZERO };
    let (mut waiter, mut inquiry) = (LINE.join(clock::monotonic()), Inquiry::new(call, thread));
    let (reserve, mut is_last_try, mut gil) = (reserve(call), false, None);
    let failure = loop {
        let began = clock::monotonic();
        if (waiter.claim_turn(began) || is_last_try) && refused.is_none() {
            let others = UNDER_WAY.fetch_add(1, Relaxed);
            let (tried, underlying) = if reserve > 0 && inquiry.is_held_by_reserve(reserve, others) {
                (Tried::Refused(Errno::EAGAIN), Errno::EAGAIN)
            } else {
                try_once(attempt)
            };
            if matches!(tried, Tried::Forked) {
                return Ok(());
            }
            UNDER_WAY.fetch_sub(1, Relaxed);
            let now = clock::monotonic();
            waiter.note_try(now.saturating_sub(began));
            match tried {
                Tried::Refused(error) => refused = Some(Failure { error, underlying }),
                Tried::Failed(error) => {
                    waiter.leave(None);
                    return Err(error);
                }
                Tried::Made | Tried::Forked => {
                    waiter.leave(Some(now));
                    inquiry.report_success(waiter.waited(now));
                    return Ok(());
                }
            }
        }
        let failure = refused.take();
        if let Some(failure) = failure.filter(|&failure| !inquiry.waiting_can_help(failure, waiter.waited(began))) {
            break failure;
        }
        match (waiter.next_pause(clock::monotonic(), allowance), failure) {
            (Some(pause), _) => match *gil.get_or_insert_with(|| thread.and_then(|_| held_gil(call))) {
                Some(gil) => gil.released(|| clock::sleep(pause)),
                None => clock::sleep(pause),
            },
            (None, Some(failure)) => break failure,
            // The error that the program gets must be the kernel's own.
            (None, None) => is_last_try = true,
        }
    };
    waiter.leave(None);
    inquiry.report_failure(gil.map(|_| waiter.waited(clock::monotonic())));
    if failure.underlying != Errno(0) {
        process::set_errno(failure.underlying);
    }
    Err(failure.error)
}

/// The reserve is kept for an operator's shell, which may well have inherited the setting.
fn reserve(call: &Call) -> u32 {
    let [file, _] = call.startup.names();
    match call.startup.settings.reserve {
        1.. if callers::is_shell(file) && output::stdin_is_terminal() => 0,
        reserve => reserve,
    }
}

#[inline(never)]
fn held_gil(call: &Call) -> Option<Gil> {
    Gil::held_by(&call.site.caller()?)
}
