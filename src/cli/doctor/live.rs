//! A running process, from `/proc` alone: nothing attaches to it or signals it.

use super::reach::Reach;
use crate::subject::Environment;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use tamer_core::limits::census::{Scope, TaskLimit};
use tamer_core::limits::{Files, Process};
use tamer_core::text::split_once;
use tamer_sys::Linux;

#[derive(Serialize)]
pub struct Live {
    pub pid: u32,
    pub name: String,
    #[serde(flatten)]
    pub reach: Reach,
    pub environment_readable: bool,
    pub threads: Vec<Count>,
    /// The fullest task limit, and the other processes under it.
    pub shared_limit: Option<String>,
    pub others: Vec<Count>,
}

#[derive(Serialize)]
pub struct Count {
    pub name: String,
    pub tasks: u64,
}

/// `None` if the process exists, but is not ours to read.
pub fn environment(pid: u32) -> Result<Option<Environment>> {
    ensure!(Process::with_pid(&Linux, pid).life().is_some(), "there is no process {pid} in /proc");
    Ok(fs::read(format!("/proc/{pid}/environ")).ok().map(|all| {
        let entries = all.split(|&byte| byte == 0).filter_map(|entry| split_once(entry, b'='));
        entries.map(|(name, value)| (OsStr::from_bytes(name).into(), OsStr::from_bytes(value).into())).collect()
    }))
}

impl Live {
    pub fn of(pid: u32, limits: &[TaskLimit], environment_readable: bool) -> Self {
        let name_of = |process: &Process<_>| process.life().map(|life| life.name.to_string());
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().filter_map(|task| {
            let name = fs::read(task.path().join("comm")).ok()?;
            Some((pool_name(String::from_utf8_lossy(&name).trim_end_matches('\n')), 1))
        });
        let is_shared_out =
            |limit: &&TaskLimit| matches!(limit.scope, Scope::Cgroup(_) | Scope::User(_)) || limit.used > limit.max / 2;
        let (fullest, mut others) = (limits.iter().filter(is_shared_out).min_by_key(|limit| limit.room()), Vec::new());
        Linux.for_each_pid(&mut |other| {
            let process = Process::with_pid(&Linux, other);
            if other != pid && fullest.is_some_and(|limit| limit.applies_to(&process)) {
                others.extend(name_of(&process).zip(process.owner_and_threads().map(|(_, threads)| threads)));
            }
        });
        Self {
            pid,
            name: name_of(&Process::with_pid(&Linux, pid)).unwrap_or_default(),
            reach: Reach::of(pid),
            environment_readable,
            threads: sum(threads),
            shared_limit: fullest.map(|limit| limit.scope.to_string()),
            others: sum(others.into_iter()),
        }
    }
}

/// The threads of a pool differ by a number at the end.
fn pool_name(name: &str) -> String {
    match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
        stem if stem != name && stem.ends_with(['-', '_', '#', ':', '/', ' ']) => format!("{stem}*"),
        _ => name.into(),
    }
}

/// Largest first.
fn sum(items: impl Iterator<Item = (String, u64)>) -> Vec<Count> {
    let mut sums = BTreeMap::new();
    items.for_each(|(name, tasks)| *sums.entry(name).or_default() += tasks);
    let mut counts: Vec<_> = sums.into_iter().map(|(name, tasks)| Count { name, tasks }).collect();
    counts.sort_by_key(|count| Reverse(count.tasks));
    counts
}
