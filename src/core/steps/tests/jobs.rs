//! The fake system for a build's jobs, and their tests.

use super::fake::{Fake, Process, host};
use crate::fixture::{Answers, Tree, seeded};
use crate::kernel::jobs::{JobControl, Usage};
use crate::kernel::{Kernel, Lists};
use crate::limits::environment::Environment;
use crate::policy::job_table::{JobTable, Sighting, Stage};
use crate::policy::jobs::{Decision, Situation, Size, decide};
use crate::steps::{children, jobs, tasks};
use crate::text::Text;
use bytemuck::Zeroable;
use proptest::prelude::*;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

const MIB: u64 = 1 << 10;

#[derive(Default)]
pub struct World {
    /// When each child ends, and its size.
    children: RefCell<BTreeMap<u32, (Duration, u64)>>,
    signals: RefCell<Vec<(u32, i32)>>,
    largest_child: Cell<u64>,
}

impl JobControl for Fake {
    fn shared_by_key<T: Zeroable + Sync>(&self, _: u64) -> Option<&'static T> {
        let leaked: &mut [T] = core::iter::repeat_with(T::zeroed).take(1).collect::<Vec<_>>().leak();
        leaked.first()
    }

    fn usage_if_ended(&self, pid: u32) -> Option<Usage> {
        let (ends, largest_kib) = *self.jobs.children.borrow().get(&pid)?;
        (self.monotonic() >= ends).then_some(Usage { largest_kib, cpu_ms: 500 })
    }

    fn reap(&self, pid: u32) -> Option<i32> {
        self.jobs.children.borrow_mut().remove(&pid).map(|_| 7 << 8)
    }

    fn largest_child(&self) -> u64 {
        self.jobs.largest_child.get()
    }

    fn enlarge_full_pipes(&self) {}

    fn pending_stop(&self) -> Option<i32> {
        (self.monotonic() >= self.stop_at.get()).then_some(libc::SIGINT)
    }

    fn signal(&self, pid: u32, signal: i32) {
        self.jobs.signals.borrow_mut().push((pid, signal));
    }

    fn nap(&self, duration: Duration) {
        self.sleep(duration);
    }
}

struct Command(&'static str);

impl Lists for Command {
    fn argument(&self, index: usize) -> Option<&[u8]> {
        self.0.split(' ').nth(index).map(str::as_bytes)
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        look(&&[""][..])
    }

    fn amend(&mut self, _: &[u8], _: &[u8]) {}

    fn revert(&mut self) -> bool {
        false
    }
}

fn under_memory_limit(mib: u64) -> Tree {
    host(8).with("/sys/fs/cgroup/memory.max", &(mib << 20).to_string()).with("/proc/self/cmdline", "make\0-j8")
}

fn runner(name: &str, tree: Tree, variables: &str) -> Process {
    let mut process = Process::start(tree, u64::MAX, u64::MAX, variables);
    process.state.names = [name, name].map(Text::of);
    process.kernel.answers.set(Answers { zombie: true, ..Answers::default() });
    process
}

/// Starts a busy job that will end after a second at 300 MiB, and gives how many milliseconds it was held.
fn start_job(process: &Process) -> u128 {
    let (kernel, began) = (&process.kernel, process.kernel.now.get());
    jobs::before_spawn(&process.call(), &Command("c++ -c a.cc"));
    let started = tasks::spawn(&process.call(), || {
        let (pid, now) =
            (kernel.now.get().as_micros() as u32 + kernel.jobs.children.borrow().len() as u32, kernel.now.get());
        kernel.jobs.children.borrow_mut().insert(pid, (now + Duration::from_secs(1), 300 * MIB));
        let tree = kernel.tree.take().with_task(crate::fixture::Task { pid, ..Default::default() });
        let stat = format!("{pid} (c++) R 1 {}1 0", "0 ".repeat(15));
        kernel.tree.replace(tree.with(&format!("/proc/{pid}/stat"), &stat));
        Ok(pid as i32)
    });
    assert!(started.is_ok());
    (kernel.now.get() - began).as_millis()
}

#[test]
fn a_job_waits_until_the_first_has_shown_its_size_and_then_for_room() {
    let make = runner("make", under_memory_limit(1024), "");
    let held = [(); 5].map(|()| start_job(&make) / 100);
    assert_eq!(held, [0, 10, 0, 0, 10]);
    jobs::end(&make.state, &make.kernel);
    let log = make.kernel.log.borrow();
    assert_eq!(log.lines().count(), 1, "{log}");
    assert!(log.contains("up to 300 MiB") && log.contains("is 1 GiB. Use -j3,"), "{log}");
}

#[test]
fn nothing_is_held_for_another_program_or_when_it_is_switched_off() {
    for (name, variables) in [("bash", ""), ("make", "TAMER_JOBS=off"), ("make", "TAMER_MODE=observe")] {
        let process = runner(name, under_memory_limit(1024), variables);
        assert_eq!([(); 5].map(|()| start_job(&process)), [0; 5]);
        assert_eq!(process.kernel.log.borrow().contains("would hold a job back"), variables.contains("observe"));
    }
}

#[test]
fn with_no_limit_a_runner_looks_once() {
    let make = runner("make", host(8).with("/sys/fs/cgroup/pids.max", "max"), "");
    start_job(&make);
    make.kernel.is_strict.set(true);
    assert_eq!(tasks::spawn(&make.call(), || Ok(9)), Ok(9));
}

#[test]
fn a_job_that_was_held_during_ctrl_c_gets_the_signal() {
    let make = runner("make", under_memory_limit(1024), "");
    start_job(&make);
    make.kernel.stop_at.set(make.kernel.now.get() + Duration::from_millis(100));
    assert!(start_job(&make) < 150);
    let newest = *make.kernel.jobs.children.borrow().keys().last().unwrap();
    assert_eq!(*make.kernel.jobs.signals.borrow(), [(newest, libc::SIGINT)]);
}

#[test]
fn ninjas_zombies_are_reaped_and_each_status_is_handed_over_once() {
    let ninja = runner("ninja", host(8).with("/sys/fs/cgroup/pids.max", "12"), "");
    start_job(&ninja);
    let first = *ninja.kernel.jobs.children.borrow().keys().next().unwrap();
    start_job(&ninja);
    assert!(!ninja.kernel.jobs.children.borrow().contains_key(&first));
    let take = |pid| jobs::take_reaped(&ninja.call(), pid as i32);
    assert_eq!([take(first + 1), take(first), take(first)], [None, Some((first, 7 << 8)), None]);
}

#[test]
fn a_kill_is_explained_once_and_only_if_the_oom_killer_may_have_done_it() {
    for (kills, child_mib, lines) in [(1, 900, 1), (0, 900, 0), (1, 2, 0)] {
        let tree = under_memory_limit(1024).with("/sys/fs/cgroup/memory.events", &format!("oom_kill {kills}"));
        let shell = runner("sh", tree, "");
        shell.kernel.jobs.largest_child.set(child_mib * MIB);
        let explained = [5, 6].into_iter().filter_map(|pid| children::killed(&shell.call(), pid)).count();
        assert_eq!((explained, shell.kernel.log.borrow().matches("under the 1 GiB limit").count()), (lines, lines));
    }
}

/// A job grows steadily to its size while it computes, and then sleeps.
#[derive(Clone, Copy, Debug)]
struct Plan {
    kind: u64,
    mib: u64,
    cpu_ms: u64,
    sleep_ms: u64,
}

/// Runs the policy against the table, in steps of 10 ms. Gives the most memory in use, in MiB, and the time.
fn simulate(plans: &[Plan], room_mib: u64, cpus: u64) -> (u64, u64) {
    let table: Box<[JobTable]> = core::iter::repeat_with(JobTable::zeroed).take(1).collect();
    let (table, mut plans, mut running) = (&table[0], plans.iter().peekable(), Vec::new());
    let (mut most, mut now) = (0, 0);
    while plans.peek().is_some() || !running.is_empty() {
        while let Some(plan) = plans.peek() {
            let room = Size { kib: room_mib * MIB, tasks: u64::MAX };
            if decide(&Situation { room, enough: cpus + 1, starting: 1, ..Situation::default() }, table.running())
                != Decision::Start
            {
                break;
            }
            let (_, row) = table.claim(1).unwrap();
            table.set_kind(row, plan.kind);
            row.begin(now);
            row.advance(Stage::Waiting, Stage::Running(9));
            running.push((row, *plans.next().unwrap(), 0, 0));
        }
        now += 10;
        let busy = running.iter().filter(|(_, plan, micros, _)| *micros < plan.cpu_ms * 1000).count() as u64;
        let mut in_use = 0;
        running.retain_mut(|(row, plan, micros, slept)| {
            let is_busy = *micros < plan.cpu_ms * 1000;
            *(if is_busy { &mut *micros } else { &mut *slept }) +=
                if is_busy { 10_000 * cpus / busy.max(cpus) } else { 10 };
            let kib = plan.mib * MIB * (*micros + 1).min(plan.cpu_ms * 1000 + 1) / (plan.cpu_ms * 1000 + 1);
            in_use += kib;
            let size = Size { kib, tasks: 1 };
            row.note(Sighting { size, cpu_ms: *micros / 1000, is_busy, ..Sighting::default() }, now);
            let has_ended = *micros >= plan.cpu_ms * 1000 && *slept >= plan.sleep_ms;
            if has_ended {
                table.learn(row, Usage { largest_kib: kib, cpu_ms: plan.cpu_ms });
                row.advance(Stage::Running(9), Stage::Free);
            }
            !has_ended
        });
        most = most.max(in_use / MIB);
    }
    (most, now)
}

fn many(count: usize, kind: u64, mib: u64, cpu_ms: u64, sleep_ms: u64) -> Vec<Plan> {
    vec![Plan { kind, mib, cpu_ms, sleep_ms }; count]
}

#[test]
fn small_jobs_of_another_kind_teach_nothing_about_large_ones() {
    let plans = [many(40, 1, 2, 10, 0), many(16, 2, 300, 400, 0), many(3, 3, 600, 400, 0)];
    assert!(simulate(&plans[..2].concat(), 960, 16).0 <= 960);
    assert!(simulate(&plans[2], 960, 16).0 <= 960);
}

#[test]
fn small_jobs_of_the_same_kind_let_in_no_more_than_the_cpus_can_run() {
    assert!(simulate(&[many(40, 1, 10, 30, 0), many(16, 1, 300, 400, 0)].concat(), 960, 2).0 <= 960);
}

#[test]
fn jobs_that_sleep_run_side_by_side() {
    assert!(simulate(&many(50, 1, 1, 0, 2000), 240, 1).1 <= 2050);
}

#[test]
fn a_job_that_never_ends_holds_the_others_up_only_once() {
    let (_, millis) = simulate(&[many(1, 1, 600, 100, 30_000), many(50, 2, 5, 100, 0)].concat(), 960, 2);
    assert!(millis <= 30_200, "{millis}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..seeded() })]
    #[test]
    fn like_jobs_stay_under_the_limit_and_lose_one_jobs_time(
        mib in 20..900u64, cpu_ms in 100..3000u64, count in 1..24usize, cpus in 1..8u64,
    ) {
        let (most, millis) = simulate(&many(count, 1, mib, cpu_ms, 0), 960, cpus);
        let rounds = (count as u64).div_ceil(cpus.min(960 / mib));
        prop_assert!(most <= 960, "{most} MiB");
        prop_assert!(millis <= (rounds + 2) * (cpu_ms + 20), "{millis} ms for {rounds} rounds");
    }
}
