//! The smallest library on redhook, resolved in its constructor. Cases show on it why tamer's hooks are not.

#[cfg(feature = "release-1")]
use redhook_1 as redhook;
use std::ffi::{c_int, c_long};

const SC_NPROCESSORS_ONLN: c_int = 84;

redhook::hook! {
    unsafe fn sysconf(name: c_int) -> c_long => three_cpus {
        if name == SC_NPROCESSORS_ONLN {
            return 3;
        }
        // SAFETY: it is the caller's own argument.
        unsafe { redhook::real!(sysconf)(name) }
    }
}

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn resolve() {
        redhook::real!(sysconf);
    }
}
