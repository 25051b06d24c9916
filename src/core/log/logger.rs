//! A process's log: what it wants written, and the counts of the repeats that it holds back.

use super::audience::starts_jobs;
use super::repeats::{Repeats, Tally};
use super::streams::{MARKER_FILE, Stream, descriptor};
use super::{Event, Kind, System};
use crate::kernel::Clock;
use crate::proc::Process;
use crate::settings::Settings;
use crate::state::State;
use crate::text::contains;
use core::sync::atomic::Ordering::Relaxed;

pub struct Logger<'a, K> {
    pub state: &'a State,
    pub kernel: &'a K,
    /// The process's own, or those of a program that it is starting.
    pub settings: &'a Settings,
}

impl<'a, K: System> Logger<'a, K> {
    pub fn new(state: &'a State, kernel: &'a K) -> Self {
        Self { state, kernel, settings: &state.settings }
    }

    pub fn wants(&self, kind: Kind) -> bool {
        Some(kind.level()) <= self.settings.log && !self.state.is_sandboxed()
    }

    pub fn write(&self, event: &Event) {
        self.write_first(None, event);
    }

    #[inline(never)]
    fn write_repeats(&self, tally: &Tally) {
        tally.report(&|event| _ = self.write_anywhere(event, false));
    }

    fn repeats(&self) -> &'a Repeats {
        let repeats = &self.state.tables(self.kernel).repeats;
        // The child of a `vfork` will not be there at the end.
        if !self.kernel.is_in_vfork() {
            repeats.volunteer(self.kernel.pid());
        }
        repeats
    }

    /// Leaves a marker of the stderr that the process began with, if it has another now.
    pub fn before_child(&self) {
        let (state, kernel) = (self.state, self.kernel);
        if state.begin_child() && self.wants(Kind::Failed) {
            state.tables(kernel);
        }
        if let Some(stderr) =
            state.stderr.filter(|_| !state.is_sandboxed() && !state.common.has_stderr_marker.load(Relaxed))
            && kernel.stderr() != Some(stderr)
        {
            state.common.has_stderr_marker.store(true, Relaxed);
            kernel.map_marker(MARKER_FILE, Stream::of(stderr).marker());
        }
    }

    /// A child is about to run a program with another stderr than its parent began with. If that parent ends, or the
    /// program enters a pid namespace, nothing else would show that this is not the job's.
    pub fn before_exec(&self) {
        let (state, kernel) = (self.state, self.kernel);
        let is_child = state.common.is_forked_child.load(Relaxed) || kernel.is_in_vfork();
        if is_child
            && self.wants(Kind::Failed)
            && kernel.stderr() != state.stderr
            && !state.names().into_iter().any(starts_jobs)
            && !kernel.is_terminal(2)
        {
            kernel.mark_stderr();
        }
    }

    /// So that a run in which nothing happens leaves an empty log. With `%p` that would be one for every process.
    #[inline(never)]
    pub fn create_file(&self) {
        let path = &self.settings.log_file;
        let is_wanted = self.wants(Kind::Failed) && !path.is_empty() && !contains(path, "%p");
        if is_wanted && self.kernel.stat(path.as_c_str()).is_none() {
            let _ = self.kernel.append(path.as_c_str(), b"");
        }
    }

    pub fn before_fork(&self) {
        self.before_child();
        if self.wants(Kind::Failed) {
            self.repeats();
            if !self.state.common.has_forked.swap(true, Relaxed) && self.has_stderr_file_of_its_own() {
                self.mark_stderr_unless_the_jobs();
            }
        }
    }

    /// No hook sees `posix_spawn` redirect stderr, and `before_exec` leaves a process's own redirection alone. So a
    /// process asks its ancestors, before a child of its own can lose sight of them. That takes long, and each job of
    /// ninja has a pipe of its own: for a pipe, only the programs that are made to detach another ask.
    #[inline(never)]
    fn has_stderr_file_of_its_own(&self) -> bool {
        let stderr_of = |process| descriptor(&process, 2);
        stderr_of(Process::this(self.kernel)).is_some_and(|own| {
            own.mode & libc::S_IFMT == libc::S_IFREG
                && Some(own.id) == self.state.stderr
                && stderr_of(Process::with_pid(self.kernel, self.kernel.parent_pid())).is_some_and(|it| it.id != own.id)
        })
    }

    #[cold]
    #[inline(never)]
    pub fn mark_stderr_unless_the_jobs(&self) -> Option<()> {
        let (kernel, own) = (self.kernel, Stream::of(self.state.stderr?));
        (self.wants(Kind::Failed) && !kernel.is_stderr_marked() && !kernel.is_terminal(2)).then_some(())?;
        let jobs = self.audience().stderr?;
        (jobs != own).then(|| kernel.mark_stderr())
    }

    /// Counts an event. If it has not been seen before, gives its tally, for `write_first`.
    pub fn count(&self, kind: Kind, key: u64) -> Option<&'a Tally> {
        let (tally, is_first) = self.repeats().sight(kind, key);
        if !is_first && matches!(kind, Kind::Failed | Kind::Observed) {
            // A program may end at its first error, and so cut off the thread that is still writing the line for it.
            // That may be this very thread, under a signal handler, or a process that was killed.
            self.kernel.nap_until(200, || tally.is_settled.load(Relaxed));
            tally.is_settled.store(true, Relaxed);
        }
        if !is_first && tally.is_due(self.kernel.time(Clock::Steady).as_secs()) {
            self.write_repeats(tally);
        }
        is_first.then_some(tally)
    }

    /// The repeats of a line that was not written here are not reported either.
    #[inline(never)]
    pub fn write_first(&self, tally: Option<&Tally>, event: &Event) {
        if self.wants(event.kind) && self.write_anywhere(event, true) {
            tally.inspect(|tally| tally.describe(event, self.kernel.time(Clock::Steady).as_secs()));
        }
        tally.inspect(|tally| tally.is_settled.store(true, Relaxed));
    }

    pub fn report_repeats(&self) {
        let Self { state, kernel, .. } = *self;
        if state.has_shared_tables.get().is_some() && !state.is_sandboxed() {
            let tallies = state.tables(kernel).repeats.hand_in(kernel.pid(), |pid| Process::is_alive(kernel, pid));
            tallies.for_each(|tally| self.write_repeats(tally));
        }
    }
}
