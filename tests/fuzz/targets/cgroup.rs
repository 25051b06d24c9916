//! The whole budget, from cgroup and `/proc` files that the input gives, with a NUL between each and the next.
#![no_main]

use std::ffi::CStr;
use tamer_core::limits::launcher::Launch;
use tamer_core::limits::{Files, Process, Stat};
use tamer_core::log::Cause;
use tamer_core::policy::budget::{Asker, Budget};
use tamer_core::settings::Settings;

const FILES: [&str; 12] = [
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
];

struct Input<'a>(&'a [u8]);

impl<'a> Files for Input<'a> {
    type File = &'a [u8];

    fn open(&self, path: &CStr) -> Option<&'a [u8]> {
        self.0.split(|&byte| byte == 0).nth(FILES.iter().position(|name| path.to_bytes().ends_with(name.as_bytes()))?)
    }

    fn stat(&self, path: &CStr) -> Option<Stat> {
        (!path.to_bytes().starts_with(b"/gone")).then(Stat::default)
    }

    fn for_each_pid(&self, visit: &mut dyn FnMut(u32)) {
        (1..3).for_each(visit);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let asker = Asker { mask: 64, settings: &Settings::DEFAULT, launch: &Launch::NONE, parent: None, freed_tasks: 0 };
    let budget = Budget::work_out(&Process::this(&Input(input)), &asker);
    assert!((1..=64).contains(&budget.cpus));
    budget.bound.tell(&mut |_, why, fix| assert!(!format!("{why}{fix}").is_empty()));
});
