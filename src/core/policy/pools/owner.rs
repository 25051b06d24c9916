//! Whether a pool's size is the program's own.
//!
//! A size that the program sets stands. But threadpoolctl reads every pool's size, sets some for a while, and then
//! sets them all back, and scikit-learn has it do so in most fits. Setting a size back returns the pool to tamer.

/// When a script last read the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Read {
    /// No pool has been used since, so what it sets now is a new limit.
    JustNow,
    SinceLastSet,
    Earlier,
}

/// All zero for a size that nobody has read or set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Owner {
    /// How many limits are in force, one inside the other.
    limits: u16,
    /// The size before the first of them, or 0 if there is no way back.
    original: u16,
    /// What the script last read or set.
    known: u16,
    is_read_since_set: u16,
}

impl Owner {
    pub const PROGRAM_FOR_GOOD: Self = Self { limits: 1, original: 0, known: 0, is_read_since_set: 0 };

    pub fn is_program(self) -> bool {
        self.limits > 0
    }

    pub fn after_script_reads(self, size: usize) -> Self {
        Self { known: size as u16, is_read_since_set: 1, ..self }
    }

    pub fn after_script_sets(self, size: usize, is_just_read: bool) -> Self {
        let Ok(size @ 1..) = u16::try_from(size) else { return Self::PROGRAM_FOR_GOOD };
        let read = match self.is_read_since_set {
            _ if is_just_read => Read::JustNow,
            0 => Read::Earlier,
            _ => Read::SinceLastSet,
        };
        let (limits, original) = match (self.limits, read) {
            (0, Read::SinceLastSet | Read::Earlier) | (_, Read::SinceLastSet) if size == self.known => {
                (self.limits, self.original)
            }
            (0, _) => (1, self.known),
            _ if size == self.original && size != self.known => (0, 0),
            (1, Read::Earlier) if size == self.original => (0, 0),
            (limits, Read::JustNow) => (limits.saturating_add(1), self.original),
            (limits, _) => ((limits - 1).max(1), self.original),
        };
        Self { limits, original, known: size, is_read_since_set: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// `with threadpool_limits(limit):` around some work and then `inner`. `None` limits only other pools.
    fn limited(owner: Owner, size: usize, limits: &[Option<usize>]) -> Owner {
        let Some((limit, inner)) = limits.split_first() else { return owner };
        let read = owner.after_script_reads(size);
        let within = limit.map_or(read, |limit| read.after_script_sets(limit, true));
        assert_eq!(within.is_program(), owner.is_program() || limit.is_some());
        let after_inner = limited(within, limit.unwrap_or(size), inner);
        assert_eq!(after_inner.is_program(), within.is_program());
        after_inner.after_script_sets(size, false)
    }

    #[test]
    fn a_size_that_was_never_read_is_the_programs_for_good() {
        let owner = [4, 4, 1, 4].into_iter().fold(Owner::default(), |owner, size| owner.after_script_sets(size, false));
        assert!(owner.is_program());
        assert!(limited(Owner::PROGRAM_FOR_GOOD, 4, &[Some(1)]).is_program());
    }

    #[test]
    fn a_limit_that_is_set_for_each_task_and_never_lifted_stands() {
        let mut owner = Owner::default();
        for _ in 0..3 {
            owner = limited(owner.after_script_reads(1).after_script_sets(1, true), 1, &[None, Some(1)]);
            assert!(owner.is_program());
        }
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_limit_stands_until_it_is_lifted(size in 1..4usize, limit in prop::option::of(1..4usize), inner in prop::option::of(1..4usize)) {
            prop_assert!(!limited(Owner::default(), size, &[limit, inner]).is_program());
        }
    }
}
