//! Whether the library has reached a running process, and what it told it.

use serde::Serialize;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use tamer_core::limits::executable::{Executable, Go, Linkage, ProgramPath};
use tamer_core::record::{self, Snapshot, Standing};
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
    record: Option<Snapshot>,
    #[serde(skip)]
    pub barrier: Option<Barrier>,
}

impl Reach {
    pub fn of(pid: u32) -> Self {
        let maps = fs::read(format!("/proc/{pid}/maps")).ok().map(|maps| String::from_utf8_lossy(&maps).into_owned());
        let loaded = maps.as_ref().map(|maps| maps.contains("/libtamer"));
        let data = maps.filter(|_| loaded == Some(true)).map(|maps| library_data(pid, &maps));
        // Of two copies of the library, the second is off.
        let records = data.iter().flatten().flatten().filter_map(|bytes| record::find(bytes));
        let record = records.min_by_key(|record| record.standing == Standing::Off);
        Self {
            loaded,
            told: record.filter(|record| record.standing == Standing::Acting).and_then(|record| record.cpus),
            memory_readable: data.map(|data| data.is_some()),
            record,
            barrier: barrier(pid, loaded == Some(true)),
        }
    }

    pub fn describe(&self) -> String {
        let Some(record) = self.record else {
            return match (self.loaded, self.memory_readable) {
                (None, _) => "run as its user or root to see its settings, and whether tamer is loaded",
                (Some(false), _) => "tamer is not loaded",
                (_, Some(true)) => "tamer is loaded, but that release keeps no record of what it told it",
                _ => "tamer is loaded; to see what it told it takes the right to trace it (Yama, CAP_SYS_PTRACE)",
            }
            .into();
        };
        let cpus = record.cpus.map(|cpus| crate::style::plural(cpus as u64, "CPU"));
        match (record.standing, cpus) {
            (Standing::Off, _) => "tamer is loaded, but off".into(),
            (Standing::Skipped, _) => "tamer is loaded, but TAMER_ONLY or TAMER_SKIP leaves it alone".into(),
            (_, None) => "tamer is loaded, and has not been asked for a count".into(),
            (Standing::Observing, Some(cpus)) => format!("tamer is loaded, and would have told it {cpus}"),
            (Standing::Acting, Some(cpus)) => format!("tamer is loaded, and told it {cpus}"),
        }
    }
}

/// The bytes of each copy's writable data. `None` if they may not be read. The process is not stopped.
fn library_data(pid: u32, maps: &str) -> Option<Vec<Vec<u8>>> {
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let read = |(start, end): (u64, u64)| {
        let mut bytes = vec![0; (end - start).min(MOST_READ) as usize];
        memory.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
    };
    data_ranges(maps).into_iter().map(read).collect()
}

/// From lines of `START-END PERMISSIONS OFFSET DEVICE INODE PATH`: each writable mapping of the library, with the
/// anonymous one that continues it.
fn data_ranges(maps: &str) -> Vec<(u64, u64)> {
    let parse = |line: &'_ str| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let range = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        fields.next()?.starts_with("rw").then(|| (range, line.contains("/libtamer"), fields.nth(2) == Some("0")))
    };
    let mut ranges: Vec<(u64, u64)> = Vec::new();
    for ((start, end), is_library, is_anonymous) in maps.lines().filter_map(parse) {
        match ranges.last_mut() {
            Some(last) if last.1 == start && (is_library || is_anonymous) => last.1 = end,
            _ if is_library => ranges.push((start, end)),
            _ => {}
        }
    }
    ranges
}

fn barrier(pid: u32, is_loaded: bool) -> Option<Barrier> {
    let executable = Executable::inspect(&Linux, &mut ProgramPath::of(format_args!("/proc/{pid}/exe")))?;
    // The kernel's own word that the program gained privileges, among pairs of key and value.
    let is_secure = || {
        let entry = [libc::AT_SECURE, 1].map(u64::to_ne_bytes).concat();
        fs::read(format!("/proc/{pid}/auxv")).is_ok_and(|auxv| auxv.chunks(entry.len()).any(|it| it == entry))
    };
    match executable.linkage {
        _ if executable.go.is_some() => executable.go.map(Barrier::Go),
        _ if is_loaded => None,
        Linkage::Static => Some(Barrier::Static),
        Linkage::Foreign => Some(Barrier::Foreign),
        Linkage::Dynamic => is_secure().then_some(Barrier::SetId),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_librarys_data_goes_on_into_its_anonymous_mapping() {
        let maps = "1000-2000 r-xp 0 08:01 7 /a b/libtamer.so\n2000-3000 rw-p 0 08:01 7 /a b/libtamer.so\n\
                    3000-5000 rw-p 0 00:00 0\n5000-6000 rw-p 0 08:01 9 /libc.so.6\n6000-7000 rw-p 0 00:00 0\n\
                    8000-9000 rw-p 0 08:01 8 /libtamer.so (deleted)\n";
        assert_eq!(data_ranges(maps), [(0x2000, 0x5000), (0x8000, 0x9000)]);
    }
}
