//! Who runs side by side with a process, for `TAMER_SHARE=cpus`. It is all read from `/proc`, and nothing is left behind.

use crate::limits::census::{Twin, count_copies};
use crate::limits::cgroup::Group;
use crate::limits::launcher::starts_ranks;
use crate::limits::{FileId, Files, Process};
use crate::text::{contains, file_name, number};
use arrayvec::ArrayVec;

/// How far up the tree a launcher is looked for.
const GENERATIONS: usize = 8;

/// Tools whose first job asks before the second has started, with the flags that say how many they run at once.
const FAN_OUTS: [(&[u8], &[&str]); 2] =
    [(b"xargs", &["--max-procs", "-P"]), (b"parallel", &["--max-procs", "--jobs", "-j", "-P"])];

/// An argument of a process that is started with the workers, from their executable, and does no work.
const HELPER: &str = "resource_tracker";

/// How many times as wide as this rank's mask its launcher's is: a bound rank has only its part of the CPUs.
#[inline(never)]
pub fn bindings(process: &Process<impl Files>) -> u64 {
    let launcher = process.ancestors().take(GENERATIONS).find(|(_, life)| starts_ranks(&life.name));
    let widths = launcher.and_then(|(launcher, _)| launcher.mask()).zip(process.mask());
    widths.and_then(|((wide, _), (own, _))| wide.checked_div(own)).unwrap_or(1).max(1).into()
}

/// How many jobs `xargs` or GNU parallel was told to run at once, if this process is part of one.
#[inline(never)]
pub fn declared_jobs(process: &Process<impl Files>) -> Option<u64> {
    process.ancestors().take(GENERATIONS).find_map(|(ancestor, _)| jobs_of(&ancestor))
}

fn jobs_of(tool: &Process<impl Files>) -> Option<u64> {
    let (mut flags, mut index, mut is_value) = (None::<&[&str]>, 0, false);
    let jobs = tool.find_argument(|argument| {
        index += 1;
        let Some(flags) = flags else {
            // A script's name follows its interpreter's.
            flags = FAN_OUTS.iter().find(|(name, _)| *name == file_name(argument)).map(|row| row.1);
            return (flags.is_none() && index >= 2).then_some(None);
        };
        let value = if is_value { argument } else { flags.iter().find_map(|flag| after_flag(argument, flag))? };
        is_value = value.is_empty();
        (!is_value).then(|| number(value))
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
    count_copies(process, executable, &|twin: &Twin<F>| {
        (twin.is_of_same_launch || twin.life.is_running)
            && !ancestors.contains(&twin.life.pid)
            && !twin.is_child
            && quota.map_or_else(|| owner(&twin.process) == owner(process), |group| group.holds(&twin.process, "cpu"))
            && twin.process.mask() == mask
            && twin.process.find_argument(|argument| contains(argument, HELPER).then_some(())).is_none()
    })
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
        for (trial, count) in [(false, 3), (true, 2)] {
            let tree = Tree::default().with_self(me).with_task(Task { pid: 51, ..me }).with_task(Task {
                pid: 52,
                parent: 51,
                trial,
                ..me
            });
            assert_eq!(workers(&Process::this(&tree), Some((0, 7)), None), count);
        }
    }
}
