//! What a process must know of a child that is killed: its program, and the OOM kills before it. `/proc` forgets a child's name as it is reaped.

use crate::text::Text;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

const NAME: usize = 28;

/// A later child may take an earlier one's place.
#[derive(Zeroable)]
pub struct Children([Child; 128]);

#[derive(Zeroable)]
struct Child {
    pid: AtomicU32,
    name: [AtomicU8; NAME],
    /// A pid in the high half, and the count. The parent writes this while the child writes the rest.
    kills: AtomicU64,
}

impl Children {
    fn place(&self, pid: u32) -> Option<&Child> {
        self.0.get(pid as usize % self.0.len())
    }

    pub fn note_name(&self, pid: u32, name: &[u8]) {
        if let Some(child) = self.place(pid) {
            child.name.iter().zip(name.iter().chain(&[0])).for_each(|(byte, &new)| byte.store(new, Relaxed));
            child.pid.store(pid, Relaxed);
        }
    }

    pub fn note_kills(&self, pid: u32, kills: u32) {
        self.place(pid).inspect(|child| child.kills.store(u64::from(pid) << 32 | u64::from(kills), Relaxed));
    }

    pub fn kills(&self, pid: u32) -> Option<u32> {
        Some(self.place(pid)?.kills.load(Relaxed)).filter(|word| word >> 32 == u64::from(pid)).map(|word| word as u32)
    }

    pub fn others_named(&self, name: &[u8], own: u32) -> impl Iterator<Item = u32> {
        let pids = self.0.iter().map(|child| child.pid.load(Relaxed));
        pids.filter(move |&pid| pid != own && self.name(pid).is_some_and(|its| *its == *name))
    }

    pub fn name(&self, pid: u32) -> Option<Text<32>> {
        let name = self.place(pid).filter(|it| it.pid.load(Relaxed) == pid)?.name.each_ref().map(|it| it.load(Relaxed));
        name.split(|&byte| byte == 0).next().map(Text::tail_of)
    }
}
