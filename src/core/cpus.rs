//! Sets of CPUs, as masks and as lists.

use crate::text::{commas, mix, number, split_once};
use core::fmt;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The most that Linux can be built for (`CONFIG_NR_CPUS`).
pub const MAX_CPUS: usize = 8192;

/// Room for any kernel's affinity mask.
pub type MaskBuffer = [u8; MAX_CPUS / 8];

/// A CPU as the kernel numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelCpu(pub usize);

/// A CPU number as the program uses it: what it pins to, and what `sched_getcpu` tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramCpu(pub usize);

/// A set of CPU numbers, read 64 at a time.
pub trait Cpus {
    fn words(&self) -> usize;

    /// Zero past the end.
    fn word(&self, index: usize) -> u64;

    fn has(&self, cpu: usize) -> bool {
        self.word(cpu / 64) >> (cpu % 64) & 1 == 1
    }

    fn count(&self) -> usize {
        self.count_below(self.words() * 64)
    }

    fn count_below(&self, cpu: usize) -> usize {
        let whole: u32 = (0..cpu / 64).map(|index| self.word(index).count_ones()).sum();
        (whole + (self.word(cpu / 64) & ((1 << (cpu % 64)) - 1)).count_ones()) as usize
    }

    /// In rising order.
    fn cpus(&self) -> impl Iterator<Item = usize> + Clone {
        let (mut next_word, mut bits) = (0, 0u64);
        core::iter::from_fn(move || {
            while bits == 0 {
                (next_word < self.words()).then_some(())?;
                bits = self.word(next_word);
                next_word += 1;
            }
            let bit = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some((next_word - 1) * 64 + bit)
        })
    }

    fn is_within(&self, other: &(impl Cpus + ?Sized)) -> bool {
        (0..self.words()).all(|index| self.word(index) & !other.word(index) == 0)
    }

    fn meets(&self, other: &(impl Cpus + ?Sized)) -> bool {
        (0..self.words()).any(|index| self.word(index) & other.word(index) != 0)
    }

    fn is_same(&self, other: &(impl Cpus + ?Sized)) -> bool {
        (0..self.words().max(other.words())).all(|index| self.word(index) == other.word(index))
    }

    /// The same for equal sets, whatever the lengths of their masks.
    fn fingerprint(&self) -> u64 {
        self.cpus().fold(1, |hash, cpu| mix(hash, cpu as u64))
    }
}

/// A mask as the kernel takes it on a little-endian machine, of any length and alignment.
impl Cpus for [u8] {
    fn words(&self) -> usize {
        self.len().div_ceil(8)
    }

    fn word(&self, index: usize) -> u64 {
        let rest = self.get(index * 8..).unwrap_or_default();
        match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
}

pub fn insert(mask: &mut [u8], cpu: usize) {
    if let Some(byte) = mask.get_mut(cpu / 8) {
        *byte |= 1 << (cpu % 8);
    }
}

/// Clears all but the `count` lowest CPUs.
pub fn keep_first(mask: &mut [u8], count: usize) {
    let first_dropped = mask.cpus().nth(count);
    if let Some(cpu) = first_dropped
        && let Some([byte, rest @ ..]) = mask.get_mut(cpu / 8..)
    {
        *byte &= (1 << (cpu % 8)) - 1;
        rest.fill(0);
    }
}

/// Clears all but `count` CPUs, from `first` on and round again. The lowest few would be every job's choice.
pub fn keep_from(mask: &mut [u8], count: usize, first: usize) {
    let (all, before) = (mask.count(), mask.count_below(first));
    let mut place = all - before;
    for byte in mask {
        for bit in (0..8).map(|bit| 1 << bit) {
            if *byte & bit != 0 {
                *byte &= if place % all.max(1) < count { 0xff } else { !bit };
                place += 1;
            }
        }
    }
}

/// A set that threads share without a lock.
///
/// A reader that races with `store` sees a mix of two sets that were both true lately. Nothing relies on more: the
/// kernel checks whatever mask comes of it.
#[derive(bytemuck::Zeroable)]
#[repr(C)]
pub struct SharedCpus {
    len: AtomicUsize,
    words: [AtomicU64; MAX_CPUS / 64],
}

impl SharedCpus {
    pub fn store(&self, mask: &[u8]) {
        for (index, word) in self.words.iter().enumerate().take(mask.words().max(self.words())) {
            word.store(mask.word(index), Relaxed);
        }
        self.len.store(mask.words(), Relaxed);
    }

    pub fn add(&self, mask: &[u8]) {
        for (index, word) in self.words.iter().enumerate().take(mask.words()) {
            word.fetch_or(mask.word(index), Relaxed);
        }
        self.len.fetch_max(mask.words(), Relaxed);
    }

    /// A quick `is_same`, which may say no to an equal set whose mask has another length.
    pub fn is_stored_from(&self, mask: &[u8]) -> bool {
        let mut pairs = mask.as_chunks().0.iter().zip(&self.words);
        mask.len() == self.len.load(Relaxed) * 8
            && pairs.all(|(bytes, word)| u64::from_le_bytes(*bytes) == word.load(Relaxed))
    }
}

impl Cpus for SharedCpus {
    fn words(&self) -> usize {
        self.len.load(Relaxed)
    }

    fn word(&self, index: usize) -> u64 {
        self.words.get(index).map_or(0, |word| word.load(Relaxed))
    }
}

/// The ranges of a list such as `0-3,8`, or `None` if any part is malformed.
pub fn parse_list(list: &[u8]) -> Option<impl Iterator<Item = RangeInclusive<usize>>> {
    fn range(item: &[u8]) -> Option<RangeInclusive<usize>> {
        let (first, last) = split_once(item, b'-').unwrap_or((item, item));
        let (first, last) = (number(first)?, number(last)?);
        (first <= last && last < MAX_CPUS).then_some(first..=last)
    }
    commas(list).all(|item| range(item).is_some()).then(|| commas(list).filter_map(range))
}

/// Displays rising CPU numbers as the kernel does: `0-3,8`.
pub struct List<I>(pub I);

impl<I: Iterator<Item = usize> + Clone> fmt::Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut cpus, mut separator) = (self.0.clone().peekable(), "");
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if_eq(&(last + 1)) {
                last = next;
            }
            write!(f, "{separator}{first}")?;
            if last > first {
                write!(f, "-{last}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{cpu_sets, mask, seeded};
    use proptest::prelude::*;

    #[test]
    fn malformed_lists_are_refused_whole() {
        for list in ["3-1", "a", "0-", "-1", "0-3,x", "0-8192", "1-2-3", "99999999999999999999"] {
            assert!(parse_list(list.as_bytes()).is_none(), "{list}");
        }
        assert_eq!(parse_list(b"\n").unwrap().count(), 0);
    }

    #[test]
    fn a_mask_may_end_inside_a_word() {
        assert_eq!([0x01, 0x00, 0x80][..].cpus().collect::<Vec<_>>(), [0, 23]);
    }

    #[test]
    fn a_narrowed_mask_starts_at_a_cpu_and_wraps() {
        for (count, first, expected) in [(2, 3, 0b0010_1000), (3, 6, 0b0100_1100), (1, 7, 0b0000_0100)] {
            let mut mask = [0b0110_1100];
            keep_from(&mut mask, count, first);
            assert_eq!(mask, [expected]);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_list_reads_back_as_written(cpus in cpu_sets()) {
            let list = List(cpus.iter().copied()).to_string();
            prop_assert_eq!(parse_list(list.as_bytes()).unwrap().flatten().collect::<Vec<_>>(), cpus);
        }

        #[test]
        fn a_mask_agrees_with_a_sorted_list(cpus in cpu_sets(), n in 0..100usize) {
            let mut bytes = mask(cpus.iter().copied());
            let shared = bytemuck::zeroed::<SharedCpus>();
            shared.store(&bytes);
            prop_assert!(shared.is_same(&bytes[..]) && shared.is_stored_from(&bytes));
            prop_assert_eq!(shared.fingerprint(), bytes.fingerprint());
            prop_assert_eq!(bytes.count(), cpus.len());
            prop_assert_eq!(bytes.count_below(n), cpus.iter().filter(|&&cpu| cpu < n).count());
            keep_first(&mut bytes, n);
            prop_assert_eq!(shared.is_stored_from(&bytes), n >= cpus.len());
            prop_assert_eq!(bytes.cpus().collect::<Vec<_>>(), &cpus[..n.min(cpus.len())]);
        }
    }
}
