//! The real system, for builds.

use crate::files::Linux;
use crate::raw::{descriptor, syscall};
use crate::{process, signals};
use bytemuck::Zeroable;
use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};
use rustix::process::{Pid, WaitOptions, geteuid, waitpid};
use tamer_core::builds::System;
use tamer_core::proc::Files;
use tamer_core::text::{number, words};

/// The oldest System V segment of this size that the user has made, and that nobody else can open.
///
/// `/proc/sysvipc/shm` has lines of `KEY ID MODE SIZE CREATOR LAST-USER ATTACHED UID GID CREATOR-UID ...`.
#[inline(never)]
fn find_segment(size: usize) -> Option<usize> {
    let (user, mut oldest) = (Some(geteuid().as_raw() as usize), None::<usize>);
    Linux.find::<512, ()>(c"/proc/sysvipc/shm", |line| {
        let field = |index| number::<usize>(words(line).nth(index)?);
        if field(0)? == 0 && field(2)? % 1000 == 600 && field(3)? == size && [field(7), field(9)] == [user; 2] {
            oldest = oldest.into_iter().chain(field(1)).min();
        }
        None
    });
    oldest
}

fn attach(segment: usize) -> Option<usize> {
    // SAFETY: with no address given, the mapping replaces nothing.
    unsafe { syscall(libc::SYS_shmat, [segment]) }.ok()
}

impl System for Linux {
    /// A segment that is marked for removal needs no file and no descriptor, and not even SIGKILL leaves it behind.
    /// Linux lets others attach it still, but takes its key away. So the key is in its size, whose tail is never
    /// touched and costs nothing.
    fn shared_by_key<T: Zeroable + Sync>(&self, key: u64) -> Option<&'static T> {
        let size = size_of::<T>() + (key % (1 << 20)) as usize;
        let start = find_segment(size).and_then(attach).or_else(|| {
            // SAFETY: neither call takes a pointer.
            let own = unsafe { syscall(libc::SYS_shmget, [0, size, 0o600]) }.ok()?;
            // Another process may have made one in the same moment.
            let start = find_segment(size).and_then(attach).or_else(|| attach(own));
            // SAFETY: as above.
            let _ = unsafe { syscall(libc::SYS_shmctl, [own, libc::IPC_RMID as usize]) };
            start
        })?;
        // SAFETY: it is aligned to a page, long enough, never detached, and zeroed but for what other `T`s wrote.
        unsafe { core::ptr::with_exposed_provenance::<T>(start).as_ref() }
    }

    fn reap(&self, pid: u32) -> Option<i32> {
        Some(waitpid(Some(Pid::from_raw(pid as i32)?), WaitOptions::NOHANG).ok()??.1.as_raw())
    }

    fn largest_child(&self) -> u64 {
        process::usage_of_children().ru_maxrss as u64
    }

    fn enlarge_full_pipes(&self) {
        let enlarge = |pipe| {
            let (size, unread) = (fcntl_getpipe_size(pipe).ok()?, rustix::io::ioctl_fionread(pipe).ok()?);
            (unread as usize >= size / 4).then(|| fcntl_setpipe_size(pipe, size * 4))
        };
        self.for_each_number(c"/proc/self/fd", &mut |it| _ = (it > 2).then(|| enlarge(descriptor(it as i32))));
    }

    fn pending_stop(&self) -> Option<i32> {
        Some(signals::pending() & signals::STOP).filter(|&set| set != 0).map(|set| set.trailing_zeros() as i32 + 1)
    }

    fn signal(&self, pid: u32, signal: i32) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { syscall(libc::SYS_kill, [pid as usize, signal as usize]) };
    }
}
