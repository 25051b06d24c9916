//! Random lives of a process, each checked against the design's promises.

use super::masks;
use super::reading::Situation;
use crate::budget::count;
use crate::cpus::Cpus;
use crate::errno::Errno;
use crate::fake::{ALL, Caller, Process, THREADS, host, under_quota};
use crate::fixture::seeded;
use crate::kernel::Kernel;
use crate::queue::{Demands, Tried, tasks};
use crate::{life, pins};
use proptest::prelude::*;
use std::time::Duration;

#[derive(Clone, Debug)]
enum Step {
    Count,
    /// From a caller in the table of counts.
    CountFor(&'static str),
    ReadMask,
    /// To the CPUs at these places of the mask that the thread reads, as OpenMP does.
    PinToPart(u8),
    /// To this number modulo the count, as a program does that takes the count for a range.
    PinBelowCount(u32),
    /// To CPUs that are compiled in.
    PinTo(u64),
    /// OpenMP binds the thread to the CPU at this place of the view.
    Bind(usize),
    StartThread,
    /// Enough to turn the history over.
    ManyPins,
    SwitchTo(usize),
    Fork,
    Exec,
    ChangeCpuset(u64),
    ChangeTasksInUse(u32),
    /// The kernel refuses a thread for this many milliseconds.
    Refuse(u64),
    Sandbox,
}

const CALLERS: [&str; 5] =
    ["libopenblas.so.0", "libmkl_rt.so", "libgomp.so.1", "libjvm.so", "libpython concurrent.futures.thread"];

fn masks() -> impl Strategy<Value = u64> {
    let run = (0..56u32, 1..9u32).prop_map(|(first, len)| ((1 << len) - 1) << first);
    prop_oneof![run, Just(u64::MAX), 1..u64::MAX]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => Just(Step::Count),
        3 => prop::sample::select(&CALLERS[..]).prop_map(Step::CountFor),
        4 => Just(Step::ReadMask),
        4 => (1..=255u8).prop_map(Step::PinToPart),
        3 => any::<u32>().prop_map(Step::PinBelowCount),
        3 => masks().prop_map(Step::PinTo),
        4 => (0..8usize).prop_map(Step::Bind),
        3 => Just(Step::StartThread),
        1 => Just(Step::ManyPins),
        3 => (0..THREADS).prop_map(Step::SwitchTo),
        2 => Just(Step::Fork),
        4 => Just(Step::Exec),
        1 => masks().prop_map(Step::ChangeCpuset),
        2 => (0..512u32).prop_map(Step::ChangeTasksInUse),
        1 => (0..4000u64).prop_map(Step::Refuse),
        1 => Just(Step::Sandbox),
    ];
    prop::collection::vec(step, 1..30)
}

struct Run {
    process: Process,
    /// The count that this process has been told, and its parent.
    reported: Option<usize>,
    parents: usize,
    /// How many CPUs each thread last asked for, if that was not all that it could see.
    asked_for: [Option<u32>; THREADS],
    has_cpuset_changed: bool,
    /// The start mask, and every CPU that the program has named or been given from outside.
    widest: u64,
    /// What each thread had before a runtime bound it, until the program pins it.
    before_binding: [Option<u64>; THREADS],
}

impl Run {
    /// `mask` is what something that this thread starts gets.
    fn check_heir(&self, mask: u64) {
        let (own, thread) = (self.process.real_mask(), self.process.kernel.thread.get());
        assert_eq!(mask & !self.widest, 0, "wider than the start mask");
        assert_eq!(mask & !(own | self.before_binding[thread].unwrap_or(0)), 0, "wider than before the runtime's pin");
    }

    fn count(&mut self) -> usize {
        let count = count::count(&self.process.call()).unwrap_or(64);
        assert_eq!(*self.reported.get_or_insert(count), count, "the count changed");
        assert!((1..=self.parents).contains(&count));
        count
    }

    fn read_mask(&self) -> u64 {
        let mask = self.process.read_mask();
        assert!(mask != 0 && mask & !self.process.real_mask() == 0, "told of CPUs that it does not have");
        mask
    }

    fn pin(&mut self, request: u64) {
        let (process, kernel) = (&self.process, &self.process.kernel);
        let (before, result) = (process.real_mask(), process.pin(request));
        assert!(result.is_ok() || (kernel.is_strict.get() && process.real_mask() == before), "a pin failed");
        let situation = Situation::of(&process.state);
        // Whatever is not the program's own choice lies among the CPUs that it started with.
        let is_inside = process.real_mask() & !request & !crate::cpus::Cpus::word(situation.start, 0) == 0;
        assert!(is_inside || result.is_err() || self.has_cpuset_changed, "a pin left the allowed set");
        if result.is_ok() {
            self.widest |= request;
            self.before_binding[kernel.thread.get()] = None;
            let is_part = (request.count_ones() as usize) < situation.budget;
            self.asked_for[kernel.thread.get()] = is_part.then_some(request.count_ones());
        }
    }

    fn take(&mut self, step: &Step) {
        let (process, kernel) = (&self.process, &self.process.kernel);
        match *step {
            Step::Count => {
                let (count, kernel) = (self.count(), &self.process.kernel);
                let cpu = masks::translate(&self.process.state, kernel, self.process.real_mask().ilog2());
                let is_pinned = !self.process.state.history.is_empty();
                assert!((cpu as usize) < count || is_pinned, "sched_getcpu is not below the count");
            }
            Step::CountFor(name) => {
                let call = process.call_from(Caller { name, gil: None });
                let (count, budget) = (count::count(&call).unwrap_or(64), count::budget(&call).unwrap_or(64));
                let most = if name.starts_with("libpython") { 64 } else { process.state.mask_cpus };
                assert!((budget..=most).contains(&count), "{name} got {count} with a budget of {budget}");
                assert_eq!(count::count(&call).unwrap_or(64), count, "the count changed");
            }
            Step::ReadMask => drop(self.read_mask()),
            Step::PinToPart(places) => {
                let mask = self.read_mask();
                let cpus = (0..64).filter(|cpu| mask >> cpu & 1 == 1).zip(0..8);
                let part = cpus.filter(|(_, place)| places >> place & 1 == 1).map(|(cpu, _)| 1u64 << cpu).sum();
                self.pin(if part == 0 { mask } else { part });
            }
            Step::PinBelowCount(number) => {
                let count = self.count();
                self.pin(1 << (number as usize % count));
            }
            Step::PinTo(mask) => self.pin(mask),
            Step::Bind(place) => {
                let (before, thread) = (process.real_mask(), kernel.thread.get());
                let view: Vec<_> = Situation::of(&process.state).view().cpus().collect();
                let _ = process.pin_from("libgomp.so.1", 1 << view[place % view.len()]);
                self.before_binding[thread].get_or_insert(before);
                self.asked_for[thread] = None;
            }
            Step::StartThread => self.check_heir(process.mask_of_new_thread()),
            Step::ManyPins => (0..260).for_each(|index| self.pin(3 << (index % 63))),
            Step::SwitchTo(thread) => kernel.thread.set(thread),
            Step::Fork => {
                let before = process.real_mask() | self.before_binding[kernel.thread.get()].unwrap_or(0);
                tasks::fork(&process.call(), || {
                    kernel.pid.set(kernel.pid.get() + 10);
                    0
                });
                assert_eq!(process.real_mask() & !before, 0, "a child is wider than before the runtime's pin");
                self.parents = self.reported.take().unwrap_or(self.parents);
            }
            Step::Exec => {
                let (before, (handed_on, _)) = (process.real_mask(), process.exec("/bin/other", ""));
                assert_eq!(process.real_mask(), before, "a failed exec changed the mask");
                self.check_heir(handed_on);
                let asked_for = self.asked_for[kernel.thread.get()].filter(|_| !kernel.is_strict.get());
                assert!(handed_on.count_ones() <= asked_for.unwrap_or(64), "more CPUs than it would have bare");
            }
            Step::ChangeCpuset(cpus) => {
                kernel.cpuset.set(cpus);
                kernel.masks.iter().for_each(|mask| mask.set(cpus));
                (self.asked_for, self.has_cpuset_changed) = ([None; THREADS], true);
                self.widest |= cpus;
            }
            Step::ChangeTasksInUse(tasks) => {
                kernel.tree.replace_with(|tree| tree.clone().with("/sys/fs/cgroup/pids.current", &tasks.to_string()));
            }
            Step::Refuse(millis) => {
                let (began, mut made) = (kernel.now.get(), 0);
                let result = tasks::thread(&process.call(), &Demands::default, || {
                    if kernel.now.get() < began + Duration::from_millis(millis) {
                        kernel.set_errno(Errno::EAGAIN);
                        return Tried::refused(Errno::EAGAIN);
                    }
                    made += 1;
                    Tried::Made
                });
                assert_eq!(made, u32::from(result.is_ok()));
                assert!(kernel.now.get() - began <= Duration::from_secs(2) && process.state.queue.is_empty());
            }
            Step::Sandbox => {
                _ = life::enter_sandbox(&process.call(), || {
                    kernel.is_strict.set(true);
                    0
                })
            }
        }
        assert_eq!(self.process.real_mask() & !self.widest, 0, "wider than the start mask");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_promises_hold(cpuset in masks(), start in masks(), quota in 1..12u64, size in 0..99u32, steps in steps()) {
        let mask = if start & cpuset == 0 { cpuset } else { start & cpuset };
        let process = Process::start(host(quota), cpuset, mask, &format!("OMP_NUM_THREADS={size};OMP_PROC_BIND=true"));
        let parents = mask.count_ones() as usize;
        let mut run = Run { process, reported: None, parents, asked_for: [None; THREADS], has_cpuset_changed: false, widest: mask, before_binding: [None; THREADS] };
        steps.iter().for_each(|step| run.take(step));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_a_bound_thread_starts_has_the_start_mask(mask in masks(), quota in 1..70u64, place in 0..64usize) {
        let process = Process::start(host(quota), u64::MAX, mask, "OMP_PROC_BIND=true");
        let view = process.read_mask();
        let cpus: Vec<_> = (0..64).filter(|cpu| view >> cpu & 1 == 1).collect();
        process.pin_from("libgomp.so.1", 1 << cpus[place % cpus.len()]).unwrap();
        let pin = process.real_mask();
        assert_eq!([process.mask_of_new_thread(), process.exec("/bin/other", "").0, process.real_mask()], [mask, mask, pin]);
        tasks::fork(&process.call(), || 0);
        assert_eq!(process.real_mask(), mask);
    }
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
fn openmp_is_told_of_the_cpus_that_the_user_named() {
    for (variables, expected) in [("OMP_PLACES={10},{11}", 0xc01), ("OMP_PLACES=cores", 0b111)] {
        let (process, mut mask) = (under_quota(3, variables), ALL.to_le_bytes());
        masks::narrow(&process.call_from(Caller { name: "libgomp.so.1", gil: None }), 0, &mut mask);
        assert_eq!(u64::from_le_bytes(mask), expected);
    }
}
