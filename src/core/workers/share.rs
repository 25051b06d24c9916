//! This process's share of the CPUs. It looks at the other workers now and then, as a known library is used.

use super::peers::{Kin, Queue};
use super::seats::{GRACE, MILLISECOND, Moment, Seats, Sight, Tally};
use super::{System, Words};
use crate::budget::count;
use crate::budget::supply::{SharedWithin, Supply};
use crate::call::Call;
use crate::kernel::Clock;
use crate::log::{Figures, Kind, WithFigures};
use crate::proc::{Life, Process};
use crate::text::mix;
use bytemuck::{Contiguous, Zeroable};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::time::Duration;

/// The share of a process that has no other worker to leave CPUs to.
pub const WHOLE: usize = usize::MAX;

/// A worker marks this file of its own once it has used a known library.
const MARKED_FILE: &str = "statm";
const NAP: Duration = Duration::from_millis(2);
const QUIET: u64 = 5 * MILLISECOND;
/// A worker that is still starting up is waited for no longer than this.
const LONGEST_WAIT: u64 = 500 * MILLISECOND;

#[derive(Zeroable)]
pub struct Share {
    /// 0 before the first look.
    share: AtomicUsize,
    /// By [`System::coarse_milliseconds`].
    next_look: AtomicU64,
    has_waited: AtomicBool,
    /// The lock for all that follows.
    is_looking: AtomicBool,
    is_marked: AtomicBool,
    pool: Words<Pool, 8>,
    seats: Seats,
    queue: Queue,
}

/// Like the budget, it is worked out once. All zero until then, and for a process that can't be a worker.
#[derive(Clone, Copy, bytemuck::Pod, Zeroable)]
#[repr(C)]
struct Pool {
    kin: Kin,
    started: u64,
    cpus: u32,
    ranks: u16,
    scope: u16,
}

impl Pool {
    /// A launcher's ranks are each other's siblings. The workers that a rank forks have only its part.
    fn share(&self, others: usize) -> usize {
        let (workers, ranks) = (others + 1, usize::from(self.ranks));
        let sharers = if self.kin.is_only_forked() { workers * ranks } else { workers.max(ranks) };
        if others == 0 { WHOLE } else { (self.cpus as usize / sharers.max(1)).max(1) }
    }
}

impl Share {
    /// For a size that can change again soon. `None` while another thread takes the first look.
    #[inline]
    pub fn for_now(&self, call: &Call<impl System>) -> Option<usize> {
        if call.state.is_sandboxed() {
            return Some(WHOLE);
        }
        if call.kernel.coarse_milliseconds() >= self.next_look.load(Relaxed) {
            self.try_alone(&mut || self.renew(call, false));
        }
        Some(self.share.load(Relaxed)).filter(|&share| share != 0)
    }

    /// For a size that must last. The first time, it waits a little to learn whether the other workers get tasks.
    #[inline]
    pub fn for_long(&self, call: &Call<impl System>) -> usize {
        if !self.has_waited.load(Acquire) && !call.state.is_sandboxed() {
            self.alone(call, &mut || {
                if !self.has_waited.load(Relaxed) {
                    self.renew(call, true);
                    self.has_waited.store(true, Release);
                }
            });
        }
        self.for_now(call).unwrap_or(WHOLE)
    }

    /// Runs `work` while no other thread does. A signal handler may have interrupted the one that holds the lock, so
    /// it gives up in the end.
    #[cold]
    pub fn alone(&self, call: &Call<impl System>, work: &mut dyn FnMut()) {
        call.kernel.nap_until(2 * LONGEST_WAIT / MILLISECOND, || self.try_alone(work) || call.state.is_sandboxed());
    }

    #[cold]
    fn try_alone(&self, work: &mut dyn FnMut()) -> bool {
        let is_free = !self.is_looking.swap(true, Acquire);
        if is_free {
            work();
            self.is_looking.store(false, Release);
        }
        is_free
    }

    /// A child has other siblings.
    pub fn after_fork(&self) {
        if self.is_looking.swap(false, Relaxed) | (self.share.swap(0, Relaxed) != 0) {
            [&self.has_waited, &self.is_marked].iter().for_each(|flag| flag.store(false, Relaxed));
            self.next_look.store(0, Relaxed);
            self.pool.set(Pool::zeroed());
            self.seats.clear();
        }
    }

    #[inline(never)]
    fn renew(&self, call: &Call<impl System>, may_wait: bool) {
        if self.pool.get().kin.pid != call.kernel.pid() {
            self.seats.clear();
            let supply = Supply::of(&call.process(), &count::asker(call.state));
            self.pool.set(find_pool(call, supply).unwrap_or(Pool::zeroed()));
        }
        let pool = &self.pool.get();
        if pool.kin.pid == 0 {
            self.share.store(WHOLE, Relaxed);
            return self.next_look.store(u64::MAX, Relaxed);
        }
        let (mut tally, own, reads) = self.look(call, pool, may_wait);
        if may_wait {
            tally = self.wait(call, pool, tally, own);
        }
        // Looking takes a hundredth of one CPU at most, and less in a process that has long been alone.
        let calm = if tally == Tally::default() { (own.age / MILLISECOND / 8).min(250) } else { 0 };
        self.next_look.store(call.kernel.coarse_milliseconds() + calm.max(20).max(2 * reads as u64), Relaxed);
        let others = tally.busy + tally.starting + tally.expected;
        if self.share.swap(pool.share(others), Relaxed) != pool.share(others) {
            announce(call, pool, others);
        }
    }

    /// It ends as soon as those in doubt could make no difference. Tasks and new workers come from the parent, so none is
    /// on its way once that has been quiet. A process waits less if it is young, and so perhaps one of many short ones.
    fn wait(&self, call: &Call<impl System>, pool: &Pool, mut tally: Tally, first: Moment) -> Tally {
        let patience = (2 * first.age).clamp(GRACE / 5, GRACE);
        let (mut waited, mut quiet_since, longest) = (0, 0, (first.age / 2).clamp(patience, LONGEST_WAIT));
        let may_be_unborn = pool.kin.is_only_forked() && first.age < GRACE;
        while waited < longest {
            let parent = (may_be_unborn || tally.expected > 0).then(|| Process::with_pid(call.kernel, pool.kin.parent));
            let is_parent_busy = parent.and_then(|it| it.life()).is_some_and(|life| life.is_busy(call.kernel));
            quiet_since = if is_parent_busy || tally.starting > 0 { waited } else { quiet_since };
            let is_patient = waited < patience && waited < quiet_since + QUIET;
            let unborn = is_patient && may_be_unborn && is_parent_busy;
            let in_doubt = tally.starting + if is_patient { tally.expected } else { 0 } + usize::from(unborn);
            if pool.share(tally.busy + in_doubt) == pool.share(tally.busy) {
                break;
            }
            call.kernel.nap(NAP);
            let (later, own, _) = self.look(call, pool, true);
            (tally, waited) = (later, own.now.saturating_sub(first.now).max(waited + MILLISECOND));
        }
        self.seats.end_grace();
        Tally { expected: 0, ..tally }
    }

    /// It gives this process too, and about how many files it read.
    #[inline(never)]
    fn look(&self, call: &Call<impl System>, pool: &Pool, is_waiting: bool) -> (Tally, Moment, usize) {
        let (system, now) = (call.kernel, call.kernel.time(Clock::SinceBoot).as_micros() as u64);
        let moment = |pid, started: u64| {
            let cpu = system.cpu_time(pid)?.as_micros() as u64;
            Some(Moment { now, age: now.saturating_sub(started.saturating_mul(10 * MILLISECOND)), cpu })
        };
        let (own, scope) = (
            moment(pool.kin.pid, pool.started).unwrap_or_default(),
            SharedWithin::from_integer(pool.scope).unwrap_or(SharedWithin::Session),
        );
        let mut look = self.seats.look(Moment { now, ..own }, is_waiting);
        let (candidates, reads) = pool.kin.candidates(system, &self.queue);
        for pid in candidates.iter().map(|pid| pid.load(Relaxed)).filter(|&pid| pid != pool.kin.pid) {
            let other = Process::with_pid(system, pid);
            let Some(life) = other.life().filter(|life| !life.is_zombie) else { continue };
            let key = key_of(&life);
            if (self.seats.has(key) || pool.kin.includes(&other, &life, scope))
                && let Some(moment) = moment(pid, life.started)
            {
                let has_begun = &|| system.posted(other.path(MARKED_FILE).as_c_str(), 0).is_some();
                look.see(&Sight { key, moment, is_running: life.is_running, has_begun });
            }
        }
        let tally = look.end();
        if tally != Tally::default() && !self.is_marked.swap(true, Relaxed) {
            system.post(call.process().path(MARKED_FILE).as_c_str(), 0, 0);
        }
        (tally, Moment { now, ..own }, reads + 2 * candidates.len())
    }
}

/// After an `exec` it is another program.
fn key_of(life: &Life) -> u64 {
    mix(mix(life.pid.into(), life.started << 32), life.is_only_forked.into()) | 1
}

#[inline(never)]
fn find_pool(call: &Call<impl System>, Supply { cpus, ranks, scope }: Supply) -> Option<Pool> {
    let life = call.own_life()?;
    let (kin, started) = (Kin::of(&call.process(), &life, scope)?, life.started);
    Some(Pool { kin, started, cpus: cpus as u32, ranks: ranks as u16, scope: scope as u16 })
}

#[inline(never)]
fn announce(call: &Call<impl System>, pool: &Pool, others: usize) {
    let (share, workers, cpus) = (pool.share(others), others + 1, pool.cpus);
    let Some(budget) = count::for_pools(call).filter(|&budget| share < budget) else { return };
    let cause = cause!("shared", ("{workers} busy workers share {cpus} CPUs"), (""));
    let cause = &WithFigures(cause, Figures { cpus: Some(share as u32), ..Figures::default() });
    call.note(Kind::Fitted, share as u64, format_args!("pools that spin get {share} of {budget} threads"), cause);
}
