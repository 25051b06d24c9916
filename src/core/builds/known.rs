//! The programs that wait for memory, those that run a build's jobs, and what their command lines tell.

use crate::kernel::Lists;
use crate::proc::launcher::SHELLS;
use crate::proc::{Files, Process};
use crate::text::{file_name, hash, is_among, mix, number, words};

const MIB: u64 = 1 << 10;
const LARGE: u64 = 1024 * MIB;

/// Each needs no other job, and ends by itself. With it, the KiB that it is taken to need until one has ended.
///
/// A cross prefix and a version, as in `aarch64-linux-gnu-ld` and `clang++-17`, are no part of a name.
const COMPILERS: [(&str, u64); 11] = [
    ("cc1", 256 * MIB),
    ("cc1plus", LARGE),
    ("f951", 512 * MIB),
    ("lto1", LARGE),
    ("clang clang++", LARGE),
    ("rustc", LARGE),
    ("ld ld.bfd ld.gold", LARGE),
    ("ld.lld lld", LARGE),
    ("mold ld.mold", LARGE),
    ("cicc", LARGE),
    ("ptxas", LARGE),
];

/// With one of these a compiler only answers a question or preprocesses, as it does for each of ccache's hits.
pub const QUESTIONS: &str = "--version -vV --help -E -M -MM -### -dumpversion -dumpmachine --print=file-names";

/// These may be called by a compiler's name.
pub const CACHES: &str = "ccache sccache buildcache distcc icecc";

/// These replace themselves with another program, whose name their parent never learns.
pub const WRAPPERS: &str = "env nice ionice nohup setsid stdbuf taskset numactl chrt prlimit";

/// A build is known by the process that starts these.
pub const DRIVERS: &str = "*gcc* *g++* cc c++ *-cc *-c++ *gfortran* clang* collect2 lto-wrapper nvcc ccache sccache";

/// What a program that waits for memory is. Those of one family are taken to need about the same. Never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family(pub u64);

impl Family {
    /// The families below this are the compilers.
    pub const COMPILERS: usize = COMPILERS.len() + 1;
    const NAMED: u64 = 1 << 63;
    const REPEATED: u64 = 1 << 62;

    /// This runs as every program starts.
    #[inline]
    pub fn of_compiler(name: &[u8]) -> Option<Self> {
        let is_version = |part: &&[u8]| part.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        let name = name.rsplit(|&byte| byte == b'-').find(|part| !is_version(part))?;
        let row = COMPILERS.iter().position(|(names, _)| words(names.as_bytes()).any(|it| it == name))?;
        Some(Self(row as u64 + 1))
    }

    /// A program in `TAMER_HOLD`.
    pub fn named(name: &[u8]) -> Self {
        Self(hash(name) & !Self::REPEATED | Self::NAMED)
    }

    /// The command that one `xargs` or GNU parallel repeats.
    pub fn repeated(runner: u32, name: &[u8]) -> Self {
        Self(mix(hash(name), runner.into()) | Self::REPEATED)
    }

    pub fn is_compiler(self) -> bool {
        self.0 < Self::COMPILERS as u64
    }

    /// Nobody has said of such a command that it ends by itself.
    pub fn may_never_end(self) -> bool {
        self.0 & Self::REPEATED != 0
    }

    /// Compilers wait for each other, and any other program only for its own copies.
    pub fn waits_for(self, other: Self) -> bool {
        self == other || (self.is_compiler() && other.is_compiler())
    }

    pub fn first_guess(self) -> u64 {
        COMPILERS.get((self.0 as usize).wrapping_sub(1)).map_or(LARGE, |&(_, kib)| kib)
    }
}

/// The name of the program that a command runs. A shell that is given one plain command stands for that command.
#[inline(never)]
pub fn program(lists: &impl Lists) -> &[u8] {
    let is_plain = |command: &&[u8]| !command.iter().any(|byte| b";&|(\n".contains(byte));
    file_name(shell_command(lists).filter(is_plain).and_then(first_program).or(lists.argument(0)).unwrap_or_default())
}

/// The same, but a shell stands for the first of several commands too.
pub fn leading_program(lists: &impl Lists) -> &[u8] {
    file_name(shell_command(lists).and_then(first_program).or(lists.argument(0)).unwrap_or_default())
}

fn shell_command(lists: &impl Lists) -> Option<&[u8]> {
    (is_among(SHELLS, file_name(lists.argument(0)?)) && lists.argument(1)? == b"-c").then(|| lists.argument(2))?
}

fn first_program(command: &[u8]) -> Option<&[u8]> {
    words(command).find(|word| *word != b"exec" && !word.contains(&b'='))
}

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
    /// The option that says how many jobs run at once, and its long form.
    pub option: [&'static str; 2],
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
    option: ["-j", "--jobs"],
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
    Runner { names: "", repeats_one_command: true, ..PARALLEL },
    MAKE,
    Runner { names: "ninja ninja-build", style: Style::Ninja, ..PARALLEL },
    Runner { names: "samu", ..PARALLEL },
    // rustc makes its threads late, and then runs a linker.
    Runner { names: "cargo", style: Style::ThreadForEachJob, tasks: 12, kept_for: u64::MAX, ..PARALLEL },
    Runner { names: "xargs", option: ["-P", "--max-procs"], repeats_one_command: true, ..MAKE },
];

/// Its place in the table.
pub fn runner_row(process: &Process<impl Files>, name: &[u8]) -> Option<usize> {
    if is_among("perl* parallel", name) {
        let mut is_second = false;
        let script =
            |argument: &[u8]| core::mem::replace(&mut is_second, true).then(|| file_name(argument) == b"parallel");
        return process.find_argument(script)?.then_some(GNU_PARALLEL);
    }
    RUNNERS.iter().position(|runner| is_among(runner.names, name))
}

impl Runner {
    pub fn of(process: &Process<impl Files>, name: &[u8]) -> Option<Self> {
        RUNNERS.get(runner_row(process, name)?).copied()
    }

    /// How many jobs it was told to run at once, if it was. A `make` below another is told by `MAKEFLAGS`.
    #[inline(never)]
    pub fn jobs_asked_for(&self, process: &Process<impl Files>, makeflags: &[u8]) -> Option<u64> {
        let mut is_next = false;
        let mut read = |word: &[u8]| {
            let value = if is_next { word } else { self.value_in(word)? };
            is_next = value.is_empty();
            // With no number, or 0, there is no bound.
            (!is_next).then(|| number(value).filter(|&jobs| jobs > 0).unwrap_or(u64::MAX))
        };
        let found = process.find_argument(&mut read).or_else(|| words(makeflags).find_map(&mut read));
        found.or(is_next.then_some(u64::MAX)).or((!self.is_parallel_by_default).then_some(1))
    }

    /// What follows the option in `--jobs=4`, `-j4` or `-skj4`.
    fn value_in<'a>(&self, word: &'a [u8]) -> Option<&'a [u8]> {
        let [short, long] = self.option.map(str::as_bytes);
        if let Some(rest) = word.strip_prefix(long) {
            return rest.strip_prefix(b"=").or(rest.is_empty().then_some(rest));
        }
        let cluster = word.strip_prefix(b"-")?;
        cluster.get(cluster.iter().position(|byte| !b"0Bikqrstvwx".contains(byte))?..)?.strip_prefix(short.get(1..)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    #[test]
    fn the_number_of_jobs_is_read_in_each_spelling() {
        for (command, makeflags, jobs) in [
            ("make -j8 all", "", Some(8)),
            ("make -skj 8", "", Some(8)),
            ("make --jobs=8", "", Some(8)),
            ("make -j all", "", Some(u64::MAX)),
            ("make -j", "", Some(u64::MAX)),
            ("make -C sub", "s -j8 --jobserver-auth=3,4", Some(8)),
            ("make -f jobs.mk", "--jobserver-auth=3,4", Some(1)),
            ("xargs -0rP0 cc", "", Some(u64::MAX)),
            ("ninja", "", None),
            ("perl /usr/bin/parallel -j3", "", Some(3)),
        ] {
            let tree = Tree::default().with("/proc/self/cmdline", &command.replace(' ', "\0"));
            let runner = Runner::of(&Process::this(&tree), command.split(' ').next().unwrap().as_bytes()).unwrap();
            assert_eq!(runner.jobs_asked_for(&Process::this(&tree), makeflags.as_bytes()), jobs, "{command}");
        }
    }

    #[test]
    fn another_program_that_is_called_parallel_is_no_runner() {
        let tree = Tree::default().with("/proc/self/cmdline", "parallel\0-j3\0gzip");
        assert_eq!(runner_row(&Process::this(&tree), b"parallel"), None);
    }

    #[test]
    fn a_compiler_is_known_under_its_prefix_and_its_version() {
        let family = |name: &str| Family::of_compiler(name.as_bytes());
        for (name, plain) in [
            ("clang++-17", "clang"),
            ("x86_64-conda-linux-gnu-clang-19.1", "clang"),
            ("aarch64-linux-gnu-ld.gold", "ld"),
            ("rust-lld", "ld.lld"),
            ("ld.lld-14", "lld"),
        ] {
            assert!(family(name).is_some() && family(name) == family(plain), "{name}");
        }
        for name in ["clangd", "clang-tidy-14", "gcc", "ld-2.17.so", "ld-linux-x86-64.so.2", "lldb", "ldd", "", "14"] {
            assert_eq!(family(name), None, "{name}");
        }
    }
}
