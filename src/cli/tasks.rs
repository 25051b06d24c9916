//! Running processes and threads, from `/proc`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{fmt, fs};
use tamer_core::limits::Process;
use tamer_sys::{Linux, sched};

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

    pub fn process(self) -> Process<'static, Linux> {
        Process::with_pid(&Linux, self.id)
    }

    /// A process whose first thread has ended shows as a zombie while the others run on.
    pub fn is_alive(self) -> bool {
        let life = self.process().life().filter(|life| life.started == self.started);
        life.is_some_and(|life| !life.is_zombie || self.thread_ids().len() > 1)
    }

    pub fn name(self) -> String {
        self.process().life().map(|life| life.name.to_string()).unwrap_or_default()
    }

    pub fn parent(self) -> Option<Self> {
        Self::with_id(self.process().life()?.parent)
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

/// Every process but this one.
pub fn other_pids() -> impl Iterator<Item = u32> {
    ids_in("/proc").into_iter().filter(|&pid| pid != std::process::id())
}

fn ids_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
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
