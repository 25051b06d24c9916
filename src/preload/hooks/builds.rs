//! What the hooks that start a child tell a build.

use crate::process::{BUILDS, Call};
use tamer_core::builds::{killed, runner};

/// `start` gives the child's pid, or in the child itself or on an error 0 or less.
#[inline]
pub fn starting_a_child<T>(call: &Call, start: impl FnOnce() -> T, pid: impl FnOnce(&T) -> i32) -> T {
    runner::before_child(call, &BUILDS);
    let result = start();
    started(call, pid(&result));
    result
}

#[inline]
pub fn started(call: &Call, pid: i32) {
    if pid > 0 {
        runner::started(call, &BUILDS, pid as u32);
        killed::started(call, &BUILDS, pid as u32);
    }
}
