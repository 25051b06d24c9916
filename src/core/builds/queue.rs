//! When a compiler may start: at once if none is at work, and otherwise in its turn, once it fits beside them.
//!
//! Only the first in the queue looks at the others, and builds take turns. Times are in milliseconds, and sizes in KiB.

use super::known::Family;
use super::outlook::Outlook;
use super::table::{Row, Stage, Table};
use arrayvec::ArrayVec;

/// No compiler starts beside others on a look that is older than this.
pub const STALE: u64 = 100;
const LONGEST_BETWEEN_LOOKS: u64 = 25;
const LONGEST_NAP: u64 = 250;
/// No process gets new memory faster, in KiB for each millisecond.
const FASTEST_GROWTH: u64 = 2 << 10;
const MOST_FOR_CODE: u64 = 48 << 10;

/// The system, or a simulation of it.
pub trait Machine {
    fn now(&self) -> u64;

    /// The CPU time of the process that is deciding.
    fn own_cpu(&self) -> u64;

    /// A process with all below it, but for those that `has_row` picks. `None` if it has ended.
    fn see(&self, pid: u32, born: Option<u64>, has_row: &dyn Fn(u32) -> bool) -> Option<Sight>;

    /// What the limits and the machine have left, while the compilers have `held`.
    fn free(&self, held: u64) -> u64;

    fn cpus(&self) -> u64;

    fn lineage(&self) -> Lineage;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sight {
    /// Without mapped files and shared memory.
    pub kib: u64,
    pub peak: u64,
    /// The mapped files and shared memory of the one that has most.
    pub code: u64,
    pub cpu: u64,
    /// It is running, or waits for a CPU or a disk.
    pub is_busy: bool,
}

#[derive(Clone, Default)]
pub struct Lineage {
    /// A pid that is the same for all the compilers of one build.
    pub build: u32,
    /// The nearest ones.
    pub ancestors: ArrayVec<u32, 16>,
}

pub enum Step {
    Start,
    /// For so long. The outlook is given where a look has just shown that it does not fit.
    Wait(u64, Option<Outlook>),
}

pub struct Waiter<'a> {
    table: &'a Table,
    row: &'a Row,
    pid: u32,
    /// `None` until it has taken a turn.
    pub lineage: Option<Lineage>,
}

impl<'a> Waiter<'a> {
    /// It gives its row's index too. `None` if it has a row already, from before an `exec`, or the table is full.
    pub fn arrive(
        table: &'a Table,
        machine: &impl Machine,
        (pid, born): (u32, u64),
        family: Family,
    ) -> Option<(usize, Self)> {
        if table.running().any(|row| (row.pid(), row.born.get(), row.family()) == (pid, born, family)) {
            return None;
        }
        let claim = || table.claim(pid, born, family, machine.now());
        let (index, row) = claim().or_else(|| {
            look(table, machine);
            claim()
        })?;
        Some((index, Self { table, row, pid, lineage: None }))
    }

    #[inline(never)]
    pub fn step(&mut self, machine: &impl Machine) -> Step {
        let (table, mut has_looked) = (self.table, false);
        loop {
            let (now, starts) = (machine.now(), table.starts.get());
            self.row.seen_at.set(now);
            let (ahead, outlook) = (self.ahead(now).count() as u64, self.outlook(now));
            let since_look = if has_looked { 0 } else { now.saturating_sub(table.looked_at.get()) };
            if (ahead, outlook.at_work) == (0, 0) || (since_look < STALE && self.fits(&outlook, machine)) {
                if self.start(starts, now, machine.own_cpu()) {
                    return Step::Start;
                }
                continue;
            }
            // Soon after a start or an end is when things change. A look at few costs little.
            let longest = (5 * outlook.at_work).min(LONGEST_BETWEEN_LOOKS);
            let between_looks = (now.saturating_sub(table.changed_at.get()) / 8).min(longest).max(1);
            if ahead == 0 && !has_looked && (self.lineage.is_none() || since_look >= between_looks) {
                look(table, machine);
                has_looked = true;
            } else if self.lineage.is_none() {
                self.take_turn(machine.lineage(), now);
            } else if ahead == 0 {
                return Step::Wait(
                    between_looks.min(2),
                    Some(outlook).filter(|it| has_looked && it.need > table.spare.get()),
                );
            } else {
                return Step::Wait((2 * ahead).min(LONGEST_NAP), None);
            }
        }
    }

    /// Whatever the others are doing.
    pub fn start_anyway(&self, machine: &impl Machine) {
        while !self.start(self.table.starts.get(), machine.now(), machine.own_cpu()) {}
    }

    fn ahead(&self, now: u64) -> impl Iterator<Item = &Row> {
        let (place, family) = (|row: &Row| (row.turn.get(), row.pid()), self.row.family());
        let own = place(self.row);
        let has_turn = |row: &Row| row.turn.get() != u64::MAX;
        self.table.waiting(now).filter(move |row| has_turn(row) && place(row) < own && family.waits_for(row.family()))
    }

    /// A linker must not wait for the compiler that has started it.
    fn is_above(&self, row: &Row) -> bool {
        row.pid() == self.pid || self.lineage.as_ref().is_some_and(|it| it.ancestors.contains(&row.pid()))
    }

    fn outlook(&self, now: u64) -> Outlook {
        let family = self.row.family();
        let running = self.table.running().filter(|row| family.waits_for(row.family()) && !self.is_above(row));
        Outlook::of(self.table, running, self.ahead(now).map(Row::family).chain([family]), now)
    }

    /// Small files may come before large ones. Where one more compiler would gain no speed, caution is free.
    fn fits(&self, outlook: &Outlook, machine: &impl Machine) -> bool {
        let (table, family, spare) = (self.table, self.row.family(), self.table.spare.get());
        let has_idle_cpu = || {
            table.cpus.raise(if table.cpus.get() == 0 { machine.cpus() } else { 0 });
            outlook.at_work <= table.cpus.get()
        };
        let large = table.peak_of(family).map_or(u64::MAX, |peak| 16 * peak).min(family.first_guess());
        let would_fit_if_large = (outlook.at_work + 1) * large <= spare.saturating_add(outlook.held) / 4 * 3;
        outlook.need <= spare && (!family.is_compiler() || would_fit_if_large || has_idle_cpu())
    }

    /// It comes after its own build's waiters, and so among the other builds'. One that a running compiler waits for
    /// comes first, since that then frees its memory.
    fn take_turn(&mut self, lineage: Lineage, now: u64) {
        let (table, build) = (self.table, lineage.build.into());
        self.lineage = Some(lineage);
        let turns = table.waiting(now).filter(|row| row.build.get() == build).map(|row| row.turn.get());
        let last = turns.filter(|&turn| turn != u64::MAX).fold(table.turn.get(), u64::max);
        let is_awaited = table.running().any(|row| self.row.family().waits_for(row.family()) && self.is_above(row));
        self.row.build.set(build);
        self.row.turn.set(if is_awaited { 0 } else { last + 1 });
    }

    /// False if another has started since `starts` was read.
    fn start(&self, starts: u64, now: u64, cpu: u64) -> bool {
        let Self { table, row, pid, .. } = *self;
        [&row.seen_at, &row.started_at, &row.worked_at, &row.grew_at].iter().for_each(|time| time.set(now));
        row.cpu_before.set(cpu);
        row.advance(pid, Stage::Waiting, Stage::Running);
        if !table.starts.replace(starts, starts.wrapping_add(1)) {
            row.advance(pid, Stage::Running, Stage::Waiting);
            return false;
        }
        table.turn.raise(Some(row.turn.get()).filter(|&turn| turn != u64::MAX).unwrap_or(0));
        table.changed_at.set(now);
        true
    }
}

/// A process that had started is about to exit.
pub fn leave(table: &Table, row: &Row, pid: u32, peak: u64, now: u64) {
    let (family, peak) = (row.family(), peak.max(row.peak.get()));
    if row.advance(pid, Stage::Running, Stage::Free) {
        table.learn(family, peak);
        table.leaving.set(pid.into());
        table.changed_at.set(now);
    }
}

/// Brings the table up to date. The limits are read last, so what a compiler gains meanwhile counts twice.
#[inline(never)]
pub fn look(table: &Table, machine: &impl Machine) {
    let (now, has_row, mut held) = (machine.now(), &|pid| table.rows().any(|row| row.pid() == pid), 0);
    for row in table.rows() {
        let (pid, stage) = (row.pid(), row.stage());
        if stage == Stage::Free || (stage == Stage::Waiting && !row.is_silent(now)) {
            continue;
        }
        match machine.see(pid, Some(row.born.get()).filter(|_| stage != Stage::Claimed), has_row) {
            Some(sight) if stage == Stage::Running => {
                note(row, sight, now);
                table.code.raise(sight.code);
                held += sight.kib;
            }
            Some(_) => {}
            None => match last_peak(table, row, now).filter(|_| stage == Stage::Running) {
                Some(peak) => leave(table, row, pid, peak, now),
                None => _ = row.advance(pid, stage, Stage::Free),
            },
        }
    }
    let leaving = table.leaving.get();
    if leaving != 0 && machine.see(leaving as u32, None, has_row).is_none() {
        table.leaving.replace(leaving, 0);
    }
    // The compilers' code and headers are page cache, and so count as free. Without them they would thrash.
    let free = machine.free(held);
    let kept = (2 * table.code.get()).min(MOST_FOR_CODE).min(free.saturating_add(held) / 4);
    table.spare.set(free.saturating_sub(kept));
    // On a starved CPU a look is slow, and must still serve the next few.
    table.looked_at.set(machine.now());
}

fn note(row: &Row, sight: Sight, now: u64) {
    let cpu = sight.cpu.saturating_sub(row.cpu_before.get());
    let (used, passed) = (cpu.saturating_sub(row.cpu.get()), now.saturating_sub(row.seen_at.get()));
    if sight.is_busy || (used > 0 && used * 10 >= passed) {
        row.worked_at.set(now);
    }
    // More than noise. A slow, steady growth adds up to that.
    if sight.peak > row.peak.get() + row.peak.get() / 32 + 256 {
        row.peak.set(sight.peak);
        row.grew_at.set(now);
        row.grew_at_cpu.set(cpu);
    }
    row.kib.set(sight.kib);
    row.cpu.set(cpu);
    row.seen_at.set(now);
}

/// For one that has ended without a word: what it may have reached since it was last seen, if that was lately.
fn last_peak(table: &Table, row: &Row, now: u64) -> Option<u64> {
    let (peak, seen_at) = (row.peak.get(), row.seen_at.get());
    let (unseen, seen) = (now.saturating_sub(seen_at) + 1, seen_at.saturating_sub(row.started_at.get()) + 1);
    match peak {
        0 => (unseen <= LONGEST_BETWEEN_LOOKS && table.peak_of(row.family()).is_none())
            .then_some(unseen * FASTEST_GROWTH),
        _ => (unseen <= 2 * STALE).then(|| peak + (peak * unseen / seen).min(unseen * FASTEST_GROWTH)),
    }
}
