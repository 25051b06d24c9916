//! The machine's CPUs, memory and load, and malloc's options.

use super::descriptors::soft_limit;
use crate::process::Hook;
use core::ffi::{c_int, c_long};
use tamer_core::budget::{arenas, count};
use tamer_core::proc::memory::Memory;
use tamer_core::view::{load, memory::memory};
use tamer_sys::process::page_size;

hooks! {
    sysconf(name: c_int) -> c_long => configuration(real(), name);
    get_nprocs() -> c_int => cpus(real());
    get_phys_pages() -> c_long => pages(real(), |memory| memory.total);
    get_avphys_pages() -> c_long => pages(real(), |memory| memory.free);
    sysinfo(info: *mut libc::sysinfo) -> c_int => totals(real(), info);
    getloadavg(loads: *mut f64, wanted: c_int) -> c_int => scaled(real(), loads);
    mallopt(option: c_int, value: c_int) -> c_int => malloc_option(real(), option);
}

/// `_SC_NPROCESSORS_CONF` stays true: it bounds the numbers that rseq gives, which no hook sees. Other names touch
/// nothing: jemalloc asks for the page size while it starts up.
fn configuration(hook: Hook, real: &impl Fn() -> c_long, name: c_int) -> c_long {
    match name {
        libc::_SC_NPROCESSORS_ONLN => cpus(hook, real),
        libc::_SC_PHYS_PAGES => pages(hook, real, |memory| memory.total),
        libc::_SC_AVPHYS_PAGES => pages(hook, real, |memory| memory.free),
        libc::_SC_OPEN_MAX => soft_limit(hook, real),
        _ => real(),
    }
}

fn cpus<T: From<c_int>>(hook: Hook, real: &impl Fn() -> T) -> T {
    hook.call().and_then(|call| count::count(&call).ok()).map_or_else(real, |cpus| T::from(cpus as c_int))
}

#[inline(never)]
fn pages(hook: Hook, real: &impl Fn() -> c_long, bytes: impl Fn(&Memory) -> u64) -> c_long {
    hook.call().and_then(|call| memory(&call).ok()).map_or_else(real, |it| (bytes(&it) / page_size()) as c_long)
}

unsafe fn totals(hook: Hook, real: &impl Fn() -> c_int, info: *mut libc::sysinfo) -> c_int {
    let result = real();
    let (0, Some(call)) = (result, hook.call()) else { return result };
    // SAFETY: the kernel has just filled it in.
    let info = unsafe { &mut *info };
    if let Ok(memory) = memory(&call) {
        [info.totalram, info.freeram] =
            [memory.total, memory.free].map(|bytes| bytes / u64::from(info.mem_unit.max(1)));
        (info.bufferram, info.sharedram) = (0, info.sharedram.min(info.totalram.saturating_sub(info.freeram)));
    }
    if let Ok(scale) = load::scale(&call) {
        info.loads = info.loads.map(|load| scale.of_whole(load));
    }
    result
}

unsafe fn scaled(hook: Hook, real: &impl Fn() -> c_int, loads: *mut f64) -> c_int {
    let given = real();
    if let Some(scale) = hook.call().filter(|_| given > 0).and_then(|call| load::scale(&call).ok()) {
        // SAFETY: libc has just filled that many in.
        let loads = unsafe { core::slice::from_raw_parts_mut(loads, given as usize) };
        loads.iter_mut().for_each(|load| *load = scale.of(*load));
    }
    given
}

fn malloc_option(hook: Hook, real: &impl Fn() -> c_int, option: c_int) -> c_int {
    hook.call().inspect(|call| arenas::note_option(call.state, option));
    real()
}
