//! The real file system. No descriptor outlives the call that opened it.

use crate::memory::{Mapping, PAGE, WRITABLE};
use crate::raw::{address, errno_of, syscall};
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::mem::{ManuallyDrop, MaybeUninit};
use rustix::fd::{FromRawFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, fcntl_getfl, fstat, openat, statat};
use tamer_core::errno::Errno;
use tamer_core::kernel::Kernel;
use tamer_core::proc::lines::{ReadAt, Source};
use tamer_core::proc::{FileId, Files, Process, Stat};
use tamer_core::start;

/// The running kernel.
pub struct Linux;

pub fn this_process() -> Process<'static, Linux> {
    Process::this(&Linux)
}

pub struct File {
    descriptor: ManuallyDrop<OwnedFd>,
    /// It is the program's descriptor, and stays open.
    is_borrowed: bool,
}

impl Drop for File {
    fn drop(&mut self) {
        if !self.is_borrowed {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.descriptor) };
        }
    }
}

impl ReadAt for File {
    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let len = rustix::io::retry_on_intr(|| rustix::io::pread(&*self.descriptor, &mut *buffer, offset)).unwrap_or(0);
        buffer.get(..len).unwrap_or_default()
    }
}

impl Source for File {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        rustix::io::retry_on_intr(|| rustix::io::read(&*self.descriptor, &mut *buffer)).unwrap_or(0)
    }
}

impl Files for Linux {
    type File = File;

    fn open(&self, path: &CStr) -> Result<File, Errno> {
        // Without NONBLOCK, a FIFO in a file's place would hang the host program.
        openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())
            .map(|file| File { descriptor: ManuallyDrop::new(file), is_borrowed: false })
            .map_err(errno_of)
    }

    /// A process that holds a lock has the file open, and that descriptor serves. A `vfork` child holds none.
    fn open_keeping_locks(&self, path: &CStr, id: FileId) -> Result<File, Errno> {
        let borrow = |number: u32| {
            // SAFETY: it is never closed, and only handed to the kernel, which answers EBADF if the program closes it.
            let descriptor = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(number as i32) });
            let is_it = fstat(&*descriptor).is_ok_and(|stat| (stat.st_dev, stat.st_ino) == id)
                && fcntl_getfl(&*descriptor).is_ok_and(|flags| !flags.contains(OFlags::PATH));
            is_it.then_some(File { descriptor, is_borrowed: true })
        };
        let mut borrowed = None;
        if !self.is_in_vfork() {
            self.for_each_number(c"/proc/self/fd", &mut |number| borrowed = borrowed.take().or_else(|| borrow(number)));
        }
        borrowed.map_or_else(|| self.open(path), Ok)
    }

    #[allow(clippy::useless_conversion, reason = "st_nlink is narrower on AArch64")]
    fn stat(&self, path: &CStr) -> Option<Stat> {
        let stat = statat(CWD, path, AtFlags::empty()).ok()?;
        Some(Stat {
            id: (stat.st_dev, stat.st_ino),
            owner: stat.st_uid,
            mode: stat.st_mode,
            links: stat.st_nlink.into(),
            size: stat.st_size as u64,
            changed: (stat.st_ctime as u64).wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec),
        })
    }

    fn with_array<V: Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        const { assert!(align_of::<V>() <= PAGE) };
        let mapping = Mapping::new(len.checked_mul(size_of::<V>())?, WRITABLE).ok()?;
        // SAFETY: the mapping is aligned, zeroed, long enough and ours alone, and it outlives the call.
        Some(work(unsafe { core::slice::from_raw_parts_mut(mapping.start.cast(), len) }))
    }

    #[inline(never)]
    fn for_each_name(&self, folder: &CStr, visit: &mut dyn FnMut(&[u8])) {
        let (Ok(folder), mut buffer) = (self.open(folder), [MaybeUninit::uninit(); 384]) else { return };
        let mut entries = RawDir::new(&*folder.descriptor, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            visit(entry.file_name().to_bytes());
        }
    }
}

impl start::System for Linux {
    /// By the real ids, with none of the capabilities that `exec` is about to take away.
    fn can_read(&self, path: &CStr) -> bool {
        // SAFETY: the call only reads the string.
        let result =
            unsafe { syscall(libc::SYS_faccessat, [libc::AT_FDCWD as usize, address(path), libc::R_OK as usize]) };
        !matches!(result, Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES))
    }

    fn has_file_capabilities(&self, path: &CStr) -> bool {
        rustix::fs::getxattr(path, c"security.capability", &mut [0u8; 32][..]).is_ok()
    }
}
