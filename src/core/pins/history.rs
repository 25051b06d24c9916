//! The process's latest pins, so that a thread can learn what was asked for it, whoever asked.

use crate::cpus::{Cpus, ProgramCpu, SharedCpus};
use crate::text::mix;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const REMEMBERED: usize = 256;
const FIGURE: u64 = 0x3fff;
const IS_COUNT: u64 = 0x4000;

/// A hash of a `pthread_t` or a thread id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadKey(u64);

impl ThreadKey {
    /// For a pin in a thread attribute: the thread runs before its creator learns its name.
    pub const UNBORN: Self = Self(1);

    pub fn of(name: u64) -> Self {
        Self((mix(0, name) >> 42).max(2))
    }
}

/// One word, so that it needs no lock: thread (22 bits), mask (26), whether the next field is a count (1), the one CPU
/// that was asked for or how many (14), and whether it stood as asked (1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin(pub u64);

impl Pin {
    pub fn new(thread: ThreadKey, request: &[u8], mask: &[u8]) -> Self {
        let asked = match (request.count(), request.cpus().next()) {
            (1, Some(cpu)) => cpu as u64 & FIGURE,
            (count, _) => IS_COUNT | count as u64 & FIGURE,
        };
        Self(thread.0 << 42 | Self::print(mask) << 16 | asked << 1 | u64::from(request.is_same(mask)))
    }

    pub fn for_thread(self, thread: ThreadKey) -> Self {
        Self(thread.0 << 42 | self.0 & ((1 << 42) - 1))
    }

    fn print(mask: &[u8]) -> u64 {
        mask.fingerprint() >> 38
    }

    fn has_print(self, print: u64) -> bool {
        self.0 >> 16 & ((1 << 26) - 1) == print
    }

    fn is_for(self, thread: ThreadKey) -> bool {
        self.0 >> 42 == thread.0
    }

    pub fn stood_as_asked(self) -> bool {
        self.0 & 1 == 1
    }

    /// The CPU asked for, if it was just one.
    pub fn number(self) -> Option<ProgramCpu> {
        (self.0 >> 1 & IS_COUNT == 0).then_some(ProgramCpu((self.0 >> 1 & FIGURE) as usize))
    }

    pub fn cpus_asked_for(self) -> usize {
        if self.number().is_some() { 1 } else { (self.0 >> 1 & FIGURE) as usize }
    }
}

/// Each entry stands alone, and is checked against the kernel's mask before use, so relaxed ordering is enough.
#[derive(bytemuck::Zeroable)]
#[repr(C)]
pub struct PinHistory {
    len: AtomicUsize,
    ring: [AtomicU64; REMEMBERED],
    /// Every CPU that a pin has named and that stood. Unlike the ring, this forgets nothing.
    pub(super) named: SharedCpus,
}

impl PinHistory {
    pub fn is_empty(&self) -> bool {
        self.len.load(Ordering::Relaxed) == 0
    }

    pub fn record(&self, pin: Pin) {
        if let Some(slot) = self.ring.get(self.len.fetch_add(1, Ordering::Relaxed) % REMEMBERED) {
            slot.store(pin.0, Ordering::Relaxed);
        }
    }

    fn newest_first(&self) -> impl Iterator<Item = Pin> {
        let recent = (0..self.len.load(Ordering::Relaxed)).rev().take(REMEMBERED);
        recent.filter_map(|index| self.ring.get(index % REMEMBERED)).map(|slot| Pin(slot.load(Ordering::Relaxed)))
    }

    /// The newest pin of any thread that gave this mask.
    pub fn source_of(&self, mask: &[u8]) -> Option<Pin> {
        let print = Pin::print(mask);
        self.newest_first().find(|pin| pin.has_print(print))
    }

    /// The pin in force on the thread with these names and this mask. `known` is the one that it last found here,
    /// which may have left the ring since.
    pub fn pin_of(&self, names: [ThreadKey; 2], mask: &[u8], known: Option<Pin>) -> Option<Pin> {
        let print = Pin::print(mask);
        let own = self.newest_first().find(|pin| names.iter().any(|&name| pin.is_for(name))).or(known);
        own.filter(|pin| pin.has_print(print))
            .or_else(|| self.newest_first().find(|pin| pin.is_for(ThreadKey::UNBORN) && pin.has_print(print)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::mask;

    fn number(history: &PinHistory, thread: u64, on: usize, known: Option<Pin>) -> Option<usize> {
        Some(history.pin_of([ThreadKey::of(thread); 2], &mask([on]), known)?.number()?.0)
    }

    #[test]
    fn two_threads_moved_to_one_cpu_keep_their_own_numbers() {
        let history = bytemuck::zeroed::<PinHistory>();
        history.record(Pin::new(ThreadKey::of(100), &mask([0]), &mask([8])));
        history.record(Pin::new(ThreadKey::of(101), &mask([4]), &mask([8])));
        assert_eq!([100, 101, 102].map(|thread| number(&history, thread, 8, None)), [Some(0), Some(4), None]);
    }

    #[test]
    fn a_pin_lapses_when_the_mask_changes() {
        let history = bytemuck::zeroed::<PinHistory>();
        history.record(Pin::new(ThreadKey::of(100), &mask([0]), &mask([8])));
        assert_eq!(number(&history, 100, 9, None), None);
    }

    #[test]
    fn a_thread_keeps_its_pin_after_the_ring_has_turned() {
        let (history, first) = (bytemuck::zeroed::<PinHistory>(), Pin::new(ThreadKey::of(100), &mask([3]), &mask([8])));
        history.record(first);
        (0..300).for_each(|_| history.record(Pin::new(ThreadKey::of(7), &mask([9]), &mask([9]))));
        assert_eq!(number(&history, 100, 8, Some(first)), Some(3));
        assert!(history.source_of(&mask([9])).unwrap().stood_as_asked());
    }
}
