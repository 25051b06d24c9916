//! The variables and functions by which a pool's size is read and set.

use core::ffi::c_int;
use core::mem::transmute;
use core::ptr::with_exposed_provenance;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;
use tamer_core::kernel::pools::{Blas, OpenMp};

/// Its own setter can't be called from within it: that takes its locks, and first makes the whole pool.
pub struct OpenBlas<'a> {
    size: &'a AtomicI32,
    capacity: &'a AtomicI32,
    has_threads: &'a AtomicI32,
}

impl OpenBlas<'_> {
    /// # Safety
    /// These must be the addresses of `blas_cpu_number`, `blas_num_threads` and `blas_server_avail`, in a library that
    /// stays loaded while this is used.
    #[inline]
    pub unsafe fn new(addresses: [usize; 3]) -> Self {
        // SAFETY: each is an aligned `int`, which OpenBLAS itself reads and writes whole, from any thread.
        let [size, capacity, has_threads] = addresses.map(|address| unsafe { &*with_exposed_provenance(address) });
        Self { size, capacity, has_threads }
    }
}

impl Blas for OpenBlas<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.size.load(Relaxed) as usize
    }

    fn resize(&self, old: usize, new: usize) -> bool {
        self.size.compare_exchange(old as i32, new as i32, Relaxed, Relaxed).is_ok()
    }

    #[inline]
    fn capacity(&self) -> usize {
        self.capacity.load(Relaxed) as usize
    }

    #[inline]
    fn has_threads(&self) -> bool {
        self.has_threads.load(Relaxed) != 0
    }
}

type Get = extern "C" fn() -> c_int;
type Set = extern "C" fn(c_int);

pub struct OpenMpRuntime {
    get: Get,
    set: Set,
    in_parallel: Get,
}

impl OpenMpRuntime {
    /// # Safety
    /// These must be the addresses of `omp_get_max_threads`, `omp_set_num_threads` and `omp_in_parallel`, in a library
    /// that stays loaded while this is used, and that the thread is about to call.
    #[inline]
    pub unsafe fn new([get, set, in_parallel]: [usize; 3]) -> Self {
        // SAFETY: OpenMP gives the functions these signatures.
        unsafe {
            Self {
                get: transmute::<usize, Get>(get),
                set: transmute::<usize, Set>(set),
                in_parallel: transmute::<usize, Get>(in_parallel),
            }
        }
    }
}

impl OpenMp for OpenMpRuntime {
    #[inline]
    fn size(&self) -> usize {
        (self.get)() as usize
    }

    fn resize(&self, new: usize) {
        (self.set)(new as c_int);
    }

    fn is_in_team(&self) -> bool {
        (self.in_parallel)() != 0
    }
}
