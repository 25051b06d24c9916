//! Counts the events that are not printed again.

use super::{Event, Kind};
use crate::errno::Errno;
use crate::settings::Level;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

const TALLIES: usize = 48;
/// A process that never exits still reports its counts, this often.
const REPORT_SECONDS: u64 = 60;
const LABEL: usize = 128;

/// A process shares one with those that it forks, so that a hundred workers which meet the same failure print it once.
#[derive(Zeroable)]
pub struct Repeats {
    /// The pid that reports the counts when it exits; 0 for whoever exits next.
    reporter: AtomicU32,
    errors: [Tally; TALLIES],
    /// These have rows of their own, so that they never crowd an error out.
    notices: [Tally; TALLIES],
}

#[derive(Zeroable)]
pub struct Tally {
    key: AtomicU64,
    held: AtomicU64,
    reported_at: AtomicU64,
    /// The event's kind and error number, plus 1; stored last, with release, to publish the label.
    head: AtomicU64,
    /// Whoever saw the event first has written its line, or has decided not to.
    pub is_settled: AtomicBool,
    /// `CALL\0CAUSE\0CALLER\0`.
    label: [AtomicU8; LABEL],
}

impl Repeats {
    pub fn volunteer(&self, pid: u32) {
        let _ = self.reporter.compare_exchange(0, pid, Relaxed, Relaxed);
    }

    /// The event's tally, and whether it is the first. Once the table is full, its last row counts all that is new.
    pub fn sight(&self, kind: Kind, key: u64) -> (&Tally, bool) {
        let table @ [.., last] = if kind.level() == Level::Error { &self.errors } else { &self.notices };
        let own = table.iter().find_map(|tally| match tally.key.compare_exchange(0, key | 1, Relaxed, Relaxed) {
            Ok(_) => Some((tally, true)),
            Err(known) => (known == key | 1).then_some((tally, false)),
        });
        let (tally, is_first) = own.unwrap_or((last, false));
        tally.held.fetch_add((!is_first).into(), Relaxed);
        (tally, is_first)
    }

    /// The tallies for `pid` to report as it exits. A daemon stands in for the parent that has left without a word.
    pub fn hand_in(&self, pid: u32, is_alive: impl FnOnce(u32) -> bool) -> impl Iterator<Item = &Tally> {
        let tallies = [&self.errors, &self.notices].into_iter();
        let used = tallies.flat_map(|table| table.iter().take_while(|tally| tally.key.load(Relaxed) != 0));
        let is_reporter = match self.reporter.compare_exchange(pid, 0, Relaxed, Relaxed) {
            Ok(_) | Err(0) => true,
            Err(other) => used.clone().any(|tally| tally.held.load(Relaxed) > 0) && !is_alive(other),
        };
        used.filter(move |_| is_reporter)
    }
}

impl Tally {
    pub fn describe(&self, event: &Event, seconds: u64) {
        event.cause.explain(&mut |code, _, _| {
            let parts = [event.call.as_bytes(), code.as_bytes(), event.caller];
            let bytes = parts.into_iter().flat_map(|part| part.iter().copied().chain([0]));
            self.label.iter().zip(bytes).for_each(|(slot, byte)| slot.store(byte, Relaxed));
        });
        self.reported_at.store(seconds, Relaxed);
        self.head.store((event.kind as u64 + 1) << 32 | u64::from(event.error.map_or(0, |it| it.0 as u32)), Release);
    }

    pub fn is_due(&self, seconds: u64) -> bool {
        let due = |last| (last + REPORT_SECONDS <= seconds).then_some(seconds);
        self.head.load(Relaxed) != 0 && self.reported_at.fetch_update(Relaxed, Relaxed, due).is_ok()
    }

    /// Hands `write` an event for the repeats since the last report, if there were any.
    #[inline(never)]
    pub fn report(&self, write: &dyn Fn(&Event)) {
        let head = self.head.load(Acquire);
        let Some(&kind) = Kind::ALL.get(((head >> 32) as usize).wrapping_sub(1)) else { return };
        let count @ 1.. = self.held.swap(0, Relaxed) else { return };
        let label: [u8; LABEL] = core::array::from_fn(|at| self.label.get(at).map_or(0, |byte| byte.load(Relaxed)));
        let mut parts = label.split(|&byte| byte == 0);
        let mut text = || str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default();
        let (call, code, caller) = (text(), text(), parts.next().unwrap_or_default());
        let (times, name) = (if count == 1 { "time" } else { "times" }, kind.name());
        let what = format_args!("repeated {count} more {times} ({name}, {code})");
        let error = Some(Errno(head as i32)).filter(|error| error.0 != 0);
        write(&Event { kind, call, caller, error, what, cause: cause!(code, (""), ("")), count });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::Explainer;
    use std::cell::RefCell;

    /// Whether the event would be printed.
    fn see(repeats: &Repeats, key: u64) -> bool {
        let (tally, true) = repeats.sight(Kind::Failed, key) else { return false };
        let cause = |to: Explainer| explain!(to, "seccomp", ("why"), ("fix"));
        let error = Some(Errno::EPERM);
        tally.describe(
            &Event {
                kind: Kind::Failed,
                call: "mbind",
                caller: b"a",
                error,
                what: format_args!(""),
                cause: &cause,
                count: 1,
            },
            100,
        );
        true
    }

    fn reports(repeats: &Repeats, pid: u32) -> Vec<String> {
        let lines = RefCell::new(Vec::new());
        let write =
            |event: &Event| lines.borrow_mut().push(format!("{} {}: {}", event.call, event.error.unwrap(), event.what));
        repeats.hand_in(pid, |other| other == 1).for_each(|tally| tally.report(&write));
        lines.take()
    }

    #[test]
    fn repeats_are_counted_and_reported_once() {
        let repeats = Repeats::zeroed();
        assert_eq!([2, 2, 4, 2].map(|key| see(&repeats, key)), [true, false, true, false]);
        assert_eq!(reports(&repeats, 1), ["mbind EPERM: repeated 2 more times (failed, seccomp)"]);
        assert!(reports(&repeats, 1).is_empty());
    }

    #[test]
    fn workers_leave_the_report_to_the_process_that_forked_them() {
        let repeats = Repeats::zeroed();
        repeats.volunteer(1);
        assert!(see(&repeats, 2) && !see(&repeats, 2));
        assert_eq!([9, 1].map(|pid| reports(&repeats, pid).len()), [0, 1]);
        assert!(!see(&repeats, 2));
        assert_eq!(reports(&repeats, 9).len(), 1);
    }

    #[test]
    fn a_daemon_reports_for_a_parent_that_is_gone() {
        let repeats = Repeats::zeroed();
        repeats.volunteer(2);
        assert!(see(&repeats, 2) && !see(&repeats, 2));
        assert_eq!(reports(&repeats, 9).len(), 1);
    }

    #[test]
    fn notices_leave_room_for_errors() {
        let repeats = Repeats::zeroed();
        for key in 0..1000 {
            repeats.sight(Kind::Moved, key * 2);
        }
        assert!(see(&repeats, 2));
    }

    #[test]
    fn a_report_falls_due_once_a_minute() {
        let repeats = Repeats::zeroed();
        see(&repeats, 2);
        let tally = repeats.hand_in(1, |_| true).next().unwrap();
        assert_eq!([159, 160, 161, 220].map(|seconds| tally.is_due(seconds)), [false, true, false, true]);
    }

    #[test]
    fn a_full_table_ends_the_flood() {
        let repeats = Repeats::zeroed();
        assert_eq!((0..1000).filter(|key| see(&repeats, key * 2)).count(), TALLIES);
    }
}
