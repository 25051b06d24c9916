//! The view: the first N of the CPUs that a process may use, each standing for a share of them all.
//!
//! Take allowed CPUs 1, 5, 9 and 14, and a budget of 2. The view is CPUs 1 and 5, in places 0 and 1. CPUs are dealt
//! to the places in turn, so 1 stands for {1, 9} and 5 for {5, 14}. A program that was told "2" also uses the numbers
//! 0 and 1. A number that is in the view means that CPU, and the others take the remaining places in order: 1 is place
//! 0, and 0 is place 1. So the two ways of naming a CPU never collide, and no state is needed.

use crate::cpus::{Cpus, KernelCpu, ProgramCpu, insert};

pub struct View<'a, C: ?Sized> {
    allowed: &'a C,
    size: usize,
}

/// The allowed CPUs, and where the count is 2 for a mask of one, another for the files that list them.
pub struct WithSecond<'a, C: ?Sized>(&'a C, Option<usize>);

impl<'a, C: Cpus + ?Sized> WithSecond<'a, C> {
    pub fn new(allowed: &'a C, count: usize, host: usize) -> Self {
        // The next number may be a thread of the same core.
        let other = |own: usize| [own ^ 2, own ^ 1, 0].into_iter().find(|&cpu| cpu < host && cpu != own);
        Self(allowed, allowed.cpus().next().filter(|_| (count, allowed.count()) == (2, 1)).and_then(other))
    }
}

impl<C: Cpus + ?Sized> Cpus for WithSecond<'_, C> {
    fn words(&self) -> usize {
        self.0.words()
    }

    fn word(&self, index: usize) -> u64 {
        self.0.word(index) | self.1.filter(|cpu| cpu / 64 == index).map_or(0, |cpu| 1 << (cpu % 64))
    }
}

impl<'a, C: Cpus + ?Sized> View<'a, C> {
    pub fn new(allowed: &'a C, budget: usize) -> Self {
        Self { allowed, size: budget.min(allowed.count()).max(1) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn cpus(&self) -> impl Iterator<Item = usize> + Clone + use<'a, C> {
        self.allowed.cpus().take(self.size)
    }

    /// Whether the budget is below the mask.
    pub fn is_narrowed(&self) -> bool {
        self.size < self.allowed.count()
    }

    pub fn has(&self, cpu: usize) -> bool {
        self.allowed.has(cpu) && self.allowed.count_below(cpu) < self.size
    }

    pub fn is_same(&self, mask: &[u8]) -> bool {
        mask.cpus().eq(self.cpus())
    }

    /// The place whose share has `cpu`.
    pub fn place_of(&self, KernelCpu(cpu): KernelCpu) -> usize {
        (if self.allowed.has(cpu) { self.allowed.count_below(cpu) } else { cpu }) % self.size.max(1)
    }

    /// The place for any number. Beyond the count, `(i + i/n) mod n` spreads strides such as 0, 2, 4, 6 over all
    /// the places, where `i mod n` would use half of them.
    pub fn place_for(&self, ProgramCpu(number): ProgramCpu) -> usize {
        let number = (number + number / self.size.max(1)) % self.size.max(1);
        let below = self.allowed.count_below(number);
        if self.allowed.has(number) { below } else { self.allowed.count_below(self.size) + number - below }
    }

    /// The number below the count that stands for `place`.
    pub fn number_at(&self, place: usize) -> ProgramCpu {
        let number = match place.checked_sub(self.allowed.count_below(self.size)) {
            None => self.cpus().nth(place),
            Some(spare) => (0..self.size).filter(|&number| !self.allowed.has(number)).nth(spare),
        };
        ProgramCpu(number.unwrap_or(0))
    }

    pub fn cpu_at(&self, place: usize) -> ProgramCpu {
        ProgramCpu(self.cpus().nth(place).unwrap_or(0))
    }

    /// Sets `mask` to the shares of these places.
    pub fn write_shares(&self, places: impl Iterator<Item = usize>, mask: &mut [u8]) {
        mask.fill(0);
        for place in places {
            self.allowed.cpus().skip(place).step_by(self.size.max(1)).for_each(|cpu| insert(mask, cpu));
        }
    }

    /// How many shares `mask` is made of, if it is made of whole shares.
    pub fn count_shares(&self, mask: &[u8]) -> Option<usize> {
        let one_round_later = self.allowed.cpus().skip(self.size);
        let whole = self.allowed.cpus().zip(one_round_later).all(|(cpu, later)| mask.has(cpu) == mask.has(later));
        (whole && mask.is_within(self.allowed)).then(|| self.cpus().filter(|&cpu| mask.has(cpu)).count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{cpu_sets, mask, seeded};
    use proptest::prelude::*;

    #[test]
    fn strided_pins_use_every_place() {
        let allowed = mask(20..24);
        let view = View::new(&allowed[..], 4);
        for numbers in [[0, 1, 2, 3], [0, 2, 4, 6], [1, 3, 5, 7], [0, 4, 8, 12], [32, 33, 34, 35]] {
            let mut places = numbers.map(|number| view.place_for(ProgramCpu(number)));
            places.sort();
            assert_eq!(places, [0, 1, 2, 3], "{numbers:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_shares_divide_the_allowed_cpus(cpus in cpu_sets(), budget in 1..40usize) {
            let (allowed, mut share, mut all) = (mask(cpus.iter().copied()), vec![0; 1024], Vec::new());
            let view = View::new(&allowed[..], budget);
            for place in 0..view.size() {
                view.write_shares([place].into_iter(), &mut share);
                prop_assert_eq!(view.count_shares(&share), Some(1));
                prop_assert!(share.has(view.cpu_at(place).0));
                prop_assert!(share.cpus().all(|cpu| view.place_of(KernelCpu(cpu)) == place));
                all.extend(share.cpus());
            }
            all.sort();
            prop_assert_eq!(all, cpus);
        }

        #[test]
        fn each_number_below_the_count_has_a_place_of_its_own(cpus in cpu_sets(), budget in 1..40usize) {
            let allowed = mask(cpus.iter().copied());
            let view = View::new(&allowed[..], budget);
            for number in (0..view.size()).map(ProgramCpu) {
                let place = view.place_for(number);
                prop_assert!(place < view.size());
                prop_assert_eq!(view.number_at(place), number);
                prop_assert!(!view.has(number.0) || view.cpu_at(place) == number);
            }
        }
    }
}
