//! What was done to one process, and so how to undo it.

use crate::tasks::{Mask, Task};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeSet;

#[derive(Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub process: Task,
    /// The process that `--pid` named.
    pub root: Task,
    /// When, on the clock of `Task::started`.
    pub since: u64,
    /// The one with the most threads comes first.
    changes: Vec<Change>,
}

/// Threads that had the same mask, and were given the same. The two are equal for a pin that was kept.
#[derive(Clone, Serialize, Deserialize)]
struct Change {
    from: Mask,
    to: Mask,
    threads: BTreeSet<Task>,
}

impl Confinement {
    pub fn new(process: Task, root: Task, since: u64, threads: impl Iterator<Item = (Task, Mask, Mask)>) -> Self {
        let mut changes: Vec<Change> = Vec::new();
        for (thread, from, to) in threads {
            match changes.iter_mut().find(|change| change.from == from && change.to == to) {
                Some(change) => change.threads.extend([thread]),
                None => changes.push(Change { from, to, threads: [thread].into() }),
            }
        }
        changes.sort_by_key(|change| Reverse(change.threads.len()));
        Self { process, root, since, changes }
    }

    /// Children that were forked under an `earlier` confinement still have its masks.
    pub fn after(mut self, earlier: &Self) -> Self {
        self.since = earlier.since;
        self.changes.extend(earlier.narrowings().map(|change| Change { threads: BTreeSet::new(), ..change.clone() }));
        self
    }

    /// The mask that a thread would have, had it never been confined. One that was born since has inherited a narrowed
    /// mask. Any other mask is the thread's own choice, and stands.
    pub fn origin<'a>(&'a self, thread: Option<Task>, mask: &'a Mask) -> &'a Mask {
        let own = thread.and_then(|thread| self.changes.iter().find(|change| change.threads.contains(&thread)));
        let change = own.or_else(|| self.narrowings().find(|change| change.to == *mask));
        change.filter(|change| change.to == *mask).map_or(mask, |change| &change.from)
    }

    /// The CPUs that most of the process was moved to.
    pub fn cpus(&self) -> Option<&Mask> {
        self.narrowings().next().map(|change| &change.to)
    }

    fn narrowings(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.from != change.to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(id: u32) -> Task {
        Task { id, started: 5 }
    }

    fn confinement(threads: &[(u32, u8, u8)]) -> Confinement {
        Confinement::new(task(1), task(1), 9, threads.iter().map(|&(id, from, to)| (task(id), vec![from], vec![to])))
    }

    #[test]
    fn each_thread_has_its_own_origin() {
        let confinement =
            confinement(&[(4, 0b0011, 0b0010), (1, 0b1111, 0b0010), (2, 0b1111, 0b0010), (3, 0b0010, 0b0010)]);
        for (what, thread, mask, origin) in [
            ("narrowed", task(1), 0b0010, 0b1111),
            ("pinned to the chosen CPU", task(3), 0b0010, 0b0010),
            ("narrowed within its pin", task(4), 0b0010, 0b0011),
            ("pinned itself since", task(2), 0b1000, 0b1000),
            ("born since", task(7), 0b0010, 0b1111),
            ("born since, with a used id", Task { id: 3, started: 12 }, 0b0010, 0b1111),
            ("born since, and pinned", task(7), 0b0100, 0b0100),
        ] {
            assert_eq!(confinement.origin(Some(thread), &vec![mask]), &[origin], "{what}");
        }
    }

    #[test]
    fn a_second_confinement_remembers_the_first() {
        let confinement = confinement(&[(1, 0b1111, 0b1100)]).after(&confinement(&[(1, 0b1111, 0b0001)]));
        assert_eq!(confinement.origin(Some(task(1)), &vec![0b1100]), &[0b1111]);
        assert_eq!(confinement.origin(Some(task(8)), &vec![0b0001]), &[0b1111]);
        assert_eq!(confinement.cpus().unwrap(), &[0b1100]);
    }
}
