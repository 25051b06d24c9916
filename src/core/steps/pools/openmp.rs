//! An OpenMP runtime's default size. Programs size arrays by it, so for most it is decided once, at its first use.
//!
//! The runtime keeps it for each thread, so it is set as each thread uses it. A team that is given a size is left alone.

use super::owner;
use super::share::{Term, full_size, share};
use crate::kernel::pools::OpenMp;
use crate::kernel::{Kernel, Site};
use crate::policy::pools::libraries::{Client, Role};
use crate::policy::pools::owner::Owner;
use crate::policy::pools::table::Entry;
use crate::steps::Call;
use core::sync::atomic::Ordering::Relaxed;

/// Comes before the real function, and may give an answer in place of it. `arguments` are its first three.
#[inline]
pub fn enter(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp, arguments: [usize; 3]) -> Option<usize> {
    let client = || entry.table.client_at(call.site.address());
    let swap_sized = |new| call.kernel.with_thread(|thread| thread.pools.has_sized_team.swap(new, Relaxed));
    match (entry.role, arguments) {
        (Role::Get, _) => return get(call, entry, runtime, client()),
        (Role::Set, [size, ..]) => set(call, entry, runtime, client(), size),
        (Role::Configure, _) => owner::note_set(entry, Client::Unknown, None),
        (Role::SizeNextTeam, _) => _ = swap_sized(true),
        (Role::NextTeam, _) if swap_sized(false) => owner::note_use(entry),
        (Role::Team, [.., size]) if size != 0 => owner::note_use(entry),
        (Role::Team | Role::NextTeam, _) => fit(call, entry, runtime, client(), Term::Life),
        (Role::Lock, _) => {}
    }
    None
}

#[inline]
fn get(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp, client: Client) -> Option<usize> {
    let pool = &entry.pool.openmp;
    let is_fixed = pool.is_fixed();
    let is_only_asker = || {
        let thread = call.kernel.pthread_self();
        is_fixed || [0, thread].contains(&pool.asker.swap(thread, Relaxed))
    };
    let is_importing = || !pool.has_default_been_set.load(Relaxed) && entry.table.has_client(Client::SetsDefault);
    match client {
        Client::Script => owner::note_read_by_script(entry, runtime.size()),
        Client::SetUp => return Some(pool.full.load(Relaxed)).filter(|&full| full != 0 && owner::is_ours(entry)),
        Client::AsksForEachJob | Client::SetsDefault if !is_fixed && is_importing() => {}
        Client::AsksForEachCall => fit(call, entry, runtime, client, Term::Job),
        Client::AsksForEachCallWithSharedBuffers if is_only_asker() => fit(call, entry, runtime, client, Term::Moment),
        Client::AsksForEachCallWithSharedBuffers => {
            // The other thread may be in the middle of a call.
            pool.decide(None, true);
            fit(call, entry, runtime, client, Term::Life);
        }
        _ => fit(call, entry, runtime, client, Term::Life),
    }
    None
}

fn set(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp, client: Client, size: usize) {
    match client {
        Client::SetsDefault if takes_as_default(call, entry, runtime, size) => {}
        // OpenBLAS passes each new answer back.
        Client::AsksForEachCallWithSharedBuffers if size == runtime.size() => {}
        _ => owner::note_set(entry, client, Some(size)),
    }
}

#[cold]
fn takes_as_default(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp, size: usize) -> bool {
    let pool = &entry.pool.openmp;
    let is_first = !pool.has_default_been_set.swap(true, Relaxed);
    if call.kernel.with_environment(|environment| environment.has("MKL_NUM_THREADS"))
        || (pool.full.load(Relaxed) == 0 && !note_full(call, entry, runtime))
    {
        return false;
    }
    if is_first && size > 0 && !pool.is_fixed() && pool.size() == pool.full.load(Relaxed) {
        pool.full.fetch_min(size, Relaxed);
    }
    [pool.full.load(Relaxed), runtime.size()].contains(&size)
}

#[inline]
fn fit(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp, client: Client, term: Term) {
    let openmp = &entry.pool.openmp;
    owner::note_use(entry);
    if !owner::is_ours(entry) || (openmp.full.load(Relaxed) == 0 && !note_full(call, entry, runtime)) {
        return;
    }
    if !openmp.is_fixed() {
        let share = if runtime.is_in_team() { None } else { share(call, &entry.table.last_count, term) };
        openmp.decide(share, term == Term::Life);
    }
    if client == Client::Unknown && !openmp.is_fixed_for_good.load(Relaxed) {
        openmp.is_fixed_for_good.store(true, Relaxed);
    }
    let size = openmp.size();
    if runtime.size() != size && call.state.acts() && !runtime.is_in_team() {
        runtime.resize(size);
    }
}

/// A default that is not the budget is the user's: LLVM's runtime reads its variables at its first use, not at load.
#[cold]
fn note_full(call: &Call<impl Kernel>, entry: &Entry, runtime: &impl OpenMp) -> bool {
    let full = runtime.size();
    let is_default =
        !call.state.acts() || full == entry.pool.openmp.budget_at_load.load(Relaxed) || full_size(call) == Some(full);
    if is_default {
        entry.pool.openmp.full.store(full, Relaxed);
    } else {
        entry.pool.change_owner(|_| Owner::PROGRAM_FOR_GOOD);
    }
    is_default
}
