//! What the kernel has recorded in every cgroup in sight, with one sample for all.
//!
//! A cgroup that vanishes meanwhile, or whose files are not ours to read, has no figures, and is left out.

use super::events::{self, Counts, MemoryLimit};
use super::throttling::Throttling;
use crate::cgroups::Cgroup;
use std::collections::BTreeSet;
use tamer_sys::this_process;

pub struct Survey {
    /// On cgroup v1 each controller has its own tree. Cgroups of the same name count once.
    pub cgroup_count: usize,
    /// The controllers of which no cgroup is in sight.
    pub hidden: Vec<&'static str>,
    /// The trees' tops are a container's cgroups, and not the host's.
    pub is_in_container: bool,
    pub quotas: Vec<Throttling>,
    /// Of all those cgroups.
    pub pids: Vec<u32>,
    pub task_limits: Vec<PidsMax>,
    pub refusals: Counts,
    pub kills: Counts,
    pub memory_limits: Vec<MemoryLimit>,
}

pub struct PidsMax {
    pub cgroup: Cgroup,
    pub used: u64,
    pub max: u64,
}

impl Survey {
    pub fn take() -> Self {
        let controllers = ["cpu", "pids", "memory"];
        let trees = controllers.map(|it| Cgroup::all_of(&this_process(), it).pop().map(Cgroup::with_descendants));
        let hidden = controllers.iter().zip(&trees).filter(|(_, tree)| tree.is_none()).map(|(&it, _)| it).collect();
        let [cpu, pids, memory] = trees.map(Option::unwrap_or_default);
        let counts = |tree: &[Cgroup], count: fn(&Cgroup) -> Option<u64>| {
            tree.iter().filter_map(|it| Some((it.clone(), count(it)?))).collect()
        };
        Self {
            cgroup_count: BTreeSet::from_iter([&cpu, &pids, &memory].into_iter().flatten().map(|it| &it.name)).len(),
            hidden,
            is_in_container: pids.first().is_some_and(|top| !top.is_the_hosts_top()),
            // The sample goes first, so that the other figures are fresh when they are shown.
            quotas: Throttling::sample(&cpu, None),
            pids: cpu.first().map(Cgroup::pids).unwrap_or_default(),
            task_limits: pids.iter().filter_map(PidsMax::of).collect(),
            refusals: counts(&pids, events::own_refusals),
            kills: counts(&memory, events::own_kills),
            memory_limits: memory.iter().filter_map(MemoryLimit::of).collect(),
        }
    }
}

impl PidsMax {
    fn of(cgroup: &Cgroup) -> Option<Self> {
        let max = cgroup.number(&["pids.max"])?;
        Some(Self { cgroup: cgroup.clone(), used: cgroup.number(&["pids.current"])?, max })
    }
}
