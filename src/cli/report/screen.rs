//! The report, and its form as text. The verdict comes last, where it stays on the screen.

use super::changes::Change;
use super::sums::Group;
use super::verdict::Verdict;
use crate::style::{self, BAD, BOLD, GOOD, NOTABLE, PLAIN, line, plural};
use serde::Serialize;
use std::io::{self, Write};
use tamer_core::log::Level;

/// The fields of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub version: u64,
    pub events: u64,
    pub lines: u64,
    pub skipped: u64,
    /// Among the skipped.
    pub over_limit: u64,
    pub groups: Vec<Group>,
    pub changes: Vec<Change>,
    /// What could not be read, and why.
    pub notes: Vec<String>,
    pub verdict: Verdict,
}

pub fn print(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["COUNT", "WORST", "CAUSE", "PROGRAM"].map(String::from)];
    rows.extend(
        report.groups.iter().map(|it| [it.count.to_string(), it.event.clone(), it.cause.clone(), it.program.clone()]),
    );
    if let [heading, rows @ ..] = &style::align(&rows)[..]
        && !rows.is_empty()
    {
        line(to, BOLD, heading)?;
        for (row, group) in rows.iter().zip(&report.groups) {
            line(to, if group.level == Level::Error.name() { BAD } else { NOTABLE }, row)?;
            let colon = if group.call.is_empty() { "" } else { ": " };
            line(to, PLAIN, format_args!("    {}{colon}{}", group.call, group.message))?;
            if !group.fix.is_empty() {
                line(to, PLAIN, format_args!("    {}", group.fix))?;
            }
        }
        writeln!(to)?;
    }
    if !report.changes.is_empty() {
        line(to, BOLD, "What tamer changed")?;
        for Change { program, message, undo } in &report.changes {
            line(to, PLAIN, format_args!("  {program}: {message}"))?;
            line(to, PLAIN, format_args!("      To undo it: {undo}"))?;
        }
        writeln!(to)?;
    }
    let (events, lines) = (plural(report.events, "event"), plural(report.lines, "line"));
    writeln!(to, "{events} in {lines}; {} skipped.", plural(report.skipped, "line"))?;
    report.notes.iter().try_for_each(|note| line(to, NOTABLE, note))?;
    let style = report.verdict.cured.map_or(NOTABLE, |cured| if cured { GOOD } else { BAD });
    line(to, style, &report.verdict.message)
}
