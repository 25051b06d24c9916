//! One call to a hook: its name, and who made it.

pub mod callers;

use crate::cpus::MaskBuffer;
use crate::errno::Errno;
use crate::kernel::{Code, Site};
use crate::log::{Cause, Event, Kind, Logger, System};
use crate::proc::{Life, Process, openmp};
use crate::settings::ADDED;
use crate::state::State;
use crate::status::Activity;
use crate::text::{Text, hash, is_among, mix};
use bitfield_struct::bitfield;
use callers::{CallerFlag, CallerFlags};
use core::fmt::Arguments;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// How many slots of the state's table an address may take. Before glibc 2.35 a miss reads `/proc/self/maps`, so two
/// busy call sites must not keep turning each other out.
const WAYS: usize = 8;

/// What is known of a call site.
#[bitfield(u64)]
struct Caller {
    flags: u16,
    /// A hash of its file's name.
    #[bits(12)]
    file: u64,
    #[bits(36)]
    low_address: usize,
}

pub struct Call<'a, K: System> {
    pub state: &'a State,
    pub kernel: &'a K,
    pub name: &'static str,
    pub site: K::Site,
}

impl<K: System> Clone for Call<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: System> Copy for Call<'_, K> {}

pub const REPORTING: [&str; 2] = ["reporting", "would report"];

/// Takes what happened, and why.
pub type Say<'a> = &'a dyn Fn(Arguments, &dyn Cause);

impl<'a, K: System> Call<'a, K> {
    /// `None` where every call is forwarded unchanged.
    pub fn new(state: &'a State, kernel: &'a K, name: &'static str, site: K::Site) -> Option<Self> {
        let call = Self::to_start_a_program(state, kernel, name, site).filter(Self::is_selected)?;
        let forking_from = kernel.with_thread(|thread| thread.forking_from.load(Relaxed));
        // The program's own fork handlers run, and call hooks, before `fork` has returned to ours.
        if forking_from != 0 && forking_from != kernel.pid() {
            call.become_child();
        }
        Some(call)
    }

    /// A program that is skipped may start one that is not.
    pub fn to_start_a_program(state: &'a State, kernel: &'a K, name: &'static str, site: K::Site) -> Option<Self> {
        (state.status.activity != Activity::Off).then_some(Self { state, kernel, name, site })
    }

    pub(crate) fn is_selected(&self) -> bool {
        self.state.status.activity != Activity::Skipped
    }

    #[cold]
    pub(crate) fn become_child(&self) {
        if self.kernel.with_thread(|thread| thread.forking_from.swap(0, Relaxed)) != 0 {
            self.kernel.with_thread(|thread| thread.is_in_vfork.store(false, Relaxed));
            self.state.become_child(self.kernel);
        }
    }

    pub(crate) fn process(&self) -> Process<'a, K> {
        Process::this(self.kernel)
    }

    /// `None` where `/proc` is that of another pid namespace, whose pids are not ours.
    pub(crate) fn own_life(&self) -> Option<Life> {
        self.process().life().filter(|life| life.pid == self.kernel.pid())
    }

    pub fn logger(&self) -> Logger<'a, K> {
        Logger::new(self.state, self.kernel)
    }

    /// A step that needs a system call of its own starts with this.
    pub(crate) fn outside_sandbox(&self) -> Result<(), Pass> {
        if self.state.is_sandboxed() { Err(Pass::Sandboxed) } else { Ok(()) }
    }

    /// Whether a filter of the program's, or of its `vfork` child's, leaves us free to look at what it starts.
    pub fn may_look_at_programs(&self) -> bool {
        !self.state.is_sandboxed() && !self.kernel.with_thread(|thread| thread.is_child_sandboxed.load(Relaxed))
    }

    pub(crate) fn own_mask<'b>(&self, buffer: &'b mut MaskBuffer) -> Option<&'b mut [u8]> {
        self.outside_sandbox().ok().and_then(|()| self.kernel.affinity(buffer))
    }

    /// An OpenMP runtime for which the user has named CPUs sees the host too, but for its mask.
    #[inline]
    pub fn sees_host(&self) -> bool {
        self.caller_flags().sees_host() || self.program_sees_host()
    }

    pub(crate) fn program_sees_host(&self) -> bool {
        self.state.program_sees_host.get_or_init(|| self.judge_program())
    }

    #[cold]
    #[inline(never)]
    fn judge_program(&self) -> bool {
        let (settings, names) = (&self.state.settings, self.state.names());
        let (process, is_job) = (self.process(), || self.kernel.with_environment(|it| it.has("PARALLEL_SEQ")));
        if !self.state.is_sandboxed() && callers::counts_for_one_that_sees_host(settings, names, &process) {
            return true;
        } else if callers::program_sees_host(settings, names) {
            let counts =
                || callers::is_run_to_count(settings, names, &process, is_job()) && !self.kernel.is_terminal(1);
            return self.state.is_sandboxed() || !counts();
        }
        // A count of schedulers may be relative to the CPUs, or a percentage of them. No fewer threads would start.
        names.iter().any(|name| is_among(callers::ERLANG, name))
            && !self.state.is_sandboxed()
            && !self.kernel.with_environment(|environment| environment.has(ADDED))
            && callers::sets_erlang_schedulers(&|test| process.has_argument(test))
    }

    pub(crate) fn caller_has(&self, flag: CallerFlag) -> bool {
        self.caller_flags().has(flag)
    }

    #[inline]
    pub(crate) fn caller_flags(&self) -> CallerFlags {
        CallerFlags(self.caller().flags())
    }

    #[inline]
    fn caller(&self) -> Caller {
        let first = (mix(0, self.site.address() as u64) >> 58) as usize;
        self.state.common.callers.get(first).and_then(|slot| self.own(slot)).unwrap_or_else(|| self.look_further(first))
    }

    fn own(&self, slot: &AtomicU64) -> Option<Caller> {
        Some(Caller(slot.load(Relaxed))).filter(|known| known.low_address() == self.site.address() % (1 << 36))
    }

    #[cold]
    #[inline(never)]
    fn look_further(&self, first: usize) -> Caller {
        let slots = self.state.common.callers.iter().cycle().skip(first).take(WAYS);
        slots.clone().find_map(|slot| self.own(slot)).unwrap_or_else(|| {
            let (caller, free) = (self.identify(), slots.clone().find(|slot| slot.load(Relaxed) == 0));
            free.or(slots.last()).inspect(|slot| slot.store(caller.0, Relaxed));
            caller
        })
    }

    fn identify(&self) -> Caller {
        let code = self.code();
        let name = self.name_of(code.as_ref());
        let mut caller_flags = CallerFlags::of(name, code.as_ref());
        if caller_flags.has(CallerFlag::MapsTopology) {
            self.state.keep_cpu_real();
        }
        if caller_flags.has(CallerFlag::PlacesThreads) && !self.names_any_cpu() {
            caller_flags.set(CallerFlag::PlacesThreads, false);
        }
        if caller_flags.has(CallerFlag::IsOpenMp) {
            caller_flags.set(CallerFlag::Binds, self.kernel.with_environment(openmp::binding_variable).is_some());
        }
        let sees_host = callers::library_sees_host(&self.state.settings, name, caller_flags)
            || (caller_flags.has(CallerFlag::IsJemalloc) && self.wants_arena_per_cpu())
            || (self.state.has_hidden_jemalloc && self.state.names().contains(&name));
        caller_flags.set(CallerFlag::SeesHost, sees_host);
        let caller = Caller::new().with_flags(caller_flags.0).with_file(hash(name) % (1 << 12));
        caller.with_low_address(self.site.address() % (1 << 36))
    }

    #[inline(never)]
    fn names_any_cpu(&self) -> bool {
        let mut any = false;
        self.kernel.with_environment(|environment| openmp::for_each_named(environment, &mut |_| any = true));
        any
    }

    /// By each place in which jemalloc looks for its options.
    #[inline(never)]
    fn wants_arena_per_cpu(&self) -> bool {
        let wants = callers::wants_arena_per_cpu;
        let link = || self.kernel.read_link(c"/etc/malloc.conf", &mut [0; 256]).map(wants);
        self.state.has_hidden_jemalloc
            || self.kernel.with_environment(|environment| environment.get("MALLOC_CONF").map(wants)) == Some(true)
            || self.kernel.with_malloc_conf(wants) == Some(true)
            || (!self.state.is_sandboxed() && link() == Some(true))
    }

    pub(crate) fn code(&self) -> Option<<K::Site as Site>::Code> {
        self.site.code(!self.state.is_sandboxed())
    }

    fn name_of<'b>(&'b self, code: Option<&'b impl Code>) -> &'b [u8] {
        match code.map(|code| &**code.name()) {
            Some(b"") => self.state.program(),
            Some(name) => name,
            None => b"unknown code",
        }
    }

    #[inline(never)]
    pub(crate) fn caller_name(&self) -> Text<64> {
        Text::tail_of(self.name_of(self.code().as_ref()))
    }

    /// Logs at `debug` what came of a call that asked about CPUs or memory, and gives it back.
    pub(crate) fn answered<T>(
        &self,
        topic: &str,
        answer: Result<T, Pass>,
        explain: impl Fn(&T, Say),
    ) -> Result<T, Pass> {
        if self.logger().wants(Kind::Question) {
            match &answer {
                Ok(value) => explain(value, &|what, cause| self.log_question(what, cause)),
                Err(pass @ (Pass::OtherFile | Pass::LiveFile)) => {
                    self.log_question(format_args!("passed through"), pass)
                }
                Err(pass) => self.log_question(format_args!("asked about {topic}"), pass),
            }
        }
        answer
    }

    #[cold]
    #[inline(never)]
    fn log_question(&self, what: Arguments, cause: &dyn Cause) {
        let event = Event::new(Kind::Question, what, cause);
        self.logger().write(&Event { call: self.name, caller: &self.caller_name(), ..event });
    }

    /// Logs once what tamer does, after the first verb, or in `observe` mode what it would do, after the second.
    pub(crate) fn announce(
        &self,
        kind: Kind,
        detail: u64,
        [does, would]: [&str; 2],
        what: Arguments,
        cause: &dyn Cause,
    ) {
        let (kind, verb) = if self.state.acts() { (kind, does) } else { (Kind::Observed, would) };
        self.note(kind, detail, format_args!("{verb} {what}"), cause);
    }

    /// Logs once an event with no error.
    pub(crate) fn note(&self, kind: Kind, detail: u64, what: Arguments, cause: &dyn Cause) {
        self.log(kind, None, Some(detail), &mut |say| say(what, cause));
    }

    /// Logs an event the first time, and counts it after that. `explain` runs only the first time.
    ///
    /// Two events are the same if their call, calling library, kind, error and `detail` are. With no `detail`, none is.
    #[inline(never)]
    pub(crate) fn log(&self, kind: Kind, error: Option<Errno>, detail: Option<u64>, explain: &mut dyn FnMut(Say)) {
        let logger = self.logger();
        if !logger.wants(kind) {
            return;
        }
        let tally = detail.map(|detail| {
            let parts = [self.caller().file(), kind as u64, error.map_or(0, |error| error.0 as u64), detail];
            logger.count(kind, parts.into_iter().fold(hash(self.name.as_bytes()), mix))
        });
        if !matches!(tally, Some(None)) {
            let caller = &self.caller_name();
            explain(&|what, cause| {
                let event = Event { call: self.name, caller, error, ..Event::new(kind, what, cause) };
                logger.write_first(tally.flatten(), &event);
            });
        }
    }
}

causes! {
    /// Why a call gets libc's own answer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Pass {
        SeesHost => "libc", ("this caller gets the real machine"), ("");
        WholeHost => "libc", ("the budget is the whole host"), ("");
        Observing => "libc", ("TAMER_MODE is observe"), ("");
        NoMask => "libc", ("the kernel would not give the affinity mask"), ("");
        OtherProcess => "libc", ("the thread is another process's"), ("");
        Sandboxed => "libc", ("the program has put in a seccomp filter"), ("");
        OtherFile => "libc", ("it is not the kernel's file, open for reading"), ("");
        LiveFile => "libc", ("this caller may read the file again and again"), ("");
        NoDescriptor => "libc", ("there is no descriptor to spare"), ("");
        /// As under lxcfs, or the file is not in the kernel's format.
        OddFile => "libc", ("the real file does not list the view's CPUs"), ("");
        Failed { error: Errno } => "libc", ("the file could not be made ({error})"), ("");
        HostsMemory => "libc", ("TAMER_MEMORY leaves this program the host's memory"), ("");
        NoMemoryLimit => "libc", ("no memory limit is below the host's memory"), ("");
        ReadsMemoryLimit => "libc", ("this caller reads the cgroup itself"), ("");
    }
}
