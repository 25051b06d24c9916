//! Whether tamer acts in a process, and what it has reported to it. It lies in the library's data, where `tamer doctor` finds it.

use crate::cpus::MAX_CPUS;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// The digit is the version of the layout.
const MARK: [u8; 16] = *b"tamer's record 1";

/// What tamer has reported to a process, where libc would have answered otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reported {
    Nothing,
    /// A narrowed mask: real CPU numbers.
    Mask,
    /// A count, which programs take as a bound on CPU numbers.
    Count,
}

impl Reported {
    fn from_byte(byte: u8) -> Self {
        [Self::Nothing, Self::Mask].get(usize::from(byte)).copied().unwrap_or(Self::Count)
    }
}

/// How far the library acts in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Activity {
    /// By `TAMER_MODE`, or as a second copy of the library.
    Off,
    /// By `TAMER_ONLY` or `TAMER_SKIP`. It still sees the programs that the process starts.
    Skipped,
    Observing,
    Acting,
}

/// The usual count (14 bits; 0 until it is worked out), the first count in this line of forks (14), and four flags.
///
/// It is one word, so that threads which race to ask first agree, with relaxed ordering and no lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CachedCount(u32);

impl CachedCount {
    const BITS: u32 = 14;
    /// The budget is 1, and the count is above it.
    const ABOVE_BUDGET: u32 = 1 << 28;
    /// Worked out before the program asked.
    const UNASKED: u32 = 1 << 29;
    const WHOLE_HOST: u32 = 1 << 30;
    /// From the parent: the child shares the limits with its siblings, so it works out its own.
    const INHERITED: u32 = 1 << 31;

    /// The one that follows this.
    pub fn with(self, cpus: usize, is_whole_host: bool, is_asked: bool) -> Self {
        let cpus = cpus.min(MAX_CPUS) as u32;
        let first = if self.0 == 0 { cpus } else { self.first_cpus() as u32 };
        let flags = (u32::from(is_whole_host) * Self::WHOLE_HOST) | (u32::from(!is_asked) * Self::UNASKED);
        Self(cpus | first << Self::BITS | flags)
    }

    /// For a count that may be above the budget, which is then 1.
    pub fn with_budget(self, budget: usize) -> Self {
        Self(self.0 | (u32::from(budget < self.cpus()) * Self::ABOVE_BUDGET))
    }

    pub fn budget(self) -> usize {
        if self.0 & Self::ABOVE_BUDGET == 0 { self.cpus() } else { 1 }
    }

    pub fn cpus(self) -> usize {
        (self.0 % (1 << Self::BITS)) as usize
    }

    pub fn first_cpus(self) -> usize {
        Self(self.0 >> Self::BITS).cpus()
    }

    pub fn is_whole_host(self) -> bool {
        self.0 & Self::WHOLE_HOST != 0
    }

    /// Whether this process has worked its own budget out.
    pub fn is_own(self) -> bool {
        self.0 != 0 && self.0 & Self::INHERITED == 0
    }

    /// Whether this process, or one that it was forked from, has asked about CPUs.
    pub fn is_asked(self) -> bool {
        self.0 != 0 && self.0 & Self::UNASKED == 0
    }
}

#[repr(C, align(8))]
pub struct Status {
    mark: [u8; 16],
    cached: AtomicU32,
    reported: AtomicU8,
    pub activity: Activity,
}

impl Status {
    pub(crate) const fn new() -> Self {
        Self { mark: MARK, cached: AtomicU32::new(0), reported: AtomicU8::new(0), activity: Activity::Off }
    }

    #[inline]
    pub fn cached(&self) -> CachedCount {
        CachedCount(self.cached.load(Relaxed))
    }

    /// `Err` gives what another thread has kept in the meantime.
    pub fn cache(&self, old: CachedCount, new: CachedCount) -> Result<(), CachedCount> {
        self.cached.compare_exchange(old.0, new.0, Relaxed, Relaxed).map(drop).map_err(CachedCount)
    }

    pub fn mark_inherited(&self) {
        if self.cached().0 != 0 {
            self.cached.fetch_or(CachedCount::INHERITED, Relaxed);
        }
    }

    #[inline]
    pub fn reported(&self) -> Reported {
        Reported::from_byte(self.reported.load(Relaxed))
    }

    pub fn note_reported(&self, reported: Reported) {
        self.cached.fetch_and(!CachedCount::UNASKED, Relaxed);
        self.reported.fetch_max(reported as u8, Relaxed);
    }
}

/// Another process's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub activity: Activity,
    /// The usual count; `None` if the process has not asked about CPUs. While observing, it is what would have been reported.
    pub cpus: Option<usize>,
}

/// Finds the status in the bytes of the library's writable mappings.
pub fn find(memory: &[u8]) -> Option<Snapshot> {
    let status = (0..memory.len()).step_by(8).find_map(|at| memory.get(at..)?.strip_prefix(&MARK))?;
    let &[a, b, c, d, _, activity] = status.first_chunk()?;
    let cached = CachedCount(u32::from_le_bytes([a, b, c, d]));
    let activities = [Activity::Off, Activity::Skipped, Activity::Observing, Activity::Acting];
    Some(Snapshot { activity: *activities.get(usize::from(activity))?, cpus: cached.is_asked().then(|| cached.cpus()) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use core::mem::offset_of;

    #[test]
    fn a_record_is_found_by_its_mark() {
        let found = |cached: CachedCount| {
            let mut memory = [&[7; 24][..], &MARK, &[0; 8]].concat();
            memory[24 + offset_of!(Status, cached)..][..4].copy_from_slice(&cached.0.to_le_bytes());
            memory[24 + offset_of!(Status, activity)] = Activity::Acting as u8;
            find(&memory).unwrap()
        };
        assert_eq!(
            found(CachedCount(0).with(15, false, true)),
            Snapshot { activity: Activity::Acting, cpus: Some(15) }
        );
        assert_eq!([found(CachedCount(0)).cpus, found(CachedCount(0).with(15, false, false)).cpus], [None, None]);
        assert_eq!(find(&MARK), None);
    }
}
