//! Finds the cause of one call's refusals, no more often than needed, and logs how the call ended.

use super::System;
use super::refusal::{Creation, Failure, Refusal, must_reap};
use crate::call::Call;
use crate::call::callers::Rule;
use crate::errno::Errno;
use crate::kernel::Clock;
use crate::log::audience::LONG_WAIT_MS;
use crate::log::{Cause, Elapsed, Figures, Kind, WithFigures};
use crate::text::hash;
use core::fmt::Arguments;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// A doubtful cause gets this many looks in a row.
const QUICK_LOOKS: u32 = 3;
/// Then the limits are read again after this long, twice as long, and so on.
const NEXT_LOOK: Duration = Duration::from_millis(100);

/// A hash of the cause's code; the low bit says whether waiting can help.
#[derive(Clone, Copy)]
struct CauseCode(u32);

impl CauseCode {
    fn of(refusal: &Refusal) -> Self {
        let mut code = 0;
        refusal.explain(&mut |name, _, _| code = hash(name.as_bytes()));
        Self((code as u32) << 1 | u32::from(refusal.waiting_can_help()))
    }

    #[inline(never)]
    fn own_zombies() -> Self {
        Self::of(&Refusal::OwnZombiesAndNoLimit)
    }

    fn waiting_can_help(self) -> bool {
        self.0 & 1 == 1
    }
}

pub struct Refusals<'a, K: System> {
    pub call: Call<'a, K>,
    pub task: Creation<'a>,
    /// `None` until the call has been refused.
    last: Option<(Failure, CauseCode)>,
    /// `None` while the cause is taken from a recent call.
    refusal: Option<Refusal>,
    looks: u32,
    next_look: Duration,
    is_long: bool,
}

impl<'a, K: System> Refusals<'a, K> {
    #[inline(always)]
    pub fn new(call: Call<'a, K>, task: Creation<'a>) -> Self {
        Self { call, task, last: None, refusal: None, looks: 0, next_look: NEXT_LOOK, is_long: false }
    }

    #[inline(never)]
    pub fn is_held_by_reserve(&mut self, reserve: u32, under_way: u32) -> bool {
        let Some(refusal) = Refusal::for_reserve(&self.call.process(), reserve, under_way) else { return false };
        match self.call.state.acts() {
            true => self.refusal = Some(refusal),
            false => self.call.note(Kind::Observed, 0, format_args!("would wait"), &refusal),
        }
        self.call.state.acts()
    }

    pub fn waiting_can_help(&mut self, failure: Failure, waited: Duration) -> bool {
        let mut cause_code = match (&self.refusal, self.last) {
            (Some(reserve @ Refusal::Reserve { .. }), _) if failure.underlying == Errno::EAGAIN => {
                CauseCode::of(reserve)
            }
            (_, None) => self.recent(failure).unwrap_or_else(|| self.look(failure)),
            (_, Some((last, _))) if last != failure => self.look(failure),
            (Some(refusal), _) if refusal.is_doubtful() && self.looks < QUICK_LOOKS => self.look(failure),
            _ if waited >= self.next_look => {
                self.next_look = waited.saturating_mul(2);
                self.look(failure)
            }
            (_, Some((_, cause_code))) => cause_code,
        };
        // A child may end at any moment, so this is asked at every refusal.
        if cause_code.waiting_can_help() && must_reap(&self.call.process(), self.call.kernel) {
            (cause_code, self.refusal) = (CauseCode::own_zombies(), None);
        }
        self.last = Some((failure, cause_code));
        if waited.as_millis() >= LONG_WAIT_MS.into()
            && !core::mem::replace(&mut self.is_long, true)
            && self.call.state.queue.long_waits.fetch_add(1, Relaxed) == 0
        {
            self.report(Kind::Waiting, waited, true, format_args!(", still waiting after {}", Elapsed(waited)));
        }
        cause_code.waiting_can_help()
    }

    /// The latest cause serves like refusals in the same second: a burst has thousands, and a look can take a scan
    /// of `/proc`. It is kept under this stamp, of the second and the two errors.
    fn stamp(&self, failure: Failure) -> u64 {
        (self.call.kernel.time(Clock::Steady).as_secs() & 0xffff) << 16
            | u64::from(failure.error.0 as u8) << 8
            | u64::from(failure.underlying.0 as u8)
    }

    fn recent(&self, failure: Failure) -> Option<CauseCode> {
        let recent = self.call.state.queue.recent_cause.load(Relaxed);
        (recent >> 32 == self.stamp(failure)).then_some(CauseCode(recent as u32))
    }

    #[inline(never)]
    fn look(&mut self, failure: Failure) -> CauseCode {
        let found = Refusal::diagnose(&self.call.process(), self.call.kernel, failure, self.task);
        self.looks += 1;
        let refusal = match &mut self.refusal {
            Some(old) if found.is_doubtful() && !old.is_doubtful() && old.waiting_can_help() => old,
            slot => slot.insert(found),
        };
        let cause_code = CauseCode::of(refusal);
        // The other causes belong to one thread or one attribute.
        let holds_for_others = refusal.waiting_can_help() || failure.underlying == Errno::ENOMEM;
        if holds_for_others && (!refusal.is_doubtful() || self.looks >= QUICK_LOOKS) {
            self.call.state.queue.recent_cause.store(self.stamp(failure) << 32 | u64::from(cause_code.0), Relaxed);
        }
        cause_code
    }

    /// Whether this was the last of the process's long waits.
    fn end(&mut self) -> bool {
        core::mem::take(&mut self.is_long) && self.call.state.queue.long_waits.fetch_sub(1, Relaxed) == 1
    }

    pub fn report_success(&mut self, waited: Duration) {
        let (was_long, is_last) = (self.is_long, self.end());
        // The line for the end of a long wait says that the process waits no more, so the last of them writes it.
        if was_long && !is_last {
            return;
        }
        // One refusal, and no limit near full a moment later: the tasks ended before we could look.
        if is_last || !(matches!(self.refusal, Some(Refusal::NoLimitVisible { .. })) && self.looks == 1) {
            self.report(Kind::Waited, waited, is_last, format_args!(", then room after {}", Elapsed(waited)));
        }
    }

    /// `because` says why the wait was cut short, if it was.
    pub fn report_failure(&mut self, waited: Option<Duration>, because: &str) {
        self.end();
        let would_wait =
            !self.call.state.acts() && self.last.is_some_and(|(_, cause_code)| cause_code.waiting_can_help());
        match waited {
            _ if would_wait => self.report(Kind::Observed, Duration::ZERO, false, format_args!(", and would wait")),
            Some(time) => self.report(Kind::Failed, time, false, format_args!(" after {}{because}", Elapsed(time))),
            None => self.report(Kind::Failed, Duration::ZERO, false, format_args!("{because}")),
        }
    }

    /// The start and the end of a process's long waits are `never_counted` as repeats, so that a reader can pair them.
    #[inline(never)]
    fn report(&mut self, kind: Kind, waited: Duration, never_counted: bool, outcome: Arguments) {
        let (call, Some((failure, cause_code))) = (self.call, self.last) else { return };
        call.log(kind, Some(failure.error), (!never_counted).then_some(cause_code.0.into()), &mut |say| {
            if self.refusal.is_none() {
                self.look(failure);
            }
            if let Some(refusal) = &mut self.refusal {
                if kind != Kind::Waited {
                    refusal.conclude(&call.process(), self.looks);
                }
                let is_jvm = call.caller_flags().count_rule() == Some(Rule::AtLeastThree);
                let cpus = refusal.advise_fewer_cpus(call.state.status.cached().asked(), is_jvm);
                let figures = Figures { waited_ms: waited.as_millis().try_into().ok(), cpus, ..refusal.figures() };
                say(format_args!("{}{outcome}", failure.error), &WithFigures(refusal, figures));
            }
        });
    }
}
