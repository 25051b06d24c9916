//! The real file system. No descriptor outlives the call that opened it.

use crate::memory::{Mapping, PAGE, WRITABLE};
use crate::raw::{descriptor, errno_of};
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags, RawDir, accessat, fcntl_getfl, fstat, openat, statat};
use tamer_core::errno::Errno;
use tamer_core::kernel::Kernel;
use tamer_core::proc::lines::Source;
use tamer_core::proc::{FileId, Files, Process, Stat};
use tamer_core::start;

/// The running kernel.
pub struct Linux;

pub fn this_process() -> Process<'static, Linux> {
    Process::this(&Linux)
}

pub enum File {
    Own(OwnedFd),
    /// It is the program's descriptor, and stays open.
    Borrowed(i32),
}

impl File {
    pub(crate) fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Own(file) => file.as_fd(),
            Self::Borrowed(number) => descriptor(*number),
        }
    }
}

impl Source for File {
    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let len = rustix::io::retry_on_intr(|| rustix::io::pread(self.as_fd(), &mut *buffer, offset)).unwrap_or(0);
        buffer.get(..len).unwrap_or_default()
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        rustix::io::retry_on_intr(|| rustix::io::read(self.as_fd(), &mut *buffer)).unwrap_or(0)
    }
}

impl Files for Linux {
    type File = File;

    fn open(&self, path: &CStr) -> Result<File, Errno> {
        // Without NONBLOCK, a FIFO in a file's place would hang the host program.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        openat(CWD, path, flags, Mode::empty()).map(File::Own).map_err(errno_of)
    }

    /// A process that holds a lock has the file open, and that descriptor serves. A `vfork` child holds none.
    fn open_keeping_locks(&self, path: &CStr, id: FileId) -> Result<File, Errno> {
        let is_it = |&number: &i32| {
            fstat(descriptor(number)).is_ok_and(|stat| (stat.st_dev, stat.st_ino) == id)
                && fcntl_getfl(descriptor(number)).is_ok_and(|flags| !flags.contains(OFlags::PATH))
        };
        let mut found = None;
        if !self.is_in_vfork() {
            self.for_each_number(c"/proc/self/fd", &mut |it| found = found.or_else(|| Some(it as i32).filter(is_it)));
        }
        found.map_or_else(|| self.open(path), |number| Ok(File::Borrowed(number)))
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
        let mut entries = RawDir::new(folder.as_fd(), &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            visit(entry.file_name().to_bytes());
        }
    }
}

impl start::System for Linux {
    /// By the real ids, with none of the capabilities that `exec` is about to take away.
    fn can_read(&self, path: &CStr) -> bool {
        let result = accessat(CWD, path, Access::READ_OK, AtFlags::empty()).map_err(errno_of);
        !matches!(result, Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES))
    }

    fn has_file_capabilities(&self, path: &CStr) -> bool {
        rustix::fs::getxattr(path, c"security.capability", &mut [0u8; 32][..]).is_ok()
    }
}
