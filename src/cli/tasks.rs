//! Running processes and threads, from `/proc`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::{fmt, fs};
use tamer_core::proc::stat::StatLine;
use tamer_core::proc::{Files, Life, Process};
use tamer_sys::{Linux, sched};

/// `PF_EXITING`: the kernel has begun to take the thread apart.
const IS_EXITING: u64 = 4;

/// An affinity mask, at the kernel's own length.
pub type Mask = Vec<u8>;

/// A process or a thread. Its id may be used again, but not with the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Task {
    pub id: u32,
    /// In hundredths of a second since boot.
    pub started: u64,
}

impl Task {
    pub fn with_id(id: u32) -> Option<Self> {
        Some(Self { id, started: Process::with_pid(&Linux, id).life()?.started })
    }

    /// The live process that a user means by `id`, which may be a thread's.
    pub fn find(id: u32) -> Result<Self> {
        let own_id = fs::read_link("/proc/self").ok().and_then(|link| link.to_str()?.parse().ok());
        ensure!(own_id == Some(std::process::id()), "/proc is not mounted, or is another pid namespace's");
        let pid = Process::with_pid(&Linux, id).status_number("Tgid");
        let task = pid.and_then(|pid| Self::with_id(pid as u32));
        let task = task.with_context(|| format!("there is no process {id} in /proc"))?;
        ensure!(task.is_alive(), "process {task} has ended, and is a zombie");
        Ok(task)
    }

    fn life(self) -> Option<Life> {
        Process::with_pid(&Linux, self.id).life()
    }

    pub fn is_alive(self) -> bool {
        Self::with_id(self.id) == Some(self) && live_thread(self.id).is_some()
    }

    pub fn name(self) -> String {
        self.life().map(|life| life.name.to_string()).unwrap_or_default()
    }

    pub fn parent(self) -> Option<Self> {
        Self::with_id(self.life()?.parent)
    }

    pub fn thread_ids(self) -> Vec<u32> {
        ids_in(&format!("/proc/{}/task", self.id))
    }

    /// The process and its descendants, parents first. This command may be one of them, and is left out.
    pub fn with_descendants(self) -> Vec<Self> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for life in other_pids().filter_map(|pid| Process::with_pid(&Linux, pid).life()) {
            children.entry(life.parent).or_default().push(Self { id: life.pid, started: life.started });
        }
        let (mut family, mut next) = (vec![self], 0);
        while let Some(parent) = family.get(next) {
            family.extend(children.remove(&parent.id).unwrap_or_default());
            next += 1;
        }
        family
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.name())
    }
}

/// What the command needs of `/proc/ID/stat`.
pub struct Stat {
    /// Running, or waiting for a CPU.
    pub is_runnable: bool,
    is_exiting: bool,
    pub parent: u32,
    /// The CPU time of the whole process.
    pub ticks: u64,
}

impl Stat {
    pub fn of(id: u32) -> Option<Self> {
        Self::read(&format!("/proc/{id}/stat"))
    }

    /// Quicker, since the kernel sums nothing over the process. Its `ticks` are the thread's own.
    pub fn of_thread(pid: u32, thread: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/task/{thread}/stat"))
    }

    fn read(path: &str) -> Option<Self> {
        StatLine::read(Linux.open(&CString::new(path).ok()?).ok()?, |line| {
            Some(Self {
                is_runnable: line.state()? == b'R',
                is_exiting: line.field(9)? & IS_EXITING != 0,
                parent: line.field(4)? as u32,
                ticks: line.field(14)? + line.field(15)?,
            })
        })
    }
}

/// The oldest thread of a process that has not ended. Once the main thread has exited, `/proc/PID` shows no memory and
/// no environment, and on cgroup v1 the top cgroup; under a live thread's id it shows the truth.
pub fn live_thread(pid: u32) -> Option<u32> {
    let is_live = |&id: &u32| Stat::of_thread(pid, id).is_some_and(|stat| !stat.is_exiting);
    Some(pid).filter(is_live).or_else(|| ids_in(&format!("/proc/{pid}/task")).into_iter().find(is_live))
}

/// A process's files in `/proc`, by way of its [`live_thread`].
pub fn process(pid: u32) -> Process<'static, Linux> {
    Process::with_pid(&Linux, live_thread(pid).unwrap_or(pid))
}

/// One of those files.
pub fn read(process: &Process<Linux>, name: &str) -> Option<Vec<u8>> {
    fs::read(process.path(name).to_string()).ok()
}

/// Every process but this one.
pub fn other_pids() -> impl Iterator<Item = u32> {
    ids_in("/proc").into_iter().filter(|&pid| pid != std::process::id())
}

fn ids_in(folder: &str) -> Vec<u32> {
    let mut ids = Vec::new();
    Linux.for_each_number(&CString::new(folder).unwrap_or_default(), &mut |id| ids.push(id));
    ids
}

/// The threads that want a CPU at half of ten looks. Their CPU time would not show that where they get little.
pub fn busy_threads(processes: &[Task]) -> Vec<(Task, u32)> {
    const LOOKS: usize = 10;
    let mut looks = BTreeMap::<_, usize>::new();
    for _ in 0..LOOKS {
        for &process in processes {
            let is_runnable = |&thread: &u32| Stat::of_thread(process.id, thread).is_some_and(|it| it.is_runnable);
            process
                .thread_ids()
                .into_iter()
                .filter(is_runnable)
                .for_each(|thread| *looks.entry((process, thread)).or_default() += 1);
        }
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    looks.into_iter().filter(|&(_, seen)| seen * 2 >= LOOKS).map(|(thread, _)| thread).collect()
}

/// `None` if the thread has ended.
pub fn mask_of(thread: u32) -> Option<Mask> {
    sched::affinity(thread, &mut [0; _]).map(|mask| mask.to_vec())
}

pub fn union<'a>(masks: impl IntoIterator<Item = &'a Mask>) -> Mask {
    masks.into_iter().fold(Mask::new(), |mut all, mask| {
        all.resize(all.len().max(mask.len()), 0);
        all.iter_mut().zip(mask).for_each(|(all, byte)| *all |= byte);
        all
    })
}
