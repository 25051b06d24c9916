//! What the records of one cause and program add up to.

use super::legacy;
use super::record::Record;
use tamer_core::log::{Figures, Kind, Level};

/// The events in which tamer put something right.
const CURES: [Kind; 7] =
    [Kind::Waited, Kind::Held, Kind::Moved, Kind::Cut, Kind::Switched, Kind::Started, Kind::Fitted];

#[derive(Default, Clone)]
pub struct Signs {
    pub errors: u64,
    pub cures: u64,
    pub waits: u64,
    /// A wait began, and the log does not show its end: the process hung, or was killed.
    pub waiting: bool,
    pub observed: bool,
    /// A warning of any other kind.
    pub warned: bool,
    /// The highest limit that was met.
    pub limit: Option<u32>,
    /// The lowest count that the program got, where a lower one may help.
    pub cpus: Option<u32>,
    /// The fewest jobs of a build that fitted at once.
    pub jobs: Option<u32>,
    /// The highest memory limit under which a process was killed.
    pub memory_limit: Option<u64>,
}

impl Signs {
    pub fn note(&mut self, record: &Record) {
        let add = |sum: &mut u64| *sum = sum.saturating_add(record.count);
        let kind = Kind::ALL.iter().copied().find(|kind| kind.name() == record.event);
        match (record.level, kind) {
            (Level::Error, _) => add(&mut self.errors),
            (_, Some(Kind::Waiting)) => {}
            (_, Some(Kind::Observed)) => self.observed = true,
            (_, Some(kind)) if CURES.contains(&kind) => add(&mut self.cures),
            (level, _) => self.warned |= level == Level::Warn,
        }
        if kind == Some(Kind::Waited) {
            add(&mut self.waits);
        }
        let figures = match record.figures {
            none if none == Figures::default() => legacy::figures(record.message),
            // A failure has the count only where tamer advised a lower one.
            figures => Figures { cpus: figures.cpus.filter(|_| record.level == Level::Error), ..figures },
        };
        let lower = |old: Option<u32>, new: Option<u32>| old.into_iter().chain(new).min();
        (self.cpus, self.jobs) = (lower(self.cpus, figures.cpus), lower(self.jobs, figures.jobs));
        self.limit = self.limit.max(figures.limit);
        self.memory_limit = self.memory_limit.max(figures.memory_limit.filter(|_| kind == Some(Kind::Killed)));
    }

    pub fn failed(&self) -> bool {
        self.errors > 0 || self.waiting
    }
}
