//! The real file system. No descriptor outlives the call that opened it.

use crate::memory;
use crate::raw::errno_of;
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, openat, statat};
use tamer_core::errno::Errno;
use tamer_core::limits::lines::{ReadAt, Source};
use tamer_core::limits::{Files, Process, Stat};
use tamer_core::text::number;

/// The running kernel.
pub struct Linux;

pub fn this_process() -> Process<'static, Linux> {
    Process::this(&Linux)
}

pub struct File(OwnedFd);

impl ReadAt for File {
    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let len = rustix::io::retry_on_intr(|| rustix::io::pread(&self.0, &mut *buffer, offset)).unwrap_or(0);
        buffer.get(..len).unwrap_or_default()
    }
}

impl Source for File {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut *buffer)).unwrap_or(0)
    }
}

impl Files for Linux {
    type File = File;

    fn open(&self, path: &CStr) -> Result<File, Errno> {
        // Without NONBLOCK, a FIFO in a file's place would hang the host program.
        openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())
            .map(File)
            .map_err(errno_of)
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
        })
    }

    fn with_scratch<S: Zeroable, T>(&self, work: impl FnOnce(&mut S) -> T) -> Option<T> {
        memory::with_zeroed(1, |values| values.first_mut().map(work))?
    }

    #[inline(never)]
    fn for_each_pid(&self, visit: &mut dyn FnMut(u32)) {
        let Ok(File(folder)) = self.open(c"/proc") else { return };
        let mut buffer = [MaybeUninit::uninit(); 384];
        let mut entries = RawDir::new(folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if let Some(pid) = number(entry.file_name().to_bytes()) {
                visit(pid);
            }
        }
    }
}
