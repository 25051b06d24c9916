//! The machine's memory, for a program that sees its limit as that.

use super::cpu_files::Output;
use crate::call::callers::{CallerFlag, Names};
use crate::call::{Call, Pass, REPORTING};
use crate::log::{Cause, Explainer, Kind, System};
use crate::proc::launcher::Launch;
use crate::proc::lines::{Lines, Source};
use crate::proc::memory::{Memory, SetBy};
use crate::proc::{Files, Found, Process, host};
use crate::settings::Fitted;
use crate::text::{Lossy, is_among, number, split_once, words};
use core::fmt::Write;

/// These take a share of the machine's memory, and give the same output with less. With each, the options by which the
/// user says how much, and the MiB below which it refuses to run.
const SIZED_BY_THE_HOST: [(&str, &str, u64); 3] = [
    ("sort", "", 0),
    ("mksquashfs sqfstar", "-mem -*-queue", 64),
    ("magick magick-im* convert convert-im* mogrify mogrify-im* montage montage-im* composite composite-im* gm", "", 0),
];

pub fn is_sized_by_the_host(program: &[u8]) -> bool {
    SIZED_BY_THE_HOST.iter().any(|(names, ..)| is_among(names, program))
}

/// For such a program, the least memory to report, in bytes. mksquashfs refuses a `-mem` that is near the total.
#[inline(never)]
pub fn least_for(program: Names, process: &Process<impl Files>) -> Option<u64> {
    let (_, options, least) =
        SIZED_BY_THE_HOST.iter().find(|(names, ..)| program.iter().any(|it| is_among(names, it)))?;
    let has_own_size = !options.is_empty() && process.has_argument(&|it| is_among(options, it));
    (!has_own_size).then_some(least << 20)
}

/// The cgroup's limit, or else the scheduler's, where that is below the host's memory.
#[inline(never)]
pub fn work_out(process: &Process<impl Files>, launch: &Launch) -> Found<Memory> {
    let mut found = Memory::of_cgroup(process);
    fit_host(process, launch, &mut found.limit);
    found
}

/// Apart, so that its copies are not on the stack while the cgroups are walked.
#[inline(never)]
fn fit_host(process: &Process<impl Files>, launch: &Launch, limit: &mut Option<Memory>) {
    let (total, available) = host::memory(process.files).unwrap_or((u64::MAX, u64::MAX));
    let is_below_host = |memory: &Memory| memory.total < total;
    let of_job = || Memory::of_job(process, launch.job.as_ref()?).filter(is_below_host);
    *limit = limit.take().filter(is_below_host).or_else(of_job).map(|it| Memory { free: it.free.min(available), ..it });
}

/// The cache is in what is free already, and programs add these to that.
const CACHES: &str = "Buffers Cached SwapCached SReclaimable KReclaimable Active(file) Inactive(file) FilePages";
const PARTS_IN_USE: &str = "Active Inactive Active(anon) Inactive(anon) AnonPages Mapped Shmem Slab SUnreclaim";

/// `/proc/meminfo` has lines of `KEY: NUMBER kB`. A NUMA node's has `Node N` before each, and it gets the same part of
/// the limit as it has of the `host`'s bytes, which are given only for a node.
#[inline(never)]
pub fn write_meminfo(memory: &Memory, host: Option<u64>, real: &mut dyn Source, to: &mut Output) -> Option<()> {
    let (mut buffer, mut on_node) = ([0; 512], 0);
    let mut lines = Lines::new(real, &mut buffer);
    while let Some(piece) = lines.next_piece() {
        let field = split_once(piece.bytes, b':').filter(|(_, value)| value.ends_with(b"kB"));
        let changed = field.and_then(|(label, value)| {
            let (key, kib) = (words(label).last()?, number::<u64>(words(value).next()?)?);
            on_node = if key == b"MemTotal" { kib >> 10 } else { on_node };
            let part = |kib: u64| host.map_or(kib, |host| kib.saturating_mul(on_node) / (host >> 20).max(1));
            let (total, free) = (part(memory.total >> 10), part(memory.free >> 10));
            Some(match key {
                b"MemTotal" => (label, total),
                b"MemFree" | b"MemAvailable" => (label, free),
                b"MemUsed" => (label, total.saturating_sub(free)),
                _ if is_among(CACHES, key) => (label, 0),
                _ if host.is_some() || is_among(PARTS_IN_USE, key) => (label, kib.min(total.saturating_sub(free))),
                _ => return None,
            })
        });
        let width = |label: &[u8]| if host.is_some() { 30usize } else { 23 }.saturating_sub(label.len());
        match changed {
            Some((label, figure)) => writeln!(to, "{}:{figure:1$} kB", Lossy(label), width(label)).ok()?,
            None => to.put_piece(&piece)?,
        }
    }
    Some(())
}

impl Cause for SetBy {
    fn explain(&self, to: Explainer) {
        match self {
            Self::Cgroup(group) => explain!(to, "memory_limit", ("that is the limit of cgroup {group}"), ("")),
            Self::Scheduler(it) => explain!(to, it.code, ("{} gave that on this host", it.name), ("")),
        }
    }
}

/// The memory to report in place of the host's.
#[inline]
pub fn memory(call: &Call<impl System>) -> Result<Memory, Pass> {
    let answer = if may_see_limit(call) { read(call) } else { Err(Pass::HostsMemory) };
    call.answered("memory", answer, |memory, say| {
        say(format_args!("asked about memory, and {} MiB is the total", memory.total >> 20), &memory.set_by);
    })
}

#[inline]
pub(crate) fn may_see_limit(call: &Call<impl System>) -> bool {
    match call.state.settings.memory {
        Fitted::Known => call.state.names().into_iter().any(is_sized_by_the_host),
        memory => memory == Fitted::All,
    }
}

#[inline(never)]
fn read(call: &Call<impl System>) -> Result<Memory, Pass> {
    call.outside_sandbox()?;
    (!call.sees_host()).then_some(()).ok_or(Pass::SeesHost)?;
    let least = least_for(call.state.names(), &call.process());
    (least.is_some() || call.state.settings.memory == Fitted::All).then_some(()).ok_or(Pass::HostsMemory)?;
    let mut found = work_out(&call.process(), &call.state.launch);
    if let Some(memory) = &mut found.limit {
        memory.total = memory.total.max(least.unwrap_or(0));
    }
    if let Some(fault) = &found.fault {
        call.note(
            Kind::Budget,
            0,
            format_args!("a memory limit binds nothing"),
            cause!("unreadable", ("{fault}"), ("")),
        );
    }
    let memory = found.limit.as_ref().ok_or(Pass::NoMemoryLimit)?;
    if matches!(memory.set_by, SetBy::Cgroup(_)) && call.caller_has(CallerFlag::ReadsMemoryLimit) {
        return Err(Pass::ReadsMemoryLimit);
    }
    let what = format_args!("{} MiB of memory", memory.total >> 20);
    call.announce(Kind::Budget, memory.total, REPORTING, what, &memory.set_by);
    found.limit.filter(|_| call.state.acts()).ok_or(Pass::Observing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Tree, launch, written};

    const HOST: &str = "MemTotal:        8388608 kB\nMemFree:              10 kB\nMemAvailable:     409600 kB\n\
                        Cached:          4000000 kB\nActive:          2000000 kB\nHugePages_Total:       0\n";

    fn memory(limit: &str, variables: &str) -> Option<Memory> {
        let tree = Tree::layout("docker-v2").with("/proc/meminfo", HOST).with("/sys/fs/cgroup/memory.max", limit);
        work_out(&Process::this(&tree), &launch(variables, &tree)).limit
    }

    #[test]
    fn a_schedulers_figure_counts_only_where_no_cgroup_binds() {
        let job = "SLURM_JOB_ID=7;SLURM_MEM_PER_NODE=100";
        for (limit, variables, mebibytes) in
            [("536870912", job, Some(512)), ("max", job, Some(100)), ("max", "", None), ("99999999999", "", None)]
        {
            assert_eq!(memory(limit, variables).map(|memory| memory.total >> 20), mebibytes, "{limit}");
        }
    }

    #[test]
    fn meminfo_adds_up_to_the_limit_and_promises_no_more_than_the_host_has() {
        let text =
            written(|to| write_meminfo(&memory("536870912", "").unwrap(), None, &mut HOST.as_bytes(), to)).unwrap();
        let expected = "MemTotal:         524288 kB\nMemFree:          409600 kB\nMemAvailable:     409600 kB\n\
                        Cached:                0 kB\nActive:           114688 kB\nHugePages_Total:       0\n";
        assert_eq!(text, expected);
    }
}
