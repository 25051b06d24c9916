//! The programs that run several jobs at once, and how many they were told to.

use super::{Files, Process};
use crate::text::{file_name, is_among, number, option_value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// It reaps between one start and the next.
    Plain,
    /// It reaps nothing until it has started all that it may.
    StartsAllFirst,
    /// The same, and it reads no output meanwhile. It takes each status by `waitpid`, so tamer can reap for it.
    Ninja,
    /// It makes a thread for each job, which then starts that.
    ThreadForEachJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runner {
    names: &'static str,
    pub style: Style,
    /// The options that say how many jobs run at once, and its letters that take no value.
    options: &'static str,
    switches: &'static str,
    /// Where a command follows its options, the others whose value may be the next argument.
    with_a_value: &'static str,
    /// Whether it runs several when it is not told.
    is_parallel_by_default: bool,
    pub repeats_one_command: bool,
    /// How many threads and processes a job may come to have, and for how many milliseconds that is kept for it.
    pub tasks: u64,
    pub kept_for: u64,
}

/// A shell, a compiler's driver and two programs.
const MAKE: Runner = Runner {
    names: "make gmake",
    style: Style::Plain,
    options: "-j --jobs",
    switches: "0Bikqrstvwx",
    with_a_value: "",
    is_parallel_by_default: false,
    repeats_one_command: false,
    tasks: 4,
    kept_for: 2000,
};
const PARALLEL: Runner = Runner { style: Style::StartsAllFirst, is_parallel_by_default: true, ..MAKE };

/// It is a script, and its name is that of another program too. So it is known by its command line.
pub const GNU_PARALLEL: usize = 0;

/// CMake and Meson build through one of these.
pub const RUNNERS: [Runner; 6] = [
    Runner {
        names: "",
        options: "-j -P --jobs --max-procs",
        switches: "0kqrtvx",
        with_a_value: "-a -C -d -E -I -L -n -N -s --arg-file --block --colsep --delay --delimiter --env --halt \
            --header --joblog --load --max-args --memfree --nice --results --retries --tagstring --timeout --tmpdir --workdir",
        repeats_one_command: true,
        ..PARALLEL
    },
    MAKE,
    Runner { names: "ninja ninja-build", style: Style::Ninja, ..PARALLEL },
    Runner { names: "samu", ..PARALLEL },
    // rustc makes its threads late, and then runs a linker.
    Runner { names: "cargo", style: Style::ThreadForEachJob, tasks: 12, kept_for: u64::MAX, ..PARALLEL },
    Runner {
        names: "xargs",
        options: "-P --max-procs",
        switches: "0oprtx",
        with_a_value: "-a -d -E -I -L -n -s --arg-file --delimiter --max-args --max-chars --process-slot-var",
        repeats_one_command: true,
        ..MAKE
    },
];

/// Its place in the table.
pub fn runner_row(process: &Process<impl Files>, name: &[u8]) -> Option<usize> {
    if is_among("perl* parallel", name) {
        return process.script(|script| file_name(script) == b"parallel")?.then_some(GNU_PARALLEL);
    }
    RUNNERS.iter().position(|runner| is_among(runner.names, name))
}

impl Runner {
    pub fn of(process: &Process<impl Files>, name: &[u8]) -> Option<Self> {
        RUNNERS.get(runner_row(process, name)?).copied()
    }

    /// The usual one.
    pub fn option(&self) -> &'static str {
        self.options.split(' ').next().unwrap_or_default()
    }

    /// How many jobs it runs at once, unless it goes by the CPUs. With no number, or 0, there is no bound.
    #[inline(never)]
    pub fn jobs_asked_for(&self, process: &Process<impl Files>) -> Option<u64> {
        let (mut is_next, mut skipped) = (false, if self.names.is_empty() { 2 } else { 1 });
        let found = process.find_argument(|word| {
            if skipped > 0 {
                skipped -= 1;
                return None;
            } else if self.repeats_one_command && !is_next && (word == b"--" || !word.starts_with(b"-")) {
                // The rest are the job's.
                return Some(None);
            }
            skipped = u8::from(option_value(word, self.with_a_value, self.switches).is_some_and(<[u8]>::is_empty));
            let value = if is_next { word } else { option_value(word, self.options, self.switches)? };
            is_next = value.is_empty();
            (!is_next).then(|| Some(number(value).filter(|&jobs| jobs > 0).unwrap_or(u64::MAX)))
        });
        found.flatten().or(is_next.then_some(u64::MAX)).or((!self.is_parallel_by_default).then_some(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    #[test]
    fn the_number_of_jobs_is_read_in_each_spelling() {
        for (command, jobs) in [
            ("make -j8 all", Some(8)),
            ("make -skj 8", Some(8)),
            ("make --jobs=8", Some(8)),
            ("make -j all", Some(u64::MAX)),
            ("make -j", Some(u64::MAX)),
            ("make -f jobs.mk --jobserver-auth=3,4", Some(1)),
            ("xargs -0rP0 cc", Some(u64::MAX)),
            ("xargs -s 99 grep -P 4", Some(1)),
            ("ninja", None),
            ("perl /usr/bin/parallel -j3", Some(3)),
        ] {
            let tree = Tree::default().with("/proc/self/cmdline", &command.replace(' ', "\0"));
            let runner = Runner::of(&Process::this(&tree), command.split(' ').next().unwrap().as_bytes()).unwrap();
            assert_eq!(runner.jobs_asked_for(&Process::this(&tree)), jobs, "{command}");
        }
    }

    #[test]
    fn another_program_that_is_called_parallel_is_no_runner() {
        let tree = Tree::default().with("/proc/self/cmdline", "parallel\0-j3\0gzip");
        assert_eq!(runner_row(&Process::this(&tree), b"parallel"), None);
    }
}
