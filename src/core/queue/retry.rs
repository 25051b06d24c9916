//! Retries the creation of a thread or a process until there is room for it.

use super::refusal::Failure;
use super::refusals::Refusals;
use super::waiting::Waiter;
use super::{Creation, System};
use crate::call::Call;
use crate::errno::Errno;
use crate::kernel::{Clock, Code, Gil, Kernel, Site, Woken};
use core::ops::ControlFlow::{self, Break, Continue};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// What one try came to.
#[derive(Clone, Copy)]
pub enum Tried {
    Made,
    /// This is the child of a `fork`.
    Forked,
    Refused(Failure),
    /// An error that is not about making a task, such as a program that is not there.
    Failed(Errno),
}

impl Tried {
    pub fn refused(error: Errno) -> Self {
        Self::Refused(Failure { error, underlying: error })
    }
}

/// Whether a creation may be tried without joining the queue.
pub fn is_clear(call: &Call<impl System>) -> bool {
    (call.state.queue.is_empty() && call.state.settings.reserve == 0) || !may_wait(call)
}

pub fn may_wait(call: &Call<impl System>) -> bool {
    call.is_selected() && !call.state.is_sandboxed()
}

/// `attempt` finds `errno` at 0. What it leaves there stays, unless a later try succeeds.
pub(crate) fn create(
    call: &Call<impl System>,
    task: Creation,
    mut attempt: impl FnMut() -> Tried,
) -> Result<(), Errno> {
    let errno = call.kernel.errno();
    let mut try_once = || {
        call.kernel.set_errno(Errno(0));
        attempt()
    };
    let result = match is_clear(call).then(&mut try_once) {
        Some(Tried::Made | Tried::Forked) => Ok(()),
        Some(Tried::Failed(error)) => Err(error),
        Some(Tried::Refused(failure)) if !may_wait(call) => Err(failure.error),
        first => wait_in_queue(call, task, first, &mut try_once),
    };
    if call.kernel.errno() == Errno(0) {
        call.kernel.set_errno(errno);
    }
    result
}

#[cold]
#[inline(never)]
fn wait_in_queue(
    call: &Call<impl System>,
    task: Creation,
    mut last: Option<Tried>,
    attempt: &mut dyn FnMut() -> Tried,
) -> Result<(), Errno> {
    let mut wait = Wait::new(*call, task);
    loop {
        match wait.next(last) {
            Continue(()) => last = Some(attempt()),
            Break(result) => return result,
        }
    }
}

type GilOf<K> = <<<K as Kernel>::Site as Site>::Code as Code>::Gil;

/// What the caller holds that others need in order to free a task.
#[derive(Clone, Copy)]
enum Holds<G> {
    Nothing,
    Gil(G),
    /// The GIL, and locks that make it unsafe to let go of that.
    Interpreter,
}

/// A place in the queue. It is apart from the tries, since `vfork` can't be called from a function that must return.
pub struct Wait<'a, K: System> {
    refusals: Refusals<'a, K>,
    waiter: Waiter<'a>,
    reserve: u32,
    /// When the try that is under way began.
    tried_at: Option<Duration>,
    /// `None` until the first pause.
    holds: Option<Holds<GilOf<K>>>,
    has_slept: bool,
    /// Why the wait ends early, as the log puts it.
    cut_short: Option<&'static str>,
}

impl<'a, K: System> Wait<'a, K> {
    #[inline(always)]
    pub fn new(call: Call<'a, K>, task: Creation<'a>) -> Self {
        // The reserve is kept for an operator's shell, which may well have inherited the setting.
        let reserve = call.state.settings.reserve;
        let is_operator = reserve > 0 && call.state.is_shell() && call.kernel.is_terminal(0);
        Self {
            refusals: Refusals::new(call, task),
            waiter: call.state.queue.join(call.kernel.time(Clock::Steady)),
            reserve: if is_operator { 0 } else { reserve },
            tried_at: None,
            holds: None,
            has_slept: false,
            cut_short: None,
        }
    }

    /// Takes what the last try came to, if there has been one. Returns when it is time for the next, or with the result.
    pub fn next(&mut self, last: Option<Tried>) -> ControlFlow<Result<(), Errno>> {
        let (kernel, mut is_last_try) = (self.refusals.call.kernel, false);
        let mut refused = last.map_or(Continue(None), |tried| self.end_try(tried).map_continue(Some))?;
        loop {
            let now = kernel.time(Clock::Steady);
            if (self.waiter.claim_turn(now) || is_last_try) && refused.is_none() {
                if self.begin_try(now) {
                    return Continue(());
                }
                kernel.set_errno(Errno::EAGAIN);
                refused = Some(self.end_try(Tried::refused(Errno::EAGAIN))?);
            }
            let failure = refused.take();
            let is_hopeless = failure.is_some_and(|it| !self.refusals.waiting_can_help(it, self.waiter.waited(now)));
            match (!is_hopeless && self.pause(), failure) {
                (true, _) => {}
                (false, Some(failure)) => return Break(Err(self.give_up(failure))),
                // The error that the program gets must be the kernel's own.
                (false, None) => is_last_try = true,
            }
        }
    }

    /// False if the reserve holds the try back.
    fn begin_try(&mut self, now: Duration) -> bool {
        let under_way = &self.refusals.call.state.queue.under_way;
        let others = under_way.fetch_add(1, Relaxed);
        let is_held = self.reserve > 0 && self.refusals.is_held_by_reserve(self.reserve, others);
        self.tried_at = Some(now);
        // A try that lasts as long as its command must not keep others out meanwhile.
        if matches!(self.refusals.task, Creation::Command) {
            under_way.fetch_sub(1, Relaxed);
            self.waiter.leave(None);
        }
        !is_held
    }

    fn end_try(&mut self, tried: Tried) -> ControlFlow<Result<(), Errno>, Failure> {
        let (call, is_command) = (self.refusals.call, matches!(self.refusals.task, Creation::Command));
        if matches!(tried, Tried::Forked) {
            return Break(Ok(()));
        }
        let (now, began) = (call.kernel.time(Clock::Steady), self.tried_at.take());
        if began.is_some() && !is_command {
            call.state.queue.under_way.fetch_sub(1, Relaxed);
        }
        let began = began.unwrap_or(now);
        match tried {
            Tried::Refused(failure) => {
                (began < now).then(|| self.waiter.note_try(now.saturating_sub(began)));
                Continue(failure)
            }
            Tried::Failed(error) => {
                self.waiter.leave(None);
                Break(Err(error))
            }
            Tried::Made | Tried::Forked => {
                self.waiter.leave(Some(now));
                self.refusals.report_success(self.waiter.waited(if is_command { began } else { now }));
                Break(Ok(()))
            }
        }
    }

    /// False where the wait is over.
    #[inline(never)]
    fn pause(&mut self) -> bool {
        let Call { state, kernel, .. } = self.refusals.call;
        let allowance = if state.acts() { state.settings.wait } else { Duration::ZERO };
        let Some(pause) =
            self.waiter.next_pause(kernel.time(Clock::Steady), allowance).filter(|_| self.cut_short.is_none())
        else {
            return false;
        };
        let errno = kernel.errno();
        let woken = match *self.holds.get_or_insert_with(|| holds(&self.refusals.call, self.refusals.task)) {
            Holds::Interpreter if !self.refusals.call.process().has_one_thread() => {
                self.cut_short = Some(", with no wait while Python holds its other threads");
                return false;
            }
            Holds::Gil(gil) => gil.released(|| kernel.sleep(pause)),
            Holds::Nothing | Holds::Interpreter => kernel.sleep(pause),
        };
        kernel.set_errno(errno);
        self.has_slept = true;
        if woken == Woken::ToStop {
            state.queue.stop(kernel.time(Clock::Steady));
            self.cut_short = Some(", when a signal to stop came");
        }
        true
    }

    fn give_up(&mut self, failure: Failure) -> Errno {
        let waited = self.has_slept.then(|| self.waiter.waited(self.refusals.call.kernel.time(Clock::Steady)));
        self.waiter.leave(None);
        self.refusals.report_failure(waited, self.cut_short.unwrap_or_default());
        failure.error
    }
}

/// CPython's threads need the GIL to end, or to reap a child. It is let go of only where the interpreter itself is the
/// caller: an extension may rely on keeping it.
#[inline(never)]
fn holds<K: System>(call: &Call<K>, task: Creation) -> Holds<GilOf<K>> {
    let held = call.code().and_then(|code| code.held_gil(code.name().starts_with(b"_posixsubprocess")));
    match held {
        None => Holds::Nothing,
        Some(gil) if matches!(task, Creation::Fork) && gil.is_prepared_to_fork() != Some(false) => Holds::Interpreter,
        Some(gil) => Holds::Gil(gil),
    }
}
