//! The machine's memory, and malloc's options.

use crate::process::call;
use core::ffi::{c_int, c_long};
use tamer_core::steps::arenas;
use tamer_core::steps::memory::memory;
use tamer_sys::process::page_size;
use tamer_sys::site::ReturnAddress;

export!(get_phys_pages, get_avphys_pages, sysinfo, mallopt);

/// All, and those that are free.
#[inline(never)]
pub fn pages(name: &'static str, from: ReturnAddress) -> Option<[c_long; 2]> {
    let memory = memory(&call(name, from)?).ok()?;
    Some([memory.total, memory.free].map(|bytes| (bytes / page_size()) as c_long))
}

unsafe extern "C" fn get_phys_pages(from: ReturnAddress) -> c_long {
    // SAFETY: it takes no arguments.
    pages("get_phys_pages", from).map_or_else(|| unsafe { real!("get_phys_pages") }, |[total, _]| total)
}

unsafe extern "C" fn get_avphys_pages(from: ReturnAddress) -> c_long {
    // SAFETY: it takes no arguments.
    pages("get_avphys_pages", from).map_or_else(|| unsafe { real!("get_avphys_pages") }, |[_, free]| free)
}

unsafe extern "C" fn sysinfo(from: ReturnAddress, info: *mut libc::sysinfo) -> c_int {
    // SAFETY: this is the caller's own argument.
    let result = unsafe { real!("sysinfo", info) };
    if let (0, Some(call)) = (result, call("sysinfo", from))
        && let Ok(memory) = memory(&call)
    {
        // SAFETY: the kernel has just filled it in.
        let info = unsafe { &mut *info };
        [info.totalram, info.freeram] =
            [memory.total, memory.free].map(|bytes| bytes / u64::from(info.mem_unit.max(1)));
        (info.bufferram, info.sharedram) = (0, info.sharedram.min(info.totalram.saturating_sub(info.freeram)));
    }
    result
}

unsafe extern "C" fn mallopt(from: ReturnAddress, option: c_int, value: c_int) -> c_int {
    if let Some(call) = call("mallopt", from) {
        arenas::note_option(&call, option);
    }
    // SAFETY: it takes any integers.
    unsafe { real!("mallopt", option, value) }
}
