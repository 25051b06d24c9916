//! Memory without the heap, and the program's pointers without a crash.

use crate::raw::{address, errno_of, syscall};
use core::ffi::c_void;
use core::ptr::null_mut;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use tamer_core::errno::Errno;
use tamer_core::log::Line;
use tamer_core::log::repeats::Repeats;
use tamer_core::policy::cpu_files::Position;

/// The smallest page size.
const PAGE: usize = 4096;

/// The bytes at `pointer`, or `None` where the kernel would answer `EFAULT`.
///
/// # Safety
/// If they are readable now, they must stay so and unchanged for `'a`.
pub unsafe fn readable<'a>(pointer: *const u8, len: usize) -> Option<&'a [u8]> {
    let last = address(pointer).checked_add(len.saturating_sub(1))?;
    (address(pointer) / PAGE..=last / PAGE).all(can_read).then_some(())?;
    // SAFETY: every page of the range is mapped readable, and the caller answers for the rest.
    Some(unsafe { core::slice::from_raw_parts(pointer, len) })
}

/// `rt_sigprocmask` copies its signal set in before it finds that -1 is no operation.
fn can_read(page: usize) -> bool {
    // SAFETY: the call only reads.
    page != 0 && unsafe { syscall(libc::SYS_rt_sigprocmask, [usize::MAX, page * PAGE, 0, 8]) } == Err(Errno::EINVAL)
}

pub struct Mapping {
    start: *mut c_void,
    len: usize,
}

impl Mapping {
    pub(crate) fn new(len: usize, protection: ProtFlags) -> Result<Self, Errno> {
        // SAFETY: with no address given, the mapping replaces nothing.
        let start = unsafe { mmap_anonymous(null_mut(), len, protection, MapFlags::PRIVATE) }.map_err(errno_of)?;
        Ok(Self { start, len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

/// An empty table that forked children share. It is never unmapped.
pub fn shared_repeats() -> Option<&'static Repeats> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping replaces nothing and is zeroed, and the table is all atomics, for which zeros are valid.
    unsafe {
        mmap_anonymous(null_mut(), size_of::<Repeats>(), protection, MapFlags::SHARED).ok()?.cast::<Repeats>().as_ref()
    }
}

/// Lends `work` an array that is too large for the stack.
///
/// # Safety
/// All zeros must be a valid `V`.
pub(crate) unsafe fn with_zeroed<V, T>(count: usize, work: impl FnOnce(&mut [V]) -> Option<T>) -> Option<T> {
    let mapping = Mapping::new(count.checked_mul(size_of::<V>())?, ProtFlags::READ | ProtFlags::WRITE).ok()?;
    // SAFETY: the mapping is aligned, zeroed, long enough and ours alone, and it outlives the call.
    work(unsafe { core::slice::from_raw_parts_mut(mapping.start.cast(), count) })
}

pub fn with_positions<T>(count: usize, work: impl FnOnce(&mut [Position]) -> Option<T>) -> Option<T> {
    // SAFETY: a position is two integers.
    unsafe { with_zeroed(count, work) }
}

pub fn with_line<T>(work: impl FnOnce(&mut Line) -> T) -> Option<T> {
    // SAFETY: a line is bytes, a length and a flag, and zeros make it empty.
    unsafe { with_zeroed(1, |lines| lines.first_mut().map(work)) }
}
