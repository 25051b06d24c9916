//! Busy threads that share fewer CPUs than their job may use, while others are idle.

use super::examination::Examination;
use super::finding::Finding;
use super::pinner::{self, Pinner};
use super::surroundings::Surroundings;
use crate::cgroups::Cgroup;
use crate::placement::{busy_shares, ticks_now};
use crate::style::plural;
use crate::subject::Subject;
use crate::tasks::{self, Mask, Task};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use tamer_core::cpus::{Cpus, List};
use tamer_core::pins::binding::cpus_of_job;
use tamer_core::proc::cgroup;
use tamer_core::proc::openmp::BINDING_VARIABLES;

/// The other CPUs must have been idle for this much of one CPU's time.
const IDLE: f64 = 0.25;

pub struct Stuck {
    pub cgroup: Cgroup,
    /// The first of `processes`.
    pub process: Task,
    processes: BTreeSet<Task>,
    pub threads: usize,
    mask: Mask,
    /// The CPUs within the job's reach, and how many CPUs' time it may use.
    allowed: Mask,
    may_use: usize,
    pinner: Pinner,
    /// One pin has been passed on to them all. Otherwise each process's own runtime has made one.
    is_inherited: bool,
    /// Its binding variables that are set, and whether it has `TAMER_PINS=off`.
    variables: Vec<&'static str>,
    keeps_pins: bool,
}

impl Stuck {
    /// The worst case in each cgroup. It takes a sample only if some threads are pinned.
    pub fn all_among(pids: &[u32]) -> Vec<Self> {
        let online = pinner::online();
        let pinned = |thread: u32| tasks::mask_of(thread).filter(|mask| !online.is_within(&mask[..]));
        // The kernel's own threads have no memory.
        let is_candidate = |process: &Task| {
            process.thread_ids().into_iter().any(|thread| pinned(thread).is_some())
                && tasks::process(process.id).status_number("VmSize").is_some()
        };
        let others = pids.iter().filter(|&&pid| pid != std::process::id());
        let processes = Vec::from_iter(others.filter_map(|&pid| Task::with_id(pid)).filter(is_candidate));
        if processes.iter().map(|process| process.thread_ids().len()).sum::<usize>() < 2 {
            return Vec::new();
        }
        let (before, busy, after) = (ticks_now(), tasks::busy_threads(&processes), ticks_now());
        let busy_shares = busy_shares(&before, &after);
        let idle_share = |cpu: usize| 1.0 - busy_shares.get(&cpu).unwrap_or(&0.0);
        let mut by_cgroup = BTreeMap::<_, Vec<_>>::new();
        for (process, thread) in busy {
            let group = ["cpu", "cpuset"].map(|it| cgroup::with_group(&tasks::process(process.id), it, <[u8]>::to_vec));
            by_cgroup.entry(group).or_default().extend(pinned(thread).map(|mask| (process, mask)));
        }
        by_cgroup.values().filter_map(|threads| Self::worst(threads, &idle_share)).collect()
    }

    fn worst(busy: &[(Task, Mask)], idle_share: &dyn Fn(usize) -> f64) -> Option<Self> {
        let within =
            |mask: &Mask| Vec::from_iter(busy.iter().filter(|(_, own)| own.is_within(&mask[..])).map(|it| it.0));
        let masks = BTreeSet::from_iter(busy.iter().map(|(_, mask)| mask));
        let (mask, threads) = masks
            .into_iter()
            .map(|mask| (mask, within(mask)))
            .max_by_key(|(mask, it)| it.len() * 1000 / mask.count().max(1))?;
        let (processes, threads) = (BTreeSet::from_iter(threads.iter().copied()), threads.len());
        let process = *processes.iter().min_by_key(|it| it.started).filter(|_| threads > mask.count())?;
        let subject = Subject::running(process.id).ok()?;
        let isolated = pinner::listed(&fs::read_to_string("/sys/devices/system/cpu/isolated").unwrap_or_default());
        let mut allowed = pinner::cpuset_of(&subject).map_or_else(pinner::online, |(cpus, _)| cpus);
        allowed.iter_mut().zip(isolated).for_each(|(allowed, isolated)| *allowed &= !isolated);
        let may_use = cpus_of_job(&subject.process, &subject.launch, allowed.count());
        let idle: f64 = allowed.cpus().filter(|&cpu| !mask.has(cpu)).map(idle_share).sum();
        (may_use > mask.count() && idle >= IDLE).then_some(())?;
        // With no CPUs to spare, the launcher's mask is the job's allocation.
        let pinner =
            Some(Pinner::of(process, &subject, mask, threads)).filter(|it| !matches!(it, Pinner::Launcher(_, None)))?;
        let has_same_pinner =
            |&other: &Task| Subject::running(other.id).is_ok_and(|it| Pinner::of(other, &it, mask, threads) == pinner);
        Some(Self {
            cgroup: Cgroup::all_of(&subject.process, "cpu").into_iter().next().unwrap_or_default(),
            is_inherited: !pinner.is_runtime() || processes.iter().rev().take(3).all(has_same_pinner),
            variables: BINDING_VARIABLES.split(' ').filter(|name| subject.variable(name).is_some()).collect(),
            keeps_pins: !subject.settings.move_pins,
            mask: mask.clone(),
            process,
            processes,
            threads,
            allowed,
            may_use,
            pinner,
        })
    }

    /// `load` has the commands that load tamer, unless it is at work already.
    pub fn finding(&self, load: Vec<String>, surroundings: &Surroundings) -> Finding {
        let load = if self.keeps_pins { surroundings.load(Some(("PINS", "move"))) } else { load };
        let unset =
            format!("env {}COMMAND", String::from_iter(self.variables.iter().map(|name| format!("-u {name} "))));
        let helps = if load.is_empty() { "" } else { " tamer keeps such a pin to the runtime's own threads." };
        let with_tamer = |by_hand: &str| [load.clone(), vec![by_hand.into()]].concat();
        let widen = self.processes.iter().map(|it| format!("taskset -acp {} {}", List(self.allowed.cpus()), it.id));
        let widen = Vec::from_iter(widen).join("; ");
        let (who, commands) = match &self.pinner {
            Pinner::OpenMp { variable, is_team: true, .. } => {
                (format!("{variable} has OpenMP bind its threads there."), vec![unset])
            }
            Pinner::OpenMp { variable, .. } if !self.is_inherited => (
                format!("{variable} has the OpenMP runtime of each process bind it to the same first place."),
                vec![unset],
            ),
            Pinner::OpenMp { process, variable, .. } => (
                format!(
                    "{variable} had OpenMP pin the main thread of process {process}, and all that it started has that pin, unless taskset put the whole job there.{helps}"
                ),
                with_tamer(&unset),
            ),
            Pinner::ForkedOpenMp => (
                format!("LLVM's OpenMP runtime, from 16 to 18, pins each forked child. Upgrade it.{helps}"),
                with_tamer("KMP_AFFINITY=disabled COMMAND"),
            ),
            Pinner::OpenBlas(process) => (
                format!("OpenBLAS, built with affinity, pinned the main thread of process {process}.{helps}"),
                with_tamer("OPENBLAS_MAIN_FREE=1 COMMAND"),
            ),
            Pinner::Launcher(name, fix) => (
                format!("{name} has bound the rank there."),
                Vec::from_iter(fix.iter().map(|fix| format!("{fix} COMMAND"))),
            ),
            Pinner::Program(process) => {
                (format!("Process {process} has pinned them itself: look for a setting of its own."), vec![widen])
            }
            Pinner::Start(process) => (
                format!(
                    "Process {process} was started so, by taskset, numactl or systemd's CPUAffinity, or has pinned itself."
                ),
                vec![widen],
            ),
            Pinner::Nobody | Pinner::Cpuset(_) => (String::new(), vec![widen]),
        };
        let whose = match self.processes.len() {
            1 => format!("process {}", self.process),
            count => format!("{count} processes, such as {},", self.process),
        };
        let message = format!(
            "{} busy threads of {whose} share {} ({}), though the job may use {} and others are idle. {who}",
            self.threads,
            plural(self.mask.count() as u64, "CPU"),
            List(self.mask.cpus()),
            self.may_use
        );
        Finding::new("stuck", true, message, commands)
    }
}

impl Examination<'_> {
    /// In the process's tree, and in those of its fellow workers.
    pub fn stuck(&mut self) {
        let Some(process) = self.surroundings.pid.and_then(Task::with_id) else { return };
        let own = process.with_descendants();
        let is_fellow =
            |other: &Task| other.name() == process.name() && tasks::mask_of(other.id) == tasks::mask_of(process.id);
        let fellows = process.parent().filter(|parent| parent.id != 1).map(Task::with_descendants).unwrap_or_default();
        let pids =
            BTreeSet::from_iter(own.iter().copied().chain(fellows.into_iter().filter(is_fellow)).map(|it| it.id));
        let found = Stuck::all_among(&Vec::from_iter(pids))
            .into_iter()
            .find(|it| own.iter().any(|own| it.processes.contains(own)));
        self.findings.extend(found.map(|stuck| stuck.finding(self.cure(), self.surroundings)));
    }
}
