//! `tamer report`: sums up JSON logs, however they were stored, in constant memory.
//!
//! Bytes flow one way: `input` unpacks a file, `scan` finds the JSON in it, `envelope` takes off what a log driver
//! added, `sums` groups the records, and `verdict` judges the groups.

mod changes;
mod envelope;
mod input;
mod legacy;
mod record;
mod scan;
mod screen;
mod signs;
mod skip;
mod sums;
mod verdict;
mod waits;

use crate::style;
use anyhow::{Context, Result, ensure};
use screen::Report;
use skip::Skip;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use sums::Sums;
use verdict::Verdict;

pub fn report(files: &[PathBuf], json: bool) -> Result<()> {
    ensure!(
        !files.is_empty() || !io::stdin().is_terminal(),
        "name a log file, or pipe one in (see tamer report --help)"
    );
    let (mut sums, mut notes) = (Sums::default(), Vec::new());
    for path in files.iter().chain(files.is_empty().then_some(&"-".into())) {
        let (name, file) = match path.to_str() {
            Some("-") => ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
            _ => (path.display().to_string(), File::open(path)),
        };
        let damage = file.map_err(Into::into).and_then(|file| input::read(file, &mut sums));
        let damage = damage.with_context(|| format!("cannot read {name}"))?;
        notes.extend(damage.map(|why| format!("{name} is cut off or damaged ({why}): what came before is counted.")));
    }
    let is_whole = notes.is_empty() && !sums.may_have_missed_events();
    notes.extend(sums.notes());
    let groups = sums.worst_first();
    let report = Report {
        version: 1,
        events: groups.iter().fold(0, |sum, group| sum.saturating_add(group.count)),
        lines: sums.records,
        skipped: sums.skipped.values().sum(),
        over_limit: sums.skipped.get(&Skip::OverLimit).copied().unwrap_or(0),
        verdict: Verdict::of(&groups, is_whole, &sums),
        changes: sums.changes.values().cloned().collect(),
        groups,
        notes,
    };
    if json { style::json(&report) } else { Ok(screen::print(&report, &mut anstream::stdout().lock())?) }
}
