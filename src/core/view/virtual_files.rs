//! The files that show the view, its load or the memory limit, in place of the host.

use crate::call::callers::CallerFlag;
use crate::text::{Text, file_name, number, split_once};
use core::ffi::CStr;

pub const CPU_FOLDER: &CStr = c"/sys/devices/system/cpu";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    List,
    Cpuinfo,
    Stat,
    SiblingList,
    SiblingMask,
    Meminfo,
    NodeMeminfo,
    Loadavg,
}

/// Who gets a file's view. Everyone else reads the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    All,
    Callers(CallerFlag),
    CountingTool,
}

#[derive(Debug, PartialEq)]
pub struct VirtualFile {
    /// A `#` stands for the number of a CPU or a NUMA node.
    path: &'static str,
    pub content: Content,
    pub readers: Readers,
}

const fn row(path: &'static str, content: Content) -> VirtualFile {
    VirtualFile { path, content, readers: Readers::All }
}

static FILES: [VirtualFile; 12] = [
    row("/sys/devices/system/cpu/online", Content::List),
    row("/sys/devices/system/cpu/present", Content::List),
    // It prints only the CPUs that are present, but would first read the topology of every possible one.
    VirtualFile { readers: Readers::CountingTool, ..row("/sys/devices/system/cpu/possible", Content::List) },
    row("/proc/cpuinfo", Content::Cpuinfo),
    // Monitors keep one descriptor and read it again, so they need the live file.
    VirtualFile { readers: Readers::Callers(CallerFlag::CountsInStat), ..row("/proc/stat", Content::Stat) },
    row("/sys/devices/system/cpu/cpu#/topology/core_cpus_list", Content::SiblingList),
    row("/sys/devices/system/cpu/cpu#/topology/thread_siblings_list", Content::SiblingList),
    row("/sys/devices/system/cpu/cpu#/topology/core_cpus", Content::SiblingMask),
    row("/sys/devices/system/cpu/cpu#/topology/thread_siblings", Content::SiblingMask),
    row("/sys/devices/system/node/node#/meminfo", Content::NodeMeminfo),
    row("/proc/meminfo", Content::Meminfo),
    row("/proc/loadavg", Content::Loadavg),
];

/// The last four bytes of each path, by which nearly every other path is turned away.
#[expect(clippy::indexing_slicing, reason = "it is worked out while compiling")]
const ENDINGS: [u32; FILES.len()] = {
    let (mut endings, mut index) = ([0; FILES.len()], 0);
    while index < FILES.len() {
        endings[index] = u32::from_ne_bytes(*FILES[index].path.as_bytes().last_chunk().unwrap());
        index += 1;
    }
    endings
};

/// A file that a path may lead to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub file: &'static VirtualFile,
    /// The CPU or the node whose folder it is in.
    pub cpu: Option<usize>,
}

impl Candidate {
    /// Every `open` runs this. It goes by the path's last parts, since the rest may be relative or roundabout.
    #[inline(always)]
    pub fn suggested_by(path: &[u8]) -> Option<Self> {
        let ending = u32::from_ne_bytes(*path.last_chunk()?);
        if ENDINGS.iter().fold(false, |found, &it| found | (it == ending)) { Self::named_by(path) } else { None }
    }

    #[inline(never)]
    fn named_by(path: &[u8]) -> Option<Self> {
        FILES.iter().find_map(|file| match split_once(file.path.as_bytes(), b'#') {
            Some((before, after)) => {
                let digits = file_name(path.strip_suffix(after)?).strip_prefix(file_name(before))?;
                Some(Self { file, cpu: Some(number(digits)?) })
            }
            // Monitors open every process's `stat`.
            None if file.content == Content::Stat && path != file.path.as_bytes() => None,
            None => (file_name(path) == file_name(file.path.as_bytes())).then_some(Self { file, cpu: None }),
        })
    }

    /// What the copy in memory is called.
    pub fn name_of_copy(&self) -> &'static CStr {
        match self.file.content {
            Content::Meminfo => c"tamer/meminfo",
            Content::Loadavg => c"tamer/loadavg",
            _ => c"tamer",
        }
    }

    /// From what a descriptor's link in `/proc` says.
    pub fn of_live_copy(link: &[u8]) -> Option<Self> {
        Self::named_by(link.strip_prefix(b"/memfd:tamer/")?.strip_suffix(b" (deleted)")?)
    }

    #[inline(never)]
    pub fn path(&self) -> Text<80> {
        let (before, after) = self.file.path.split_once('#').unwrap_or((self.file.path, ""));
        let mut path = Text::tail_of(before.as_bytes());
        self.cpu.and_then(|number| path.push_number(number as u32));
        path.push(after.as_bytes());
        path
    }
}

/// The N of `cpuN`.
#[inline]
pub fn cpu_of_folder(name: &[u8]) -> Option<usize> {
    number(name.strip_prefix(b"cpu")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_last_part_suggests_a_file() {
        for (path, real) in [
            ("cpuinfo", Some("/proc/cpuinfo")),
            ("/sys//devices/system/cpu/online", Some("/sys/devices/system/cpu/online")),
            ("cpu12/topology/core_cpus_list", Some("/sys/devices/system/cpu/cpu12/topology/core_cpus_list")),
            ("/data/core_cpus_list", None),
            ("/data/represent", None),
            ("/proc/1/stat", None),
        ] {
            assert_eq!(Candidate::suggested_by(path.as_bytes()).map(|it| it.path().to_string()).as_deref(), real);
        }
    }
}
