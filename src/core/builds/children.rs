//! What a process must know of a child that is killed: its program, and the OOM kills before it. `/proc` forgets a child's name as it is reaped.

use crate::text::Text;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

const NAME: usize = 28;
/// A shell or a compiler's driver mostly starts no more than these, and should not map a table for them.
pub const FIRST: usize = 3;

/// A later child may take an earlier one's place.
pub struct Children<'a> {
    pub first: &'a [Child; FIRST],
    /// How many the process has begun to start.
    pub begun: usize,
    pub table: &'a [Child],
}

#[derive(Zeroable)]
pub struct Child {
    pid: AtomicU32,
    name: [AtomicU8; NAME],
    /// A pid in the high half, and the count. The parent writes this while the child writes the rest.
    kills: AtomicU64,
}

impl Children<'_> {
    fn place(&self, pid: u32) -> &Child {
        let [.., last] = self.first;
        self.table.get(pid as usize % self.table.len().max(1)).or(self.first.get(self.begun % FIRST)).unwrap_or(last)
    }

    fn places(&self, pid: u32) -> impl Iterator<Item = &Child> {
        [self.place(pid)].into_iter().chain(self.first)
    }

    pub fn note_name(&self, pid: u32, name: &[u8]) {
        let child = self.place(pid);
        child.name.iter().zip(name.iter().chain(&[0])).for_each(|(byte, &new)| byte.store(new, Relaxed));
        child.pid.store(pid, Relaxed);
    }

    pub fn note_kills(&self, pid: u32, kills: u32) {
        self.place(pid).kills.store(u64::from(pid) << 32 | u64::from(kills), Relaxed);
    }

    pub fn kills(&self, pid: u32) -> Option<u32> {
        let mut words = self.places(pid).map(|child| child.kills.load(Relaxed));
        words.find(|word| word >> 32 == u64::from(pid)).map(|word| word as u32)
    }

    pub fn others_named(&self, name: &[u8], own: u32) -> impl Iterator<Item = u32> {
        let pids = self.table.iter().chain(self.first).map(|child| child.pid.load(Relaxed));
        pids.filter(move |&pid| pid != own && self.name(pid).is_some_and(|its| *its == *name))
    }

    pub fn name(&self, pid: u32) -> Option<Text<32>> {
        let child = self.places(pid).find(|it| it.pid.load(Relaxed) == pid)?;
        child.name.each_ref().map(|it| it.load(Relaxed)).split(|&byte| byte == 0).next().map(Text::tail_of)
    }
}
