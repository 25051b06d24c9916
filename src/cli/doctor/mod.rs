//! `tamer doctor`: the limits, what the kernel has recorded under them, and what to do.

mod advice;
mod blind_spots;
mod culprit;
mod events;
mod findings;
mod limits;
pub mod live;
mod prometheus;
mod reach;
mod recorded;
mod screen;
mod surroundings;
mod throttling;

use crate::args::DoctorOptions;
use crate::style;
use crate::subject::Subject;
use anyhow::Result;
use findings::Finding;
use recorded::Evidence;
use serde::Serialize;
use surroundings::Surroundings;
use tamer_core::cpus::{Cpus, List};
use tamer_core::kernel::{Probed, Probes};
use tamer_core::log::Cause;
use tamer_core::policy::view::View;
use tamer_sys::Linux;

/// The fields of `--json`.
#[derive(Serialize)]
struct Diagnosis {
    version: u64,
    tamer: &'static str,
    kernel: String,
    runtime: Option<&'static str>,
    /// The number that the library gives.
    budget: usize,
    /// The code of the limit that binds.
    bound_by: String,
    limits: Vec<limits::Row>,
    without_tamer: Seen,
    with_tamer: Seen,
    loaded: bool,
    seccomp: bool,
    /// `None` for another process, whose filter can't be tried.
    denied_calls: Option<Vec<&'static str>>,
    process: Option<live::Live>,
    evidence: Evidence,
    /// The verdict is the first.
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Seen {
    cpus: usize,
    mask: String,
}

pub fn doctor(options: &DoctorOptions) -> Result<u8> {
    let pid = options.pid;
    let environment = pid.map_or_else(|| Ok(Some(std::env::vars_os().collect())), live::environment)?;
    let is_readable = environment.is_some();
    let subject = Subject::new(pid, environment.unwrap_or_default())?;
    let (budget, surroundings) = (subject.budget(), Surroundings::of(&subject, pid));
    let tasks = limits::task_limits(&subject);
    let seccomp = subject.process.has_seccomp_filter();
    let is_denied = |&(call, _): &(Probed, _)| seccomp && Linux.is_filtered_in_child(call) == Some(true);
    let process = pid.map(|pid| live::Live::of(pid, &tasks, is_readable));
    let mut diagnosis = Diagnosis {
        version: 1,
        tamer: env!("CARGO_PKG_VERSION"),
        kernel: std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into(),
        runtime: surroundings.runtime.map(|runtime| runtime.name()),
        budget: budget.cpus,
        bound_by: told(&budget.bound).0,
        limits: limits::rows(&subject, &budget, &tasks),
        without_tamer: Seen {
            cpus: budget.host.unwrap_or(subject.mask.count()),
            mask: List(subject.mask.cpus()).to_string(),
        },
        with_tamer: Seen {
            cpus: budget.cpus,
            mask: List(View::new(&subject.mask[..], budget.cpus).cpus()).to_string(),
        },
        loaded: process.as_ref().map_or_else(|| subject.preloads_tamer(), |live| live.reach.loaded == Some(true)),
        seccomp,
        denied_calls: pid.is_none().then(|| Probed::ALL.into_iter().filter(is_denied).map(|(_, name)| name).collect()),
        process,
        evidence: Evidence::of(&subject, pid),
        findings: Vec::new(),
    };
    diagnosis.findings = findings::find(&diagnosis, &subject, &budget, &tasks, &surroundings);
    if options.json {
        style::json(&diagnosis)?
    } else if options.prometheus {
        prometheus::print(&diagnosis, &mut std::io::stdout().lock())?
    } else {
        screen::print(&diagnosis, &mut anstream::stdout().lock())?
    }
    Ok(u8::from(diagnosis.findings.iter().any(|finding| finding.problem)))
}

/// A cause's code, reason and fix, in the library's own words.
pub fn told(cause: &dyn Cause) -> (String, String, String) {
    let mut parts = Default::default();
    cause.tell(&mut |code, why, fix| parts = (code.into(), why.to_string(), fix.to_string()));
    parts
}
