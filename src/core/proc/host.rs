//! Facts about the whole machine.

use super::Files;
use crate::cpus::{Cpus, parse_list};
use crate::text::{Text, number, split_once, words};
use core::ffi::CStr;

pub const ONLINE: &CStr = c"/sys/devices/system/cpu/online";

#[inline(never)]
pub fn online_cpus(files: &impl Files) -> Option<usize> {
    files.find::<1024, _>(ONLINE, |list| Some(parse_list(list)?.map(Iterator::count).sum())).filter(|&count| count > 0)
}

/// Whether `isolcpus=` sets aside a CPU that `wanted` picks.
#[inline(never)]
pub fn isolates_any(files: &impl Files, wanted: impl Fn(usize) -> bool) -> bool {
    let search = |list: &[u8]| parse_list(list)?.flatten().find(|&cpu| wanted(cpu));
    files.find::<1024, _>(c"/sys/devices/system/cpu/isolated", search).is_some()
}

/// Whether `cpu` is known to be the lowest on its core, of those `allowed`.
pub fn starts_core(files: &impl Files, cpu: usize, allowed: &impl Cpus) -> bool {
    let path = Text::<64>::of(format_args!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    files.find::<64, _>(path.as_c_str(), |list| parse_list(list)?.flatten().find(|&it| allowed.has(it))) == Some(cpu)
}

/// The tasks of all users and containers. `/proc/loadavg` reads `0.1 0.2 0.3 RUNNING/ALL LAST-PID`.
pub fn tasks(files: &impl Files) -> Option<u64> {
    files.find::<96, _>(c"/proc/loadavg", |line| number(split_once(words(line).nth(3)?, b'/')?.1))
}

pub fn name(files: &impl Files) -> Text<66> {
    files.find::<66, _>(c"/proc/sys/kernel/hostname", |name| Some(Text::tail_of(name))).unwrap_or_default()
}

/// The host's memory and what is available of it, in bytes.
#[inline(never)]
pub fn memory(files: &impl Files) -> Option<(u64, u64)> {
    let [total, available] = files.figures::<128, _>(c"/proc/meminfo", ["MemTotal", "MemAvailable"]);
    Some((total?.checked_mul(1024)?, available.or(total)?.checked_mul(1024)?))
}

pub fn yama_scope(files: &impl Files) -> u64 {
    files.number(c"/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0)
}
