//! Writes an event where it belongs.

use super::audience::{Audience, Urgency, topic};
use super::streams::{self, Stream};
use super::{Event, Kind, Level, Line, Logger, Origin, System, write_event};
use crate::errno::Errno;
use crate::kernel::Clock;
use crate::proc::launcher::NGINX;
use crate::proc::{FileId, Process};
use crate::text::{Text, file_name, is_among};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
struct Destination {
    /// The job's stderr, where the process's own is another, and how many ancestors may hold that open.
    job: Option<(Stream, usize)>,
    /// It takes the line where the job's can't.
    own: Option<FileId>,
}

/// Writes to a descriptor of an ancestor, given that process, its pid, the descriptor's number and its file.
type WriteTo<'a, K> = &'a dyn Fn(&Process<K>, u32, i32, FileId) -> bool;

impl<K: System> Logger<'_, K> {
    /// A line that the file won't take goes to stderr. False if it is one that a job gets once, and was not written here.
    #[inline(never)]
    pub(super) fn write_anywhere(&self, event: &Event, unless_said_before: bool) -> bool {
        if !self.settings.log_file.is_empty() {
            let Err(error) = self.with_line(event, &|line| self.append(line)) else { return true };
            if !self.state.common.log_file_has_failed.swap(true, Relaxed) {
                self.explain_file(error);
            }
        }
        self.write_to_stderr(event, unless_said_before)
    }

    fn write_to_stderr(&self, event: &Event, unless_said_before: bool) -> bool {
        let Some(destination) = self.destination(event, unless_said_before) else { return false };
        self.with_line(event, &|line| self.send(destination, line)).is_ok()
    }

    #[cold]
    #[inline(never)]
    fn explain_file(&self, error: Errno) {
        let cause = cause!("log_file", ("{error}"), ("Lines go to stderr until it can be written."));
        let what = format_args!("cannot write to TAMER_LOG_FILE={}", self.settings.log_file);
        self.write_to_stderr(&Event::new(Kind::BadSetting, what, cause), true);
    }

    /// The line is kept off the stack, unless the process can map nothing more.
    #[inline(never)]
    fn with_line(&self, event: &Event, send: &dyn Fn(&[u8]) -> Result<(), Errno>) -> Result<(), Errno> {
        #[inline(never)]
        fn on_stack(work: &dyn Fn(&mut MaybeUninit<Line>) -> Result<(), Errno>) -> Result<(), Errno> {
            work(&mut MaybeUninit::uninit())
        }
        let work = |line: &mut MaybeUninit<Line>| {
            let (pid, unix_millis) = (self.kernel.pid(), self.kernel.time(Clock::SinceEpoch).as_millis() as u64);
            let (line, program) = (line.write(Line::new()), self.state.program());
            write_event(&Origin { pid, program, unix_millis, json: self.settings.json }, event, line);
            send(line)
        };
        self.kernel.with_scratch(work).unwrap_or_else(|| on_stack(&work))
    }

    #[inline(never)]
    fn append(&self, line: &[u8]) -> Result<(), Errno> {
        let (mut path, mut pattern) = (Text::<528>::new(), &*self.settings.log_file);
        loop {
            let added;
            (added, pattern) = match pattern {
                [] => return self.kernel.append(path.as_c_str(), line),
                [b'%', b'p', rest @ ..] => (path.push_number(self.kernel.pid()), rest),
                [byte, rest @ ..] => (path.push(&[*byte]), rest),
            };
            added.ok_or(Errno::ENAMETOOLONG)?;
        }
    }

    #[inline(never)]
    fn destination(&self, event: &Event, unless_said_before: bool) -> Option<Destination> {
        let (now, urgency) = (self.kernel.stderr(), Urgency::of(event));
        let only = |own: Option<FileId>| own.map(|_| Destination { job: None, own });
        if self.settings.log_to_own_stderr || self.settings.log > Some(Level::Warn) {
            return only(self.own(now, urgency, true));
        }
        let null = self.null();
        (now.is_none() || now != null).then_some(())?;
        let (job, own) = (self.audience(), self.own(now, urgency, urgency == Urgency::Refusal));
        let destination = match job.stderr.filter(|&it| Some(it) != null.map(Stream::of)) {
            // Whoever redirected it has ended, or is in another pid namespace.
            Some(jobs) if now.map(Stream::of) == Some(jobs) && self.kernel.is_stderr_marked() => return only(own),
            Some(jobs) if now.map(Stream::of) == Some(jobs) => Destination { job: None, own: now },
            Some(jobs) if urgency > Urgency::Notice => Destination { job: Some((jobs, job.generations)), own },
            _ => return only(own),
        };
        (!unless_said_before || urgency >= Urgency::Failure || self.is_first_to_say(&job, event)).then_some(destination)
    }

    #[inline(always)]
    pub(super) fn audience(&self) -> Audience {
        let library = file_name(self.kernel.library_path().to_bytes());
        Audience::of(&Process::this(self.kernel), self.state.stderr.map(Stream::of), library)
    }

    #[inline(never)]
    fn null(&self) -> Option<FileId> {
        Some(self.kernel.stat(c"/dev/null")?.id)
    }

    /// Descriptor 2 may have been reused for data. A program that is refused a task is failing anyway, and nginx points
    /// it at its own error log.
    #[inline(never)]
    fn own(&self, now: Option<FileId>, urgency: Urgency, if_unchanged: bool) -> Option<FileId> {
        let is_wanted =
            urgency == Urgency::Refusal || (urgency == Urgency::Failure && is_among(NGINX, self.state.program()));
        let is_a_log = || is_wanted && streams::is_a_log(&Process::this(self.kernel), 2);
        now.filter(|_| if now == self.state.stderr { if_unchanged } else { is_a_log() })
    }

    #[inline(never)]
    fn is_first_to_say(&self, job: &Audience, event: &Event) -> bool {
        let leader = job.leader.map_or(Process::this(self.kernel), |pid| Process::with_pid(self.kernel, pid));
        !(job.is_scheduler_task && self.state.launch.local_rank > 0)
            && self.kernel.claim(leader.path("personality").as_c_str(), topic(event))
    }

    fn send(&self, Destination { job, own }: Destination, line: &[u8]) -> Result<(), Errno> {
        if !job.is_some_and(|(jobs, generations)| self.send_to_job(jobs, generations, line)) {
            own.inspect(|&own| _ = self.kernel.write_to_descriptor(2, own, line));
        }
        Ok(())
    }

    /// By a descriptor of this process, then by one of an ancestor's.
    #[inline(never)]
    fn send_to_job(&self, jobs: Stream, generations: usize, line: &[u8]) -> bool {
        let (kernel, process) = (self.kernel, Process::this(self.kernel));
        let by_ancestor = |write: WriteTo<K>| {
            process.ancestors().take(generations).any(|(ancestor, life)| {
                streams::descriptors_of(&ancestor, jobs).any(|(number, file)| write(&ancestor, life.pid, number, file))
            })
        };
        streams::descriptors_of(&process, jobs).any(|(number, file)| kernel.write_to_descriptor(number, file, line))
            || by_ancestor(&|ancestor, _, number, file| {
                streams::can_be_reopened(ancestor, number)
                    && kernel.write_to_path(ancestor.numbered("fd/", number).as_c_str(), file, line)
            })
            || (streams::journal(&process) == Some(jobs) && kernel.write_to_journal(line))
            // Some seccomp filters kill for these calls.
            || (!process.has_seccomp_filter() && by_ancestor(&|_, pid, number, file| kernel.write_to_copy(pid, number, file, line)))
    }
}
