//! Sizes an OpenBLAS that has threads of its own, by writing its variable.
//!
//! It ends its threads at each fork, and makes them anew when it needs them. As it does so, release 0.3.28 gives a
//! buffer only to as many as its size says, and crashes if that rises later. So the size is the whole pool from the
//! lock that it takes before that, until it has them.

use super::known::Role;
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

/// Whether the size is the program's own. All zero for one that nobody has read or set.
///
/// A size that the program sets stands. But threadpoolctl reads the size, sets another for a while, and then sets back
/// what it read, and scikit-learn has it do so in most fits. Setting a size back returns the library to tamer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct OwnSize {
    /// The size that the program last read while that was tamer's, or 0 if there is no way back.
    before: u16,
    /// How often that size must be set back before the library is tamer's again.
    depth: u16,
    /// The size, if it was set back straight after a read. That may end a limit, or begin one within it. Otherwise 0.
    ceiling: u16,
    /// 1 from a read until the library is next used or set.
    is_just_read: u16,
}

impl OwnSize {
    pub const FOR_GOOD: Self = Self { before: 0, depth: 1, ceiling: 0, is_just_read: 0 };

    /// The most that tamer may give it. `None` while the size is the program's.
    pub fn room(self) -> Option<usize> {
        if self.depth == 0 { Some(usize::MAX) } else { Some(self.ceiling.into()).filter(|&ceiling| ceiling != 0) }
    }

    pub fn after_use(self) -> Self {
        Self { is_just_read: 0, ..self }
    }

    pub fn after_read(self, size: usize) -> Self {
        Self { before: if self.depth == 0 { size as u16 } else { self.before }, is_just_read: 1, ..self }
    }

    pub fn after_set(self, old: usize, new: usize) -> Self {
        let (is_before, is_just_read) = (|size| size != 0 && size == usize::from(self.before), self.is_just_read != 0);
        let (depth, ceiling) = match self.depth {
            0 => (1, 0),
            // A limit within a limit, which will itself end by setting that size.
            depth if is_just_read && is_before(old) => (depth.saturating_add(1), 0),
            depth if is_just_read && is_before(new) => (depth, self.before),
            depth if is_before(new) => (depth - 1, 0),
            depth => (depth, 0),
        };
        Self { depth, ceiling, ..self.after_use() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// `with threadpool_limits(limit):` around some work, and then the `inner` ones.
    fn limited(state: OwnSize, size: usize, limits: &[usize]) -> OwnSize {
        let Some((&limit, inner)) = limits.split_first() else { return state };
        let stands = |state: OwnSize| assert!(state.room().is_none_or(|room| room == limit), "{state:?}");
        let within = state.after_read(size).after_set(size, limit).after_use();
        stands(within);
        let after_inner = limited(within, limit, inner);
        stands(after_inner);
        after_inner.after_set(limit, size)
    }

    #[test]
    fn a_size_that_was_never_read_is_the_programs_for_good() {
        let state = [4, 4, 1, 4].into_iter().fold(OwnSize::default(), |state, size| state.after_set(4, size));
        assert_eq!(state.room(), None);
        assert_eq!(limited(OwnSize::FOR_GOOD, 4, &[1]).room(), None);
    }

    #[test]
    fn a_limit_that_is_set_for_each_task_and_never_lifted_stands() {
        let mut state = OwnSize::default();
        for _ in 0..3 {
            state = limited(state.after_read(1).after_set(1, 1), 1, &[1, 3]);
            assert_eq!(state.room(), None);
        }
    }

    #[test]
    fn a_limit_is_lifted_though_the_size_was_read_within_it() {
        let within = OwnSize::default().after_read(2).after_set(2, 3).after_read(3);
        assert_eq!(within.after_use().after_set(3, 2).room(), Some(usize::MAX));
        assert_eq!(within.after_set(3, 2).room(), Some(2));
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_limit_stands_until_it_is_lifted(size in 1..4usize, limits in prop::collection::vec(1..4usize, 0..5)) {
            prop_assert_eq!(limited(OwnSize::default(), size, &limits).room(), Some(usize::MAX));
        }
    }
}
