//! Who is a worker, and what share it gets when.

use super::*;
use crate::fixture::seeded;
use crate::life;
use crate::text::Text;
use crate::workers::share::{Share, WHOLE};
use proptest::prelude::*;

fn new_share() -> Box<Share> {
    Box::new(Share::zeroed())
}

fn shares(process: &Process, share: &Share, milliseconds: u64) -> Vec<usize> {
    during(process, milliseconds, || share.for_now(&process.call()).unwrap())
}

fn is_pool(own: Task, other: Task) -> bool {
    let process = only_child(4, "", own);
    put(&process, Task { pid: 12, is_running: true, ..other });
    shares(&process, &new_share(), 300) == [2]
}

#[test]
fn workers_run_the_same_script_or_start_up_code() {
    let started = |command| Task { command, is_only_forked: false, ..FORKED };
    for (own, other, is_one_pool) in [
        ("python job.py 1", "python job.py 2", true),
        ("python -u -W ignore job.py", "python job.py", true),
        ("python -W ignore job.py", "python -W ignore other.py", false),
        ("python job1.py", "python job2.py", false),
        ("python -c spawn_main(fd=5) --fork", "python -c spawn_main(fd=11) --fork", true),
        ("python -c spawn_main(fd=5)", "python -c resource_tracker(5)", false),
        ("python -m cProfile a.py", "python -m cProfile b.py", false),
        ("python -m job", "python -m other", false),
        ("python -m ipykernel_launcher -f a", "python -m ipykernel_launcher -f b", false),
        ("python", "python", false),
        ("python - a", "python - a", false),
        ("R --no-echo --file=job.R --args 1", "R --no-echo --file=job.R --args 2", true),
        ("R --no-echo --file=job.R", "R --no-echo --file=other.R", false),
        ("R --no-echo --args 1", "R --no-echo --args 1", false),
        ("R --slave -e IRkernel::main()", "R --slave -e IRkernel::main()", false),
        ("solver a", "solver b", true),
        ("solver a", "mesher a", false),
    ] {
        assert_eq!(is_pool(started(own), started(other)), is_one_pool, "{own}; {other}");
    }
}

#[test]
fn a_script_of_the_same_name_in_another_folder_is_another_script() {
    for (command, is_one_pool) in [("python main.py", false), ("./solver", false), ("python /jobs/main.py", true)] {
        let job = Task { command, is_only_forked: false, ..FORKED };
        assert_eq!(is_pool(job, Task { folder: "/other", ..job }), is_one_pool, "{command}");
    }
}

#[test]
fn forked_siblings_are_workers_whatever_they_call_themselves() {
    let notebooks = Task { command: "python -m ipykernel", ..FORKED };
    assert!(is_pool(notebooks, notebooks));
    assert!(is_pool(FORKED, Task { command: "celery: worker", ..FORKED }));
    assert!(!is_pool(FORKED, Task { command: "python other.py", is_only_forked: false, ..FORKED }));
}

#[test]
fn a_child_a_cousin_and_one_in_another_cgroup_are_no_workers() {
    for other in [Task { parent: OWN, ..FORKED }, Task { parent: 9, ..FORKED }, Task { cgroup: "/other", ..FORKED }] {
        assert!(!is_pool(FORKED, other));
    }
}

#[test]
fn the_jobs_of_xargs_are_workers_behind_their_shells() {
    for (tool, share) in [("xargs -P2", 2), ("perl /usr/bin/parallel", 2), ("make -j2", WHOLE)] {
        let job = Task { is_only_forked: false, is_running: true, ..FORKED };
        let process = only_child(4, "", job);
        put(&process, Task { pid: 5, parent: 0, command: tool, ..job });
        [PARENT, 20].into_iter().for_each(|pid| put(&process, Task { pid, parent: 5, command: "sh -c job", ..job }));
        put(&process, Task { pid: 21, parent: 20, ..job });
        assert_eq!(shares(&process, &new_share(), 300), [share], "{tool}");
    }
}

#[test]
fn a_worker_starts_low_and_soon_takes_the_share_of_those_that_get_no_task() {
    let (process, share) = (worker(2, ""), new_share());
    assert_eq!(shares(&process, &share, 100), [1]);
    assert_eq!(shares(&process, &share, 3000), [2]);
}

#[test]
fn the_share_of_one_that_has_worked_is_taken_after_two_seconds_and_given_back_at_once() {
    let (process, share) = (worker(4, ""), new_share());
    assert_eq!(shares(&process, &share, 500), [1]);
    set_busy(&process, 1);
    assert_eq!(shares(&process, &share, 1950), [1]);
    assert_eq!(shares(&process, &share, 200), [1, WHOLE]);
    set_busy(&process, 2);
    pass(&process, 20);
    assert_eq!(shares(&process, &share, 200), [2]);
}

#[test]
fn one_that_has_ended_rests_too_unless_another_takes_its_place() {
    let (process, share) = (worker(2, ""), new_share());
    assert_eq!(shares(&process, &share, 500), [1, 2]);
    for pid in [12, 15, 16] {
        process.kernel.workers.tasks.borrow_mut().remove(&pid);
        assert_eq!(shares(&process, &share, 100), [2]);
        put(&process, Task { pid: 15.max(pid + 1), is_running: true, ..FORKED });
        assert_eq!(shares(&process, &share, 200), [2]);
    }
}

#[test]
fn an_idle_workers_heartbeat_is_no_work() {
    let (process, share) = (worker(2, ""), new_share());
    shares(&process, &share, 500);
    set_busy(&process, 1);
    shares(&process, &share, 2100);
    for _ in 0..10 {
        process.kernel.workers.tasks.borrow_mut().get_mut(&12).unwrap().cpu += 2;
        assert_eq!(shares(&process, &share, 200), [WHOLE]);
    }
}

/// The share for long, and how many milliseconds it took to find.
fn waited(process: &Process, share: &Share) -> (usize, u64) {
    let began = process.kernel.coarse_milliseconds();
    (share.for_long(&process.call()), process.kernel.coarse_milliseconds() - began)
}

#[test]
fn a_size_for_long_is_waited_for_once_and_only_while_in_doubt() {
    assert_eq!(waited(&only_child(4, "", FORKED), &new_share()), (WHOLE, 0));
    let (process, share) = (worker(1, ""), new_share());
    assert_eq!([waited(&process, &share), waited(&process, &share)], [(WHOLE, 6), (WHOLE, 0)]);
    let process = worker(1, "");
    put(&process, Task { pid: PARENT, parent: 0, is_running: true, ..FORKED });
    assert_eq!(waited(&process, &new_share()), (WHOLE, 100));

    let process = worker(4, "");
    assert!(matches!(waited(&process, &new_share()), (1, 20..50)));
    SIBLINGS
        .iter()
        .for_each(|pid| process.kernel.post(Text::<24>::of(format_args!("/proc/{pid}/statm")).as_c_str(), 0, 0));
    assert_eq!(waited(&process, &new_share()), (1, 0));
    assert!(process.kernel.posted(c"/proc/self/statm", 0).is_some());
}

#[test]
fn the_workers_that_a_rank_forks_divide_its_part() {
    let process = only_child(16, "LOCAL_WORLD_SIZE=4", FORKED);
    put(&process, Task { pid: 12, is_running: true, ..FORKED });
    assert_eq!(shares(&process, &new_share(), 300), [2]);
}

#[test]
fn a_sandboxed_worker_makes_no_system_call_and_keeps_every_thread() {
    let (process, share) = (worker(4, ""), new_share());
    assert_eq!(shares(&process, &share, 100), [1]);
    life::enter_sandbox(&process.call(), || {
        process.kernel.is_strict.set(true);
        0
    });
    assert_eq!((shares(&process, &share, 100), share.for_long(&process.call())), (vec![WHOLE], WHOLE));
}

#[test]
fn a_child_that_is_forked_during_a_look_can_look_for_itself() {
    let (process, share) = (worker(4, ""), new_share());
    share.alone(&process.call(), &mut || {
        assert_eq!(share.for_now(&process.call()), None);
        share.after_fork();
        assert_eq!(share.for_now(&process.call()), Some(1));
    });
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..seeded() })]

    #[test]
    fn a_balanced_pool_has_one_size_throughout(
        first_pause in 0..9u64, tasks in prop::collection::vec((6..40u64, 0..180u64), 1..6),
    ) {
        let (process, share) = (worker(1, ""), new_share());
        let mut seen = shares(&process, &share, first_pause * 10);
        for (task, pause) in tasks {
            set_busy(&process, 4);
            seen.extend(shares(&process, &share, task * 10));
            set_busy(&process, 1);
            seen.extend(shares(&process, &share, pause * 10));
        }
        prop_assert!(seen.iter().all(|&share| share == 1), "{seen:?}");
    }
}
