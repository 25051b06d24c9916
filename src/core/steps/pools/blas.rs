//! OpenBLAS with threads of its own. It reads its size once for each piece of work, so that may change at any time.
//!
//! But as it makes its threads, release 0.3.28 gives a buffer only to as many as its size says, and crashes if that
//! rises later. So the size is the whole pool from the lock that it takes before that, until it has them.

use super::owner;
use super::share::{Term, full_size, share};
use crate::kernel::pools::Blas;
use crate::kernel::{Kernel, Site};
use crate::policy::pools::libraries::{ALLOCATES, Client, FREES, Role};
use crate::policy::pools::table::{Entry, Pool};
use crate::steps::Call;
use core::sync::atomic::Ordering::Relaxed;

/// Comes before the real function, and may give an answer in place of it. `argument` is its first.
#[inline]
pub fn enter(call: &Call<impl Kernel>, entry: &Entry, blas: &impl Blas, argument: usize) -> Option<usize> {
    let client = || entry.table.client_at(call.site.address());
    match entry.role {
        Role::Lock => lock(call, entry, blas),
        Role::Get if client() == Client::Script => return Some(read_by_script(call, entry, blas)),
        Role::Set | Role::Configure => {
            if owner::is_ours(entry) && !blas.has_threads() {
                prepare_to_start(entry.pool, blas);
            }
            owner::note_set(entry, client(), (entry.role == Role::Set).then_some(argument));
            entry.pool.blas.size.store(argument, Relaxed);
        }
        _ => {}
    }
    None
}

/// A pool's parent gives way while its workers are busy, but that is not shown. Scripts take the parent's size for the
/// most that a worker can have.
#[inline(never)]
fn read_by_script(call: &Call<impl Kernel>, entry: &Entry, blas: &impl Blas) -> usize {
    let is_whole = owner::is_ours(entry) && !entry.table.last_count.has_had_peers.load(Relaxed);
    let whole = is_whole.then(|| full_size(call)).flatten().map_or(0, |full| full.min(blas.capacity()));
    let size = blas.size().max(whole);
    owner::note_read_by_script(entry, size);
    size
}

#[inline]
fn lock(call: &Call<impl Kernel>, entry: &Entry, blas: &impl Blas) {
    let pool = entry.pool;
    let locker = pool.blas.lockers.iter().position(|code| code.get().contains(&call.site.address()));
    let has_threads = blas.has_threads();
    if has_threads && pool.blas.is_starting.load(Relaxed) {
        pool.blas.is_starting.store(false, Relaxed);
    }
    match locker {
        Some(FREES) => {}
        None if has_threads => {}
        Some(ALLOCATES) if pool.blas.is_starting.load(Relaxed) => {}
        Some(locker) if has_threads || locker == ALLOCATES => fit(call, entry, blas),
        _ if owner::is_ours(entry) => prepare_to_start(pool, blas),
        _ => {}
    }
}

#[cold]
fn prepare_to_start(pool: &Pool, blas: &impl Blas) {
    pool.blas.is_starting.store(true, Relaxed);
    resize(pool, blas, blas.capacity());
}

#[inline]
fn fit(call: &Call<impl Kernel>, entry: &Entry, blas: &impl Blas) {
    owner::note_use(entry);
    let capacity = blas.capacity();
    if !owner::is_ours(entry) || capacity < 2 {
        return;
    }
    let Some(size) = share(call, &entry.table.last_count, Term::Moment).map(|share| share.min(capacity)) else {
        return;
    };
    // Until it has its threads, another of the program's could be about to make them.
    let has_company = &entry.pool.blas.has_company;
    let is_only_thread = || {
        has_company.store(has_company.load(Relaxed) || !call.process().has_one_thread(), Relaxed);
        !has_company.load(Relaxed)
    };
    if size != blas.size() && call.state.acts() && (blas.has_threads() || is_only_thread()) {
        resize(entry.pool, blas, size);
    }
}

/// A size that is not the one that tamer knows of was set by a way that has no stub, and stands.
fn resize(pool: &Pool, blas: &impl Blas, size: usize) {
    let old = Some(pool.blas.size.load(Relaxed)).filter(|&old| old != 0).unwrap_or(blas.capacity());
    if blas.resize(old, size) {
        pool.blas.size.store(size, Relaxed);
    }
}
