//! Numbers that a process leaves for others, in the time stamps of a file in a `/proc` folder.
//!
//! Nothing reads those, and they go when the process does. The kernel may forget them when it is short of memory, and a
//! notice is then written again. A lock on a far byte of the job's stderr would never be forgotten, but a program that
//! locks the whole of that file would wait for it forever.

use crate::signals;
use core::ffi::CStr;
use core::time::Duration;
use rustix::fs::{CWD, FlockOperation, Mode, OFlags, Stat, Timespec, Timestamps, flock, fstat, futimens, openat};
use tamer_core::text::mix;

/// As the nanoseconds of the access time, it says that the two counts of seconds are in use.
const IN_USE: i64 = 0x7a3e_7a3e >> 2;
/// For what a job has logged, they hold the latest eight topics, in 15 bits each. An older one may be written again, but a new one is not lost.
const TOPICS: u32 = 8;
const BITS: u32 = 15;
const HALF: u32 = TOPICS * BITS / 2;
const TRIES: usize = 100;

pub fn numbers_in(stat: &Stat) -> Option<[u64; 2]> {
    (stat.st_atime_nsec as i64 == IN_USE).then_some([stat.st_atime as u64, stat.st_mtime as u64])
}

pub fn holding(numbers: [u64; 2]) -> Timestamps {
    let [last_access, last_modification] = numbers.map(|number| Timespec { tv_sec: number as i64, tv_nsec: IN_USE });
    Timestamps { last_access, last_modification }
}

/// Adds `topic`, and says whether it was new. `None` where the file is not this user's.
#[inline(never)]
pub fn claim(path: &CStr, topic: u64) -> Option<bool> {
    let file = openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let read = || {
        let old = numbers_in(&fstat(&file).ok()?).map_or(0, |[high, low]| u128::from(high) << HALF | u128::from(low));
        let new = u128::from(mix(topic, 1) >> (64 - BITS)).max(1);
        let is_new = (0..TOPICS).all(|place| old >> (place * BITS) & ((1 << BITS) - 1) != new);
        Some(is_new.then(|| [HALF, 0].map(|shift| ((old << BITS | new) >> shift & ((1 << HALF) - 1)) as u64)))
    };
    if read()?.is_none() {
        return Some(false);
    }
    for _ in 0..TRIES {
        if flock(&file, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::WOULDBLOCK) {
            break;
        }
        signals::sleep(Duration::from_micros(100));
    }
    let Some(numbers) = read()? else { return Some(false) };
    futimens(&file, &holding(numbers)).ok().map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Linux;
    use rustix::fs::{AtFlags, stat, utimensat};
    use tamer_core::kernel::Kernel;

    /// A compiler that got half of another's post would join a table of its own, and wait for nobody.
    #[test]
    fn half_of_a_post_answers_no_question() {
        let path = c"/proc/self/limits";
        let [old, new] = [(1, 10), (2, u64::MAX - 20)].map(|(question, answer)| {
            Linux.post(path, question, answer);
            assert_eq!([question, question + 1].map(|asked| Linux.posted(path, asked)), [Some(answer), None]);
            numbers_in(&stat(path).unwrap()).unwrap()
        });
        for halves in [[new[0], old[1]], [old[0], new[1]]] {
            utimensat(CWD, path, &holding(halves), AtFlags::empty()).unwrap();
            assert_eq!([1, 2].map(|question| Linux.posted(path, question)), [None; 2]);
        }
    }
}
