//! A 64-CPU host with one process on it.

use crate::budget::arenas::Malloc;
use crate::call::Call;
use crate::cpus::{Cpus, MaskBuffer};
use crate::denials::{ProbeResult, Probed, Trials};
use crate::errno::Errno;
use crate::fixture::{Answers, HeldGil, Library, Task, Tree};
use crate::kernel::{Clock, Kernel, Lists, PerThread, Site, Woken};
use crate::life::{self, Arrival};
use crate::pins::{self, Thread, masks};
use crate::proc::environment::Environment;
use crate::proc::lines::Source;
use crate::proc::{FileId, Files, Stat};
use crate::queue::Probes;
use crate::settings::ADDED;
use crate::start;
use crate::start::executable::Linkage;
use crate::start::executable::tests::elf;
use crate::state::State;
use crate::text::Text;
use bytemuck::Zeroable;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::time::Duration;

pub const ALL: u64 = u64::MAX;
pub const PRELOAD: &str = "LD_PRELOAD=/lib/libtamer.so";
pub const THREADS: usize = 3;

/// Masks are one word.
pub struct Fake {
    pub tree: RefCell<Tree>,
    pub variables: Vec<String>,
    pub cpuset: Cell<u64>,
    pub masks: [Cell<u64>; THREADS],
    pub thread: Cell<usize>,
    words: [PerThread; THREADS],
    pub pid: Cell<u32>,
    pub now: Cell<Duration>,
    pub stop_at: Cell<Duration>,
    pub answers: Cell<Answers>,
    errno: Cell<Errno>,
    pub log: RefCell<String>,
    topics: RefCell<BTreeSet<u64>>,
    pub stamps: RefCell<BTreeMap<CString, (u64, u64)>>,
    pub glibc: Cell<u32>,
    pub arenas: Cell<Option<usize>>,
    /// Any system call of the library's own fails the test.
    pub is_strict: Cell<bool>,
    pub workers: crate::workers::tests::World,
}

pub struct Process {
    pub kernel: Fake,
    pub state: Box<State>,
}

/// Under a quota of `cpus`, and with room for 512 tasks.
pub fn host(cpus: u64) -> Tree {
    Tree::layout("docker-v2")
        .with("/sys/devices/system/cpu/online", "0-63")
        .with("/sys/fs/cgroup/cpu.max", &format!("{} 100000", cpus * 100_000))
        .with_self(Task { pid: 1, threads: 1, ..Task::default() })
}

pub fn under_quota(cpus: u64, variables: &str) -> Process {
    let tree = host(cpus)
        .with_program("/go", elf(Linkage::Static, Some("go1.19")))
        .with_program("/static", elf(Linkage::Static, None))
        .with_program("/plain", elf(Linkage::Dynamic, None))
        .with_program("/lib/libtamer.so", vec![]);
    Process::start(tree, ALL, ALL, variables)
}

impl Process {
    pub fn start(tree: Tree, cpuset: u64, mask: u64, variables: &str) -> Self {
        let kernel = Fake {
            tree: tree.into(),
            variables: variables.split(';').map(String::from).collect(),
            cpuset: cpuset.into(),
            masks: [mask; THREADS].map(Cell::new),
            thread: 0.into(),
            words: Zeroable::zeroed(),
            pid: 1.into(),
            now: Duration::from_secs(100).into(),
            stop_at: Duration::MAX.into(),
            answers: Cell::default(),
            errno: Errno(0).into(),
            log: RefCell::default(),
            topics: RefCell::default(),
            stamps: RefCell::default(),
            glibc: 36.into(),
            arenas: None.into(),
            is_strict: false.into(),
            workers: Default::default(),
        };
        let mut state = Box::new(State::NEW);
        kernel.with_environment(|environment| {
            let (names, environment) = ([&b"app"[..]; 2], Some(environment));
            life::begin(
                &mut state,
                &kernel,
                &Arrival { names, environment, is_first_copy: true, is_loaded: &|_| false },
            )
        });
        Self { kernel, state }
    }

    pub fn call(&self) -> Call<'_, Fake> {
        self.call_from(Caller { name: "app", gil: None })
    }

    pub fn call_from(&self, caller: Caller) -> Call<'_, Fake> {
        Call::new(&self.state, &self.kernel, "call", caller).unwrap()
    }

    pub fn real_mask(&self) -> u64 {
        self.kernel.masks[self.kernel.thread.get()].get()
    }

    pub fn read_mask(&self) -> u64 {
        let mut mask = self.real_mask().to_le_bytes();
        masks::narrow(&self.call(), 0, &mut mask);
        u64::from_le_bytes(mask)
    }

    pub fn pin(&self, request: u64) -> Result<(), Errno> {
        self.pin_from("app", request)
    }

    /// What a thread that the program starts would have.
    pub fn mask_of_new_thread(&self) -> u64 {
        let mut mask = self.real_mask();
        let create = &mut |other: Option<&[u8]>| {
            mask = other.map_or(mask, |it| it.word(0) & self.kernel.cpuset.get());
            Ok(())
        };
        pins::create_pinned(&self.call(), &|_| false, create, &|| None);
        mask
    }

    pub fn pin_from(&self, name: &'static str, request: u64) -> Result<(), Errno> {
        let request = request.to_le_bytes();
        pins::pin(&self.call_from(Caller { name, gil: None }), Thread::Id(0), Some(&request), &mut |other| {
            self.kernel.pin(other.unwrap_or(&request))
        })
    }

    /// What a program at `path` would start with: its mask, and its lists.
    pub fn exec(&self, path: &str, variables: &str) -> (u64, FakeLists) {
        let variables = variables.split(';').map(String::from).collect();
        let (call, mut lists, mask) = (self.call(), FakeLists { variables, added: String::new() }, Cell::new(0));
        let confine = start::prepare(&call, (Some(libc::AT_FDCWD), path.as_bytes()), false, &mut lists);
        let _ = start::launch(&call, confine, &mut lists, |_| {
            mask.set(self.real_mask());
            Ok(())
        });
        (mask.get(), lists)
    }
}

impl Fake {
    pub fn system_call(&self) -> &Self {
        assert!(!self.is_strict.get(), "a system call in the sandbox");
        self
    }

    fn pin(&self, mask: &[u8]) -> Result<(), Errno> {
        let mask = Some(mask.word(0) & self.cpuset.get()).filter(|&mask| mask != 0).ok_or(Errno::EINVAL)?;
        self.masks[self.thread.get()].set(mask);
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub name: &'static str,
    pub gil: Option<HeldGil>,
}

impl Site for Caller {
    type Code = Library;

    fn address(self) -> usize {
        self.name.as_ptr().addr()
    }

    fn code(self, _: bool) -> Option<Library> {
        Some(Library { name: Text::of(self.name), gil: self.gil })
    }
}

pub struct FakeLists {
    variables: Vec<String>,
    /// With a space for each NUL, and without the note of what was added.
    pub added: String,
}

impl Lists for FakeLists {
    fn argument(&self, _: usize) -> Option<&[u8]> {
        None
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        look(&&self.variables[..])
    }

    fn amend(&mut self, arguments: &[u8], variables: &[u8]) {
        let all = String::from_utf8([arguments, variables].concat()).unwrap();
        let shown = all.split_inclusive('\0').filter(|it| !it.starts_with(ADDED));
        self.added = shown.collect::<String>().replace('\0', " ");
    }

    fn revert(&mut self) -> bool {
        !std::mem::take(&mut self.added).is_empty()
    }
}

impl Files for Fake {
    type File = <Tree as Files>::File;

    fn open(&self, path: &CStr) -> Result<Self::File, Errno> {
        self.system_call().tree.borrow().open(path)
    }

    fn stat(&self, path: &CStr) -> Option<Stat> {
        self.system_call().tree.borrow().stat(path)
    }

    fn for_each_name(&self, folder: &CStr, visit: &mut dyn FnMut(&[u8])) {
        self.system_call().tree.borrow().for_each_name(folder, visit);
    }

    fn for_each_number(&self, folder: &CStr, visit: &mut dyn FnMut(u32)) {
        self.system_call().tree.borrow().for_each_number(folder, visit);
    }

    fn with_array<V: bytemuck::Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        Some(work(&mut (0..len).map(|_| V::zeroed()).collect::<Vec<_>>()))
    }
}

impl Probes for Fake {
    fn try_map(&self, bytes: usize) -> Result<(), Errno> {
        self.system_call().answers.get().try_map(bytes)
    }

    fn children_inherit_deadline(&self) -> bool {
        self.system_call().answers.get().deadline
    }

    fn has_zombie_child(&self) -> bool {
        self.system_call().answers.get().zombie
    }

    fn libc_uses_clone3(&self) -> bool {
        true
    }
}

impl Trials for Fake {
    fn is_filtered(&self, _: Probed) -> bool {
        self.system_call().answers.get().filtered
    }

    fn try_in_child(&self, call: Probed) -> Option<ProbeResult> {
        self.system_call().answers.get().try_in_child(call)
    }
}

impl crate::log::System for Fake {
    fn stderr(&self) -> Option<FileId> {
        Some((0, 2))
    }

    fn working_directory<'a>(&self, _: &'a mut [u8]) -> Option<&'a [u8]> {
        None
    }

    fn append(&self, _: &CStr, _: &[u8]) -> Result<(), Errno> {
        Err(Errno::EROFS)
    }

    fn write_to_descriptor(&self, _: i32, _: FileId, line: &[u8]) -> bool {
        self.system_call().log.borrow_mut().push_str(str::from_utf8(line).unwrap());
        true
    }

    fn write_to_path(&self, _: &CStr, _: FileId, _: &[u8]) -> bool {
        false
    }

    fn write_to_copy(&self, _: u32, _: i32, _: FileId, _: &[u8]) -> bool {
        false
    }

    fn write_to_journal(&self, _: &[u8]) -> bool {
        false
    }

    fn claim(&self, _: &CStr, topic: u64) -> bool {
        self.system_call().topics.borrow_mut().insert(topic)
    }

    fn mark_stderr(&self) {
        self.system_call();
    }

    fn is_stderr_marked(&self) -> bool {
        false
    }

    fn map_marker(&self, _: &CStr, _: u64) {
        self.system_call();
    }
}

impl Kernel for Fake {
    type Site = Caller;

    fn parent_pid(&self) -> u32 {
        self.system_call();
        0
    }

    fn pid(&self) -> u32 {
        self.system_call().pid.get()
    }

    fn tid(&self) -> u32 {
        self.pid() + self.thread.get() as u32
    }

    fn pthread_self(&self) -> u64 {
        0x7000 + self.thread.get() as u64
    }

    fn with_thread<T>(&self, work: impl FnOnce(&PerThread) -> T) -> T {
        work(&self.words[self.thread.get()])
    }

    fn affinity<'a>(&self, buffer: &'a mut MaskBuffer) -> Option<&'a mut [u8]> {
        buffer[..8].copy_from_slice(&self.system_call().masks[self.thread.get()].get().to_le_bytes());
        Some(&mut buffer[..8])
    }

    fn set_affinity(&self, mask: &[u8]) -> Result<(), Errno> {
        self.system_call().pin(mask)
    }

    fn time(&self, _: Clock) -> Duration {
        self.system_call().now.get()
    }

    /// Nothing is shared, as in a process that can map no more.
    fn map<T: Zeroable + Sync>(&self, is_shared: bool) -> Option<&'static T> {
        (!is_shared).then(|| &*Box::leak(Box::new(T::zeroed())))
    }

    fn post(&self, path: &CStr, question: u64, answer: u64) {
        self.system_call().stamps.borrow_mut().insert(path.into(), (question, answer));
    }

    fn posted(&self, path: &CStr, question: u64) -> Option<u64> {
        self.system_call().stamps.borrow().get(path).filter(|(asked, _)| *asked == question).map(|&(_, answer)| answer)
    }

    fn cpu_time(&self, pid: u32) -> Option<Duration> {
        self.workers.cpu_time(pid, self.milliseconds())
    }

    fn nap(&self, duration: Duration) {
        self.sleep(duration);
    }

    fn sleep(&self, duration: Duration) -> Woken {
        self.now.set(self.time(Clock::Steady) + duration);
        if self.now.get() >= self.stop_at.get() { Woken::ToStop } else { Woken::InTime }
    }

    fn errno(&self) -> Errno {
        self.errno.get()
    }

    fn set_errno(&self, error: Errno) {
        self.errno.set(error);
    }

    fn is_terminal(&self, _: i32) -> bool {
        false
    }

    fn library_path(&self) -> &CStr {
        c"/lib/libtamer.so"
    }

    /// A link is a file that holds its target.
    fn read_link<'a>(&self, path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        Some(self.open(path).ok()?.read_at(0, buffer))
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        look(&&self.variables[..])
    }

    fn with_malloc_conf<T>(&self, _: impl FnOnce(&[u8]) -> T) -> Option<T> {
        None
    }
}

impl crate::pins::System for Fake {
    fn is_own_thread(&self, tid: i32) -> bool {
        tid == 0 || (self.pid()..).take(THREADS).any(|own| own == tid as u32)
    }

    fn current_cpu(&self) -> usize {
        self.system_call().masks[self.thread.get()].get().ilog2() as usize
    }
}

impl crate::start::System for Fake {
    fn can_read(&self, path: &CStr) -> bool {
        self.stat(path).is_some()
    }

    fn has_file_capabilities(&self, _: &CStr) -> bool {
        self.system_call();
        false
    }
}

impl crate::queue::System for Fake {
    fn work_of_children(&self) -> u64 {
        self.system_call().pid.get().into()
    }

    fn reaps_unseen(&self) -> bool {
        false
    }

    fn may_be_interrupted_in_system(&self) -> bool {
        true
    }
}

impl Malloc for Fake {
    fn glibc_release(&self) -> Option<u32> {
        Some(self.glibc.get())
    }

    fn cap_malloc_arenas(&self, arenas: usize) {
        self.arenas.set(Some(arenas));
    }
}
