//! The programs that a process's children have started. `/proc` forgets a child's name as it is reaped.

use crate::text::Text;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32};

const NAME: usize = 28;

/// A later child may take an earlier one's place.
#[derive(Zeroable)]
pub struct Children([Child; 128]);

#[derive(Zeroable)]
struct Child {
    pid: AtomicU32,
    name: [AtomicU8; NAME],
}

impl Children {
    fn place(&self, pid: u32) -> Option<&Child> {
        self.0.get(pid as usize % self.0.len())
    }

    pub fn note(&self, pid: u32, name: &[u8]) {
        if let Some(child) = self.place(pid) {
            child.name.iter().zip(name.iter().chain(&[0])).for_each(|(byte, &new)| byte.store(new, Relaxed));
            child.pid.store(pid, Relaxed);
        }
    }

    pub fn name(&self, pid: u32) -> Option<Text<32>> {
        let name = self.place(pid).filter(|it| it.pid.load(Relaxed) == pid)?.name.each_ref().map(|it| it.load(Relaxed));
        name.split(|&byte| byte == 0).next().map(Text::tail_of)
    }
}
