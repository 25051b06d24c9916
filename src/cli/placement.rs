//! Which CPUs to confine a process to. The first few would be every job's choice.

use crate::tasks::{self, Mask};
use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, thread};
use tamer_core::cpus::{Cpus, insert};
use tamer_core::pins::System;
use tamer_sys::Linux;

const SAMPLE: Duration = Duration::from_millis(100);
/// A sample is ten ticks of each CPU, so a finer scale would rank noise.
const BUSY_STEPS: f64 = 4.0;

#[derive(Default)]
pub struct Ranking {
    /// The share of the sample for which each CPU was busy.
    busy: BTreeMap<usize, f64>,
    /// The masks that `tamer confine` gave to other services.
    taken: Vec<Mask>,
    /// The masks of the other processes that can't move to just any CPU.
    bound: Vec<Mask>,
    /// Ties go round from the CPU that the scheduler chose for us, so that jobs which start together spread out.
    first: usize,
}

impl Ranking {
    /// Takes a tenth of a second. The processes to be `placed` are not in their own way.
    pub fn now(taken: &[Mask], placed: &[u32]) -> Self {
        let (first, before) = (Linux.current_cpu(), ticks_now());
        thread::sleep(SAMPLE);
        let busy = busy_shares(&before, &ticks_now());
        let mask_if_bound = |pid| {
            // A kernel thread has no memory, and there are some on every CPU.
            let is_program = || tasks::process(pid).status_number("VmSize").is_some();
            tasks::mask_of(pid).filter(|mask| mask.count() < busy.len() && is_program())
        };
        let bound = tasks::other_pids().filter(|pid| !placed.contains(pid)).filter_map(mask_if_bound).collect();
        Self { busy, taken: taken.into(), bound, first }
    }

    /// The `count` CPUs of `allowed` with the fewest confined services, and among those the least load.
    pub fn best(&self, allowed: &[u8], count: usize) -> Mask {
        let mut cpus: Vec<_> = allowed.cpus().collect();
        cpus.sort_by_cached_key(|&cpu| {
            (self.taken.iter().filter(|mask| mask.has(cpu)).count(), self.load(cpu), cpu < self.first)
        });
        let mut mask = vec![0; allowed.len()];
        cpus.into_iter().take(count).for_each(|cpu| insert(&mut mask, cpu));
        mask
    }

    /// In thousandths of a CPU. A bound process may be idle now and busy later, so each counts, but any number of
    /// idle ones for less than a busy CPU.
    fn load(&self, cpu: usize) -> u64 {
        let busy = (self.busy.get(&cpu).unwrap_or(&0.0) * BUSY_STEPS).floor() / BUSY_STEPS;
        let claims: f64 = self.bound.iter().filter(|mask| mask.has(cpu)).map(|mask| 1.0 / mask.count() as f64).sum();
        ((busy + claims / (1.0 + claims)) * 1000.0) as u64
    }
}

/// Each CPU's idle and total ticks, from lines of `cpuN USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...`.
fn ticks(stat: &str) -> BTreeMap<usize, (u64, u64)> {
    let parse = |line: &str| {
        let (cpu, fields) = line.strip_prefix("cpu")?.split_once(' ')?;
        let ticks: Vec<u64> = fields.split(' ').take(8).map_while(|field| field.parse().ok()).collect();
        Some((cpu.parse().ok()?, (ticks.get(3..5)?.iter().sum(), ticks.iter().sum())))
    };
    stat.lines().filter_map(parse).collect()
}

pub fn busy_shares(before: &BTreeMap<usize, (u64, u64)>, after: &BTreeMap<usize, (u64, u64)>) -> BTreeMap<usize, f64> {
    let share = |(&cpu, &(idle, total)): (&usize, &(u64, u64))| {
        let (was_idle, was_total) = *before.get(&cpu)?;
        let (idle, total) = (idle.saturating_sub(was_idle), total.saturating_sub(was_total));
        Some((cpu, total.saturating_sub(idle) as f64 / total.max(1) as f64))
    };
    after.iter().filter_map(share).collect()
}

pub fn ticks_now() -> BTreeMap<usize, (u64, u64)> {
    ticks(&fs::read_to_string("/proc/stat").unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranking(busy: [f64; 4], taken: &[u8], bound: &[u8], first: usize) -> Ranking {
        let masks = |bytes: &[u8]| bytes.iter().map(|&byte| vec![byte]).collect();
        Ranking { busy: busy.into_iter().enumerate().collect(), taken: masks(taken), bound: masks(bound), first }
    }

    #[test]
    fn the_least_busy_allowed_cpus_are_chosen() {
        assert_eq!(ranking([0.0, 0.9, 0.3, 0.6], &[], &[], 0).best(&[0b1110], 2), [0b1100]);
    }

    #[test]
    fn a_confined_services_cpu_comes_last_even_when_it_is_idle() {
        assert_eq!(ranking([0.0, 1.0, 1.0, 1.0], &[0b0001], &[], 0).best(&[0b1111], 3), [0b1110]);
    }

    #[test]
    fn idle_bound_processes_count_but_less_than_a_busy_one() {
        assert_eq!(ranking([0.0; 4], &[], &[0b0011], 0).best(&[0b1111], 2), [0b1100]);
        assert_eq!(ranking([0.0, 1.0, 0.0, 0.0], &[], &[1, 1, 1, 1, 2], 0).best(&[0b0011], 1), [0b0001]);
    }

    #[test]
    fn ties_go_round_from_the_current_cpu() {
        assert_eq!(ranking([0.1, 0.0, 0.0, 0.1], &[], &[], 3).best(&[0b1111], 2), [0b1001]);
    }

    #[test]
    fn waiting_for_a_disk_is_idle_and_guest_time_is_not_counted_twice() {
        let before = ticks("cpu  9 9 9 9 9\ncpu0 5 0 5 50 0 0 0 0 0 0\ncpu2 0 0 0 0 0 0 0 0 0 0\nintr 1");
        let after = ticks("cpu  9 9 9 9 9\ncpu0 10 0 5 52 3 0 0 0 5 0\ncpu2 0 0 0 0 0 0 0 0 0 0\ncpu3 1 1 1 1 1");
        assert_eq!(busy_shares(&before, &after), BTreeMap::from([(0, 0.5), (2, 0.0)]));
    }
}
