//! All that the library knows of its process. The plain fields are written once, as it starts.

use crate::cpus::{Cpus, SharedCpus};
use crate::limits::FileId;
use crate::limits::launcher::Launch;
use crate::log::children::{self, Child, Children};
use crate::log::repeats::Repeats;
use crate::policy::callers::Names;
use crate::policy::ordinary::OrdinaryPrograms;
use crate::policy::pin_history::PinHistory;
use crate::policy::pins::Situation;
use crate::policy::runtime_pin::RuntimePin;
use crate::policy::waiting::Queue;
use crate::settings::Settings;
use crate::status::{Activity, Reported, Status};
use crate::text::Text;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use once_cell::race::{OnceBool, OnceRef};

/// What a process shares with those that it forks.
#[derive(bytemuck::Zeroable)]
pub(crate) struct Tables {
    pub ordinary_programs: OrdinaryPrograms,
    pub repeats: Repeats,
    children: [Child; 128],
}

/// All that a quiet process touches comes first, down to the head of `settings`, so that it is in one page.
///
/// Each atomic stands alone and is relaxed, unless it says otherwise.
#[repr(C)]
pub struct State {
    pub(crate) mask_cpus: usize,
    pub(super) launch: Launch,
    pub(super) names: [Text<128>; 2],
    pub(super) stderr: Option<FileId>,
    /// False where `/etc/ld.so.preload` loaded the library.
    pub(super) is_in_ld_preload: bool,
    /// The environment has settings that tamer added, for this program or for one above it.
    pub(super) has_added_variables: bool,
    /// A jemalloc that is built into the program, with no name of its own, is told to keep an arena for each CPU.
    pub(super) has_hidden_jemalloc: bool,

    pub(super) status: Status,
    /// How much of what the status says was reported is in force for `sched_getcpu`. Release and acquire.
    translated_for: AtomicU8,
    /// 0 while every answer of `sched_getcpu` is the kernel's. After that it is odd, and changes whenever a kept answer
    /// may be wrong. It is released after the change, so an answer is never kept under a newer epoch.
    epoch: AtomicU32,
    pub(super) cpu_stays_real: AtomicBool,
    /// The seccomp filters that the program has put in, or is putting in.
    pub(super) filters: AtomicU32,
    pub(super) callers: [AtomicU64; 64],
    pub(super) program_sees_host: OnceBool,
    /// It counts only until malloc's arenas are settled.
    pub(super) threads_made: AtomicU32,
    /// The online CPUs, once a budget has been worked out.
    pub(super) host_cpus: AtomicU16,
    /// The count by which the load is scaled until the program asks for one; 0 until it is worked out.
    pub(super) cpus_for_load: AtomicU16,
    /// The threads that the task limits leave for one pool; 0 until a caller wants more than the count.
    pub(super) room_for_a_pool: AtomicU16,
    /// A launcher's rank's part of the CPUs, or the most where it need not share; 0 until a pool that spins asks.
    pub(super) cpus_of_rank: AtomicU16,
    pub(crate) runtime_pin: RuntimePin,
    pub(super) has_judged_binding: AtomicBool,
    pub(super) is_forked_child: AtomicBool,
    /// The most that a known tool's workers fit for, or the highest number; 0 until an interpreter asks.
    pub(super) cpus_for_workers: AtomicU16,
    /// The real hard limit on open files, once a lower one has been reported, and whether the program has set it so.
    pub(super) hidden_open_files: AtomicU64,
    pub(super) has_set_open_files: AtomicBool,
    pub(super) queue: Queue,
    /// Creations that have passed the reserve, and that `pids.current` may not show yet.
    pub(super) under_way: AtomicU32,
    /// Waits that have been logged as long, and have not ended.
    pub(super) long_waits: AtomicU32,
    pub(super) recent_cause: AtomicU64,
    pub(super) shared_tables: OnceRef<'static, Tables>,
    /// Unset until there is something to count, or a child to share with.
    pub(super) has_shared_tables: OnceBool,
    pub(super) log_file_has_failed: AtomicBool,
    pub(super) has_stderr_marker: AtomicBool,
    /// The children that it has begun to start, or 255.
    pub(super) children_begun: AtomicU8,
    pub(super) has_forked: AtomicBool,
    first_children: [Child; children::FIRST],
    /// The start mask; empty if the kernel would not tell.
    pub(super) mask: SharedCpus,
    pub(crate) settings: Settings,

    /// For a process that can map nothing more, which may be just what it has to report.
    pub(super) unshared_tables: Tables,
    /// Under `TAMER_FOLLOW`: the library's path, then each `TAMER_` variable, with a NUL after each.
    pub(super) carried: Text<4096>,
    /// A bit for each descriptor that may show a copy of a file that changes. Higher numbers share the bits.
    pub(super) live_copies: [AtomicU64; 16],
    pub(super) history: PinHistory,
    /// Empty until the mask is changed from outside.
    allowed: SharedCpus,
    pub(super) named: SharedCpus,
    /// The mask from before a runtime's pin.
    pub(super) before_pin: SharedCpus,
}

impl State {
    pub const fn new() -> Self {
        Self {
            unshared_tables: bytemuck::zeroed(),
            carried: Text::new(),
            live_copies: bytemuck::zeroed(),
            history: PinHistory::new(),
            allowed: SharedCpus::new(),
            named: SharedCpus::new(),
            before_pin: SharedCpus::new(),
            runtime_pin: bytemuck::zeroed(),
            has_judged_binding: AtomicBool::new(false),
            is_forked_child: AtomicBool::new(false),
            cpus_for_workers: AtomicU16::new(0),
            hidden_open_files: AtomicU64::new(0),
            has_set_open_files: AtomicBool::new(false),
            settings: Settings::DEFAULT,
            mask: SharedCpus::new(),
            mask_cpus: 0,
            launch: Launch::NONE,
            names: [Text::new(), Text::new()],
            stderr: None,
            is_in_ld_preload: false,
            has_added_variables: false,
            has_hidden_jemalloc: false,
            status: Status::new(),
            translated_for: AtomicU8::new(0),
            epoch: AtomicU32::new(0),
            cpu_stays_real: AtomicBool::new(false),
            filters: AtomicU32::new(0),
            callers: bytemuck::zeroed(),
            program_sees_host: OnceBool::new(),
            threads_made: AtomicU32::new(0),
            host_cpus: AtomicU16::new(0),
            cpus_for_load: AtomicU16::new(0),
            room_for_a_pool: AtomicU16::new(0),
            cpus_of_rank: AtomicU16::new(0),
            queue: Queue::new(),
            under_way: AtomicU32::new(0),
            long_waits: AtomicU32::new(0),
            recent_cause: AtomicU64::new(0),
            shared_tables: OnceRef::new(),
            has_shared_tables: OnceBool::new(),
            log_file_has_failed: AtomicBool::new(false),
            has_stderr_marker: AtomicBool::new(false),
            children_begun: AtomicU8::new(0),
            has_forked: AtomicBool::new(false),
            first_children: bytemuck::zeroed(),
        }
    }

    /// False in `observe` mode.
    #[inline]
    pub fn acts(&self) -> bool {
        self.status.activity == Activity::Acting
    }

    /// After its own filter has gone in, a program may be killed for any system call that it did not make itself.
    #[inline]
    pub fn is_sandboxed(&self) -> bool {
        self.filters.load(Relaxed) != 0
    }

    /// The count that the program has asked for and got, or would have got without tamer.
    pub(crate) fn count_told(&self) -> Option<usize> {
        let (cached, most) = (self.status.cached(), self.cpus_for_workers.load(Relaxed));
        let cpus = if most == 0 { cached.cpus() } else { cached.cpus().min(most.into()) };
        cached.is_asked().then(|| if self.acts() { cpus } else { self.host_cpus.load(Relaxed).into() })
    }

    #[inline]
    pub(crate) fn children(&self) -> Children<'_> {
        let table = self.shared_tables.get().map_or(&[][..], |tables| &tables.children);
        Children { first: &self.first_children, begun: self.children_begun.load(Relaxed).into(), table }
    }

    /// The length of the kernel's masks.
    pub fn mask_len(&self) -> usize {
        self.mask.words() * 8
    }

    pub(crate) fn names(&self) -> Names<'_> {
        self.names.each_ref().map(|name| &**name)
    }

    pub(super) fn program(&self) -> &[u8] {
        let [file, argument] = self.names();
        if argument.is_empty() { file } else { argument }
    }

    #[inline]
    pub(super) fn has_start_mask_still(&self) -> bool {
        self.allowed.words() == 0
    }

    #[inline]
    pub(super) fn situation(&self) -> Situation<'_, SharedCpus> {
        let cached = self.status.cached();
        Situation {
            start: &self.mask,
            allowed: if self.has_start_mask_still() { &self.mask } else { &self.allowed },
            named: &self.named,
            reported: self.status.reported(),
            budget: cached.cpus(),
            first_budget: cached.first_cpus(),
        }
    }

    pub(super) fn note_allowed(&self, mask: &[u8]) {
        self.allowed.store(mask);
        self.forget_answers();
    }

    /// No thread returns from this before `sched_getcpu` agrees, whichever of them came first.
    #[inline]
    pub(super) fn note_reported(&self, reported: Reported) {
        if self.translated_for.load(Acquire) < reported as u8 {
            self.status.note_reported(reported);
            if self.acts() {
                self.start_translating();
            }
            self.translated_for.fetch_max(reported as u8, Release);
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u32 {
        self.epoch.load(Acquire)
    }

    pub(super) fn start_translating(&self) {
        self.epoch.fetch_or(1, Release);
        self.forget_answers();
    }

    pub(super) fn forget_answers(&self) {
        if self.epoch.load(Relaxed) != 0 {
            self.epoch.fetch_add(2, Release);
        }
    }

    /// A library is loaded that looks `sched_getcpu`'s answer up in the real topology.
    pub(super) fn keep_cpu_real(&self) {
        self.cpu_stays_real.store(true, Relaxed);
        self.forget_answers();
    }

    /// A forked child has none of its parent's waiters, and works out a budget of its own.
    pub(super) fn become_child(&self) {
        self.queue.reset();
        self.is_forked_child.store(true, Relaxed);
        self.room_for_a_pool.store(0, Relaxed);
        self.under_way.store(0, Relaxed);
        self.long_waits.store(0, Relaxed);
        self.status.mark_inherited();
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}
