//! What a running process has mapped.

use crate::tasks;
use std::ops::Range;
use tamer_core::proc::Process;
use tamer_sys::Linux;

/// A file that is mapped: a program, a library or data.
#[derive(Debug, PartialEq)]
pub struct MappedFile {
    pub path: String,
    /// Of all its mappings together.
    pub bytes: u64,
    /// Each of its writable mappings, with the anonymous one that continues it.
    pub data: Vec<Range<u64>>,
}

impl MappedFile {
    /// `None` for a process that is not ours to read.
    pub fn all_of(process: &Process<Linux>) -> Option<Vec<Self>> {
        Some(parse(&String::from_utf8_lossy(&tasks::read(process, "maps")?)))
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// From lines of `START-END PERMISSIONS OFFSET DEVICE INODE PATH`. A file's mappings follow one another.
fn parse(maps: &str) -> Vec<MappedFile> {
    let mut files: Vec<MappedFile> = Vec::new();
    for line in maps.lines() {
        let [range, permissions, _, _, inode, rest @ ..] = &line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let address = |text| u64::from_str_radix(text, 16).ok();
        let Some((start, end)) = range.split_once('-').and_then(|(start, end)| address(start).zip(address(end))) else {
            continue;
        };
        let (path, is_anonymous) = (rest.concat().trim_start().to_owned(), *inode == "0");
        if !is_anonymous && files.last().is_none_or(|file| file.path != path) {
            files.push(MappedFile { path, bytes: 0, data: Vec::new() });
        }
        let Some(file) = files.last_mut() else { continue };
        file.bytes += if is_anonymous { 0 } else { end - start };
        match file.data.last_mut() {
            _ if *permissions != "rw-p" => {}
            Some(last) if last.end == start => last.end = end,
            _ if !is_anonymous => file.data.push(start..end),
            _ => {}
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_data_goes_on_into_its_anonymous_mapping() {
        let maps = "1000-2000 r-xp 0 08:01 7    /a b/x.so\n2000-3000 rw-p 0 08:01 7    /a b/x.so\n\
                    3000-5000 rw-p 0 00:00 0 \n5000-6000 r--p 0 08:01 9 /libc.so.6\n6000-7000 rw-p 0 00:00 0\n\
                    8000-9000 rw-p 0 08:01 8 /x.so (deleted)\n";
        let files = parse(maps);
        let found: Vec<_> = files.iter().map(|it| (it.name(), it.bytes, it.data.first().cloned())).collect();
        let (first, last) = (Some(0x2000..0x5000), Some(0x8000..0x9000));
        assert_eq!(found, [("x.so", 0x2000, first), ("libc.so.6", 0x1000, None), ("x.so (deleted)", 0x1000, last)]);
    }
}
