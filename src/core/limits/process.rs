//! One process's files in `/proc`.

use super::lines::Lines;
use super::{Files, Process};
use crate::text::{Text, file_name, hex, number, split_once, words};

/// A row of `/proc/PID/limits`.
#[derive(Clone, Copy)]
pub enum Rlimit {
    Processes,
    AddressSpace,
    Data,
    Stack,
    LockedMemory,
    RealtimePriority,
}

/// A bit of `CapEff`.
#[derive(Clone, Copy)]
pub enum Capability {
    IpcLock = 14,
    SysPtrace = 19,
    SysAdmin = 21,
    SysNice = 23,
    SysResource = 24,
}

/// From `/proc/PID/stat`: `PID (NAME) STATE PARENT ...`, where the name may hold anything and field 22 is the start.
#[derive(Clone, Debug)]
pub struct Life {
    pub pid: u32,
    pub name: Text<20>,
    pub is_zombie: bool,
    pub parent: u32,
    /// In hundredths of a second since boot.
    pub started: u64,
}

/// From `/proc/PID/maps`: `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
pub struct MappedFile {
    /// Where the file's first page is mapped readable.
    pub start: Option<usize>,
    pub name: Text<64>,
}

impl<F: Files> Process<'_, F> {
    /// The soft limit, or `None` for unlimited.
    pub fn rlimit(&self, which: Rlimit) -> Option<u64> {
        let title: &[u8] = match which {
            Rlimit::Processes => b"Max processes",
            Rlimit::AddressSpace => b"Max address space",
            Rlimit::Stack => b"Max stack size",
            Rlimit::Data => b"Max data size",
            Rlimit::LockedMemory => b"Max locked memory",
            Rlimit::RealtimePriority => b"Max realtime priority",
        };
        self.find::<384, _>("limits", |line| Some(number(words(line.strip_prefix(title)?).next()?)))?
    }

    /// The value of a `KEY:\tVALUE` line of `/proc/PID/status`.
    #[inline(never)]
    pub fn status<T>(&self, key: &str, mut parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.find::<512, _>("status", |line| parse(line.strip_prefix(key.as_bytes())?.strip_prefix(b":")?.trim_ascii()))
    }

    /// The first number of such a line: the real uid of `Uid`, the KiB of `VmSize`.
    pub fn status_number(&self, key: &str) -> Option<u64> {
        self.status(key, |value| number(words(value).next()?))
    }

    pub fn has_seccomp_filter(&self) -> bool {
        self.status_number("Seccomp") == Some(2)
    }

    /// Whether the process has the capability on the host, which is where limits ask for it.
    pub fn can(&self, capability: Capability) -> bool {
        !self.in_user_namespace() && self.status("CapEff", hex).is_some_and(|set| set >> capability as u8 & 1 == 1)
    }

    /// `/proc/PID/uid_map` has lines of `INSIDE OUTSIDE LENGTH`; the first namespace maps everything.
    pub fn in_user_namespace(&self) -> bool {
        let maps_all = |line: &[u8]| words(line).nth(2).and_then(number).filter(|&len: &u32| len == u32::MAX);
        // A new namespace's file is empty until someone writes it.
        let file = self.files.open(self.path("uid_map").as_c_str());
        file.is_some_and(|mut file| Lines::new(&mut file, &mut [0; 64]).find(maps_all).is_none())
    }

    pub fn user_namespace(&self) -> Option<(u64, u64)> {
        Some(self.stat("ns/user")?.id)
    }

    /// The real uid, if the kernel holds the process to `ulimit -u`.
    pub fn limited_user(&self) -> Option<u32> {
        let uid = u32::try_from(self.status_number("Uid")?).ok()?;
        let is_root = self.uid_outside(uid).unwrap_or(uid.into()) == 0;
        (!is_root && !self.can(Capability::SysResource) && !self.can(Capability::SysAdmin)).then_some(uid)
    }

    /// What a uid of the process's user namespace stands for outside it, if it is mapped.
    pub fn uid_outside(&self, uid: u32) -> Option<u64> {
        self.find::<64, _>("uid_map", |line| {
            let mut fields = words(line).map(number::<u64>);
            let (inside, outside, len) = (fields.next()??, fields.next()??, fields.next()??);
            u64::from(uid).checked_sub(inside).filter(|&offset| offset < len)?.checked_add(outside)
        })
    }

    #[inline(never)]
    pub fn life(&self) -> Option<Life> {
        // Read as one record, since a name may hold a newline. The fields that matter are in the first piece.
        let (mut file, mut buffer) = (self.files.open(self.path("stat").as_c_str())?, [0; 384]);
        let mut record = Lines::new(&mut file, &mut buffer).ended_by(0);
        let (pid, rest) = split_once(record.next_piece()?.bytes, b'(')?;
        let mut halves = rest.rsplitn(2, |&byte| byte == b')');
        let (mut fields, name) = (words(halves.next()?), halves.next()?);
        Some(Life {
            pid: number(pid)?,
            name: Text::tail_of(name),
            is_zombie: fields.next()? == b"Z",
            parent: number(fields.next()?)?,
            started: number(fields.nth(17)?)?,
        })
    }

    /// The effective uid and the number of threads, in one system call: `task` has a link for each.
    pub fn owner_and_threads(&self) -> Option<(u32, u64)> {
        self.stat("task").map(|stat| (stat.owner, stat.links.saturating_sub(2).max(1)))
    }

    pub fn executable(&self) -> Option<(u64, u64)> {
        Some(self.stat("exe")?.id)
    }

    /// Visits each `NAME=VALUE` that the process started with. Of an overlong one it gives the start.
    #[inline(never)]
    pub fn for_each_variable(&self, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        let (mut file, mut buffer) = (self.files.open(self.path("environ").as_c_str())?, [0; 640]);
        let mut entries = Lines::new(&mut file, &mut buffer).ended_by(0);
        while let Some(piece) = entries.next_piece() {
            if piece.starts_line {
                visit(piece.bytes);
            }
        }
        Some(())
    }

    #[inline(never)]
    pub fn count_mappings(&self) -> Option<u64> {
        let (mut file, mut buffer) = (self.files.open(self.path("maps").as_c_str())?, [0; 1024]);
        let mut lines = Lines::new(&mut file, &mut buffer);
        Some(core::iter::from_fn(|| lines.next_piece().map(|piece| u64::from(piece.starts_line))).sum())
    }

    #[inline(never)]
    pub fn file_mapped_at(&self, address: usize) -> Option<MappedFile> {
        let mut first_page = None;
        self.find::<1024, _>("maps", |line| {
            let mut fields = words(line);
            let (start, end) = split_once(fields.next()?, b'-')?;
            let (start, end) = (hex(start)? as usize, hex(end)? as usize);
            let (readable, offset) = (fields.next()?.starts_with(b"r"), hex(fields.next()?)?);
            let inode = number::<u64>(fields.nth(1)?).filter(|&inode| inode != 0)?;
            if offset == 0 && readable && first_page.is_none_or(|(old, _)| old != inode) {
                first_page = Some((inode, start));
            }
            let name = file_name(line.strip_suffix(b" (deleted)").unwrap_or(line));
            let first_page = first_page.filter(|&(file, _)| file == inode).map(|(_, start)| start);
            (start..end).contains(&address).then(|| MappedFile { start: first_page, name: Text::tail_of(name) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    #[test]
    fn a_name_may_hold_brackets_and_newlines() {
        let tree = Tree::default().with("/proc/self/stat", &format!("7 (a) Z\n(b) S 3 {}555 0", "0 ".repeat(17)));
        let life = Process::this(&tree).life().unwrap();
        assert_eq!(
            (life.pid, &*life.name, life.is_zombie, life.parent, life.started),
            (7, &b"a) Z\n(b"[..], false, 3, 555)
        );
    }

    #[test]
    fn ulimit_u_binds_all_but_the_hosts_root_and_its_capabilities() {
        let host = "0 0 4294967295";
        for (uid, capabilities, map, limited) in [
            (1000, "0", host, true),
            (0, "0", host, false),
            (1000, "1000000", host, false),
            (0, "1ffffffffff", "0 1000 1", true),
            (0, "1ffffffffff", "0 0 1", false),
        ] {
            let status = format!("Uid:\t{uid}\t5\t5\t5\nGroups:\t{}\nCapEff:\t{capabilities}", "12345 ".repeat(200));
            let tree = Tree::default().with("/proc/self/status", &status).with("/proc/self/uid_map", map);
            assert_eq!(Process::this(&tree).limited_user(), limited.then_some(uid), "{uid} {capabilities} {map}");
        }
    }

    #[test]
    fn an_address_leads_to_its_file() {
        let maps = "1000-2000 r--p 00000000 fe:00 9 /my libs/libx.so (deleted)\n\
                    2000-3000 r-xp 00001000 fe:00 9 /my libs/libx.so (deleted)\n\
                    3000-4000 rwxp 00000000 00:00 0";
        let tree = Tree::default().with("/proc/self/maps", maps);
        let file = Process::this(&tree).file_mapped_at(0x2800).unwrap();
        assert_eq!((file.start, &*file.name), (Some(0x1000), &b"libx.so"[..]));
        assert!(Process::this(&tree).file_mapped_at(0x3000).is_none());
        assert_eq!(Process::this(&tree).count_mappings(), Some(3));
    }
}
