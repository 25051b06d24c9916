//! Where lines go, and the counts of those held back.

use super::state::State;
use crate::errno::Errno;
use crate::kernel::Kernel;
use crate::limits::Process;
use crate::log::repeats::{Repeats, Sighting, Tally};
use crate::log::{Event, Kind, Line, Origin, Tell, write_event};
use crate::settings::Settings;
use crate::tell;
use crate::text::Text;
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

pub struct Journal<'a, K> {
    pub state: &'a State,
    pub kernel: &'a K,
    /// The process's own, or those of a program that it is starting.
    pub settings: &'a Settings,
}

impl<'a, K: Kernel> Journal<'a, K> {
    pub fn new(state: &'a State, kernel: &'a K) -> Self {
        Self { state, kernel, settings: &state.settings }
    }

    #[inline]
    pub fn wants(&self, kind: Kind) -> bool {
        Some(kind.level()) <= self.settings.log && !self.state.is_sandboxed()
    }

    /// The line is kept off the stack, unless the process can map nothing more.
    #[inline(never)]
    pub fn write(&self, event: &Event) {
        #[inline(never)]
        fn on_stack(send: &dyn Fn(&mut MaybeUninit<Line>) -> Result<(), Errno>) -> Result<(), Errno> {
            send(&mut MaybeUninit::uninit())
        }
        let send = |line: &mut MaybeUninit<Line>| self.send(event, line.write(Line::default()));
        if self.wants(event.kind)
            && let Err(error) = self.kernel.with_scratch(send).unwrap_or_else(|| on_stack(&send))
            && !self.state.log_file_has_failed.swap(true, Relaxed)
        {
            self.explain_file(error);
        }
    }

    /// A line that the file won't take goes to stderr.
    fn send(&self, event: &Event, line: &mut Line) -> Result<(), Errno> {
        let (pid, unix_millis) = (self.kernel.pid(), self.kernel.since_epoch().as_millis() as u64);
        write_event(&Origin { pid, program: self.state.program(), unix_millis, json: self.settings.json }, event, line);
        let result = (!self.settings.log_file.is_empty()).then(|| self.append(pid, line.as_bytes()));
        if let (None | Some(Err(_)), Some(stderr)) = (result, self.state.stderr) {
            self.kernel.write_stderr(stderr, line.as_bytes());
        }
        result.unwrap_or(Ok(()))
    }

    #[inline(never)]
    fn append(&self, pid: u32, line: &[u8]) -> Result<(), Errno> {
        let (mut path, mut pattern) = (Text::<528>::new(), &*self.settings.log_file);
        loop {
            let added;
            (added, pattern) = match pattern {
                [] => return self.kernel.append(path.as_c_str(), line),
                [b'%', b'p', rest @ ..] => (write!(path, "{pid}").ok(), rest),
                [byte, rest @ ..] => (path.push(&[*byte]), rest),
            };
            added.ok_or(Errno::ENAMETOOLONG)?;
        }
    }

    #[cold]
    #[inline(never)]
    fn explain_file(&self, error: Errno) {
        let cause = |to: Tell| tell!(to, "log_file", ("{error}"), ("Lines go to stderr until it can be written."));
        let what = format_args!("cannot write to TAMER_LOG_FILE={}", self.settings.log_file);
        self.write(&Event::at_start(Kind::BadSetting, what, &cause));
    }

    fn table(&self) -> &'a Repeats {
        let is_shared = self
            .state
            .has_shared_repeats
            .get_or_init(|| self.state.repeats.get_or_try_init(|| self.kernel.shared().ok_or(())).is_ok());
        self.state.repeats.get().filter(|_| is_shared).unwrap_or(&self.state.unshared_repeats)
    }

    fn repeats(&self) -> &'a Repeats {
        let repeats = self.table();
        // The child of a `vfork` will not be there at the end.
        if !self.kernel.with_thread(|thread| thread.is_lent.load(Relaxed)) {
            repeats.volunteer(self.kernel.pid());
        }
        repeats
    }

    pub fn before_fork(&self) {
        if self.wants(Kind::Failed) {
            self.repeats();
        }
    }

    /// Counts an event. If it has not been seen before, gives its tally, for `write_first`.
    pub fn count(&self, kind: Kind, key: u64) -> Option<&'a Tally> {
        match self.repeats().sight(kind, key) {
            Sighting::First(tally) => Some(tally),
            Sighting::Repeat(tally) => {
                if tally.is_due(self.kernel.monotonic().as_secs()) {
                    tally.report(&|event| self.write(event));
                }
                None
            }
        }
    }

    pub fn write_first(&self, tally: Option<&Tally>, event: &Event) {
        tally.inspect(|tally| tally.describe(event, self.kernel.monotonic().as_secs()));
        self.write(event);
    }

    pub fn report_repeats(&self) {
        let is_alive = |pid| Process::with_pid(self.kernel, pid).life().is_some_and(|life| !life.is_zombie);
        if self.state.has_shared_repeats.get().is_some() && !self.state.is_sandboxed() {
            self.table()
                .hand_in(self.kernel.pid(), is_alive)
                .for_each(|tally| tally.report(&|event| self.write(event)));
        }
    }
}
