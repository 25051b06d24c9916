//! Whole calls, on the fake kernel.

use super::{Tried, tasks};
use crate::budget::count;
use crate::call::Call;
use crate::errno::Errno;
use crate::fake::{ALL, Caller, Fake, Process, host};
use crate::fixture::{Answers, HeldGil, Task};
use crate::kernel::Kernel;
use crate::queue;
use std::time::Duration;

fn full(threads: u64) -> Process {
    full_with(threads, "")
}

fn full_with(threads: u64, variables: &str) -> Process {
    let tree =
        host(2).with("/sys/fs/cgroup/pids.current", "512").with_self(Task { pid: 1, threads, ..Task::default() });
    Process::start(tree, ALL, ALL, variables)
}

/// How long a fork waits that is always refused.
fn wait_of(process: &Process, call: &Call<Fake>) -> Duration {
    let began = process.kernel.now.get();
    let refuse = || {
        process.kernel.set_errno(Errno::EAGAIN);
        -1
    };
    assert_eq!((tasks::fork(call, refuse), process.kernel.errno()), (-1, Errno::EAGAIN));
    process.kernel.now.get() - began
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
    let status = tasks::system(&process.call(), || {
        runs += 1;
        process.kernel.pid.set(1 + runs);
        process.kernel.set_errno(Errno::EAGAIN);
        127 << 8
    });
    assert_eq!((status, runs), (127 << 8, 1));
}
