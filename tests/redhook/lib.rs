//! The smallest library on redhook, resolved in its constructor. A case shows on it why tamer's hooks are not.

use std::ffi::{c_int, c_long};

redhook::hook! {
    unsafe fn sysconf(name: c_int) -> c_long => forward {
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
