//! Affinity masks, and the CPU that a thread is on. The rows of `sched_*affinity` are with the other system calls.

use crate::process::{Hook, STATE};
use crate::results::{from_errno, from_result, to_errno, to_pthread_result};
use core::ffi::{c_int, c_uint};
use libc::{pid_t, pthread_t};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::pins::{self, Thread, masks};
use tamer_sys::{Linux, memory};

hooks! {
    pthread_getaffinity_np(thread: pthread_t, len: usize, mask: *mut u8) -> c_int => get_by_name(real(), len, mask);
    pthread_setaffinity_np(thread: pthread_t, len: usize, mask: *const u8) -> c_int
        => set_by_name(real(len, mask), thread, len, mask);
}

/// libc's function gives 0, and the system call the length that it has written.
pub unsafe fn get(hook: Hook, real: &impl Fn() -> c_int, tid: pid_t, len: usize, mask: *mut u8) -> c_int {
    let result = real();
    if let (0.., Some(call)) = (result, hook.call()) {
        let len = if result == 0 { len } else { result as usize }.min(call.state.mask_len());
        // SAFETY: that many bytes have just been filled in.
        masks::narrow(&call, tid, unsafe { core::slice::from_raw_parts_mut(mask, len) });
    }
    result
}

unsafe fn get_by_name(hook: Hook, real: &impl Fn() -> c_int, len: usize, mask: *mut u8) -> c_int {
    // SAFETY: libc has just filled it in.
    to_pthread_result(hook, from_result(real()).map(|()| _ = unsafe { get(hook, &|| 0, 0, len, mask) }))
}

/// The real function, which takes a mask's length and the mask.
pub trait Set<T>: Fn(usize, *const u8) -> T {}
impl<T, F: Fn(usize, *const u8) -> T> Set<T> for F {}

/// The kernel takes the length as an `unsigned`.
pub unsafe fn set(hook: Hook, real: &impl Set<c_int>, tid: pid_t, len: usize, mask: *const u8) -> c_int {
    // SAFETY: the caller keeps its mask for the call.
    to_errno(unsafe { pin(hook, &|len, mask| from_errno(real(len, mask)), Thread::Id(tid), len as u32 as usize, mask) })
}

unsafe fn set_by_name(hook: Hook, real: &impl Set<c_int>, thread: pthread_t, len: usize, mask: *const u8) -> c_int {
    let real = &|len, mask| from_result(real(len, mask));
    // SAFETY: the caller keeps its mask for the call.
    to_pthread_result(hook, unsafe { pin(hook, real, Thread::Name(thread), len, mask) })
}

type Pinned = Result<(), Errno>;

/// # Safety
/// If `mask` is readable, it must stay so during the call.
unsafe fn pin(hook: Hook, real: &dyn Set<Pinned>, thread: Thread, len: usize, mask: *const u8) -> Pinned {
    let Some(call) = hook.call() else { return real(len, mask) };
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
    pins::pin(&call, thread, request, &mut |other| {
        other.map_or_else(|| real(len, mask), |it| real(it.len(), it.as_ptr()))
    })
}

#[inline]
fn translate(cpu: u32) -> u32 {
    STATE.get().map_or(cpu, |state| masks::translate(state, &Linux, cpu))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getcpu() -> c_int {
    // SAFETY: it takes no arguments.
    let cpu: c_int = unsafe { real!("sched_getcpu") };
    u32::try_from(cpu).map_or(cpu, |cpu| translate(cpu) as c_int)
}

/// glibc has it from 2.29, and musl does not.
#[unsafe(no_mangle)]
unsafe extern "C" fn getcpu(cpu: *mut c_uint, node: *mut c_uint) -> c_int {
    let (real, unused) = (tamer_sys::next!("getcpu", fn(*mut c_uint, *mut c_uint, usize) -> c_int), 0);
    // SAFETY: these are the caller's own arguments.
    unsafe {
        translated(real.map_or_else(|| kernel!(SYS_getcpu, cpu, node, unused), |real| real(cpu, node, unused)), cpu)
    }
}

/// Takes the result of a `getcpu`, and gives it back.
pub unsafe fn translated(result: c_int, cpu: *mut c_uint) -> c_int {
    if result == 0 && !cpu.is_null() {
        // SAFETY: the kernel has just filled it in.
        unsafe { cpu.write_unaligned(translate(cpu.read_unaligned())) };
    }
    result
}
