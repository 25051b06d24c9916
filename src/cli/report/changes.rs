//! What tamer changed for each program, and the setting that undoes it.

use super::legacy;
use super::record::Record;
use crate::style::quote;
use serde::Serialize;
use tamer_core::log::{Figures, Kind};

#[derive(Serialize, Clone)]
pub struct Change {
    pub program: String,
    /// Of the first such line.
    pub message: String,
    pub undo: String,
}

/// `None` for a record that is no change.
pub fn undo(record: &Record) -> Option<String> {
    let kind = Kind::ALL.iter().copied().find(|kind| kind.name() == record.event)?;
    let figures = if record.figures == Figures::default() { legacy::figures(record.message) } else { record.figures };
    let is_lower = figures.cpus.zip(figures.host_cpus).is_some_and(|(cpus, host)| cpus < host);
    let starts_a_program = record.call.is_some_and(|call| call.contains("exec") || call.contains("spawn"));
    let named = |setting, name| format!("{setting}={}", quote(name));
    Some(match (kind, record.cause) {
        (Kind::Cut | Kind::Fitted, _) if starts_a_program => named("TAMER_SKIP", record.message.split(' ').next()?),
        (Kind::Started, _) if record.message.contains("; it gets ") => named("TAMER_SKIP", record.program),
        (Kind::Switched, _) => named("TAMER_SKIP", record.program),
        (Kind::Moved, _) | (Kind::Fitted, "runtime_pin") => "TAMER_PINS=off".into(),
        (Kind::Held, _) => "TAMER_JOBS=off".into(),
        (Kind::Waited, _) => "TAMER_WAIT=0".into(),
        (Kind::Fitted | Kind::Budget, "shared") if kind == Kind::Fitted || is_lower => "TAMER_SHARE=tasks".into(),
        (Kind::Cut | Kind::Budget, cause) if cause == "worker_memory" || record.message.contains(" MiB of memory") => {
            "TAMER_MEMORY=host".into()
        }
        (Kind::Budget, _) if !is_lower => return None,
        (Kind::Cut | Kind::Budget | Kind::Fitted, _) => named("TAMER_SEE_HOST", record.program),
        _ => return None,
    })
}
