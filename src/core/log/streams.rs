//! Where a process's stderr leads, as another process can see it.

use crate::proc::lines::Lines;
use crate::proc::{FileId, Files, Process, Stat};
use crate::text::{file_name, hex, mix, number, split_once, words};
use core::ffi::CStr;

/// A shell or a test runner saves its own stderr on a descriptor below this.
const SEARCHED_DESCRIPTORS: i32 = 64;
/// Sets the offset of a [marker](Stream::marker) apart from that of any other mapping.
const MARKER_TAG: u64 = 0x7a3 << 52;
pub const MARKER_FILE: &CStr = c"/dev/zero";

/// An open file, pipe, socket or terminal: 36 bits of a hash of its device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(u64);

impl Stream {
    pub fn of((device, inode): FileId) -> Self {
        Self(mix(mix(1, device), inode) >> 28)
    }

    /// dash and pytest redirect their own stderr before they start a child, and the kernel keeps no record of the one
    /// that they began with. So such a process maps a page of [`MARKER_FILE`] at this offset, for its descendants to
    /// find in `/proc/PID/maps`. Reading its memory instead would take a permission that Yama denies them.
    pub fn marker(self) -> u64 {
        MARKER_TAG | self.0 << 16
    }

    fn of_marker(offset: u64) -> Option<Self> {
        (offset >> 52 << 52 == MARKER_TAG).then_some(Self((offset ^ MARKER_TAG) >> 16))
    }
}

#[inline(never)]
pub fn descriptor(process: &Process<impl Files>, number: i32) -> Option<Stat> {
    process.files.stat(process.numbered("fd/", number).as_c_str())
}

/// The process's descriptors that are `stream`.
pub fn descriptors_of<F: Files>(process: &Process<F>, stream: Stream) -> impl Iterator<Item = (i32, FileId)> {
    let all = (1..SEARCHED_DESCRIPTORS).filter_map(|number| Some((number, descriptor(process, number)?.id)));
    all.filter(move |&(_, file)| Stream::of(file) == stream)
}

/// `fdinfo` has `flags:\tOCTAL`.
fn flags(process: &Process<impl Files>, number: i32) -> Option<i32> {
    let flags = |line: &[u8]| i32::from_str_radix(str::from_utf8(line.strip_prefix(b"flags:")?).ok()?.trim(), 8).ok();
    process.files.find::<48, _>(process.numbered("fdinfo/", number).as_c_str(), flags)
}

/// Whether a write to the same file, opened anew, is safe from the process's next.
#[inline(never)]
pub fn can_be_reopened(process: &Process<impl Files>, number: i32) -> bool {
    descriptor(process, number).is_some_and(|it| it.mode & libc::S_IFMT != libc::S_IFREG)
        || flags(process, number).is_some_and(|flags| flags & libc::O_APPEND != 0)
}

/// Whether it is open only for appending.
#[inline(never)]
pub fn is_a_log(process: &Process<impl Files>, number: i32) -> bool {
    flags(process, number)
        .is_some_and(|flags| flags & (libc::O_APPEND | libc::O_ACCMODE) == libc::O_APPEND | libc::O_WRONLY)
}

/// systemd names a service's stderr in `JOURNAL_STREAM=DEVICE:INODE`. It is a socket, which can't be reopened.
///
/// This reads the kernel's copy of the environment, since another thread may be in `setenv`.
#[inline(never)]
pub fn journal(process: &Process<impl Files>) -> Option<Stream> {
    Lines::new(&mut process.open("environ")?, &mut [0; 256]).ended_by(0).find(|entry| {
        let (device, inode) = split_once(entry.strip_prefix(b"JOURNAL_STREAM=")?, b':')?;
        Some(Stream::of((number(device)?, number(inode)?)))
    })
}

/// What another process's maps and environment show.
#[derive(Clone, Copy, Default)]
pub struct Traces {
    /// It has loaded the library, or would have if it were not statically linked.
    pub has_library: bool,
    /// The one that it began with, if it has left a marker, and otherwise the one that it has now.
    pub stderr: Option<Stream>,
}

impl Traces {
    /// `library` is a file name.
    #[inline(never)]
    pub fn of(process: &Process<impl Files>, library: &[u8]) -> Self {
        let is_ours =
            |path: &[u8]| (!path.is_empty() && file_name(path) == library) || file_name(path).starts_with(b"libtamer");
        let mut traces = Self { has_library: false, stderr: descriptor(process, 2).map(|it| Stream::of(it.id)) };
        process.files.with_scratch(|buffer: &mut [u8; 4096]| {
            Lines::new(&mut process.open("maps")?, buffer).for_each(|line| {
                traces.has_library |= words(line).nth(5).is_some_and(is_ours);
                if line.ends_with(MARKER_FILE.to_bytes()) {
                    traces.stderr = words(line).nth(2).and_then(hex).and_then(Stream::of_marker).or(traces.stderr);
                }
            });
            (!traces.has_library).then_some(())?;
            Lines::new(&mut process.open("environ")?, buffer).ended_by(0).find(|entry| {
                traces.has_library = entry.strip_prefix(b"LD_PRELOAD=")?.split(|it| b" :".contains(it)).any(is_ours);
                Some(())
            })
        });
        traces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_marker_is_a_valid_offset_and_reads_back(file: (u64, u64)) {
            let marker = Stream::of(file).marker();
            prop_assert!(marker.is_multiple_of(65536) && i64::try_from(marker).is_ok());
            prop_assert_eq!(Stream::of_marker(marker), Some(Stream::of(file)));
        }
    }
}
