//! The programs that wait for memory, and the program that a job's command runs.

use crate::kernel::Lists;
use crate::proc::launcher::SHELLS;
use crate::text::{file_name, hash, is_among, mix, words};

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
    first_program(lists, shell_command(lists).filter(is_plain))
}

/// The same, but a shell stands for the first of several commands too.
pub fn leading_program(lists: &impl Lists) -> &[u8] {
    first_program(lists, shell_command(lists))
}

fn shell_command(lists: &impl Lists) -> Option<&[u8]> {
    (is_among(SHELLS, file_name(lists.argument(0)?)) && lists.argument(1)? == b"-c").then(|| lists.argument(2))?
}

fn first_program<'a>(lists: &'a impl Lists, command: Option<&'a [u8]>) -> &'a [u8] {
    let first = words(command.unwrap_or_default()).find(|word| *word != b"exec" && !word.contains(&b'='));
    file_name(first.or(lists.argument(0)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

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
