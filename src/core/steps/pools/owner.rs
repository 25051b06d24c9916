//! Follows who reads and sets a pool's size.

use crate::policy::pools::libraries::Client;
use crate::policy::pools::owner::Owner;
use crate::policy::pools::table::Entry;
use core::sync::atomic::Ordering::Relaxed;

/// It writes only if it must, since every thread of a pool comes here.
#[inline]
pub fn note_use(entry: &Entry) {
    if entry.table.just_read.load(Relaxed) != 0 {
        entry.table.just_read.store(0, Relaxed);
    }
}

pub fn note_read_by_script(entry: &Entry, size: usize) {
    entry.pool.change_owner(|owner| owner.after_script_reads(size));
    entry.table.just_read.fetch_or(entry.bit, Relaxed);
}

pub fn note_set(entry: &Entry, client: Client, size: Option<usize>) {
    let is_just_read = entry.table.just_read.fetch_and(!entry.bit, Relaxed) & entry.bit != 0;
    entry.pool.change_owner(|owner| match (client, size) {
        (Client::Script, Some(size)) => owner.after_script_sets(size, is_just_read),
        _ => Owner::PROGRAM_FOR_GOOD,
    });
}

#[inline]
pub fn is_ours(entry: &Entry) -> bool {
    entry.pool.is_ready.load(Relaxed) && !entry.pool.owner().is_program()
}
