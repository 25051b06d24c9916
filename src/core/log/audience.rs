//! Which stderr a log line may go to. A line must never become a job's data, as it would in `$(java -version 2>&1)`.

use super::streams::{Stream, Traces, descriptor};
use super::{Event, Kind};
use crate::proc::launcher::{SHELLS, mpi_command, starts_ranks};
use crate::proc::{Files, Life, Process};
use crate::text::{Text, file_name, hash, is_among, mix};

const GENERATIONS: usize = 64;
/// They start jobs and are no part of one, even where `/etc/ld.so.preload` has given them the library. So are each
/// scheduler's own programs.
const JOB_STARTERS: &str =
    "systemd init sshd* cron crond atd login containerd* conmon runc crun dockerd starter* tmux* screen";
/// What they start can't see its ancestors, or may not look at them.
pub const DETACHERS: &str = "setsid unshare nsenter bwrap chroot setpriv runuser";
const CALLS_THAT_MAKE_TASKS: &str = "pthread_create thrd_create fork vfork posix_spawn* system popen forkpty daemon";
/// A wait this long is logged before it ends.
pub const LONG_WAIT_MS: u32 = 5000;

pub fn starts_jobs(program: &[u8]) -> bool {
    is_among(JOB_STARTERS, program) || starts_ranks(program)
}

/// How hard a line tries to reach the person, from a process whose stderr was redirected inside the job.
/// A job gets each line below `Failure` once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It is dropped.
    Notice,
    /// A bad setting, or why a compiler waits, whose stderr ninja and cargo capture. This and the next go to the job's.
    Advice,
    Failure,
    /// Where that is out of reach, it goes to the process's own: the program is failing anyway.
    Refusal,
}

impl Urgency {
    pub fn of(event: &Event) -> Self {
        match event.kind {
            Kind::Failed if is_among(CALLS_THAT_MAKE_TASKS, event.call.as_bytes()) => Self::Refusal,
            Kind::Failed | Kind::Killed | Kind::Waiting => Self::Failure,
            Kind::Waited if event.cause.figures().waited_ms >= Some(LONG_WAIT_MS) => Self::Failure,
            Kind::BadSetting => Self::Advice,
            Kind::Held | Kind::Observed if event.cause.figures().memory_limit.is_some() => Self::Advice,
            _ => Self::Notice,
        }
    }
}

/// The same for two lines of a job that tell the person the same thing.
#[inline(never)]
pub fn topic(event: &Event) -> u64 {
    let mut topic = event.kind as u64;
    event.cause.explain(&mut |code, _, _| topic = mix(topic, hash(code.as_bytes())));
    if matches!(event.kind, Kind::BadSetting | Kind::Observed | Kind::Started) {
        let what = Text::<96>::of(event.what);
        topic = what.iter().filter(|byte| byte.is_ascii_alphabetic()).fold(topic, |all, &byte| mix(all, byte.into()));
    }
    topic
}

/// The job that a process is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Audience {
    /// That of the oldest ancestor with the library, as it began. `None` if it is closed, or hidden from this process.
    pub stderr: Option<Stream>,
    /// How many ancestors may hold that open.
    pub generations: usize,
    /// The process that lasts as long as the job; `None` is this one.
    pub leader: Option<u32>,
    /// Whether a scheduler's daemon started it, as one of several tasks that have no leader in common.
    pub is_scheduler_task: bool,
}

impl Audience {
    /// `own` is the stderr that `process` began with, and `library` the library's file name.
    #[inline(never)]
    pub fn of<F: Files>(process: &Process<F>, own: Option<Stream>, library: &[u8]) -> Self {
        let mut job = Self { stderr: own, generations: 0, leader: None, is_scheduler_task: false };
        // A launcher's own stderr, and the rank's that it forwards to that.
        let mut forwarding = None;
        let (mut is_captured, mut follows_leader) = (is_merged_into_a_pipe(process), true);
        let mut has_hidden_parent = is_itself_cut_off(process);
        for (generation, (ancestor, life)) in process.ancestors().take(GENERATIONS).enumerate() {
            has_hidden_parent = is_cut_off(&life);
            let is_launcher = mpi_command(&life.name).is_some();
            job.is_scheduler_task = !is_launcher && starts_ranks(&life.name);
            if job.is_scheduler_task || is_among(JOB_STARTERS, &life.name) {
                has_hidden_parent = false;
                break;
            }
            let (traces, shell) = (Traces::of(&ancestor, library), Shell::of(&ancestor));
            // A script that exports `LD_PRELOAD` has no library itself, and `$(command 2>&1)` in it looks like this.
            let is_in_job = traces.has_library || is_launcher || (is_captured && shell.is_some());
            if is_launcher {
                forwarding = Some((traces.stderr, forwarding.map_or(job.stderr, |(_, ranks)| ranks)));
            }
            if is_in_job {
                (job.stderr, job.generations) = (traces.stderr, generation + 1);
            }
            // Each command that a person types is a job.
            if shell == Some(Shell::Interactive) {
                break;
            }
            is_captured = is_in_job && is_merged_into_a_pipe(&ancestor);
            follows_leader = is_in_job || (follows_leader && shell.is_some());
            job.leader = if follows_leader { Some(life.pid) } else { job.leader };
        }
        if has_hidden_parent && is_captured {
            job.stderr = None;
        }
        if let Some((_, ranks)) = forwarding.filter(|&(launchers, _)| launchers == job.stderr) {
            job.stderr = ranks;
        }
        job
    }
}

/// The first process of a container leads a session. One that `unshare` or `nsenter` has started does not.
fn is_cut_off(life: &Life) -> bool {
    (life.parent, life.session) == (0, 0)
}

#[inline(never)]
fn is_itself_cut_off(process: &Process<impl Files>) -> bool {
    process.life().as_ref().is_some_and(is_cut_off)
}

#[inline(never)]
fn is_merged_into_a_pipe(process: &Process<impl Files>) -> bool {
    let pipe =
        |number| descriptor(process, number).filter(|it| it.mode & libc::S_IFMT == libc::S_IFIFO).map(|it| it.id);
    pipe(2).is_some_and(|stderr| Some(stderr) == pipe(1))
}

#[derive(Clone, Copy, PartialEq)]
enum Shell {
    Interactive,
    Script,
}

impl Shell {
    /// By its arguments: the kernel names a shell after its script.
    #[inline(never)]
    fn of(process: &Process<impl Files>) -> Option<Self> {
        let (mut is_shell, mut is_value) = (None, false);
        let has_operand = process.find_argument(|argument| {
            let name = file_name(argument.strip_prefix(b"-").unwrap_or(argument));
            let is_operand = is_shell.is_some() && !is_value && !argument.starts_with(b"-");
            is_value = is_among("--rcfile --init-file -o", argument);
            (!*is_shell.get_or_insert_with(|| is_among(SHELLS, name)) || is_operand).then_some(())
        });
        let reads_a_device = || descriptor(process, 0).is_some_and(|it| it.mode & libc::S_IFMT == libc::S_IFCHR);
        is_shell?.then(|| if has_operand.is_none() && reads_a_device() { Self::Interactive } else { Self::Script })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Task, Tree};

    const TERMINAL: u64 = 1;
    const FILE: u64 = 2;
    /// From here on they are pipes.
    const PIPE: u64 = 10;

    /// Each process, oldest first, is its command, whether it has the library, and its stdout and stderr.
    fn tree(processes: &[(&'static str, bool, u64, u64)]) -> Tree {
        processes.iter().zip(1..).fold(Tree::default(), |tree, (&(command, has_library, stdout, stderr), pid)| {
            let task = Task { pid, parent: pid - 1, name: command.split(' ').next().unwrap(), ..Task::default() };
            let is_last = pid as usize == processes.len();
            let folder = if is_last { "/proc/self".into() } else { format!("/proc/{pid}") };
            let maps = if has_library { "1-2 r-xp 0 8:1 5 /lib/libtamer.so\n" } else { "" };
            let tree = if is_last { tree.with_self(task) } else { tree.with_task(task) }
                .with(&format!("{folder}/cmdline"), &command.replace(' ', "\0"))
                .with(&format!("{folder}/maps"), maps);
            [TERMINAL, stdout, stderr].into_iter().zip(0..).fold(tree, |tree, (file, number)| {
                let mode = [0, libc::S_IFCHR, libc::S_IFREG].get(file as usize).copied().unwrap_or(libc::S_IFIFO);
                tree.with_stat(&format!("{folder}/fd/{number}"), (0, file), mode)
            })
        })
    }

    fn job_in(tree: &Tree) -> (u64, Option<u32>) {
        let own = descriptor(&Process::this(tree), 2).map(|it| Stream::of(it.id));
        let job = Audience::of(&Process::this(tree), own, b"libtamer.so");
        ((0..20).find(|&file| Some(Stream::of((0, file))) == job.stderr).unwrap(), job.leader)
    }

    fn job(processes: &[(&'static str, bool, u64, u64)]) -> (u64, Option<u32>) {
        job_in(&tree(processes))
    }

    #[test]
    fn the_oldest_ancestor_with_the_library_has_the_jobs_stderr() {
        let (make, gap) = (("make", true, FILE, FILE), ("wrapper", false, PIPE, PIPE));
        assert_eq!(job(&[("python", false, 1, 1), make, gap, ("cc", true, 11, 11)]), (FILE, Some(2)));
        assert_eq!(job(&[("python", false, 1, 1), ("cc", true, PIPE, PIPE)]), (PIPE, None));
    }

    #[test]
    fn a_marker_outranks_the_stderr_that_an_ancestor_has_now() {
        let marker = Stream::of((0, TERMINAL)).marker();
        let maps = format!("1-2 r-xp 0 8:1 5 /lib/libtamer.so\n3-4 ---p {marker:x} 0:5 4 /dev/zero\n");
        let tree = tree(&[("pytest", true, FILE, FILE), ("app", true, FILE, FILE)]).with("/proc/1/maps", &maps);
        assert_eq!(job_in(&tree), (TERMINAL, Some(1)));
    }

    #[test]
    fn a_static_ancestor_counts_by_its_environment() {
        let tree = tree(&[("go test", false, 1, 1), ("app", true, PIPE, 11)]);
        assert_eq!(job_in(&tree.with("/proc/1/environ", "A=1\0LD_PRELOAD=a.so:/l/libtamer.so\0")).0, TERMINAL);
    }

    #[test]
    fn a_shell_without_the_library_counts_where_it_captures_both_streams() {
        let (script, subshell) = (("sh job", false, FILE, FILE), ("sh job", false, PIPE, PIPE));
        assert_eq!(job(&[script, subshell, ("app", true, PIPE, PIPE)]), (FILE, Some(1)));
        assert_eq!(job(&[script, ("app", true, PIPE, 11)]), (11, Some(1)));
    }

    #[test]
    fn a_job_ends_below_a_service_manager_and_at_an_interactive_shell() {
        assert_eq!(job(&[("systemd", true, FILE, FILE), ("app", true, PIPE, PIPE)]), (PIPE, None));
        let (editor, shell) = (("code", true, FILE, FILE), ("bash --init-file x", true, TERMINAL, TERMINAL));
        assert_eq!(job(&[editor, shell, ("make", true, 1, 1), ("cc", true, 1, 1)]), (TERMINAL, Some(3)));
    }

    #[test]
    fn a_launcher_forwards_its_ranks_stderr_unless_its_own_is_captured() {
        let (proxy, rank) = (("hydra_pmi_proxy", false, 11, 12), ("app", true, 13, 14));
        let script = ("sh job", true, FILE, FILE);
        assert_eq!(job(&[script, ("mpiexec", false, FILE, FILE), proxy, rank]), (14, Some(1)));
        assert_eq!(job(&[script, ("mpiexec", false, PIPE, PIPE), proxy, rank]), (FILE, Some(1)));
    }
}
