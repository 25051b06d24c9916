//! All that `doctor` learns about one process, or about the place where it runs itself.

use super::events::{Memory, Refusals};
use super::finding::Finding;
use super::limits::{self, Row};
use super::live::Live;
use super::pinner::Pin;
use super::surroundings::Surroundings;
use super::throttling::Throttling;
use crate::cgroups::Cgroup;
use crate::style::explain;
use crate::subject::Subject;
use serde::Serialize;
use tamer_core::budget::fit::Budget;
use tamer_core::cpus::{Cpus, List};
use tamer_core::denials::{ProbeResult, Probed, Trials};
use tamer_core::proc::census::TaskLimit;
use tamer_core::view::shares::View;
use tamer_sys::Linux;

/// The calls that seccomp profiles deny, and that programs make.
const DENIABLE: [(Probed, &str); 7] = [
    (Probed::Clone3, "clone3"),
    (Probed::ProcessVmReadv, "process_vm_readv"),
    (Probed::ProcessVmWritev, "process_vm_writev"),
    (Probed::Mbind, "mbind"),
    (Probed::SetMempolicy, "set_mempolicy"),
    (Probed::SchedSetaffinity, "sched_setaffinity"),
    (Probed::SchedSetscheduler, "sched_setscheduler"),
];

/// The fields of `--json`.
#[derive(Serialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub versions: Versions,
    pub runtime: Option<&'static str>,
    /// The CPUs that fit all its limits.
    pub budget: usize,
    /// The code of the limit that binds.
    pub bound_by: String,
    pub limits: Vec<Row>,
    pub without_tamer: Seen,
    pub with_tamer: Seen,
    pub loaded: bool,
    pub seccomp: bool,
    /// `None` for another process, whose filter can't be tried.
    pub denied_calls: Option<Vec<&'static str>>,
    pub process: Option<Live>,
    pub evidence: Evidence,
    /// The verdict is the first.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Versions {
    /// Of the JSON format.
    version: u64,
    pub tamer: &'static str,
    pub kernel: String,
}

#[derive(Serialize)]
pub struct Seen {
    pub cpus: usize,
    pub mask: String,
}

/// What the kernel has recorded. Each is the worst over the process's cgroups, and `None` where the controller's files
/// are not to be seen.
#[derive(Serialize)]
pub struct Evidence {
    pub throttling: Option<Throttling>,
    pub refusals: Option<Refusals>,
    pub memory: Option<Memory>,
    /// Every cgroup with a quota, for the metrics.
    #[serde(skip)]
    pub quotas: Vec<Throttling>,
}

impl Diagnosis {
    /// With no findings yet.
    pub fn of(subject: &Subject, budget: &Budget, tasks: &[TaskLimit], surroundings: &Surroundings, pin: &Pin) -> Self {
        let (pid, seccomp) = (surroundings.pid, subject.process.has_seccomp_filter());
        let is_denied =
            |&(call, _): &(Probed, _)| seccomp && Linux.try_in_child(call).is_some_and(|it| it != ProbeResult::Allowed);
        let denied = || DENIABLE.into_iter().filter(is_denied).map(|(_, name)| name).collect();
        let process = pid.map(|pid| Live::of(pid, subject, tasks));
        Self {
            versions: Versions::here(),
            runtime: surroundings.runtime.map(super::surroundings::name_of),
            budget: budget.cpus,
            bound_by: explain(&budget.bound).code,
            limits: limits::rows(subject, budget, tasks, pin),
            without_tamer: Seen {
                cpus: budget.host.unwrap_or(subject.mask.count()),
                mask: List(pin.mask.cpus()).to_string(),
            },
            with_tamer: Seen {
                cpus: budget.count,
                mask: List(View::new(&subject.mask[..], budget.count).cpus()).to_string(),
            },
            loaded: process.as_ref().map_or_else(|| subject.preloads_tamer(), |live| live.reach.loaded == Some(true)),
            seccomp,
            denied_calls: pid.is_none().then(denied),
            process,
            evidence: Evidence::of(subject, pid),
            findings: Vec::new(),
        }
    }
}

impl Versions {
    pub fn here() -> Self {
        let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        Self { version: 1, tamer: env!("CARGO_PKG_VERSION"), kernel: kernel.trim().into() }
    }
}

impl Evidence {
    fn of(subject: &Subject, pid: Option<u32>) -> Self {
        let [cpu, pids, memory] = ["cpu", "pids", "memory"].map(|it| Cgroup::all_of(&subject.process, it));
        let quotas = Throttling::sample(&cpu, pid);
        let throttling = Throttling::worst(&quotas).cloned();
        Self { throttling, refusals: Refusals::of(&pids), memory: Memory::of(&memory), quotas }
    }
}
