//! The programs that run a build's jobs, and what their command lines tell.

use crate::limits::{Files, Process};
use crate::text::{file_name, hash, is_among, mix, number, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// It reaps between one start and the next.
    Plain,
    /// It reaps nothing, and reads no output, until it has started all that it may.
    StartsAllFirst,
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
    /// So its first jobs tell as much as its last.
    pub repeats_one_command: bool,
}

const MAKE: Runner = Runner {
    names: "make gmake",
    style: Style::Plain,
    option: ["-j", "--jobs"],
    is_parallel_by_default: false,
    repeats_one_command: false,
};

/// CMake and Meson build through one of these.
pub const RUNNERS: [Runner; 5] = [
    MAKE,
    Runner { names: "ninja ninja-build samu", style: Style::StartsAllFirst, is_parallel_by_default: true, ..MAKE },
    Runner { names: "cargo", style: Style::ThreadForEachJob, is_parallel_by_default: true, ..MAKE },
    Runner { names: "xargs", option: ["-P", "--max-procs"], repeats_one_command: true, ..MAKE },
    Runner {
        names: "parallel",
        style: Style::StartsAllFirst,
        is_parallel_by_default: true,
        repeats_one_command: true,
        ..MAKE
    },
];

/// GNU parallel first starts as many of these as it can, to find the task limit. They are no jobs.
pub fn is_placeholder<'a>(arguments: impl Iterator<Item = &'a [u8]>) -> bool {
    arguments.eq([&b"sleep"[..], b"10101"])
}

/// Its place in the table.
pub fn row_of(name: &[u8]) -> Option<usize> {
    RUNNERS.iter().position(|runner| is_among(runner.names, name))
}

impl Runner {
    pub fn named(name: &[u8]) -> Option<Self> {
        RUNNERS.get(row_of(name)?).copied()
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

/// Commands of one kind are likely to need about the same. Never 0.
///
/// A kind is the set of the programs that a command runs, the extensions of its files, and the magnitudes of its
/// numbers. So all of a project's C++ compiles are one kind, and its links and its progress messages are two others.
pub fn kind_of<'a>(arguments: impl Iterator<Item = &'a [u8]>) -> u64 {
    let (mut kind, mut is_program) = (1u64, true);
    for word in arguments.flat_map(words) {
        let extension = || {
            let last = word.rsplit(|&byte| byte == b'.').next()?;
            (last.len() < word.len().min(6) && last.iter().all(u8::is_ascii_alphabetic)).then(|| hash(last))
        };
        let feature = match word {
            [b'-', ..] => None,
            _ if is_program => Some(hash(file_name(word))),
            _ if word.iter().all(u8::is_ascii_digit) => Some(word.len() as u64),
            _ => extension(),
        };
        // Two bits for each, so that two sets hardly ever look alike.
        kind |= feature.map(|it| mix(mix(0, it), 1)).map_or(0, |bits| 1 << (bits >> 58) | 1 << (bits >> 52 & 63));
        let is_shell = is_program && is_among("sh bash dash", file_name(word));
        is_program = is_shell || (is_program && word.starts_with(b"-")) || matches!(word, [.., b';' | b'&' | b'|']);
    }
    kind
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
        ] {
            let tree = Tree::default().with("/proc/self/cmdline", &command.replace(' ', "\0"));
            let runner = Runner::named(command.split(' ').next().unwrap().as_bytes()).unwrap();
            assert_eq!(runner.jobs_asked_for(&Process::this(&tree), makeflags.as_bytes()), jobs, "{command}");
        }
    }

    #[test]
    fn compiles_are_one_kind_and_other_steps_are_not() {
        let kind = |command: &str| kind_of([&b"/bin/sh"[..], b"-c", command.as_bytes()].into_iter());
        let compile = kind("cd /b/src && /usr/bin/c++ -O2 -DA=1 -o a.cc.o -c /s/a.cc");
        assert_eq!(compile, kind("cd /b/lib && /usr/bin/c++ -g -I/s/x.y -o dir/other.cc.o -c /s/other.cc"));
        for other in [
            "cd /b/src && /usr/bin/cc -O2 -o a.c.o -c /s/a.c",
            "cd /b/src && /usr/bin/c++ -O2 a.cc.o b.cc.o -o app",
            "cd /b/src && cmake -E cmake_echo_color Building a.cc.o",
        ] {
            assert_ne!(compile, kind(other), "{other}");
        }
    }
}
