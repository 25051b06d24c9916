//! What is wrong, or may go wrong.

use super::surroundings::Surroundings;
use super::{Diagnosis, advice, told};
use crate::style::plural;
use crate::subject::Subject;
use serde::Serialize;
use tamer_core::limits::census::{Scope, TaskLimit};
use tamer_core::limits::process::Rlimit;
use tamer_core::log::Cause;
use tamer_core::policy::budget::{Bound, Budget};
use tamer_core::policy::denial::Denial;
use tamer_core::policy::mpi;
use tamer_core::policy::refusal::Refusal;
use tamer_core::settings::Mode;
use tamer_sys::Linux;

#[derive(Serialize)]
pub struct Finding {
    pub cause: String,
    /// False for a note, which leaves the exit status at 0.
    pub problem: bool,
    pub message: String,
    /// Any one of these helps.
    pub commands: Vec<String>,
}

struct Examination<'a> {
    diagnosis: &'a Diagnosis,
    subject: &'a Subject,
    surroundings: &'a Surroundings,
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
    examination.count(budget);
    tasks.iter().for_each(|limit| examination.tasks(limit, budget));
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
    /// The command that loads tamer, unless it is at work already.
    fn cure(&self) -> Option<String> {
        (!self.diagnosis.loaded || self.subject.settings.mode != Mode::On).then(|| advice::load(self.surroundings))
    }

    fn add(&mut self, cause: &str, problem: bool, message: String, commands: impl IntoIterator<Item = String>) {
        self.findings.push(Finding { cause: cause.into(), problem, message, commands: commands.into_iter().collect() });
    }

    fn explained(&mut self, what: &str, cause: &dyn Cause, problem: bool, command: Option<String>) {
        let (code, why, fix) = told(cause);
        self.add(&code, problem, format!("{what}: {why}. {fix}"), command);
    }

    fn count(&mut self, budget: &Budget) {
        let (host, (code, why, _)) = (self.diagnosis.without_tamer.cpus, told(&budget.bound));
        if budget.cpus >= host || matches!(budget.bound, Bound::Setting) {
            return;
        }
        let (cure, mut raise) = (self.cure(), None);
        if let Bound::Tasks { limit, sharers, threads_per_cpu } = &budget.bound {
            let needed = limit.used + host as u64 * sharers * u64::from(*threads_per_cpu);
            raise = Some(advice::raise(&limit.scope, needed.next_power_of_two(), self.surroundings));
        }
        let pins = if self.subject.asker().mask < host { ", and pin to CPUs that they may not use," } else { "" };
        let message = match cure {
            Some(_) => format!("Programs size their pools for {host} CPUs{pins} but {} fit: {why}.", budget.cpus),
            None => format!("tamer reports {} of {host} CPUs: {why}.", budget.cpus),
        };
        self.add(&code, cure.is_some(), message, cure.into_iter().chain(raise));
    }

    fn tasks(&mut self, limit: &TaskLimit, budget: &Budget) {
        let raise = advice::raise(&limit.scope, limit.max.saturating_mul(4), self.surroundings);
        let full_size = budget.cpus as u64 * u64::from(self.subject.settings.threads_per_cpu);
        let copies = limit.room().checked_div(full_size).unwrap_or(u64::MAX);
        if limit.room() <= limit.max / 10 {
            let refusal = Refusal::Tasks { limit: limit.clone(), zombies: limit.zombies(&self.subject.process).all };
            self.explained("New threads and processes are about to be refused", &refusal, true, Some(raise));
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
        if let (Some(space), Some(stack)) = (process.rlimit(Rlimit::AddressSpace), process.rlimit(Rlimit::Stack))
            && let Some(stacks) = space.checked_div(stack)
            && stacks < self.diagnosis.budget as u64 * u64::from(settings.threads_per_cpu.max(1))
        {
            let (space, stack) = (space >> 10, stack >> 10);
            let message = format!(
                "ulimit -v ({space} KiB) has room for only {} of {stack} KiB (ulimit -s).",
                plural(stacks, "thread stack")
            );
            self.add(
                "address_space",
                true,
                message,
                [format!("ulimit -s {}", (stack / 2).min(8192)), "ulimit -v unlimited".into()],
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
            self.explained(what, &denial, is_certain && self.cure().is_some(), self.cure());
        }
    }
}
