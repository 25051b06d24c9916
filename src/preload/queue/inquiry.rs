//! Finds the cause of one call's refusals, no more often than needed, and logs how the call ended.

use super::Thread;
use crate::call::Call;
use core::fmt::Arguments;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;
use tamer_core::errno::Errno;
use tamer_core::log::{Cause, Elapsed, Kind};
use tamer_core::policy::refusal::{Failure, Refusal};
use tamer_core::text::hash;
use tamer_sys::attr::Attr;
use tamer_sys::{Linux, clock, this_process};

/// A doubtful cause gets this many looks in a row.
const QUICK_LOOKS: u32 = 3;
/// Then the limits are read again after this long, twice as long, and so on: children may have become zombies.
const NEXT_LOOK: Duration = Duration::from_millis(100);
/// A wait this long is logged before it ends.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// The latest verdict, which serves like refusals in the same second: a burst has thousands, and a look can take
/// a scan of `/proc`. The second and the two errors (high half), then the verdict.
static RECENT: AtomicU64 = AtomicU64::new(0);

/// A hash of the cause's code; the low bit says whether waiting can help.
#[derive(Clone, Copy)]
struct Verdict(u32);

impl Verdict {
    fn of(refusal: &Refusal) -> Self {
        let mut code = 0;
        refusal.tell(&mut |name, _, _| code = hash(name.as_bytes()));
        Self((code as u32) << 1 | u32::from(refusal.waiting_can_help()))
    }
}

pub struct Inquiry<'a> {
    call: &'a Call,
    thread: Thread,
    /// `None` until the call has been refused.
    last: Option<(Failure, Verdict)>,
    /// `None` while the verdict is a borrowed one.
    refusal: Option<Refusal>,
    looks: u32,
    next_look: Duration,
    has_said_waiting: bool,
}

impl<'a> Inquiry<'a> {
    pub fn new(call: &'a Call, thread: Thread) -> Self {
        Self { call, thread, last: None, refusal: None, looks: 0, next_look: NEXT_LOOK, has_said_waiting: false }
    }

    #[inline(never)]
    pub fn is_held_by_reserve(&mut self, reserve: u32, under_way: u32) -> bool {
        let refusal = Refusal::for_reserve(&this_process(), reserve, under_way);
        if let (Some(refusal), false) = (&refusal, self.call.startup.acts()) {
            self.call.log_once(Kind::Observed, None, 0, &mut |say| say(format_args!("would wait"), refusal));
            return false;
        }
        let is_held = refusal.is_some();
        if is_held {
            self.refusal = refusal;
        }
        is_held
    }

    pub fn waiting_can_help(&mut self, failure: Failure, waited: Duration) -> bool {
        let verdict = match (&self.refusal, self.last) {
            (Some(reserve @ Refusal::Reserve { .. }), _) if failure.underlying == Errno::EAGAIN => Verdict::of(reserve),
            (_, None) => Self::recent(failure).unwrap_or_else(|| self.look(failure)),
            (_, Some((last, _))) if last != failure => self.look(failure),
            (Some(refusal), _) if refusal.is_doubtful() && self.looks < QUICK_LOOKS => self.look(failure),
            _ if waited >= self.next_look => {
                self.next_look = waited.saturating_mul(2);
                self.look(failure)
            }
            (_, Some((_, verdict))) => verdict,
        };
        self.last = Some((failure, verdict));
        if waited >= LONG_WAIT && !core::mem::replace(&mut self.has_said_waiting, true) {
            self.report(Kind::Waiting, format_args!(", still waiting after {}", Elapsed(waited)));
        }
        verdict.0 & 1 == 1
    }

    fn stamp(failure: Failure) -> u64 {
        (clock::monotonic().as_secs() & 0xffff) << 16
            | u64::from(failure.error.0 as u8) << 8
            | u64::from(failure.underlying.0 as u8)
    }

    fn recent(failure: Failure) -> Option<Verdict> {
        Some(RECENT.load(Relaxed))
            .filter(|recent| recent >> 32 == Self::stamp(failure))
            .map(|recent| Verdict(recent as u32))
    }

    #[inline(never)]
    fn look(&mut self, failure: Failure) -> Verdict {
        let demands = self.thread.map(Attr::demands).unwrap_or_default();
        let found = Refusal::diagnose(&this_process(), &Linux, failure, demands);
        self.looks += 1;
        let refusal = match &mut self.refusal {
            Some(old) if found.is_doubtful() && !old.is_doubtful() && old.waiting_can_help() => old,
            slot => slot.insert(found),
        };
        let verdict = Verdict::of(refusal);
        // The other causes belong to one thread or one attribute.
        let holds_for_others = refusal.waiting_can_help() || failure.underlying == Errno::ENOMEM;
        if holds_for_others && (!refusal.is_doubtful() || self.looks >= QUICK_LOOKS) {
            RECENT.store(Self::stamp(failure) << 32 | u64::from(verdict.0), Relaxed);
        }
        verdict
    }

    pub fn report_success(&mut self, waited: Duration) {
        // One refusal, and no limit near full a moment later: the tasks ended before we could look.
        if !(matches!(self.refusal, Some(Refusal::NoLimitVisible)) && self.looks == 1) {
            self.report(Kind::Waited, format_args!(", then room after {}", Elapsed(waited)));
        }
    }

    pub fn report_failure(&mut self, waited: Option<Duration>) {
        let would_wait = !self.call.startup.acts() && self.last.is_some_and(|(_, verdict)| verdict.0 & 1 == 1);
        match waited {
            _ if would_wait => self.report(Kind::Observed, format_args!(", and would wait")),
            Some(waited) => self.report(Kind::Failed, format_args!(" after {}", Elapsed(waited))),
            None => self.report(Kind::Failed, format_args!("")),
        }
    }

    #[inline(never)]
    fn report(&mut self, kind: Kind, outcome: Arguments) {
        let Some((failure, verdict)) = self.last else { return };
        self.call.log_once(kind, Some(failure.error), verdict.0.into(), &mut |say| {
            if self.refusal.is_none() {
                self.look(failure);
            }
            if let Some(refusal) = &mut self.refusal {
                if kind != Kind::Waited {
                    refusal.conclude(&this_process(), self.looks);
                }
                say(format_args!("{}{outcome}", failure.error), refusal);
            }
        });
    }
}
