//! The table of limits.

use super::pinner::Pin;
use crate::style::{explain, mebibytes};
use crate::subject::Subject;
use serde::Serialize;
use tamer_core::budget::fit::{Bound, Budget};
use tamer_core::cpus::{Cpus, List};
use tamer_core::proc::census::{Scope, TaskLimit};
use tamer_core::proc::memory::{Memory, SetBy};
use tamer_core::proc::{Fault, cgroup};
use tamer_core::view::memory;
use tamer_sys::Linux;

#[derive(Serialize)]
pub struct Row {
    pub code: &'static str,
    pub name: &'static str,
    pub value: String,
    /// The budget that this limit alone would give.
    pub allows_cpus: Option<usize>,
    pub set_by: String,
    pub binds: bool,
    pub tasks: Option<Tasks>,
}

#[derive(Serialize, Clone, Copy)]
pub struct Tasks {
    pub used: u64,
    pub max: u64,
}

/// Every `pids.max` that is set, `ulimit -u` where it is enforced, and the kernel's own.
pub fn task_limits(subject: &Subject) -> Vec<TaskLimit> {
    let mut limits = Vec::new();
    cgroup::for_each_pids_limit(&subject.process, &mut |max, used, group| {
        limits.push(TaskLimit { max, used, scope: Scope::Cgroup(group) })
    });
    limits.extend(TaskLimit::of_user(&subject.process, |_| false));
    limits.extend(TaskLimit::of_host(&Linux));
    limits
}

pub fn rows(subject: &Subject, budget: &Budget, tasks: &[TaskLimit], pin: &Pin) -> Vec<Row> {
    let bound_by = explain(&budget.bound).code;
    let row = |code, name, value: String, allows_cpus, set_by: &str| Row {
        code,
        name,
        value,
        allows_cpus,
        set_by: set_by.into(),
        binds: code == bound_by,
        tasks: None,
    };
    let count = |code, name, cpus: usize| row(code, name, cpus.to_string(), Some(cpus), "the environment");
    let (quota, memory) = (cgroup::quota(&subject.process), memory::work_out(&subject.process, &subject.launch));
    let lacking = |fault: &Option<Fault>| if fault.is_some() { "unknown" } else { "none" }.into();
    let mut rows = vec![
        row(
            "host",
            "online CPUs",
            budget.host.map_or("unknown".into(), |cpus| cpus.to_string()),
            budget.host,
            "the host",
        ),
        row(
            "mask",
            "affinity mask",
            List(pin.mask.cpus()).to_string(),
            Some(subject.mask.count()),
            &pin.pinner.to_string(),
        ),
        match &quota.limit {
            Some(quota) => row(
                "quota",
                "CPU quota",
                format!("{quota} CPU{}", if quota.to_string() == "1" { "" } else { "s" }),
                Some(quota.cpus()),
                &format!("cgroup {}", quota.group),
            ),
            None => row("quota", "CPU quota", lacking(&quota.fault), None, ""),
        },
    ];
    rows.extend(subject.settings.cpus.map(|cpus| count("setting", "TAMER_CPUS", cpus)));
    let grant = subject.launch.job.as_ref().and_then(|job| Some((job.scheduler, job.allocation.cpus(&Linux).limit?)));
    rows.extend(grant.map(|(scheduler, (cpus, source))| count(scheduler.code, source, cpus as usize)));
    rows.extend(tasks.iter().map(|limit| task_row(subject, budget, limit)));
    match &budget.bound {
        Bound::Request { millicpus } => {
            rows.push(row("request", "CPU request", format!("{millicpus}m"), Some(budget.cpus), "the cgroup's weight"))
        }
        Bound::Shared { pool, sharers } => rows.push(row(
            "shared",
            "TAMER_SHARE",
            format!("{pool} CPUs among {sharers}"),
            Some(budget.cpus),
            "the environment",
        )),
        _ => {}
    }
    rows.push(match memory.limit {
        Some(Memory { total, free, set_by }) => {
            let set_by = match set_by {
                SetBy::Cgroup(group) => format!("cgroup {group}"),
                SetBy::Scheduler(scheduler) => scheduler.name.into(),
            };
            row("memory", "memory", format!("{} of {}", (total - free) >> 20, mebibytes(total)), None, &set_by)
        }
        None => row("memory", "memory", lacking(&memory.fault), None, ""),
    });
    rows
}

fn task_row(subject: &Subject, budget: &Budget, limit: &TaskLimit) -> Row {
    let (name, mut set_by, is_in_budget) = match &limit.scope {
        Scope::Cgroup(group) => ("pids.max", format!("cgroup {group}"), true),
        Scope::User(uid) => ("ulimit -u", format!("uid {uid}"), true),
        Scope::ThreadsMax => ("threads-max", "sysctl".into(), false),
        Scope::PidMax => ("pid_max", "sysctl".into(), false),
    };
    let asker = subject.asker();
    let sharers = (is_in_budget && asker.threads_per_cpu > 0).then(|| asker.sharers(&subject.process, limit));
    if let Some(count @ 2..) = sharers {
        set_by += &format!(", shared by {count} processes");
    }
    let binds = matches!(&budget.bound, Bound::Tasks { limit: binding, .. } if binding.scope == limit.scope);
    Row {
        code: limit.scope.code(),
        name,
        value: format!("{} of {} threads", limit.used, limit.max),
        // The count may have changed since the budget was worked out.
        allows_cpus: if binds { Some(budget.cpus) } else { sharers.map(|count| asker.cpus_that_fit(limit, count)) },
        set_by,
        binds,
        tasks: Some(Tasks { used: limit.used, max: limit.max }),
    }
}
