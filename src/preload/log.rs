//! Where lines go, and the counts of those held back.

use crate::startup::{self, Startup};
use core::fmt::Write;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tamer_core::errno::Errno;
use tamer_core::log::repeats::{Repeats, Sighting, Tally};
use tamer_core::log::{Event, Kind, Line, Origin, Tell, write_event};
use tamer_core::tell;
use tamer_core::text::Text;
use tamer_sys::{clock, memory, output, sched};

static FILE_HAS_FAILED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_wanted(startup: &Startup, kind: Kind) -> bool {
    Some(kind.level()) <= startup.settings.log
}

#[inline(never)]
pub fn write(startup: &Startup, event: &Event) {
    if !is_wanted(startup, event.kind) {
        return;
    }
    let origin =
        Origin { pid: sched::pid(), program: startup.program(), unix_millis: clock::since_epoch().as_millis() as u64 };
    if let Err(error) = write_event(&origin, event, startup.settings.json, sink)
        && !FILE_HAS_FAILED.swap(true, Relaxed)
    {
        explain_file(startup, error);
    }
}

#[cold]
#[inline(never)]
fn explain_file(startup: &Startup, error: Errno) {
    let cause = |to: Tell| tell!(to, "log_file", ("{error}"), ("Lines go to stderr until it can be written."));
    let what = format_args!("cannot write to TAMER_LOG_FILE={}", startup.settings.log_file);
    write(startup, &Event::at_start(Kind::BadSetting, what, &cause));
}

/// The line is kept off the stack, unless the process can map nothing more.
fn sink(fill: &dyn Fn(&mut Line)) -> Result<(), Errno> {
    #[inline(never)]
    fn on_stack(send: &dyn Fn(&mut Line) -> Result<(), Errno>) -> Result<(), Errno> {
        send(&mut Line::default())
    }
    let send = |line: &mut Line| {
        fill(line);
        deliver(line.as_bytes())
    };
    memory::with_line(send).unwrap_or_else(|| on_stack(&send))
}

/// A line that the file won't take goes to stderr.
fn deliver(line: &[u8]) -> Result<(), Errno> {
    let Some(startup) = startup::get() else { return Ok(()) };
    let result = Some(&*startup.settings.log_file).filter(|file| !file.is_empty()).map(|file| append(file, line));
    if let (None | Some(Err(_)), Some(stderr)) = (result, startup.stderr) {
        stderr.write(line);
    }
    result.unwrap_or(Ok(()))
}

#[inline(never)]
fn append(mut pattern: &[u8], line: &[u8]) -> Result<(), Errno> {
    let mut path = Text::<528>::new();
    loop {
        let added;
        (added, pattern) = match pattern {
            [] => return output::append(path.as_c_str(), line),
            [b'%', b'p', rest @ ..] => (write!(path, "{}", sched::pid()).ok(), rest),
            [byte, rest @ ..] => (path.push(&[*byte]), rest),
        };
        added.ok_or(Errno::ENAMETOOLONG)?;
    }
}

/// The right to print an event that has not been seen before.
pub struct First(&'static Startup, &'static Tally);

impl First {
    pub fn write(&self, event: &Event) {
        self.1.describe(event, clock::monotonic().as_secs());
        write(self.0, event);
    }
}

fn repeats(startup: &Startup) -> &'static Repeats {
    /// For a process that can map nothing more, which may be just what it has to report.
    static UNSHARED: Repeats = Repeats::new();
    let repeats = startup.repeats.get_or_init(|| memory::shared_repeats().unwrap_or(&UNSHARED));
    repeats.volunteer(sched::pid());
    repeats
}

pub fn before_fork(startup: &Startup) {
    if startup.settings.log.is_some() {
        repeats(startup);
    }
}

pub fn count(startup: &'static Startup, key: u64) -> Option<First> {
    match repeats(startup).sight(key) {
        Sighting::First(tally) => Some(First(startup, tally)),
        Sighting::Repeat(tally) => {
            if tally.is_due(clock::monotonic().as_secs()) {
                tally.report(&|event| write(startup, event));
            }
            None
        }
    }
}

pub fn report_repeats() {
    if let Some(startup) = startup::get()
        && let Some(repeats) = startup.repeats.get()
    {
        repeats.hand_in(sched::pid()).for_each(|tally| tally.report(&|event| write(startup, event)));
    }
}
