//! Who runs side by side with a process. It is all read from `/proc`, and nothing is left behind.

use crate::proc::census::TaskLimit;
use crate::proc::cgroup::Group;
use crate::proc::launcher::starts_ranks;
use crate::proc::runners::Runner;
use crate::proc::{FileId, Files, Life, Process, host};
use crate::text::contains;
use arrayvec::ArrayVec;

/// How far up the tree a launcher is looked for.
const GENERATIONS: usize = 8;

/// Copies that start further apart than this are not one launch: the older one's threads are in the count already.
const SAME_LAUNCH_TICKS: u64 = 500;
/// On a busier host, copies are looked for only this many pids either side of our own.
const NEARBY_PIDS: u32 = 4096;
/// An argument of a process that is started with the workers, from their executable, and does no work.
const HELPER: &str = "resource_tracker";

/// How many times as wide as this rank's mask its launcher's is: a bound rank has only its part of the CPUs.
#[inline(never)]
pub fn bindings(process: &Process<impl Files>) -> Option<u64> {
    let launcher = process.ancestors().take(GENERATIONS).find(|(_, life)| starts_ranks(&life.name));
    let widths = launcher.and_then(|(launcher, _)| launcher.mask()).zip(process.mask());
    widths.and_then(|((wide, _), (own, _))| wide.checked_div(own)).map(|times| times.max(1).into())
}

/// How many jobs `xargs` or GNU parallel was told to run at once, if this process is part of one. The first job asks
/// before the second has started.
#[inline(never)]
pub fn declared_jobs(process: &Process<impl Files>) -> Option<u64> {
    process.ancestors().take(GENERATIONS).find_map(|(ancestor, life)| {
        let runner = Runner::of(&ancestor, &life.name).filter(|runner| runner.repeats_one_command)?;
        runner.jobs_asked_for(&ancestor).filter(|jobs| (2..u64::MAX).contains(jobs))
    })
}

/// The processes under `limit` that run `executable` and started with `process`, itself included.
pub fn under(limit: &TaskLimit, process: &Process<impl Files>, executable: Option<FileId>) -> u64 {
    count_copies(process, executable, &|copy, life, own| is_of_same_launch(life, own) && limit.applies_to(copy))
}

/// The copies of `executable` that work on the same CPUs, `process` among them. An older one counts if it is running.
/// A child does not, since it looks like a copy until its `exec` is done.
#[inline(never)]
pub fn workers<F: Files>(process: &Process<F>, executable: Option<FileId>, quota: Option<&Group>) -> u64 {
    let (mask, owner) = (process.mask(), |process: &Process<F>| process.owner_and_threads().map(|(owner, _)| owner));
    count_copies(process, executable, &|copy, life, own| {
        (is_of_same_launch(life, own) || life.is_running)
            && life.parent != own.pid
            && quota.map_or_else(|| owner(copy) == owner(process), |group| group.holds(copy, "cpu"))
            && copy.mask() == mask
            && !copy.has_argument(&|argument| contains(argument, HELPER))
    })
}

fn is_of_same_launch(one: &Life, other: &Life) -> bool {
    one.started.abs_diff(other.started) <= SAME_LAUNCH_TICKS
}

/// Takes another copy, its life, and that of the process that is counting.
type Picks<'a, F> = &'a dyn Fn(&Process<F>, &Life, &Life) -> bool;

/// `process`, and the others that run `executable` and that `counts` picks. An ancestor is left out: it waits for the
/// process, and its threads are in use already.
#[inline(never)]
fn count_copies<F: Files>(process: &Process<F>, executable: Option<FileId>, counts: Picks<F>) -> u64 {
    let (Some(_), Some(own)) = (executable, &process.life()) else { return 1 };
    let (is_busy, mut copies) = (host::tasks(process.files).is_some_and(|tasks| tasks > NEARBY_PIDS.into()), 1);
    let ancestors = ancestors_of(process);
    Process::for_each(process.files, &mut |pid, other| {
        if (pid != own.pid && !ancestors.contains(&pid))
            && (!is_busy || pid.abs_diff(own.pid) <= NEARBY_PIDS)
            && other.executable() == executable
            && let Some(life) = &other.life()
        {
            copies += u64::from(!life.has_no_exit_signal && counts(&other, life, own));
        }
    });
    copies
}

/// Apart, so that the walk takes no stack during the scan.
#[inline(never)]
fn ancestors_of(process: &Process<impl Files>) -> ArrayVec<u32, GENERATIONS> {
    process.ancestors().take(GENERATIONS).map(|(_, life)| life.pid).collect()
}

/// How many copies of this program a pinned process has started, perhaps through a shell; 0 if none has started this.
/// Without tamer they would all have its one place, and so one thread each.
#[inline(never)]
pub fn freed_copies(process: &Process<impl Files>, start_cpus: usize) -> u64 {
    let mut widths = process.ancestors().take(3).filter_map(|(ancestor, _)| Some(ancestor.mask()?.0 as usize));
    let is_freed = widths.find(|&cpus| cpus != start_cpus).is_some_and(|cpus| cpus < start_cpus);
    if is_freed { workers(process, process.executable(), None) } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Task, Tree};

    #[test]
    fn a_fan_outs_flag_is_read_in_every_form() {
        for (command, jobs) in [
            ("xargs -P4 job", Some(4)),
            ("/usr/bin/xargs -n 1 -P 8 job", Some(8)),
            ("xargs -0rP3 job", Some(3)),
            ("xargs --max-procs=6 job", Some(6)),
            ("perl /usr/bin/parallel --jobs 5 job", Some(5)),
            ("xargs -P1 job", None),
            ("xargs -IP job", None),
            ("perl /usr/bin/parallel -j50% job", None),
            ("grep -P 4 xargs", None),
            ("xargs mysql -P 3306", None),
            ("xargs -n 1 -I {} mysql -P3306 {}", None),
            ("xargs -r -- mysql -P 3306", None),
            ("xargs -I -P 4", None),
            ("xargs -0n 1 -I {} -P 2 mysql -P 3306", Some(2)),
            ("perl /usr/bin/parallel --joblog log -j 3 make -j 8", Some(3)),
            ("perl /usr/bin/parallel make -j 8 ::: a b", None),
        ] {
            let tree = Tree::default()
                .with_self(Task { pid: 9, parent: 8, ..Task::default() })
                .with_task(Task { pid: 8, parent: 7, ..Task::default() })
                .with_task(Task {
                    pid: 7,
                    name: command.split(' ').next().unwrap().trim_start_matches("/usr/bin/"),
                    ..Task::default()
                })
                .with("/proc/7/cmdline", &command.replace(' ', "\0"));
            assert_eq!(declared_jobs(&Process::this(&tree)), jobs, "{command}");
        }
    }

    #[test]
    fn a_parent_its_helper_a_child_and_an_idle_old_copy_are_no_workers() {
        let me = Task { pid: 50, parent: 40, exe: 7, started: 9000, ..Task::default() };
        let tree = Tree::default()
            .with_self(me)
            .with_task(Task { pid: 51, ..me })
            .with_task(Task { pid: 40, parent: 0, ..me })
            .with_task(Task { pid: 49, ..me })
            .with("/proc/49/cmdline", "python\0-c\0from multiprocessing.resource_tracker import main")
            .with_task(Task { pid: 52, parent: 50, ..me })
            .with_task(Task { pid: 10, started: 1, ..me });
        assert_eq!(workers(&Process::this(&tree), Some((0, 7)), None), 2);
    }

    #[test]
    fn a_siblings_child_is_a_worker_unless_it_is_a_trial() {
        let me = Task { pid: 50, parent: 40, exe: 7, started: 9000, ..Task::default() };
        for (result, count) in [(false, 3), (true, 2)] {
            let tree = Tree::default().with_self(me).with_task(Task { pid: 51, ..me }).with_task(Task {
                pid: 52,
                parent: 51,
                result,
                ..me
            });
            assert_eq!(workers(&Process::this(&tree), Some((0, 7)), None), count);
        }
    }
}
