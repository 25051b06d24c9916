//! The diagnosis in Prometheus's text format, for node_exporter's textfile collector.

use super::diagnosis::{Diagnosis, Evidence};
use super::events::{Counts, MemoryLimit};
use super::finding::Finding;
use super::limits::Tasks;
use super::overview::Overview;
use super::owner::Owner;
use super::survey::{PidsMax, Survey};
use super::throttling::Throttling;
use crate::style::Printable;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};
use tamer_core::proc::census::TaskLimit;
use tamer_core::proc::host;
use tamer_sys::Linux;

/// These have a series even where they are not found.
const CAUSES: [&str; 5] = ["throttled", "refused", "oom_killed", "unreached", "unreadable"];

type Label<'a> = (&'a str, &'a str);

#[derive(Default)]
struct Metrics {
    /// On every sample. They keep the files of several processes apart.
    labels: Vec<String>,
    /// The lines of each metric, which must stand together.
    families: BTreeMap<&'static str, String>,
    /// node_exporter drops a whole file that has one series twice, and two odd names may be printed alike.
    series: BTreeSet<String>,
}

pub fn print(diagnosis: &Diagnosis, to: &mut dyn Write) -> io::Result<()> {
    let mut metrics = Metrics::default();
    if let Some(live) = &diagnosis.process {
        metrics.labels = [("pid", &*live.pid.to_string()), ("program", &live.name)].iter().map(label).collect();
    }
    metrics.add_limits(diagnosis);
    metrics.add_evidence(&diagnosis.evidence);
    metrics.add_problems(diagnosis.findings.iter());
    metrics.write(to)
}

pub fn print_all(survey: &Survey, overview: &Overview, to: &mut dyn Write) -> io::Result<()> {
    let mut metrics = Metrics::default();
    metrics.add("cgroups", &[], overview.cgroups_seen, "Cgroups that doctor looked at");
    host::online_cpus(&Linux).into_iter().for_each(|cpus| metrics.add_host_cpus(cpus));
    for cpu in &survey.quotas {
        metrics.add_throttling(cpu);
        let labels = [("limit", "quota"), ("set_by", &format!("cgroup {}", cpu.cgroup.name))];
        metrics.add_limit(&labels, cpu.quota.map(|quota| quota.ceil() as usize), None);
    }
    for PidsMax { cgroup, used, max } in &survey.task_limits {
        let labels = [("limit", "pids_max"), ("set_by", &format!("cgroup {}", cgroup.name))];
        metrics.add_limit(&labels, None, Some(Tasks { used: *used, max: *max }));
    }
    if let Some(TaskLimit { used, max, scope }) = TaskLimit::of_host(&Linux) {
        metrics.add_limit(&[("limit", scope.code()), ("set_by", "sysctl")], None, Some(Tasks { used, max }));
    }
    metrics.add_refusals(&survey.refusals);
    metrics.add_kills(&survey.kills);
    survey.memory_limits.iter().for_each(|limit| metrics.add_memory(limit));
    for troubled in &overview.cgroups {
        let owner = troubled.owner.as_ref().map(Owner::to_string).unwrap_or_default();
        for finding in &troubled.findings {
            let labels = [("cgroup", &*troubled.cgroup), ("owner", &owner), ("cause", &finding.cause)];
            metrics.add("cgroup_problem", &labels, 1, "A problem that doctor finds in a cgroup");
        }
    }
    metrics.add_problems(overview.cgroups.iter().flat_map(|it| &it.findings).chain(&overview.findings));
    metrics.write(to)
}

impl Metrics {
    fn add_limits(&mut self, diagnosis: &Diagnosis) {
        self.add("cpu_budget", &[], diagnosis.budget, "CPUs that fit all the limits");
        self.add_host_cpus(diagnosis.without_tamer.cpus);
        self.add("loaded", &[], u8::from(diagnosis.loaded), "Whether the library is loaded");
        if let Some(told) = diagnosis.process.as_ref().and_then(|live| live.reach.told) {
            self.add("cpu_told", &[], told, "CPUs that the library did report to the process");
        }
        for row in &diagnosis.limits {
            // The rest of `set_by` counts the sharers, and would start a new series at each change.
            let labels = &[("limit", row.code), ("set_by", row.set_by.split(", shared by").next().unwrap_or_default())];
            self.add_limit(labels, row.allows_cpus, row.tasks);
        }
    }

    fn add_host_cpus(&mut self, cpus: usize) {
        self.add("host_cpus", &[], cpus, "CPUs that a program sees without the library");
    }

    fn add_limit(&mut self, labels: &[Label], cpus: Option<usize>, tasks: Option<Tasks>) {
        if let Some(cpus) = cpus {
            self.add("limit_cpus", labels, cpus, "CPUs that this limit alone would allow");
        }
        if let Some(tasks) = tasks {
            self.add("tasks", labels, tasks.used, "Threads and processes under a limit");
            self.add("tasks_max", labels, tasks.max, "Threads and processes that a limit allows");
        }
    }

    fn add_problems<'a>(&mut self, findings: impl Iterator<Item = &'a Finding>) {
        let problems: BTreeSet<_> = findings.filter(|it| it.problem).map(|it| &*it.cause).collect();
        for cause in problems.union(&CAUSES.into()) {
            let is_found = u8::from(problems.contains(cause));
            self.add("problem", &[("cause", cause)], is_found, "Whether doctor finds a problem with this cause");
        }
    }

    /// Every cgroup has its own series from the start: one that appears with its first event shows no increase.
    fn add_evidence(&mut self, Evidence { refusals, memory, quotas, .. }: &Evidence) {
        quotas.iter().for_each(|cpu| self.add_throttling(cpu));
        refusals.iter().for_each(|it| self.add_refusals(&it.each));
        memory.iter().for_each(|it| self.add_kills(&it.each));
        memory.iter().flat_map(|it| &it.limit).for_each(|limit| self.add_memory(limit));
    }

    fn add_throttling(&mut self, cpu: &Throttling) {
        let (labels, total) = (&[("cgroup", &*cpu.cgroup.name)], cpu.total);
        self.add("cpu_periods_total", labels, total.periods, "Periods of the quota in which the cgroup ran");
        self.add("cpu_throttled_periods_total", labels, total.throttled, "Periods in which it was throttled");
        self.add("cpu_throttled_seconds_total", labels, total.lost_seconds, "Time lost, summed over the CPUs");
        self.add("cpu_throttled_ratio", labels, cpu.now.share(), "The share throttled in the last second");
    }

    fn add_refusals(&mut self, each: &Counts) {
        for (cgroup, count) in each {
            let help = "Threads and processes that pids.max has refused";
            self.add("tasks_refused_total", &[("cgroup", &cgroup.name)], count, help);
        }
    }

    fn add_kills(&mut self, each: &Counts) {
        for (cgroup, count) in each {
            self.add("oom_kills_total", &[("cgroup", &cgroup.name)], count, "Processes that the OOM killer has killed");
        }
    }

    fn add_memory(&mut self, limit: &MemoryLimit) {
        let labels = &[("cgroup", &*limit.cgroup.name)];
        self.add("memory_limit_bytes", labels, limit.bytes, "The memory limit");
        self.add("memory_used_bytes", labels, limit.used_bytes, "Memory in use under it, with the page cache");
    }

    fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        self.families.values().try_for_each(|lines| to.write_all(lines.as_bytes()))
    }

    fn add(&mut self, name: &'static str, labels: &[Label], value: impl Display, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let heading = || format!("# HELP tamer_{name} {help}.\n# TYPE tamer_{name} {kind}\n");
        let labels: Vec<_> = self.labels.iter().cloned().chain(labels.iter().map(label)).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        if self.series.insert(format!("{name}{labels}")) {
            *self.families.entry(name).or_insert_with(heading) += &format!("tamer_{name}{labels} {value}\n");
        }
    }
}

fn label((name, value): &Label) -> String {
    format!("{name}=\"{}\"", Printable(value).to_string().replace('\\', r"\\").replace('"', "\\\""))
}
