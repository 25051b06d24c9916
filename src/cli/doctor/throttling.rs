//! What `cpu.stat` has recorded: since the cgroup was made, and over a sample taken now.

use super::culprit::{Culprit, Usage};
use crate::cgroups::{Cgroup, counter_in};
use serde::Serialize;
use std::thread;
use std::time::{Duration, Instant};

/// Ten periods of the usual length.
const SAMPLE: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
pub struct Throttling {
    pub cgroup: Cgroup,
    /// In CPUs. `None` if it has been lifted.
    pub quota: Option<f64>,
    pub total: Periods,
    /// All zeros, with no sample taken, if no cgroup has ever been throttled.
    pub now: Periods,
    pub busiest: Option<Culprit>,
}

/// The kernel counts only the periods in which the cgroup ran.
#[derive(Serialize, Clone, Copy, Default, Debug, PartialEq)]
pub struct Periods {
    pub periods: u64,
    pub throttled: u64,
    /// Summed over the CPUs.
    pub lost_seconds: f64,
}

impl Periods {
    fn of(cgroup: &Cgroup) -> Option<Self> {
        let stat = cgroup.text(&["cpu.stat"])?;
        let counter = |key| counter_in(&stat, key);
        let micros = counter("throttled_usec").or_else(|| Some(counter("throttled_time")? / 1000))?;
        Some(Self {
            periods: counter("nr_periods")?,
            throttled: counter("nr_throttled")?,
            lost_seconds: micros as f64 / 1e6,
        })
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            periods: self.periods.saturating_sub(earlier.periods),
            throttled: self.throttled.saturating_sub(earlier.throttled),
            lost_seconds: (self.lost_seconds - earlier.lost_seconds).max(0.0),
        }
    }

    pub fn share(self) -> f64 {
        self.throttled as f64 / self.periods.max(1) as f64
    }

    /// More than one period in twenty, and for 5 ms each. A process that just fills its quota is stopped in many
    /// periods, but only for a moment.
    pub fn is_harmful(self) -> bool {
        self.throttled > 1 && self.share() > 0.05 && self.lost_seconds >= 0.005 * self.throttled as f64
    }
}

impl Throttling {
    /// Those of `cgroups` that have or had a quota, with one sample for all. `pid` is the process in question.
    pub fn sample(cgroups: &[Cgroup], pid: Option<u32>) -> Vec<Self> {
        let read = |cgroup: &Cgroup| {
            let (total, quota) = (Periods::of(cgroup)?, quota(cgroup));
            let found = Self { cgroup: cgroup.clone(), quota, total, now: Periods::default(), busiest: None };
            (total.periods > 0 || quota.is_some()).then_some(found)
        };
        let mut all: Vec<_> = cgroups.iter().filter_map(read).collect();
        if all.iter().any(|it| it.total.throttled > 0) {
            let began = Instant::now();
            let usage: Vec<_> = all.iter().map(|it| (it.total.throttled > 0).then(|| Usage::of(&it.cgroup))).collect();
            thread::sleep(SAMPLE.saturating_sub(began.elapsed()));
            for it in &mut all {
                let total = Periods::of(&it.cgroup).unwrap_or(it.total);
                (it.now, it.total) = (total.since(it.total), total);
            }
            for (it, before) in all.iter_mut().zip(usage).filter(|(it, _)| it.total.throttled > 0) {
                it.busiest = Usage::of(&it.cgroup).culprit(&before.unwrap_or_default(), pid);
            }
        }
        all
    }

    /// The one that is throttled most now, or else was in the past; of equals, the first.
    pub fn worst(all: &[Self]) -> Option<&Self> {
        let harm = |periods: Periods| (periods.is_harmful(), (periods.lost_seconds * 1e3) as u64);
        all.iter().rev().max_by_key(|it| (it.now.is_harmful().then(|| harm(it.now)), harm(it.total)))
    }

    /// The CPUs that it would have used with no quota: now, or else in the periods in which it was throttled.
    pub fn demand(&self) -> u64 {
        let periods = if self.now.is_harmful() { self.now } else { self.total };
        let seconds =
            periods.throttled.max(1) as f64 * quota_and_period(&self.cgroup).map_or(0.1, |(_, period)| period);
        (self.quota.unwrap_or(0.0) + periods.lost_seconds / seconds).ceil() as u64
    }

    /// Whether throttling in the past is over: a quiet second alone does not show that, since load comes in bursts.
    pub fn is_relieved(&self, mask: usize) -> bool {
        let cpus = self.busiest.as_ref().map_or(mask, |it| it.cpus);
        !self.now.is_harmful() && self.quota.is_none_or(|quota| cpus as f64 <= quota)
    }
}

/// In CPUs.
fn quota(cgroup: &Cgroup) -> Option<f64> {
    quota_and_period(cgroup).map(|(quota, _)| quota)
}

/// In CPUs, and in seconds. Version 2 has `QUOTA PERIOD` in one file.
fn quota_and_period(cgroup: &Cgroup) -> Option<(f64, f64)> {
    let apart = || Some(format!("{} {}", cgroup.text(&["cpu.cfs_quota_us"])?, cgroup.text(&["cpu.cfs_period_us"])?));
    let text = cgroup.text(&["cpu.max"]).or_else(apart)?;
    let (quota, period) = text.split_once(' ')?;
    let period = period.parse::<u64>().ok()?.max(1) as f64;
    Some((quota.parse::<u64>().ok()? as f64 / period, period / 1e6))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cgroups::with_fixture;

    const V1: [(&str, &str); 3] = [
        ("cpu.stat", "nr_periods 25\nnr_throttled 20\nthrottled_time 1500000000\n"),
        ("cpu.cfs_quota_us", "150000\n"),
        ("cpu.cfs_period_us", "100000\n"),
    ];
    const V2: [(&str, &str); 2] = [
        ("cpu.stat", "usage_usec 9\nnr_periods 25\nnr_throttled 20\nthrottled_usec 1500000\nnr_bursts 0\n"),
        ("cpu.max", "75000 50000\n"),
    ];

    #[test]
    fn both_versions_give_the_same_figures() {
        for files in [&V1[..], &V2] {
            let found = with_fixture(&[files], |all| (Periods::of(&all[0]), quota(&all[0])));
            assert_eq!(found, (Some(Periods { periods: 25, throttled: 20, lost_seconds: 1.5 }), Some(1.5)));
        }
    }

    #[test]
    fn a_throttled_ancestor_is_found_and_a_quiet_second_does_not_clear_it() {
        let own = [("cpu.stat", "nr_periods 90\nnr_throttled 0\nthrottled_usec 0"), ("cpu.max", "max 100000")];
        let all = with_fixture(&[&own, &V2, &[("cpu.stat", "usage_usec 1")]], |all| Throttling::sample(all, None));
        let found = Throttling::worst(&all).unwrap();
        assert_eq!((&*found.cgroup.name, found.now), ("/1", Periods::default()));
        assert_eq!([found.is_relieved(2), found.is_relieved(1)], [false, true]);
    }

    #[test]
    fn rare_or_momentary_stops_do_no_harm() {
        let is_harmful = |(periods, throttled, lost_seconds)| Periods { periods, throttled, lost_seconds }.is_harmful();
        assert_eq!(
            [(10, 10, 0.9), (10, 8, 0.004), (1000, 9, 0.9), (1, 1, 0.1)].map(is_harmful),
            [true, false, false, false]
        );
    }
}
