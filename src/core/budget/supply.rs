//! The CPUs that a process has together with its fellow workers or ranks.

use super::fit::{Asker, Bound, Budget};
use super::sharing;
use crate::proc::{Files, Process, cgroup};
use crate::settings::Settings;

/// What shows that another process in the same cgroup draws on the same CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Contiguous)]
#[repr(u16)]
pub enum SharedWithin {
    /// Nothing more: the limit is the cgroup's.
    Cgroup,
    Mask,
    /// The kernel does not know of the limit, and the host may run other jobs of the same user.
    Session,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Supply {
    pub cpus: usize,
    /// How many ranks of a launcher draw on them. At least 1.
    pub ranks: usize,
    pub scope: SharedWithin,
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
        let ranks = asker.launch.local_ranks.unwrap_or(1).max(1) as usize;
        match budget.bound {
            Bound::Quota { .. } | Bound::Request { .. } => Self { cpus, ranks, scope: SharedWithin::Cgroup },
            // A quota as large as the host lowers no count, but it is all that the workers have.
            Bound::Host if cgroup::quota_cpus(process) <= cpus => Self { cpus, ranks, scope: SharedWithin::Cgroup },
            Bound::Mask if ranks > 1 => {
                // With no launcher in sight, each rank may have a mask of its own.
                let ranks = sharing::bindings(process).map_or(1, |bindings| ranks / bindings as usize);
                Self { cpus, ranks: ranks.max(1), scope: SharedWithin::Mask }
            }
            Bound::Mask => Self { cpus, ranks, scope: SharedWithin::Mask },
            Bound::Scheduler { .. } => Self { cpus: asker.launch.on_host(cpus), ranks, scope: SharedWithin::Session },
            _ => Self { cpus, ranks, scope: SharedWithin::Session },
        }
    }

    pub fn of_a_rank(&self) -> usize {
        (self.cpus / self.ranks).max(1)
    }
}
