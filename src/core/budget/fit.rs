//! The CPU budget: the one number behind every answer about CPUs.

use super::{nginx, request, sharing};
use crate::log::{Cause, Explainer, Figures};
use crate::proc::census::TaskLimit;
use crate::proc::cgroup::{self, Quota};
use crate::proc::container::RaiseIt;
use crate::proc::launcher::Launch;
use crate::proc::schedulers::Scheduler;
use crate::proc::{Fault, FileId, Files, Found, Process, host};
use crate::settings::{Settings, THREADS_PER_CPU};
use core::fmt;

/// To decide that a limit is too high to scan `/proc` for, assume as many sharers as CPUs, and at least this many.
const ASSUMED_SHARERS: u64 = 64;
/// With a count of 1, `make -j$(($(nproc)-1))` aborts, and two workers that need each other hang.
const FLOOR: usize = 2;

#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// The CPUs in the start mask.
    pub mask: usize,
    pub settings: &'a Settings,
    pub launch: &'a Launch,
    /// The count of the process that this one was forked from.
    pub parent: Option<usize>,
    /// Tasks to leave out of the count: a running process's threads, to learn what it would get on a restart.
    pub freed_tasks: u64,
    /// The program that the process is about to become.
    pub executable: Option<FileId>,
    pub threads_per_cpu: u32,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub cpus: usize,
    /// What most callers get: the same, but 2 where a quota, a request or a scheduler gives 1.
    pub count: usize,
    /// The online CPUs, which is libc's answer.
    pub host: Option<usize>,
    pub bound: Bound,
    /// The first limit that could not be read, or made no sense.
    pub fault: Option<Fault>,
    /// What all the sharers have together.
    pool: usize,
}

causes! {
    /// What holds the budget down.
    #[derive(Clone, Debug)]
    pub enum Bound {
        Host => "host", ("no limit is below the host's count"), ("");
        Mask => "mask", ("the affinity mask or cpuset allows no more"), ("");
        Setting => "setting", ("TAMER_CPUS says so"), ("");
        Quota { quota: Quota } => "quota", ("the CPU quota is {quota} (cgroup {})", quota.group), ("");
        Request { millicpus: u32 } => "request",
            ("the Kubernetes CPU request is {millicpus}m, by the cgroup's weight"), ("");
        Scheduler { scheduler: &'static Scheduler, cpus: u32, source: &'static str } => scheduler.code,
            ("{} gave {cpus} on this host ({source})", scheduler.name),
            ("Ask for more with {}.", scheduler.more_cpus);
        Shared { pool: usize, sharers: u64 } => "shared",
            ("{sharers} processes share {pool} CPUs (TAMER_SHARE=cpus)"), ("");
        Parent => "parent", ("the process that forked this one had no more"), ("");
        Tasks { limit: TaskLimit, sharers: u64, threads_per_cpu: u32 } => limit.scope.code(),
            ("{} {} ({})", SharedBy(*sharers), limit.max, limit.scope),
            ("{} to use more.", RaiseIt(&limit.scope));
    }
}

struct SharedBy(u64);

impl fmt::Display for SharedBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0 > 1 {
            write!(f, "{} processes share a task limit of", self.0)
        } else {
            f.write_str("the task limit is")
        }
    }
}

impl Budget {
    /// Before any limit is read. Hooks fit this in place, since each copy of a budget takes much of their stack.
    pub const UNBOUNDED: Self =
        Self { cpus: usize::MAX, count: usize::MAX, host: None, bound: Bound::Host, fault: None, pool: usize::MAX };

    pub fn fit(&mut self, process: &Process<impl Files>, asker: &Asker) {
        self.fit_cpus(process, asker);
        if self.count > 1 && asker.settings.cpus.is_none() && asker.threads_per_cpu > 0 {
            self.fit_cgroup(process, asker);
            self.fit_user(process, asker);
        }
    }

    /// With the task limits left out.
    #[inline(never)]
    pub fn fit_cpus(&mut self, process: &Process<impl Files>, asker: &Asker) {
        self.host = host::online_cpus(process.files);
        if let Some(all) = self.host {
            (self.cpus, self.count, self.pool) = (all, all, all);
        }
        self.lower(asker.mask, 1, || Bound::Mask);
        if let Some(cpus) = asker.settings.cpus {
            return self.lower(cpus, 1, || Bound::Setting);
        }
        self.fit_job(process, asker);
        let can_fall = |budget: &Self| budget.count > 1 && asker.parent != Some(1);
        if can_fall(self) {
            self.fit_quota(process, asker);
        }
        if can_fall(self) && asker.settings.share_cpus {
            self.share(process, asker);
        }
        if let Some(cpus) = asker.parent {
            self.lower(cpus, 1, || Bound::Parent);
        }
    }

    /// Whether libc's own answers are right.
    pub fn is_whole_host(&self) -> bool {
        matches!(self.bound, Bound::Host)
    }

    /// The count stays at `floor` or above.
    fn lower(&mut self, cpus: usize, floor: usize, bound: impl FnOnce() -> Bound) {
        let lower = (self.cpus.min(cpus.max(1)), self.count.min(cpus.max(floor)));
        if lower != (self.cpus, self.count) {
            (self.cpus, self.count) = lower;
            self.bound = bound();
        }
    }

    fn take<T>(&mut self, Found { limit, fault }: Found<T>) -> Option<T> {
        if self.fault.is_none() {
            self.fault = fault;
        }
        limit
    }

    // These stay apart so that their results never share a stack frame.
    #[inline(never)]
    fn fit_job(&mut self, process: &Process<impl Files>, asker: &Asker) {
        let Some(job) = &asker.launch.job else { return };
        let Some((cpus, source)) = self.take(job.allocation.cpus(process.files)) else { return };
        let on_host = asker.launch.on_host(cpus as usize);
        // Where the scheduler has set the mask, that is the allocation. It may count up to four SMT threads for a CPU.
        // A mask that is far wider is the site's, as is one that keeps only a few of the host's CPUs back.
        let is_far_wider = asker.mask > on_host.saturating_mul(4) && !job.allocation.may_be_bound;
        let is_nearly_all =
            asker.mask > on_host.saturating_mul(2) && self.host.is_some_and(|all| asker.mask * 8 >= all * 7);
        if !matches!(self.bound, Bound::Mask) || is_far_wider || is_nearly_all {
            self.pool = self.pool.min(on_host);
            self.lower(cpus as usize, FLOOR, || Bound::Scheduler { scheduler: job.scheduler, cpus, source });
        }
    }

    #[inline(never)]
    fn fit_quota(&mut self, process: &Process<impl Files>, asker: &Asker) {
        if let Some(quota) = self.take(cgroup::quota(process)) {
            self.pool = self.pool.min(quota.cpus());
            self.lower(quota.cpus(), FLOOR, || Bound::Quota { quota });
        } else if asker.settings.take_request
            && let Some((version, weight)) = cgroup::weight(process)
            && let Some(millicpus) = request::millicpus(version, weight, asker.launch.in_kubernetes)
        {
            let cpus = millicpus.div_ceil(1000) as usize;
            self.pool = self.pool.min(cpus);
            self.lower(cpus, FLOOR, || Bound::Request { millicpus });
        }
    }

    #[inline(never)]
    fn share(&mut self, process: &Process<impl Files>, asker: &Asker) {
        let (ranks, bindings) =
            asker.launch.local_ranks.map_or((1, 1), |it| (it.into(), sharing::bindings(process).unwrap_or(1)));
        let pool = self.pool.min(asker.mask.saturating_mul(bindings as usize));
        let group = if let Bound::Quota { quota } = &self.bound { Some(&quota.group) } else { None };
        let workers = sharing::workers(process, asker.executable(process), group).saturating_mul(bindings);
        let sharers = workers.max(sharing::declared_jobs(process).unwrap_or(1).saturating_mul(ranks));
        if sharers > 1 {
            self.lower(pool / sharers as usize, 1, || Bound::Shared { pool, sharers });
        }
    }

    #[inline(never)]
    fn fit_cgroup(&mut self, process: &Process<impl Files>, asker: &Asker) {
        let found = TaskLimit::of_cgroup(process);
        if let Some(limit) = &found.limit {
            self.fit_tasks(process, asker, limit);
        }
        self.take(found);
    }

    #[inline(never)]
    fn fit_user(&mut self, process: &Process<impl Files>, asker: &Asker) {
        if let Some(limit) = &TaskLimit::of_user(process, |limit| self.is_ample(asker, limit)) {
            self.fit_tasks(process, asker, limit);
        }
    }

    fn is_ample(&self, asker: &Asker, limit: &TaskLimit) -> bool {
        let most_copies = limit.used.min(ASSUMED_SHARERS.max(self.count as u64));
        let most_sharers = most_copies.max(asker.launch.local_ranks.unwrap_or(1).into());
        self.is_nearly(asker.cpus_that_fit(limit, most_sharers))
    }

    /// The threads for each CPU are only a margin, so a cut of under a tenth is not made.
    fn is_nearly(&self, cpus: usize) -> bool {
        cpus.saturating_mul(10) > self.count.saturating_mul(9)
    }

    fn fit_tasks(&mut self, process: &Process<impl Files>, asker: &Asker, limit: &TaskLimit) {
        if self.is_ample(asker, limit) {
            return;
        }
        let sharers = asker.sharers(process, limit);
        let (cpus, threads_per_cpu) = (asker.cpus_that_fit(limit, sharers), asker.threads_per_cpu);
        if !self.is_nearly(cpus) {
            self.lower(cpus, 1, || Bound::Tasks { limit: limit.clone(), sharers, threads_per_cpu });
        }
    }
}

impl<'a> Asker<'a> {
    /// A process as it starts.
    pub fn new(mask: usize, settings: &'a Settings, launch: &'a Launch) -> Self {
        let threads_per_cpu = settings.threads_per_cpu.unwrap_or(THREADS_PER_CPU);
        Self { mask, settings, launch, parent: None, freed_tasks: 0, executable: None, threads_per_cpu }
    }

    /// Allows for a known program that needs more threads, and for the tenth by which a count may stay too high.
    pub fn for_program(self, process: &Process<impl Files>, program: &[u8]) -> Self {
        let known =
            self.settings.threads_per_cpu.is_none().then(|| nginx::threads_of_worker(process, program)).flatten();
        let needed = known.map_or(0, |threads| threads.saturating_add(threads.div_ceil(9)));
        Self { threads_per_cpu: self.threads_per_cpu.max(needed), ..self }
    }

    fn executable(&self, process: &Process<impl Files>) -> Option<FileId> {
        self.executable.or_else(|| process.executable())
    }

    /// The processes that will size their pools for the same room.
    pub fn sharers(&self, process: &Process<impl Files>, limit: &TaskLimit) -> u64 {
        match self.launch.local_ranks.map(u64::from) {
            Some(ranks) if self.parent.is_none() => ranks,
            // A rank's forked workers inherit its variables, and outnumber the ranks.
            ranks => sharing::under(limit, process, self.executable(process)).max(ranks.unwrap_or(1)),
        }
    }

    /// How many threads one pool may have under the task limits, with a quarter of the room kept for all else.
    #[inline(never)]
    pub fn room_for_a_pool(&self, process: &Process<impl Files>) -> usize {
        let share = |limit: &TaskLimit, sharers: u64| (limit.room() / sharers.max(1) * 3 / 4) as usize;
        let is_ample = |limit: &TaskLimit| share(limit, limit.used.min(ASSUMED_SHARERS)) >= self.mask.max(32);
        let room = |limit: Option<TaskLimit>| {
            limit.filter(|it| !is_ample(it)).map_or(usize::MAX, |it| share(&it, self.sharers(process, &it)))
        };
        if self.threads_per_cpu == 0 {
            return usize::MAX;
        }
        room(TaskLimit::of_cgroup(process).limit).min(room(TaskLimit::of_user(process, is_ample)))
    }

    pub fn cpus_that_fit(&self, limit: &TaskLimit, sharers: u64) -> usize {
        let room = limit.room().saturating_add(self.freed_tasks);
        (room / sharers.saturating_mul(self.threads_per_cpu.into()).max(1)).max(1) as usize
    }
}

impl Cause for Budget {
    fn explain(&self, to: Explainer) {
        let Some(fault) = &self.fault else { return self.bound.explain(to) };
        self.bound.explain(&mut |code, why, fix| to(code, format_args!("{why}, but {fault}, and binds nothing"), fix));
    }

    fn figures(&self) -> Figures {
        match &self.bound {
            Bound::Tasks { limit, .. } => Figures::of_limit(limit.used, limit.max),
            _ => Figures::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Task, Tree, code, launch, seeded, settings};
    use proptest::prelude::*;

    const SCOPE: &str = "/sys/fs/cgroup/machine.slice/libpod-1f.scope";

    fn podman(pids: u64, used: u64) -> Tree {
        Tree::layout("podman")
            .with("/sys/devices/system/cpu/online", "0-63")
            .with(&format!("{SCOPE}/pids.max"), &pids.to_string())
            .with(&format!("{SCOPE}/pids.current"), &used.to_string())
    }

    fn budget(tree: &Tree, mask: usize, variables: &str) -> (usize, &'static str) {
        let (settings, launch) = (settings(variables), launch(variables, tree));
        let budget = crate::fixture::budget(tree, &Asker::new(mask, &settings, &launch));
        (budget.cpus, code(&budget.bound))
    }

    #[test]
    fn the_least_limit_binds() {
        let quota = podman(100_000, 1).with(&format!("{SCOPE}/cpu.max"), "250000 100000");
        assert_eq!(budget(&podman(100_000, 1), 64, ""), (64, "host"));
        assert_eq!(budget(&podman(100_000, 1), 4, ""), (4, "mask"));
        assert_eq!(budget(&quota, 64, ""), (3, "quota"));
        assert_eq!(budget(&quota, 2, ""), (2, "mask"));
        assert_eq!(budget(&podman(128, 1), 64, ""), (15, "pids_max"));
        assert_eq!(budget(&podman(5, 9), 64, ""), (1, "pids_max"));
    }

    #[test]
    fn only_a_quota_a_request_or_a_scheduler_has_a_floor() {
        let both = |tree: &Tree, mask, variables| {
            let (settings, launch) = (settings(variables), launch(variables, tree));
            let budget = crate::fixture::budget(tree, &Asker::new(mask, &settings, &launch));
            (budget.cpus, budget.count)
        };
        let quota = |pids| podman(pids, 1).with(&format!("{SCOPE}/cpu.max"), "50000 100000");
        let request = podman(100_000, 1).with(&format!("{SCOPE}/cpu.weight"), "20");
        assert_eq!([both(&quota(999), 64, ""), both(&quota(999), 64, "TAMER_SHARE=cpus")], [(1, 2); 2]);
        assert_eq!([both(&request, 64, "TAMER_REQUEST=on"), both(&request, 64, "SLURM_CPUS_PER_TASK=1")], [(1, 2); 2]);
        assert_eq!(
            [both(&quota(999), 1, ""), both(&quota(999), 64, "TAMER_CPUS=1"), both(&quota(9), 64, "")],
            [(1, 1); 3]
        );
    }

    #[test]
    fn a_cut_of_under_a_tenth_is_not_made() {
        assert_eq!(
            [budget(&podman(465, 1), 64, ""), budget(&podman(464, 1), 64, "")],
            [(64, "host"), (57, "pids_max")]
        );
    }

    #[test]
    fn a_waiting_parent_is_no_sharer() {
        let me = Task { pid: 50, parent: 49, exe: 7, cgroup: "/machine.slice/libpod-1f.scope", ..Task::default() };
        let tree = podman(258, 2).with_self(me).with_task(Task { pid: 49, parent: 0, ..me });
        assert_eq!(budget(&tree, 64, ""), (32, "pids_max"));
    }

    #[test]
    fn a_sites_mask_leaves_the_grant_in_force() {
        for (mask, variables, cpus) in [
            (62, "SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=4", 4),
            (32, "SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=4", 4),
            (16, "SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=4", 16),
            (32, "SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=4;SLURM_CPU_BIND=quiet,sockets", 32),
            (32, "SLURM_CPUS_PER_TASK=4;SLURM_STEP_TASKS_PER_NODE=8", 32),
            (32, "PBS_JOBID=7;NCPUS=2", 32),
            (62, "PBS_JOBID=7;NCPUS=2", 2),
        ] {
            assert_eq!(budget(&podman(100_000, 1), mask, variables).0, cpus, "{mask} {variables}");
        }
    }

    #[test]
    fn settings_replace_all_but_the_mask() {
        assert_eq!(budget(&podman(20, 1), 64, "TAMER_CPUS=40"), (40, "setting"));
        assert_eq!(budget(&podman(20, 1), 8, "TAMER_CPUS=40"), (8, "mask"));
        assert_eq!(budget(&podman(20, 1), 64, "TAMER_THREADS_PER_CPU=0"), (64, "host"));
        assert_eq!(budget(&podman(21, 1), 64, "TAMER_THREADS_PER_CPU=2"), (10, "pids_max"));
    }

    #[test]
    fn slurms_count_binds_only_a_task_that_it_did_not_confine() {
        assert_eq!(budget(&podman(100_000, 1), 64, "SLURM_CPUS_PER_TASK=4"), (4, "slurm"));
        assert_eq!(budget(&podman(100_000, 1), 8, "SLURM_CPUS_PER_TASK=4"), (8, "mask"));
    }

    #[test]
    fn sharers_divide_the_cpus_only_when_asked_to() {
        let quota = podman(100_000, 1).with(&format!("{SCOPE}/cpu.max"), "800000 100000");
        assert_eq!(budget(&quota, 64, "LOCAL_WORLD_SIZE=4"), (8, "quota"));
        assert_eq!(budget(&quota, 64, "LOCAL_WORLD_SIZE=4;TAMER_SHARE=cpus"), (2, "shared"));
        assert_eq!(budget(&quota, 64, "TAMER_SHARE=cpus"), (8, "quota"));
        let step = "TAMER_SHARE=cpus;SLURM_STEP_TASKS_PER_NODE=4;SLURM_CPUS_PER_TASK=3";
        assert_eq!(budget(&podman(100_000, 1), 64, step), (3, "slurm"));
    }

    #[test]
    fn bound_ranks_divide_their_launchers_cpus() {
        let tree = podman(100_000, 1)
            .with_self(Task { pid: 9, parent: 8, exe: 1, ..Task::default() })
            .with_task(Task { pid: 8, name: "mpirun", ..Task::default() })
            .with("/proc/8/status", "Cpus_allowed:\tffffffff,ffffffff")
            .with("/proc/self/status", "Cpus_allowed:\t00000000,ffffffff");
        assert_eq!(budget(&tree, 32, "TAMER_SHARE=cpus;OMPI_COMM_WORLD_LOCAL_SIZE=2"), (32, "mask"));
        assert_eq!(budget(&tree, 32, "TAMER_SHARE=cpus;OMPI_COMM_WORLD_LOCAL_SIZE=8"), (8, "shared"));
    }

    #[test]
    fn a_request_counts_only_when_asked_for_and_with_no_quota() {
        let tree = podman(100_000, 1).with(&format!("{SCOPE}/cpu.weight"), "79");
        assert_eq!(budget(&tree, 64, ""), (64, "host"));
        assert_eq!(budget(&tree, 64, "TAMER_REQUEST=on"), (2, "request"));
        assert_eq!(budget(&tree.with(&format!("{SCOPE}/cpu.max"), "800000 100000"), 64, "TAMER_REQUEST=on").0, 8);
    }

    #[test]
    fn ranks_share_the_users_limit() {
        let tree = podman(100_000, 1)
            .with("/proc/self/limits", "Max processes   1024   4096   processes")
            .with("/proc/self/status", "Uid:\t1000\t1000\t1000\t1000\nCapEff:\t0")
            .with_task(Task { pid: 5, uid: 1000, threads: 24, ..Task::default() })
            .with_task(Task { pid: 6, uid: 0, threads: 900, ..Task::default() });
        assert_eq!(budget(&tree, 64, "OMPI_COMM_WORLD_LOCAL_SIZE=26"), (4, "ulimit_u"));
        assert_eq!(budget(&tree.with("/proc/self/status", "Uid:\t0"), 64, "MPI_LOCALNRANKS=26"), (64, "host"));
    }

    #[test]
    fn only_young_copies_under_the_same_limit_are_sharers() {
        let me = Task { pid: 50, exe: 7, started: 9000, cgroup: "/machine.slice/libpod-1f.scope", ..Task::default() };
        let tree = podman(324, 4)
            .with_self(me)
            .with_task(Task { pid: 51, started: 9400, ..me })
            .with_task(Task { pid: 10, started: 8000, ..me })
            .with_task(Task { pid: 52, exe: 8, ..me })
            .with_task(Task { pid: 53, cgroup: "/elsewhere", ..me });
        assert_eq!(budget(&tree, 64, ""), (20, "pids_max"));
    }

    #[test]
    fn a_high_limit_causes_no_scan() {
        let tree = podman(100_000, 900)
            .with("/proc/self/limits", "Max processes   500000   500000   processes")
            .with("/proc/loadavg", "0 0 0 1/3000 99");
        assert_eq!(budget(&tree, 64, ""), (64, "host"));
        assert_eq!(tree.scans.get(), 0);
    }

    #[test]
    fn with_no_files_the_mask_is_the_budget() {
        assert_eq!(budget(&Tree::default(), 2048, ""), (2048, "mask"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn all_ranks_fit_the_room(mask in 1..=64usize, pids in 0..5000u64, used in 0..200u64, ranks in 1..40u64) {
            let (cpus, _) = budget(&podman(pids, used), mask, &format!("LOCAL_WORLD_SIZE={ranks}"));
            let fits = |cpus: usize| cpus as u64 * 8 * ranks <= pids.saturating_sub(used);
            prop_assert!((1..=mask).contains(&cpus));
            prop_assert!(cpus == 1 || fits(cpus) || (cpus == mask && fits(mask * 9 / 10 + 1)));
            prop_assert!(cpus == mask || !fits(cpus + 1));
        }
    }
}
