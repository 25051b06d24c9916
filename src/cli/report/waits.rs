//! Pairs the start of each long wait with its end, in the same process.

use super::record::Record;
use std::collections::BTreeMap;
use tamer_core::log::audience::LONG_WAIT_MS;
use tamer_core::log::{Kind, Level};

/// This bounds the memory.
const MOST_PROCESSES: usize = 20_000;

/// Files may come in any order, so records go by their time, and then by their place in the input.
type Moment = (u64, u64);

struct Process<G> {
    began: Option<(Moment, G)>,
    ended: Option<Moment>,
}

/// `G` names the group of a wait's first record.
pub struct Waits<G> {
    /// By pid and the hash of the program's name.
    processes: BTreeMap<(u64, u64), Process<G>>,
    records: u64,
    /// Whether there were too many processes to follow.
    pub has_lost_track: bool,
}

impl<G> Default for Waits<G> {
    fn default() -> Self {
        Self { processes: BTreeMap::new(), records: 0, has_lost_track: false }
    }
}

impl<G> Process<G> {
    fn unfinished(&self) -> Option<&G> {
        self.began.as_ref().filter(|(began, _)| Some(*began) > self.ended).map(|(_, group)| group)
    }
}

impl<G> Waits<G> {
    pub fn note(&mut self, record: &Record, group: G) {
        let is_start = record.event == Kind::Waiting.name();
        // A short wait in another thread ends no long one.
        let is_long = record.figures.waited_ms.is_none_or(|waited| waited >= LONG_WAIT_MS);
        if !(is_start || (is_long && (record.event == Kind::Waited.name() || record.level == Level::Error))) {
            return;
        }
        self.records += 1;
        let (key, now) =
            ((record.pid, tamer_core::text::hash(record.program.as_bytes())), (record.time_ms, self.records));
        if self.processes.len() >= MOST_PROCESSES && !self.processes.contains_key(&key) {
            if !self.has_lost_track {
                self.processes.retain(|_, process| process.unfinished().is_some());
            }
            self.has_lost_track = self.processes.len() >= MOST_PROCESSES / 2;
            if self.has_lost_track {
                return;
            }
        }
        let process = self.processes.entry(key).or_insert(Process { began: None, ended: None });
        if !is_start {
            process.ended = process.ended.max(Some(now));
        } else if process.began.as_ref().is_none_or(|(began, _)| *began < now) {
            process.began = Some((now, group));
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &G> {
        self.processes.values().filter_map(Process::unfinished)
    }
}
