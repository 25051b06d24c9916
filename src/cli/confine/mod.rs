//! `tamer confine`: narrows the real masks of a running process, and gives them back.
//!
//! Under a quota, threads on many CPUs spend a period's time in its first moments, and then all stop. On as many CPUs
//! as the quota pays for, they take turns instead.

mod confinement;
mod ledger;
mod plan;
mod sweep;

use crate::args::ConfineOptions;
use crate::placement::Ranking;
use crate::style::{self, BOLD, PLAIN, line, plural};
use crate::subject::Subject;
use crate::tasks::{self, Mask, Task};
use anyhow::{Context, Result, ensure};
use confinement::Confinement;
use ledger::Ledger;
use plan::Plan;
use rustix::process::geteuid;
use std::collections::BTreeMap;
use std::io::{self, Write};
use sweep::{Tally, sweep};
use tamer_core::cpus::{Cpus, List};
use tamer_core::proc::process::Capability;
use tamer_core::text::{number, words};
use tamer_sys::this_process;

const ROWS_SHOWN: usize = 20;

pub fn confine(options: &ConfineOptions) -> Result<()> {
    let root = Task::find(options.pid)?;
    check_ours(root)?;
    let (ledger, to) = (Ledger::open()?, &mut anstream::stdout().lock());
    if options.undo { undo(root, options.tree, &ledger, to) } else { narrow(root, options, &ledger, to) }
}

/// A thread as it was before anything was changed.
struct Thread {
    task: Task,
    mask: Mask,
    /// Its mask before any earlier confinement.
    origin: Mask,
}

fn narrow(root: Task, options: &ConfineOptions, ledger: &Ledger, to: &mut dyn Write) -> Result<()> {
    let family = || if options.tree { root.with_descendants() } else { vec![root] };
    let since = Task::find(std::process::id())?.started;
    let before: BTreeMap<_, _> = family().into_iter().map(|process| (process, threads(process, ledger))).collect();
    before.keys().try_for_each(|&process| check_ours(process))?;
    let origins = || before.values().flatten().map(|thread| &thread.origin);
    let (count, why) = match options.cpus {
        Some(count) => (count as usize, "--cpus says so".into()),
        None => budget(root, tasks::union(origins()))?,
    };

    let others = || ledger.confinements.iter().filter(|confinement| !before.contains_key(&confinement.process));
    let taken: BTreeMap<_, _> =
        others().filter_map(|confinement| Some((confinement.root, confinement.cpus()?.clone()))).collect();
    let ranking = Ranking::now(&Vec::from_iter(taken.into_values()), &Vec::from_iter(before.keys().map(|it| it.id)));
    let plan = Plan::new(ranking, origins(), count);
    let confinement = |from: fn(&Thread) -> &Mask| {
        let change = |it: &Thread| (it.task, from(it).clone(), plan.target(&it.origin, &it.mask));
        Vec::from_iter(
            before.iter().map(|(&process, all)| Confinement::new(process, root, since, all.iter().map(change))),
        )
    };
    let way_back = confinement(|thread| &thread.mask);
    if way_back.iter().all(|confinement| confinement.cpus().is_none()) {
        let cpus = plural(count as u64, "CPU");
        return Ok(line(to, PLAIN, format_args!("Nothing to do: no thread of {root} has more than {cpus}; {why}."))?);
    }

    // The record is written first, so that --undo works even if this command is killed.
    let with_past = |confinement: Confinement| {
        ledger.covering(confinement.process).into_iter().fold(confinement, Confinement::after)
    };
    let confinements: Vec<_> = confinement(|thread| &thread.origin).into_iter().map(with_past).collect();
    ledger.store(&others().chain(&confinements).collect::<Vec<_>>())?;
    let swept = sweep(family, |process, id, mask| plan.target(&origin(ledger.covering(process), id, mask), mask));
    match swept.and_then(|tally| root.is_alive().then_some(tally).context("the process has ended")) {
        Ok(tally) => {
            line(to, BOLD, format_args!("Confined {root} to {}: {why}.", plural(count as u64, "CPU")))?;
            print(&tally, to)?;
            Ok(line(to, PLAIN, format_args!("To undo: tamer confine --pid {} --undo", root.id))?)
        }
        Err(error) => {
            let own_or_roots =
                |process| [process, root].map(|it| way_back.iter().find(|confinement| confinement.process == it));
            sweep(family, |process, id, mask| origin(own_or_roots(process).into_iter().flatten().next(), id, mask))
                .with_context(|| format!("{error}; then putting the masks back failed, so try --undo"))?;
            ledger.store(&Vec::from_iter(&ledger.confinements))?;
            Err(error.context("nothing was changed"))
        }
    }
}

fn undo(root: Task, tree: bool, ledger: &Ledger, to: &mut dyn Write) -> Result<()> {
    let is_undone = |process: &Task| {
        ledger
            .covering(*process)
            .is_some_and(|confinement| tree || [*process, confinement.process, confinement.root].contains(&root))
    };
    // A process that was confined with the tree may have been orphaned since.
    let family = || {
        let confined_with = ledger
            .confinements
            .iter()
            .filter(|confinement| confinement.root == root)
            .map(|confinement| confinement.process);
        Vec::from_iter(root.with_descendants().into_iter().chain(confined_with).filter(is_undone))
    };
    let undone = family();
    ensure!(!undone.is_empty(), "process {root} was not confined by this user, so there is nothing to undo");
    let tally = sweep(family, |process, id, mask| origin(ledger.covering(process), id, mask))
        .context("the undo is incomplete, and may be run again")?;
    ledger.store(&Vec::from_iter(
        ledger.confinements.iter().filter(|confinement| !undone.contains(&confinement.process)),
    ))?;
    line(to, BOLD, format_args!("Gave the threads of {root} their CPUs back."))?;
    Ok(print(&tally, to)?)
}

/// The kernel's own rule, applied before anything is changed. Whatever else it refuses is rolled back.
fn check_ours(process: Task) -> Result<()> {
    let uids = |line: &[u8]| Some([number::<u32>(words(line).next()?)?, number(words(line).nth(1)?)?]);
    let Some(owners) = tasks::process(process.id).status::<512, _>("Uid", uids) else { return Ok(()) };
    ensure!(
        geteuid().is_root() || owners.contains(&geteuid().as_raw()) || this_process().can(Capability::SysNice),
        "process {process} belongs to uid {}: run this as that user, or as root",
        owners[0]
    );
    Ok(())
}

/// The budget for all the CPUs that the process has, and its reason. Its first thread may be pinned to fewer.
fn budget(process: Task, mask: Mask) -> Result<(usize, String)> {
    let mut subject = Subject::running(process.id)?;
    subject.mask = mask;
    let budget = subject.budget();
    Ok((budget.cpus, style::explain(&budget.bound).why))
}

fn threads(process: Task, ledger: &Ledger) -> Vec<Thread> {
    let confinement = ledger.covering(process);
    let read = |id| {
        let mask = tasks::mask_of(id)?;
        Some(Thread { task: Task::with_id(id)?, origin: origin(confinement, id, &mask), mask })
    };
    process.thread_ids().into_iter().filter_map(read).collect()
}

fn origin(confinement: Option<&Confinement>, thread: u32, mask: &Mask) -> Mask {
    confinement.map_or(mask, |confinement| confinement.origin(Task::with_id(thread), mask)).clone()
}

fn print(tally: &Tally, to: &mut dyn Write) -> io::Result<()> {
    let list = |mask: &Mask| List(mask.cpus()).to_string();
    let mut rows = vec![["  PROCESS", "THREADS", "FROM CPUS", "TO"].map(String::from)];
    let mut tally = Vec::from_iter(tally);
    tally.sort_by_key(|((_, from, to), _)| from == to);
    rows.extend(tally.iter().take(ROWS_SHOWN).map(|((process, from, to), threads)| {
        [format!("  {process}"), threads.to_string(), list(from), if from == to { "(kept)".into() } else { list(to) }]
    }));
    style::align(&rows).iter().try_for_each(|row| line(to, PLAIN, row))?;
    match tally.iter().skip(ROWS_SHOWN).map(|(_, threads)| *threads).sum::<u64>() {
        0 => Ok(()),
        rest => writeln!(to, "  and {}", plural(rest, "more thread")),
    }
}
