//! The diagnosis in Prometheus's text format, for node_exporter's textfile collector.

use super::diagnosis::{Diagnosis, Evidence};
use super::events::{Counts, MemoryLimit};
use super::throttling::Throttling;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, Write};
use tamer_core::log::Printable;

/// These have a series even where they are not found.
const CAUSES: [&str; 5] = ["throttled", "refused", "oom_killed", "unreached", "unreadable"];

type Label<'a> = (&'a str, &'a str);

#[derive(Default)]
struct Metrics {
    /// On every sample. They keep the files of several processes apart.
    labels: Vec<String>,
    /// The lines of each metric, which must stand together.
    families: BTreeMap<&'static str, String>,
}

pub fn print(diagnosis: &Diagnosis, to: &mut dyn Write) -> io::Result<()> {
    let mut metrics = Metrics::default();
    if let Some(live) = &diagnosis.process {
        metrics.labels = [("pid", &*live.pid.to_string()), ("program", &live.name)].iter().map(label).collect();
    }
    metrics.add_limits(diagnosis);
    metrics.add_evidence(&diagnosis.evidence);
    let problems: BTreeSet<_> = diagnosis.findings.iter().filter(|it| it.problem).map(|it| &*it.cause).collect();
    for cause in problems.union(&CAUSES.into()) {
        let is_found = u8::from(problems.contains(cause));
        metrics.add("problem", &[("cause", cause)], is_found, "Whether doctor finds a problem with this cause");
    }
    metrics.families.values().try_for_each(|lines| to.write_all(lines.as_bytes()))
}

impl Metrics {
    fn add_limits(&mut self, diagnosis: &Diagnosis) {
        self.add("cpu_budget", &[], diagnosis.budget, "CPUs that the library would report");
        self.add("host_cpus", &[], diagnosis.without_tamer.cpus, "CPUs that a program sees without the library");
        self.add("loaded", &[], u8::from(diagnosis.loaded), "Whether the library is loaded");
        if let Some(told) = diagnosis.process.as_ref().and_then(|live| live.reach.told) {
            self.add("cpu_told", &[], told, "CPUs that the library did report to the process");
        }
        for row in &diagnosis.limits {
            // The rest of `set_by` counts the sharers, and would start a new series at each change.
            let labels = &[("limit", row.code), ("set_by", row.set_by.split(", shared by").next().unwrap_or_default())];
            if let Some(cpus) = row.allows_cpus {
                self.add("limit_cpus", labels, cpus, "The budget that a limit alone would give");
            }
            if let Some(tasks) = row.tasks {
                self.add("tasks", labels, tasks.used, "Tasks in use under a limit");
                self.add("tasks_max", labels, tasks.max, "Tasks that a limit allows");
            }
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

    fn add(&mut self, name: &'static str, labels: &[Label], value: impl Display, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let heading = || format!("# HELP tamer_{name} {help}.\n# TYPE tamer_{name} {kind}\n");
        let labels: Vec<_> = self.labels.iter().cloned().chain(labels.iter().map(label)).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        *self.families.entry(name).or_insert_with(heading) += &format!("tamer_{name}{labels} {value}\n");
    }
}

fn label((name, value): &Label) -> String {
    format!("{name}=\"{}\"", Printable(value).to_string().replace('\\', r"\\").replace('"', "\\\""))
}
