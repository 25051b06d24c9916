//! One process's files in `/proc`.

use super::lines::Lines;
use super::stat::StatLine;
use super::{FileId, Files, Life, Stat};
use crate::text::{Text, file_name, hash, hex, number, split_once, words};

/// A process, as `/proc` shows it.
pub struct Process<'a, F> {
    pub files: &'a F,
    /// `None` is the calling process, whose number in `/proc` may differ from its `getpid()`.
    pid: Option<u32>,
}

/// A row of `/proc/PID/limits`, by its title.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rlimit(pub &'static str);

impl Rlimit {
    pub const PROCESSES: Self = Self("Max processes");
    pub const ADDRESS_SPACE: Self = Self("Max address space");
    pub const DATA: Self = Self("Max data size");
    pub const STACK: Self = Self("Max stack size");
    pub const LOCKED_MEMORY: Self = Self("Max locked memory");
    pub const REALTIME_PRIORITY: Self = Self("Max realtime priority");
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

impl Life {
    pub fn for_each_child(&self, files: &impl Files, visit: &mut dyn FnMut(u32)) {
        Process::for_each_child(files, self.pid, self.threads == 1, visit);
    }

    /// Whether any of its threads is running, or waits for a CPU or a disk.
    #[inline(never)]
    pub fn is_busy(&self, files: &impl Files) -> bool {
        let mut is_busy = self.is_running;
        if !is_busy && self.threads > 1 {
            Process::with_pid(files, self.pid).for_each_thread(&mut |thread| {
                is_busy = is_busy || Process::with_pid(files, thread).life().is_some_and(|it| it.is_running);
            });
        }
        is_busy
    }
}

/// From `/proc/PID/maps`: `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
pub struct MappedFile {
    /// Where the file's first page is mapped readable.
    pub start: Option<usize>,
    pub name: Text<64>,
}

impl<'a, F: Files> Process<'a, F> {
    pub fn this(files: &'a F) -> Self {
        Self { files, pid: None }
    }

    pub fn with_pid(files: &'a F, pid: u32) -> Self {
        Self { files, pid: Some(pid) }
    }

    pub fn path(&self, name: &str) -> Text<40> {
        let mut path = Text::new();
        // `write!` or a list of parts would take more of a hook's stack.
        let mut digits = itoa::Buffer::new();
        let folder = self.pid.map_or("self", |pid| digits.format(pid));
        path.push(b"/proc/");
        path.push(folder.as_bytes());
        path.push(b"/");
        path.push(name.as_bytes());
        path
    }

    /// That of a descriptor or a thread, in one of the process's folders.
    pub fn numbered(&self, folder: &str, number: i32) -> Text<40> {
        let mut path = self.path(folder);
        path.push_number(number as u32);
        path
    }

    pub(crate) fn open(&self, name: &str) -> Option<F::File> {
        self.files.open(self.path(name).as_c_str()).ok()
    }

    fn find<const N: usize, T>(&self, name: &str, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.files.find::<N, T>(self.path(name).as_c_str(), parse)
    }

    fn stat(&self, name: &str) -> Option<Stat> {
        self.files.stat(self.path(name).as_c_str())
    }

    /// Its parent, then that one's, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = (Self, Life)> + use<'a, F> {
        let files = self.files;
        let parent_of = move |child: &Life| {
            let parent = Self::with_pid(files, child.parent);
            parent.life().map(|life| (parent, life))
        };
        core::iter::successors(self.life().and_then(|life| parent_of(&life)), move |(_, life)| parent_of(life))
    }

    pub fn is_alive(files: &'a F, pid: u32) -> bool {
        Self::with_pid(files, pid).life().is_some_and(|life| !life.is_zombie)
    }

    /// Visits each process that `/proc` lists.
    pub fn for_each(files: &'a F, visit: &mut dyn FnMut(u32, Self)) {
        files.for_each_number(c"/proc", &mut |pid| visit(pid, Self::with_pid(files, pid)));
    }

    pub fn for_each_thread(&self, visit: &mut dyn FnMut(u32)) {
        self.files.for_each_number(self.path("task").as_c_str(), visit);
    }

    /// The kernel lists each thread's children apart. It gives how many files that took.
    #[inline(never)]
    pub fn for_each_child(files: &F, pid: u32, has_one_thread: bool, visit: &mut dyn FnMut(u32)) -> usize {
        let mut reads = usize::from(!has_one_thread);
        let mut read = |thread| {
            let mut path = Process::with_pid(files, pid).numbered("task/", thread as i32);
            path.push(b"/children");
            if let Ok(mut file) = files.open(path.as_c_str()) {
                Lines::new(&mut file, &mut [0; 256]).ended_by(b' ').for_each(|it| _ = number(it).map(&mut *visit));
            }
            reads += 1;
        };
        match has_one_thread {
            true => read(pid),
            false => Process::with_pid(files, pid).for_each_thread(&mut read),
        }
        reads
    }

    /// The soft limit, or `None` for unlimited.
    #[inline(never)]
    pub fn rlimit(&self, Rlimit(title): Rlimit) -> Option<u64> {
        self.find::<256, _>("limits", |line| Some(number(words(line.strip_prefix(title.as_bytes())?).next()?)))?
    }

    /// The value of a `KEY:\tVALUE` line of `/proc/PID/status`, which must fit in `N` bytes.
    #[inline(never)]
    pub fn status<const N: usize, T>(&self, key: &str, mut parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.find::<N, _>("status", |line| parse(line.strip_prefix(key.as_bytes())?.strip_prefix(b":")?.trim_ascii()))
    }

    /// The first number of such a line: the real uid of `Uid`, the KiB of `VmSize`.
    pub fn status_number(&self, key: &str) -> Option<u64> {
        self.status::<192, _>(key, |value| number(words(value).next()?))
    }

    pub fn has_seccomp_filter(&self) -> bool {
        self.status_number("Seccomp") == Some(2)
    }

    /// Whether the process has the capability on the host, which is where limits ask for it.
    pub fn can(&self, capability: Capability) -> bool {
        !self.in_user_namespace()
            && self.status::<192, _>("CapEff", hex).is_some_and(|set| set >> capability as u8 & 1 == 1)
    }

    /// `/proc/PID/uid_map` has lines of `INSIDE OUTSIDE LENGTH`; the first namespace maps everything.
    pub fn in_user_namespace(&self) -> bool {
        let maps_all = |line: &[u8]| words(line).nth(2).and_then(number).filter(|&len: &u32| len == u32::MAX);
        // A new namespace's file is empty until someone writes it.
        let file = self.open("uid_map");
        file.is_some_and(|mut file| Lines::new(&mut file, &mut [0; 64]).find(maps_all).is_none())
    }

    pub fn user_namespace(&self) -> Option<FileId> {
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
        StatLine::read(self.open("stat")?, |line| line.life())
    }

    /// The CPU time of the children that it has reaped, and of theirs, in milliseconds.
    #[inline(never)]
    pub fn cpu_of_reaped(&self) -> Option<u64> {
        let ticks = StatLine::read(self.open("stat")?, |line| line.field(16)?.checked_add(line.field(17)?));
        Some(ticks?.saturating_mul(10))
    }

    /// The effective uid and the number of threads, in one system call: `task` has a link for each.
    pub fn owner_and_threads(&self) -> Option<(u32, u64)> {
        self.stat("task").map(|stat| (stat.owner, stat.links.saturating_sub(2).max(1)))
    }

    pub fn has_one_thread(&self) -> bool {
        self.owner_and_threads().is_some_and(|(_, threads)| threads == 1)
    }

    pub fn executable(&self) -> Option<FileId> {
        Some(self.stat("exe")?.id)
    }

    /// How many CPUs the first thread's mask has, and a hash of them. `Cpus_allowed` is in hexadecimal, with commas.
    pub fn mask(&self) -> Option<(u32, u64)> {
        let count =
            |mask: &[u8]| mask.iter().filter_map(|&digit| char::from(digit).to_digit(16)).map(u32::count_ones).sum();
        self.status::<512, _>("Cpus_allowed", |mask| Some((count(mask), hash(mask))))
    }

    /// The first answer that `parse` gives for an argument, the program's name among them. Of a long one, the start.
    #[inline(never)]
    pub fn find_argument<T>(&self, mut parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        let (mut file, mut buffer) = (self.open("cmdline")?, [0; 160]);
        let mut strings = Lines::new(&mut file, &mut buffer).ended_by(0);
        loop {
            let piece = strings.next_piece()?;
            if let Some(found) = piece.starts_line.then(|| parse(piece.bytes)).flatten() {
                return Some(found);
            }
        }
    }

    pub fn has_argument(&self, test: &dyn Fn(&[u8]) -> bool) -> bool {
        self.find_argument(|argument| test(argument).then_some(())).is_some()
    }

    /// What `parse` makes of the first argument after the program's name, which for an interpreter is its script.
    pub fn script<T>(&self, parse: impl Fn(&[u8]) -> T) -> Option<T> {
        let mut is_second = false;
        self.find_argument(|argument| core::mem::replace(&mut is_second, true).then(|| parse(argument)))
    }

    #[inline(never)]
    pub fn count_mappings(&self) -> Option<u64> {
        let (mut file, mut buffer) = (self.open("maps")?, [0; 1024]);
        let mut lines = Lines::new(&mut file, &mut buffer);
        Some(core::iter::from_fn(|| lines.next_piece().map(|piece| u64::from(piece.starts_line))).sum())
    }

    /// A process that can map nothing more makes do with a short buffer, and may miss a long path.
    pub fn file_mapped_at(&self, address: usize) -> Option<MappedFile> {
        let in_scratch = self.files.with_scratch(|buffer: &mut [u8; 4096]| self.search_maps(address, buffer));
        in_scratch.unwrap_or_else(|| self.search_maps(address, &mut [0; 256]))
    }

    #[inline(never)]
    fn search_maps(&self, address: usize, buffer: &mut [u8]) -> Option<MappedFile> {
        let mut first_page = None;
        Lines::new(&mut self.open("maps")?, buffer).find(|line| {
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
