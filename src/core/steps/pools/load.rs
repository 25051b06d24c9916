//! A library has been loaded, and its constructors are about to run.

use super::share::full_size;
use crate::kernel::Kernel;
use crate::kernel::pools::Library;
use crate::policy::pools::libraries::{BLAS_LOCK, BLAS_LOCKERS, Client, Family, Role};
use crate::policy::pools::share::has_quota_within;
use crate::policy::pools::table::{Entry, Table};
use crate::steps::{Call, Pass, State, count};
use core::sync::atomic::Ordering::Relaxed;

/// `call` is made only for a library with a pool: most processes have none, and pay nothing more.
#[inline]
pub fn loaded<'a, K: Kernel + 'a>(
    state: Option<&State>,
    library: &impl Library,
    call: impl FnOnce() -> Option<Call<'a, K>>,
) {
    if let Some(table) = state.and_then(|state| state.pools.0.get()) {
        note_clients(table, library);
    }
    if let Some(family) = Family::of(library)
        && let Some(call) = call()
        && is_to_share(&call, family)
    {
        follow(&call, family, library);
    }
}

/// What a stub stands for.
#[inline]
pub fn entry(state: &State, stub: usize) -> Option<Entry<'static>> {
    state.pools.0.get()?.entry(stub)
}

#[inline(never)]
fn note_clients(table: &Table, library: &impl Library) {
    table.forget_clients_in(&library.span());
    Client::within(library).for_each(|(client, code)| table.add_client(client, code));
}

#[inline(never)]
fn is_to_share(call: &Call<impl Kernel>, family: Family) -> bool {
    call.state.settings.share_pools
        && !call.state.is_sandboxed()
        && !call.kernel.with_environment(|environment| family.is_tuned_by_user(environment))
        && !call.sees_host()
        && match count::budget(call) {
            Err(Pass::WholeHost) => has_quota_within(&call.process(), call.state.mask_cpus),
            budget => budget.is_ok_and(|cpus| cpus > 1),
        }
}

#[inline(never)]
fn follow(call: &Call<impl Kernel>, family: Family, library: &impl Library) -> Option<()> {
    let controls = family.controls(library)?;
    let table = call.state.pools.0.get_or_try_init(|| {
        let table = call.kernel.private::<Table>().ok_or(())?;
        library.for_each_loaded(&mut |loaded| note_clients(table, loaded));
        Ok::<_, ()>(table)
    });
    let (pool, first_stub) = table.ok()?.add_pool(family, controls)?;
    pool.openmp.budget_at_load.store(full_size(call)?, Relaxed);
    if family == Family::Blas {
        for (span, name) in pool.blas.lockers.iter().zip(BLAS_LOCKERS.split_ascii_whitespace()) {
            span.set(library.function(name)?);
        }
    }
    let mut has_setter = false;
    for (role, name) in family.functions() {
        if let Some(code) = library.function(name) {
            pool.add_stub(role, code.start)?;
            has_setter |= role == Role::Set;
        }
    }
    // Under a name that is not in the table, the program's own size could not be told from ours.
    has_setter.then_some(())?;
    library
        .redirect_exports(family.functions().map(|(_, name)| name), &|real| Some(first_stub + pool.stub_of(real)?))?;
    if family == Family::Blas {
        library.redirect_import(BLAS_LOCK, &mut |real| Some(first_stub + pool.add_stub(Role::Lock, real)?))?;
    }
    pool.is_ready.store(true, Relaxed);
    Some(())
}
