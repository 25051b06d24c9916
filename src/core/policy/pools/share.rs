//! A worker's share of the CPUs.

use crate::limits::workers::{Scope, Workers};
use crate::limits::{Files, Process, cgroup};
use crate::policy::budget::{Asker, Bound, Budget};
use crate::policy::sharing;
use crate::settings::Settings;

/// The CPUs that a process and its fellow workers have together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Supply {
    pub cpus: usize,
    /// How many ranks of a launcher draw on them.
    pub ranks: usize,
    pub scope: Scope,
}

impl Supply {
    /// A task limit, `TAMER_CPUS` and `TAMER_SHARE=cpus` each give a budget for one process, which must not be divided
    /// again. So they are left out here, unless `TAMER_CPUS` says that there are more CPUs than tamer can see.
    #[inline(never)]
    pub fn of(process: &Process<impl Files>, asker: &Asker) -> Self {
        let is_for_one = asker.settings.cpus.is_some() || asker.settings.share_cpus;
        let settings = if is_for_one { const { &Settings::DEFAULT } } else { asker.settings };
        let mut budget = Budget::UNBOUNDED;
        budget.fit_cpus(process, &Asker { settings, ..*asker });
        let cpus = budget.cpus.max(asker.settings.cpus.unwrap_or(1));
        let ranks = asker.launch.local_ranks.unwrap_or(1) as usize;
        let is_per_task = asker.launch.job.as_ref().is_some_and(|job| job.allocation.is_per_task);
        match budget.bound {
            Bound::Quota(_) | Bound::Request { .. } => Self { cpus, ranks, scope: Scope::Cgroup },
            Bound::Host if has_quota_within(process, cpus) => Self { cpus, ranks, scope: Scope::Cgroup },
            Bound::Mask if ranks > 1 => {
                // With no launcher in sight, each rank may have a mask of its own.
                let ranks = sharing::bindings(process).map_or(1, |bindings| ranks / bindings as usize);
                Self { cpus, ranks, scope: Scope::Mask }
            }
            Bound::Mask => Self { cpus, ranks, scope: Scope::Mask },
            Bound::Scheduler(_) if is_per_task => {
                Self { cpus: cpus.saturating_mul(ranks), ranks, scope: Scope::Session }
            }
            _ => Self { cpus, ranks, scope: Scope::Session },
        }
    }

    /// This process, and those that are taken to want as many threads as it does.
    pub fn equals(&self, workers: &Workers) -> usize {
        self.ranks.max(workers.busy_peers + 1)
    }

    /// For a size that can't be changed again. A parent or a child that is busy now may not be for long.
    pub fn lasting_share(&self, workers: &Workers) -> usize {
        (self.cpus / self.equals(workers)).max(1)
    }

    /// A busy copy that is no peer, such as a trainer's data loader, is left the threads that it is running.
    pub fn share(&self, workers: &Workers) -> usize {
        let equals = self.equals(workers);
        let of_the_rest = self.cpus.saturating_sub(workers.threads_of_others) / equals;
        of_the_rest.max(self.cpus / (equals + workers.busy_others)).max(1)
    }
}

/// A quota as large as the host lowers no count, but it is all that the workers have.
#[inline(never)]
pub fn has_quota_within(process: &Process<impl Files>, cpus: usize) -> bool {
    cgroup::quota(process).limit.is_some_and(|quota| quota.cpus() <= cpus)
}

/// How many milliseconds a count of workers is good for, so that counting takes about a hundredth of one CPU.
pub fn lifetime(workers: &Workers) -> u64 {
    (u64::from(workers.cost) / 4).max(20)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_share_is_never_below_an_equal_part_and_peers_fit_together(
            cpus in 1..200usize, ranks in 0..9usize, busy_peers in 0..9usize, others in prop::collection::vec(1..64usize, 0..4),
        ) {
            let supply = Supply { cpus, ranks, scope: Scope::Cgroup };
            let workers = Workers { busy_peers, busy_others: others.len(), threads_of_others: others.iter().sum(), ..Workers::default() };
            let (share, lasting, equals) = (supply.share(&workers), supply.lasting_share(&workers), ranks.max(busy_peers + 1));
            prop_assert!((cpus / (equals + others.len())).max(1) <= share && share <= lasting);
            prop_assert!(lasting == 1 || lasting * equals <= cpus);
            prop_assert!(equals > 1 || !others.is_empty() || share == cpus);
        }
    }
}
