//! Facts about the whole machine.

use super::Files;
use crate::cpus::parse_list;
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

/// The tasks of all users and containers. `/proc/loadavg` reads `0.1 0.2 0.3 RUNNING/ALL LAST-PID`.
pub fn tasks(files: &impl Files) -> Option<u64> {
    files.find::<96, _>(c"/proc/loadavg", |line| number(split_once(words(line).nth(3)?, b'/')?.1))
}

pub fn name(files: &impl Files) -> Text<66> {
    files.find::<66, _>(c"/proc/sys/kernel/hostname", |name| Some(Text::tail_of(name))).unwrap_or_default()
}

/// The host's memory and what is available of it, in bytes. `/proc/meminfo` has lines of `KEY: NUMBER kB`.
#[inline(never)]
pub fn memory(files: &impl Files) -> Option<(u64, u64)> {
    let bytes = |line: &[u8], key: &[u8]| number::<u64>(words(line.strip_prefix(key)?).next()?)?.checked_mul(1024);
    let mut total = None;
    let available = files.find::<128, _>(c"/proc/meminfo", |line| {
        total = total.or_else(|| bytes(line, b"MemTotal:"));
        bytes(line, b"MemAvailable:")
    });
    Some((total?, available.or(total)?))
}

pub fn yama_scope(files: &impl Files) -> u64 {
    files.number(c"/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0)
}
