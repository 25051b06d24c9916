//! The refusals and OOM kills that the kernel has counted.
//!
//! Version 1 counts an event in the cgroup of the task that suffered it. Version 2 may also count it in every ancestor,
//! where it is no evidence against a sibling: so an ancestor's count stands only if its own limit was the cause.

use crate::cgroups::Cgroup;
use serde::Serialize;

/// Version 1 shows no limit as the largest number of pages.
const NO_MEMORY_LIMIT: u64 = 1 << 62;

#[derive(Serialize)]
pub struct Refusals {
    pub cgroup: Cgroup,
    pub count: u64,
    /// The cgroup whose `pids.max` has been reached, or else has the least room, and that limit.
    #[serde(skip)]
    pub limit: Option<(Cgroup, u64)>,
    /// Every limit is in sight, and now above the most tasks that it has ever had.
    pub raised_since: bool,
}

impl Refusals {
    /// `cgroups` has the process's own first.
    pub fn of(cgroups: &[Cgroup]) -> Option<Self> {
        let max = |cgroup: &Cgroup| cgroup.number(&["pids.max"]);
        let (cgroup, count) = highest(cgroups, |cgroup, is_own| match is_own {
            true => cgroup.counter(&["pids.events"], "max"),
            false => cgroup.counter(&["pids.events.local", "pids.events"], "max"),
        })?;
        let limits = || cgroups.iter().filter_map(|it| Some((it.clone(), max(it)?)));
        let room =
            |(it, max): &(Cgroup, u64)| max.saturating_sub(it.number(&["pids.peak", "pids.current"]).unwrap_or(0));
        // Only the real top has no `pids.current`.
        let sees_all = cgroups.last()?.text(&["pids.current"]).is_none();
        let raised_since =
            count > 0 && sees_all && limits().all(|(it, max)| it.number(&["pids.peak"]).is_some_and(|peak| peak < max));
        Some(Self { cgroup, count, limit: limits().min_by_key(room), raised_since })
    }
}

#[derive(Serialize)]
pub struct Memory {
    pub cgroup: Cgroup,
    pub oom_kills: u64,
    /// The tightest over the ancestors.
    pub limit: Option<MemoryLimit>,
}

#[derive(Serialize)]
pub struct MemoryLimit {
    pub cgroup: Cgroup,
    pub bytes: u64,
    pub used_bytes: u64,
}

impl Memory {
    pub fn of(cgroups: &[Cgroup]) -> Option<Self> {
        let (cgroup, oom_kills) = highest(cgroups, |cgroup, is_own| {
            let is_elsewhere = !is_own && cgroup.counter(&["memory.events.local"], "oom") == Some(0);
            let kills = cgroup.counter(&["memory.events", "memory.oom_control"], "oom_kill").unwrap_or(0);
            (is_own || MemoryLimit::of(cgroup).is_some()).then_some(if is_elsewhere { 0 } else { kills })
        })?;
        Some(Self { cgroup, oom_kills, limit: cgroups.iter().filter_map(MemoryLimit::of).min_by_key(|it| it.bytes) })
    }
}

impl MemoryLimit {
    fn of(cgroup: &Cgroup) -> Option<Self> {
        let bytes = cgroup.number(&["memory.max", "memory.limit_in_bytes"]).filter(|&bytes| bytes < NO_MEMORY_LIMIT)?;
        let used_bytes = cgroup.number(&["memory.current", "memory.usage_in_bytes"]).unwrap_or(0);
        Some(Self { cgroup: cgroup.clone(), bytes, used_bytes })
    }
}

/// The innermost of the cgroups with the highest `count`, which is told whether a cgroup is the process's own.
fn highest(cgroups: &[Cgroup], count: impl Fn(&Cgroup, bool) -> Option<u64>) -> Option<(Cgroup, u64)> {
    let counts = cgroups.iter().enumerate().rev().filter_map(|(depth, it)| Some((it.clone(), count(it, depth == 0)?)));
    counts.max_by_key(|&(_, count)| count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cgroups::with_fixture;

    type Files<'a> = &'a [(&'a str, &'a str)];

    fn refusals(levels: &[Files]) -> (String, u64, Option<u64>, bool) {
        let found = with_fixture(levels, Refusals::of).unwrap();
        (found.cgroup.name, found.count, found.limit.map(|(_, max)| max), found.raised_since)
    }

    fn memory(levels: &[Files]) -> (String, u64, Option<u64>) {
        let found = with_fixture(levels, Memory::of).unwrap();
        (found.cgroup.name, found.oom_kills, found.limit.map(|limit| limit.bytes))
    }

    #[test]
    fn refusals_are_laid_to_the_limit_that_was_reached() {
        let own = [("pids.events", "max 7"), ("pids.max", "100"), ("pids.peak", "30"), ("pids.current", "1")];
        let full = [("pids.events", "max 0"), ("pids.max", "500"), ("pids.peak", "500"), ("pids.current", "9")];
        assert_eq!(refusals(&[&own, &full, &[]]), ("/0".into(), 7, Some(500), false));
        assert_eq!(refusals(&[&own, &[]]), ("/0".into(), 7, Some(100), true));
        assert_eq!(refusals(&[&own]), ("/0".into(), 7, Some(100), false), "a limit above may be hidden");
    }

    #[test]
    fn a_siblings_events_count_only_under_a_shared_limit() {
        let pids = |local| {
            refusals(&[&[("pids.events", "max 0")], &[("pids.events", "max 4"), ("pids.events.local", local)]]).1
        };
        assert_eq!(["max 0", "max 4"].map(pids), [0, 4]);
        let kills = |(max, local)| {
            let parent = [("memory.events", "oom 2\noom_kill 2"), ("memory.max", max), ("memory.events.local", local)];
            memory(&[&[("memory.events", "oom_kill 0")], &parent]).1
        };
        assert_eq!([("max", "oom 0"), ("4096", "oom 0"), ("4096", "oom 2")].map(kills), [0, 0, 2]);
    }

    #[test]
    fn version_1_has_its_kills_beside_a_key_that_starts_alike() {
        let own = [
            ("memory.oom_control", "oom_kill_disable 0\noom_kill 3"),
            ("memory.limit_in_bytes", "9223372036854771712"),
        ];
        assert_eq!(memory(&[&own]), ("/0".into(), 3, None));
        assert_eq!(memory(&[&own, &[("memory.limit_in_bytes", "8192")]]).2, Some(8192));
    }
}
