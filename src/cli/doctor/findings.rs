//! What is wrong, worst first. The findings here follow from the limits; those in `recorded` from what has happened.

use super::surroundings::Surroundings;
use super::{Diagnosis, told};
use crate::cgroups::Cgroup;
use crate::style::{mebibytes, plural};
use crate::subject::Subject;
use serde::Serialize;
use tamer_core::limits::census::{Scope, TaskLimit};
use tamer_core::limits::host;
use tamer_core::limits::process::Rlimit;
use tamer_core::log::Cause;
use tamer_core::policy::budget::{Bound, Budget};
use tamer_core::policy::denial::Denial;
use tamer_core::policy::refusal::Refusal;
use tamer_core::policy::{memory, mpi};
use tamer_core::settings::Mode;
use tamer_sys::Linux;

#[derive(Serialize)]
pub struct Finding {
    pub cause: String,
    /// False for a note, which leaves the exit status at 0.
    pub problem: bool,
    pub message: String,
    /// Any one of these helps, and the first is the one to try.
    pub commands: Vec<String>,
}

pub struct Examination<'a> {
    pub diagnosis: &'a Diagnosis,
    pub subject: &'a Subject,
    pub surroundings: &'a Surroundings,
    findings: Vec<Finding>,
}

pub fn find(
    diagnosis: &Diagnosis,
    subject: &Subject,
    budget: &Budget,
    tasks: &[TaskLimit],
    surroundings: &Surroundings,
) -> Vec<Finding> {
    let mut examination = Examination { diagnosis, subject, surroundings, findings: Vec::new() };
    let evidence = &diagnosis.evidence;
    tasks.iter().for_each(|limit| examination.tasks(limit, budget));
    evidence.memory.iter().for_each(|memory| examination.oom_killed(memory));
    evidence.refusals.iter().for_each(|refusals| examination.refused(refusals));
    evidence.throttling.iter().for_each(|cpu| examination.throttled(cpu));
    examination.unreached(budget);
    examination.unreadable(budget);
    examination.count(budget);
    examination.ranks(budget);
    examination.memory();
    examination.stacks();
    examination.denied_calls();
    for (name, mistake) in &subject.mistakes {
        examination.explained(&format!("{} is ignored", name.display()), mistake, true, None);
    }
    let mut findings = examination.findings;
    findings.sort_by_key(|finding| !finding.problem);
    findings
}

impl Examination<'_> {
    /// The commands that load tamer, unless it is at work already.
    pub fn cure(&self) -> Vec<String> {
        if let Some(barrier) = self.diagnosis.process.as_ref().and_then(|live| live.reach.barrier) {
            return vec![self.surroundings.start_from_outside(barrier)];
        }
        match (self.subject.settings.mode, self.diagnosis.loaded) {
            (Mode::On, true) => Vec::new(),
            (mode, _) => self.surroundings.load((mode != Mode::On).then_some(("MODE", "on"))),
        }
    }

    pub fn add(&mut self, cause: &str, problem: bool, message: String, commands: impl IntoIterator<Item = String>) {
        self.findings.push(Finding { cause: cause.into(), problem, message, commands: commands.into_iter().collect() });
    }

    fn explained(&mut self, what: &str, cause: &dyn Cause, problem: bool, commands: impl IntoIterator<Item = String>) {
        let (code, why, fix) = told(cause);
        self.add(&code, problem, format!("{what}: {why}. {fix}"), commands);
    }

    fn raise_tasks(&self, scope: &Scope, tasks: u64) -> Option<String> {
        self.surroundings.raise_tasks(scope, tasks, &Cgroup::all_of(&self.subject.process, "pids"))
    }

    fn count(&mut self, budget: &Budget) {
        let (host, (code, why, _)) = (self.diagnosis.without_tamer.cpus, told(&budget.bound));
        // What the library does for a program that it can't reach, `unreached` has judged.
        let is_judged = self.unreached_process().is_some();
        if budget.cpus >= host || matches!(budget.bound, Bound::Setting) || is_judged {
            return;
        }
        let (cure, mut raise, mask) = (self.cure(), None, self.subject.asker().mask);
        if let Bound::Tasks { limit, sharers, threads_per_cpu } = &budget.bound {
            let needed = limit.used + host as u64 * sharers * u64::from(*threads_per_cpu);
            raise = self.raise_tasks(&limit.scope, needed.next_power_of_two());
        }
        let is_relieved = raise.is_none() && self.findings.iter().any(|it| it.cause == "throttled" && !it.problem);
        let pins = if mask < host { ", and pin to CPUs that they may not use" } else { "" };
        let message = match self.diagnosis.process.as_ref().and_then(|live| live.reach.told) {
            Some(told) if told != budget.cpus => {
                format!("tamer told it {told} of {host} CPUs. On a restart it would get {}: {why}.", budget.cpus)
            }
            _ if cure.is_empty() => format!("tamer reports {} of {host} CPUs: {why}.", budget.cpus),
            _ if is_relieved => format!("Its pools are still sized for {host} CPUs: give it tamer at its next start."),
            _ => format!(
                "Programs size their pools for {host} CPUs{pins}, but there is room for {}: {why}.",
                budget.cpus
            ),
        };
        self.add(&code, !cure.is_empty() && !is_relieved, message, cure.into_iter().chain(raise));
    }

    fn ranks(&mut self, budget: &Budget) {
        let (launch, settings) = (&self.subject.launch, &self.subject.settings);
        // Ranks that are bound, or have CPUs of their own from a scheduler, share none.
        let is_shared =
            matches!(budget.bound, Bound::Host | Bound::Quota(_) | Bound::Request { .. }) && budget.cpus > 1;
        if let Some(ranks @ 2..) = launch.local_ranks.filter(|_| is_shared && !settings.share_cpus) {
            let message = format!(
                "{ranks} ranks each size their pools for the same {} CPUs. TAMER_SHARE=cpus divides them.",
                budget.cpus
            );
            self.add("shared", false, message, self.surroundings.load(Some(("SHARE", "cpus"))));
        }
    }

    /// A limit near the host's own memory misleads no program by much.
    fn memory(&mut self) {
        let is_said = self.findings.iter().any(|finding| finding.cause == "oom_killed");
        if let Some(limit) = memory::work_out(&self.subject.process, &self.subject.launch).limit
            && let Some((host, _)) = host::memory(&Linux)
            && limit.total <= host / 2
            && !(is_said || self.subject.settings.report_memory_limit)
        {
            let message = format!(
                "Programs size their buffers for {} of memory, but the limit is {}. TAMER_MEMORY=limit tells them.",
                mebibytes(host),
                mebibytes(limit.total)
            );
            self.add("memory", false, message, self.surroundings.load(Some(("MEMORY", "limit"))));
        }
    }

    fn tasks(&mut self, limit: &TaskLimit, budget: &Budget) {
        let raise = self.raise_tasks(&limit.scope, limit.max.max(limit.used).saturating_mul(4));
        let full_size = budget.cpus as u64 * u64::from(self.subject.settings.threads_per_cpu);
        let copies = limit.room().checked_div(full_size).unwrap_or(u64::MAX);
        if limit.room() <= limit.max / 10 {
            let refusal = Refusal::Tasks { limit: limit.clone(), zombies: limit.zombies(&self.subject.process) };
            // The library's own fix is for a program whose call has just failed.
            let (code, why, fix) = told(&refusal);
            let fix = if code == limit.scope.code() { "" } else { &fix };
            let message = format!("New threads and processes are about to be refused: {why}. {fix}");
            self.add(&code, true, message.trim_end().into(), raise);
        } else if matches!(limit.scope, Scope::Cgroup(_) | Scope::User(_))
            && !matches!(budget.bound, Bound::Tasks { .. })
            && copies < budget.cpus as u64
        {
            let message = format!(
                "{limit}: room for {} with pools for {} CPUs. More ranks or copies would exhaust it, \
                 unless tamer shares it out.",
                plural(copies, "process"),
                budget.cpus
            );
            self.add(limit.scope.code(), false, message, self.cure());
        }
    }

    fn stacks(&mut self) {
        let (process, settings) = (&self.subject.process, &self.subject.settings);
        let threads = self.diagnosis.budget as u64 * u64::from(settings.threads_per_cpu.max(1));
        if let (Some(space), Some(stack)) = (process.rlimit(Rlimit::AddressSpace), process.rlimit(Rlimit::Stack))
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
                .raise_rlimit(Rlimit::AddressSpace, stack.saturating_mul(threads).saturating_add(space));
            self.add(
                "address_space",
                true,
                message,
                smaller.map(|kib| format!("ulimit -s {kib}")).into_iter().chain([raise]),
            );
        }
    }

    fn denied_calls(&mut self) {
        let Some(denied) = &self.diagnosis.denied_calls else { return };
        if denied.contains(&"clone3") {
            self.explained("pthread_create fails with EPERM from glibc 2.34 on", &Refusal::Clone3, true, None);
        }
        if denied.contains(&"sched_setaffinity") {
            self.explained("Pins fail", &Denial::Seccomp { capability: "SYS_NICE" }, true, None);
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
