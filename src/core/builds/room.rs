//! The memory and the tasks that a build has left.

use crate::proc::census::TaskLimit;
use crate::proc::cgroup::Group;
use crate::proc::memory::Memory;
use crate::proc::{Files, Process, host};
use crate::text::{number, words};

/// No build reaches a task limit with this much room. Most hosts have one.
const AMPLE_TASKS: u64 = 8192;

/// A cgroup's, in bytes, if it is below the machine's memory.
#[inline(never)]
pub fn memory_limit(process: &Process<impl Files>) -> Option<(u64, Group)> {
    Memory::limit_of_cgroup(process)
        .filter(|(limit, _)| host::memory(process.files).is_none_or(|(all, _)| *limit < all))
}

/// The same, unless the machine has less left. Then it is the machine's memory.
#[inline(never)]
pub fn binding_memory(process: &Process<impl Files>) -> Option<(u64, Option<Group>)> {
    let binds = of_cgroup(process) <= of_machine(process.files, 0).or(Some(u64::MAX));
    match memory_limit(process).filter(|_| binds) {
        Some((limit, group)) => Some((limit, Some(group))),
        None => Some((host::memory(process.files)?.0, None)),
    }
}

/// In KiB.
#[inline(never)]
fn of_cgroup(process: &Process<impl Files>) -> Option<u64> {
    Memory::of_cgroup(process).limit.map(|memory| memory.free >> 10)
}

/// The one with the least room.
#[inline(never)]
pub fn task_limit(process: &Process<impl Files>) -> Option<TaskLimit> {
    let of_cgroup = TaskLimit::of_cgroup(process).limit.filter(|limit| limit.room() < AMPLE_TASKS);
    let room = of_cgroup.as_ref().map_or(AMPLE_TASKS, TaskLimit::room);
    TaskLimit::of_user(process, |limit| limit.room() >= room).filter(|limit| limit.room() < room).or(of_cgroup)
}

/// In KiB, while the compilers have `held`.
#[inline(never)]
pub fn free_memory(process: &Process<impl Files>, has_limit: bool, held: u64) -> u64 {
    let of_cgroup = has_limit.then(|| of_cgroup(process)).flatten();
    of_cgroup.unwrap_or(u64::MAX).min(of_machine(process.files, held).unwrap_or(u64::MAX))
}

/// Other programs' memory can go to swap at little cost, but compilers that swap crawl. ZFS gives its cache back as
/// the page cache does, and `MemAvailable` leaves that out.
#[inline(never)]
pub fn of_machine(files: &impl Files, held: u64) -> Option<u64> {
    let [available, swap, anonymous] =
        files.figures::<1024, _>(c"/proc/meminfo", ["MemAvailable", "SwapFree", "AnonPages"]);
    let swappable = swap.unwrap_or(0).min(anonymous.unwrap_or(0).saturating_sub(held));
    Some(available?.saturating_add(swappable).saturating_add(zfs_cache(files) >> 10))
}

/// The bytes that it can give up. `arcstats` has lines of `NAME TYPE VALUE`, with `c_min` before `size`.
#[inline(never)]
fn zfs_cache(files: &impl Files) -> u64 {
    let (value, mut least) = (|line: &[u8], key: &[u8]| number::<u64>(words(line.strip_prefix(key)?).nth(1)?), 0);
    let size = files.find::<512, _>(c"/proc/spl/kstat/zfs/arcstats", |line| {
        least = value(line, b"c_min ").unwrap_or(least);
        value(line, b"size ")
    });
    size.unwrap_or(0).saturating_sub(least)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    #[test]
    fn swap_for_other_programs_and_the_cache_of_zfs_are_room() {
        let machine =
            |swap| format!("MemTotal: 9000 kB\nMemAvailable: 1000 kB\nSwapFree: {swap} kB\nAnonPages: 7000 kB");
        let room = |tree: Tree| of_machine(&tree, 3000);
        let tree = |swap| Tree::default().with("/proc/meminfo", &machine(swap));
        assert_eq!([0, 500, 8000].map(|swap| room(tree(swap))), [1000, 1500, 5000].map(Some));
        let arc = "name type data\nc 4 9\nc_min 4 102400\nc_max 4 9999999\nsize 4 2150400\ncompressed_size 4 1";
        assert_eq!(room(tree(0).with("/proc/spl/kstat/zfs/arcstats", arc)), Some(3000));
        assert_eq!(room(Tree::default().with("/proc/meminfo", "MemTotal: 9000 kB\nAnonPages: 7 kB")), None);
    }
}
