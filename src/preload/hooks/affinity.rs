//! Reading and setting affinity masks.

use super::{from_errno, from_result, to_errno, to_pthread_result};
use crate::affinity;
use crate::call::Call;
use crate::pins::{self, Apply};
use crate::watch;
use core::ffi::c_int;
use libc::{pid_t, pthread_t};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::policy::denial::Watched;
use tamer_core::policy::pin_history::ThreadKey;
use tamer_sys::{memory, process, sched};

hooks! {
    fn sched_getaffinity(tid: pid_t, len: usize, mask: *mut u8) -> c_int = |site, forward, _| {
        let result = forward();
        if result == 0 {
            // SAFETY: libc has just filled it in.
            unsafe { narrow(site.call(), tid, mask, len) };
        }
        result
    };

    fn pthread_getaffinity_np(thread: pthread_t, len: usize, mask: *mut u8) -> c_int = |site, forward, _| {
        let result = from_result(forward());
        let Some(call) = site.call() else { return result.err().map_or(0, |error| error.0) };
        if result.is_ok() {
            // SAFETY: libc has just filled it in.
            unsafe { narrow(Some(call), 0, mask, len) };
        }
        to_pthread_result(&call, result)
    };

    fn sched_setaffinity(tid: pid_t, len: usize, mask: *const u8) -> c_int = |site, forward, real| {
        let Some(call) = site.call() else { return forward() };
        // SAFETY: the mask is the caller's, or one of ours with its own length.
        to_errno(unsafe {
            pin(&call, key_of_tid(tid), mask, len, &mut |other| {
                from_errno(other.map_or_else(forward, |other| real()(tid, other.len(), other.as_ptr())))
            })
        })
    };

    fn pthread_setaffinity_np(thread: pthread_t, len: usize, mask: *const u8) -> c_int = |site, forward, real| {
        let Some(call) = site.call() else { return forward() };
        // SAFETY: the mask is the caller's, or one of ours with its own length.
        to_pthread_result(&call, unsafe {
            pin(&call, Some(ThreadKey::of(thread)), mask, len, &mut |other| {
                from_result(other.map_or_else(forward, |other| real()(thread, other.len(), other.as_ptr())))
            })
        })
    };
}

/// `None` for another process, whose mask is never changed.
pub fn key_of_tid(tid: pid_t) -> Option<ThreadKey> {
    sched::is_own_thread(tid).then(|| ThreadKey::of(if tid == 0 { sched::pthread_self() } else { tid as u64 }))
}

/// # Safety
/// `mask` must be `len` writable bytes.
#[inline]
pub unsafe fn narrow(call: Option<Call>, tid: pid_t, mask: *mut u8, len: usize) {
    if let Some(call) = call {
        // SAFETY: this is no more than the caller vouches for.
        affinity::narrow(&call, tid, unsafe {
            core::slice::from_raw_parts_mut(mask, len.min(call.startup.mask_len()))
        });
    }
}

/// # Safety
/// If `mask` is readable, it must stay so during the call.
pub unsafe fn pin(
    call: &Call,
    thread: Option<ThreadKey>,
    mask: *const u8,
    len: usize,
    apply: Apply,
) -> Result<(), Errno> {
    let errno = process::errno();
    // The kernel reads no more than its own mask's length, so a longer one need not all be there.
    // SAFETY: as the caller says.
    let request = [size_of::<MaskBuffer>(), call.startup.mask_len()]
        .iter()
        .find_map(|&most| unsafe { memory::readable(mask, len.min(most)) });
    let result = match (thread, request) {
        (Some(thread), Some(request)) => {
            let outcome = pins::pin(call, thread, request, apply);
            outcome.log(call);
            outcome.result.map(drop)
        }
        _ => apply(None),
    };
    match result {
        Ok(()) => process::set_errno(errno),
        Err(error) => watch::failed(call, Watched::Affinity, error),
    }
    result
}
