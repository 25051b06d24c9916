//! Who runs side by side with a process, for `TAMER_SHARE`. It is all read from `/proc`, and nothing is left behind.

use crate::proc::census::{OtherCopy, count_copies};
use crate::proc::cgroup::Group;
use crate::proc::launcher::starts_ranks;
use crate::proc::{FileId, Files, Process};
use crate::text::{contains, file_name, number};
use arrayvec::ArrayVec;

/// How far up the tree a launcher is looked for.
const GENERATIONS: usize = 8;

/// Tools whose first job asks before the second has started: the flags that say how many they run at once, and the
/// others whose value may be the next argument.
const FAN_OUTS: [(&[u8], &str, &str); 2] = [
    (
        b"xargs",
        "--max-procs -P",
        "-a -d -E -I -L -n -s --arg-file --delimiter --max-args --max-chars --process-slot-var",
    ),
    (
        b"parallel",
        "--max-procs --jobs -j -P",
        "-a -C -d -E -I -L -n -N -s --arg-file --block --colsep --delay --delimiter --env --halt --header --joblog \
         --load --max-args --memfree --nice --results --retries --tagstring --timeout --tmpdir --workdir",
    ),
];

/// An argument of a process that is started with the workers, from their executable, and does no work.
const HELPER: &str = "resource_tracker";

/// How many times as wide as this rank's mask its launcher's is: a bound rank has only its part of the CPUs.
#[inline(never)]
pub fn bindings(process: &Process<impl Files>) -> Option<u64> {
    let launcher = process.ancestors().take(GENERATIONS).find(|(_, life)| starts_ranks(&life.name));
    let widths = launcher.and_then(|(launcher, _)| launcher.mask()).zip(process.mask());
    widths.and_then(|((wide, _), (own, _))| wide.checked_div(own)).map(|times| times.max(1).into())
}

/// How many jobs `xargs` or GNU parallel was told to run at once, if this process is part of one.
#[inline(never)]
pub fn declared_jobs(process: &Process<impl Files>) -> Option<u64> {
    process.ancestors().take(GENERATIONS).find_map(|(ancestor, _)| jobs_of(&ancestor))
}

/// A script's name follows its interpreter's.
#[inline(never)]
pub fn is_fan_out(process: &Process<impl Files>) -> bool {
    let mut index = 0;
    let found = process.find_argument(|argument| {
        index += 1;
        let is_it = FAN_OUTS.iter().any(|(name, ..)| *name == file_name(argument));
        (is_it || index >= 2).then_some(is_it)
    });
    found == Some(true)
}

/// The tool's own flags end at the first argument that is neither a flag nor its value: the rest are the job's.
fn jobs_of(tool: &Process<impl Files>) -> Option<u64> {
    let (mut row, mut index, mut is_count, mut is_other_value) = (None, 0, false, false);
    let jobs = tool.find_argument(|argument| {
        index += 1;
        let Some(&(_, count_flags, other_flags)) = row else {
            // A script's name follows its interpreter's.
            row = FAN_OUTS.iter().find(|(name, ..)| *name == file_name(argument));
            return (row.is_none() && index >= 2).then_some(None);
        };
        let value_of = |flags: &str| flags.split_ascii_whitespace().find_map(|flag| after_flag(argument, flag));
        if is_count {
            return Some(number(argument));
        } else if core::mem::take(&mut is_other_value) {
            return None;
        } else if argument == b"--" || !argument.starts_with(b"-") {
            return Some(None);
        }
        is_other_value = value_of(other_flags).is_some_and(<[u8]>::is_empty);
        let value = value_of(count_flags)?;
        is_count = value.is_empty();
        (!is_count).then(|| number(value))
    });
    jobs.flatten().filter(|&jobs| jobs > 1)
}

/// What follows `flag` in `--flag=VALUE`, `-fVALUE`, or a cluster such as `-0rfVALUE`.
fn after_flag<'a>(argument: &'a [u8], flag: &str) -> Option<&'a [u8]> {
    match flag.as_bytes() {
        [b'-', letter] => {
            let cluster = argument.strip_prefix(b"-")?;
            cluster.get(cluster.iter().position(|byte| !b"0kqrtx".contains(byte))?..)?.strip_prefix(&[*letter])
        }
        long => argument.strip_prefix(long).map(|rest| rest.strip_prefix(b"=").unwrap_or(rest)),
    }
}

/// The copies of `executable` that work on the same CPUs, `process` among them. An older one counts if it is running.
/// An ancestor does not: it waits for its workers. Nor does a child, which looks like a copy until its `exec` is done.
#[inline(never)]
pub fn workers<F: Files>(process: &Process<F>, executable: Option<FileId>, quota: Option<&Group>) -> u64 {
    let mut ancestors = ArrayVec::<u32, GENERATIONS>::new();
    let _ = process.ancestors().try_for_each(|(_, life)| ancestors.try_push(life.pid));
    let (mask, owner) = (process.mask(), |process: &Process<F>| process.owner_and_threads().map(|(owner, _)| owner));
    count_copies(process, executable, &|copy: &OtherCopy<F>| {
        (copy.is_of_same_launch || copy.life.is_running)
            && !ancestors.contains(&copy.life.pid)
            && !copy.is_child
            && quota.map_or_else(|| owner(&copy.process) == owner(process), |group| group.holds(&copy.process, "cpu"))
            && copy.process.mask() == mask
            && copy.process.find_argument(|argument| contains(argument, HELPER).then_some(())).is_none()
    })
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
                .with_task(Task { pid: 7, ..Task::default() })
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
