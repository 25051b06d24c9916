//! The memory limit, and what is left of it.

use super::cgroup::{self, Group, Level};
use super::mounts::Version;
use super::schedulers::{BatchJob, Scheduler};
use super::{Files, Found, Limit, Process};
use crate::text::{number, split_once, words};

/// Version 1 has no word for "no limit", and shows a number near 2^63.
const UNLIMITED: u64 = 1 << 62;

/// In bytes.
#[derive(Clone, Debug)]
pub struct Memory {
    pub total: u64,
    /// It counts the file cache and that of names and inodes, which the kernel gives up before it kills.
    pub free: u64,
    pub set_by: SetBy,
}

#[derive(Clone, Debug)]
pub enum SetBy {
    Cgroup(Group),
    Scheduler(&'static Scheduler),
}

impl Memory {
    /// The tightest limit over the ancestors, and the least that any of them has left.
    #[inline(never)]
    pub fn of_cgroup(process: &Process<impl Files>) -> Found<Self> {
        let mut limit: Option<Self> = None;
        let fault = cgroup::for_each_level(process, "memory", &mut |level| {
            let Some((total, free)) = figures(level) else { return };
            let free = limit.as_ref().map_or(free, |inner| inner.free.min(free));
            match &mut limit {
                Some(inner) if inner.total <= total => inner.free = free,
                _ => limit = Some(Self { total, free, set_by: SetBy::Cgroup(level.name()) }),
            }
        });
        Found { limit, fault }
    }

    /// Nothing counts what such a job uses, so this process's own memory stands for that.
    #[inline(never)]
    pub fn of_job(process: &Process<impl Files>, job: &BatchJob) -> Option<Self> {
        let (total, used) =
            (job.allocation.memory(process.files)?, process.status_number("RssAnon").unwrap_or(0) << 10);
        Some(Self { total, free: total.saturating_sub(used), set_by: SetBy::Scheduler(job.scheduler) })
    }
}

/// The tightest limit alone. To learn what is left takes far longer.
#[inline(never)]
pub fn cgroup_limit(process: &Process<impl Files>) -> Option<(u64, Group)> {
    let (mut least, mut group) = (u64::MAX, None);
    cgroup::for_each_level(process, "memory", &mut |level| {
        if let Some(total) = total(level).filter(|&total| total < least) {
            (least, group) = (total, Some(level.name()));
        }
    });
    Some((least, group?))
}

fn total(level: &mut Level<impl Files>) -> Option<u64> {
    let own = level.limit(level.pick("memory.limit_in_bytes", "memory.max"), |text| match number(text) {
        Some(UNLIMITED..) => Limit::Absent,
        _ => cgroup::number_or_max(text),
    });
    let above = (level.version == Version::V1 && level.is_top).then(|| hidden_total(level)).flatten();
    own.into_iter().chain(above).min()
}

/// Version 1 tells of a limit above the container, as an ECS task's is. Only the host's own top has `cgroup.sane_behavior`.
#[inline(never)]
fn hidden_total(level: &mut Level<impl Files>) -> Option<u64> {
    level.read("cgroup.sane_behavior", |_| Some(())).is_none().then_some(())?;
    let limit = level.read("memory.stat", |line| number(line.strip_prefix(b"hierarchical_memory_limit ")?));
    limit.filter(|&bytes| bytes < UNLIMITED)
}

fn figures(level: &mut Level<impl Files>) -> Option<(u64, u64)> {
    let cache = level.pick("total_active_file total_inactive_file", "active_file inactive_file slab_reclaimable");
    let total = total(level)?;
    let mut used: u64 = level.read(level.pick("memory.usage_in_bytes", "memory.current"), number).unwrap_or(0);
    // Version 1 does not say how much of the kernel's memory is cache. Where there is much of it, most is.
    if level.version == Version::V1 {
        used = used.saturating_sub(level.read("memory.kmem.usage_in_bytes", number).unwrap_or(0));
    }
    level.read::<()>("memory.stat", |line| {
        let (_, bytes) = split_once(line, b' ').filter(|(key, _)| words(cache.as_bytes()).any(|name| name == *key))?;
        used = used.saturating_sub(number(bytes)?);
        None
    });
    Some((total, total.saturating_sub(used)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    fn read(tree: &Tree) -> Option<(u64, u64)> {
        Memory::of_cgroup(&Process::this(tree)).limit.map(|memory| (memory.total, memory.free))
    }

    #[test]
    fn a_fuller_ancestor_leaves_less_and_cache_counts_as_free() {
        let (slice, scope) = ("/sys/fs/cgroup/machine.slice", "/sys/fs/cgroup/machine.slice/libpod-1f.scope");
        let tree = Tree::layout("podman")
            .with(&format!("{scope}/memory.max"), "1000")
            .with(&format!("{scope}/memory.current"), "700")
            .with(&format!("{scope}/memory.stat"), "anon 200\nfile 500\ninactive_file 300\nactive_file 100");
        assert_eq!(read(&tree), Some((1000, 700)));
        let tree = tree.with(&format!("{slice}/memory.max"), "5000").with(&format!("{slice}/memory.current"), "4900");
        assert_eq!(read(&tree), Some((1000, 100)));
        assert_eq!(read(&tree.with(&format!("{scope}/memory.max"), "max")), Some((5000, 100)));
    }

    #[test]
    fn version_1_writes_no_limit_as_a_huge_one() {
        let tree = Tree::default()
            .with("/proc/self/cgroup", "4:memory:/")
            .with("/proc/self/mountinfo", "1 2 0:3 / /m rw - cgroup cgroup rw,memory")
            .with("/m/memory.usage_in_bytes", "300")
            .with("/m/memory.stat", "inactive_file 1\ntotal_inactive_file 100");
        assert_eq!(read(&tree.clone().with("/m/memory.limit_in_bytes", "9223372036854771712")), None);
        assert_eq!(read(&tree.with("/m/memory.limit_in_bytes", "1000")), Some((1000, 800)));
    }
}
