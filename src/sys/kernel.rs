//! The real kernel, as `core` sees it.

use crate::environment::{Variables, current};
use crate::files::Linux;
use crate::raw::{self, address, syscall, timespec};
use crate::site::ReturnAddress;
use crate::{loader, memory, process, sched, signals, stamps, thread_local};
use bytemuck::Zeroable;
use core::ffi::{CStr, c_char, c_int};
use core::time::Duration;
use rustix::fs::{AtFlags, CWD, readlinkat_raw, statat, utimensat};
use rustix::mm::MapFlags;
use rustix::process::{Pid, getpid, getppid};
use rustix::thread::{ClockId, clock_nanosleep_relative, gettid};
use tamer_core::budget::arenas::{M_ARENA_MAX, Malloc};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::kernel::{Clock, Kernel, PerThread, Woken};
use tamer_core::proc::environment::Environment;
use tamer_core::text::{mix, number};

impl Kernel for Linux {
    type Site = ReturnAddress;

    fn parent_pid(&self) -> u32 {
        Pid::as_raw(getppid()) as u32
    }

    fn pid(&self) -> u32 {
        getpid().as_raw_pid() as u32
    }

    fn tid(&self) -> u32 {
        gettid().as_raw_pid() as u32
    }

    fn pthread_self(&self) -> u64 {
        // SAFETY: it only reads the thread pointer.
        unsafe { libc::pthread_self() }
    }

    fn with_thread<T>(&self, work: impl FnOnce(&PerThread) -> T) -> T {
        thread_local::with_words(|words| work(&words.per_thread))
    }

    fn affinity<'a>(&self, buffer: &'a mut MaskBuffer) -> Option<&'a mut [u8]> {
        sched::affinity(0, buffer)
    }

    fn set_affinity(&self, mask: &[u8]) -> Result<(), Errno> {
        sched::set_affinity(0, mask)
    }

    fn time(&self, clock: Clock) -> Duration {
        read_clock(clock as libc::clockid_t).unwrap_or_default()
    }

    /// This is how `clock_getcpuclockid` names a process's clock. Anyone may read it.
    fn cpu_time(&self, pid: u32) -> Option<Duration> {
        read_clock((!pid << 3 | 2) as libc::clockid_t)
    }

    fn nap(&self, duration: Duration) {
        let _ = clock_nanosleep_relative(ClockId::Monotonic, &timespec(duration));
    }

    fn sleep(&self, duration: Duration) -> Woken {
        signals::sleep(duration)
    }

    fn errno(&self) -> Errno {
        process::errno()
    }

    fn set_errno(&self, error: Errno) {
        process::set_errno(error);
    }

    fn is_terminal(&self, descriptor: i32) -> bool {
        rustix::termios::isatty(raw::descriptor(descriptor))
    }

    fn library_path(&self) -> &CStr {
        loader::own_path()
    }

    fn read_link<'a>(&self, path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let len = readlinkat_raw(CWD, path, &mut *buffer).ok()?;
        buffer.get(..len)
    }

    fn map<T: Zeroable + Sync>(&self, is_shared: bool) -> Option<&'static T> {
        // SAFETY: it is zeroed, and never unmapped.
        unsafe { memory::room_for::<T>(if is_shared { MapFlags::SHARED } else { MapFlags::PRIVATE })?.as_ref() }
    }

    /// The kernel writes one time stamp after the other, and a reader may come between. So the first vouches for the second.
    fn post(&self, path: &CStr, question: u64, answer: u64) {
        let _ = utimensat(CWD, path, &stamps::holding([mix(question, answer), answer]), AtFlags::empty());
    }

    fn posted(&self, path: &CStr, question: u64) -> Option<u64> {
        let [check, answer] = stamps::numbers_in(&statat(CWD, path, AtFlags::empty()).ok()?)?;
        (check == mix(question, answer)).then_some(answer)
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        // A hook called from `.preinit_array` runs before glibc has set it.
        let list = if current().is_null() { loader::first_environment() } else { current() };
        // SAFETY: libc keeps the one list valid, and the other is the kernel's. Whoever calls `setenv` answers for other threads.
        look(&unsafe { Variables::new(list) })
    }

    fn with_malloc_conf<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let variable = "malloc_conf je_malloc_conf _rjem_malloc_conf".split(' ').find_map(loader::global_symbol)?;
        // SAFETY: jemalloc defines it as null or a string, which it reads itself.
        let options = unsafe { core::ptr::with_exposed_provenance::<*const c_char>(variable.get()).read().as_ref() }?;
        // SAFETY: as above.
        Some(look(unsafe { CStr::from_ptr(options) }.to_bytes()))
    }
}

fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: the kernel writes one timespec.
    unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, address(&raw mut time)]) }.ok()?;
    time.try_into().ok()
}

impl Malloc for Linux {
    fn glibc_release(&self) -> Option<u32> {
        // SAFETY: it takes no arguments, and gives a constant string.
        let version = unsafe { CStr::from_ptr(next!("gnu_get_libc_version", fn() -> *const c_char)?()) };
        number(version.to_bytes().split(|&byte| byte == b'.').nth(1)?)
    }

    /// It takes malloc's lock. That is safe from `pthread_create`, which allocates too.
    fn cap_malloc_arenas(&self, arenas: usize) {
        // SAFETY: it takes two integers.
        unsafe { try_next!("mallopt", M_ARENA_MAX, arenas as c_int) };
    }
}
