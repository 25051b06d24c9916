//! Gathers the findings about one process. `forecasts` and `blind_spots` add theirs through this.

use super::diagnosis::Diagnosis;
use super::finding::Finding;
use super::recorded::Adviser;
use super::surroundings::Surroundings;
use super::victim::KernelLog;
use crate::subject::Subject;
use tamer_core::call::callers;
use tamer_core::settings::{Mode, names};
use tamer_core::status::Activity;
use tamer_core::text::matches_any;

pub struct Examination<'a> {
    pub diagnosis: &'a Diagnosis,
    pub subject: &'a Subject,
    pub surroundings: &'a Surroundings,
    pub findings: Vec<Finding>,
}

impl<'a> Examination<'a> {
    pub fn new(diagnosis: &'a Diagnosis, subject: &'a Subject, surroundings: &'a Surroundings) -> Self {
        Self { diagnosis, subject, surroundings, findings: Vec::new() }
    }

    pub fn add(&mut self, cause: &str, problem: bool, message: String, commands: impl IntoIterator<Item = String>) {
        self.findings.push(Finding::new(cause, problem, message, commands));
    }

    /// The commands that load tamer, unless it is at work already.
    pub fn cure(&self) -> Vec<String> {
        if let Some(barrier) = self.diagnosis.process.as_ref().and_then(|live| live.reach.barrier) {
            return vec![self.surroundings.start_from_outside(barrier)];
        }
        match (self.subject.settings.mode, self.left_out_by()) {
            (Mode::On, None) if self.diagnosis.loaded => Vec::new(),
            (Mode::On, list) => self.surroundings.load(list.map(|list| (list, ""))),
            _ => self.surroundings.load(Some(("MODE", "on"))),
        }
    }

    /// The list, without its prefix, that keeps tamer from the process; or with no process, from some programs.
    pub fn left_out_by(&self) -> Option<&'static str> {
        let settings = &self.subject.settings;
        let Some(live) = &self.diagnosis.process else {
            let is_set = |list| names(list).next().is_some();
            let only_some = is_set(&settings.only) && !names(&settings.only).any(|name| name == b"*");
            return is_set(&settings.skip).then_some("SKIP").or(only_some.then_some("ONLY"));
        };
        let has = |list| live.program_names.iter().any(|name| matches_any(names(list), name));
        // The library's own word counts where it can be read, since a process may have changed its names.
        let is_selected = live.reach.activity().map_or_else(
            || callers::is_selected(settings, live.program_names.each_ref().map(Vec::as_slice)),
            |activity| activity != Activity::Skipped,
        );
        match is_selected {
            true => has(&settings.see_host).then_some("SEE_HOST"),
            false if has(&settings.skip) || names(&settings.only).next().is_none() => Some("SKIP"),
            false => Some("ONLY"),
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.findings.iter().any(|finding| finding.cause == "stuck")
    }

    pub fn recorded(&mut self) {
        let evidence = &self.diagnosis.evidence;
        let adviser = Adviser {
            surroundings: self.surroundings,
            subject: Some(self.subject),
            budget: Some(self.diagnosis.budget),
            cure: self.cure(),
        };
        self.findings
            .extend(evidence.memory.as_ref().and_then(|memory| adviser.oom_killed(memory, &KernelLog::default())));
        self.findings.extend(evidence.refusals.as_ref().and_then(|refusals| adviser.refused(refusals)));
        self.findings.extend(evidence.throttling.as_ref().and_then(|cpu| adviser.throttled(cpu)));
    }
}
