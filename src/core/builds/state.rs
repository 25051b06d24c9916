//! What one process knows of the build that it is part of. Each atomic stands alone and is relaxed.

use super::table::Table;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use once_cell::race::OnceRef;

pub struct Builds {
    pub(super) table: OnceRef<'static, Table>,
    /// A program that has waited: its row in the table, from 1.
    pub(super) row: AtomicU32,

    /// 0 until its first child. Then [`NO_RUNNER`], or that and its place among the runners, from 1.
    pub(super) role: AtomicU8,
    /// A forked child has a copy of all this, and is no runner.
    pub(super) runner_pid: AtomicU32,
    /// The pid that stands for its build, or 0.
    pub(super) build: AtomicU32,
    /// The children that it has started and not reaped.
    pub(super) jobs: AtomicU32,
    /// How many more it may start without a look at the task limit, and until which millisecond.
    pub(super) credit: AtomicU64,
    pub(super) credit_until: AtomicU64,
    /// A signal that came while a job was held back, and so missed it.
    pub(super) missed_signal: AtomicU32,
    pub(super) has_logged: AtomicBool,
    /// The jobs that were reaped for ninja: a pid in the high half, and its status. 0 is free.
    pub(super) reaped: OnceRef<'static, [AtomicU64; 8192]>,

    /// The machine's count of OOM kills at the first child's start and the latest, and the millisecond of that.
    pub(super) first_kills: AtomicU32,
    pub(super) kills: AtomicU32,
    pub(super) kills_at: AtomicU64,
}

pub const NO_RUNNER: u8 = 1;

impl Builds {
    #[allow(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self {
            table: OnceRef::new(),
            row: AtomicU32::new(0),
            role: AtomicU8::new(0),
            runner_pid: AtomicU32::new(0),
            build: AtomicU32::new(0),
            jobs: AtomicU32::new(0),
            credit: AtomicU64::new(0),
            credit_until: AtomicU64::new(0),
            missed_signal: AtomicU32::new(0),
            has_logged: AtomicBool::new(false),
            reaped: OnceRef::new(),
            first_kills: AtomicU32::new(0),
            kills: AtomicU32::new(0),
            kills_at: AtomicU64::new(0),
        }
    }
}
