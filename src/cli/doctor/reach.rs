//! Whether the library has reached a running process, and what CPU count it reported there.

use super::maps::MappedFile;
use super::status::{self, Snapshot};
use crate::{library, tasks};
use serde::Serialize;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use tamer_core::proc::Process;
use tamer_core::start::executable::{Executable, Go, Linkage, ProgramPath};
use tamer_core::status::Activity;
use tamer_sys::Linux;

/// The library's data is a few pages. What follows it may be another's, and large.
const MOST_READ: u64 = 256 << 10;

/// Why a preload has no effect on a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Barrier {
    Go(Go),
    Static,
    Foreign,
    SetId,
}

#[derive(Serialize)]
pub struct Reach {
    /// `None` where another user's process may not be read.
    pub loaded: Option<bool>,
    /// The count that the library has given it.
    pub told: Option<usize>,
    /// `None` where there is no library to look in. Without it, `told` is unknown.
    memory_readable: Option<bool>,
    #[serde(skip)]
    status: Option<Snapshot>,
    #[serde(skip)]
    pub barrier: Option<Barrier>,
}

impl Reach {
    pub fn of(process: &Process<Linux>) -> Self {
        let mut copies = MappedFile::all_of(process);
        copies.iter_mut().for_each(|files| files.retain(|file| is_library(process, file)));
        let loaded = copies.as_ref().map(|copies| !copies.is_empty());
        let read_all = |copies: Vec<_>| copies.iter().map(|file| read_data(process, file)).collect::<Option<Vec<_>>>();
        let data = copies.filter(|_| loaded == Some(true)).map(read_all);
        // Of two copies of the library, the second is off.
        let statuses = data.iter().flatten().flatten().flatten().filter_map(|bytes| status::find(bytes));
        let status = statuses.min_by_key(|status| status.activity == Activity::Off);
        Self {
            loaded,
            told: status.filter(|status| status.activity == Activity::Acting).and_then(|status| status.cpus),
            memory_readable: data.map(|data| data.is_some()),
            status,
            barrier: barrier(process, loaded == Some(true)),
        }
    }

    /// `None` where the library's record can't be read.
    pub fn activity(&self) -> Option<Activity> {
        self.status.map(|status| status.activity)
    }

    pub fn describe(&self) -> String {
        let Some(status) = self.status else {
            return match (self.loaded, self.memory_readable) {
                (None, _) if rustix::process::geteuid().is_root() => {
                    "its settings, and whether tamer is loaded, are hidden from a root that lacks CAP_SYS_PTRACE"
                }
                (None, _) => "run as its user or root to see its settings, and whether tamer is loaded",
                (Some(false), _) => "tamer is not loaded",
                (_, Some(true)) => "tamer is loaded, but that release keeps no record of the CPU count that it reported",
                _ => "tamer is loaded; reading the CPU count that it reported takes the right to trace the process (Yama, CAP_SYS_PTRACE)",
            }
            .into();
        };
        let cpus = status.cpus.map(|cpus| crate::style::plural(cpus as u64, "CPU"));
        match (status.activity, cpus) {
            (Activity::Off, _) => "tamer is loaded, but off".into(),
            (Activity::Skipped, _) => "tamer is loaded, but TAMER_ONLY or TAMER_SKIP leaves it alone".into(),
            (_, None) => "tamer is loaded, and the process has not asked how many CPUs there are".into(),
            (Activity::Observing, Some(cpus)) => format!("tamer is loaded, and would have reported {cpus}"),
            (Activity::Acting, Some(cpus)) => format!("tamer is loaded, and reported {cpus}"),
        }
    }
}

/// Whether the file is the library, whatever its name. One that can't be opened is known by the record in its memory.
fn is_library(process: &Process<Linux>, file: &MappedFile) -> bool {
    let is_copy = |path: &str| library::is_copy(path.as_ref());
    let by_contents = || is_copy(&format!("{}{}", process.path("root"), file.path)).or_else(|| is_copy(&file.path));
    let has_status = || read_data(process, file).is_some_and(|all| all.iter().any(|it| status::find(it).is_some()));
    let may_be = !file.data.is_empty() && file.bytes <= library::MOST_BYTES;
    file.name().starts_with(library::NAME) || (may_be && by_contents().unwrap_or_else(has_status))
}

/// The bytes of a file's writable data. `None` if they may not be read. The process is not stopped.
fn read_data(process: &Process<Linux>, file: &MappedFile) -> Option<Vec<Vec<u8>>> {
    let memory = File::open(process.path("mem").to_string()).ok()?;
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start).min(MOST_READ) as usize];
        memory.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
    };
    file.data.iter().map(read).collect()
}

fn barrier(process: &Process<Linux>, is_loaded: bool) -> Option<Barrier> {
    let executable = Executable::inspect(&Linux, &mut ProgramPath::of(process.path("exe")))?;
    // The kernel's own word that the program gained privileges, among pairs of key and value.
    let is_secure = || {
        let entry = [libc::AT_SECURE, 1].map(u64::to_ne_bytes).concat();
        tasks::read(process, "auxv").is_some_and(|auxv| auxv.chunks(entry.len()).any(|it| it == entry))
    };
    match executable.linkage {
        _ if executable.go.is_some() => executable.go.map(Barrier::Go),
        _ if is_loaded => None,
        Linkage::Static => Some(Barrier::Static),
        Linkage::Foreign => Some(Barrier::Foreign),
        Linkage::Dynamic => is_secure().then_some(Barrier::SetId),
    }
}
