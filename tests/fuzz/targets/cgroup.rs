//! The whole budget, from cgroup and `/proc` files that the input gives, with a NUL between each and the next.
#![no_main]

use std::ffi::CStr;
use tamer_core::budget::fit::{Asker, Budget};
use tamer_core::errno::Errno;
use tamer_core::log::Cause;
use tamer_core::proc::launcher::Launch;
use tamer_core::proc::memory::Memory;
use tamer_core::proc::{Files, Process, Stat};
use tamer_core::settings::Settings;

const FILES: [&str; 16] = [
    "/cgroup",
    "/mountinfo",
    "/cpu.max",
    "/pids.max",
    "/pids.current",
    "/cpu.cfs_quota_us",
    "/cpu.cfs_period_us",
    "/limits",
    "/status",
    "/uid_map",
    "/stat",
    "/loadavg",
    "/cpu.weight",
    "/memory.max",
    "/memory.current",
    "/memory.stat",
];

struct Input<'a>(&'a [u8]);

impl<'a> Files for Input<'a> {
    type File = &'a [u8];

    fn open(&self, path: &CStr) -> Result<&'a [u8], Errno> {
        let index = FILES.iter().position(|name| path.to_bytes().ends_with(name.as_bytes()));
        index.and_then(|index| self.0.split(|&byte| byte == 0).nth(index)).ok_or(Errno::ENOENT)
    }

    fn stat(&self, path: &CStr) -> Option<Stat> {
        (!path.to_bytes().starts_with(b"/gone")).then(Stat::default)
    }

    fn for_each_name(&self, _: &CStr, visit: &mut dyn FnMut(&[u8])) {
        [b"1", b"2"].into_iter().for_each(|name| visit(name));
    }

    fn with_array<V: bytemuck::Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        Some(work(&mut (0..len).map(|_| V::zeroed()).collect::<Vec<_>>()))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (settings, launch) = (Settings { share_cpus: true, take_request: true, ..Settings::DEFAULT }, Launch::NONE);
    let mut budget = Budget::UNBOUNDED;
    budget.fit(&Process::this(&Input(input)), &Asker::new(64, &settings, &launch));
    assert!(Memory::of_cgroup(&Process::this(&Input(input))).limit.is_none_or(|memory| memory.free <= memory.total));
    assert!((1..=64).contains(&budget.cpus));
    budget.explain(&mut |_, why, fix| assert!(!format!("{why}{fix}").is_empty()));
});
