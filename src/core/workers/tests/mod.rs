//! A fake pool of four, and the tests that run on it.

mod libraries;
mod pool;

use super::System;
use crate::fake::{Fake, Process, host};
use crate::kernel::Kernel;
use bytemuck::Zeroable;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct World {
    tasks: RefCell<BTreeMap<u32, Task>>,
}

#[derive(Clone, Copy)]
struct Task {
    pid: u32,
    parent: u32,
    command: &'static str,
    is_only_forked: bool,
    cgroup: &'static str,
    folder: &'static str,
    is_running: bool,
    /// In milliseconds: its CPU time, and since when it has been as it is.
    cpu: u64,
    since: u64,
}

impl World {
    pub fn cpu_time(&self, pid: u32, now: u64) -> Option<Duration> {
        let task = *self.tasks.borrow().get(&pid)?;
        Some(Duration::from_millis(task.cpu + u64::from(task.is_running) * (now - task.since)))
    }
}

impl System for Fake {
    fn coarse_milliseconds(&self) -> u64 {
        self.now.get().as_millis() as u64
    }
}

const PARENT: u32 = 10;
const OWN: u32 = 11;
const SIBLINGS: [u32; 3] = [12, 13, 14];
const FORKED: Task = Task {
    pid: OWN,
    parent: PARENT,
    command: "python job.py",
    is_only_forked: true,
    cgroup: "/",
    folder: "/",
    is_running: false,
    cpu: 3,
    since: 0,
};

/// Each process started at 99 s, a second before the fake clock's first reading.
fn put(process: &Process, task: Task) {
    let kernel = &process.kernel;
    let cpu = kernel.cpu_time(task.pid).map_or(task.cpu, |time| time.as_millis() as u64);
    kernel.workers.tasks.borrow_mut().insert(task.pid, Task { cpu, since: kernel.coarse_milliseconds(), ..task });
    let Task { pid, parent, command, .. } = task;
    let (name, state) = (command.split(' ').next().unwrap(), if task.is_running { 'R' } else { 'S' });
    let (flags, stack) = if task.is_only_forked { (64, 7000) } else { (0, pid) };
    let stat = format!("{pid} ({name}) {state} {parent} 0 1 0 0 {flags} {}9900 0 0 0 0 0 {stack}\n", "0 ".repeat(12));
    let mut tree = kernel.tree.take();
    for folder in [pid.to_string()].into_iter().chain((pid == OWN).then(|| "self".into())) {
        tree = tree
            .with(&format!("/proc/{folder}/stat"), &stat)
            .with(&format!("/proc/{folder}/cmdline"), &command.replace(' ', "\0"))
            .with(&format!("/proc/{folder}/cwd"), task.folder)
            .with(&format!("/proc/{folder}/cgroup"), &format!("0::{}\n", task.cgroup));
    }
    let tasks = kernel.workers.tasks.borrow();
    let children: String = tasks.values().filter(|it| it.parent == parent).map(|it| format!("{} ", it.pid)).collect();
    kernel.tree.replace(tree.with(&format!("/proc/{parent}/task/{parent}/children"), &children));
}

/// On a 64-CPU host, with no sibling yet.
fn only_child(quota: u64, variables: &str, own: Task) -> Process {
    let process = Process::start(host(quota), u64::MAX, u64::MAX, variables);
    process.kernel.pid.set(OWN);
    put(&process, Task { pid: PARENT, parent: 0, is_only_forked: false, ..FORKED });
    put(&process, Task { is_running: true, ..own });
    process
}

/// One of four forked workers under a quota of 4, of which `busy` have just got a task.
fn worker(busy: usize, variables: &str) -> Process {
    let process = only_child(4, variables, FORKED);
    set_busy(&process, busy);
    process
}

fn set_busy(process: &Process, busy: usize) {
    for (place, pid) in SIBLINGS.into_iter().enumerate() {
        put(process, Task { pid, is_running: place + 1 < busy, ..FORKED });
    }
}

fn pass(process: &Process, milliseconds: u64) {
    process.kernel.now.set(process.kernel.now.get() + Duration::from_millis(milliseconds));
}

/// Calls `step` each 10 ms for so long, and gives its answers without repeats.
fn during(process: &Process, milliseconds: u64, step: impl Fn() -> usize) -> Vec<usize> {
    let mut answers: Vec<_> = (0..milliseconds / 10).map(|_| (step(), pass(process, 10)).0).collect();
    answers.dedup();
    answers
}
