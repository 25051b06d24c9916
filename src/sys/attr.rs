//! Thread attributes, through libc's own accessors. Those are looked up when first used: as imports they would cost
//! every process 20 symbol look-ups at its start.

use core::ffi::{c_int, c_void};
use core::mem::{MaybeUninit, zeroed};
use libc::{pthread_attr_t, sched_param, sigset_t};
use tamer_core::cpus::MaskBuffer;
use tamer_core::queue::Demands;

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
        let is_read = !self.0.is_null()
            && unsafe { try_next!("pthread_attr_getaffinity_np", self.0, buffer.len(), buffer.as_mut_ptr()) } == 0;
        is_read && buffer.iter().any(|&byte| byte != 0xff)
    }

    /// The program's own stack, as its lowest address and its size.
    fn stack(self) -> Option<(*mut c_void, usize)> {
        let (mut start, mut size) = (core::ptr::null_mut::<c_void>(), 0usize);
        // SAFETY: the attribute is initialised. With no stack set, glibc gives one that ends at 0, and musl fails.
        let is_read = unsafe { try_next!("pthread_attr_getstack", self.0, &raw mut start, &raw mut size) } == 0;
        (is_read && start.addr().wrapping_add(size) != 0).then_some((start, size))
    }

    fn stack_size(self) -> usize {
        let mut size = 0usize;
        // SAFETY: the attribute is initialised.
        unsafe { try_next!("pthread_attr_getstacksize", self.0, &raw mut size) };
        size
    }

    /// The policy and the priority, unless they are inherited.
    fn scheduling(self) -> Option<(c_int, sched_param)> {
        // SAFETY: the attribute is initialised, and a sched_param is plain integers.
        unsafe {
            let (mut inherit, mut policy, mut parameters) = (0, 0, zeroed::<sched_param>());
            try_next!("pthread_attr_getinheritsched", self.0, &raw mut inherit);
            try_next!("pthread_attr_getschedpolicy", self.0, &raw mut policy);
            try_next!("pthread_attr_getschedparam", self.0, &raw mut parameters);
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
                try_next!("pthread_getattr_default_np", default);
                (try_next!("pthread_attr_setaffinity_np", default, mask.len(), mask.as_ptr()) == 0)
                    .then(|| create(default))
            });
        }
        // SAFETY: both attributes are initialised, and each setter is given what the matching getter wrote.
        with_new(|copy| unsafe {
            let (mut detached, mut guard, mut signals) = (0, 0usize, zeroed::<sigset_t>());
            try_next!("pthread_attr_getdetachstate", self.0, &raw mut detached);
            try_next!("pthread_attr_getguardsize", self.0, &raw mut guard);
            let mut error = try_next!("pthread_attr_setdetachstate", copy, detached)
                | try_next!("pthread_attr_setguardsize", copy, guard);
            error |= match self.stack() {
                Some((start, size)) => try_next!("pthread_attr_setstack", copy, start, size),
                None => try_next!("pthread_attr_setstacksize", copy, self.stack_size()),
            };
            if let Some((policy, parameters)) = self.scheduling() {
                error |= try_next!("pthread_attr_setinheritsched", copy, libc::PTHREAD_EXPLICIT_SCHED);
                error |= try_next!("pthread_attr_setschedpolicy", copy, policy);
                error |= try_next!("pthread_attr_setschedparam", copy, &raw const parameters);
            }
            if try_next!("pthread_attr_getsigmask_np", self.0, &raw mut signals) == 0 {
                error |= try_next!("pthread_attr_setsigmask_np", copy, &raw const signals);
            }
            (error | try_next!("pthread_attr_setaffinity_np", copy, mask.len(), mask.as_ptr()) == 0)
                .then(|| create(copy))
        })
    }
}

fn with_new<T>(work: impl FnOnce(*mut pthread_attr_t) -> T) -> T {
    let mut attr = MaybeUninit::<pthread_attr_t>::uninit();
    // SAFETY: it initialises the attribute, and can't fail on Linux.
    unsafe { try_next!("pthread_attr_init", attr.as_mut_ptr()) };
    let result = work(attr.as_mut_ptr());
    // SAFETY: it is initialised, and not used again.
    unsafe { try_next!("pthread_attr_destroy", attr.as_mut_ptr()) };
    result
}
