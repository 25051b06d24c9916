//! `tamer doctor`: the limits, what the kernel has recorded under them, and what to do.

mod advice;
mod blind_spots;
mod culprit;
mod diagnosis;
mod events;
mod examination;
mod finding;
mod forecasts;
mod limits;
mod live;
mod maps;
mod overview;
mod owner;
mod pinner;
mod prometheus;
mod reach;
mod recorded;
mod screen;
mod status;
mod stuck;
mod surroundings;
mod survey;
mod throttling;
mod victim;
mod workers;

use crate::args::DoctorOptions;
use crate::style;
use crate::subject::Subject;
use crate::tasks::{self, Task};
use anyhow::{Result, bail, ensure};
use diagnosis::Diagnosis;
use examination::Examination;
use overview::Overview;
use pinner::Pin;
use surroundings::Surroundings;
use survey::Survey;

/// How often to start again, where the thread through which a process is read ends meanwhile.
const TRIES: usize = 3;

pub fn doctor(options: &DoctorOptions) -> Result<u8> {
    if options.all {
        return all_cgroups(options);
    }
    let diagnosis = match options.pid {
        Some(pid) => diagnose_running(Task::find(pid)?)?,
        None => diagnose(Subject::new(None, std::env::vars_os().collect())?, None),
    };
    if options.json {
        style::json(&diagnosis)?
    } else if options.prometheus {
        prometheus::print(&diagnosis, &mut std::io::stdout().lock())?
    } else {
        screen::print(&diagnosis, &mut anstream::stdout().lock())?
    }
    Ok(u8::from(diagnosis.findings.iter().any(|finding| finding.problem)))
}

fn all_cgroups(options: &DoctorOptions) -> Result<u8> {
    let survey = Survey::take();
    let overview = Overview::of(&survey);
    if options.json {
        style::json(&overview)?
    } else if options.prometheus {
        prometheus::print_all(&survey, &overview, &mut std::io::stdout().lock())?
    } else {
        screen::print_all(&overview, &mut anstream::stdout().lock())?
    }
    Ok(u8::from(overview.has_problem()))
}

/// The files of a thread that has ended are missing or empty, which would pass for no limit, or for no permission.
fn diagnose_running(process: Task) -> Result<Diagnosis> {
    let name = process.to_string();
    for _ in 0..TRIES {
        let thread = tasks::live_thread(process.id);
        let diagnosis = Subject::running(process.id).map(|subject| diagnose(subject, Some(process.id)));
        ensure!(
            process.is_alive(),
            "process {name} ended while doctor was looking at it; tamer doctor --all shows what its cgroup has recorded"
        );
        if tasks::live_thread(process.id) == thread {
            return diagnosis;
        }
    }
    bail!("the threads of process {name} end too fast to be read; tamer doctor --all shows its cgroup")
}

fn diagnose(mut subject: Subject, pid: Option<u32>) -> Diagnosis {
    let pin = Pin::of(pid.unwrap_or(std::process::id()), &subject);
    // A runtime's pin is no limit on a program that has tamer.
    subject.mask = pin.before_runtime.clone().unwrap_or(subject.mask);
    let subject = &subject;
    let (budget, surroundings, tasks) =
        (subject.budget(), Surroundings::of(subject, pid), limits::task_limits(subject));
    let diagnosis = Diagnosis::of(subject, &budget, &tasks, &surroundings, &pin);
    let mut examination = Examination::new(&diagnosis, subject, &surroundings);
    tasks.iter().for_each(|limit| examination.tasks(limit, &budget));
    examination.stuck();
    examination.spinning_pools();
    examination.recorded();
    examination.unreached(&budget);
    examination.unreadable(&budget);
    examination.count(&budget);
    examination.ranks(&budget);
    examination.memory();
    examination.open_files();
    examination.stacks();
    examination.denied_calls();
    examination.settings();
    let mut findings = examination.findings;
    findings.sort_by_key(|finding| !finding.problem);
    Diagnosis { findings, ..diagnosis }
}
