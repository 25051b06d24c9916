//! Why the kernel refused a new thread or process, and whether waiting can help.

use super::{Demands, Probes};
use crate::denials::Probed;
use crate::denials::denial::Denial;
use crate::errno::Errno;
use crate::log::{Explainer, Figures};
use crate::proc::census::{Scope, TaskLimit};
use crate::proc::container::RaiseIt;
use crate::proc::process::Rlimit;
use crate::proc::{Files, Process, cgroup};

/// The guard page and the thread's first allocations, which come on top of its stack.
const STACK_EXTRAS: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What the call reports.
    pub error: Errno,
    /// What it left in `errno`. glibc reports a stack that it could not map as `EAGAIN`, and leaves `ENOMEM` here.
    pub underlying: Errno,
}

/// What is being made.
#[derive(Clone, Copy)]
pub enum Creation<'a> {
    /// With what its attribute asks for.
    Thread(&'a dyn Fn() -> Demands),
    /// `fork`, and what libc builds on it. libc never uses `clone3` for this or the next.
    Fork,
    Vfork,
    Spawn,
    /// `system`, which returns only once its command has ended.
    Command,
}

causes! {
    /// A fix that has `or_fewer` is one for which a lower CPU count may do instead.
    #[derive(Clone, Debug)]
    pub enum Refusal {
        /// With `room` above 0, tasks have ended since the refusal, or the true limit is hidden.
        Tasks { limit: TaskLimit, or_fewer: &'static str } => limit.scope.code(),
            ("{limit}{}", if limit.room() > 0 { " just after the refusal" } else { "" }),
            ("{}{or_fewer}.", RaiseIt(&limit.scope));
        Zombies { limit: TaskLimit, zombies: u64 } => "zombies",
            ("{limit}, {zombies} of them zombies"),
            ("Their parent must wait() for them: restart it, or if it is a container's first process, use --init. \
              {} to gain time.", RaiseIt(&limit.scope));
        /// The process has children to reap, and can't while it waits.
        OwnZombies { limit: TaskLimit } => "zombies",
            ("{limit}, some by zombies that this program has yet to reap, so it was not held up"),
            ("{} or have it run fewer jobs at once (make -j).", RaiseIt(&limit.scope));
        OwnZombiesAndNoLimit => "zombies",
            ("no visible task limit is full, and this program has zombies to reap, so it was not held up"),
            ("Have it run fewer jobs at once (make -j), or run tamer doctor --pid on the host.");
        Reserve { limit: TaskLimit, reserve: u32 } => "reserve",
            ("{limit}, and TAMER_RESERVE keeps {reserve} free"),
            ("{} or set TAMER_RESERVE lower.", RaiseIt(&limit.scope));
        NoLimitVisible { or_fewer: &'static str } => "unknown",
            ("cause unknown, since no visible task limit is full; likely a pids.max hidden above this cgroup \
              namespace (a Kubernetes pod's), or ulimit -u counting tasks outside this container"),
            ("Run tamer doctor --pid on the host, then raise that limit (podPidsLimit){or_fewer}.");
        Deadline => "sched_deadline",
            ("a SCHED_DEADLINE thread may not create tasks"),
            ("Add the reset-on-fork flag (chrt --reset-on-fork).");
        LockedStack { stack: u64, locked: u64, limit: u64 } => "mlockall",
            ("after mlockall, a {stack} KiB stack must be locked, and {locked} of {limit} KiB are (ulimit -l)"),
            ("Raise ulimit -l (--ulimit memlock) or lower ulimit -s.");
        AddressSpace { stack: u64, used: u64, limit: u64, flag: char } => "address_space",
            ("no room for a {stack} KiB stack, with {used} of {limit} KiB in use (ulimit -{flag})"),
            ("Lower the stack size (ulimit -s) or raise ulimit -{flag}.");
        Mappings { used: u64, max: u64, or_fewer: &'static str } => "max_map_count",
            ("{used} of {max} memory mappings in use (vm.max_map_count)"),
            ("Raise it (sysctl -w vm.max_map_count=N){or_fewer}.");
        Memory => "unknown_memory",
            ("out of memory, cause unknown; likely a huge stack size, vm.overcommit_memory=2 or a memory limit"),
            ("Lower ulimit -s, or give the job more memory.");
        Clone3 => "seccomp_clone3",
            ("an old seccomp profile denies clone3, and libc falls back to clone only on ENOSYS"),
            ("Upgrade the container runtime (Docker 20.10.10 or later), or have the profile answer clone3 with ENOSYS.");
        Forbidden => "unknown_denial",
            ("cause unknown; likely a seccomp filter or a security module (SELinux, AppArmor)"),
            ("Look for the denial in the kernel's audit log.");
        BadAttribute => "bad_attribute",
            ("cause unknown; likely a thread attribute with too small a stack, or a priority that its policy lacks"),
            ("Check the program's stack size and priority settings.");
        Realtime { denial: Denial } => |to: Explainer| crate::log::Cause::explain(denial, &mut |code, why, fix| {
            to(code, format_args!("the thread attribute asks for real-time scheduling: {why}"), fix)
        });
    }

    fn figures(&self) -> Figures {
        match self {
            Self::Tasks { limit, .. }
            | Self::Zombies { limit, .. }
            | Self::OwnZombies { limit }
            | Self::Reserve { limit, .. } => Figures::of_limit(limit.used, limit.max),
            Self::Mappings { used, max, .. } => Figures::of_limit(*used, *max),
            _ => Figures::default(),
        }
    }
}

impl Refusal {
    const NO_LIMIT_VISIBLE: Self = Self::NoLimitVisible { or_fewer: "" };

    /// For a task limit that is full, or nearly.
    pub fn under(zombies: u64, limit: TaskLimit) -> Self {
        if zombies * 4 >= limit.used.max(1) {
            Self::Zombies { limit, zombies }
        } else {
            Self::Tasks { limit, or_fewer: "" }
        }
    }

    #[inline(never)]
    pub fn diagnose(process: &Process<impl Files>, probes: &impl Probes, failure: Failure, task: Creation) -> Self {
        let demands = if let Creation::Thread(demands) = task { demands() } else { Demands::default() };
        let is_fork = matches!(task, Creation::Fork | Creation::Vfork);
        match (failure.error, demands.realtime_priority) {
            (Errno::EPERM | Errno::ENOSYS, _) if !is_fork && is_clone3_denied(process, probes) => Self::Clone3,
            (Errno::EPERM, Some(priority)) => Self::Realtime { denial: Denial::of_priority(process, probes, priority) },
            (Errno::EPERM | Errno::ENOSYS, _) => Self::Forbidden,
            (Errno::EAGAIN | Errno::ENOMEM, _) => {
                let stack = demands.stack as u64;
                if stack > 0 && probes.try_map(demands.stack) == Err(Errno::EAGAIN) {
                    let (locked, limit) =
                        (process.status_number("VmLck"), process.rlimit(Rlimit::LOCKED_MEMORY).unwrap_or(0));
                    Self::LockedStack { stack: stack >> 10, locked: locked.unwrap_or(0), limit: limit >> 10 }
                } else if failure.error == Errno::ENOMEM || failure.underlying == Errno::ENOMEM {
                    Self::of_memory(process, stack)
                } else if probes.children_inherit_deadline() {
                    Self::Deadline
                } else {
                    Self::of_tasks(process, probes)
                }
            }
            _ => Self::BadAttribute,
        }
    }

    #[inline(never)]
    fn of_memory(process: &Process<impl Files>, stack: u64) -> Self {
        for (rlimit, usage, flag) in [(Rlimit::ADDRESS_SPACE, "VmSize", 'v'), (Rlimit::DATA, "VmData", 'd')] {
            if let (Some(limit), Some(used)) = (process.rlimit(rlimit), process.status_number(usage))
                && used.saturating_mul(1024).saturating_add(stack).saturating_add(STACK_EXTRAS) > limit
            {
                return Self::AddressSpace { stack: stack >> 10, used, limit: limit >> 10, flag };
            }
        }
        match (process.count_mappings(), process.files.number(c"/proc/sys/vm/max_map_count")) {
            // A stack is two mappings, and `[vsyscall]` is listed but not counted.
            (Some(used), Some(max)) if used + 2 >= max => Self::Mappings { used: used.min(max), max, or_fewer: "" },
            _ => Self::Memory,
        }
    }

    fn of_tasks(process: &Process<impl Files>, probes: &impl Probes) -> Self {
        let mut nearest = None;
        Self::consider_cgroup(process, &mut nearest);
        Self::consider_others(process, &mut nearest);
        // Short-lived tasks can all have ended by now.
        let is_suspect = |limit: &TaskLimit| {
            is_nearly_full(limit)
                || matches!(&limit.scope, Scope::Cgroup(group) if cgroup::has_been_full(process, group, limit.max))
        };
        match nearest.filter(is_suspect) {
            Some(limit) if must_reap(process, probes) => Self::OwnZombies { limit },
            None if must_reap(process, probes) => Self::OwnZombiesAndNoLimit,
            Some(limit) if probes.has_zombie_child() => Self::under(limit.zombies(process), limit),
            Some(limit) => Self::Tasks { limit, or_fewer: "" },
            None => Self::NO_LIMIT_VISIBLE,
        }
    }

    // These two stay apart so that their results never share a stack frame.
    #[inline(never)]
    fn consider_cgroup(process: &Process<impl Files>, nearest: &mut Option<TaskLimit>) {
        *nearest = TaskLimit::of_cgroup(process).limit;
    }

    #[inline(never)]
    fn consider_others(process: &Process<impl Files>, nearest: &mut Option<TaskLimit>) {
        let mut consider = |read: &dyn Fn() -> Option<TaskLimit>| {
            let room = nearest.as_ref().map_or(u64::MAX, TaskLimit::room);
            if let Some(limit) = (room > 0).then(read).flatten().filter(|it| it.room() < room && is_nearly_full(it)) {
                *nearest = Some(limit);
            }
        };
        consider(&|| TaskLimit::of_user(process, |limit| !is_nearly_full(limit)));
        consider(&|| TaskLimit::of_host(process.files));
    }

    /// `TAMER_RESERVE`: refuses a creation that would leave less free, counting those `under_way` in this process.
    #[inline(never)]
    pub fn for_reserve(process: &Process<impl Files>, reserve: u32, under_way: u32) -> Option<Self> {
        let limit = TaskLimit::of_cgroup(process).limit?;
        (limit.room() <= u64::from(reserve) + u64::from(under_way)).then_some(Self::Reserve { limit, reserve })
    }

    pub fn waiting_can_help(&self) -> bool {
        matches!(self, Self::Tasks { .. } | Self::Zombies { .. } | Self::Reserve { .. } | Self::NoLimitVisible { .. })
    }

    /// Whether another look, at the next refusal, may tell more: the count is read after the kernel has decided.
    pub fn is_doubtful(&self) -> bool {
        matches!(self, Self::NoLimitVisible { .. })
            || matches!(self, Self::Tasks { limit, .. } | Self::Zombies { limit, .. } if limit.room() > 0)
    }

    /// For a refusal that has outlasted the wait, over which the limits were read `looks` times.
    #[inline(never)]
    pub fn conclude(&mut self, process: &Process<impl Files>, looks: u32) {
        if let Self::Tasks { limit, .. } | Self::Zombies { limit, .. } = self {
            // A cgroup's count is exact, so one that had room every time is not the cause.
            let is_cleared = looks > 1 && limit.room() > 0 && matches!(limit.scope, Scope::Cgroup(_));
            *self =
                if is_cleared { Self::NO_LIMIT_VISIBLE } else { Self::under(limit.zombies(process), limit.clone()) };
        }
    }

    /// Advises a lower CPU count than the one that the program was `reported`, and gives that, if it may help: the
    /// program may have sized its pools by it. With fewer than 3, Java makes more threads and not fewer.
    pub fn advise_fewer_cpus(&mut self, reported: Option<usize>, is_jvm: bool) -> Option<u32> {
        let count = reported.filter(|&count| count > if is_jvm { 3 } else { 1 })?;
        let (Self::Tasks { or_fewer, .. } | Self::NoLimitVisible { or_fewer } | Self::Mappings { or_fewer, .. }) = self
        else {
            return None;
        };
        *or_fewer = " or set TAMER_CPUS lower";
        count.try_into().ok()
    }
}

pub fn is_clone3_denied(process: &Process<impl Files>, probes: &impl Probes) -> bool {
    probes.libc_uses_clone3() && process.has_seccomp_filter() && probes.is_filtered(Probed::Clone3)
}

fn is_nearly_full(limit: &TaskLimit) -> bool {
    limit.room() <= (limit.max / 4).max(2)
}

/// Whether the caller has children to reap, and no other thread that could. A shell or `make` reaps only once `fork`
/// has returned. A `SIGCHLD` handler that reaps will have run by the second look.
pub fn must_reap(process: &Process<impl Files>, probes: &impl Probes) -> bool {
    probes.has_zombie_child() && process.has_one_thread() && probes.has_zombie_child()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Answers, Task, Tree, code};

    const TASKS: Failure = Failure { error: Errno::EAGAIN, underlying: Errno::EAGAIN };
    const MEMORY: Failure = Failure { error: Errno::EAGAIN, underlying: Errno::ENOMEM };

    fn diagnose(tree: &Tree, kernel: Answers, failure: Failure) -> Refusal {
        Refusal::diagnose(
            &Process::this(tree),
            &kernel,
            failure,
            Creation::Thread(&|| Demands { stack: 8 << 20, realtime_priority: None }),
        )
    }

    fn verdict(tree: &Tree, kernel: Answers, failure: Failure) -> (&'static str, bool) {
        let refusal = diagnose(tree, kernel, failure);
        (code(&refusal), refusal.waiting_can_help())
    }

    fn docker(used: u64) -> Tree {
        Tree::layout("docker-v2").with("/sys/fs/cgroup/pids.current", &used.to_string())
    }

    fn host(tasks: u64, threads_max: u64, pid_max: u64) -> Tree {
        docker(7)
            .with("/proc/loadavg", &format!("0 0 0 1/{tasks} 9"))
            .with("/proc/sys/kernel/threads-max", &threads_max.to_string())
            .with("/proc/sys/kernel/pid_max", &pid_max.to_string())
    }

    #[test]
    fn the_full_limit_is_named_and_waited_for() {
        assert_eq!(verdict(&docker(512), Answers::default(), TASKS), ("pids_max", true));
        assert_eq!(verdict(&host(900, 900, 32768), Answers::default(), TASKS), ("threads_max", true));
        assert_eq!(verdict(&host(32500, 90000, 32768), Answers::default(), TASKS), ("pid_max", true));
        assert_eq!(verdict(&host(200, 90000, 32768), Answers::default(), TASKS), ("unknown", true));
    }

    #[test]
    fn a_cgroup_that_has_drained_is_known_by_its_peak() {
        let with_peak = |peak| verdict(&docker(1).with("/sys/fs/cgroup/pids.peak", peak), Answers::default(), TASKS).0;
        assert_eq!(["512", "20"].map(with_peak), ["pids_max", "unknown"]);
    }

    #[test]
    fn a_cgroup_that_keeps_its_room_is_not_blamed() {
        let tree = docker(500);
        let mut refusal = diagnose(&tree, Answers::default(), TASKS);
        assert!(refusal.is_doubtful());
        refusal.conclude(&Process::this(&tree), 3);
        assert_eq!(code(&refusal), "unknown");
    }

    #[test]
    fn what_waiting_cannot_cure_is_told_apart() {
        let tight = docker(512).with("/proc/self/limits", "Max address space  1048576000  unlimited  bytes");
        let mappings = docker(1).with("/proc/self/maps", &"x\n".repeat(99)).with("/proc/sys/vm/max_map_count", "100");
        assert_eq!(
            verdict(&tight.with("/proc/self/status", "VmSize: 1020000 kB"), Answers::default(), MEMORY),
            ("address_space", false)
        );
        assert_eq!(verdict(&mappings, Answers::default(), MEMORY), ("max_map_count", false));
        assert_eq!(verdict(&docker(1), Answers::default(), MEMORY), ("unknown_memory", false));
        assert_eq!(
            verdict(&docker(1), Answers { map: Some(Errno::EAGAIN), ..Answers::default() }, TASKS),
            ("mlockall", false)
        );
        assert_eq!(
            verdict(&docker(1), Answers { deadline: true, ..Answers::default() }, TASKS),
            ("sched_deadline", false)
        );
    }

    #[test]
    fn zombies_are_waited_for_only_if_another_thread_can_reap_them() {
        for (threads, waits) in [(1, false), (2, true)] {
            let me = Task { pid: 1, threads, ..Task::default() };
            let tree = docker(4).with("/sys/fs/cgroup/pids.max", "4").with_self(me);
            let tree = (2..5).fold(tree, |tree, pid| tree.with_task(Task { pid, parent: 1, zombie: true, ..me }));
            assert_eq!(verdict(&tree, Answers { zombie: true, ..Answers::default() }, TASKS), ("zombies", waits));
        }
    }

    #[test]
    fn a_forbidden_fork_is_not_put_down_to_clone3() {
        let (tree, kernel) =
            (docker(1).with("/proc/self/status", "Seccomp: 2"), Answers { filtered: true, ..Answers::default() });
        let forbidden = Failure { error: Errno::EPERM, underlying: Errno::EPERM };
        let cause = |way| code(&Refusal::diagnose(&Process::this(&tree), &kernel, forbidden, way));
        assert_eq!([cause(Creation::Fork), cause(Creation::Spawn)], ["unknown_denial", "seccomp_clone3"]);
    }

    #[test]
    fn the_reserve_counts_creations_under_way() {
        let refused = |used, under_way| Refusal::for_reserve(&Process::this(&docker(used)), 10, under_way).is_some();
        assert_eq!([refused(501, 0), refused(502, 0), refused(501, 1)], [false, true, true]);
    }
}
