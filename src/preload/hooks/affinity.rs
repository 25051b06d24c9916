//! Reading and setting affinity masks.

use crate::process::{Call, call};
use crate::results::{from_errno, from_result, to_errno, to_pthread_result};
use core::ffi::c_int;
use libc::{pid_t, pthread_t};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::pins::{self, Thread, masks};
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

export!(sched_getaffinity, pthread_getaffinity_np, sched_setaffinity, pthread_setaffinity_np);

unsafe extern "C" fn sched_getaffinity(from: ReturnAddress, tid: pid_t, len: usize, mask: *mut u8) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("sched_getaffinity", tid, len, mask) };
    if let (0, Some(call)) = (result, call("sched_getaffinity", from)) {
        // SAFETY: libc has just filled it in.
        unsafe { narrow(&call, tid, mask, len) };
    }
    result
}

unsafe extern "C" fn pthread_getaffinity_np(
    from: ReturnAddress,
    thread: pthread_t,
    len: usize,
    mask: *mut u8,
) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("pthread_getaffinity_np", thread, len, mask) };
    let Some(call) = call("pthread_getaffinity_np", from) else { return result };
    if result == 0 {
        // SAFETY: libc has just filled it in.
        unsafe { narrow(&call, 0, mask, len) };
    }
    to_pthread_result(&call, from_result(result))
}

unsafe extern "C" fn sched_setaffinity(from: ReturnAddress, tid: pid_t, len: usize, mask: *const u8) -> c_int {
    // SAFETY: the mask is the caller's, or one of ours with its own length.
    let real = |len: usize, mask: *const u8| -> c_int { unsafe { real!("sched_setaffinity", tid, len, mask) } };
    let Some(call) = call("sched_setaffinity", from) else { return real(len, mask) };
    // SAFETY: the caller keeps its mask for the call.
    to_errno(unsafe { pin(&call, Thread::Id(tid), len, mask, &|len, mask| from_errno(real(len, mask))) })
}

unsafe extern "C" fn pthread_setaffinity_np(
    from: ReturnAddress,
    thread: pthread_t,
    len: usize,
    mask: *const u8,
) -> c_int {
    // SAFETY: the mask is the caller's, or one of ours with its own length.
    let real = |len: usize, mask: *const u8| unsafe { real!("pthread_setaffinity_np", thread, len, mask) };
    let Some(call) = call("pthread_setaffinity_np", from) else { return real(len, mask) };
    // SAFETY: the caller keeps its mask for the call.
    let result = unsafe { pin(&call, Thread::Name(thread), len, mask, &|len, mask| from_result(real(len, mask))) };
    to_pthread_result(&call, result)
}

/// # Safety
/// `mask` must be `len` writable bytes.
#[inline]
pub unsafe fn narrow(call: &Call, tid: pid_t, mask: *mut u8, len: usize) {
    // SAFETY: this is no more than the caller vouches for.
    masks::narrow(call, tid, unsafe { core::slice::from_raw_parts_mut(mask, len.min(call.state.mask_len())) });
}

type Real<'a> = &'a dyn Fn(usize, *const u8) -> Result<(), Errno>;

/// # Safety
/// If `mask` is readable, it must stay so during the call.
pub unsafe fn pin(call: &Call, thread: Thread, len: usize, mask: *const u8, real: Real) -> Result<(), Errno> {
    // The kernel reads no more than its own mask's length, so a longer one need not all be there.
    let [most, least] = [size_of::<MaskBuffer>(), call.state.mask_len()].map(|most| len.min(most));
    let request = if call.state.is_sandboxed() {
        // SAFETY: the kernel has read it. The program's own call is the only way left to find that out.
        (matches!(real(len, mask), Ok(()) | Err(Errno::EINVAL)) && !mask.is_null())
            .then(|| unsafe { core::slice::from_raw_parts(mask, least) })
    } else {
        // SAFETY: as the caller says.
        unsafe { memory::readable(mask, most).or_else(|| memory::readable(mask, least)) }
    };
    pins::pin(call, thread, request, &mut |other| {
        other.map_or_else(|| real(len, mask), |it| real(it.len(), it.as_ptr()))
    })
}
