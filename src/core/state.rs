//! All that the library knows of its process. The plain fields are written once, as it starts.
//!
//! This is the one shared part that names the features. It holds their state, whose fields only they can reach.

use crate::budget::BudgetState;
use crate::builds::children::{self, Child, Children};
use crate::builds::{Builds, table::Table};
use crate::call::callers::Names;
use crate::cpus::{Cpus, SharedCpus};
use crate::kernel::Kernel;
use crate::log::repeats::Repeats;
use crate::pins::history::PinHistory;
use crate::pins::team::{self, RuntimePin};
use crate::proc::FileId;
use crate::proc::launcher::{Launch, SHELLS};
use crate::queue::waiting::Queue;
use crate::settings::Settings;
use crate::start::ordinary::OrdinaryPrograms;
use crate::status::{Activity, Reported, Status};
use crate::text::{Text, is_among};
use crate::view::ViewState;
use bytemuck::zeroed;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use once_cell::race::{OnceBool, OnceRef};

/// What a process shares with those that it forks.
#[derive(bytemuck::Zeroable)]
pub(crate) struct Tables {
    pub ordinary_programs: OrdinaryPrograms,
    pub repeats: Repeats,
    children: [Child; 128],
}

starting_values! {
    /// All that a quiet process touches comes first, down to the head of `settings`, so that it is in one page.
    ///
    /// Each atomic stands alone and is relaxed, unless it says otherwise.
    #[repr(C)]
    pub struct State from NEW {
        pub(crate) mask_cpus: usize = 0,
        pub launch: Launch = Launch::NONE,
        pub names: [Text<128>; 2] = [Text::new(), Text::new()],
        pub stderr: Option<FileId> = None,
        /// False where `/etc/ld.so.preload` loaded the library.
        pub(crate) is_in_ld_preload: bool = false,
        /// The environment has settings that tamer added, for this program or for one above it.
        pub has_added_variables: bool = false,
        /// A jemalloc that is built into the program, with no name of its own, is told to keep an arena for each CPU.
        pub(crate) has_hidden_jemalloc: bool = false,

        pub(crate) status: Status = Status::NEW,
        pub(crate) common: Common = zeroed(),
        pub(crate) budget: BudgetState = zeroed(),
        pub(crate) runtime_pin: RuntimePin = zeroed(),
        pub(crate) queue: Queue = zeroed(),
        pub(crate) builds: Builds = zeroed(),
        pub(crate) build_table: OnceRef<'static, Table> = OnceRef::new(),
        /// The jobs that were reaped for ninja: a pid in the high half, and its status. 0 is free.
        pub(crate) reaped_jobs: OnceRef<'static, [AtomicU64; 8192]> = OnceRef::new(),
        pub(crate) program_sees_host: OnceBool = OnceBool::new(),
        shared_tables: OnceRef<'static, Tables> = OnceRef::new(),
        /// Unset until there is something to count, or a child to share with.
        pub(crate) has_shared_tables: OnceBool = OnceBool::new(),
        /// The start mask; empty if the kernel would not tell.
        pub(crate) mask: SharedCpus = zeroed(),
        pub(crate) settings: Settings = Settings::DEFAULT,

        /// For a process that can map nothing more, which may be just what it has to report.
        unshared_tables: Tables = zeroed(),
        /// Under `TAMER_FOLLOW`: the library's path, then each `TAMER_` variable, with a NUL after each.
        pub(crate) carried: Text<4096> = Text::new(),
        pub(crate) view: ViewState = zeroed(),
        pub(crate) history: PinHistory = zeroed(),
        /// Empty until the mask is changed from outside.
        allowed: SharedCpus = zeroed(),
        /// The mask from before a runtime's pin.
        pub(crate) before_pin: SharedCpus = zeroed(),
    }
}

/// What changes, and belongs to no one feature.
#[derive(bytemuck::Zeroable)]
pub(crate) struct Common {
    /// How much of what the status says was reported is in force for `sched_getcpu`. Release and acquire.
    translated_for: AtomicU8,
    /// 0 while every answer of `sched_getcpu` is the kernel's. After that it is odd, and changes whenever a kept answer
    /// may be wrong. It is released after the change, so an answer is never kept under a newer epoch.
    pub epoch: AtomicU32,
    pub cpu_stays_real: AtomicBool,
    /// The seccomp filters that the program has put in, or is putting in.
    pub filters: AtomicU32,
    pub callers: [AtomicU64; 64],
    pub is_forked_child: AtomicBool,
    pub log_file_has_failed: AtomicBool,
    pub has_stderr_marker: AtomicBool,
    pub has_forked: AtomicBool,
    /// The children that it has begun to start, or 255.
    children_begun: AtomicU8,
    first_children: [Child; children::FIRST],
}

impl State {
    /// False in `observe` mode.
    pub fn acts(&self) -> bool {
        self.status.activity == Activity::Acting
    }

    /// After its own filter has gone in, a program may be killed for any system call that it did not make itself.
    pub fn is_sandboxed(&self) -> bool {
        self.common.filters.load(Relaxed) != 0
    }

    /// They are mapped at their first use.
    pub(crate) fn tables(&self, kernel: &impl Kernel) -> &Tables {
        let map = || self.shared_tables.get_or_try_init(|| kernel.map(true).ok_or(())).is_ok();
        let is_shared = self.has_shared_tables.get_or_init(map);
        self.shared_tables.get().filter(|_| is_shared).unwrap_or(&self.unshared_tables)
    }

    /// The child of a `vfork` may write only to a table that children share anyway. The first start needs none.
    pub(crate) fn tables_for_exec(&self, is_in_vfork: bool) -> Option<&Tables> {
        let has_own = !is_in_vfork && self.common.children_begun.load(Relaxed) > 1;
        self.shared_tables.get().or(has_own.then_some(&self.unshared_tables))
    }

    /// Counts a child, and says whether it is the first for which only the tables have room.
    pub(crate) fn begin_child(&self) -> bool {
        let begun = self.common.children_begun.fetch_update(Relaxed, Relaxed, |begun| begun.checked_add(1));
        begun == Ok(children::FIRST as u8)
    }

    pub(crate) fn children(&self) -> Children<'_> {
        let (common, table) = (&self.common, self.shared_tables.get().map_or(&[][..], |tables| &tables.children));
        Children { first: &common.first_children, begun: common.children_begun.load(Relaxed).into(), table }
    }

    /// A pin that a job would inherit by accident is a limit on it.
    pub(crate) fn is_limited_by_a_pin(&self) -> bool {
        self.runtime_pin.has_bound_the_job()
    }

    pub(crate) fn has_pins(&self) -> bool {
        !self.history.is_empty()
    }

    /// The length of the kernel's masks.
    pub fn mask_len(&self) -> usize {
        self.mask.words() * 8
    }

    pub(crate) fn names(&self) -> Names<'_> {
        self.names.each_ref().map(|name| &**name)
    }

    /// By the file that was run.
    pub(crate) fn is_shell(&self) -> bool {
        is_among(SHELLS, &self.names[0])
    }

    pub(crate) fn program(&self) -> &[u8] {
        let [file, argument] = self.names();
        if argument.is_empty() { file } else { argument }
    }

    pub(crate) fn has_start_mask_still(&self) -> bool {
        self.allowed.words() == 0
    }

    /// The start mask, until someone changes the cpuset or the mask from outside.
    pub(crate) fn allowed(&self) -> &SharedCpus {
        if self.has_start_mask_still() { &self.mask } else { &self.allowed }
    }

    pub(crate) fn note_allowed(&self, mask: &[u8]) {
        self.allowed.store(mask);
        self.forget_answers();
    }

    /// No thread returns from this before `sched_getcpu` agrees, whichever of them came first.
    pub(crate) fn note_reported(&self, reported: Reported) {
        if self.common.translated_for.load(Acquire) < reported as u8 {
            self.status.note_reported(reported);
            if self.acts() {
                self.start_translating();
            }
            self.common.translated_for.fetch_max(reported as u8, Release);
        }
    }

    pub(crate) fn start_translating(&self) {
        self.common.epoch.fetch_or(1, Release);
        self.forget_answers();
    }

    pub(crate) fn forget_answers(&self) {
        if self.common.epoch.load(Relaxed) != 0 {
            self.common.epoch.fetch_add(2, Release);
        }
    }

    /// A library is loaded that looks `sched_getcpu`'s answer up in the real topology.
    pub(crate) fn keep_cpu_real(&self) {
        self.common.cpu_stays_real.store(true, Relaxed);
        self.forget_answers();
    }

    /// A forked child has none of its parent's waiters, and works out a budget of its own.
    pub(crate) fn become_child(&self, kernel: &impl Kernel) {
        self.common.is_forked_child.store(true, Relaxed);
        self.queue.after_fork();
        self.budget.after_fork();
        self.status.mark_inherited();
        team::after_fork(self, kernel);
    }
}
