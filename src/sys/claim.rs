//! What a job has logged already, kept in the time stamps of a file in its leader's `/proc` folder.
//!
//! Nothing reads those, and they go when the process does. The kernel may forget them when it is short of memory, and a
//! notice is then written again. A lock on a far byte of the job's stderr would never be forgotten, but a program that
//! locks the whole of that file would wait for it forever.

use crate::clock;
use core::ffi::CStr;
use core::time::Duration;
use rustix::fs::{CWD, FlockOperation, Mode, OFlags, Timespec, Timestamps, flock, fstat, futimens, openat};
use tamer_core::text::mix;

/// As the nanoseconds of the access time, it says that the two counts of seconds are in use.
pub(crate) const IN_USE: i64 = 0x7a3e_7a3e >> 2;
/// They hold the latest eight topics, in 15 bits each. An older one may be written again, but a new one is not lost.
const TOPICS: u32 = 8;
const BITS: u32 = 15;
const HALF: u32 = TOPICS * BITS / 2;
const TRIES: usize = 100;

/// Adds `topic`, and says whether it was new. `None` where the file is not this user's.
#[inline(never)]
pub fn claim(path: &CStr, topic: u64) -> Option<bool> {
    let file = openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let read = || {
        let stat = fstat(&file).ok()?;
        let both = (stat.st_atime as u128) << HALF | stat.st_mtime as u128;
        let old = if stat.st_atime_nsec as i64 == IN_USE { both } else { 0 };
        let new = u128::from(mix(topic, 1) >> (64 - BITS)).max(1);
        let is_new = (0..TOPICS).all(|place| old >> (place * BITS) & ((1 << BITS) - 1) != new);
        Some(is_new.then(|| [HALF, 0].map(|shift| ((old << BITS | new) >> shift & ((1 << HALF) - 1)) as i64)))
    };
    if read()?.is_none() {
        return Some(false);
    }
    for _ in 0..TRIES {
        if flock(&file, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::WOULDBLOCK) {
            break;
        }
        clock::sleep(Duration::from_micros(100));
    }
    let Some([accessed, tv_sec]) = read()? else { return Some(false) };
    let last_access = Timespec { tv_sec: accessed, tv_nsec: IN_USE };
    futimens(&file, &Timestamps { last_access, last_modification: Timespec { tv_sec, tv_nsec: 0 } }).ok().map(|()| true)
}
