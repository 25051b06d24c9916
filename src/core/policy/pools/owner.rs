//! Whether a pool's size is the program's own.
//!
//! A size that the program sets stands. But threadpoolctl reads every pool's size, sets some for a while, and then
//! sets them all back, and scikit-learn has it do so in most fits. Setting a size back returns the pool to tamer.

/// All zero for a size that nobody has read or set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Owner {
    /// The size that a script last read while the pool was tamer's, or 0 if there is no way back.
    original: u32,
    /// How often that size must be set back before the pool is tamer's again. An inner limit may have read it too.
    restores: u32,
}

impl Owner {
    pub const PROGRAM_FOR_GOOD: Self = Self { original: 0, restores: 1 };

    pub fn is_program(self) -> bool {
        self.restores > 0
    }

    pub fn after_script_reads(self, size: usize) -> Self {
        match size as u32 {
            original if !self.is_program() => Self { original, ..self },
            size => Self { restores: self.restores.saturating_add((size == self.original).into()), ..self },
        }
    }

    /// A size that is set straight after a read is a new limit, even if it is the size that was read.
    pub fn after_script_sets(self, size: usize, is_just_read: bool) -> Self {
        let is_restore = !is_just_read && size != 0 && size == self.original as usize;
        Self { restores: if is_restore { self.restores.saturating_sub(1) } else { self.restores.max(1) }, ..self }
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
        fn a_limit_stands_until_it_is_lifted(size in 1..4usize, limits in prop::collection::vec(prop::option::of(1..4usize), 0..5)) {
            prop_assert!(!limited(Owner::default(), size, &limits).is_program());
        }
    }
}
