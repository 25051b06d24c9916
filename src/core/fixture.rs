//! A file system for tests, and what else they share.

use crate::budget::fit::Budget;
use crate::cpus::insert;
use crate::denials::{ProbeResult, Probed, Trials};
use crate::errno::Errno;
use crate::kernel::{Code, Gil};
use crate::log::Cause;
use crate::proc::launcher::Launch;
use crate::proc::lines::Source;
use crate::proc::{FileId, Files, Stat};
use crate::queue::Probes;
use crate::settings::Settings;
use crate::text::Text;
use crate::view::cpu_files::Output;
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
    cause.explain(&mut |code, _, _| found = code.into());
    found.leak()
}

/// From `NAME=VALUE;NAME=VALUE`, as is the next.
pub fn settings(variables: &str) -> Settings {
    let mut settings = Settings::DEFAULT;
    for (name, value) in variables.split(';').filter_map(|entry| entry.split_once('=')) {
        assert!(settings.apply(name.as_bytes(), value.as_bytes()).is_ok());
    }
    settings
}

pub fn budget(files: &Tree, asker: &crate::budget::fit::Asker) -> Budget {
    let mut budget = Budget::UNBOUNDED;
    budget.fit(&crate::proc::Process::this(files), asker);
    budget
}

pub fn launch(variables: &str, files: &Tree) -> Launch {
    let mut launch = Launch::NONE;
    launch.read(&&variables.split(';').collect::<Vec<_>>()[..], files);
    launch
}

pub fn written(write: impl FnOnce(&mut Output) -> Option<()>) -> Option<String> {
    let mut output = Output { buffer: &mut vec![0; 1 << 16], len: 0 };
    write(&mut output).map(|()| String::from_utf8(output.written().to_vec()).unwrap())
}

#[derive(Clone, Default)]
pub struct Tree {
    files: BTreeMap<String, Result<Vec<u8>, Errno>>,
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
    pub result: bool,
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
        self.files.insert(path.into(), Ok(content.into()));
        self
    }

    pub fn failing(mut self, path: &str, error: Errno) -> Self {
        self.files.insert(path.into(), Err(error));
        self
    }

    pub fn with_program(mut self, path: &str, content: Vec<u8>) -> Self {
        self.stats
            .insert(path.into(), Stat { mode: libc::S_IFREG | 0o755, size: content.len() as u64, ..Stat::default() });
        self.files.insert(path.into(), Ok(content));
        self
    }

    pub fn with_stat(mut self, path: &str, id: FileId, mode: u32) -> Self {
        self.stats.insert(path.into(), Stat { id, mode, ..Stat::default() });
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
            self.stats.insert(
                format!("{folder}/{file}"),
                Stat { id: (0, id), owner: task.uid, links: task.threads + 2, ..Stat::default() },
            );
        }
        let state = if task.zombie { 'Z' } else { 'S' };
        let exit_signal = if task.result { 0 } else { libc::SIGCHLD };
        self.with(
            &format!("{folder}/stat"),
            &format!(
                "{pid} ({name}) {state} {parent} 0 1 {}{started} {}{exit_signal} 1\n",
                "0 ".repeat(15),
                "5 ".repeat(15)
            ),
        )
        .with(&format!("{folder}/cgroup"), &format!("0::/{}\n", task.cgroup.trim_start_matches('/')))
    }
}

impl Source for Cursor<Vec<u8>> {
    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        self.get_ref().as_slice().read_at(offset, buffer)
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        Read::read(self, buffer).unwrap()
    }
}

impl Files for Tree {
    type File = Cursor<Vec<u8>>;

    fn open(&self, path: &CStr) -> Result<Self::File, Errno> {
        self.files.get(&*path.to_string_lossy()).cloned().unwrap_or(Err(Errno::ENOENT)).map(Cursor::new)
    }

    /// Any folder is a cgroup.
    fn stat(&self, path: &CStr) -> Option<Stat> {
        let path = path.to_str().ok()?.trim_end_matches("/cgroup.procs");
        let is_folder = || self.files.keys().any(|file| file.starts_with(&format!("{path}/")));
        self.stats.get(path).copied().or_else(|| is_folder().then(Stat::default))
    }

    fn for_each_name(&self, folder: &CStr, visit: &mut dyn FnMut(&[u8])) {
        let names = self.files.keys().filter_map(|path| path.as_bytes().strip_prefix(folder.to_bytes()));
        names.filter(|name| !name.contains(&b'/')).for_each(visit);
    }

    /// Each process has one thread.
    fn for_each_number(&self, folder: &CStr, visit: &mut dyn FnMut(u32)) {
        match folder.to_str().unwrap().split('/').nth(2) {
            Some(pid) => visit(pid.parse().unwrap()),
            None => {
                self.scans.set(self.scans.get() + 1);
                self.pids.iter().copied().for_each(visit);
            }
        }
    }

    fn with_array<V: bytemuck::Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        Some(work(&mut (0..len).map(|_| V::zeroed()).collect::<Vec<_>>()))
    }
}

/// What probes find.
#[derive(Clone, Copy, Default)]
pub struct Answers {
    pub map: Option<Errno>,
    pub deadline: bool,
    pub zombie: bool,
    pub filtered: bool,
}

impl Probes for Answers {
    fn try_map(&self, _: usize) -> Result<(), Errno> {
        self.map.map_or(Ok(()), Err)
    }

    fn children_inherit_deadline(&self) -> bool {
        self.deadline
    }

    fn has_zombie_child(&self) -> bool {
        self.zombie
    }

    fn libc_uses_clone3(&self) -> bool {
        true
    }
}

impl Trials for Answers {
    fn is_filtered(&self, _: Probed) -> bool {
        self.filtered
    }

    fn try_in_child(&self, _: Probed) -> Option<ProbeResult> {
        Some(if self.filtered { ProbeResult::Refused } else { ProbeResult::Allowed })
    }
}

/// A caller that exports nothing.
pub struct Library {
    pub name: Text<64>,
    pub gil: Option<HeldGil>,
}

#[derive(Clone, Copy)]
pub struct HeldGil {
    pub is_prepared_to_fork: Option<bool>,
}

impl Code for Library {
    type Gil = HeldGil;

    fn name(&self) -> &Text<64> {
        &self.name
    }

    fn defines(&self, _: &str) -> bool {
        false
    }

    fn held_gil(&self, _: bool) -> Option<HeldGil> {
        self.gil
    }

    /// The modules follow the name, with spaces between.
    fn python_module(&self, depth: usize) -> Option<Text<32>> {
        crate::text::words(&self.name).nth(depth + 1).map(Text::tail_of)
    }
}

impl Gil for HeldGil {
    fn is_prepared_to_fork(self) -> Option<bool> {
        self.is_prepared_to_fork
    }

    fn released<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}
