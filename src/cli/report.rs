//! `tamer report`: sums up JSON logs in constant memory.

use crate::style::{self, BAD, BOLD, NOTABLE, PLAIN, plural};
use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;
use tamer_core::log::{FORMAT_VERSION, Level};

const LONGEST_LINE: usize = 1 << 20;
/// Each may read to the end of its line.
const MOST_FALSE_STARTS: u32 = 64;
/// These two bound the memory. Past this many groups, new ones are summed together.
const MOST_GROUPS: usize = 2000;
const LONGEST_FIELD: usize = 1024;
const OTHERS: &str = "(others)";

#[derive(Deserialize)]
struct Record {
    version: u64,
    level: String,
    event: String,
    cause: String,
    program: String,
    message: String,
    count: Option<u64>,
    #[serde(default)]
    call: String,
    #[serde(default)]
    fix: String,
}

/// The message and the fix are from the group's worst line.
#[derive(Serialize, Default)]
struct Group {
    cause: String,
    program: String,
    level: &'static str,
    event: String,
    count: u64,
    call: String,
    message: String,
    fix: String,
    /// The level, and whether the line lacks a fix, as a count of repeats does.
    #[serde(skip)]
    rank: Option<Reverse<(Level, bool)>>,
}

#[derive(Default)]
struct Sums {
    groups: BTreeMap<(String, String), Group>,
    lines: u64,
    skipped: u64,
    /// Among the skipped.
    text_lines: u64,
    newer_lines: u64,
}

#[derive(Serialize)]
struct Report {
    version: u64,
    events: u64,
    lines: u64,
    skipped: u64,
    groups: Vec<Group>,
}

pub fn report(files: &[PathBuf], json: bool) -> Result<()> {
    let mut sums = Sums::default();
    if files.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a log file, or pipe one in (see tamer report --help)");
    }
    for path in files.iter().chain(files.is_empty().then_some(&"-".into())) {
        if path.as_os_str() == "-" {
            sums.read(io::stdin()).context("cannot read standard input")?;
        } else {
            File::open(path)
                .map_err(Into::into)
                .and_then(|file| sums.read(file))
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
    }
    let mut groups: Vec<_> = std::mem::take(&mut sums.groups).into_values().collect();
    groups.sort_by_key(|group| (group.rank.map(|Reverse((level, _))| level), Reverse(group.count)));
    let events = groups.iter().fold(0u64, |sum, group| sum.saturating_add(group.count));
    let report = Report { version: 1, events, lines: sums.lines, skipped: sums.skipped, groups };
    if json { style::json(&report) } else { Ok(print(&report, &sums, &mut anstream::stdout().lock())?) }
}

impl Sums {
    fn read(&mut self, input: impl Read) -> Result<()> {
        let mut input =
            BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
        let mut line = Vec::new();
        for number in 1u64.. {
            line.clear();
            if input.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            ensure!(
                line.len() <= LONGEST_LINE || line.ends_with(b"\n"),
                "line {number} is longer than 1 MiB, so this is not a tamer log"
            );
            self.take(String::from_utf8_lossy(&line).trim());
        }
        Ok(())
    }

    /// A record may follow a time stamp, a rank's tag, or output of the program's that lacked a newline.
    fn take(&mut self, line: &str) {
        let (mut next, before, mut false_starts) = (line.find('{'), self.lines, 0);
        while let Some(start) = next.filter(|_| false_starts < MOST_FALSE_STARTS) {
            let mut records = serde_json::Deserializer::from_str(&line[start..]).into_iter::<Record>();
            match records.next() {
                Some(Ok(record)) if record.version > FORMAT_VERSION => self.newer_lines += 1,
                Some(Ok(record)) => self.add(record),
                _ => false_starts += 1,
            }
            let end = start + records.byte_offset().max(1);
            next = line[end..].find("{\"version\"").map(|offset| end + offset);
        }
        if self.lines == before && !line.is_empty() {
            self.skipped += 1;
            self.text_lines += u64::from(line.contains("tamer["));
        }
    }

    fn add(&mut self, record: Record) {
        let Some(level) = Level::ALL.into_iter().find(|level| level.name() == record.level) else { return };
        let cut = |text: &str| text.chars().take(LONGEST_FIELD).collect::<String>();
        let mut key = (cut(&record.cause), cut(&record.program));
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            key = (OTHERS.into(), OTHERS.into());
        }
        let new = |(cause, program): &(String, String)| Group {
            cause: cause.clone(),
            program: program.clone(),
            ..Group::default()
        };
        let (group, rank) =
            (self.groups.entry(key).or_insert_with_key(new), Some(Reverse((level, record.fix.is_empty()))));
        group.count = group.count.saturating_add(record.count.unwrap_or(1));
        if rank > group.rank {
            (group.rank, group.level) = (rank, level.name());
            [group.event, group.call, group.message, group.fix] =
                [record.event, record.call, record.message, record.fix].map(|it| cut(&it));
        }
        self.lines += 1;
    }
}

fn print(report: &Report, sums: &Sums, to: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["COUNT", "WORST", "CAUSE", "PROGRAM"].map(String::from)];
    rows.extend(
        report.groups.iter().map(|it| [it.count.to_string(), it.event.clone(), it.cause.clone(), it.program.clone()]),
    );
    if let [heading, rows @ ..] = &style::align(&rows)[..]
        && !rows.is_empty()
    {
        style::line(to, BOLD, heading)?;
        for (row, group) in rows.iter().zip(&report.groups) {
            style::line(to, if group.level == Level::Error.name() { BAD } else { NOTABLE }, row)?;
            style::line(
                to,
                PLAIN,
                format_args!("    {}{}{}", group.call, if group.call.is_empty() { "" } else { ": " }, group.message),
            )?;
            if !group.fix.is_empty() {
                style::line(to, PLAIN, format_args!("    {}", group.fix))?;
            }
        }
        writeln!(to)?;
    }
    writeln!(
        to,
        "{} in {}; {} skipped.",
        plural(report.events, "event"),
        plural(report.lines, "line"),
        plural(report.skipped, "line")
    )?;
    if sums.text_lines > 0 {
        writeln!(to, "{} of those are in tamer's text format: log with TAMER_LOG_FORMAT=json.", sums.text_lines)?;
    }
    if sums.newer_lines > 0 {
        writeln!(to, "{} of those are from a newer tamer: upgrade this one.", sums.newer_lines)?;
    }
    Ok(())
}
