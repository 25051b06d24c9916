//! The callers whose CPU count is not the usual one, and why.
//!
//! The usual count is the budget, but 2 where a quota, a request or a scheduler gives 1. No caller gets less than the
//! budget, or a rank's part of that, nor more than it would without tamer.

use crate::call::callers::Rule;
use crate::kernel::Code;
use crate::proc::environment::Environment;
use crate::proc::openmp::{BINDING_VARIABLES, OPENMP_VARIABLES, users_size};
use crate::text::is_among;

/// `ThreadPoolExecutor` has four threads more than the count, and at most 32.
const FULL_PYTHON_POOL: usize = 28;

/// What a process has.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub budget: usize,
    pub usual: usize,
    /// A rank's part of the CPUs. It may be above the budget.
    pub rank: usize,
    /// That is the part of a program that was freed from a runtime's pin, whose binding variables size nothing.
    pub is_freed: bool,
    pub mask: usize,
    pub host: usize,
}

/// What a caller would do best with, and what it gets even where a task limit has no room for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub least: usize,
    pub wanted: usize,
}

impl Range {
    /// `room` gives how many threads the task limits leave for the process.
    pub fn within(self, room: impl FnOnce() -> usize) -> usize {
        if self.wanted > self.least { self.wanted.min(room()).max(self.least) } else { self.least }
    }
}

impl Rule {
    pub fn range(self, has: Counts, environment: &dyn Environment, is_thread_pool: impl FnOnce() -> bool) -> Range {
        let (least, wanted) = match self {
            Self::Spins(variables) => {
                let mut names = variables.split_ascii_whitespace().chain(OPENMP_VARIABLES.split_ascii_whitespace());
                let sizes = |name: &str| !(has.is_freed && is_among(BINDING_VARIABLES, name.as_bytes()));
                let least = if has.rank < has.budget && !names.any(|it| sizes(it) && environment.has(it)) {
                    has.rank
                } else {
                    has.budget
                };
                (least, users_size(variables, environment).unwrap_or(0).min(has.mask))
            }
            Self::AtLeastThree if has.usual == 2 => (has.mask.min(3), 0),
            // The answer bounds no CPU's number, so the mask has no bearing on it.
            Self::KeepsThreadPools if is_thread_pool() => (has.usual, has.host.min(FULL_PYTHON_POOL)),
            _ => (has.usual, 0),
        };
        Range { least, wanted }
    }
}

/// Whether CPython is asking for the default size of `ThreadPoolExecutor`, or of `multiprocessing`'s `ThreadPool`.
#[inline(never)]
pub fn is_python_thread_pool(code: &impl Code) -> bool {
    let is_in = |depth, module| code.python_module(depth).is_some_and(|name| is_among(module, &name));
    // From 3.13 they ask through `os.process_cpu_count`.
    let depth = usize::from(is_in(0, "os"));
    // The process pool is in the same module, but is made from another.
    // Nor does a pool of interpreters wait for I/O, which 3.14 builds on the pool of threads.
    (is_in(depth, "concurrent.futures.thread") && !is_in(depth + 1, "concurrent.futures.interpreter"))
        || (depth..depth + 2).all(|depth| is_in(depth, "multiprocessing.pool"))
}
