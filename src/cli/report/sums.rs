//! Records summed by cause and program, and the lines that were not records.

use super::scan::LONGEST_RECORD;
use super::verdict::Signs;
use crate::style::plural;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use tamer_core::log::{FORMAT_VERSION, Level};

/// These three bound the memory. Past this many groups, new ones are summed together.
const MOST_GROUPS: usize = 2000;
const MOST_NAMES: usize = 8;
const LONGEST_FIELD: usize = 1024;
const OTHERS: &str = "(others)";

/// One line of the log. Its event and cause may be ones that this release has never heard of.
#[derive(Deserialize)]
pub struct Record<'a> {
    #[serde(deserialize_with = "whole_number")]
    version: u64,
    level: &'a str,
    pub event: &'a str,
    cause: &'a str,
    program: &'a str,
    pub message: &'a str,
    #[serde(deserialize_with = "whole_number", default = "one")]
    pub count: u64,
    call: Option<&'a str>,
    fix: Option<&'a str>,
}

/// A collector that parses the record may store 7 as `7.0` or `"7"`.
fn whole_number<'de, D: Deserializer<'de>>(field: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(field)?;
    let written = || value.to_string().trim_matches('"').trim_end_matches(".0").parse().ok();
    value.as_u64().or_else(written).ok_or_else(|| D::Error::custom("not a whole number"))
}

fn one() -> u64 {
    1
}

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
    #[serde(skip)]
    pub signs: Signs,
}

/// Why a line gave no event, from the least telling reason to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Other,
    Mention,
    NotLoaded,
    Broken,
    Text,
    Newer,
    OverLimit,
}

impl Skip {
    /// `None` for a blank, and for what stands between the records of an array or a sequence.
    pub fn of_text(text: &str) -> Option<Self> {
        let visible = text.trim_matches(|c| c <= ' ' || c == '\u{feff}');
        let is_punctuation = visible.len() <= 4 && visible.chars().all(|c| "[], ".contains(c));
        Some(match text.contains("tamer") {
            true if text.contains("tamer[") => Self::Text,
            true if text.contains("cannot be preloaded") => Self::NotLoaded,
            _ if text.contains("\"time_ms") => Self::Broken,
            true => Self::Mention,
            false if is_punctuation => return None,
            false => Self::Other,
        })
    }

    pub fn of_fields(value: &Value) -> Self {
        match value.get("time_ms").and(value.get("version")) {
            Some(version) if version.as_u64() > Some(FORMAT_VERSION) => Self::Newer,
            Some(_) => Self::Broken,
            None => Self::Other,
        }
    }

    fn explain(self) -> Option<String> {
        Some(match self {
            Self::Other => return None,
            Self::Mention => "with tamer's name, but no record: tamer writes those with TAMER_LOG_FORMAT=json".into(),
            Self::NotLoaded => "in which the loader can't load the library: check the path in LD_PRELOAD".into(),
            Self::Broken => "with a record that is cut short or altered".into(),
            Self::Text => "in tamer's text format: log with TAMER_LOG_FORMAT=json".into(),
            Self::Newer => "from a newer tamer: upgrade this one".into(),
            Self::OverLimit => format!("with a record over {} MiB, or nested 128 deep", LONGEST_RECORD >> 20),
        })
    }
}

#[derive(Default)]
pub struct Sums {
    groups: BTreeMap<(String, String), Group>,
    pub records: u64,
    pub skipped: BTreeMap<Skip, u64>,
}

impl Sums {
    pub fn add(&mut self, record: &Record) -> Result<(), Skip> {
        if record.version > FORMAT_VERSION {
            return Err(Skip::Newer);
        }
        let level =
            Level::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(record.level)).ok_or(Skip::Broken)?;
        let (mut cause, mut program) = (cut(record.cause), cut(record.program));
        let mut key = (cause.into(), without_figures(program));
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            (cause, program, key) = (OTHERS, OTHERS, (OTHERS.into(), OTHERS.into()));
        }
        let new = || Group { cause: cause.into(), program: program.into(), ..Group::default() };
        self.groups.entry(key).or_insert_with(new).add(record, level, program);
        self.records += 1;
        Ok(())
    }

    pub fn worst_first(&self) -> Vec<Group> {
        let mut groups: Vec<_> = self.groups.values().cloned().collect();
        groups.sort_by_key(|group| (group.rank.map(|Reverse((level, _))| level), Reverse(group.count)));
        groups
    }

    pub fn may_have_missed_events(&self) -> bool {
        self.skipped.keys().any(|&skip| skip > Skip::Mention)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let is_news = |&(&skip, _): &(&Skip, _)| skip != Skip::Mention || self.records == 0;
        let note =
            |(skip, &lines): (&Skip, &u64)| Some(format!("Skipped {} {}.", plural(lines, "line"), skip.explain()?));
        self.skipped.iter().filter(is_news).filter_map(note)
    }
}

impl Group {
    fn add(&mut self, record: &Record, level: Level, program: &str) {
        self.count = self.count.saturating_add(record.count);
        self.signs.note(record, level);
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
