//! Which process, or tree of them, spends a cgroup's CPU time.

use crate::cgroups::Cgroup;
use crate::tasks::{self, Stat, Task};
use serde::Serialize;
use std::collections::BTreeMap;
use std::iter::successors;
use tamer_core::cpus::Cpus;

/// Whoever has this many fifths of the time has most of it.
const MOST: u64 = 4;

#[derive(Clone, Serialize)]
pub struct Culprit {
    pub pid: u32,
    pub name: String,
    /// Whether its descendants spend a good part of the time.
    pub tree: bool,
    /// How many processes of the cgroup ran during the sample.
    pub running: usize,
    /// The CPUs in the widest mask among the threads that spend it.
    pub cpus: usize,
}

/// Each process's parent, and its ticks of CPU time.
#[derive(Default)]
pub struct Usage(BTreeMap<u32, (u32, u64)>);

impl Usage {
    pub fn of(cgroup: &Cgroup) -> Self {
        let read = |pid| Stat::of(pid).map(|stat| (pid, (stat.parent, stat.ticks)));
        Self(cgroup.pids().into_iter().filter(|&pid| pid != std::process::id()).filter_map(read).collect())
    }

    /// By the time spent since `before`, or if there was none, since each process began. `asked` is preferred.
    pub fn culprit(&self, before: &Self, asked: Option<u32>) -> Option<Culprit> {
        let spent = self.spent_since(before);
        let (running, spent) = (spent.len(), if spent.is_empty() { self.spent_since(&Self::default()) } else { spent });
        let (pid, tree) = self.blame(&spent, asked)?;
        let spenders = spent.keys().filter(|&&it| it == pid || (tree && self.lineage(it).any(|above| above == pid)));
        let threads = spenders.chain([&pid]).filter_map(|&pid| Task::with_id(pid)).flat_map(Task::thread_ids);
        let cpus = threads.filter_map(tasks::mask_of).map(|mask| mask.count()).max()?;
        Some(Culprit { pid, name: Task::with_id(pid)?.name(), tree, running, cpus })
    }

    fn spent_since(&self, before: &Self) -> BTreeMap<u32, u64> {
        let spent = |(&pid, &(_, ticks)): (&u32, &(u32, u64))| {
            (pid, ticks.saturating_sub(before.0.get(&pid).map_or(0, |it| it.1)))
        };
        self.0.iter().map(spent).filter(|&(_, ticks)| ticks > 0).collect()
    }

    /// The process and its ancestors within the cgroup.
    fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        successors(Some(pid), |pid| Some(self.0.get(pid)?.0).filter(|parent| self.0.contains_key(parent)))
            .take(self.0.len())
    }

    /// The smallest tree that has most of the time, or else the one with the largest part, and whether it takes more
    /// than its root.
    fn blame(&self, spent: &BTreeMap<u32, u64>, asked: Option<u32>) -> Option<(u32, bool)> {
        let mut trees = BTreeMap::<u32, u64>::new();
        for (&pid, ticks) in spent {
            self.lineage(pid).for_each(|above| *trees.entry(above).or_default() += ticks);
        }
        let (total, ticks) =
            (spent.values().sum::<u64>(), |of: &BTreeMap<_, u64>, pid| of.get(&pid).copied().unwrap_or(0));
        let has_most = |&pid: &u32| ticks(&trees, pid) * 5 >= total * MOST;
        let deepest = || trees.keys().copied().filter(has_most).max_by_key(|&pid| self.lineage(pid).count());
        let largest = || trees.keys().copied().max_by_key(|&pid| (trees[&pid], self.lineage(pid).count()));
        let pid = asked.filter(has_most).or_else(deepest).or_else(largest)?;
        Some((pid, ticks(spent, pid) * 20 < ticks(&trees, pid) * 19))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_tree_with_most_of_the_time_is_blamed() {
        // An entry script (1) runs a server (2) with two workers; 9 is a stranger.
        let usage = Usage([(1, 0), (2, 1), (3, 2), (4, 2), (9, 0)].map(|(pid, parent)| (pid, (parent, 0))).into());
        for (spent, asked, blamed) in [
            (&[(3, 50), (4, 50), (9, 2)][..], None, Some((2, true))),
            (&[(3, 99), (4, 1)], None, Some((3, false))),
            (&[(3, 99)], Some(1), Some((1, true))),
            (&[(2, 5), (9, 95)], Some(2), Some((9, false))),
            (&[(3, 60), (9, 40)], None, Some((3, false))),
            (&[], Some(2), Some((2, false))),
            (&[], None, None),
        ] {
            assert_eq!(usage.blame(&spent.iter().copied().collect(), asked), blamed, "{spent:?}");
        }
    }
}
