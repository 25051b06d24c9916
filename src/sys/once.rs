//! A static that is filled in once, in place, and never waited for.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU8, Ordering};

const EMPTY: u8 = 0;
const FILLING: u8 = 1;
const READY: u8 = 2;

/// `once_cell::race` holds only a word or a box, and its `sync` cells hang a child that is forked during set-up.
#[repr(C)]
pub struct FillOnce<T> {
    state: AtomicU8,
    value: UnsafeCell<T>,
}

// SAFETY: one thread writes the value, and others read it only after that.
unsafe impl<T: Send + Sync> Sync for FillOnce<T> {}

impl<T> FillOnce<T> {
    pub const fn new(blank: T) -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(blank) }
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: this acquire pairs with the release in `fill`, after which nothing writes the value.
        (self.state.load(Ordering::Acquire) == READY).then(|| unsafe { &*self.value.get() })
    }

    /// Does nothing if anyone else has begun.
    pub fn fill(&self, fill: impl FnOnce(&mut T)) {
        if self.state.compare_exchange(EMPTY, FILLING, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            // SAFETY: only one caller ever gets here, and nobody reads the value yet.
            fill(unsafe { &mut *self.value.get() });
            self.state.store(READY, Ordering::Release);
        }
    }
}
