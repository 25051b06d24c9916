//! Making threads, and forking. Nothing is wrapped: what is returned exists, and runs the program's own routine.

use super::{from_errno, from_result, to_pthread_result};
use crate::call::Call;
use crate::log;
use crate::pins::{self, Outcome};
use crate::queue::{self, Tried};
use core::ffi::{c_int, c_void};
use libc::{pid_t, pthread_attr_t, pthread_t};
use tamer_core::errno::Errno;
use tamer_core::policy::pin_history::ThreadKey;
use tamer_sys::attr::Attr;
use tamer_sys::{memory, process};

/// An argument that is only passed on.
type Opaque = *const c_void;

/// `thrd_nomem`, in glibc and musl alike.
const THRD_NOMEM: c_int = 3;
const THRD_ERROR: c_int = 2;

hooks! {
    fn pthread_create(thread: *mut pthread_t, attr: *const pthread_attr_t, start: Opaque, argument: Opaque) -> c_int =
        |site, forward, real| {
            let Some(call) = site.call() else { return forward() };
            // SAFETY: the attribute is null or initialised.
            let attributes = unsafe { Attr::new(attr) };
            let create = |other: Option<_>| {
                // SAFETY: these are the caller's own arguments, or its attribute's copy.
                from_result(unsafe { real()(thread, other.unwrap_or(attr), start, argument) })
            };
            to_pthread_result(&call, queue::create(&call, Some(attributes), || {
                let pinned = if attr.is_null() { None } else { create_pinned(&call, attributes, thread, &create) };
                pinned.unwrap_or_else(|| create(None).map_or_else(Tried::Refused, |()| Tried::Made))
            }))
        };

    /// Its result does not tell a refusal from other errors. glibc leaves that in `errno`, and musl has only the one.
    fn thrd_create(thread: Opaque, start: Opaque, argument: Opaque) -> c_int = |site, forward, _| {
        let Some(call) = site.call() else { return forward() };
        let mut result = THRD_ERROR;
        let created = queue::create(&call, Some(Attr::DEFAULT), || {
            result = forward();
            match (result, process::errno()) {
                (0, _) => Tried::Made,
                (THRD_NOMEM, _) | (_, Errno::ENOMEM) => Tried::Refused(Errno::EAGAIN),
                (_, error) => Tried::Refused(error),
            }
        });
        created.map_or(result, |()| 0)
    };

    fn fork() -> pid_t = |site, forward, _| {
        let Some(call) = site.call() else { return forward() };
        let mut child = -1;
        log::before_fork(call.startup);
        // A refusal leaves its errno.
        let _ = queue::create(&call, None, || {
            child = forward();
            if child == 0 {
                queue::after_fork();
                return Tried::Forked;
            }
            from_errno(child).map_or_else(Tried::Refused, |()| Tried::Made)
        });
        child
    };
}

type Create<'a> = &'a dyn Fn(Option<*const pthread_attr_t>) -> Result<(), Errno>;

/// glibc applies an attribute's mask inside `pthread_create`. `None` if there is no mask.
#[inline(never)]
fn create_pinned(call: &Call, attr: Attr, thread: *const pthread_t, create: Create) -> Option<Tried> {
    #[inline(never)]
    fn pin(call: &Call, attr: Attr, create: Create) -> Option<Outcome> {
        Some(pins::pin(call, ThreadKey::UNBORN, attr.mask(&mut [0; _])?, &mut |mask| {
            mask.and_then(|mask| attr.with_mask(mask, |copy| create(Some(copy)))).unwrap_or_else(|| create(None))
        }))
    }
    let errno = process::errno();
    let outcome = pin(call, attr, create)?;
    outcome.log(call);
    Some(match outcome.result {
        Ok(pin) => {
            // SAFETY: the bytes are copied at once. The check is for a thread that has already freed its own name.
            let name = unsafe { memory::readable(thread.cast(), size_of::<pthread_t>()) };
            if let Some(name) = name.and_then(<[u8]>::first_chunk) {
                pins::record(pin.for_thread(ThreadKey::of(u64::from_ne_bytes(*name))));
            }
            process::set_errno(errno);
            Tried::Made
        }
        Err(error) if outcome.is_refused() => Tried::Failed(error),
        Err(error) => Tried::Refused(error),
    })
}
