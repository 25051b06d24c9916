//! What several features need of the kernel, libc and the loader. `tamer_sys` is the real one, and tests have a fake.

use crate::cpus::MaskBuffer;
use crate::errno::Errno;
use crate::proc::Files;
use crate::proc::environment::Environment;
use crate::text::Text;
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::time::Duration;

/// Nothing here changes `errno` but `set_errno`, and nothing is a cancellation point.
pub trait Kernel: Files {
    type Site: Site;

    fn pid(&self) -> u32;
    /// 0 if it is in another pid namespace.
    fn parent_pid(&self) -> u32;
    fn tid(&self) -> u32;
    fn pthread_self(&self) -> u64;
    fn with_thread<T>(&self, work: impl FnOnce(&PerThread) -> T) -> T;

    /// Whether this is the child of a `vfork`, which shares its parent's memory.
    fn is_in_vfork(&self) -> bool {
        self.with_thread(|thread| thread.is_in_vfork.load(Relaxed))
    }

    /// This thread's mask, at the kernel's own length.
    fn affinity<'a>(&self, buffer: &'a mut MaskBuffer) -> Option<&'a mut [u8]>;
    fn set_affinity(&self, mask: &[u8]) -> Result<(), Errno>;
    fn time(&self, clock: Clock) -> Duration;

    fn milliseconds(&self) -> u64 {
        self.time(Clock::Steady).as_millis() as u64
    }

    /// Of all its threads. 0 is this process.
    fn cpu_time(&self, pid: u32) -> Option<Duration>;
    fn sleep(&self, duration: Duration) -> Woken;
    /// Sleeps, even while a signal to stop is pending.
    fn nap(&self, duration: Duration);
    /// Naps a millisecond at a time until `is_done`, but gives up after `most` of them.
    fn nap_until(&self, most: u64, mut is_done: impl FnMut() -> bool) {
        (0..most).take_while(|_| !is_done()).for_each(|_| self.nap(Duration::from_millis(1)));
    }

    fn errno(&self) -> Errno;
    fn set_errno(&self, error: Errno);

    fn is_terminal(&self, descriptor: i32) -> bool;
    /// The path that the library was loaded by.
    fn library_path(&self) -> &CStr;
    fn read_link<'a>(&self, path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]>;
    /// Memory that is never unmapped. A forked child shares it, or else gets a copy.
    fn map<T: Zeroable + Sync>(&self, is_shared: bool) -> Option<&'static T>;

    /// Leaves an answer on a file in a process's `/proc` folder, for others with that question. The kernel may forget it.
    fn post(&self, path: &CStr, question: u64, answer: u64);
    fn posted(&self, path: &CStr, question: u64) -> Option<u64>;

    /// The environment as it is now. Only for a caller that is reading it too: another thread may call `setenv`.
    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T;
    /// jemalloc's `malloc_conf` variable.
    fn with_malloc_conf<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T>;
}

#[derive(Clone, Copy)]
pub enum Clock {
    Steady = libc::CLOCK_MONOTONIC as isize,
    /// The one by which `/proc` gives a process's start.
    SinceBoot = libc::CLOCK_BOOTTIME as isize,
    SinceEpoch = libc::CLOCK_REALTIME as isize,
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
