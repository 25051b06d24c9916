//! Whether tamer acts in a process, and what it has reported to it. It lies in the library's data, where `tamer doctor` finds it.

use crate::cpus::MAX_CPUS;
use bitfield_struct::bitfield;
use bytemuck::Contiguous;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// The digit is the version of the layout.
pub const MARK: [u8; 16] = *b"tamer's record 1";

/// What tamer has reported to a process, where libc would have answered otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Contiguous)]
#[repr(u8)]
pub enum Reported {
    Nothing,
    /// A narrowed mask: real CPU numbers.
    Mask,
    /// A count, which programs take as a bound on CPU numbers.
    Count,
}

/// How far the library acts in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Activity {
    /// By `TAMER_MODE`, or as a second copy of the library.
    Off,
    /// By `TAMER_ONLY` or `TAMER_SKIP`. It still sees the programs that the process starts.
    Skipped,
    Observing,
    Acting,
}

/// It is one word, so that threads which race to ask first agree, with relaxed ordering and no lock.
#[bitfield(u32)]
pub struct CachedCount {
    /// The usual count, or 0 until it is worked out.
    #[bits(14)]
    pub cpus: usize,
    /// The first count in this line of forks.
    #[bits(14)]
    pub first_cpus: usize,
    /// The budget is 1, and the count is above it.
    pub is_above_budget: bool,
    /// It was worked out before the program asked.
    pub is_unasked: bool,
    pub is_whole_host: bool,
    /// From the parent: the child shares the limits with its siblings, so it works out its own.
    pub is_inherited: bool,
}

impl CachedCount {
    /// The one that follows this.
    pub fn then(self, cpus: usize) -> Self {
        let cpus = cpus.min(MAX_CPUS);
        Self::new().with_cpus(cpus).with_first_cpus(if self.cpus() == 0 { cpus } else { self.first_cpus() })
    }

    pub fn budget(self) -> usize {
        if self.is_above_budget() { 1 } else { self.cpus() }
    }

    /// Whether this process has worked its own budget out.
    pub fn is_own(self) -> bool {
        self.cpus() != 0 && !self.is_inherited()
    }

    /// The count, if this process or one that it was forked from has asked about CPUs.
    pub fn asked(self) -> Option<usize> {
        (self.cpus() != 0 && !self.is_unasked()).then_some(self.cpus())
    }
}

starting_values! {
    #[repr(C, align(8))]
    pub struct Status from NEW {
        mark: [u8; 16] = MARK,
        pub cached: AtomicU32 = AtomicU32::new(0),
        reported: AtomicU8 = AtomicU8::new(0),
        pub activity: Activity = Activity::Off,
    }
}

impl Status {
    pub fn cached(&self) -> CachedCount {
        CachedCount(self.cached.load(Relaxed))
    }

    /// `Err` gives what another thread has kept in the meantime.
    pub fn cache(&self, old: CachedCount, new: CachedCount) -> Result<(), CachedCount> {
        self.cached.compare_exchange(old.0, new.0, Relaxed, Relaxed).map(drop).map_err(CachedCount)
    }

    pub fn mark_inherited(&self) {
        self.cached.fetch_or(CachedCount::new().with_is_inherited(true).0, Relaxed);
    }

    pub fn reported(&self) -> Reported {
        Reported::from_integer(self.reported.load(Relaxed)).unwrap_or(Reported::Count)
    }

    pub fn note_reported(&self, reported: Reported) {
        self.cached.fetch_and(!CachedCount::new().with_is_unasked(true).0, Relaxed);
        self.reported.fetch_max(reported as u8, Relaxed);
    }
}
