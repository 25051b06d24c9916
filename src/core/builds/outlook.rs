//! How much more memory the running compilers, and the next, will need at their peaks.

use super::known::Family;
use super::table::{Row, Table};

/// One that has neither run nor waited for a CPU or a disk for so many milliseconds sleeps, or is stopped.
const REST: u64 = 50;
/// Until one has had this much CPU time, its pace means nothing.
const YOUNG: u64 = 20;
/// The first of its family is taken to go on growing for this much CPU time, at its pace so far.
const HORIZON: u64 = 10_000;
/// A command that has not grown for this long may be spinning for one that is held back, and is not waited for.
const LEVEL_FOR_GOOD: u64 = 60_000;

/// In KiB.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    /// How many are at work that the next one could wait for.
    pub at_work: u64,
    /// What those have now.
    pub held: u64,
    /// What they and the next ones will take besides.
    pub need: u64,
    /// The largest peak that has been seen among them and their families.
    pub largest: u64,
    /// None of those sizes is a guess.
    pub is_measured: bool,
}

impl Outlook {
    /// `next` are about to start. One that is not at work counts as the memory that it has, which the kernel counts.
    pub fn of<'a>(
        table: &Table,
        running: impl Iterator<Item = &'a Row> + Clone,
        next: impl Iterator<Item = Family>,
        now: u64,
    ) -> Self {
        let (mut outlook, mut sizes) = (Self { is_measured: true, ..Self::default() }, [None; Family::COMPILERS]);
        let mut size = |outlook: &mut Self, family: Family| {
            let learned = table.peak_of(family);
            outlook.is_measured &= learned.is_some();
            outlook.largest = outlook.largest.max(learned.unwrap_or(0));
            let size = sizes.get_mut(if family.is_compiler() { family.0 as usize } else { 0 });
            size.map_or(0, |size| *size.get_or_insert_with(|| size_of(family, learned, running.clone(), now)))
        };
        for row in running.clone().filter(|row| is_at_work(row, now)) {
            let (expected, kib) = (size(&mut outlook, row.family()), row.kib.get());
            let is_awaited = !row.family().may_never_end() || now < row.grew_at.get() + LEVEL_FOR_GOOD;
            outlook.at_work += u64::from(is_awaited);
            outlook.held += kib;
            outlook.need += expected.saturating_sub(kib);
            outlook.largest = outlook.largest.max(row.peak.get());
        }
        for family in next {
            outlook.need += size(&mut outlook, family);
        }
        outlook
    }
}

/// No two compiles are quite alike.
pub fn with_margin(peak: u64) -> u64 {
    peak + peak / 8
}

/// Only a look can show that it is not.
fn is_at_work(row: &Row, now: u64) -> bool {
    row.seen_at.get().min(now) < row.worked_at.get() + REST
}

fn has_stopped_growing(row: &Row) -> bool {
    row.cpu.get().saturating_sub(row.grew_at_cpu.get()) >= (row.cpu.get() / 2).max(100)
}

/// The peak that each of a family is expected to reach.
fn size_of<'a>(family: Family, learned: Option<u64>, running: impl Iterator<Item = &'a Row> + Clone, now: u64) -> u64 {
    // A compiler that sleeps may be a driver, or be waiting for its input, and says nothing of the others.
    let alike = running.filter(|row| row.family() == family && (!family.is_compiler() || is_at_work(row, now)));
    // A repeated command may never end, so a copy that has stopped growing stands for one that has ended.
    let settled = alike.clone().filter(|row| family.may_never_end() && has_stopped_growing(row));
    let learned = learned.or_else(|| settled.map(|row| row.peak.get()).max());
    let foreseen = |row: &Row| {
        let (peak, cpu) = (row.peak.get(), row.cpu.get());
        let is_level = !is_at_work(row, now) || has_stopped_growing(row);
        match learned {
            _ if is_level => peak,
            Some(known) if peak <= with_margin(known) => peak,
            Some(known) if peak <= 2 * known + (4 << 10) => peak + peak / 2,
            _ if cpu < YOUNG => family.first_guess(),
            _ => (peak + peak * HORIZON / cpu).min(family.first_guess().max(peak + peak / 2)),
        }
    };
    match learned {
        Some(known) => alike.map(foreseen).fold(with_margin(known), u64::max),
        // One that has only just started will do as the older ones are doing.
        None => {
            let older = alike.filter(|row| row.cpu.get() >= YOUNG || !is_at_work(row, now));
            older.map(foreseen).max().unwrap_or(family.first_guess())
        }
    }
}
