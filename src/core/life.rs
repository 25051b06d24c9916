//! A process's start, its sandbox and its end. No limit is read at the start.

use crate::budget::{arenas, count};
use crate::builds::hold;
use crate::call::Call;
use crate::call::callers::{self, Names, TOPOLOGY_LIBRARIES};
use crate::cpus::Cpus;
use crate::log::audience::DETACHERS;
use crate::log::{Event, Kind, Logger, System};
use crate::proc::environment::Environment;
use crate::settings::{ADDED, Mode, PREFIX, Settings};
use crate::start::preload_list;
use crate::state::State;
use crate::status::Activity;
use crate::text::{Any, Text, is_among};
use core::sync::atomic::Ordering::Relaxed;

/// What must be noted before the program can change it.
pub struct Arrival<'a> {
    pub names: Names<'a>,
    /// `None` in a set-id process, which ignores it.
    pub environment: Option<&'a dyn Environment>,
    /// Two copies of the library, from different paths, would each wait and log.
    pub is_first_copy: bool,
    /// Whether any loaded file's name meets a test.
    pub is_loaded: Any<'a>,
}

/// Fills the state in. Says whether a setting was bad, for `report_mistakes`.
pub fn begin(state: &mut State, kernel: &impl System, arrival: &Arrival) -> bool {
    let mut has_mistakes = false;
    if let Some(environment) = arrival.environment {
        environment.for_each_setting(&mut |name, value| has_mistakes |= state.settings.apply(name, value).is_err());
        state.has_added_variables = environment.has(ADDED);
    }
    if state.settings.mode == Mode::Off || !arrival.is_first_copy {
        return false;
    }
    state.names = arrival.names.map(Text::tail_of);
    state.stderr = kernel.stderr();
    state.status.activity = match state.settings.mode {
        _ if !callers::is_selected(&state.settings, state.names()) => Activity::Skipped,
        Mode::Observe => Activity::Observing,
        _ => Activity::Acting,
    };
    if let Some(environment) = arrival.environment {
        note_environment(state, kernel, environment);
    }
    if state.status.activity == Activity::Skipped {
        return false;
    }
    note_mask(state, kernel);
    if (arrival.is_loaded)(&|name| is_among(TOPOLOGY_LIBRARIES, name)) {
        state.keep_cpu_real();
    }
    if is_among(DETACHERS, state.program()) {
        Logger::new(state, kernel).mark_stderr_unless_the_jobs();
    }
    // A relative path would leave an empty file in each folder that a process starts in.
    match state.settings.log_file.first() {
        Some(b'/') => Logger::new(state, kernel).create_file(),
        Some(_) => _ = anchor_log_file(state, kernel),
        None => {}
    }
    has_mistakes
}

fn note_environment(state: &mut State, kernel: &impl System, environment: &dyn Environment) {
    let own_path = kernel.library_path().to_bytes();
    state.launch.read(environment, kernel);
    state.is_in_ld_preload = preload_list::has(environment, own_path);
    let wants = |name| environment.get(name).is_some_and(callers::wants_arena_per_cpu);
    state.has_hidden_jemalloc = wants("JE_MALLOC_CONF") || wants("_RJEM_MALLOC_CONF");
    if arenas::is_set_by_user(environment) {
        arenas::leave_alone(state);
    }
    if state.settings.follow && state.carried.push_all(&[own_path, b"\0"]).is_some() {
        environment.for_each(PREFIX, &mut |entry| {
            state.carried.push_all(&[entry, b"\0"]);
        });
    }
}

#[inline(never)]
fn note_mask(state: &mut State, kernel: &impl System) {
    if let Some(mask) = kernel.affinity(&mut [0; _]) {
        state.mask.store(mask);
        state.mask_cpus = mask.count();
    }
}

/// The program may change its directory.
#[inline(never)]
fn anchor_log_file(state: &mut State, kernel: &impl System) -> Option<()> {
    let mut path = Text::new();
    path.push_all(&[kernel.working_directory(&mut [0; 512])?, b"/", &state.settings.log_file])?;
    state.settings.log_file = path;
    Some(())
}

/// A second pass, since the settings that say where to log may come after the bad one.
#[inline(never)]
pub fn report_mistakes(state: &State, kernel: &impl System) {
    let mut report = |name: &[u8], value: &[u8]| {
        let Err(mistake) = Settings::check(name, value) else { return };
        let what = format_args!("ignored {}={}", Text::<64>::tail_of(name), Text::<64>::tail_of(value));
        Logger::new(state, kernel).write(&Event::new(Kind::BadSetting, what, &mistake));
    };
    kernel.with_environment(|environment| environment.for_each_setting(&mut report));
}

/// The program puts in a seccomp filter. What is needed later is read first, and after that the library makes no system
/// call of its own. `real` gives -1 if the filter did not go in.
pub fn enter_sandbox<T: Copy + Into<i64>>(call: &Call<impl System>, real: impl FnOnce() -> T) -> T {
    let Call { state, kernel, .. } = call;
    if kernel.is_in_vfork() {
        let result = real();
        kernel.with_thread(|thread| thread.is_child_sandboxed.fetch_or(result.into() != -1, Relaxed));
        return result;
    }
    if call.is_selected() && !state.is_sandboxed() {
        count::work_out_early(call);
        call.logger().report_repeats();
    }
    // The filter may bind the other threads before the call has returned.
    state.common.filters.fetch_add(1, Relaxed);
    let result = real();
    state.common.filters.fetch_sub((result.into() == -1).into(), Relaxed);
    result
}

pub fn end(state: &State, kernel: &impl System) {
    hold::at_end(state, kernel);
    Logger::new(state, kernel).report_repeats();
}
