//! The CPU and task limits, over a process's cgroup and every visible ancestor.

use super::lines::Lines;
use super::mounts::{Mount, Version, parse_membership};
use super::{Fault, Files, Found, Limit, Process};
use crate::errno::Errno;
use crate::text::{Text, hash, number, words};
use core::ffi::CStr;
use core::fmt;
use core::mem::MaybeUninit;

const PATH_MAX: usize = 4096;
const MOUNTS: &CStr = c"/proc/self/mountinfo";
/// What to name where no mount shows the group.
const USUAL_MOUNT: &[u8] = b"/sys/fs/cgroup";
/// Every cgroup has this file, and a folder that covers one does not.
const MEMBERS: &[u8] = b"/cgroup.procs";

pub type Path = Text<PATH_MAX>;

/// What a walk needs, which is too much for a hook's stack.
struct Buffers<'a> {
    line: &'a mut [u8],
    group: &'a mut Path,
    folder: &'a mut Path,
    candidate: &'a mut Path,
}

/// A cgroup, by the path that `/proc/PID/cgroup` gives.
#[derive(Clone, Debug, derive_more::Display, PartialEq)]
#[display("{name}")]
pub struct Group {
    /// Only the end of a long path is kept, so the length and the hash stand for the whole.
    pub name: Text<128>,
    len: usize,
    hash: u64,
}

impl Group {
    pub(crate) fn new(path: &[u8]) -> Self {
        Self { name: Text::tail_of(if path.is_empty() { b"/" } else { path }), len: path.len(), hash: hash(path) }
    }

    /// Whether `process` counts against this group's limit for `controller`.
    pub fn holds(&self, process: &Process<impl Files>, controller: &str) -> bool {
        let is_inside = |(head, rest): (&[u8], &[u8])| hash(head) == self.hash && matches!(rest, [] | [b'/', ..]);
        with_group(process, controller, |path| path.split_at_checked(self.len).is_some_and(is_inside)).unwrap_or(false)
    }
}

/// `micros` of CPU time in every `period`.
#[derive(Clone, Debug)]
pub struct Quota {
    micros: u64,
    period: u64,
    pub group: Group,
    /// Whether that is the process's own cgroup, and not an ancestor.
    pub is_own: bool,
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

/// A figure that version 2 writes as `max`, and version 1 as `max` or -1, where there is no limit.
pub(super) fn number_or_max(text: &[u8]) -> Limit<u64> {
    if matches!(text, b"max" | b"-1") { Limit::Absent } else { number(text).into() }
}

/// The tightest quota. Version 2 has `cpu.max`, which holds `QUOTA PERIOD`; version 1 has a file for each.
#[inline(never)]
pub fn quota(process: &Process<impl Files>) -> Found<Quota> {
    let (mut tightest, mut is_own) = (None::<Quota>, true);
    let positive = |text: Option<&[u8]>| text.and_then(number).filter(|&figure: &u64| figure > 0);
    let period = |line: &[u8]| positive(Some(line)).into();
    let set = |line: &[u8]| if line == b"-1" { Limit::Absent } else { period(line) };
    let fault = for_each_level(process, "cpu", &mut |level| {
        let figures = match level.version {
            Version::V2 => level.limit("cpu.max", |line| match words(line).next() {
                Some(b"max") => Limit::Absent,
                micros => positive(micros).zip(positive(words(line).nth(1))).into(),
            }),
            Version::V1 => level
                .limit("cpu.cfs_quota_us", set)
                .and_then(|it| Some((it, level.limit("cpu.cfs_period_us", period)?))),
        };
        if let Some((micros, period)) = figures {
            let found = Quota { micros, period, group: level.name(), is_own };
            if tightest.as_ref().is_none_or(|old| found.hundredths() < old.hundredths()) {
                tightest = Some(found);
            }
        }
        is_own = false;
    });
    Found { limit: tightest, fault }
}

/// In whole CPUs, or the most where there is none.
#[inline(never)]
pub fn quota_cpus(process: &Process<impl Files>) -> usize {
    quota(process).limit.map_or(usize::MAX, |quota| quota.cpus())
}

/// The `cpu.shares` or `cpu.weight` of the innermost group that has one.
pub fn weight(process: &Process<impl Files>) -> Option<(Version, u32)> {
    find(process, "cpu", |level| Some((level.version, level.read(level.pick("cpu.shares", "cpu.weight"), number)?)))
}

/// Visits each `pids.max` that is set, innermost first, with its `pids.current`.
pub fn for_each_pids_limit(process: &Process<impl Files>, visit: &mut dyn FnMut(u64, u64, Group)) -> Option<Fault> {
    for_each_level(process, "pids", &mut |level| {
        if let Some(max) = level.limit("pids.max", number_or_max) {
            visit(max, level.limit("pids.current", number_or_max).unwrap_or(0), level.name());
        }
    })
}

/// Whether `group` has ever reached its `pids.max`. Linux tells from 6.1.
pub fn has_been_full(process: &Process<impl Files>, group: &Group, max: u64) -> bool {
    find(process, "pids", |level| (level.group.len() == group.len).then(|| level.read("pids.peak", number))?)
        >= Some(max)
}

/// Whether `CONFIG_RT_GROUP_SCHED` gives the process's own group no real-time CPU time.
pub fn lacks_realtime_share(process: &Process<impl Files>) -> bool {
    find(process, "cpu", |level| level.read("cpu.rt_runtime_us", number)) == Some(0i64)
}

/// Lends `look` the path of the process's group for `controller`.
pub fn with_group<T>(process: &Process<impl Files>, controller: &str, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
    with_buffers(process.files, |buffers| {
        buffers.read_group(process, controller).or_note(b"", &mut None).map(|_| look(buffers.group))
    })?
}

/// One cgroup of a walk.
pub struct Level<'a, F> {
    files: &'a F,
    pub version: Version,
    pub folder: &'a mut Path,
    pub group: &'a [u8],
    /// No ancestor of it is in sight.
    pub is_top: bool,
    fault: &'a mut Option<Fault>,
    line: &'a mut [u8],
}

impl<F: Files> Level<'_, F> {
    pub fn name(&self) -> Group {
        Group::new(self.group)
    }

    /// The first for version 1, and the second for version 2.
    pub fn pick<T>(&self, first: T, second: T) -> T {
        if self.version == Version::V1 { first } else { second }
    }

    /// The first answer that `parse` gives for a line of one of its files.
    pub fn read<T>(&mut self, name: &str, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        Lines::new(&mut self.with_path(name, |files, path, _| files.open(path.as_c_str()).ok())?, self.line).find(parse)
    }

    /// A limit in a file of one line. The file is missing where its controller is not on for this group.
    pub fn limit<T>(&mut self, name: &str, parse: impl Fn(&[u8]) -> Limit<T>) -> Option<T> {
        self.with_path(name, |files, path, fault| {
            let limit = files.limit(path.as_c_str(), &mut [0; 48], |lines| {
                lines.find(|it| Some(parse(it))).unwrap_or(Limit::Malformed)
            });
            if matches!(limit, Limit::Unreadable(Errno::ENOENT)) { None } else { limit.or_note(path, fault) }
        })
    }

    fn with_path<T>(&mut self, name: &str, work: impl FnOnce(&F, &Path, &mut Option<Fault>) -> Option<T>) -> Option<T> {
        let len = self.folder.len();
        self.folder.push_all(&[b"/", name.as_bytes()])?;
        let value = work(self.files, self.folder, self.fault);
        self.folder.truncate(len);
        value
    }
}

/// The answer that `look` gives for the innermost group that has one.
#[inline(never)]
pub fn find<F: Files, T>(
    process: &Process<F>,
    controller: &str,
    look: impl Fn(&mut Level<F>) -> Option<T>,
) -> Option<T> {
    let mut found = None;
    for_each_level(process, controller, &mut |level| found = found.take().or_else(|| look(level)));
    found
}

/// Visits the process's group for `controller`, then each visible ancestor. Gives the first fault that was met.
pub fn for_each_level<F: Files>(
    process: &Process<F>,
    controller: &str,
    visit: &mut dyn FnMut(&mut Level<F>),
) -> Option<Fault> {
    let (mut fault, list) = (None, process.path("cgroup"));
    let walked = with_buffers(process.files, |buffers| -> Option<()> {
        let version = buffers.read_group(process, controller).or_note(&list, &mut fault)?;
        let found = buffers.locate(process.files, version, controller);
        let mut below =
            found.or_note(if buffers.folder.is_empty() { USUAL_MOUNT } else { buffers.folder }, &mut fault)?;
        let (files, mut group, folder, line) =
            (process.files, &**buffers.group, &mut *buffers.folder, &mut *buffers.line);
        loop {
            visit(&mut Level { files, version, folder, group, is_top: below == 0, fault: &mut fault, line });
            let last = group.iter().rev().position(|&byte| byte == b'/')? + 1;
            below = below.checked_sub(last)?;
            group = group.get(..group.len() - last)?;
            folder.truncate(folder.len() - last);
        }
    });
    if walked.is_none() {
        Limit::<()>::Unreadable(Errno::ENOMEM).or_note(&list, &mut fault);
    }
    fault
}

fn with_buffers<T>(files: &impl Files, work: impl FnOnce(&mut Buffers) -> T) -> Option<T> {
    files.with_scratch(|(line, paths): &mut ([u8; PATH_MAX], [MaybeUninit<Path>; 3])| {
        let [group, folder, candidate] = paths.each_mut().map(|path| path.write(Text::new()));
        work(&mut Buffers { line, group, folder, candidate })
    })
}

impl Buffers<'_> {
    /// Sets `group`. Version 1 wins on a hybrid host, as it does in the kernel.
    fn read_group(&mut self, process: &Process<impl Files>, controller: &str) -> Limit<Version> {
        process.files.limit(process.path("cgroup").as_c_str(), self.line, |lines| {
            let mut found = Limit::Absent;
            lines.find(|line| {
                let (version, group) = parse_membership(line, controller)?;
                found = self.group.set(group).map(|()| version).into();
                (version == Version::V1).then_some(())
            });
            found
        })
    }

    /// Sets `folder` to where `group` is in the mount that shows most of its ancestors, and gives how many bytes of
    /// that lie below the mount point. The mounts are the reader's own, even where the group is another process's.
    fn locate(&mut self, files: &impl Files, version: Version, controller: &str) -> Limit<usize> {
        let (mut mounts, mut best) = match files.open(MOUNTS) {
            Ok(file) => (file, None),
            Err(error) => {
                self.folder.set(MOUNTS.to_bytes());
                return Limit::Unreadable(error);
            }
        };
        Lines::new(&mut mounts, self.line).find(|line| {
            let mount = Mount::parse(line, version, controller)?;
            let below = mount.below(self.group).filter(|below| Some(below.len()) > best)?;
            mount.write_point(self.candidate).and_then(|()| self.candidate.push_all(&[below, MEMBERS]))?;
            // A later mount may cover it.
            files.stat(self.candidate.as_c_str())?;
            best = self.folder.set(self.candidate.strip_suffix(MEMBERS)?).map(|()| below.len());
            // The usual mount shows every ancestor, and ends the scan early.
            best.filter(|&len| len == self.group.len())
        });
        best.map_or(Limit::Unreadable(Errno::ENOENT), Limit::Set)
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
        (quota(&process).limit.map(|quota| format!("{quota} {}", quota.group)), pids)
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

    fn fault(tree: &Tree) -> Option<String> {
        let found = quota(&Process::this(tree));
        assert!(found.limit.is_none());
        found.fault.map(|fault| fault.to_string())
    }

    #[test]
    fn absent_unreadable_and_malformed_limits_are_told_apart() {
        let (docker, file) = (|| Tree::layout("docker-v2"), "/sys/fs/cgroup/cpu.max");
        assert_eq!(fault(&docker().with(file, "max 100000")), None);
        assert_eq!(fault(&docker().failing(file, Errno::ENOENT)), None);
        for text in ["", "0 100000", "100000 0", "-5 100000", "100000", "1e5 1e5", "\u{0}"] {
            assert_eq!(fault(&docker().with(file, text)).unwrap(), format!("{file} makes no sense"), "{text:?}");
        }
        for (tree, expected) in [
            (docker().failing(file, Errno::EACCES), "/sys/fs/cgroup/cpu.max could not be read (EACCES)"),
            (docker().with("/proc/self/mountinfo", ""), "/sys/fs/cgroup could not be read (ENOENT)"),
            (Tree::default(), "/proc/self/cgroup could not be read (ENOENT)"),
        ] {
            assert_eq!(fault(&tree).unwrap(), expected);
        }
    }

    #[test]
    fn a_group_holds_its_descendants_and_not_its_namesakes() {
        let tree = Tree::default().with("/proc/1/cgroup", "0::/job/step").with("/proc/2/cgroup", "0::/job2");
        assert!(Group::new(b"/job").holds(&Process::with_pid(&tree, 1), "pids"));
        assert!(!Group::new(b"/job").holds(&Process::with_pid(&tree, 2), "pids"));
        assert!(Group::new(b"").holds(&Process::with_pid(&tree, 2), "pids"));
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
            prop_assert_eq!(quota(&Process::this(&tree)).limit.map(|quota| quota.cpus()), expected);
        }
    }
}
