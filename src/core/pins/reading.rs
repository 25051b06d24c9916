//! What an affinity mask means to a process that has been shown the view, in each direction.

use super::history::Pin;
use crate::cpus::{Cpus, KernelCpu, ProgramCpu, SharedCpus, insert};
use crate::state::State;
use crate::status::Reported;
use crate::view::shares::View;

pub struct Situation<'a, C: ?Sized> {
    pub start: &'a C,
    pub allowed: &'a C,
    pub named: &'a C,
    pub reported: Reported,
    pub budget: usize,
    /// The budget before any fork: a child may hold a mask that its parent read.
    pub first_budget: usize,
}

/// How to take a mask that the program sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Literal,
    /// The whole view, which stands for every allowed CPU.
    Everything,
    /// Part of the view, each CPU for its share.
    Shares,
    /// Numbers below the count, of which some are not this process's CPUs.
    Range,
    /// Numbers that the kernel has refused.
    Refused,
}

impl Reading {
    /// Whether the pin ends up on CPUs other than those named, which is logged and which `TAMER_PINS=off` forbids.
    pub fn is_a_move(self) -> bool {
        matches!(self, Self::Range | Self::Refused)
    }
}

impl<'a> Situation<'a, SharedCpus> {
    pub fn of(state: &'a State) -> Self {
        let (cached, reported, named) = (state.status.cached(), state.status.reported(), &state.history.named);
        let (budget, first_budget) = (cached.cpus(), cached.first_cpus());
        Self { start: &state.mask, allowed: state.allowed(), named, reported, budget, first_budget }
    }
}

impl<'a, C: Cpus + ?Sized> Situation<'a, C> {
    pub fn view(&self) -> View<'a, C> {
        View::new(self.allowed, self.budget)
    }

    pub fn is_foreign(&self, cpu: usize) -> bool {
        !self.start.has(cpu) && !self.allowed.has(cpu)
    }

    /// Before the kernel has seen the request.
    pub fn read(&self, request: &[u8]) -> Reading {
        let view = self.view();
        let is_whole = |view: View<C>| view.is_narrowed() && view.is_same(request);
        if self.reported == Reported::Nothing || request.count() == 0 {
            Reading::Literal
        } else if is_whole(self.view())
            || [self.budget, self.first_budget].iter().any(|&n| is_whole(View::new(self.start, n)))
        {
            Reading::Everything
        } else if view.is_narrowed() && request.cpus().all(|cpu| view.has(cpu)) {
            Reading::Shares
        } else if self.reported == Reported::Count
            && request.cpus().all(|cpu| cpu < self.budget)
            && request.cpus().any(|cpu| self.is_foreign(cpu))
        {
            Reading::Range
        } else {
            Reading::Literal
        }
    }

    /// Writes the mask to give the kernel.
    pub fn place(&self, request: &[u8], reading: Reading, mask: &mut [u8]) {
        let all = |cpus: &'a C| View::new(cpus, 1);
        let spread =
            |view: View<C>, mask| view.write_shares(request.cpus().map(|cpu| view.place_for(ProgramCpu(cpu))), mask);
        match reading {
            Reading::Literal => {}
            // After a mask has shrunk, the kernel trims the start mask if it must.
            Reading::Everything if self.allowed.is_within(self.start) && !self.view().is_same(request) => {
                all(self.start).write_shares(0..1, mask);
            }
            Reading::Everything => all(self.allowed).write_shares(0..1, mask),
            Reading::Shares => {
                let view = self.view();
                view.write_shares(request.cpus().map(|cpu| view.place_of(KernelCpu(cpu))), mask);
            }
            Reading::Range => spread(self.view(), mask),
            Reading::Refused => spread(View::new(self.allowed, usize::MAX), mask),
        }
    }

    /// How many of its first CPUs to report of a mask that the kernel has, and whether it was set from outside, and is
    /// what is allowed from now on. `source` is the latest pin that gave this mask, if that is remembered.
    pub fn report(&self, mask: &[u8], source: Option<Pin>) -> (usize, bool) {
        if mask.is_same(self.allowed) {
            (self.budget, false)
        } else if let Some(cpus) = self.cpus_asked_for(mask, source) {
            (cpus.min(self.budget), false)
        } else if source.is_some_and(|pin| pin.stood_as_asked()) && !mask.is_same(self.start) {
            // The program reads its own pin back as it set it.
            (usize::MAX, false)
        } else {
            // Within the CPUs that pins have named, it may be one that has been forgotten, or that the kernel has trimmed.
            (self.budget, !mask.is_within(self.named) && (mask.count() > self.budget || !mask.is_within(self.allowed)))
        }
    }

    /// If `mask` is what tamer made of a pin to a part of the view, how many CPUs that pin had. They are its first.
    pub fn cpus_asked_for(&self, mask: &[u8], source: Option<Pin>) -> Option<usize> {
        match source {
            _ if self.reported == Reported::Nothing || mask.is_same(self.allowed) || mask.is_same(self.start) => None,
            Some(pin) => (!pin.stood_as_asked()).then(|| pin.cpus_asked_for()),
            None => {
                [self.budget, self.first_budget].iter().find_map(|&n| View::new(self.allowed, n).count_shares(mask))
            }
        }
    }

    /// Whether `mask` shows that the cpuset has been changed: no pin can account for it.
    pub fn is_from_outside(&self, mask: &[u8], source: Option<Pin>) -> bool {
        source.is_none()
            && !mask.is_same(self.allowed)
            && !mask.is_within(self.named)
            && self.cpus_asked_for(mask, None).is_none()
    }

    /// What `sched_getcpu` says to a thread that is not pinned to one CPU.
    pub fn number_of(&self, cpu: KernelCpu) -> ProgramCpu {
        let view = self.view();
        match self.reported {
            Reported::Count => view.number_at(view.place_of(cpu)),
            Reported::Mask if self.allowed.has(cpu.0) => view.cpu_at(view.place_of(cpu)),
            Reported::Mask | Reported::Nothing => ProgramCpu(cpu.0),
        }
    }
}

/// The last resort, after a cpuset has shrunk: turns the thread's `current` mask into a place for `request`.
pub fn place_within(request: &[u8], current: &mut [u8]) {
    if let (1, Some(number)) = (request.count(), request.cpus().next()) {
        let view = View::new(&*current, usize::MAX);
        let ProgramCpu(cpu) = view.cpu_at(view.place_for(ProgramCpu(number)));
        current.fill(0);
        insert(current, cpu);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpus::List;
    use crate::cpus::{keep_first, parse_list};
    use crate::fixture::{cpu_sets, mask, seeded};
    use proptest::prelude::*;

    fn list(text: &str) -> Vec<u8> {
        mask(parse_list(text.as_bytes()).unwrap().flatten())
    }

    fn unchanged(mask: &[u8], reported: Reported, budget: usize) -> Situation<'_, [u8]> {
        Situation { start: mask, allowed: mask, named: &[], reported, budget, first_budget: budget }
    }

    fn outcome(start: &str, allowed: &str, reported: Reported, budget: usize, request: &str) -> Option<String> {
        let (start, allowed, request, mut placed) = (list(start), list(allowed), list(request), vec![0; 1024]);
        let situation = Situation {
            start: &start[..],
            allowed: &allowed[..],
            named: &[][..],
            reported,
            budget,
            first_budget: budget,
        };
        let reading = Some(situation.read(&request)).filter(|&reading| reading != Reading::Literal)?;
        situation.place(&request, reading, &mut placed);
        Some(List(placed.cpus()).to_string())
    }

    #[test]
    fn a_mask_is_read_by_what_the_process_was_told() {
        for (start, reported, budget, request, placed) in [
            ("0-7", Reported::Nothing, 2, "0-1", None),
            ("0-7", Reported::Mask, 2, "0-1", Some("0-7")),
            ("0-7", Reported::Mask, 2, "1", Some("1,3,5,7")),
            ("0-7", Reported::Count, 2, "5", None),
            ("0-7", Reported::Count, 2, "", None),
            ("8-11", Reported::Count, 4, "9", None),
            ("8-11", Reported::Count, 4, "1", Some("9")),
            ("8-11", Reported::Count, 4, "0-3", Some("8-11")),
            ("8-11", Reported::Count, 4, "0-63", None),
            ("8-11", Reported::Mask, 2, "1", None),
            ("2-5", Reported::Count, 4, "0", Some("4")),
            ("2-5", Reported::Count, 4, "2", None),
            ("2000-2003", Reported::Count, 2, "1", Some("2001,2003")),
        ] {
            assert_eq!(
                outcome(start, start, reported, budget, request).as_deref(),
                placed,
                "{start} {reported:?} {request}"
            );
        }
    }

    #[test]
    fn an_old_view_stands_for_the_cpus_allowed_now() {
        assert_eq!(outcome("0-3", "4-11", Reported::Mask, 2, "0-1").as_deref(), Some("4-11"));
        assert_eq!(outcome("0-3", "4-11", Reported::Mask, 2, "4-5").as_deref(), Some("4-11"));
    }

    #[test]
    fn a_forked_child_can_restore_its_parents_mask() {
        let start = list("0-15");
        let child = Situation { first_budget: 8, ..unchanged(&start, Reported::Mask, 2) };
        assert_eq!(child.read(&list("0-7")), Reading::Everything);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_part_of_the_view_reads_back_as_set(cpus in cpu_sets(), budget in 1..20usize, part in 1..u32::MAX) {
            let allowed = mask(cpus.iter().copied());
            let budget = budget.min(cpus.len());
            let situation = unchanged(&allowed, Reported::Count, budget);
            let request = mask((0..budget).filter(|place| (part | 1) >> place & 1 == 1).map(|place| cpus[place]));
            let (reading, mut kernel) = (situation.read(&request), request.clone());
            situation.place(&request, reading, &mut kernel);
            let report = situation.report(&kernel, None);
            keep_first(&mut kernel, report.0);
            prop_assert_eq!(kernel, request);
        }

        #[test]
        fn a_refused_pin_lands_on_one_allowed_cpu(cpus in cpu_sets(), wanted in 0..8192usize) {
            let (allowed, mut placed) = (mask(cpus.iter().copied()), vec![0; 1024]);
            let situation = unchanged(&allowed, Reported::Nothing, 1);
            situation.place(&mask([wanted]), Reading::Refused, &mut placed);
            prop_assert!(placed.count() == 1 && placed.is_within(&allowed[..]));
        }

        #[test]
        fn the_current_cpu_is_below_the_count(cpus in cpu_sets(), budget in 1..20usize, cpu in 0..8192usize) {
            let allowed = mask(cpus);
            let situation = unchanged(&allowed, Reported::Count, budget);
            prop_assert!(situation.number_of(KernelCpu(cpu)).0 < budget);
        }
    }
}
