//! Whether tamer cured what the log shows, and the value to set.

use super::sums::{Group, Record};
use crate::style::plural;
use serde::Serialize;
use tamer_core::log::Level;

/// The events in which tamer put something right.
const CURES: [&str; 5] = ["waited", "moved", "cut", "switched", "fitted"];
/// The causes whose messages have `USED of MAX`, and the name of that limit.
const LIMITS: [(&str, &str); 5] = [
    ("pids_max", "pids.max"),
    ("ulimit_u", "ulimit -u"),
    ("threads_max", "kernel.threads-max"),
    ("pid_max", "kernel.pid_max"),
    ("max_map_count", "vm.max_map_count"),
];

/// What a group's records add up to.
#[derive(Default, Clone)]
pub struct Signs {
    errors: u64,
    cures: u64,
    waits: u64,
    /// A wait was under way. Its end is another event, unless the process hung or was killed.
    waiting: bool,
    observed: bool,
    /// A warning of any other kind.
    warned: bool,
    /// The highest limit that was met.
    limit: Option<u64>,
    /// The lowest count that the program was given. `None` if it is not known to have asked.
    told: Option<u64>,
}

impl Signs {
    pub fn note(&mut self, record: &Record, level: Level) {
        let add = |sum: &mut u64| *sum = sum.saturating_add(record.count);
        match (level, record.event) {
            (Level::Error, _) => add(&mut self.errors),
            (_, "waiting") => self.waiting = true,
            (_, "observed") => self.observed = true,
            (_, event) if CURES.contains(&event) => add(&mut self.cures),
            (level, _) => self.warned |= level == Level::Warn,
        }
        if record.event == "waited" {
            add(&mut self.waits);
        }
        let share = |unit| share_before(record.message, unit);
        self.limit = self.limit.max(share(" tasks").or_else(|| share(" memory mappings")).map(|(_, max)| max));
        self.told = self.told.into_iter().chain(share(" CPUs").map(|(told, _)| told)).min();
    }

    fn failed(&self) -> bool {
        self.errors > 0 || (self.waiting && self.waits == 0)
    }
}

/// The figures of `A of B` that stand before `unit`.
fn share_before(message: &str, unit: &str) -> Option<(u64, u64)> {
    let mut words = message.split_once(unit)?.0.rsplit(' ');
    let (whole, of, part) = (words.next()?, words.next()?, words.next()?);
    part.parse().ok().zip(whole.parse().ok()).filter(|_| of == "of")
}

#[derive(Serialize)]
pub struct Verdict {
    /// `None` where the log can't tell.
    pub cured: Option<bool>,
    pub message: String,
    /// Any one of these helps.
    set: Vec<Setting>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
}

impl Verdict {
    /// `groups` has the worst first. A log that was not read whole can show a failure, but not a cure.
    pub fn of(groups: &[Group], is_whole: bool) -> Self {
        let find = |test: fn(&Signs) -> bool| groups.iter().find(|group| test(&group.signs));
        let about = |group: &Group| format!("{} ({})", group.program, group.cause);
        if let Some(group) = find(Signs::failed) {
            let what = match group.signs.errors {
                0 => format!("{} was still waiting when the log ended", about(group)),
                errors => format!("{} had {}", about(group), plural(errors, "error")),
            };
            let observes = find(|signs| signs.observed).map(|_| Setting::mode_on());
            let set = observes.into_iter().chain(higher_limit(group)).chain(fewer_cpus(group, groups));
            Self::new(Some(false), format!("Not cured: {what}"), set.collect(), &group.fix)
        } else if find(|signs| signs.observed).is_some() {
            Self::new(Some(false), "Not cured: tamer only observed".into(), vec![Setting::mode_on()], "")
        } else if let Some(group) = find(|signs| signs.warned) {
            Self::new(Some(false), format!("Not cured: {} has a warning", about(group)), Vec::new(), &group.fix)
        } else if !is_whole {
            Self::new(None, "No verdict: part of the log could not be read".into(), Vec::new(), "")
        } else if let Some(group) = find(|signs| signs.waits > 0) {
            let what = format!("Cured, but {} had {}", about(group), plural(group.signs.waits, "wait"));
            Self::new(Some(true), what, Vec::from_iter(higher_limit(group)), &group.fix)
        } else if groups.is_empty() {
            let why = "tamer is silent when all is well, and TAMER_LOG=info shows that it is loaded.";
            Self::new(None, "No verdict: there is no event".into(), Vec::new(), why)
        } else {
            let what =
                if find(|signs| signs.cures > 0).is_some() { "Cured: no call failed" } else { "Nothing to cure" };
            Self::new(Some(true), what.into(), Vec::new(), "There is nothing to set.")
        }
    }

    /// `otherwise` is the advice where there is no value to set.
    fn new(cured: Option<bool>, what: String, set: Vec<Setting>, otherwise: &str) -> Self {
        let choices: Vec<_> = set.iter().map(|it| format!("{} to {}", it.name, it.value)).collect();
        let advice = if set.is_empty() { otherwise.into() } else { format!("Set {}.", choices.join(", or ")) };
        Self { cured, message: format!("{what}. {advice}").trim_end().into(), set }
    }
}

impl Setting {
    fn mode_on() -> Self {
        Self { name: "TAMER_MODE", value: "on".into() }
    }
}

/// Room for each call that was refused. A program that stops at its first refusal shows too few, and one that tries
/// again too many, so the result is kept between 4 and 16 times the limit.
fn higher_limit(group: &Group) -> Option<Setting> {
    let (name, limit) = (LIMITS.iter().find(|(cause, _)| *cause == group.cause)?.1, group.signs.limit?);
    let wanted = limit.saturating_add(group.signs.errors).saturating_add(group.signs.waits);
    let value = wanted.checked_next_power_of_two()?.clamp(limit.saturating_mul(4), limit.saturating_mul(16));
    Some(Setting { name, value: value.to_string() })
}

/// Only for a program that asked for a count, and ran out of tasks all the same.
fn fewer_cpus(group: &Group, groups: &[Group]) -> Option<Setting> {
    let told = groups.iter().filter(|other| other.program == group.program).filter_map(|it| it.signs.told).min()?;
    (told > 1 && group.signs.limit.is_some()).then(|| Setting { name: "TAMER_CPUS", value: (told / 2).to_string() })
}
