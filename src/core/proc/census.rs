//! The limits on tasks, and who uses them up.

use super::cgroup::{self, Group};
use super::process::Rlimit;
use super::{Files, Found, Process, host};
use core::fmt;

/// Once pids have wrapped, the kernel hands out none below this.
const RESERVED_PIDS: u64 = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Cgroup(Group),
    User(u32),
    ThreadsMax,
    PidMax,
}

#[derive(Clone, Debug)]
pub struct TaskLimit {
    pub max: u64,
    pub used: u64,
    pub scope: Scope,
}

impl TaskLimit {
    /// The `pids.max` with the least room.
    #[inline(never)]
    pub fn of_cgroup(process: &Process<impl Files>) -> Found<Self> {
        let mut fullest: Option<Self> = None;
        let fault = cgroup::for_each_pids_limit(process, &mut |max, used, group| {
            if fullest.as_ref().is_none_or(|old| max.saturating_sub(used) < old.room()) {
                fullest = Some(Self { max, used, scope: Scope::Cgroup(group) });
            }
        });
        Found { limit: fullest, fault }
    }

    /// `ulimit -u`. Counting a user's tasks takes a scan of `/proc`, so this is `None` where the limit would be
    /// `ample` even if all the host's tasks were theirs.
    #[inline(never)]
    pub fn of_user(process: &Process<impl Files>, ample: impl Fn(&Self) -> bool) -> Option<Self> {
        let max = process.rlimit(Rlimit::PROCESSES)?;
        if host::tasks(process.files).is_some_and(|used| ample(&Self { max, used, scope: Scope::ThreadsMax })) {
            return None;
        }
        let uid = process.limited_user()?;
        let namespace = process.user_namespace().filter(|_| process.in_user_namespace());
        let (mut everywhere, mut inside) = (0u64, 0u64);
        Process::for_each(process.files, &mut |_, other| {
            if let Some((_, threads)) = other.owner_and_threads().filter(|&(owner, _)| owner == uid) {
                everywhere = everywhere.saturating_add(threads);
                if namespace.is_some() && other.user_namespace() == namespace {
                    inside = inside.saturating_add(threads);
                }
            }
        });
        // Since Linux 5.14 a user namespace has its own count. The count outside is held to the limit that the namespace
        // was made under: that can't be read, and is most often the same. With no mapping, all users look like this one.
        let inside_counts = namespace.is_some() && (inside >= max || process.uid_outside(uid).is_none());
        Some(Self { max, used: if inside_counts { inside } else { everywhere }, scope: Scope::User(uid) })
    }

    /// The tighter of `kernel.threads-max` and `kernel.pid_max`.
    #[inline(never)]
    pub fn of_host(files: &impl Files) -> Option<Self> {
        let used = host::tasks(files)?;
        let (threads, pids) =
            (files.number(c"/proc/sys/kernel/threads-max")?, files.number(c"/proc/sys/kernel/pid_max")?);
        let (max, scope) = if threads <= pids.saturating_sub(RESERVED_PIDS) || used >= threads {
            (threads, Scope::ThreadsMax)
        } else {
            (pids, Scope::PidMax)
        };
        Some(Self { max, used, scope })
    }

    pub fn room(&self) -> u64 {
        let reserved = if matches!(self.scope, Scope::PidMax) { RESERVED_PIDS } else { 0 };
        self.max.saturating_sub(reserved).saturating_sub(self.used)
    }

    pub fn applies_to(&self, process: &Process<impl Files>) -> bool {
        match &self.scope {
            Scope::Cgroup(group) => group.holds(process, "pids"),
            Scope::User(uid) => process.owner_and_threads().is_some_and(|(owner, _)| owner == *uid),
            Scope::ThreadsMax | Scope::PidMax => true,
        }
    }

    #[inline(never)]
    pub fn zombies(&self, process: &Process<impl Files>) -> u64 {
        let mut zombies = 0;
        Process::for_each(process.files, &mut |_, other| {
            // Version 1 lists every zombie in the top cgroup, so go by its parent.
            if let Some(parent) = other.life().filter(|it| it.is_zombie).map(|it| it.parent)
                && self.applies_to(&Process::with_pid(process.files, parent))
            {
                zombies += 1;
            }
        });
        zombies
    }
}

impl Scope {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Cgroup(_) => "pids_max",
            Self::User(_) => "ulimit_u",
            Self::ThreadsMax => "threads_max",
            Self::PidMax => "pid_max",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cgroup(group) => f.write_str("pids.max of ").and_then(|()| fmt::Display::fmt(group, f)),
            Self::User(uid) => {
                f.write_str("ulimit -u of uid ").and_then(|()| f.write_str(itoa::Buffer::new().format(*uid)))
            }
            Self::ThreadsMax => f.write_str("kernel.threads-max"),
            Self::PidMax => write!(f, "kernel.pid_max, of which {RESERVED_PIDS} are set aside"),
        }
    }
}

impl fmt::Display for TaskLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // One `write!` inside another takes more of a hook's stack.
        write!(f, "{} of {} tasks in use (", self.used, self.max)?;
        self.scope.fmt(f).and_then(|()| f.write_str(")"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Task, Tree};

    #[test]
    fn a_user_namespace_counts_alone_when_it_is_full_or_has_no_mapping() {
        for (map, own_threads, used) in
            [("0 0 4294967295", 20, 25), ("1000 1000 1", 3, 8), ("1000 1000 1", 20, 20), ("", 3, 3)]
        {
            let tree = Tree::default()
                .with("/proc/self/limits", "Max processes 20 20 processes")
                .with("/proc/self/status", "Uid:\t1000")
                .with("/proc/self/uid_map", map)
                .with_self(Task { pid: 5, uid: 1000, threads: own_threads, namespace: 2, ..Task::default() })
                .with_task(Task { pid: 6, uid: 1000, threads: 5, namespace: 1, ..Task::default() });
            assert_eq!(TaskLimit::of_user(&Process::this(&tree), |_| false).unwrap().used, used, "{map:?}");
        }
    }
}
