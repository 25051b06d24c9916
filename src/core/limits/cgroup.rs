//! The CPU quota and the task limit, over a process's cgroup and every visible ancestor.

use super::lines::Lines;
use super::mounts::{Mount, Version, parse_membership};
use super::{Files, Process};
use crate::text::{Text, hash, number, words};
use core::ffi::CStr;
use core::fmt;

const PATH_MAX: usize = 4096;

pub type Path = Text<PATH_MAX>;

/// What a walk needs, which is too much for a hook's stack. All zeros is a valid one.
#[repr(C)]
pub struct Buffers {
    line: [u8; PATH_MAX],
    group: Path,
    folder: Path,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { line: [0; _], group: Text::new(), folder: Text::new() }
    }
}

/// A cgroup, by the path that `/proc/PID/cgroup` gives.
#[derive(Clone, Debug)]
pub struct Group {
    /// Only the end of a long path is kept, so the length and the hash stand for the whole.
    pub name: Text<128>,
    len: usize,
    hash: u64,
}

impl Group {
    fn new(path: &[u8]) -> Self {
        Self { name: Text::tail_of(if path.is_empty() { b"/" } else { path }), len: path.len(), hash: hash(path) }
    }

    /// Whether the tasks of `process` count against this group's `pids.max`.
    pub fn holds(&self, process: &Process<impl Files>) -> bool {
        let is_inside = |(head, rest): (&[u8], &[u8])| hash(head) == self.hash && matches!(rest, [] | [b'/', ..]);
        with_group(process, "pids", |path| path.split_at_checked(self.len).is_some_and(is_inside)).unwrap_or(false)
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        (self.len, self.hash) == (other.len, other.hash)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// `micros` of CPU time in every `period`.
#[derive(Clone, Debug)]
pub struct Quota {
    micros: u64,
    period: u64,
    pub group: Group,
}

impl Quota {
    pub fn cpus(&self) -> usize {
        self.micros.div_ceil(self.period.max(1)) as usize
    }

    fn hundredths(&self) -> u64 {
        self.micros.saturating_mul(100).div_ceil(self.period.max(1))
    }
}

/// In CPUs, as `docker --cpus` takes it.
impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.hundredths() / 100, self.hundredths() / 10 % 10, self.hundredths() % 10) {
            (whole, 0, 0) => write!(f, "{whole}"),
            (whole, tenths, 0) => write!(f, "{whole}.{tenths}"),
            (whole, tenths, hundredths) => write!(f, "{whole}.{tenths}{hundredths}"),
        }
    }
}

/// The tightest quota. Version 2 has `cpu.max`, which holds `QUOTA PERIOD` or `max PERIOD`; version 1 has a file for
/// each, and -1 for no quota.
#[inline(never)]
pub fn quota(process: &Process<impl Files>) -> Option<Quota> {
    let mut tightest: Option<Quota> = None;
    for_each_level(process, "cpu", &mut |level| {
        let figures = match level.version {
            Version::V2 => {
                level.read("cpu.max", |line| Some((number(words(line).next()?)?, number(words(line).nth(1)?)?)))
            }
            Version::V1 => level
                .read("cpu.cfs_quota_us", number)
                .and_then(|micros| Some((micros, level.read("cpu.cfs_period_us", number)?))),
        };
        if let Some((micros @ 1.., period @ 1..)) = figures {
            let found = Quota { micros, period, group: Group::new(level.group) };
            if tightest.as_ref().is_none_or(|old| found.hundredths() < old.hundredths()) {
                tightest = Some(found);
            }
        }
    });
    tightest
}

/// Visits each `pids.max` that is set, innermost first, with its `pids.current`.
pub fn for_each_pids_limit(process: &Process<impl Files>, visit: &mut dyn FnMut(u64, u64, Group)) {
    for_each_level(process, "pids", &mut |level| {
        if let Some(max) = level.read("pids.max", number) {
            visit(max, level.read("pids.current", number).unwrap_or(0), Group::new(level.group));
        }
    });
}

/// Whether `group` has ever reached its `pids.max`. Linux tells from 6.1.
pub fn has_been_full(process: &Process<impl Files>, group: &Group, max: u64) -> bool {
    let mut peak = None;
    for_each_level(process, "pids", &mut |level| {
        if level.group.len() == group.len {
            peak = level.read("pids.peak", number);
        }
    });
    peak >= Some(max)
}

/// Whether `CONFIG_RT_GROUP_SCHED` gives the process's own group no real-time CPU time.
pub fn lacks_realtime_share(process: &Process<impl Files>) -> bool {
    let mut runtime = None;
    for_each_level(process, "cpu", &mut |level| runtime = runtime.or_else(|| level.read("cpu.rt_runtime_us", number)));
    runtime == Some(0i64)
}

/// Lends `look` the path of the process's group for `controller`.
pub fn with_group<T>(process: &Process<impl Files>, controller: &str, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
    process.files.with_buffers(|buffers| buffers.read_group(process, controller).map(|_| look(&buffers.group)))
}

pub struct Level<'a, F> {
    files: &'a F,
    pub version: Version,
    pub folder: &'a mut Path,
    pub group: &'a [u8],
}

impl<F: Files> Level<'_, F> {
    fn read<T>(&mut self, name: &str, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        let len = self.folder.len();
        let path = self.folder.push(b"/").and_then(|()| self.folder.push(name.as_bytes()));
        let value = path.and_then(|()| self.files.find::<48, T>(self.folder.as_c_str(), parse));
        self.folder.truncate(len);
        value
    }
}

pub fn for_each_level<F: Files>(process: &Process<F>, controller: &str, visit: &mut dyn FnMut(&mut Level<F>)) {
    process.files.with_buffers::<()>(|buffers| {
        let version = buffers.read_group(process, controller)?;
        let mut below = buffers.locate(process.files, version, controller)?;
        let (mut group, folder) = (&*buffers.group, &mut buffers.folder);
        loop {
            visit(&mut Level { files: process.files, version, folder, group });
            let last = group.iter().rev().position(|&byte| byte == b'/')? + 1;
            below = below.checked_sub(last)?;
            group = group.get(..group.len() - last)?;
            folder.truncate(folder.len() - last);
        }
    });
}

impl Buffers {
    /// Sets `group`. Version 1 wins on a hybrid host, as it does in the kernel.
    fn read_group(&mut self, process: &Process<impl Files>, controller: &str) -> Option<Version> {
        let (mut file, mut found) = (process.files.open(process.path("cgroup").as_c_str())?, None);
        Lines::new(&mut file, &mut self.line).find(|line| {
            let (version, group) = parse_membership(line, controller)?;
            found = self.group.set(group).map(|()| version);
            (version == Version::V1).then_some(())
        });
        found
    }

    /// Sets `folder` to where `group` is in the mount that shows most of its ancestors, and gives how many bytes of
    /// that lie below the mount point. The mounts are the reader's own, even where the group is another process's.
    fn locate(&mut self, files: &impl Files, version: Version, controller: &str) -> Option<usize> {
        let (mut mounts, mut best) = (files.open(c"/proc/self/mountinfo")?, None);
        Lines::new(&mut mounts, &mut self.line).find(|line| {
            let mount = Mount::parse(line, version, controller)?;
            let below = mount.below(&self.group).filter(|below| Some(below.len()) > best)?;
            // The candidate goes after the best so far, and is kept only if no later mount covers it.
            let start = self.folder.len();
            let is_there =
                mount.push_point(&mut self.folder).and_then(|()| self.folder.push(below)).is_some()
                    && self.folder.as_c_str().to_bytes_with_nul().get(start..).is_some_and(|path| {
                        CStr::from_bytes_with_nul(path).is_ok_and(|path| files.stat(path).is_some())
                    });
            if is_there {
                self.folder.remove_first(start);
                best = Some(below.len());
            } else {
                self.folder.truncate(start);
            }
            // The usual mount shows every ancestor, and ends the scan early.
            best.filter(|&len| len == self.group.len())
        });
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Tree, seeded};
    use proptest::prelude::*;

    fn read(tree: &Tree) -> (Option<String>, Vec<String>) {
        let (process, mut pids) = (Process::this(tree), Vec::new());
        for_each_pids_limit(&process, &mut |max, used, group| pids.push(format!("{used}/{max} {group}")));
        (quota(&process).map(|quota| format!("{quota} {}", quota.group)), pids)
    }

    #[test]
    fn each_runtimes_layout_is_read() {
        let pod = "/kubepods.slice/kubepods-pod7f.slice";
        for (layout, quota, pids) in [
            ("docker-v1", Some("2.5 /docker/4be1"), &["3/100 /docker/4be1"][..]),
            ("docker-v2", Some("1.5 /"), &["7/512 /"]),
            ("podman", None, &["12/2048 /machine.slice/libpod-1f.scope"]),
            ("kubernetes", Some(&format!("0.25 {pod}")), &[&format!("40/1024 {pod}")]),
            ("slurm", Some("8 /slurm/uid_1000/job_42"), &[]),
            ("systemd-hybrid", Some("2 /system.slice"), &["5/4915 /system.slice/a b.service", "90/100 /system.slice"]),
            ("covered-mount", Some("3 /outer/inner"), &[]),
            ("two-subtrees", Some("1 /a"), &[]),
            ("outside-namespace", None, &[]),
        ] {
            let (found_quota, found_pids) = read(&Tree::layout(layout));
            assert_eq!(found_quota.as_deref(), quota, "{layout}");
            assert_eq!(found_pids, pids, "{layout}");
        }
    }

    #[test]
    fn malformed_figures_are_no_limit() {
        for text in ["", "max 100000", "0 100000", "100000 0", "-5 100000", "100000", "1e5 1e5", "\u{0}"] {
            assert_eq!(read(&Tree::layout("docker-v2").with("/sys/fs/cgroup/cpu.max", text)).0, None, "{text:?}");
        }
        assert_eq!(read(&Tree::default()), (None, vec![]));
    }

    #[test]
    fn a_group_holds_its_descendants_and_not_its_namesakes() {
        let tree = Tree::default().with("/proc/1/cgroup", "0::/job/step").with("/proc/2/cgroup", "0::/job2");
        assert!(Group::new(b"/job").holds(&Process::with_pid(&tree, 1)));
        assert!(!Group::new(b"/job").holds(&Process::with_pid(&tree, 2)));
        assert!(Group::new(b"").holds(&Process::with_pid(&tree, 2)));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_tightest_ancestor_binds(quotas in prop::collection::vec(prop::option::of(1000..900_000u64), 1..8)) {
            let (mut tree, mut path) = (Tree::layout("podman"), String::new());
            for quota in &quotas {
                path += "/level";
                let quota = quota.map_or("max".into(), |micros| micros.to_string());
                tree = tree.with(&format!("/sys/fs/cgroup{path}/cpu.max"), &format!("{quota} 100000"));
            }
            let tree = tree.with("/proc/self/cgroup", &format!("0::{path}"));
            let expected = quotas.iter().flatten().min().map(|micros| micros.div_ceil(100_000) as usize);
            prop_assert_eq!(quota(&Process::this(&tree)).map(|quota| quota.cpus()), expected);
        }
    }
}
