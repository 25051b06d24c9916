//! Whether OpenBLAS's size is the program's own.
//!
//! A size that the program sets stands. But threadpoolctl reads the size, sets another for a while, and then sets back
//! what it read, and scikit-learn has it do so in most fits. Setting a size back returns the library to tamer.

/// All zero for a size that nobody has read or set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct OwnSize {
    /// The size that the program last read while that was tamer's, or 0 if there is no way back.
    before: u16,
    /// How often that size must be set back before the library is tamer's again.
    depth: u16,
    /// The size, if it was set back straight after a read. That may end a limit, or begin one within it. Otherwise 0.
    ceiling: u16,
    /// 1 from a read until the library is next used or set.
    is_just_read: u16,
}

impl OwnSize {
    pub const FOR_GOOD: Self = Self { before: 0, depth: 1, ceiling: 0, is_just_read: 0 };

    /// The most that tamer may give it. `None` while the size is the program's.
    pub fn room(self) -> Option<usize> {
        if self.depth == 0 { Some(usize::MAX) } else { Some(self.ceiling.into()).filter(|&ceiling| ceiling != 0) }
    }

    pub fn after_use(self) -> Self {
        Self { is_just_read: 0, ..self }
    }

    pub fn after_read(self, size: usize) -> Self {
        Self { before: if self.depth == 0 { size as u16 } else { self.before }, is_just_read: 1, ..self }
    }

    pub fn after_set(self, old: usize, new: usize) -> Self {
        let (is_before, is_just_read) = (|size| size != 0 && size == usize::from(self.before), self.is_just_read != 0);
        let (depth, ceiling) = match self.depth {
            0 => (1, 0),
            // A limit within a limit, which will itself end by setting that size.
            depth if is_just_read && is_before(old) => (depth.saturating_add(1), 0),
            depth if is_just_read && is_before(new) => (depth, self.before),
            depth if is_before(new) => (depth - 1, 0),
            depth => (depth, 0),
        };
        Self { depth, ceiling, ..self.after_use() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// `with threadpool_limits(limit):` around some work, and then the `inner` ones.
    fn limited(state: OwnSize, size: usize, limits: &[usize]) -> OwnSize {
        let Some((&limit, inner)) = limits.split_first() else { return state };
        let stands = |state: OwnSize| assert!(state.room().is_none_or(|room| room == limit), "{state:?}");
        let within = state.after_read(size).after_set(size, limit).after_use();
        stands(within);
        let after_inner = limited(within, limit, inner);
        stands(after_inner);
        after_inner.after_set(limit, size)
    }

    #[test]
    fn a_size_that_was_never_read_is_the_programs_for_good() {
        let state = [4, 4, 1, 4].into_iter().fold(OwnSize::default(), |state, size| state.after_set(4, size));
        assert_eq!(state.room(), None);
        assert_eq!(limited(OwnSize::FOR_GOOD, 4, &[1]).room(), None);
    }

    #[test]
    fn a_limit_that_is_set_for_each_task_and_never_lifted_stands() {
        let mut state = OwnSize::default();
        for _ in 0..3 {
            state = limited(state.after_read(1).after_set(1, 1), 1, &[1, 3]);
            assert_eq!(state.room(), None);
        }
    }

    #[test]
    fn a_limit_is_lifted_though_the_size_was_read_within_it() {
        let within = OwnSize::default().after_read(2).after_set(2, 3).after_read(3);
        assert_eq!(within.after_use().after_set(3, 2).room(), Some(usize::MAX));
        assert_eq!(within.after_set(3, 2).room(), Some(2));
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_limit_stands_until_it_is_lifted(size in 1..4usize, limits in prop::collection::vec(1..4usize, 0..5)) {
            prop_assert_eq!(limited(OwnSize::default(), size, &limits).room(), Some(usize::MAX));
        }
    }
}
