//! One behaviour of the steps in each test.

use super::fake::{Caller, Process, host};
use crate::cpus::Cpus;
use crate::errno::Errno;
use crate::fixture::{Answers, HeldGil, Task};
use crate::kernel::{Demands, Kernel};
use crate::limits::executable::Linkage;
use crate::limits::executable::tests::elf;
use crate::steps::queue::{self, Tried};
use crate::steps::{Call, Pass, count, load, masks, pins, shell, tasks};
use std::time::Duration;

const ALL: u64 = u64::MAX;
const PRELOAD: &str = "LD_PRELOAD=/lib/libtamer.so";

fn under_quota(cpus: u64, variables: &str) -> Process {
    let tree = host(cpus)
        .with_program("/go", elf(Linkage::Static, Some("go1.19")))
        .with_program("/static", elf(Linkage::Static, None))
        .with_program("/plain", elf(Linkage::Dynamic, None))
        .with_program("/lib/libtamer.so", vec![]);
    Process::start(tree, ALL, ALL, variables)
}

fn full(threads: u64) -> Process {
    full_with(threads, "")
}

fn full_with(threads: u64, variables: &str) -> Process {
    let tree =
        host(2).with("/sys/fs/cgroup/pids.current", "512").with_self(Task { pid: 1, threads, ..Task::default() });
    Process::start(tree, ALL, ALL, variables)
}

/// How long a fork waits that is always refused.
fn wait_of(process: &Process, call: &Call<super::fake::Fake>) -> Duration {
    let began = process.kernel.now.get();
    let refuse = || {
        process.kernel.set_errno(Errno::EAGAIN);
        -1
    };
    assert_eq!((tasks::fork(call, refuse), process.kernel.errno()), (-1, Errno::EAGAIN));
    process.kernel.now.get() - began
}

#[test]
fn a_pin_is_widened_here_and_handed_on_as_asked() {
    let process = under_quota(4, "");
    process.pin(process.read_mask() & 0b10).unwrap();
    assert_eq!((process.real_mask().count_ones(), process.read_mask()), (16, 0b10));
    assert_eq!(process.exec("/plain", "").0, 0b10);
}

#[test]
fn a_forgotten_pin_is_not_taken_for_a_new_cpuset() {
    let process = Process::start(host(2), ALL, 0xf00, "");
    let saved = process.read_mask();
    process.kernel.thread.set(1);
    process.pin(1 << 40).unwrap();
    process.kernel.thread.set(0);
    (0..600).for_each(|index| process.pin(3 << (12 + index % 25)).unwrap());
    process.kernel.thread.set(1);
    assert_eq!(process.read_mask(), 1 << 40);
    process.kernel.thread.set(0);
    process.pin(saved).unwrap();
    assert_eq!(process.real_mask(), 0xf00);
}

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
fn a_spinning_pool_that_writes_its_one_cpu_back_keeps_them_all() {
    let (process, mut mask) = (under_quota(1, ""), ALL.to_le_bytes());
    let call = process.call_from(Caller { name: "libomp.so.5", gil: None });
    masks::narrow(&call, 0, &mut mask);
    let mut placed = 0;
    let mut apply = |other: Option<&[u8]>| {
        placed = other.unwrap_or(&mask).word(0);
        Ok(())
    };
    pins::pin(&call, pins::Thread::Id(0), Some(&mask), &mut apply).unwrap();
    assert_eq!((u64::from_le_bytes(mask), placed), (1, ALL));
}

#[test]
fn the_load_is_scaled_with_no_count_given_or_announced() {
    let process = Process::start(host(64).with("/sys/fs/cgroup/pids.current", "480"), ALL, ALL, "");
    assert_eq!(load::scale(&process.call()).map(|scale| scale.of(32.0)), Ok(2.0));
    assert_eq!((process.state.status.cached().cpus(), &**process.kernel.log.borrow()), (0, ""));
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
fn openmp_is_told_of_the_cpus_that_the_user_named() {
    for (variables, expected) in [("OMP_PLACES={10},{11}", 0xc01), ("OMP_PLACES=cores", 0b111)] {
        let (process, mut mask) = (under_quota(3, variables), ALL.to_le_bytes());
        masks::narrow(&process.call_from(Caller { name: "libgomp.so.1", gil: None }), 0, &mut mask);
        assert_eq!(u64::from_le_bytes(mask), expected);
    }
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
fn a_wait_never_holds_up_whoever_would_free_the_slot() {
    let wait = |threads, zombie, gil| {
        let process = full(threads);
        process.kernel.answers.set(Answers { zombie, ..Answers::default() });
        wait_of(&process, &process.call_from(Caller { name: "python3", gil })).as_secs()
    };
    let gil = |is_prepared_to_fork| Some(HeldGil { is_prepared_to_fork });
    assert_eq!([wait(1, false, None), wait(1, true, None), wait(2, true, None)], [2, 0, 2]);
    assert_eq!(
        [wait(2, false, gil(Some(false))), wait(2, false, gil(Some(true))), wait(2, false, gil(None))],
        [2, 0, 0]
    );
    assert_eq!(wait(1, false, gil(Some(true))), 2);
}

#[test]
fn a_signal_to_stop_ends_the_wait() {
    let process = full(1);
    process.kernel.stop_at.set(process.kernel.now.get() + Duration::from_millis(100));
    assert!(wait_of(&process, &process.call()) < Duration::from_millis(110));
    assert!(process.kernel.log.borrow().contains("a signal to stop"));
}

#[test]
fn a_lower_count_is_advised_only_where_it_can_help() {
    for (cpus, name, asks, is_advised) in [
        (2, "app", true, true),
        (2, "app", false, false),
        (1, "app", true, false),
        (3, "libjvm.so", true, false),
        (4, "libjvm.so", true, true),
    ] {
        let process = full_with(1, &format!("TAMER_CPUS={cpus};TAMER_LOG_FORMAT=json"));
        let call = process.call_from(Caller { name, gil: None });
        asks.then(|| count::count(&call));
        wait_of(&process, &call);
        let log = process.kernel.log.borrow();
        let found = [log.contains("TAMER_CPUS lower"), log.contains(&format!("\"cpus\":{cpus}"))];
        assert_eq!((found, log.contains("\"failed\"")), ([is_advised; 2], true), "{log}");
    }
}

#[test]
fn a_process_has_waited_only_when_its_last_long_wait_is_over() {
    let process = full_with(2, "TAMER_WAIT=forever;TAMER_LOG_FORMAT=json");
    let events = |event: &str| process.kernel.log.borrow().matches(&format!("\"event\":\"{event}\"")).count();
    let mut waits = [(); 2].map(|()| queue::Wait::new(process.call(), queue::Creation::Fork));
    process.kernel.now.set(process.kernel.now.get() + Duration::from_secs(6));
    for wait in &mut waits {
        assert!(wait.next(Some(Tried::refused(Errno::EAGAIN))).is_continue());
    }
    let seen = waits.each_mut().map(|wait| {
        assert!(wait.next(Some(Tried::Made)).is_break());
        [events("waiting"), events("waited")]
    });
    assert_eq!(seen, [[1, 0], [1, 1]]);
}

#[test]
fn a_command_that_ran_is_never_run_again() {
    let (process, mut runs) = (full(1), 0);
    let status = shell::system(&process.call(), || {
        runs += 1;
        process.kernel.pid.set(1 + runs);
        process.kernel.set_errno(Errno::EAGAIN);
        127 << 8
    });
    assert_eq!((status, runs), (127 << 8, 1));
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
fn a_program_is_judged_by_its_own_environment() {
    let process = under_quota(2, PRELOAD);
    let added = |variables: &str| process.exec("/go", &format!("{PRELOAD};{variables}")).1.added;
    assert_eq!([added(""), added("TAMER_CPUS=5")], ["GOMAXPROCS=2 ", "GOMAXPROCS=5 "]);
    assert_eq!([added("TAMER_MODE=observe"), added("TAMER_SKIP=go"), process.exec("/go", "").1.added], ["", "", ""]);
    assert_eq!(process.exec("/static", &format!("{PRELOAD};TAMER_STATIC=confine")).0, 1 << 63 | 1);
    assert_eq!(process.state.status.cached().cpus(), 0, "the child of a vfork must keep no budget");
}

#[test]
fn a_cleared_environment_is_refilled_only_when_asked() {
    assert_eq!(under_quota(2, PRELOAD).exec("/plain", "").1.added, "");
    let process = under_quota(2, &format!("{PRELOAD};TAMER_FOLLOW=on;TAMER_CPUS=3"));
    let added = |path, variables| process.exec(path, variables).1.added;
    assert_eq!(added("/plain", "LD_PRELOAD=a.so;TAMER_CPUS=1"), "LD_PRELOAD=/lib/libtamer.so:a.so TAMER_FOLLOW=on ");
    assert_eq!(added("/go", ""), format!("{PRELOAD} TAMER_FOLLOW=on TAMER_CPUS=3 GOMAXPROCS=3 "));
    assert_eq!([added("/plain", "TAMER_FOLLOW=off"), added("/gone", "")], ["", ""]);
}
