//! A build fits its memory and its task limit.
//!
//! Only the programs that [`known`] names wait for memory, each at its own start, and only for others that are at work.
//! A job runner waits only for its own jobs. Nothing is stopped, or run twice.
//!
//! A compiler comes in by [`hold`], and takes a row in the [`table`] that it shares with the others. [`queue`] says when
//! it may start, from the sizes that [`outlook`] expects and what [`machine`] reads. [`runner`] is the gate for tasks,
//! and [`killed`] explains a child that the kernel has killed all the same.

pub(crate) mod children;
pub mod hold;
mod key;
pub mod killed;
mod known;
mod machine;
mod outlook;
mod queue;
pub mod runner;
mod shortage;
pub(crate) mod table;

use crate::call::Call;
use crate::kernel::Lists;
use crate::text::file_name;
use bytemuck::Zeroable;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

/// For a process that is about to call `exec`.
pub fn before_exec(call: &Call<impl System>, path: &[u8], lists: &impl Lists) {
    runner::runner_of(call.state)
        .filter(|runner| runner.repeats_one_command)
        .and_then(|_| hold::before_job(call, lists));
    if !path.is_empty() {
        call.state.children().note_name(call.kernel.pid(), file_name(path));
    }
}

/// `pid` is the child's, or in the child itself or on an error 0 or less.
#[inline]
pub fn started(call: &Call<impl System>, pid: i32) {
    if pid > 0 {
        runner::started(call, pid as u32);
        killed::started(call, pid as u32);
    }
}

pub trait System: crate::log::System {
    /// Memory that this user's processes share if they give the same `key`. It goes when the last of them does.
    fn shared_by_key<T: Zeroable + Sync>(&self, key: u64) -> Option<&'static T>;

    /// Reaps a zombie, and gives its wait status.
    fn reap(&self, pid: u32) -> Option<i32>;

    /// The peak of the largest child that has been reaped, in KiB.
    fn largest_child(&self) -> u64;

    /// Enlarges each of the process's pipes that is filling up, as far as the kernel lets it.
    fn enlarge_full_pipes(&self);

    /// A TERM, INT, HUP or QUIT that has come, and that the thread is blocking.
    fn pending_stop(&self) -> Option<i32>;

    fn signal(&self, pid: u32, signal: i32);
}

/// What one process knows of the build that it is part of. Each atomic stands alone and is relaxed.
#[derive(Zeroable)]
pub struct Builds {
    /// A program that has waited: its row in the table, from 1.
    row: AtomicU32,

    /// 0 until its first child. Then [`NO_RUNNER`], or that and its place among the runners, from 1.
    role: AtomicU8,
    /// A forked child has a copy of all this, and is no runner.
    runner_pid: AtomicU32,
    /// The pid that stands for its build, or 0.
    build: AtomicU32,
    /// The children that it has started and not reaped.
    jobs: AtomicU32,
    /// How many more it may start without a look at the task limit, and until which millisecond.
    credit: AtomicU64,
    credit_until: AtomicU64,
    /// A signal that came while a job was held back, and so missed it.
    missed_signal: AtomicU32,
    has_logged: AtomicBool,

    /// The machine's count of OOM kills at the first child's start and the latest, and the period of that, from 1.
    first_kills: AtomicU32,
    kills: AtomicU32,
    kills_period: AtomicU64,
}

const NO_RUNNER: u8 = 1;

#[cfg(test)]
mod tests;
