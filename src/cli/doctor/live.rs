//! A running process, from `/proc` alone: nothing attaches to it or signals it.

use super::reach::Reach;
use crate::subject::Subject;
use crate::tasks;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use tamer_core::proc::Process;
use tamer_core::proc::census::{Scope, TaskLimit};
use tamer_core::text::file_name;
use tamer_sys::Linux;

#[derive(Serialize)]
pub struct Live {
    pub pid: u32,
    pub name: String,
    /// Those that `TAMER_SKIP` goes by: the file that was run, or the script, and `argv[0]`.
    #[serde(skip)]
    pub program_names: [Vec<u8>; 2],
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

impl Live {
    pub fn of(pid: u32, subject: &Subject, limits: &[TaskLimit]) -> Self {
        let name_of = |process: &Process<_>| process.life().map(|life| life.name.to_string());
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().filter_map(|task| {
            let name = fs::read(task.path().join("comm")).ok()?;
            Some((pool_name(String::from_utf8_lossy(&name).trim_end_matches('\n')), 1))
        });
        let is_shared_out =
            |limit: &&TaskLimit| matches!(limit.scope, Scope::Cgroup(_) | Scope::User(_)) || limit.used > limit.max / 2;
        let (fullest, mut others) = (limits.iter().filter(is_shared_out).min_by_key(|limit| limit.room()), Vec::new());
        Process::for_each(&Linux, &mut |other, process| {
            if other != pid && fullest.is_some_and(|limit| limit.applies_to(&tasks::process(other))) {
                others.extend(name_of(&process).zip(process.owner_and_threads().map(|(_, threads)| threads)));
            }
        });
        Self {
            pid,
            name: name_of(&Process::with_pid(&Linux, pid)).unwrap_or_default(),
            program_names: program_names(&subject.process),
            reach: Reach::of(&subject.process),
            environment_readable: subject.is_readable,
            threads: sum(threads),
            shared_limit: fullest.map(|limit| limit.scope.to_string()),
            others: sum(others.into_iter()),
        }
    }
}

/// The kernel names a process after the file that was run, but keeps only 15 bytes. An argument may have the rest.
fn program_names(process: &Process<Linux>) -> [Vec<u8>; 2] {
    let [short, command] = ["comm", "cmdline"].map(|name| tasks::read(process, name).unwrap_or_default());
    let (short, mut arguments) = (short.trim_ascii_end(), command.split(|&byte| byte == 0).map(file_name));
    let whole = arguments.clone().find(|argument| short.len() == 15 && argument.starts_with(short));
    [whole.unwrap_or(short).into(), arguments.next().unwrap_or_default().into()]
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
