//! The CPU that a thread is on.

use super::real_syscall;
use crate::process::STATE;
use core::ffi::{c_int, c_uint};
use tamer_core::pins::current_cpu;
use tamer_sys::Linux;

#[inline]
fn translate(cpu: u32) -> u32 {
    STATE.get().map_or(cpu, |state| current_cpu::translate(state, &Linux, cpu))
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
    // SAFETY: these are the caller's own arguments, and a call that succeeds has filled `cpu` in unless it is null.
    unsafe {
        let result = match tamer_sys::next!("getcpu", fn(*mut c_uint, *mut c_uint, usize) -> c_int) {
            Some(real) => real(cpu, node, 0),
            None => real_syscall::forward(libc::SYS_getcpu, [cpu as usize, node as usize, 0, 0, 0, 0]) as c_int,
        };
        if result == 0 {
            translate_in_place(cpu);
        }
        result
    }
}

/// # Safety
/// `cpu` must be null, or writable and filled in.
pub unsafe fn translate_in_place(cpu: *mut c_uint) {
    if !cpu.is_null() {
        // SAFETY: as the caller says.
        unsafe { cpu.write_unaligned(translate(cpu.read_unaligned())) };
    }
}
