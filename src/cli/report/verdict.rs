//! Whether tamer cured what the log shows, and the value to set.

use super::signs::Signs;
use super::sums::{Group, Sums};
use crate::style::plural;
use serde::Serialize;

/// The causes whose records have a `limit`, and its name.
const LIMITS: [(&str, &str); 5] = [
    ("pids_max", "pids.max"),
    ("ulimit_u", "ulimit -u"),
    ("threads_max", "kernel.threads-max"),
    ("pid_max", "kernel.pid_max"),
    ("max_map_count", "vm.max_map_count"),
];

#[derive(Serialize)]
pub struct Verdict {
    /// `None` where the log can't tell.
    pub cured: Option<bool>,
    pub message: String,
    /// Any one of these helps.
    set: Vec<Advice>,
}

#[derive(Serialize)]
struct Advice {
    name: &'static str,
    value: String,
}

impl Verdict {
    /// `groups` has the worst first. A log that was not read whole can show a failure, but not a cure.
    pub fn of(groups: &[Group], is_whole: bool, sums: &Sums) -> Self {
        let find = |test: fn(&Signs) -> bool| groups.iter().find(|group| test(&group.signs));
        let about = |group: &Group| format!("{} ({})", group.program, group.cause);
        if let Some(group) = find(Signs::failed) {
            let what = match group.signs.errors {
                0 => format!("{} was still waiting when the log ended", about(group)),
                errors => format!("{} had {}", about(group), plural(errors, "error")),
            };
            let observes = find(|signs| signs.observed).map(|_| Advice::mode_on());
            let set = observes.into_iter().chain(higher_limit(group)).chain(fewer_cpus(group, groups));
            let set = set.chain(fewer_jobs(group)).chain(more_memory(group));
            Self::new(Some(false), format!("Not cured: {what}"), set.collect(), &group.fix)
        } else if find(|signs| signs.observed).is_some() {
            Self::new(Some(false), "Not cured: tamer only observed".into(), vec![Advice::mode_on()], "")
        } else if let Some(group) = find(|signs| signs.warned) {
            Self::new(Some(false), format!("Not cured: {} has a warning", about(group)), Vec::new(), &group.fix)
        } else if !is_whole {
            Self::new(None, "No verdict: part of the log could not be read".into(), Vec::new(), "")
        } else if let Some(group) = find(|signs| signs.waits > 0) {
            let what = format!("Cured, but {} had {}", about(group), plural(group.signs.waits, "wait"));
            Self::new(Some(true), what, Vec::from_iter(higher_limit(group)), &group.fix)
        } else if let Some(group) = find(|signs| signs.jobs.is_some()) {
            let what = format!("Cured: {} held jobs back until they fitted", about(group));
            Self::new(Some(true), what, Vec::from_iter(fewer_jobs(group)), "")
        } else if groups.is_empty() && sums.skipped.is_empty() {
            Self::new(
                None,
                "Nothing happened: the log is empty".into(),
                Vec::new(),
                "tamer is silent when all is well. To log every count that it lowers, set TAMER_LOG=info.",
            )
        } else if groups.is_empty() {
            let why = "tamer is silent when all is well, and TAMER_LOG=info shows that it is loaded.";
            Self::new(None, "No verdict: there is no event".into(), Vec::new(), why)
        } else {
            let has_changes = !sums.changes.is_empty();
            let what = match find(|signs| signs.cures > 0) {
                Some(_) => "Cured: no call failed",
                None if has_changes => "No call failed",
                None => "Nothing to cure",
            };
            let advice = if has_changes {
                "If the job fails only with tamer, undo one of the changes."
            } else {
                "There is nothing to set."
            };
            Self::new(Some(true), what.into(), Vec::new(), advice)
        }
    }

    /// `otherwise` is the advice where there is no value to set.
    fn new(cured: Option<bool>, what: String, set: Vec<Advice>, otherwise: &str) -> Self {
        let choices: Vec<_> = set.iter().map(|it| format!("{} to {}", it.name, it.value)).collect();
        let advice = if set.is_empty() { otherwise.into() } else { format!("Set {}.", choices.join(", or ")) };
        Self { cured, message: format!("{what}. {advice}").trim_end().into(), set }
    }
}

impl Advice {
    fn mode_on() -> Self {
        Self { name: "TAMER_MODE", value: "on".into() }
    }
}

/// Room for each call that was refused. A program that stops at its first refusal shows too few, and one that tries
/// again too many, so the result is kept between 4 and 16 times the limit.
fn higher_limit(group: &Group) -> Option<Advice> {
    let (name, limit) = (LIMITS.iter().find(|(cause, _)| *cause == group.cause)?.1, u64::from(group.signs.limit?));
    let wanted = limit.saturating_add(group.signs.errors).saturating_add(group.signs.waits);
    let value = wanted.checked_next_power_of_two()?.clamp(limit.saturating_mul(4), limit.saturating_mul(16));
    Some(Advice { name, value: value.to_string() })
}

/// Only for a program that asked for a count, and ran out of tasks all the same.
fn fewer_cpus(group: &Group, groups: &[Group]) -> Option<Advice> {
    let count = groups.iter().filter(|other| other.program == group.program).filter_map(|it| it.signs.cpus).min()?;
    (count > 1 && group.signs.limit.is_some()).then(|| Advice { name: "TAMER_CPUS", value: (count / 2).to_string() })
}

fn fewer_jobs(group: &Group) -> Option<Advice> {
    let name = if group.cause == "oom_workers" { "TAMER_CPUS" } else { "-j" };
    Some(Advice { name, value: group.signs.jobs?.to_string() })
}

/// A killed process does not show how much it wanted, so this is a first step.
fn more_memory(group: &Group) -> Option<Advice> {
    let mebibytes = group.signs.memory_limit?.div_ceil(1 << 20);
    Some(Advice { name: "the memory limit", value: format!("{}M", mebibytes * 2) })
}
