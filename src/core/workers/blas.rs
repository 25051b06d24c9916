//! Sizes an OpenBLAS that has threads of its own, by writing its variable.
//!
//! It ends its threads at each fork, and makes them anew when it needs them. As it does so, release 0.3.28 gives a
//! buffer only to as many as its size says, and crashes if that rises later. So the size is the whole pool from the
//! lock that it takes before that, until it has them.

use super::known::Role;
use super::own_size::OwnSize;
use super::share::Share;
use super::{Controls, System};
use crate::call::Call;
use bytemuck::{Zeroable, must_cast};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, AtomicUsize};

/// Where a lock is taken from, by the order of the functions in its row. Those between hand out work.
const ALLOCATING: usize = 0;
const ENDING: usize = 3;

/// It gives a shorter sum to one thread, and NumPy makes one as it is imported.
const LONG_SUM: usize = 10_000;

/// The values of `phase`.
const CALM: u8 = 0;
const RESIZING: u8 = 1;
const STARTING: u8 = 2;

/// For so many milliseconds after it has made its threads, another thread that allocates is taken for one of them.
const NEW_THREADS: u64 = 500;

#[derive(Zeroable)]
pub struct Blas {
    /// The size that it started with, or 0.
    whole: AtomicUsize,
    /// The sizes that tamer and the program last gave it. Any other was set by a way that has no stub, and stands.
    ours: AtomicUsize,
    programs: AtomicUsize,
    /// A [`OwnSize`]. This and `phase` are sequentially consistent: each thread writes one, and then reads the other.
    limit: AtomicU64,
    phase: AtomicU8,
    /// When it last made its threads, and on which thread.
    started_at: AtomicU64,
    starter: AtomicU64,
}

struct Variables<'a> {
    size: &'a AtomicI32,
    /// How many threads it has, or will make.
    capacity: &'a AtomicI32,
    has_threads: &'a AtomicI32,
}

fn read(variable: &AtomicI32) -> usize {
    variable.load(Relaxed) as usize
}

impl Blas {
    /// Comes before the real function. `argument` is its first, and `place` is the caller's among its row's functions.
    pub fn enter(
        &self,
        call: &Call<impl System>,
        share: &Share,
        controls: Controls,
        (role, place): (Role, Option<usize>),
        argument: usize,
    ) {
        let [Some(size), Some(capacity), Some(has_threads)] = controls.integers else { return };
        let variables = &Variables { size, capacity, has_threads };
        if self.whole.load(Relaxed) == 0 {
            self.whole.store(read(size), Relaxed);
        }
        let has_threads = read(has_threads) != 0;
        if has_threads && self.phase.load(Relaxed) == STARTING {
            self.end_start(variables);
        }
        match (role, place) {
            (Role::Get, _) => self.change_limit(|limit| limit.after_read(read(size))),
            (Role::Set, _) => self.set(call, variables, argument, |limit| limit.after_set(read(size), argument)),
            (Role::Configure, _) => self.set(call, variables, 0, |_| OwnSize::FOR_GOOD),
            (Role::Sum | Role::SumByReference, _) if argument > LONG_SUM => self.fit(call, share, variables),
            (Role::Lock, Some(ENDING..)) => {}
            (Role::Lock, Some(ALLOCATING)) if self.may_be_new_thread(call) => {}
            (Role::Lock, Some(place)) if has_threads || place == ALLOCATING => self.fit(call, share, variables),
            (Role::Lock, _) if !has_threads => self.prepare_to_start(call, variables),
            _ => {}
        }
    }

    pub fn after_fork(&self) {
        self.phase.store(CALM, Relaxed);
        self.started_at.store(0, Relaxed);
    }

    fn limit(&self) -> OwnSize {
        must_cast(self.limit.load(SeqCst))
    }

    fn change_limit(&self, change: impl Fn(OwnSize) -> OwnSize) {
        let _ = self.limit.fetch_update(SeqCst, SeqCst, |old| Some(must_cast(change(must_cast(old)))));
    }

    /// Up to 0.3.27 each new thread allocates at once, which at an import is no use of the library.
    fn may_be_new_thread(&self, call: &Call<impl System>) -> bool {
        self.starter.load(Relaxed) != call.kernel.pthread_self()
            && self.started_at.load(Relaxed) != 0
            && call.kernel.coarse_milliseconds() < self.started_at.load(Relaxed) + NEW_THREADS
    }

    fn fit(&self, call: &Call<impl System>, share: &Share, variables: &Variables) {
        // Every calling thread comes here, so nothing is written unless it must be.
        if self.limit() != self.limit().after_use() {
            self.change_limit(OwnSize::after_use);
        }
        let whole = self.whole.load(Relaxed);
        let Some(room) = self.limit().room().filter(|_| whole > 1) else { return };
        let Some(size) = share.for_now(call).map(|share| share.min(whole).min(room)) else { return };
        if size != read(variables.size) && self.phase.compare_exchange(CALM, RESIZING, SeqCst, SeqCst).is_ok() {
            if self.limit().room() == Some(room) {
                self.resize(variables, size);
            }
            self.phase.store(CALM, SeqCst);
        }
    }

    #[cold]
    fn set(&self, call: &Call<impl System>, variables: &Variables, size: usize, change: impl Fn(OwnSize) -> OwnSize) {
        self.change_limit(change);
        wait_for(call, &|| self.phase.load(SeqCst) != RESIZING);
        // The setter may make the threads.
        if read(variables.has_threads) == 0 {
            self.resize(variables, read(variables.capacity));
        }
        self.programs.store(size, Relaxed);
    }

    #[cold]
    fn prepare_to_start(&self, call: &Call<impl System>, variables: &Variables) {
        self.starter.store(call.kernel.pthread_self(), Relaxed);
        self.started_at.store(call.kernel.coarse_milliseconds(), Relaxed);
        wait_for(call, &|| self.phase.compare_exchange(CALM, STARTING, SeqCst, SeqCst) != Err(RESIZING));
        // The program's own size may be one that it has read, and so be low because of tamer.
        if self.limit().room().is_some() || self.programs.load(Relaxed) != 0 {
            self.resize(variables, read(variables.capacity));
        }
    }

    #[cold]
    fn end_start(&self, variables: &Variables) {
        if self.phase.compare_exchange(STARTING, RESIZING, SeqCst, SeqCst).is_ok() {
            if let (None, size @ 1..) = (self.limit().room(), self.programs.load(Relaxed)) {
                self.resize(variables, size.min(read(variables.capacity)));
            }
            self.phase.store(CALM, SeqCst);
        }
    }

    fn resize(&self, variables: &Variables, new: usize) {
        let old = read(variables.size);
        if [&self.ours, &self.programs, &self.whole].iter().any(|size| size.load(Relaxed) == old) && old != 0 {
            self.ours.store(new, Relaxed);
            let _ = variables.size.compare_exchange(old as i32, new as i32, Relaxed, Relaxed);
        }
    }
}

/// Another thread is a few instructions from done. If a signal handler has interrupted it, this gives up in the end.
fn wait_for(call: &Call<impl System>, is_done: &dyn Fn() -> bool) {
    call.kernel.nap_until(1000, || is_done() || call.state.is_sandboxed());
}
