//! The real file system. No descriptor outlives the call that opened it.

use crate::{Linux, memory};
use core::ffi::CStr;
use core::mem::MaybeUninit;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, openat, statat};
use tamer_core::limits::cgroup::Buffers;
use tamer_core::limits::lines::Source;
use tamer_core::limits::{Files, Stat};
use tamer_core::text::number;

pub struct File(OwnedFd);

impl Source for File {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut *buffer)).unwrap_or(0)
    }
}

impl Files for Linux {
    type File = File;

    fn open(&self, path: &CStr) -> Option<File> {
        // Without NONBLOCK, a FIFO in a file's place would hang the host program.
        openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty()).ok().map(File)
    }

    #[allow(clippy::useless_conversion, reason = "st_nlink is narrower on AArch64")]
    fn stat(&self, path: &CStr) -> Option<Stat> {
        let stat = statat(CWD, path, AtFlags::empty()).ok()?;
        Some(Stat { id: (stat.st_dev, stat.st_ino), owner: stat.st_uid, links: stat.st_nlink.into() })
    }

    fn with_buffers<T>(&self, work: impl FnOnce(&mut Buffers) -> Option<T>) -> Option<T> {
        // SAFETY: the buffers are bytes and lengths, and zeros make them empty.
        unsafe { memory::with_zeroed(1, |buffers| work(buffers.first_mut()?)) }
    }

    #[inline(never)]
    fn for_each_pid(&self, visit: &mut dyn FnMut(u32)) {
        let Some(File(folder)) = self.open(c"/proc") else { return };
        let mut buffer = [MaybeUninit::uninit(); 384];
        let mut entries = RawDir::new(folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if let Some(pid) = number(entry.file_name().to_bytes()) {
                visit(pid);
            }
        }
    }
}
