//! The library's status in another process.

use bytemuck::Contiguous;
use tamer_core::status::{Activity, CachedCount, MARK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub activity: Activity,
    /// The usual count; `None` if the process has not asked about CPUs. While observing, it is what would have been reported.
    pub cpus: Option<usize>,
}

/// Finds the status in the bytes of the library's writable mappings.
pub fn find(memory: &[u8]) -> Option<Snapshot> {
    let status = (0..memory.len()).step_by(8).find_map(|at| memory.get(at..)?.strip_prefix(&MARK))?;
    let &[a, b, c, d, _, activity] = status.first_chunk()?;
    let cached = CachedCount::from_bits(u32::from_le_bytes([a, b, c, d]));
    Some(Snapshot { activity: Activity::from_integer(activity)?, cpus: cached.asked() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;
    use tamer_core::status::Status;

    #[test]
    fn a_record_is_found_by_its_mark() {
        let found = |cached: CachedCount| {
            let mut memory = [&[7; 24][..], &MARK, &[0; 8]].concat();
            memory[24 + offset_of!(Status, cached)..][..4].copy_from_slice(&cached.into_bits().to_le_bytes());
            memory[24 + offset_of!(Status, activity)] = Activity::Acting as u8;
            find(&memory).unwrap()
        };
        let (none, some) = (CachedCount::new(), CachedCount::new().then(15));
        assert_eq!(found(some), Snapshot { activity: Activity::Acting, cpus: Some(15) });
        assert_eq!([found(none).cpus, found(some.with_is_unasked(true)).cpus], [None, None]);
        assert_eq!(find(&MARK), None);
    }

    #[test]
    fn a_released_library_has_the_same_layout() {
        let released = |word: u32| find(&[&MARK[..], &word.to_le_bytes(), &[0, 3]].concat()).unwrap().cpus;
        assert_eq!([15 | 20 << 14 | 1 << 31, 15 | 1 << 29].map(released), [Some(15), None]);
    }
}
