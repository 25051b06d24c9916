//! What tamer needs of the kernel, libc and the loader. `tamer_sys` is the real one, and tests have a fake.

use crate::cpus::MaskBuffer;
use crate::errno::Errno;
use crate::proc::environment::Environment;
use crate::proc::{FileId, Files};
use crate::text::Text;
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::time::Duration;

/// Nothing here changes `errno` but `set_errno`, and nothing is a cancellation point.
pub trait Kernel: Files + Probes + Output {
    type Site: Site;

    fn pid(&self) -> u32;
    /// 0 if it is in another pid namespace.
    fn parent_pid(&self) -> u32;
    fn tid(&self) -> u32;
    fn pthread_self(&self) -> u64;
    /// Whether `tid`, as the affinity calls take it, is a thread of this process.
    fn is_own_thread(&self, tid: i32) -> bool;
    fn with_thread<T>(&self, work: impl FnOnce(&PerThread) -> T) -> T;

    /// Whether this is the child of a `vfork`, which shares its parent's memory.
    #[inline]
    fn is_in_vfork(&self) -> bool {
        self.with_thread(|thread| thread.is_in_vfork.load(Relaxed))
    }

    /// This thread's mask, at the kernel's own length.
    fn affinity<'a>(&self, buffer: &'a mut MaskBuffer) -> Option<&'a mut [u8]>;
    fn set_affinity(&self, mask: &[u8]) -> Result<(), Errno>;
    fn current_cpu(&self) -> usize;

    fn monotonic(&self) -> Duration;
    fn since_epoch(&self) -> Duration;
    /// The clock by which `/proc` gives a process's start.
    fn since_boot(&self) -> Duration;
    /// Of all its threads.
    fn cpu_time(&self, pid: u32) -> Option<Duration>;
    fn sleep(&self, duration: Duration) -> Woken;
    /// Sleeps, even while a signal to stop is pending.
    fn nap(&self, duration: Duration);
    /// A figure that grows with each child that the process reaps.
    fn work_of_children(&self) -> u64;
    /// Whether the kernel reaps the process's children for it, and leaves them out of that figure.
    fn reaps_unseen(&self) -> bool;
    /// Whether the program has a signal handler that may run inside `system`.
    fn may_be_interrupted_in_system(&self) -> bool;

    fn errno(&self) -> Errno;
    fn set_errno(&self, error: Errno);

    fn is_terminal(&self, descriptor: i32) -> bool;
    fn stderr(&self) -> Option<FileId>;
    /// The path that the library was loaded by.
    fn library_path(&self) -> &CStr;
    fn read_link<'a>(&self, path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]>;
    fn working_directory<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]>;

    /// Memory that forked children share. It is never unmapped.
    fn shared<T: Zeroable + Sync>(&self) -> Option<&'static T>;
    /// Lends `work` an array that is too large for the stack.
    fn with_array<V: Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T>;

    /// The environment as it is now. Only for a caller that is reading it too: another thread may call `setenv`.
    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T;
    /// jemalloc's `malloc_conf` variable.
    fn with_malloc_conf<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T>;
    /// The 36 of glibc 2.36; `None` for another libc.
    fn glibc_release(&self) -> Option<u32>;
    fn cap_malloc_arenas(&self, arenas: usize);
}

/// The ways out for a log line. None blocks or raises a signal: a line that can't be taken at once is dropped.
///
/// Those that take a `file` write only to that, overwrite nothing, and say whether they could reach it.
pub trait Output {
    fn append(&self, path: &CStr, line: &[u8]) -> Result<(), Errno>;
    fn write_to_descriptor(&self, number: i32, file: FileId, line: &[u8]) -> bool;
    fn write_to_path(&self, path: &CStr, file: FileId, line: &[u8]) -> bool;
    /// By a copy of another process's descriptor, which takes the right to trace that process.
    fn write_to_copy(&self, pid: u32, number: i32, file: FileId, line: &[u8]) -> bool;
    /// systemd's.
    fn write_to_journal(&self, line: &[u8]) -> bool;

    /// Notes `topic` on a file in `/proc/PID`, for as long as that process lives. False if it was there already.
    fn claim(&self, path: &CStr, topic: u64) -> bool;
    /// Notes on the open file that descriptor 2 is that it has been redirected inside a job. The note stays with it
    /// through `exec`, into a new session or namespace.
    fn mark_stderr(&self);
    fn is_stderr_marked(&self) -> bool;
    /// Maps one page that can't be touched.
    fn map_marker(&self, path: &CStr, offset: u64);
}

/// What only a system call can tell, about the calling thread.
pub trait Probes {
    /// Maps and unmaps this much address space.
    fn try_map(&self, bytes: usize) -> Result<(), Errno>;

    /// Whether the thread is under `SCHED_DEADLINE`, without `SCHED_RESET_ON_FORK`.
    fn children_inherit_deadline(&self) -> bool;

    fn has_zombie_child(&self) -> bool;

    /// Whether libc makes threads with `clone3`, as glibc does from 2.34.
    fn libc_uses_clone3(&self) -> bool;

    fn has_file_capabilities(&self, path: &CStr) -> bool;

    /// Whether a filter answers `call` with an error. Only for a call that the program has just made and survived.
    fn is_filtered(&self, call: Probed) -> bool;

    /// `None` if there can be no child.
    fn try_in_child(&self, call: Probed) -> Option<ProbeResult>;

    /// Whether a filter stops `call`, by an error or by killing.
    fn is_filtered_in_child(&self, call: Probed) -> Option<bool> {
        self.try_in_child(call).map(|result| result != ProbeResult::Allowed)
    }
}

/// A call that container runtimes' seccomp profiles are known to deny.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    Clone3,
    ProcessVmReadv,
    ProcessVmWritev,
    Mbind,
    SetMempolicy,
    SchedSetaffinity,
    SchedSetscheduler,
}

impl Probed {
    /// Those that programs make.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Clone3, "clone3"),
        (Self::ProcessVmReadv, "process_vm_readv"),
        (Self::ProcessVmWritev, "process_vm_writev"),
        (Self::Mbind, "mbind"),
        (Self::SetMempolicy, "set_mempolicy"),
        (Self::SchedSetaffinity, "sched_setaffinity"),
        (Self::SchedSetscheduler, "sched_setscheduler"),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    Allowed,
    Refused,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Woken {
    InTime,
    /// TERM, INT, HUP or QUIT has come, and the process has survived it.
    ToStop,
}

/// What each thread has to itself. It is atomic for the sake of signal handlers.
#[derive(Zeroable)]
pub struct PerThread {
    pub last_answer: AtomicU64,
    pub last_pin: AtomicU64,
    /// The pid, while the thread is inside `fork`.
    pub forking_from: AtomicU32,
    /// The thread is inside `vfork`, so whoever runs on its stack is the child.
    pub is_in_vfork: AtomicBool,
    /// That child has put in a seccomp filter.
    pub is_child_sandboxed: AtomicBool,
}

/// Where a hook will return to.
pub trait Site: Copy {
    type Code: Code;

    fn address(self) -> usize;

    /// An old libc can tell only through `/proc`.
    fn code(self, may_open_files: bool) -> Option<Self::Code>;
}

/// The program or library that made a call.
pub trait Code {
    type Gil: Gil;

    /// Empty for the program itself, where the loader has no name for it.
    fn name(&self) -> &Text<64>;

    fn defines(&self, function: &str) -> bool;

    /// CPython's lock, if this thread holds it. Its functions are looked for in this code, or in all that is loaded.
    fn held_gil(&self, look_everywhere: bool) -> Option<Self::Gil>;

    /// If this code is CPython, and is running Python on this thread: the module that is so many calls up.
    fn python_module(&self, depth: usize) -> Option<Text<32>>;
}

pub trait Gil: Copy {
    /// Whether the interpreter has also taken the locks of `os.fork`; `None` if this version can't say.
    fn is_prepared_to_fork(self) -> Option<bool>;

    fn released<T>(self, work: impl FnOnce() -> T) -> T;
}

/// What a thread attribute asks for.
#[derive(Clone, Copy, Default)]
pub struct Demands {
    /// 0 where libc maps no stack.
    pub stack: usize,
    pub realtime_priority: Option<i32>,
}

/// A descriptor that a hook is about to return, or to rewind.
pub trait Opened {
    /// Its file, if it is open just for reading.
    fn id_if_read_only(&self) -> Option<FileId>;

    fn number(&self) -> i32;

    /// Has it read `content`, from a file in memory of that `name`. It keeps its number and its flags.
    fn replace(&mut self, name: &CStr, content: &[u8]) -> Result<(), Errno>;

    /// Frees its number until `replace` or `reopen`. Another thread could take that, so this is for a process with one.
    fn vacate(&mut self);

    fn reopen(&mut self, path: &CStr);
}

/// The arguments and the environment of a program that is about to be started.
pub trait Lists {
    fn argument(&self, index: usize) -> Option<&[u8]>;

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T;

    /// From now on `arguments` follow the program's name, and `variables` replace any of the same names. A name
    /// with no `=` removes its variable. Each string in them ends with a NUL.
    fn amend(&mut self, arguments: &[u8], variables: &[u8]);

    /// Goes back to the program's own lists, and says whether that changed anything.
    fn revert(&mut self) -> bool;
}
