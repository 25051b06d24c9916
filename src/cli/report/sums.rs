//! Records summed by cause and program, and the lines that were not records.

use super::changes::{self, Change};
use super::record::Record;
use super::signs::Signs;
use super::skip::Skip;
use super::waits::Waits;
use crate::style::plural;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use tamer_core::log::{FORMAT_VERSION, Level};

/// These four bound the memory. Past this many groups, new ones are summed together.
const MOST_GROUPS: usize = 2000;
const MOST_CHANGES: usize = 200;
const MOST_NAMES: usize = 8;
const LONGEST_FIELD: usize = 1024;
const OTHERS: &str = "(others)";

/// From `level` to `fix`, the fields are those of the group's worst line.
#[derive(Serialize, Default, Clone)]
pub struct Group {
    pub cause: String,
    /// With `*` for each number, if the programs' names differ.
    pub program: String,
    programs: BTreeSet<String>,
    pub count: u64,
    pub level: &'static str,
    pub event: String,
    pub call: String,
    pub message: String,
    pub fix: String,
    /// The level, and whether the line lacks a fix, as a count of repeats does.
    #[serde(skip)]
    rank: Option<Reverse<(Level, bool)>>,
    /// How many groups came before it.
    #[serde(skip)]
    number: usize,
    #[serde(skip)]
    pub signs: Signs,
}

#[derive(Default)]
pub struct Sums {
    groups: BTreeMap<(String, String), Group>,
    waits: Waits<usize>,
    /// By the program, and the setting that undoes it.
    pub changes: BTreeMap<(String, String), Change>,
    pub records: u64,
    pub skipped: BTreeMap<Skip, u64>,
}

impl Sums {
    pub fn add(&mut self, record: &Record) -> Result<(), Skip> {
        if record.version > FORMAT_VERSION {
            return Err(Skip::Newer);
        }
        let (mut cause, mut program) = (cut(record.cause), cut(record.program));
        let mut key = (cause.into(), without_figures(program));
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            (cause, program, key) = (OTHERS, OTHERS, (OTHERS.into(), OTHERS.into()));
        }
        let number = self.groups.len();
        let new = || Group { cause: cause.into(), program: program.into(), number, ..Group::default() };
        let group = self.groups.entry(key).or_insert_with(new);
        group.add(record, program);
        self.waits.note(record, group.number);
        if let Some(undo) =
            changes::undo(record).filter(|undo| self.changes.len() < MOST_CHANGES && undo.len() <= LONGEST_FIELD)
        {
            let program = cut(record.program);
            let change = || Change { program: program.into(), message: cut(record.message).into(), undo: undo.clone() };
            self.changes.entry((without_figures(program), undo.clone())).or_insert_with(change);
        }
        self.records += 1;
        Ok(())
    }

    pub fn worst_first(&self) -> Vec<Group> {
        let mut groups: Vec<_> = self.groups.values().cloned().collect();
        let waiting: BTreeSet<_> = self.waits.unfinished().collect();
        groups.iter_mut().for_each(|group| group.signs.waiting = waiting.contains(&group.number));
        groups.sort_by_key(|group| (group.rank.map(|Reverse((level, _))| level), Reverse(group.count)));
        groups
    }

    pub fn may_have_missed_events(&self) -> bool {
        self.waits.has_lost_track || self.skipped.keys().any(|&skip| skip > Skip::Mention)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let is_news = |&(&skip, _): &(&Skip, _)| skip != Skip::Mention || self.records == 0;
        let note =
            |(skip, &lines): (&Skip, &u64)| Some(format!("Skipped {} {}.", plural(lines, "line"), skip.explain()?));
        self.skipped.iter().filter(is_news).filter_map(note)
    }
}

impl Group {
    fn add(&mut self, record: &Record, program: &str) {
        let level = record.level;
        self.count = self.count.saturating_add(record.count);
        self.signs.note(record);
        if self.programs.len() < MOST_NAMES && !self.programs.contains(program) {
            self.programs.insert(program.into());
            if self.programs.len() > 1 {
                self.program = without_figures(program);
            }
        }
        let rank = Some(Reverse((level, record.fix.is_none_or(str::is_empty))));
        if rank > self.rank {
            (self.rank, self.level) = (rank, level.name());
            [self.event, self.call, self.message, self.fix] =
                [Some(record.event), record.call, Some(record.message), record.fix]
                    .map(|text| cut(text.unwrap_or_default()).into());
        }
    }
}

fn cut(text: &str) -> &str {
    if text.len() <= LONGEST_FIELD {
        text
    } else {
        text.char_indices().nth(LONGEST_FIELD).map_or(text, |(end, _)| &text[..end])
    }
}

/// `worker-7` and `worker-12` are one program.
fn without_figures(name: &str) -> String {
    let mut pattern: Vec<_> = name.chars().map(|c| if c.is_ascii_digit() { '*' } else { c }).collect();
    pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    pattern.into_iter().collect()
}
