//! Thread attributes, through libc's own accessors.

use crate::next;
use core::ffi::{c_int, c_void};
use core::mem::{MaybeUninit, zeroed};
use libc::{pthread_attr_t, sched_param, sigset_t};
use tamer_core::cpus::MaskBuffer;
use tamer_core::queue::Demands;

/// Declares functions that take an attribute first, and give `ENOSYS` where libc lacks them. They are looked up when
/// first used: as imports they would cost every process 20 symbol look-ups at its start.
macro_rules! accessors {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        unsafe fn $name(attr: *const pthread_attr_t, $($argument: $type),*) -> c_int {
            let real = next!(stringify!($name), fn(*const pthread_attr_t, $($type),*) -> c_int);
            // SAFETY: the caller keeps the contract of libc's function.
            real.map_or(libc::ENOSYS, |real| unsafe { real(attr, $($argument),*) })
        }
    )*};
}

accessors! {
    pthread_attr_init();
    pthread_attr_destroy();
    pthread_getattr_default_np();
    pthread_attr_getdetachstate(value: *mut c_int);
    pthread_attr_setdetachstate(value: c_int);
    pthread_attr_getguardsize(value: *mut usize);
    pthread_attr_setguardsize(value: usize);
    pthread_attr_getinheritsched(value: *mut c_int);
    pthread_attr_setinheritsched(value: c_int);
    pthread_attr_getschedpolicy(value: *mut c_int);
    pthread_attr_setschedpolicy(value: c_int);
    pthread_attr_getschedparam(value: *mut sched_param);
    pthread_attr_setschedparam(value: *const sched_param);
    pthread_attr_getstacksize(value: *mut usize);
    pthread_attr_setstacksize(value: usize);
    pthread_attr_getstack(value: *mut *mut c_void, size: *mut usize);
    pthread_attr_setstack(value: *mut c_void, size: usize);
    pthread_attr_getaffinity_np(len: usize, mask: *mut u8);
    pthread_attr_setaffinity_np(len: usize, mask: *const u8);
    pthread_attr_getsigmask_np(value: *mut sigset_t);
    pthread_attr_setsigmask_np(value: *const sigset_t);
}

/// The attribute of a `pthread_create` call; null is the default.
#[derive(Clone, Copy)]
pub struct Attr(*const pthread_attr_t);

impl Attr {
    pub const DEFAULT: Self = Self(core::ptr::null());

    /// # Safety
    /// `attr` must be null or initialised, and stay so while this is used.
    pub unsafe fn new(attr: *const pthread_attr_t) -> Self {
        Self(attr)
    }

    /// False where it sets no mask, as on musl, which has no such attribute.
    pub fn read_mask(self, buffer: &mut MaskBuffer) -> bool {
        // SAFETY: the attribute is initialised, and libc writes the length given.
        let is_read =
            !self.0.is_null() && unsafe { pthread_attr_getaffinity_np(self.0, buffer.len(), buffer.as_mut_ptr()) } == 0;
        is_read && buffer.iter().any(|&byte| byte != 0xff)
    }

    /// The program's own stack, as its lowest address and its size.
    fn stack(self) -> Option<(*mut c_void, usize)> {
        let (mut start, mut size) = (core::ptr::null_mut(), 0);
        // SAFETY: the attribute is initialised. With no stack set, glibc gives one that ends at 0, and musl fails.
        let is_read = unsafe { pthread_attr_getstack(self.0, &raw mut start, &raw mut size) } == 0;
        (is_read && start.addr().wrapping_add(size) != 0).then_some((start, size))
    }

    fn stack_size(self) -> usize {
        let mut size = 0;
        // SAFETY: the attribute is initialised.
        unsafe { pthread_attr_getstacksize(self.0, &raw mut size) };
        size
    }

    /// The policy and the priority, unless they are inherited.
    fn scheduling(self) -> Option<(c_int, sched_param)> {
        // SAFETY: the attribute is initialised, and a sched_param is plain integers.
        unsafe {
            let (mut inherit, mut policy, mut parameters) = (0, 0, zeroed());
            pthread_attr_getinheritsched(self.0, &raw mut inherit);
            pthread_attr_getschedpolicy(self.0, &raw mut policy);
            pthread_attr_getschedparam(self.0, &raw mut parameters);
            (inherit == libc::PTHREAD_EXPLICIT_SCHED).then_some((policy, parameters))
        }
    }

    pub fn demands(self) -> Demands {
        if self.0.is_null() {
            return with_new(|default| Self(default).demands());
        }
        let realtime = self.scheduling().filter(|(policy, _)| [libc::SCHED_FIFO, libc::SCHED_RR].contains(policy));
        Demands {
            stack: if self.stack().is_some() { 0 } else { self.stack_size() },
            realtime_priority: realtime.map(|(_, parameters)| parameters.sched_priority),
        }
    }

    /// Lends `create` a copy with another mask. The original is the program's, and other threads may be using it.
    ///
    /// glibc keeps the mask on the heap. That is safe here alone, since `pthread_create` allocates too.
    pub fn with_mask<T>(self, mask: &[u8], create: impl FnOnce(*const pthread_attr_t) -> T) -> Option<T> {
        if self.0.is_null() {
            // SAFETY: the new attribute owns no memory yet, so it may be overwritten.
            return with_new(|default| unsafe {
                pthread_getattr_default_np(default);
                (pthread_attr_setaffinity_np(default, mask.len(), mask.as_ptr()) == 0).then(|| create(default))
            });
        }
        // SAFETY: both attributes are initialised, and each setter is given what the matching getter wrote.
        with_new(|copy| unsafe {
            let (mut detached, mut guard, mut signals) = (0, 0, zeroed());
            pthread_attr_getdetachstate(self.0, &raw mut detached);
            pthread_attr_getguardsize(self.0, &raw mut guard);
            let mut error = pthread_attr_setdetachstate(copy, detached) | pthread_attr_setguardsize(copy, guard);
            error |= match self.stack() {
                Some((start, size)) => pthread_attr_setstack(copy, start, size),
                None => pthread_attr_setstacksize(copy, self.stack_size()),
            };
            if let Some((policy, parameters)) = self.scheduling() {
                error |= pthread_attr_setinheritsched(copy, libc::PTHREAD_EXPLICIT_SCHED);
                error |= pthread_attr_setschedpolicy(copy, policy);
                error |= pthread_attr_setschedparam(copy, &raw const parameters);
            }
            if pthread_attr_getsigmask_np(self.0, &raw mut signals) == 0 {
                error |= pthread_attr_setsigmask_np(copy, &raw const signals);
            }
            (error | pthread_attr_setaffinity_np(copy, mask.len(), mask.as_ptr()) == 0).then(|| create(copy))
        })
    }
}

fn with_new<T>(work: impl FnOnce(*mut pthread_attr_t) -> T) -> T {
    let mut attr = MaybeUninit::uninit();
    // SAFETY: it initialises the attribute, and can't fail on Linux.
    unsafe { pthread_attr_init(attr.as_mut_ptr()) };
    let result = work(attr.as_mut_ptr());
    // SAFETY: it is initialised, and not used again.
    unsafe { pthread_attr_destroy(attr.as_mut_ptr()) };
    result
}
