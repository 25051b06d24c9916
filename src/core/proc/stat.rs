//! `/proc/PID/stat`: `PID (NAME) STATE PARENT ...`, where the name may hold anything.

use super::lines::{Lines, Source};
use crate::text::{Text, number, split_once, words};

pub struct StatLine<'a> {
    pid: u32,
    name: &'a [u8],
    /// From the state on, which is field 3.
    fields: &'a [u8],
}

impl StatLine<'_> {
    /// It takes the open file, so that its buffer is not on the stack while the path is made.
    #[inline(never)]
    pub fn read<T>(mut file: impl Source, parse: impl FnOnce(&StatLine) -> Option<T>) -> Option<T> {
        // Read as one record, since a name may hold a newline. The fields that matter are in the first piece.
        let mut buffer = [0; 320];
        let mut record = Lines::new(&mut file, &mut buffer).ended_by(0);
        let (pid, rest) = split_once(record.next_piece()?.bytes, b'(')?;
        let mut halves = rest.rsplitn(2, |&byte| byte == b')');
        parse(&StatLine { pid: number(pid)?, fields: halves.next()?, name: halves.next()? })
    }

    /// By its number in `man proc_pid_stat`.
    #[inline(never)]
    pub fn field(&self, place: usize) -> Option<u64> {
        number(words(self.fields).nth(place.checked_sub(3)?)?)
    }

    /// `R` runs or waits for a CPU, `D` waits for a disk, and `Z` is a zombie.
    pub fn state(&self) -> Option<u8> {
        self.fields.trim_ascii_start().first().copied()
    }

    #[inline(always)]
    pub fn life(&self) -> Option<Life> {
        Some(Life {
            pid: self.pid,
            name: Text::tail_of(self.name),
            is_zombie: self.state()? == b'Z',
            is_running: matches!(self.state()?, b'R' | b'D'),
            parent: self.field(4)? as u32,
            session: self.field(6).unwrap_or(0) as u32,
            is_only_forked: self.field(9)? & 0x40 != 0,
            threads: self.field(20)?.try_into().unwrap_or(u16::MAX),
            started: self.field(22)?,
            stack: self.field(28).filter(|&it| it != 0).map_or(0, |it| (it >> 3) as u16 | 1),
            has_no_exit_signal: self.field(38) == Some(0),
        })
    }
}

/// It has 48 bytes. A walk up the tree keeps many copies on a hook's stack, which has no room for more.
#[derive(Clone, Debug)]
pub struct Life {
    pub pid: u32,
    pub name: Text<16>,
    pub is_zombie: bool,
    /// Or it waits for a CPU or a disk.
    pub is_running: bool,
    /// It has made no `exec` since its `fork`.
    pub is_only_forked: bool,
    /// It sends no signal as it ends, like the child in which a system call is tried. `exec` changes that.
    pub has_no_exit_signal: bool,
    pub parent: u32,
    pub session: u32,
    pub threads: u16,
    /// Some random bits of where its first stack starts. 0 if the kernel hides that.
    pub stack: u16,
    /// In hundredths of a second since boot.
    pub started: u64,
}
