//! Which libraries are taken up, and how OpenBLAS's variable is written.

use super::*;
use crate::fake::Caller;
use crate::kernel::Site;
use crate::workers::known::Role;
use crate::workers::load::loaded;
use crate::workers::{Controls, Library, StubFor, Workers};
use std::ops::Range;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// The bytes of each name stand for its code.
#[derive(Clone, Copy)]
struct Object {
    file: &'static str,
    exports: &'static str,
    imports: &'static str,
    configuration: &'static str,
}

const OPENBLAS: Object = Object {
    file: "libopenblas.so.0",
    exports: "blas_cpu_number blas_num_threads blas_server_avail blas_memory_alloc blas_memory_free exec_blas \
        exec_blas_async blas_thread_shutdown_ blas_thread_init openblas_get_num_threads openblas_set_num_threads cblas_ddot",
    imports: "pthread_mutex_lock",
    configuration: "OpenBLAS 0.3.28.dev DYNAMIC_ARCH NO_AFFINITY Haswell",
};
const XGBOOST: Object = Object {
    file: "libxgboost.so",
    exports: "XGQuantileDMatrixCreateFromCallback",
    imports: "omp_get_max_threads GOMP_parallel",
    configuration: "",
};

fn find(list: &'static str, name: &str) -> Option<&'static str> {
    list.split_whitespace().find(|it| *it == name)
}

impl Library for Object {
    fn file_name(&self) -> &[u8] {
        self.file.as_bytes()
    }

    fn function(&self, name: &str) -> Option<Range<usize>> {
        find(self.exports, name).map(|code| code.as_ptr().addr()..code.as_ptr().addr() + code.len())
    }

    fn integer(&self, name: &str) -> Option<usize> {
        self.function(name).map(|code| code.start)
    }

    fn configuration(&self, _: &str) -> Option<&[u8]> {
        Some(self.configuration.as_bytes())
    }

    fn set_torch_threads(&self, _: usize) {
        unreachable!("no test here loads PyTorch");
    }

    fn imports(&self, name: &str) -> bool {
        self.import(name).is_some()
    }

    fn import(&self, name: &str) -> Option<usize> {
        find(self.imports, name).map(|code| code.as_ptr().addr())
    }

    fn for_each_loaded(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
    }

    fn redirect_import(&self, name: &str, stub_for: StubFor) -> Option<()> {
        self.import(name).map_or(Some(0), stub_for).map(drop)
    }

    fn redirect_export(&self, name: &str, stub_for: StubFor) -> Option<()> {
        self.integer(name).map_or(Some(0), stub_for).map(drop)
    }

    fn redirect_callers(&self, _: StubFor) -> Option<()> {
        Some(())
    }
}

fn load(process: &Process, library: Object) -> Workers {
    let workers = Workers::NONE;
    loaded(&workers, &library, || Some(process.call()));
    workers
}

#[test]
fn only_a_library_that_matches_its_row_is_touched() {
    let openblas = |configuration| Object { configuration, ..OPENBLAS };
    for (library, variables, is_touched) in [
        (OPENBLAS, "", true),
        (XGBOOST, "", true),
        (openblas("OpenBLAS 0.3.99 NO_AFFINITY"), "", false),
        (openblas("OpenBLAS 0.4.28 NO_AFFINITY"), "", false),
        (openblas("OpenBLAS 0.3.28 Haswell"), "", false),
        (Object { imports: "pthread_mutex_lock pthread_key_create", ..OPENBLAS }, "", false),
        (Object { file: "", ..OPENBLAS }, "", false),
        (Object { file: "libsolver.so", ..XGBOOST }, "", false),
        (Object { exports: "", ..XGBOOST }, "", false),
        (Object { imports: "omp_get_max_threads __kmpc_fork_call", ..XGBOOST }, "", false),
        (OPENBLAS, "GOTO_NUM_THREADS=4", false),
        (XGBOOST, "OMP_PROC_BIND=true", false),
        (XGBOOST, "TAMER_SHARE=tasks", false),
        (XGBOOST, "TAMER_MODE=observe", false),
        (OPENBLAS, "TAMER_MODE=observe", false),
    ] {
        let workers = load(&worker(4, variables), library);
        assert_eq!(workers.entry(0).is_some(), is_touched, "{} {} {variables}", library.file, library.configuration);
    }
    assert!(load(&only_child(65, "", FORKED), OPENBLAS).entry(0).is_none());
}

/// With four threads, in a worker that has been forked and so has none of them yet.
struct Blas {
    process: Process,
    workers: Workers,
    variables: [AtomicI32; 3],
}

impl Blas {
    fn new(busy: usize) -> Self {
        let process = worker(busy, "");
        Self { workers: load(&process, OPENBLAS), process, variables: [4, 4, 0].map(AtomicI32::new) }
    }

    /// Gives the size afterwards.
    fn call(&self, role: Role, from: &str, argument: usize) -> usize {
        let entry = (0..).map_while(|stub| self.workers.entry(stub)).find(|entry| entry.role == role).unwrap();
        let caller = Caller { name: find(OPENBLAS.exports, from).unwrap_or("app"), gil: None };
        assert_eq!(OPENBLAS.integer(from).unwrap_or(caller.address()), caller.address());
        let controls = Controls { integers: self.variables.each_ref().map(Some), getter: None, setter: None };
        let mut arguments = [argument, 0, 0];
        assert_eq!(entry.enter(&self.process.call_from(caller), controls, &mut arguments), None);
        assert_eq!(arguments, [argument, 0, 0]);
        if role == Role::Set {
            self.variables[0].store(argument as i32, Relaxed);
        }
        self.variables[0].load(Relaxed) as usize
    }

    fn multiply(&self) -> usize {
        self.call(Role::Lock, "blas_memory_alloc", 0)
    }
}

#[test]
fn openblas_has_its_whole_size_while_it_makes_its_threads() {
    let blas = Blas::new(2);
    assert_eq!(during(&blas.process, 300, || blas.multiply()), [1, 2]);
    assert_eq!(blas.call(Role::Lock, "blas_thread_shutdown_", 0), 2);
    assert_eq!([blas.call(Role::Lock, "blas_thread_init", 0), blas.multiply()], [4, 4]);
    blas.variables[2].store(1, Relaxed);
    assert_eq!(blas.call(Role::Lock, "exec_blas_async", 0), 2);
}

#[test]
fn a_short_sum_or_a_new_threads_buffer_is_no_use_of_openblas() {
    let blas = Blas::new(4);
    blas.call(Role::Lock, "blas_thread_init", 0);
    blas.variables[2].store(1, Relaxed);
    blas.process.kernel.thread.set(1);
    assert_eq!([blas.multiply(), blas.call(Role::Sum, "", 2), blas.call(Role::Sum, "", 20_000)], [4, 4, 1]);
}

#[test]
fn a_limit_on_openblas_stands_and_then_the_share_is_back() {
    let blas = Blas::new(4);
    assert_eq!([blas.multiply(), blas.call(Role::Get, "", 0), blas.call(Role::Set, "", 3)], [1, 1, 3]);
    assert_eq!(during(&blas.process, 300, || blas.multiply()), [3]);
    blas.call(Role::Set, "", 1);
    set_busy(&blas.process, 1);
    assert_eq!(during(&blas.process, 2500, || blas.multiply()), [1, 4]);
}

#[test]
fn the_programs_own_size_is_put_back_once_the_threads_are_made() {
    let blas = Blas::new(4);
    assert_eq!([blas.call(Role::Set, "", 2), blas.call(Role::Lock, "blas_thread_init", 0)], [2, 4]);
    blas.variables[2].store(1, Relaxed);
    assert_eq!([blas.call(Role::Lock, "exec_blas_async", 0), blas.multiply()], [2, 2]);
}

#[test]
fn a_size_that_was_set_unseen_stands() {
    let blas = Blas::new(4);
    assert_eq!(blas.multiply(), 1);
    blas.variables[0].store(3, Relaxed);
    assert_eq!(during(&blas.process, 300, || blas.multiply()), [3]);
}
