//! The refusals and OOM kills that the kernel has counted.
//!
//! Version 1 counts an event in the cgroup of the task that suffered it. Version 2 may also count it in every ancestor,
//! where it is no evidence against a sibling: so an ancestor's count stands only if its own limit was the cause.

use crate::cgroups::Cgroup;
use serde::Serialize;
use tamer_core::proc::census::Scope;
use tamer_core::proc::container::{Runtime, is_pod};

/// Version 1 shows no limit as the largest number of pages.
const NO_MEMORY_LIMIT: u64 = 1 << 62;

/// Each cgroup's count, innermost first. A metric needs them all: its series must be there before the first event.
pub type Counts = Vec<(Cgroup, u64)>;

#[derive(Serialize)]
pub struct Refusals {
    pub cgroup: Cgroup,
    pub count: u64,
    /// The cgroup whose `pids.max` has been reached, or else has the least room, and that limit.
    #[serde(skip)]
    pub limit: Option<(Cgroup, u64)>,
    /// Every limit is in sight, and now above the most tasks that it has ever had.
    pub raised_since: bool,
    #[serde(skip)]
    pub each: Counts,
}

impl Refusals {
    /// `cgroups` has the process's own first.
    pub fn of(cgroups: &[Cgroup]) -> Option<Self> {
        let each = counts(cgroups, |cgroup, is_own| match is_own {
            true => cgroup.counter(&["pids.events"], "max"),
            false => own_refusals(cgroup),
        });
        Self::worst_of(each, cgroups)
    }

    /// `lineage` has the cgroups whose limits may be the cause, innermost first.
    pub fn worst_of(each: Counts, lineage: &[Cgroup]) -> Option<Self> {
        let (cgroup, count) = highest(&each)?;
        let limits = || lineage.iter().filter_map(|it| Some((it.clone(), it.number(&["pids.max"])?)));
        let room =
            |(it, max): &(Cgroup, u64)| max.saturating_sub(it.number(&["pids.peak", "pids.current"]).unwrap_or(0));
        let sees_all = lineage.last()?.is_the_hosts_top();
        let raised_since =
            count > 0 && sees_all && limits().all(|(it, max)| it.number(&["pids.peak"]).is_some_and(|peak| peak < max));
        Some(Self { cgroup, count, limit: limits().min_by_key(room), raised_since, each })
    }

    pub fn are_due_to(&self, scope: &Scope) -> bool {
        let is_that = |(cgroup, _): &(Cgroup, u64)| matches!(scope, Scope::Cgroup(group) if cgroup.is(group));
        self.count > 0 && !self.raised_since && self.limit.as_ref().is_some_and(is_that)
    }
}

/// Without those of the cgroups below it.
pub fn own_refusals(cgroup: &Cgroup) -> Option<u64> {
    cgroup.counter(&["pids.events.local", "pids.events"], "max")
}

#[derive(Serialize)]
pub struct Memory {
    pub cgroup: Cgroup,
    pub oom_kills: u64,
    /// The tightest over the ancestors.
    pub limit: Option<MemoryLimit>,
    #[serde(skip)]
    pub each: Counts,
}

#[derive(Serialize)]
pub struct MemoryLimit {
    pub cgroup: Cgroup,
    pub bytes: u64,
    pub used_bytes: u64,
}

impl Memory {
    /// `cgroups` has the process's own first.
    pub fn of(cgroups: &[Cgroup]) -> Option<Self> {
        let each = counts(cgroups, |cgroup, is_own| {
            let is_elsewhere = !is_own && (MemoryLimit::of(cgroup).is_none() || has_run_out(cgroup) == Some(false));
            Some(if is_elsewhere { 0 } else { kills(cgroup).unwrap_or(0) })
        });
        Self::worst_of(each, cgroups)
    }

    /// `lineage` has the cgroups whose limits may be the cause.
    pub fn worst_of(each: Counts, lineage: &[Cgroup]) -> Option<Self> {
        let (cgroup, oom_kills) = highest(&each)?;
        Some(Self {
            cgroup,
            oom_kills,
            limit: lineage.iter().filter_map(MemoryLimit::of).min_by_key(|it| it.bytes),
            each,
        })
    }
}

/// Without those of the cgroups below it. On version 2 a kill outlives the cgroup of its victim, in the ancestors'
/// counts: it is laid to one whose own limit has run out, or to the pod whose container was killed and started anew.
pub fn own_kills(cgroup: &Cgroup) -> Option<u64> {
    let all = kills(cgroup)?;
    let local = if all > 0 { cgroup.counter(&["memory.events.local"], "oom_kill").unwrap_or(all) } else { 0 };
    let is_pod =
        Runtime::of_cgroup(cgroup.name.as_bytes()) == Some(Runtime::Kubernetes) && is_pod(cgroup.name.as_bytes());
    if all > local && (is_pod || has_run_out(cgroup) == Some(true)) {
        return Some(all.saturating_sub(cgroup.children().filter_map(|child| kills(&child)).sum()).max(local));
    }
    Some(local)
}

fn kills(cgroup: &Cgroup) -> Option<u64> {
    cgroup.counter(&["memory.events", "memory.oom_control"], "oom_kill")
}

/// Whether its own limit has ever been the cause of a kill. Version 1 does not say.
fn has_run_out(cgroup: &Cgroup) -> Option<bool> {
    cgroup.counter(&["memory.events.local"], "oom").map(|times| times > 0)
}

impl MemoryLimit {
    pub fn of(cgroup: &Cgroup) -> Option<Self> {
        let bytes = cgroup.number(&["memory.max", "memory.limit_in_bytes"]).filter(|&bytes| bytes < NO_MEMORY_LIMIT)?;
        let used_bytes = cgroup.number(&["memory.current", "memory.usage_in_bytes"]).unwrap_or(0);
        Some(Self { cgroup: cgroup.clone(), bytes, used_bytes })
    }
}

/// `count` is told whether a cgroup is the process's own.
fn counts(cgroups: &[Cgroup], count: impl Fn(&Cgroup, bool) -> Option<u64>) -> Counts {
    cgroups.iter().enumerate().filter_map(|(depth, it)| Some((it.clone(), count(it, depth == 0)?))).collect()
}

/// Of equals, the innermost.
fn highest(each: &Counts) -> Option<(Cgroup, u64)> {
    each.iter().rev().max_by_key(|&(_, count)| count).cloned()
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
    fn a_kill_whose_cgroup_is_gone_is_laid_to_its_pod_or_to_the_limit_that_ran_out() {
        let own = |(name, times_run_out): (&str, u8)| {
            let local = format!("oom {times_run_out}\noom_kill 0");
            with_fixture(&[&[("memory.events", "oom_kill 3"), ("memory.events.local", &local)]], |all| {
                let child = all[0].folder.join("child");
                std::fs::create_dir(&child)
                    .and_then(|()| std::fs::write(child.join("memory.events"), "oom_kill 1"))
                    .unwrap();
                own_kills(&Cgroup { name: name.into(), ..all[0].clone() })
            })
        };
        assert_eq!([("/system.slice", 0), ("/ci.slice", 1), ("/kubepods/pod7f", 0)].map(own), [0, 2, 2].map(Some));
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
