//! The machine's memory and load, and malloc's options.

use crate::process::call;
use core::ffi::{c_int, c_long};
use tamer_core::budget::arenas;
use tamer_core::view::load;
use tamer_core::view::memory::memory;
use tamer_sys::process::page_size;
use tamer_sys::site::ReturnAddress;

export!(get_phys_pages, get_avphys_pages, sysinfo, getloadavg, mallopt);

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
    let (0, Some(call)) = (result, call("sysinfo", from)) else { return result };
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

unsafe extern "C" fn getloadavg(from: ReturnAddress, loads: *mut f64, wanted: c_int) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let given: c_int = unsafe { real!("getloadavg", loads, wanted) };
    if let (1.., Some(call)) = (given, call("getloadavg", from))
        && let Ok(scale) = load::scale(&call)
    {
        // SAFETY: libc has just filled that many in.
        let loads = unsafe { core::slice::from_raw_parts_mut(loads, given as usize) };
        loads.iter_mut().for_each(|load| *load = scale.of(*load));
    }
    given
}

unsafe extern "C" fn mallopt(from: ReturnAddress, option: c_int, value: c_int) -> c_int {
    if let Some(call) = call("mallopt", from) {
        arenas::note_option(&call, option);
    }
    // SAFETY: it takes any integers.
    unsafe { real!("mallopt", option, value) }
}
