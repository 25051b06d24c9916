//! What a build's processes use, and whether the OOM killer has been at them.

use super::lines::Lines;
use super::mounts::Version;
use super::{Files, Process, cgroup};
use crate::text::{number, words};

/// From `/proc/PID/stat`: `PID (NAME) STATE PARENT ...`, with four CPU times from field 14 and the threads in field 20.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Zeroable)]
pub struct Activity {
    pub parent: u32,
    pub threads: u32,
    /// With that of the children that it has reaped.
    pub cpu_ms: u64,
    /// It is running, or waiting for a CPU or a disk.
    pub is_busy: bool,
}

impl Activity {
    #[inline(never)]
    pub fn of(process: &Process<impl Files>) -> Option<Self> {
        let (mut file, mut buffer) = (process.files.open(process.path("stat").as_c_str()).ok()?, [0; 384]);
        let mut record = Lines::new(&mut file, &mut buffer).ended_by(0);
        let mut fields = words(record.next_piece()?.bytes.rsplit(|&byte| byte == b')').next()?);
        let (is_busy, parent) = (matches!(fields.next()?, b"R" | b"D"), number(fields.next()?)?);
        let ticks = fields.by_ref().skip(9).take(4).filter_map(number).fold(0, u64::saturating_add);
        Some(Self { parent, threads: number(fields.nth(2)?)?, cpu_ms: ticks.saturating_mul(10), is_busy })
    }
}

/// A process's own resident memory, and its mapped files, in KiB. A zombie has neither.
#[inline(never)]
pub fn resident(process: &Process<impl Files>) -> (u64, u64) {
    let (mut all, kib) = (0, |line: &[u8], key: &[u8]| number::<u64>(words(line.strip_prefix(key)?).next()?));
    let files = process.files.find::<768, _>(process.path("status").as_c_str(), |line| {
        all = kib(line, b"VmRSS:").unwrap_or(all);
        kib(line, b"RssFile:")
    });
    (all.saturating_sub(files.unwrap_or(0)), files.unwrap_or(0))
}

/// The percentage of a CPU that the process has had when it wanted one. `schedstat` reads `RAN WAITED SLICES`.
pub fn cpu_share(process: &Process<impl Files>) -> Option<u64> {
    process.files.find::<96, _>(process.path("schedstat").as_c_str(), |line| {
        let mut times = words(line).map(number::<u64>);
        let (ran, waited) = (times.next()??, times.next()??);
        (ran > 0 || waited > 0).then(|| ran.saturating_mul(100) / ran.saturating_add(waited))
    })
}

/// The pid that was handed out last, which ends `/proc/loadavg`.
pub fn newest_pid(files: &impl Files) -> Option<u32> {
    files.find::<96, _>(c"/proc/loadavg", |line| number(words(line).nth(4)?))
}

/// How many processes the OOM killer has ended in the process's own cgroup. Linux tells from 4.13.
#[inline(never)]
pub fn oom_kills(process: &Process<impl Files>) -> Option<u64> {
    let mut kills = None;
    cgroup::for_each_level(process, "memory", &mut |level| {
        let file = if level.version == Version::V1 { "memory.oom_control" } else { "memory.events" };
        kills = kills.or_else(|| level.read(file, |line| number(line.strip_prefix(b"oom_kill ")?)));
    });
    kills
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;

    #[test]
    fn a_process_is_read_whatever_its_name() {
        let tree = Tree::default()
            .with("/proc/self/stat", "9 (a) S\n(b) D 7 9 9 0 -1 4194304 80 0 0 0 11 2 30 4 20 0 3 0 555")
            .with("/proc/self/status", "Name:\tx\nVmRSS:\t  900 kB\nRssAnon:\t 600 kB\nRssFile:\t 250 kB\n")
            .with("/proc/self/schedstat", "300 900 4");
        let process = Process::this(&tree);
        assert_eq!(Activity::of(&process), Some(Activity { parent: 7, threads: 3, cpu_ms: 470, is_busy: true }));
        assert_eq!((resident(&process), cpu_share(&process)), ((650, 250), Some(25)));
    }

    #[test]
    fn kills_are_counted_on_both_versions() {
        let v2 = Tree::layout("docker-v2").with("/sys/fs/cgroup/memory.events", "oom 9\noom_kill 2\noom_group_kill 0");
        let v1 = Tree::default()
            .with("/proc/self/cgroup", "4:memory:/")
            .with("/proc/self/mountinfo", "1 2 0:3 / /m rw - cgroup cgroup rw,memory")
            .with("/m/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3");
        assert_eq!([v2, v1].map(|tree| oom_kills(&Process::this(&tree))), [Some(2), Some(3)]);
    }
}
