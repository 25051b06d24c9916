//! Whole calls, on the fake kernel.

use super::count;
use crate::call::{Call, Pass};
use crate::fake::{ALL, Caller, Process, host, under_quota};
use crate::queue::{Demands, Tried, tasks};

#[test]
fn each_caller_in_the_table_gets_its_own_count() {
    const EXECUTOR: &str = "libpython concurrent.futures.thread";
    for (quota, tasks_in_use, variables, name, count) in [
        (1, 1, "", "app", 2),
        (1, 1, "", "libgomp.so.1", 1),
        (1, 1, "OMP_NUM_THREADS=8", "libgomp.so.1", 1),
        (1, 1, "OMP_NUM_THREADS=8,2", "libopenblas.so.0", 8),
        (1, 1, "OPENBLAS_NUM_THREADS=0;GOTO_NUM_THREADS=99", "libopenblas.so.0", 64),
        (4, 1, "OPENBLAS_NUM_THREADS=2", "libopenblas.so.0", 4),
        (4, 500, "OPENBLAS_NUM_THREADS=32", "libopenblas.so.0", 9),
        (2, 1, "", "libjvm.so", 3),
        (2, 510, "", "libjvm.so", 1),
        (2, 1, "", EXECUTOR, 28),
        (2, 492, "", EXECUTOR, 15),
        (2, 1, "TAMER_CPUS=1", EXECUTOR, 1),
        (2, 1, "", "libpython os concurrent.futures.thread", 28),
        (2, 1, "", "libpython multiprocessing.pool multiprocessing.pool", 28),
        (2, 1, "", "libpython multiprocessing.pool multiprocessing.context", 2),
        (2, 1, "", "libpython concurrent.futures.process", 2),
    ] {
        let tree = host(quota).with("/sys/fs/cgroup/pids.current", &tasks_in_use.to_string());
        let process = Process::start(tree, ALL, ALL, variables);
        assert_eq!(count::count(&process.call_from(Caller { name, gil: None })), Ok(count), "{name} {variables}");
    }
}

#[test]
fn a_pass_is_named_at_debug() {
    let process = under_quota(2, "TAMER_LOG=debug");
    assert_eq!(count::count(&process.call_from(Caller { name: "libhwloc.so.15", gil: None })), Err(Pass::SeesHost));
    assert!(process.kernel.log.borrow().ends_with("asked about CPUs: this caller gets the real machine.\n"));
}

#[test]
fn jemalloc_sees_the_host_only_with_an_arena_for_each_cpu() {
    let reported =
        |variables| count::count(&under_quota(2, variables).call_from(Caller { name: "libjemalloc.so.2", gil: None }));
    assert_eq!(reported("MALLOC_CONF=abort:true,percpu_arena:percpu"), Err(Pass::SeesHost));
    assert_eq!(reported("MALLOC_CONF=percpu_arena:disabled"), Ok(2));
}

#[test]
fn a_fork_handler_gets_the_childs_count_and_keeps_it() {
    let process = under_quota(8, "");
    let kernel = &process.kernel;
    let use_tasks = |tasks| kernel.tree.replace_with(|tree| tree.clone().with("/sys/fs/cgroup/pids.current", tasks));
    assert_eq!(count::count(&process.call()), Ok(8));
    tasks::fork(&process.call(), || {
        kernel.pid.set(2);
        use_tasks("480");
        assert_eq!(count::count(&process.call()), Ok(4));
        0
    });
    use_tasks("500");
    assert_eq!(count::count(&process.call()), Ok(4));
}

#[test]
fn arenas_are_capped_at_the_eighth_thread_unless_the_user_has() {
    for (variables, threads, cap) in [("", 7, None), ("", 8, Some(16)), ("MALLOC_ARENA_MAX=99", 20, None)] {
        let process = under_quota(2, variables);
        (0..threads).for_each(|_| tasks::thread(&process.call(), &Demands::default, || Tried::Made).unwrap());
        assert_eq!(process.kernel.arenas.get(), cap);
    }
}

#[test]
fn the_cap_on_arenas_is_never_above_glibcs_own() {
    let process = under_quota(16, "");
    process.kernel.glibc.set(44);
    (0..8).for_each(|_| tasks::thread(&process.call(), &Demands::default, || Tried::Made).unwrap());
    assert_eq!(process.kernel.arenas.get(), Some(16));
}

#[test]
fn joblib_is_spared_its_run_of_lscpu_only_where_that_changes_nothing() {
    let told = |name, siblings: [&str; 2], pin: Option<u64>| {
        let list = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let tree = host(2).with(&list(0), siblings[0]).with(&list(1), siblings[1]);
        let process = Process::start(tree, ALL, ALL, "");
        pin.inspect(|&mask| process.pin(mask).unwrap());
        let call = process.call_from(Caller { name: "libpython3.so joblib.loky.backend.context", gil: None });
        assert_eq!(count::count(&Call { name: "sysconf", ..process.call() }), Ok(2));
        count::count(&Call { name, ..call }).unwrap()
    };
    assert_eq!([told("sysconf", ["0", "1"], None), told("sysconf", ["0,32", "1,33"], None)], [64, 64]);
    assert_eq!(told("sched_getaffinity", ["0", "1"], None), 2);
    assert_eq!(told("sysconf", ["0-1", "0-1"], None), 2);
    assert_eq!(told("sysconf", ["0", "?"], None), 2);
    assert_eq!(told("sysconf", ["0", "1"], Some(0xff00)), 2);
}
