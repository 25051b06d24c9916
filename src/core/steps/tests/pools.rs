//! The fake system for thread pools that spin, and their tests.

use super::fake::{Caller, Fake, Process, host};
use crate::fixture::Task;
use crate::kernel::Site;
use crate::kernel::pools::{Blas, Library, OpenMp, PoolControl};
use crate::policy::pools::libraries::{Family, Role};
use crate::policy::pools::table::Entry;
use crate::steps::pools::{blas, entry, load, openmp};
use bytemuck::Zeroable;
use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

#[derive(Default)]
pub struct World {
    /// After this many turns are given away, that worker gets a task.
    wakes: Cell<Option<(u32, u32)>>,
}

impl PoolControl for Fake {
    fn private<T: Zeroable + Sync>(&self) -> Option<&'static T> {
        Some(Box::leak(Box::new(T::zeroed())))
    }

    fn milliseconds(&self) -> u64 {
        self.now.get().as_millis() as u64
    }

    fn give_way(&self) {
        self.system_call().now.set(self.now.get() + Duration::from_millis(50));
        match self.pools.wakes.take() {
            Some((0, pid)) => put(self, pid, PARENT, 'R'),
            later => self.pools.wakes.set(later.map(|(turns, pid)| (turns - 1, pid))),
        }
    }
}

const PARENT: u32 = 10;
const OWN: u32 = 11;
const SIBLINGS: [u32; 3] = [12, 13, 14];
const CHILD: u32 = 20;
const STRANGER: u32 = 30;

fn put(kernel: &Fake, pid: u32, parent: u32, state: char) {
    let work = if pid == OWN { 0 } else { 9 };
    let stat =
        format!("{pid} (a) b) {state} {parent} 0 1 0 0 0 0 0 0 0 {work} 0 0 0 0 0 1 0 500 {}17 1\n", "5 ".repeat(15));
    let path = if pid == OWN { "/proc/self/stat".into() } else { format!("/proc/{pid}/stat") };
    kernel.tree.replace(kernel.tree.take().with(&path, &stat));
}

/// One of four workers on a 64-CPU host, of which `busy` are running.
fn worker(quota: u64, busy: usize, variables: &str) -> Process {
    let task = |pid| Task { pid, threads: 1, exe: 7, ..Task::default() };
    let tree = SIBLINGS.into_iter().chain([PARENT, CHILD]).fold(host(quota), |tree, pid| tree.with_task(task(pid)));
    let tree = tree.with_self(task(OWN)).with_task(Task { cgroup: "/elsewhere", ..task(STRANGER) });
    let process = Process::start(tree, u64::MAX, u64::MAX, variables);
    for (pid, parent, state) in [(OWN, PARENT, 'R'), (PARENT, 0, 'S'), (CHILD, OWN, 'S'), (STRANGER, PARENT, 'R')] {
        put(&process.kernel, pid, parent, state);
    }
    set_busy(&process, busy);
    process
}

fn set_busy(process: &Process, busy: usize) {
    for (place, pid) in SIBLINGS.into_iter().enumerate() {
        put(&process.kernel, pid, PARENT, if place + 1 < busy { 'R' } else { 'S' });
    }
    process.kernel.now.set(process.kernel.now.get() + Duration::from_secs(1));
}

/// A file's name, what it exports and what it imports. The bytes of each name stand for its code.
struct Object(&'static str, &'static str, &'static str);

static OPENMP: Object =
    Object("libgomp.so.1", "omp_get_max_threads omp_set_num_threads omp_in_parallel GOMP_parallel", "");
static OPENBLAS: Object = Object(
    "libopenblas.so.0",
    "blas_cpu_number blas_num_threads blas_server_avail blas_memory_alloc blas_memory_free exec_blas exec_blas_async \
     openblas_set_num_threads",
    "pthread_create",
);
static SKLEARN: Object = Object("_openmp_helpers.so", "", "");
static TORCH: Object = Object("libtorch_cpu.so", "_ZN2at15set_num_threadsEi", "");
static LIGHTGBM: Object = Object("lib_lightgbm.so", "", "");
static SCRIPT: Object = Object("libffi.so.8", "", "");
static UNKNOWN: Object = Object("solver", "", "");

fn code(name: &str) -> Range<usize> {
    name.as_ptr().addr()..name.as_ptr().addr() + name.len()
}

impl Object {
    fn export(&self, name: &str) -> Option<&'static str> {
        self.1.split_whitespace().find(|it| *it == name)
    }
}

impl Library for Object {
    fn file_name(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn span(&self) -> Range<usize> {
        code(self.0)
    }

    fn function(&self, name: &str) -> Option<Range<usize>> {
        self.export(name).map(code)
    }

    fn integer(&self, name: &str) -> Option<usize> {
        self.function(name).map(|code| code.start)
    }

    fn imports(&self, name: &str) -> bool {
        self.2.split_whitespace().any(|it| it == name)
    }

    fn for_each_loaded(&self, visit: &mut dyn FnMut(&Self)) {
        [self, &SKLEARN, &LIGHTGBM].into_iter().for_each(visit);
    }

    fn redirect_exports<'a>(&self, _: impl Iterator<Item = &'a str>, _: &dyn Fn(usize) -> Option<usize>) -> Option<()> {
        Some(())
    }

    fn redirect_import(&self, _: &str, stub_for: &mut dyn FnMut(usize) -> Option<usize>) -> Option<()> {
        stub_for(1).map(drop)
    }
}

/// A library with a pool, loaded into a worker.
struct Pool<'a> {
    process: &'a Process,
    size: Cell<usize>,
    capacity: usize,
    has_threads: Cell<bool>,
}

impl<'a> Pool<'a> {
    fn new(process: &'a Process, objects: &[&Object], size: usize) -> Self {
        objects.iter().for_each(|object| load::loaded(Some(&process.state), *object, || Some(process.call())));
        Self { process, size: size.into(), capacity: size, has_threads: true.into() }
    }

    /// The size after a call from that code.
    fn call(&self, from: &'static str, role: Role, argument: usize) -> usize {
        let caller = Caller { name: from, gil: None };
        assert!(code(from).contains(&caller.address()));
        let mut answer = None;
        if let Some(first) = entry(&self.process.state, 0) {
            let (call, entry) = (self.process.call_from(caller), Entry { role, ..first });
            match entry.pool.family() {
                Family::Blas => answer = blas::enter(&call, &entry, self, argument),
                Family::OpenMp => _ = openmp::enter(&call, &entry, self, [argument, 0, argument]),
            }
        }
        if role == Role::Set {
            self.size.set(argument);
        }
        answer.unwrap_or(self.size.get())
    }

    fn asked_by(&self, client: &Object) -> usize {
        self.call(client.0, Role::Get, 0)
    }

    fn multiply(&self) -> usize {
        self.call(OPENBLAS.export("blas_memory_alloc").unwrap(), Role::Lock, 0)
    }
}

impl Blas for Pool<'_> {
    fn size(&self) -> usize {
        self.size.get()
    }

    fn resize(&self, old: usize, new: usize) -> bool {
        self.size.get() == old && self.size.replace(new) == old
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn has_threads(&self) -> bool {
        self.has_threads.get()
    }
}

impl OpenMp for Pool<'_> {
    fn size(&self) -> usize {
        self.size.get()
    }

    fn resize(&self, new: usize) {
        self.size.set(new);
    }

    fn is_in_team(&self) -> bool {
        false
    }
}

#[test]
fn blas_follows_the_busy_workers_of_its_own_cgroup() {
    let process = worker(8, 1, "");
    let pool = Pool::new(&process, &[&OPENBLAS], 8);
    assert_eq!([4, 2, 1, 3].map(|busy| (set_busy(&process, busy), pool.multiply()).1), [2, 4, 8, 2]);
}

#[test]
fn the_workers_are_not_counted_at_every_call() {
    let process = worker(8, 4, "");
    let pool = Pool::new(&process, &[&OPENBLAS], 8);
    pool.multiply();
    process.kernel.is_strict.set(true);
    assert_eq!(pool.multiply(), 2);
}

#[test]
fn blas_has_its_whole_size_while_it_makes_its_threads() {
    let process = worker(8, 4, "");
    let pool = Pool::new(&process, &[&OPENBLAS], 8);
    assert_eq!(pool.multiply(), 2);
    pool.has_threads.set(false);
    assert_eq!([pool.call("blas_thread_init", Role::Lock, 0), pool.multiply()], [8, 8]);
    pool.has_threads.set(true);
    assert_eq!(pool.multiply(), 2);
}

#[test]
fn a_blas_size_that_was_set_stands_even_if_no_stub_saw_it() {
    for is_seen in [true, false] {
        let process = worker(8, 4, "");
        let pool = Pool::new(&process, &[&OPENBLAS], 8);
        if is_seen {
            _ = pool.call(UNKNOWN.0, Role::Set, 5)
        } else {
            pool.size.set(5)
        }
        assert_eq!(pool.multiply(), 5);
    }
}

#[test]
fn a_blas_of_another_layout_is_left_alone() {
    let without = |name| Object(OPENBLAS.0, OPENBLAS.1.replace(name, "").leak(), OPENBLAS.2);
    let others = ["blas_server_avail", "blas_memory_free", "openblas_set_num_threads"].map(without);
    for object in others.iter().chain([&Object(OPENBLAS.0, OPENBLAS.1, "pthread_create pthread_key_create")]) {
        let process = worker(8, 4, "");
        let pool = Pool::new(&process, &[object], 8);
        assert_eq!(pool.call(object.export("blas_memory_alloc").unwrap(), Role::Lock, 0), 8, "{}", object.1);
    }
}

#[test]
fn nothing_is_redirected_with_no_limit_or_for_a_pool_that_the_user_has_tuned() {
    let is_followed = |quota, variables, object| {
        let process = worker(quota, 4, variables);
        Pool::new(&process, &[object], 8);
        entry(&process.state, 0).is_some()
    };
    assert!(is_followed(8, "", &OPENBLAS) && is_followed(64, "OPENBLAS_NUM_THREADS=2", &OPENMP));
    assert!(!is_followed(100, "TAMER_THREADS_PER_CPU=0", &OPENBLAS) && !is_followed(8, "TAMER_SHARE=tasks", &OPENMP));
    assert!(!is_followed(8, "OPENBLAS_NUM_THREADS=2", &OPENBLAS) && !is_followed(8, "OMP_PLACES=cores", &OPENMP));
}

#[test]
fn an_openmp_size_rises_again_only_for_a_caller_that_asks_for_each_call() {
    for (client, later) in [(&SKLEARN, 8), (&LIGHTGBM, 2), (&UNKNOWN, 2)] {
        let process = worker(8, 4, "");
        let pool = Pool::new(&process, &[&OPENMP], 8);
        assert_eq!(pool.asked_by(client), 2);
        set_busy(&process, 1);
        assert_eq!(pool.asked_by(client), later, "{}", client.0);
    }
}

#[test]
fn a_forked_child_gets_a_lower_openmp_size_only_if_its_caller_is_known() {
    for (client, in_child) in [(&LIGHTGBM, 2), (&UNKNOWN, 8)] {
        let process = worker(8, 1, "");
        let pool = Pool::new(&process, &[&OPENMP], 8);
        assert_eq!(pool.asked_by(client), 8);
        process.state.pools.after_fork();
        set_busy(&process, 4);
        assert_eq!(pool.asked_by(client), in_child, "{}", client.0);
    }
}

#[test]
fn the_first_worker_waits_for_the_next_on_a_crowded_host_too() {
    let process = worker(8, 1, "");
    process.kernel.pools.wakes.set(Some((5, SIBLINGS[0])));
    assert_eq!(Pool::new(&process, &[&OPENMP], 8).call(UNKNOWN.0, Role::Team, 0), 4);
}

#[test]
fn ranks_divide_before_the_others_have_started() {
    let process = worker(8, 1, "OMPI_COMM_WORLD_LOCAL_SIZE=4");
    assert_eq!(Pool::new(&process, &[&OPENMP], 8).asked_by(&UNKNOWN), 2);
}

#[test]
fn a_busy_child_is_left_its_thread_but_lowers_no_lasting_size() {
    let sizes = [&SKLEARN, &UNKNOWN].map(|client| {
        let process = worker(8, 1, "");
        put(&process.kernel, CHILD, OWN, 'R');
        Pool::new(&process, &[&OPENMP], 8).asked_by(client)
    });
    assert_eq!(sizes, [7, 8]);
}

#[test]
fn a_script_reads_a_workers_share_but_the_whole_of_a_parents_pool() {
    for (busy, child, sizes) in [(4, 'S', [2, 2]), (1, 'R', [7, 8])] {
        let process = worker(8, busy, "");
        put(&process.kernel, CHILD, OWN, child);
        let pool = Pool::new(&process, &[&OPENBLAS, &SCRIPT], 8);
        assert_eq!([pool.multiply(), pool.asked_by(&SCRIPT)], sizes);
    }
}

#[test]
fn pytorchs_import_decides_nothing_and_its_users_size_stands() {
    let by_user = TORCH.export("_ZN2at15set_num_threadsEi").unwrap();
    for (variables, setter, size, busy, later) in [
        ("", TORCH.0, 8, 1, 8),
        ("", TORCH.0, 8, 4, 2),
        ("", TORCH.0, 4, 1, 4),
        ("", TORCH.0, 4, 4, 2),
        ("", by_user, 8, 4, 8),
        ("MKL_NUM_THREADS=8", TORCH.0, 8, 4, 8),
    ] {
        let process = worker(8, 4, variables);
        let pool = Pool::new(&process, &[&OPENMP, &TORCH], 8);
        assert_eq!([pool.asked_by(&TORCH), pool.call(setter, Role::Set, size)], [8, size]);
        set_busy(&process, busy);
        assert_eq!(pool.asked_by(&TORCH), later, "{variables} {setter} {size} {busy}");
    }
}
