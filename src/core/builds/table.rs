//! What one user's compilers under one memory limit share. Times are in milliseconds, and sizes in KiB.
//!
//! Any process may be stopped or killed at any step, so nothing here is a lock. A row changes hands by its `owner`, and a
//! start counts only if no other came between its decision and its word in `starts`.

use super::known::Family;
use bytemuck::{Contiguous, Zeroable};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

/// Part of the table's key, so that releases with another layout keep apart.
pub const LAYOUT: u64 = 5;

/// A waiter that has not stirred for so long has been stopped or killed, and has no turn.
const SILENCE: u64 = 1000;

#[derive(Zeroable)]
pub struct Word(AtomicU64);

impl Word {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    pub fn raise(&self, value: u64) {
        self.0.fetch_max(value, SeqCst);
    }

    pub fn replace(&self, old: u64, new: u64) -> bool {
        self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
    }
}

#[derive(Zeroable)]
pub struct Table {
    pub key: Word,
    pub starts: Word,
    /// When a row last started or ended.
    pub changed_at: Word,
    /// The memory that was left at the last look, and the time of that.
    pub spare: Word,
    pub looked_at: Word,
    /// The last one that ended, until a look has found it gone. Till then its memory is neither held nor spare.
    pub leaving: Word,
    /// The most that one has had of mapped files.
    pub code: Word,
    pub cpus: Word,
    /// The latest turn that has been served.
    pub turn: Word,
    /// The build that has last been told why it waits.
    pub told: Word,
    rows_used: Word,
    /// A family, and the peak of its recent runs.
    peaks: [[Word; 2]; 64],
    rows: [Row; 4096],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Stage {
    Free,
    /// Its other fields are not yet written.
    Claimed,
    Waiting,
    Running,
}

/// A program that waits for memory or has done so, with the processes below it that have no row of their own.
#[derive(Zeroable)]
pub struct Row {
    /// Its pid, and in the low two bits its stage.
    owner: Word,
    family: Word,
    /// By `/proc`, to tell it from a later process with its pid.
    pub born: Word,
    /// While it waits: its build, and its place in the queue.
    pub build: Word,
    pub turn: Word,
    /// While it waits, when it last stirred. While it runs, when it was last seen, or started.
    pub seen_at: Word,
    pub started_at: Word,
    pub worked_at: Word,
    pub kib: Word,
    pub peak: Word,
    /// Its CPU time since it started, and what it had used until then, to load and to wait.
    pub cpu: Word,
    pub cpu_before: Word,
    /// When it last grew, and its CPU time then.
    pub grew_at: Word,
    pub grew_at_cpu: Word,
}

impl Table {
    pub fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().take(self.rows_used.get() as usize)
    }

    pub fn running(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows().filter(|row| row.stage() == Stage::Running)
    }

    pub fn waiting(&self, now: u64) -> impl Iterator<Item = &Row> + Clone {
        self.rows().filter(move |row| row.stage() == Stage::Waiting && !row.is_silent(now))
    }

    /// It comes last in the queue, until it takes a turn.
    pub fn claim(&self, pid: u32, born: u64, family: Family, now: u64) -> Option<(usize, &Row)> {
        let take = |row: &Row| row.owner.get() == 0 && row.owner.replace(0, Row::owner(pid, Stage::Claimed));
        let (index, row) = self.rows.iter().enumerate().find(|(_, row)| take(row))?;
        self.rows_used.raise(index as u64 + 1);
        [&row.build, &row.kib, &row.peak, &row.cpu, &row.grew_at_cpu].iter().for_each(|word| word.set(0));
        row.family.set(family.0);
        row.born.set(born);
        row.turn.set(u64::MAX);
        row.seen_at.set(now);
        row.advance(pid, Stage::Claimed, Stage::Waiting).then_some((index, row))
    }

    fn place_of(&self, family: Family) -> Option<&[Word; 2]> {
        let other = Family::COMPILERS + (family.0 >> 32) as usize % (self.peaks.len() - Family::COMPILERS);
        self.peaks.get(if family.is_compiler() { family.0 as usize } else { other })
    }

    pub fn peak_of(&self, family: Family) -> Option<u64> {
        self.place_of(family).filter(|[whose, _]| whose.get() == family.0).map(|[_, peak]| peak.get())
    }

    /// The largest counts, but fades: one giant must not slow the rest of the build. Nobody has said that a repeated
    /// command's runs are alike, so after a far smaller one it fades fast.
    pub fn learn(&self, family: Family, kib: u64) {
        let old = self.peak_of(family).unwrap_or(0);
        if let Some([whose, peak]) = self.place_of(family) {
            peak.set(kib.max(if family.may_never_end() && kib < old / 8 { old / 4 } else { old - old / 16 }));
            whose.set(family.0);
        }
    }
}

impl Row {
    fn owner(pid: u32, stage: Stage) -> u64 {
        if stage == Stage::Free { 0 } else { u64::from(pid) << 2 | stage as u64 }
    }

    pub fn pid(&self) -> u32 {
        (self.owner.get() >> 2) as u32
    }

    pub fn stage(&self) -> Stage {
        Stage::from_integer(self.owner.get() as u8 & 3).unwrap_or(Stage::Free)
    }

    pub fn family(&self) -> Family {
        Family(self.family.get())
    }

    pub fn advance(&self, pid: u32, old: Stage, new: Stage) -> bool {
        self.owner.replace(Self::owner(pid, old), Self::owner(pid, new))
    }

    pub fn is_silent(&self, now: u64) -> bool {
        now > self.seen_at.get() + SILENCE
    }
}
