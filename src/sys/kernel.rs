//! The real kernel, as `core` sees it.

use crate::files::Linux;
use crate::site::ReturnAddress;
use crate::{clock, environment, loader, memory, next, output, process, sched, signals, thread_local};
use bytemuck::Zeroable;
use core::ffi::{CStr, c_char, c_int};
use core::time::Duration;
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::kernel::{Kernel, PerThread, Woken};
use tamer_core::proc::FileId;
use tamer_core::proc::environment::Environment;
use tamer_core::text::number;

impl Kernel for Linux {
    type Site = ReturnAddress;

    fn parent_pid(&self) -> u32 {
        rustix::process::Pid::as_raw(rustix::process::getppid()) as u32
    }

    fn pid(&self) -> u32 {
        sched::pid()
    }

    fn tid(&self) -> u32 {
        sched::tid()
    }

    fn pthread_self(&self) -> u64 {
        sched::pthread_self()
    }

    fn is_own_thread(&self, tid: i32) -> bool {
        sched::is_own_thread(tid)
    }

    #[inline]
    fn with_thread<T>(&self, work: impl FnOnce(&PerThread) -> T) -> T {
        thread_local::with_words(|words| work(&words.per_thread))
    }

    fn affinity<'a>(&self, buffer: &'a mut MaskBuffer) -> Option<&'a mut [u8]> {
        sched::affinity(0, buffer)
    }

    fn set_affinity(&self, mask: &[u8]) -> Result<(), Errno> {
        sched::set_affinity(0, mask)
    }

    fn current_cpu(&self) -> usize {
        sched::current_cpu().unwrap_or(0) as usize
    }

    fn monotonic(&self) -> Duration {
        clock::monotonic()
    }

    fn since_epoch(&self) -> Duration {
        clock::since_epoch()
    }

    fn since_boot(&self) -> Duration {
        clock::read(libc::CLOCK_BOOTTIME).unwrap_or_default()
    }

    /// This is how `clock_getcpuclockid` names a process's clock. Anyone may read it.
    fn cpu_time(&self, pid: u32) -> Option<Duration> {
        clock::read((!pid << 3 | 2) as libc::clockid_t)
    }

    fn nap(&self, duration: Duration) {
        clock::nap(duration);
    }

    fn sleep(&self, duration: Duration) -> Woken {
        clock::sleep(duration)
    }

    fn work_of_children(&self) -> u64 {
        process::faults_of_children()
    }

    fn reaps_unseen(&self) -> bool {
        signals::reaps_unseen()
    }

    fn may_be_interrupted_in_system(&self) -> bool {
        signals::may_interrupt_system()
    }

    #[inline]
    fn errno(&self) -> Errno {
        process::errno()
    }

    #[inline]
    fn set_errno(&self, error: Errno) {
        process::set_errno(error);
    }

    fn is_terminal(&self, descriptor: i32) -> bool {
        output::is_terminal(descriptor)
    }

    fn stderr(&self) -> Option<FileId> {
        output::stderr()
    }

    fn library_path(&self) -> &CStr {
        loader::own_path()
    }

    fn read_link<'a>(&self, path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let len = rustix::fs::readlinkat_raw(rustix::fs::CWD, path, &mut *buffer).ok()?;
        buffer.get(..len)
    }

    fn working_directory<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        process::working_directory(buffer)
    }

    fn shared<T: Zeroable + Sync>(&self) -> Option<&'static T> {
        memory::shared()
    }

    fn with_array<V: Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        memory::with_zeroed(len, work)
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        environment::with_own(look)
    }

    fn with_malloc_conf<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let variable = "malloc_conf je_malloc_conf _rjem_malloc_conf".split(' ').find_map(loader::global_symbol)?;
        // SAFETY: jemalloc defines it as null or a string, which it reads itself.
        let options = unsafe { core::ptr::with_exposed_provenance::<*const c_char>(variable.get()).read().as_ref() }?;
        // SAFETY: as above.
        Some(look(unsafe { CStr::from_ptr(options) }.to_bytes()))
    }

    fn glibc_release(&self) -> Option<u32> {
        let real = next!("gnu_get_libc_version", fn() -> *const c_char)?;
        // SAFETY: it takes no arguments, and gives a constant string.
        let version = unsafe { CStr::from_ptr(real()) };
        number(version.to_bytes().split(|&byte| byte == b'.').nth(1)?)
    }

    /// It takes malloc's lock. That is safe from `pthread_create`, which allocates too.
    fn cap_malloc_arenas(&self, arenas: usize) {
        const M_ARENA_MAX: c_int = -8;
        if let Some(mallopt) = next!("mallopt", fn(c_int, c_int) -> c_int) {
            // SAFETY: it takes two integers.
            unsafe { mallopt(M_ARENA_MAX, arenas as c_int) };
        }
    }
}
