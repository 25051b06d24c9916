//! The files that show the view, its load or the memory limit, in place of the host.

use crate::call::callers::{COUNTING_TOOL, CallerFlag};
use crate::text::{Text, file_name, number};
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

impl Content {
    /// Whether the real file changes from one moment to the next.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Meminfo | Self::Loadavg)
    }
}

/// Who gets a file's view. Everyone else reads the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    All,
    Callers(CallerFlag),
    Program(&'static str),
}

#[derive(Debug, PartialEq)]
pub struct VirtualFile {
    name: &'static str,
    /// `None` is each CPU's `topology` folder, or each NUMA node's folder.
    folder: Option<&'static str>,
    pub content: Content,
    pub readers: Readers,
}

const fn row(name: &'static str, folder: Option<&'static str>, content: Content) -> VirtualFile {
    VirtualFile { name, folder, content, readers: Readers::All }
}

static FILES: [VirtualFile; 12] = [
    row("online", Some("/sys/devices/system/cpu"), Content::List),
    row("present", Some("/sys/devices/system/cpu"), Content::List),
    // It prints only the CPUs that are present, but would first read the topology of every possible one.
    VirtualFile {
        readers: Readers::Program(COUNTING_TOOL),
        ..row("possible", Some("/sys/devices/system/cpu"), Content::List)
    },
    row("cpuinfo", Some("/proc"), Content::Cpuinfo),
    // Monitors keep one descriptor and read it again, so they need the live file.
    VirtualFile { readers: Readers::Callers(CallerFlag::CountsInStat), ..row("stat", Some("/proc"), Content::Stat) },
    row("core_cpus_list", None, Content::SiblingList),
    row("thread_siblings_list", None, Content::SiblingList),
    row("core_cpus", None, Content::SiblingMask),
    row("thread_siblings", None, Content::SiblingMask),
    row("meminfo", None, Content::NodeMeminfo),
    row("meminfo", Some("/proc"), Content::Meminfo),
    row("loadavg", Some("/proc"), Content::Loadavg),
];

/// The last four bytes of each name, by which nearly every other path is turned away.
#[expect(clippy::indexing_slicing, reason = "it is worked out while compiling")]
const ENDINGS: [u32; FILES.len()] = {
    let (mut endings, mut index) = ([0; FILES.len()], 0);
    while index < FILES.len() {
        endings[index] = u32::from_ne_bytes(*FILES[index].name.as_bytes().last_chunk().unwrap());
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
        let name = file_name(path);
        let folder = path.strip_suffix(name)?;
        let node = || number::<usize>(file_name(folder.strip_suffix(b"/")?).strip_prefix(b"node")?);
        let file = FILES
            .iter()
            .find(|file| file.name.as_bytes() == name && (file.content != Content::NodeMeminfo || node().is_some()))?;
        let cpu = match file.folder {
            None if file.content == Content::NodeMeminfo => node(),
            None => Some(cpu_of_folder(file_name(folder.strip_suffix(b"/topology/")?))?),
            // Monitors open every process's `stat`.
            Some(_) if file.content == Content::Stat && folder != b"/proc/" => return None,
            Some(_) => None,
        };
        Some(Self { file, cpu })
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
        let name = self.file.name;
        match (self.file.folder, self.cpu.unwrap_or(0)) {
            (Some(folder), _) => Text::of(format_args!("{folder}/{name}")),
            (None, node) if self.file.content == Content::NodeMeminfo => {
                Text::of(format_args!("/sys/devices/system/node/node{node}/{name}"))
            }
            (None, cpu) => Text::of(format_args!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}")),
        }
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
