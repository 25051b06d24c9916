//! The programs that were found to need nothing as they started, so that the next start need not open their files. A
//! program takes the slot of any other whose key falls there.
//!
//! Opening one takes a look at each of the caller's descriptors, for a lock that closing it would drop. A server with
//! thousands of sockets must not pay that for every child.

use crate::proc::Stat;
use crate::text::{hash, mix};
use core::sync::atomic::AtomicU64;

#[derive(bytemuck::Zeroable)]
pub struct OrdinaryPrograms([AtomicU64; 32]);

impl OrdinaryPrograms {
    /// The slot and the key of one version of a file, under one name, since some runtimes are known by their names.
    pub fn slot(&self, file: &Stat, name: &[u8]) -> Option<(&AtomicU64, u64)> {
        let key = [file.id.0, file.id.1, file.size, file.changed].into_iter().fold(hash(name), mix) | 1;
        Some((self.0.get((key >> 32) as usize % self.0.len())?, key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bytemuck::Zeroable;
    use core::sync::atomic::Ordering::Relaxed;

    #[test]
    fn a_file_that_was_changed_or_renamed_is_another_program() {
        let (programs, file) =
            (OrdinaryPrograms::zeroed(), Stat { id: (1, 2), size: 3, changed: 4, ..Stat::default() });
        let has =
            |file: &Stat, name: &[u8]| programs.slot(file, name).is_some_and(|(slot, key)| slot.load(Relaxed) == key);
        assert!(!has(&file, b"app"));
        programs.slot(&file, b"app").inspect(|(slot, key)| slot.store(*key, Relaxed));
        assert!(has(&file, b"app"));
        assert!(!has(&file, b"beam.smp"));
        for other in [Stat { id: (1, 3), ..file }, Stat { size: 4, ..file }, Stat { changed: 5, ..file }] {
            assert!(!has(&other, b"app"));
        }
    }
}
