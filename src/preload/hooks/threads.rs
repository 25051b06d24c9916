//! Making threads. Nothing is wrapped: what is returned exists, and runs the program's own routine.

use crate::process::{BUILDS, Call, call};
use crate::results::{from_result, to_pthread_result, to_result};
use core::ffi::{c_int, c_void};
use libc::{pthread_attr_t, pthread_t};
use tamer_core::builds::runner;
use tamer_core::errno::Errno;
use tamer_core::pins::{self, NotMade, team};
use tamer_core::queue::Tried;
use tamer_core::queue::tasks::{self, thread_refused};
use tamer_sys::attr::Attr;
use tamer_sys::site::ReturnAddress;
use tamer_sys::{loader, memory, process};

/// An argument that is only passed on.
type Opaque = *const c_void;

export!(pthread_create, thrd_create);

unsafe extern "C" fn pthread_create(
    from: ReturnAddress,
    thread: *mut pthread_t,
    attr: *const pthread_attr_t,
    start: Opaque,
    argument: Opaque,
) -> c_int {
    let real = |other: Option<_>| {
        // SAFETY: these are the caller's own arguments, or its attribute's copy.
        from_result(unsafe { real!("pthread_create", thread, other.unwrap_or(attr), start, argument) })
    };
    let Some(call) = call("pthread_create", from) else { return to_result(real(None)) };
    runner::before_thread(&call, &BUILDS);
    // SAFETY: the attribute is null or initialised.
    let attributes = unsafe { Attr::new(attr) };
    let created = tasks::thread(&call, &|| attributes.demands(), || {
        let is_plain = attr.is_null() && !team::is_in_force(&call);
        let pinned = if is_plain { None } else { create_pinned(&call, attributes, thread, &real) };
        match pinned.unwrap_or_else(|| real(None).map_err(NotMade::Other)) {
            Ok(()) => Tried::Made,
            Err(NotMade::Pin(error)) => Tried::Failed(error),
            Err(NotMade::Other(error)) => thread_refused(&call, error),
        }
    });
    to_pthread_result(&call, created)
}

type Create<'a> = &'a dyn Fn(Option<*const pthread_attr_t>) -> Result<(), Errno>;

#[inline(never)]
fn create_pinned(call: &Call, attr: Attr, thread: *const pthread_t, real: Create) -> Option<Result<(), NotMade>> {
    let create = &mut |mask: Option<&[u8]>| {
        mask.and_then(|mask| attr.with_mask(mask, |copy| real(Some(copy)))).unwrap_or_else(|| real(None))
    };
    // SAFETY: the bytes are copied at once. The check is for a thread that has already freed its own name.
    let name = || unsafe { memory::readable(thread.cast(), size_of::<pthread_t>()) }?.first_chunk().copied();
    pins::create_pinned(call, &|buffer| attr.read_mask(buffer), create, &|| name().map(u64::from_ne_bytes))
}

/// Its result does not tell a refusal from other errors. glibc leaves that in `errno`, and musl has only the one.
///
/// A library such as TinyCThread has a function of this name with other results. Its `pthread_create` is hooked anyway.
unsafe extern "C" fn thrd_create(from: ReturnAddress, thread: Opaque, start: Opaque, argument: Opaque) -> c_int {
    const THRD_ERROR: c_int = 2;
    const THRD_NOMEM: c_int = 3;
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { real!("thrd_create", thread, start, argument) };
    let Some(call) = call("thrd_create", from).filter(|_| loader::next_is_libcs("thrd_create")) else { return real() };
    let mut result = THRD_ERROR;
    let _ = tasks::thread(&call, &|| Attr::DEFAULT.demands(), || {
        result = tasks::with_earlier_mask(&call, real);
        match (result, process::errno()) {
            (0, _) => Tried::Made,
            (THRD_NOMEM, _) | (_, Errno::ENOMEM) => thread_refused(&call, Errno::EAGAIN),
            (_, error) => thread_refused(&call, error),
        }
    });
    result
}
