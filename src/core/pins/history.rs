//! The process's latest pins, so that a thread can learn what was asked for it, whoever asked.

use crate::cpus::{Cpus, ProgramCpu, SharedCpus};
use crate::text::mix;
use bitfield_struct::bitfield;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const REMEMBERED: usize = 256;

/// For a pin in a thread attribute: the thread runs before its creator learns its name.
pub const UNBORN: u64 = 1;

/// A hash of a `pthread_t` or a thread id.
pub fn key_of(name: u64) -> u64 {
    (mix(0, name) >> 42).max(2)
}

fn print_of(mask: &[u8]) -> u64 {
    mask.fingerprint() >> 38
}

/// One word, so that it needs no lock.
#[bitfield(u64)]
#[derive(PartialEq, Eq)]
pub struct Pin {
    pub stood_as_asked: bool,
    /// The one CPU that was asked for, or else how many.
    #[bits(14)]
    figure: usize,
    is_count: bool,
    #[bits(26)]
    print: u64,
    #[bits(22)]
    pub thread: u64,
}

impl Pin {
    pub fn of(thread: u64, request: &[u8], mask: &[u8]) -> Self {
        let only = request.cpus().next().filter(|_| request.count() == 1);
        let pin = Self::new().with_figure(only.unwrap_or(request.count()) % (1 << 14)).with_is_count(only.is_none());
        pin.with_thread(thread).with_print(print_of(mask)).with_stood_as_asked(request.is_same(mask))
    }

    /// The CPU asked for, if it was just one.
    pub fn number(self) -> Option<ProgramCpu> {
        (!self.is_count()).then_some(ProgramCpu(self.figure()))
    }

    pub fn cpus_asked_for(self) -> usize {
        if self.is_count() { self.figure() } else { 1 }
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
        let print = print_of(mask);
        self.newest_first().find(|pin| pin.print() == print)
    }

    /// The pin in force on the thread with these names and this mask. `known` is the one that it last found here,
    /// which may have left the ring since.
    pub fn pin_of(&self, names: [u64; 2], mask: &[u8], known: Option<Pin>) -> Option<Pin> {
        let print = print_of(mask);
        let own = self.newest_first().find(|pin| names.contains(&pin.thread())).or(known);
        own.filter(|pin| pin.print() == print)
            .or_else(|| self.newest_first().find(|pin| pin.thread() == UNBORN && pin.print() == print))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::mask;

    fn number(history: &PinHistory, thread: u64, on: usize, known: Option<Pin>) -> Option<usize> {
        Some(history.pin_of([key_of(thread); 2], &mask([on]), known)?.number()?.0)
    }

    #[test]
    fn two_threads_moved_to_one_cpu_keep_their_own_numbers() {
        let history = bytemuck::zeroed::<PinHistory>();
        history.record(Pin::of(key_of(100), &mask([0]), &mask([8])));
        history.record(Pin::of(key_of(101), &mask([4]), &mask([8])));
        assert_eq!([100, 101, 102].map(|thread| number(&history, thread, 8, None)), [Some(0), Some(4), None]);
    }

    #[test]
    fn a_pin_lapses_when_the_mask_changes() {
        let history = bytemuck::zeroed::<PinHistory>();
        history.record(Pin::of(key_of(100), &mask([0]), &mask([8])));
        assert_eq!(number(&history, 100, 9, None), None);
    }

    #[test]
    fn a_thread_keeps_its_pin_after_the_ring_has_turned() {
        let (history, first) = (bytemuck::zeroed::<PinHistory>(), Pin::of(key_of(100), &mask([3]), &mask([8])));
        history.record(first);
        (0..300).for_each(|_| history.record(Pin::of(key_of(7), &mask([9]), &mask([9]))));
        assert_eq!(number(&history, 100, 8, Some(first)), Some(3));
        assert!(history.source_of(&mask([9])).unwrap().stood_as_asked());
    }
}
