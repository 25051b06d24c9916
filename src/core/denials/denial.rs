//! Why a watched call failed.

use super::{Probed, Trials};
use crate::errno::Errno;
use crate::proc::process::{Capability, Rlimit};
use crate::proc::{Files, Process, cgroup, host};
use crate::text::Text;

/// A call whose failure programs tend to ignore, with the arguments that explain it.
#[derive(Clone, Copy, Debug)]
pub enum Watched {
    /// Of the process with this pid.
    Memory(Probed, u32),
    MemoryPolicy(Probed),
    /// `None` is `mlockall`.
    Lock(Option<usize>),
    Scheduler {
        policy: i32,
        priority: i32,
    },
    Affinity,
}

causes! {
    #[derive(Clone, Debug)]
    pub enum Denial {
        Seccomp { capability: &'static str } => "seccomp",
            ("a seccomp filter denies the call"),
            ("Allow it in the profile (--security-opt seccomp=FILE, SystemCallFilter=), or try --cap-add {capability}.");
        YamaForbidsAll => "yama",
            ("Yama lets no process reach another's memory (kernel.yama.ptrace_scope is 3)"),
            ("Lower it in sysctl.conf and reboot.");
        Yama { scope: u64 } => "yama",
            ("Yama limits who may reach another process's memory (kernel.yama.ptrace_scope is {scope})"),
            ("Run sysctl -w kernel.yama.ptrace_scope=0, or add CAP_SYS_PTRACE.");
        UserNamespace => "user_namespace",
            ("the other process is in another user namespace"),
            ("Run both in one container (apptainer --sharens, or one instance).");
        OtherUser { uid: u64 } => "other_user",
            ("the other process belongs to uid {uid}"),
            ("Run both as one user, or add CAP_SYS_PTRACE.");
        NotInKernel => "not_in_kernel",
            ("this kernel, or the sandbox that stands for it, lacks the call"),
            ("Turn that feature of the program off.");
        MemoryNodes { nodes: Text<48> } => "memory_nodes",
            ("the policy is malformed, or names none of this process's memory nodes, {nodes}"),
            ("Give the program those nodes, or widen its cpuset (--cpuset-mems).");
        LockLimit { wanted: u64, locked: u64, limit: u64 } => "ulimit_l",
            ("{wanted} KiB wanted, and {locked} of {limit} KiB are locked (ulimit -l)"),
            ("Raise it (--ulimit memlock, LimitMEMLOCK=) or add CAP_IPC_LOCK.");
        Priority { wanted: i32, limit: u64 } => "ulimit_r",
            ("real-time priority {wanted} is above the limit of {limit} (ulimit -r)"),
            ("Raise it (--ulimit rtprio, LimitRTPRIO=) or add CAP_SYS_NICE.");
        RealtimeShare => "rt_runtime",
            ("this cgroup has no real-time CPU time (cpu.rt_runtime_us is 0)"),
            ("Give it some (docker --cpu-rt-runtime).");
        PriorityRange { policy: i32, priority: i32 } => "bad_priority",
            ("scheduling policy {policy} has no priority {priority}"),
            ("Use 1 to 99 with SCHED_FIFO and SCHED_RR, and 0 with the others.");
        Unknown { likely: &'static str } => "unknown_denial",
            ("cause unknown; likely {likely}"),
            ("Look for a denial in the kernel's audit log.");
    }
}

const SECURITY: &str = "a seccomp filter, a security module (SELinux, AppArmor) or another user's process";

impl Watched {
    /// Whether a limit or a policy may be behind the error. A bad pointer or a process that has ended is not news.
    pub fn is_news(self, error: Errno) -> bool {
        match error {
            Errno::EPERM | Errno::EACCES | Errno::ENOSYS => true,
            Errno::ENOMEM | Errno::EAGAIN => matches!(self, Self::Lock(_)),
            Errno::EINVAL => matches!(self, Self::MemoryPolicy(_) | Self::Scheduler { .. }),
            _ => false,
        }
    }

    #[inline(never)]
    pub fn diagnose(self, process: &Process<impl Files>, probes: &impl Trials, error: Errno) -> Denial {
        let filtered = |call| process.has_seccomp_filter() && probes.is_filtered(call);
        match (self, error) {
            (Self::Memory(call, _), _) if filtered(call) => Denial::Seccomp { capability: "SYS_PTRACE" },
            (Self::MemoryPolicy(call), Errno::EPERM) if filtered(call) => Denial::Seccomp { capability: "SYS_NICE" },
            (Self::Affinity, _) if filtered(Probed::SchedSetaffinity) => Denial::Seccomp { capability: "SYS_NICE" },
            (_, Errno::ENOSYS) => Denial::NotInKernel,
            (Self::Memory(_, pid), _) => Denial::of_access(process, &Process::with_pid(process.files, pid)),
            (Self::MemoryPolicy(_), Errno::EINVAL) => Denial::MemoryNodes {
                nodes: process
                    .status::<512, _>("Mems_allowed_list", |list| Some(Text::tail_of(list)))
                    .unwrap_or_default(),
            },
            (Self::MemoryPolicy(_), _) => Denial::Unknown { likely: "MPOL_MF_MOVE_ALL without CAP_SYS_NICE" },
            (Self::Lock(bytes), _) => Denial::of_lock(process, bytes),
            (Self::Scheduler { policy, priority }, Errno::EINVAL) => Denial::PriorityRange { policy, priority },
            (Self::Scheduler { priority, .. }, _) => Denial::of_priority(process, probes, priority),
            (Self::Affinity, _) => Denial::Unknown { likely: SECURITY },
        }
    }
}

impl Denial {
    fn of_access<F: Files>(process: &Process<F>, target: &Process<F>) -> Self {
        let (uid, privileged) = (target.status_number("Uid"), process.can(Capability::SysPtrace));
        match (uid, host::yama_scope(process.files)) {
            (_, 3) => Self::YamaForbidsAll,
            // The kernel hides a process's namespaces from those who may not read its memory, but Yama does not.
            (Some(_), _) if process.in_user_namespace() && target.user_namespace() != process.user_namespace() => {
                Self::UserNamespace
            }
            (Some(uid), _) if !privileged && Some(uid) != process.status_number("Uid") => Self::OtherUser { uid },
            (_, scope @ 1..) if !privileged && target.user_namespace().is_some() => Self::Yama { scope },
            _ => Self::Unknown { likely: "a target that is not dumpable, or a security module (SELinux, AppArmor)" },
        }
    }

    fn of_lock(process: &Process<impl Files>, bytes: Option<usize>) -> Self {
        let locked = process.status_number("VmLck").unwrap_or(0);
        let wanted = bytes.map(|bytes| (bytes as u64).div_ceil(4096) * 4);
        let wanted = wanted.or_else(|| process.status_number("VmSize")).unwrap_or(0);
        match process.rlimit(Rlimit::LOCKED_MEMORY).filter(|_| !process.can(Capability::IpcLock)) {
            // An unaligned range takes one page more.
            Some(limit) if locked.saturating_add(wanted) + 4 > limit >> 10 => {
                Self::LockLimit { wanted, locked, limit: limit >> 10 }
            }
            _ => Self::Unknown { likely: "a range that is not mapped, too little free memory, or a seccomp filter" },
        }
    }

    pub fn of_priority(process: &Process<impl Files>, probes: &impl Trials, wanted: i32) -> Self {
        match process.rlimit(Rlimit::REALTIME_PRIORITY).filter(|_| !process.can(Capability::SysNice)) {
            _ if process.has_seccomp_filter() && probes.is_filtered(Probed::SchedSetscheduler) => {
                Self::Seccomp { capability: "SYS_NICE" }
            }
            Some(limit) if u64::try_from(wanted).is_ok_and(|wanted| wanted > limit) => Self::Priority { wanted, limit },
            _ if wanted > 0 && cgroup::lacks_realtime_share(process) => Self::RealtimeShare,
            _ => Self::Unknown { likely: SECURITY },
        }
    }
}
