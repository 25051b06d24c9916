//! The findings that follow from the limits. Those in `recorded` follow from what has happened.

use super::examination::Examination;
use super::recorded;
use crate::cgroups::Cgroup;
use crate::style::{Explanation, explain, mebibytes, plural};
use tamer_core::budget::fit::{Bound, Budget};
use tamer_core::denials::denial::Denial;
use tamer_core::denials::mpi;
use tamer_core::log::Cause;
use tamer_core::proc::census::{Scope, TaskLimit};
use tamer_core::proc::host;
use tamer_core::proc::memory::SetBy;
use tamer_core::proc::process::Rlimit;
use tamer_core::queue::refusal::Refusal;
use tamer_core::settings::Fitted;
use tamer_core::view::descriptors::{NO_LIMIT, REPORTED};
use tamer_core::view::memory;
use tamer_sys::Linux;

/// Few workers are smaller.
const LITTLE_FOR_A_CPU: u64 = 48 << 20;

impl Examination<'_> {
    fn explained(&mut self, what: &str, cause: &dyn Cause, problem: bool, commands: impl IntoIterator<Item = String>) {
        let Explanation { code, why, fix } = explain(cause);
        self.add(&code, problem, format!("{what}: {why}. {fix}"), commands);
    }

    fn raise_tasks(&self, scope: &Scope, tasks: u64) -> Vec<String> {
        self.surroundings.raise_tasks(scope, tasks, &Cgroup::all_of(&self.subject.process, "pids"))
    }

    pub fn count(&mut self, budget: &Budget) {
        let (host, Explanation { code, why, .. }) = (self.diagnosis.without_tamer.cpus, explain(&budget.bound));
        // What the library does for a program that it can't reach, `unreached` has judged.
        let is_judged = self.unreached_process().is_some();
        // To fit the pools to that mask would cure nothing.
        let is_pin = matches!(budget.bound, Bound::Mask) && self.is_stuck();
        if is_pin || budget.cpus >= host || matches!(budget.bound, Bound::Setting) || is_judged {
            return;
        }
        let (cure, mut raise, mask) = (self.cure(), Vec::new(), self.subject.asker().mask);
        if let Bound::Tasks { limit, sharers, threads_per_cpu } = &budget.bound {
            let needed = limit.used + host as u64 * sharers * u64::from(*threads_per_cpu);
            raise = self.raise_tasks(&limit.scope, needed.next_power_of_two());
        }
        let is_relieved = raise.is_empty() && self.findings.iter().any(|it| it.cause == "throttled" && !it.problem);
        let pins = if mask < host { ", and pin threads to CPUs that they may not use" } else { "" };
        let live = self.diagnosis.process.as_ref();
        let left_out = self.left_out_by().filter(|_| self.diagnosis.loaded);
        let count = budget.count;
        let for_pools = if count > budget.cpus { ", and 1 to BLAS and OpenMP" } else { "" };
        let message = match (left_out, live.and_then(|live| live.reach.told)) {
            (Some(list), _) if !is_relieved => format!(
                "tamer is loaded, but TAMER_{list} leaves {} for {host} CPUs, where there is room for {}: {why}.",
                if live.is_some() { "this process to size its pools" } else { "some programs to size their pools" },
                budget.cpus
            ),
            (_, Some(told)) if told != count => {
                format!("tamer reported {told} of {host} CPUs to it. On a restart it would get {count}: {why}.")
            }
            _ if cure.is_empty() => format!("tamer reports {count} of {host} CPUs{for_pools}: {why}."),
            _ if is_relieved => format!("Its pools are still sized for {host} CPUs: give it tamer at its next start."),
            _ => format!(
                "Programs size their thread pools for {host} CPUs{pins}, but there is room for {}: {why}.",
                budget.cpus
            ),
        };
        self.add(&code, !cure.is_empty() && !is_relieved, message, cure.into_iter().chain(raise));
    }

    pub fn ranks(&mut self, budget: &Budget) {
        let (launch, settings) = (&self.subject.launch, &self.subject.settings);
        // Ranks that are bound, or have CPUs of their own from a scheduler, share none.
        let is_shared =
            matches!(budget.bound, Bound::Host | Bound::Quota { .. } | Bound::Request { .. }) && budget.cpus > 1;
        if let Some(ranks @ 2..) = launch.local_ranks.filter(|_| is_shared && !settings.share_cpus) {
            let message = format!(
                "{ranks} ranks each size their pools for the same {} CPUs. By default tamer divides the CPUs only for \
                 BLAS and OpenMP; TAMER_SHARE=cpus divides them for every pool.",
                budget.cpus
            );
            self.add("shared", false, message, self.surroundings.load(Some(("SHARE", "cpus"))));
        }
    }

    /// A limit near the host's own memory misleads no program by much.
    pub fn memory(&mut self) {
        let is_said = self.findings.iter().any(|finding| finding.cause == "oom_killed");
        let Some(limit) = memory::work_out(&self.subject.process, &self.subject.launch).limit.filter(|_| !is_said)
        else {
            return;
        };
        let (cpus, size) = (self.diagnosis.budget as u64, mebibytes(limit.total));
        if cpus > 2 && limit.total / cpus < LITTLE_FOR_A_CPU && matches!(limit.set_by, SetBy::Cgroup(_)) {
            let fitting = recorded::cpus_that_fit(limit.total, 0).min(cpus / 2);
            let message = format!(
                "The memory limit of {size} leaves {} for each of {cpus} CPUs, so a program that starts a worker for each \
                 will be killed. tamer fits Jest, Vitest, pytest-xdist, gunicorn and Celery by itself, and any other with \
                 TAMER_CPUS={fitting}.",
                mebibytes(limit.total / cpus)
            );
            // A process that is running has got past its start.
            let problem = self.surroundings.pid.is_none() && !self.cure().is_empty();
            self.add("worker_memory", problem, message, self.surroundings.load(Some(("CPUS", &fitting.to_string()))));
        }
        if let Some((host, _)) = host::memory(&Linux)
            && limit.total <= host / 2
            && self.subject.settings.memory != Fitted::All
        {
            let message = format!(
                "Some programs size their buffers for {} of memory, but the limit is {size}. With tamer, sort, mksquashfs \
                 and ImageMagick see the limit, and with TAMER_MEMORY=limit every program does.",
                mebibytes(host)
            );
            self.add("memory", false, message, self.surroundings.load(Some(("MEMORY", "limit"))));
        }
    }

    pub fn open_files(&mut self) {
        let line = self.surroundings.rlimits.lines().find_map(|line| line.strip_prefix("Max open files"));
        let limits: Vec<u64> = line.unwrap_or_default().split_whitespace().map_while(|it| it.parse().ok()).collect();
        if let [soft, hard @ (NO_LIMIT..)] = limits[..] {
            let cure = self.cure();
            let message = format!(
                "The limit on open files is {hard}. Programs that make a table of that size, or close each descriptor in \
                 turn, fail or never start: HAProxy, xinetd, Celery. tamer reports {REPORTED} to them."
            );
            let by_hand = (!cure.is_empty()).then(|| format!("prlimit --nofile={} -- COMMAND", soft.min(REPORTED)));
            self.add("open_files", !cure.is_empty(), message, cure.into_iter().chain(by_hand));
        }
    }

    pub fn tasks(&mut self, limit: &TaskLimit, budget: &Budget) {
        let raise = self.raise_tasks(&limit.scope, limit.max.max(limit.used).saturating_mul(4));
        let full_size = budget.cpus as u64 * u64::from(self.subject.asker().threads_per_cpu);
        let copies = limit.room().checked_div(full_size).unwrap_or(u64::MAX);
        if recorded::is_nearly_full(limit.room(), limit.max) {
            let refusal = Refusal::under(limit.zombies(&self.subject.process), limit.clone());
            // The library's own words are for a program whose call has just failed.
            let Explanation { code, why, fix } = explain(&refusal);
            let state = if code == limit.scope.code() { format!("{limit}.") } else { format!("{why}. {fix}") };
            let refused = self.diagnosis.evidence.refusals.as_ref().filter(|it| it.are_due_to(&limit.scope));
            let message = format!("{}: {state}", recorded::at_limit(limit.room(), refused));
            self.add(&code, true, message, raise);
        } else if matches!(limit.scope, Scope::Cgroup(_) | Scope::User(_))
            && !matches!(budget.bound, Bound::Tasks { .. })
            && copies < budget.cpus as u64
        {
            let message = format!(
                "{limit}: room for {} with pools for {} CPUs. More ranks or copies would exhaust it, \
                 unless tamer divides it among them.",
                plural(copies, "process"),
                budget.cpus
            );
            self.add(limit.scope.code(), false, message, self.cure());
        }
    }

    pub fn stacks(&mut self) {
        let process = &self.subject.process;
        let threads = self.diagnosis.budget as u64 * u64::from(self.subject.asker().threads_per_cpu.max(1));
        if let (Some(space), Some(stack)) = (process.rlimit(Rlimit::ADDRESS_SPACE), process.rlimit(Rlimit::STACK))
            && let Some(stacks) = space.checked_div(stack).filter(|&stacks| stacks < threads)
        {
            let (room, [space_kib, stack_kib]) = (plural(stacks, "thread stack"), [space >> 10, stack >> 10]);
            let message =
                format!("ulimit -v ({space_kib} KiB) has room for only {room} of {stack_kib} KiB (ulimit -s).");
            // Half of the space is left for the rest of the program. Few programs run on less than 256 KiB of stack.
            let smaller =
                Some((space_kib / 2 / threads).min(8192)).filter(|&kib| kib >= 256 && self.surroundings.pid.is_none());
            let raise = self
                .surroundings
                .raise_rlimit(Rlimit::ADDRESS_SPACE, stack.saturating_mul(threads).saturating_add(space));
            self.add(
                "address_space",
                true,
                message,
                smaller.map(|kib| format!("ulimit -s {kib}")).into_iter().chain([raise]),
            );
        }
    }

    pub fn settings(&mut self) {
        for (name, mistake) in &self.subject.mistakes {
            self.explained(&format!("{} is ignored", name.display()), mistake, true, None);
        }
    }

    pub fn denied_calls(&mut self) {
        let Some(denied) = &self.diagnosis.denied_calls else { return };
        if denied.contains(&"clone3") {
            self.explained("pthread_create fails with EPERM from glibc 2.34 on", &Refusal::Clone3, true, None);
        }
        if denied.contains(&"sched_setaffinity") {
            self.explained("Threads can't be pinned to CPUs", &Denial::Seccomp { capability: "SYS_NICE" }, true, None);
        }
        if let Some(denial) = mpi::obstacle(&self.subject.process, &Linux) {
            // A user namespace only matters if each rank gets its own.
            let is_certain = !matches!(denial, Denial::UserNamespace) || self.subject.launch.is_mpi_rank;
            let what = if is_certain {
                "MPI ranks can't use process_vm_readv"
            } else {
                "MPI ranks can't use process_vm_readv across containers"
            };
            self.explained(what, &denial, is_certain && !self.cure().is_empty(), self.cure());
        }
    }
}
