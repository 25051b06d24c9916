//! Memory without the heap, and the program's pointers without a crash.

use crate::raw::{address, errno_of, syscall};
use core::ffi::{c_char, c_void};
use core::ptr::null_mut;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use tamer_core::errno::Errno;

/// The smallest page size.
pub(crate) const PAGE: usize = 4096;

/// The bytes at `pointer`, or `None` where the kernel would answer `EFAULT`.
///
/// # Safety
/// If they are readable now, they must stay so and unchanged for `'a`.
pub unsafe fn readable<'a>(pointer: *const u8, len: usize) -> Option<&'a [u8]> {
    let last = address(pointer).checked_add(len.saturating_sub(1))?;
    (address(pointer) / PAGE..=last / PAGE).all(|page| can_read(address(pointer).max(page * PAGE))).then_some(())?;
    // SAFETY: every page of the range is mapped readable, and the caller answers for the rest.
    Some(unsafe { core::slice::from_raw_parts(pointer, len) })
}

/// A copy of the value at `pointer`, unless the kernel would answer `EFAULT`.
///
/// # Safety
/// If it is readable now, it must stay so during the call.
pub unsafe fn read<T: bytemuck::Pod>(pointer: *const T) -> Option<T> {
    // SAFETY: as the caller says.
    bytemuck::try_pod_read_unaligned(unsafe { readable(pointer.cast(), size_of::<T>()) }?).ok()
}

/// A wait for no time, on a value that is hardly ever there. It reads the program's own word and no other, so Valgrind
/// finds nothing wrong with it.
fn can_read(at: usize) -> bool {
    let (wait, no_time) = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let arguments = [at & !3, wait as usize, 0x7a3e_7a3e, address(&raw const no_time)];
    // SAFETY: the call only reads.
    at >= PAGE && matches!(unsafe { syscall(libc::SYS_futex, arguments) }, Err(Errno::EAGAIN | Errno(libc::ETIMEDOUT)))
}

/// Whether the kernel can read a path at `pointer`. A short one may end within the word that `readable` would try.
pub fn is_path(pointer: *const c_char) -> bool {
    // SAFETY: the call only reads. It finds that -1 is no folder, unless the path is absolute, and then looks it up.
    !pointer.is_null() && unsafe { syscall(libc::SYS_faccessat, [usize::MAX, address(pointer)]) } != Err(Errno::EFAULT)
}

pub(crate) const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(crate) struct Mapping {
    pub start: *mut c_void,
    pub len: usize,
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

/// A new mapping, which is aligned and zeroed.
pub(crate) fn room_for<T>(flags: MapFlags) -> Option<*mut T> {
    const { assert!(align_of::<T>() <= PAGE) };
    // SAFETY: with no address given, the mapping replaces nothing.
    Some(unsafe { mmap_anonymous(null_mut(), size_of::<T>(), WRITABLE, flags) }.ok()?.cast())
}

/// As `Box::into_raw(Box::new(value))`, in a mapping.
pub fn put_aside<T>(value: T) -> Option<*mut T> {
    // SAFETY: the mapping is ours alone.
    room_for::<T>(MapFlags::PRIVATE).inspect(|place| unsafe { place.write(value) })
}

/// # Safety
/// `place` must be from `put_aside`, and not be used again.
pub unsafe fn discard<T>(place: *mut T) {
    drop(Mapping { start: place.cast(), len: size_of::<T>() });
}
