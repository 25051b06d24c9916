//! A file system and a kernel for tests.

use crate::cpus::insert;
use crate::errno::Errno;
use crate::limits::lines::Source;
use crate::limits::{Files, Stat};
use crate::log::Cause;
use crate::policy::{Probed, Probes};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{Cursor, Read};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x7a3e), failure_persistence: None, ..Config::default() }
}

/// Sorted sets of CPUs: dense ones near 0, and sparse ones on the widest host.
pub fn cpu_sets() -> impl Strategy<Value = Vec<usize>> {
    let below = |end: usize| prop::collection::btree_set(0..end, 1..30);
    prop_oneof![below(40), below(8192)].prop_map(|set| set.into_iter().collect())
}

pub fn mask(cpus: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let mut mask = vec![0; 1024];
    cpus.into_iter().for_each(|cpu| insert(&mut mask, cpu));
    mask
}

pub fn code(cause: &dyn Cause) -> &'static str {
    let mut found = String::new();
    cause.tell(&mut |code, _, _| found = code.into());
    found.leak()
}

#[derive(Clone, Default)]
pub struct Tree {
    files: BTreeMap<String, String>,
    stats: BTreeMap<String, Stat>,
    pids: Vec<u32>,
    pub scans: Cell<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Task {
    pub pid: u32,
    pub parent: u32,
    pub name: &'static str,
    pub uid: u32,
    pub threads: u64,
    pub exe: u64,
    pub namespace: u64,
    pub started: u64,
    pub zombie: bool,
    pub cgroup: &'static str,
}

impl Tree {
    /// Reads `tests/layouts/NAME.txt`, in which `==> PATH <==` starts each file, as `tail -n +1` prints them.
    pub fn layout(name: &str) -> Self {
        let text =
            std::fs::read_to_string(format!("{}/../../tests/layouts/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let files = text.split("==> ").skip(1).map(|file| file.split_once(" <==\n").unwrap());
        files.fold(Self::default(), |tree, (path, content)| tree.with(path, content))
    }

    pub fn with(mut self, path: &str, content: &str) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    pub fn with_task(mut self, task: Task) -> Self {
        self.pids.push(task.pid);
        self.with_folder(&format!("/proc/{}", task.pid), task)
    }

    pub fn with_self(self, task: Task) -> Self {
        self.with_task(task).with_folder("/proc/self", task)
    }

    fn with_folder(mut self, folder: &str, task: Task) -> Self {
        let Task { pid, parent, name, started, .. } = task;
        for (file, id) in [("exe", task.exe), ("ns/user", task.namespace), ("task", 0)] {
            self.stats
                .insert(format!("{folder}/{file}"), Stat { id: (0, id), owner: task.uid, links: task.threads + 2 });
        }
        let state = if task.zombie { 'Z' } else { 'S' };
        self.with(
            &format!("{folder}/stat"),
            &format!("{pid} ({name}) {state} {parent} {}{started} 0\n", "0 ".repeat(17)),
        )
        .with(&format!("{folder}/cgroup"), &format!("0::/{}\n", task.cgroup.trim_start_matches('/')))
    }
}

impl Source for Cursor<String> {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        Read::read(self, buffer).unwrap()
    }
}

impl Files for Tree {
    type File = Cursor<String>;

    fn open(&self, path: &CStr) -> Option<Self::File> {
        self.files.get(path.to_str().ok()?).cloned().map(Cursor::new)
    }

    fn stat(&self, path: &CStr) -> Option<Stat> {
        let path = path.to_str().ok()?;
        let is_folder = || self.files.keys().any(|file| file.starts_with(&format!("{path}/")));
        self.stats.get(path).copied().or_else(|| is_folder().then(Stat::default))
    }

    fn for_each_pid(&self, visit: &mut dyn FnMut(u32)) {
        self.scans.set(self.scans.get() + 1);
        self.pids.iter().copied().for_each(visit);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Kernel {
    pub map: Option<Errno>,
    pub deadline: bool,
    pub zombie: bool,
    pub filtered: bool,
}

impl Probes for Kernel {
    fn try_map(&self, _: usize) -> Result<(), Errno> {
        self.map.map_or(Ok(()), Err)
    }

    fn bequeaths_deadline(&self) -> bool {
        self.deadline
    }

    fn has_zombie_child(&self) -> bool {
        self.zombie
    }

    fn is_filtered(&self, _: Probed) -> bool {
        self.filtered
    }

    fn is_filtered_in_child(&self, _: Probed) -> Option<bool> {
        Some(self.filtered)
    }
}
