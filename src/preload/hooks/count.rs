//! The number of CPUs. `_SC_NPROCESSORS_CONF` stays true: it bounds the numbers that rseq gives, which no hook sees.

use crate::budget;
use core::ffi::{c_int, c_long};

hooks! {
    /// Other names go first and touch nothing: jemalloc asks for the page size while it starts up.
    fn sysconf(name: c_int) -> c_long = |site, forward, _| {
        let call = if name == libc::_SC_NPROCESSORS_ONLN { site.call() } else { None };
        call.and_then(|call| budget::count(&call)).map_or_else(forward, |cpus| cpus as c_long)
    };

    fn get_nprocs() -> c_int = |site, forward, _| {
        site.call().and_then(|call| budget::count(&call)).map_or_else(forward, |cpus| cpus as c_int)
    };
}
