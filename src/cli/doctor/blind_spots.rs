//! The findings about what tamer can't reach or read. Silence there would pass for an all-clear.

use super::examination::Examination;
use super::live::Live;
use super::reach::Barrier;
use crate::library;
use crate::style::explain;
use crate::subject::Subject;
use std::collections::BTreeSet;
use std::path::Path;
use tamer_core::budget::fit::{Bound, Budget};
use tamer_core::proc::census::TaskLimit;
use tamer_core::proc::cgroup;
use tamer_core::view::memory;

impl Examination<'_> {
    /// The process, if it has the library in `LD_PRELOAD` to no effect.
    pub fn unreached_process(&self) -> Option<&Live> {
        let root = self.subject.process.path("root");
        let is_copy = |path: &Path| library::is_copy(format!("{root}/{}", path.display()).as_ref()) == Some(true);
        let is_meant_to = self.subject.preloads().any(|path| path.ends_with(library::NAME) || is_copy(path));
        let live = self.diagnosis.process.as_ref().filter(|_| is_meant_to)?;
        (live.reach.barrier.is_some() || live.reach.loaded == Some(false)).then_some(live)
    }

    pub fn unreached(&mut self, budget: &Budget) {
        let Some(live) = self.unreached_process() else { return };
        let (barrier, sized_for) = (live.reach.barrier, self.sized_for(live, budget));
        if sized_for <= budget.cpus {
            return;
        }
        let narrow = "With TAMER_STATIC=confine in the process that starts it, it is restricted to that many CPUs.";
        let (what, remedy) = match barrier {
            Some(Barrier::Go(_)) => {
                ("is a Go program", "Started by a process that has tamer, it gets GOMAXPROCS, unless that is set.")
            }
            Some(Barrier::Static) => ("is statically linked", narrow),
            Some(Barrier::Foreign) => ("is built for another architecture", narrow),
            Some(Barrier::SetId) => ("is set-user-ID or set-group-ID", "The loader ignores LD_PRELOAD there."),
            None => ("has failed to load it", "Check that the path is there for it, and that its user can read it."),
        };
        let message = format!(
            "It has tamer in LD_PRELOAD, but {what}, and is sized for {sized_for} CPUs \
             where there is room for {}: {}. {remedy}",
            budget.cpus,
            explain(&budget.bound).why
        );
        let confine = format!("tamer confine --pid {}", live.pid);
        self.add("unreached", true, message, [confine].into_iter().chain(self.cure()));
    }

    /// The CPUs that a program out of reach goes by. A size that tamer itself would give counts as the budget.
    fn sized_for(&self, live: &Live, budget: &Budget) -> usize {
        let mask = self.subject.asker().mask;
        let fitted = |size: usize| if size.min(mask) <= budget.count { budget.cpus } else { size.min(mask) };
        // The room under a task limit may have been larger when a variable was set.
        let by_variable = |set| if matches!(budget.bound, Bound::Tasks { .. }) { budget.cpus } else { fitted(set) };
        let Some(Barrier::Go(go)) = live.reach.barrier else {
            // A statically linked program gets a variable from tamer only for a pool that it has.
            let sizes = self.subject.set_by_tamer().into_iter().filter_map(|name| self.subject.count_in(&name));
            return sizes.max().map_or(mask, by_variable);
        };
        let debug = self.subject.variable("GODEBUG").unwrap_or_default().to_string_lossy();
        let follows = go.follows_quota && !debug.contains("containermaxprocs=0");
        let quota = cgroup::quota(&self.subject.process).limit.filter(|quota| follows && quota.is_own);
        match self.subject.count_in("GOMAXPROCS") {
            Some(set) => by_variable(set),
            // Go never goes below two for a quota.
            None => fitted(quota.map_or(mask, |quota| quota.cpus().max(2))),
        }
    }

    /// The budget reads no further than it must, so each kind of limit is asked for its own fault.
    pub fn unreadable(&mut self, budget: &Budget) {
        let Subject { process, launch, .. } = self.subject;
        let of_cgroups = [
            cgroup::quota(process).fault,
            TaskLimit::of_cgroup(process).fault,
            memory::work_out(process, launch).fault,
        ];
        let faults = [budget.fault.clone()].into_iter().chain(of_cgroups).flatten().map(|fault| fault.to_string());
        let online = budget.host.is_none().then(|| "/sys/devices/system/cpu/online could not be read".into());
        let faults = Vec::from_iter(BTreeSet::from_iter(faults.chain(online)));
        if !faults.is_empty() {
            let message = format!(
                "There may be a limit that tamer can't read: {}. Run tamer doctor --pid on the host, \
                 or set the CPU count by hand with TAMER_CPUS.",
                faults.join("; ")
            );
            self.add("unreadable", true, message, []);
        }
    }
}
