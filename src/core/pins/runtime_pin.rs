//! The pin that an OpenMP runtime, or OpenBLAS, gives the thread that starts it.
//!
//! It is meant for the runtime's own team. All else that the thread starts gets the mask from before it, and never more.

use crate::cpus::{Cpus, SharedCpus};
use crate::kernel::Kernel;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// From 16 until a fix in 18, LLVM's runtime binds each forked child, unasked. These functions came in 16 and 19.
pub fn pins_forked_children(defines: impl Fn(&str) -> bool) -> bool {
    defines("__kmpc_omp_taskwait_deps_51") && !defines("__kmpc_dispatch_deinit")
}

/// Only the pinned thread reads and writes the masks, so relaxed ordering is enough.
#[derive(Zeroable)]
pub struct RuntimePin {
    /// That thread is now on fewer CPUs than it had.
    is_in_force: AtomicBool,
    /// The process was forked from such a thread.
    pub(super) is_freed: AtomicBool,
    pub(super) has_blas_pinned: AtomicBool,
    pub(super) has_judged_binding: AtomicBool,
    /// Its id and its `pthread_t`, and a fingerprint of the mask that they last gave it.
    tid: AtomicU32,
    thread: AtomicU64,
    print: AtomicU64,
}

impl RuntimePin {
    #[inline]
    pub fn is_in_force(&self) -> bool {
        self.is_in_force.load(Relaxed)
    }

    pub fn has_bound_the_job(&self) -> bool {
        self.is_in_force() || self.is_freed.load(Relaxed)
    }

    /// `key` is a thread id or a `pthread_t`.
    pub fn is_for(&self, key: u64) -> bool {
        key == self.thread.load(Relaxed) || key == u64::from(self.tid.load(Relaxed))
    }

    /// A runtime is about to pin the calling thread. False for a thread of its team, which pins itself too.
    #[inline(never)]
    pub fn begin(&self, kernel: &impl Kernel, earlier: &SharedCpus) -> bool {
        let (thread, tid, mut buffer) = (kernel.pthread_self(), kernel.tid(), [0; _]);
        let is_known = self.thread.load(Relaxed) == thread;
        let is_first = is_known || self.thread.load(Relaxed) == 0 || tid == kernel.pid();
        let Some(mask) = is_first.then(|| kernel.affinity(&mut buffer)).flatten() else { return false };
        if !is_known || mask.fingerprint() != self.print.load(Relaxed) {
            self.forget();
            earlier.store(mask);
        }
        self.thread.store(thread, Relaxed);
        self.tid.store(tid, Relaxed);
        true
    }

    #[inline(never)]
    pub fn end(&self, kernel: &impl Kernel, earlier: &SharedCpus) {
        if let Some(mask) = kernel.affinity(&mut [0; _]) {
            self.print.store(mask.fingerprint(), Relaxed);
            self.is_in_force.store(mask.count() < earlier.count(), Relaxed);
        }
    }

    /// The program has pinned the thread itself, and that passes on.
    pub fn forget(&self) {
        self.is_in_force.store(false, Relaxed);
        self.print.store(0, Relaxed);
    }

    /// Turns that thread's `mask` into the earlier one, unless someone else has changed it since.
    pub fn undo(&self, mask: &mut [u8], earlier: &SharedCpus) -> bool {
        let is_the_pin = self.is_in_force() && mask.fingerprint() == self.print.load(Relaxed);
        if is_the_pin {
            let bytes = (0..).flat_map(|index| earlier.word(index).to_le_bytes());
            mask.iter_mut().zip(bytes).for_each(|(byte, earlier)| *byte = earlier);
        }
        is_the_pin
    }

    /// The same for the calling thread's, if it is that thread.
    pub fn undo_own(&self, kernel: &impl Kernel, mask: &mut [u8], earlier: &SharedCpus) -> bool {
        self.is_in_force() && self.is_for(kernel.pthread_self()) && self.undo(mask, earlier)
    }

    /// For the forked child of a process in which it is in force.
    #[inline(never)]
    pub fn free_child(&self, kernel: &impl Kernel, earlier: &SharedCpus) {
        let widen = |mask: &mut [u8]| self.undo_own(kernel, mask, earlier) && kernel.set_affinity(mask).is_ok();
        self.is_freed.fetch_or(kernel.affinity(&mut [0; _]).is_some_and(widen), Relaxed);
        self.forget();
    }
}
