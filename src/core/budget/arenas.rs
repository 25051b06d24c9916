//! glibc's malloc sets its limit on arenas by the host's CPUs, and counts those where no hook reaches.

use super::count;
use super::fit::Budget;
use crate::call::Call;
use crate::log::{Kind, System};
use crate::proc::environment::Environment;
use crate::state::State;
use crate::text::contains;
use core::sync::atomic::Ordering::Relaxed;

/// glibc settles on its limit once there are more arenas than this, so a process with fewer threads needs no cap.
const FREE_ARENAS: u32 = 8;
const M_ARENA_TEST: i32 = -7;
pub const M_ARENA_MAX: i32 = -8;

pub trait Malloc {
    /// The 36 of glibc 2.36; `None` for another libc.
    fn glibc_release(&self) -> Option<u32>;

    fn cap_malloc_arenas(&self, arenas: usize);
}

/// What glibc would allow on a machine with this many CPUs.
fn default_limit(release: Option<u32>, cpus: usize) -> usize {
    if release >= Some(44) { cpus.max(8) } else { cpus * 8 }
}

pub(crate) fn is_set_by_user(environment: &dyn Environment) -> bool {
    environment.has_any("MALLOC_ARENA_MAX MALLOC_ARENA_TEST")
        || environment.get("GLIBC_TUNABLES").is_some_and(|tunables| contains(tunables, "malloc.arena_"))
}

pub(crate) fn leave_alone(state: &State) {
    state.budget.threads_made.store(FREE_ARENAS, Relaxed);
}

/// The program's own `mallopt`.
pub fn note_option(state: &State, option: i32) {
    if matches!(option, M_ARENA_TEST | M_ARENA_MAX) {
        leave_alone(state);
    }
}

pub(crate) fn before_thread(call: &Call<impl System + Malloc>) {
    let made = &call.state.budget.threads_made;
    if made.load(Relaxed) < FREE_ARENAS && made.fetch_add(1, Relaxed) + 1 == FREE_ARENAS {
        cap(call);
    }
}

/// Arenas spare threads that run at once from waiting for each other, so a task limit has no bearing on them.
#[cold]
#[inline(never)]
fn cap(call: &Call<impl System + Malloc>) {
    let state = call.state;
    if state.is_sandboxed() || state.mask_cpus == 0 || call.program_sees_host() {
        return;
    }
    let mut budget = Budget::UNBOUNDED;
    budget.fit_cpus(&call.process(), &count::asker(state));
    if budget.is_whole_host() {
        return;
    }
    let arenas = default_limit(call.kernel.glibc_release(), budget.cpus);
    if state.acts() {
        call.kernel.cap_malloc_arenas(arenas);
    }
    let verb = if state.acts() { "gets" } else { "would get" };
    call.note(Kind::Fitted, 0, format_args!("malloc {verb} at most {arenas} arenas"), &budget);
}
