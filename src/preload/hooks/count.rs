//! The number of CPUs. `_SC_NPROCESSORS_CONF` stays true: it bounds the numbers that rseq gives, which no hook sees.

use super::descriptors::soft_limit;
use super::memory::pages;
use crate::process::call;
use core::ffi::{c_int, c_long};
use tamer_core::budget::count::count;
use tamer_sys::site::ReturnAddress;

export!(sysconf, get_nprocs);

/// Other names touch nothing: jemalloc asks for the page size while it starts up.
unsafe extern "C" fn sysconf(from: ReturnAddress, name: c_int) -> c_long {
    let answer = match name {
        libc::_SC_NPROCESSORS_ONLN => {
            call("sysconf", from).and_then(|call| count(&call).ok()).map(|cpus| cpus as c_long)
        }
        libc::_SC_PHYS_PAGES => pages("sysconf", from).map(|[total, _]| total),
        libc::_SC_AVPHYS_PAGES => pages("sysconf", from).map(|[_, free]| free),
        // SAFETY: it takes any integer.
        libc::_SC_OPEN_MAX => Some(soft_limit("sysconf", from, unsafe { real!("sysconf", name) })),
        _ => None,
    };
    // SAFETY: it takes any integer.
    answer.unwrap_or_else(|| unsafe { real!("sysconf", name) })
}

unsafe extern "C" fn get_nprocs(from: ReturnAddress) -> c_int {
    let answer = call("get_nprocs", from).and_then(|call| count(&call).ok());
    // SAFETY: it takes no arguments.
    answer.map_or_else(|| unsafe { real!("get_nprocs") }, |cpus| cpus as c_int)
}
