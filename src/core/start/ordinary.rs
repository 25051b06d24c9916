//! The programs that were found to need nothing as they started, so that the next start need not open their files.
//!
//! Opening one takes a look at each of the caller's descriptors, for a lock that closing it would drop. A server with
//! thousands of sockets must not pay that for every child.

use crate::proc::Stat;
use crate::text::{hash, mix};
use bytemuck::Zeroable;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A program takes the slot of any other whose key falls there.
#[derive(Zeroable)]
pub struct OrdinaryPrograms([AtomicU64; 32]);

/// One version of a file, under one name, since some runtimes are known by their names.
#[derive(Clone, Copy)]
pub struct ProgramKey(u64);

impl ProgramKey {
    pub fn of(file: &Stat, name: &[u8]) -> Self {
        Self([file.id.0, file.id.1, file.size, file.changed].into_iter().fold(hash(name), mix) | 1)
    }
}

impl OrdinaryPrograms {
    fn slot(&self, key: ProgramKey) -> Option<&AtomicU64> {
        self.0.get((key.0 >> 32) as usize % self.0.len())
    }

    pub fn has(&self, key: ProgramKey) -> bool {
        self.slot(key).is_some_and(|slot| slot.load(Relaxed) == key.0)
    }

    pub fn add(&self, key: ProgramKey) {
        self.slot(key).inspect(|slot| slot.store(key.0, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_changed_or_renamed_is_another_program() {
        let (programs, file) =
            (OrdinaryPrograms::zeroed(), Stat { id: (1, 2), size: 3, changed: 4, ..Stat::default() });
        assert!(!programs.has(ProgramKey::of(&file, b"app")));
        programs.add(ProgramKey::of(&file, b"app"));
        assert!(programs.has(ProgramKey::of(&file, b"app")));
        assert!(!programs.has(ProgramKey::of(&file, b"beam.smp")));
        for other in [Stat { id: (1, 3), ..file }, Stat { size: 4, ..file }, Stat { changed: 5, ..file }] {
            assert!(!programs.has(ProgramKey::of(&other, b"app")));
        }
    }
}
