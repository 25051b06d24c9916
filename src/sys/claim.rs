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

/// As the nanoseconds of the access time, it says that the other three figures are a Bloom filter.
const IN_USE: i64 = 0x7a3e_7a3e >> 2;
/// Nanoseconds stay below 10^9.
const BITS: u64 = 29;
const TRIES: usize = 100;

/// Adds `topic`, and says whether it was new. `None` where the file is not this user's.
#[inline(never)]
pub fn claim(path: &CStr, topic: u64) -> Option<bool> {
    let file = openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let read = || {
        let stat = fstat(&file).ok()?;
        let filter = [stat.st_atime, stat.st_mtime, stat.st_mtime_nsec as i64];
        let old = if stat.st_atime_nsec as i64 == IN_USE { filter } else { [0; 3] };
        let mut hash = topic;
        let new = old.map(|word| {
            hash = mix(hash, 1);
            word | 1 << ((hash >> 32) % BITS)
        });
        Some((new != old).then_some(new))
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
    let Some([accessed, tv_sec, tv_nsec]) = read()? else { return Some(false) };
    let last_access = Timespec { tv_sec: accessed, tv_nsec: IN_USE };
    futimens(&file, &Timestamps { last_access, last_modification: Timespec { tv_sec, tv_nsec } }).ok().map(|()| true)
}
