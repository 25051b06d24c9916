//! One call to a hook: its name, and who made it.

use crate::hooks::Site;
use crate::startup::Startup;
use crate::{current_cpu, log};
use core::fmt::Arguments;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tamer_core::errno::Errno;
use tamer_core::log::{Cause, Event, Kind};
use tamer_core::policy::callers;
use tamer_core::text::{Text, hash, mix};

/// What is known of recent callers: a return address (48 bits), a hash of the library's name, and the flags below.
/// Each entry stands alone, so relaxed ordering is enough.
static CALLERS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];
const PROGRAM_SEES_HOST: u16 = 1;
const LIBRARY_SEES_HOST: u16 = 2;

#[derive(Clone, Copy)]
pub struct Call {
    pub site: Site,
    pub startup: &'static Startup,
}

/// Takes what happened, and why.
pub type Say<'a> = &'a dyn Fn(Arguments, &dyn Cause);

impl Call {
    #[inline]
    pub fn sees_host(&self) -> bool {
        self.traits() & (PROGRAM_SEES_HOST | LIBRARY_SEES_HOST) != 0
    }

    pub fn program_sees_host(&self) -> bool {
        self.traits() & PROGRAM_SEES_HOST != 0
    }

    #[inline]
    fn traits(&self) -> u16 {
        let address = self.site.address() as u64;
        let Some(slot) = CALLERS.get((mix(0, address) >> 59) as usize) else { return 0 };
        match slot.load(Relaxed) {
            known if known >> 16 == address => known as u16,
            _ => self.identify(slot),
        }
    }

    #[cold]
    #[inline(never)]
    fn identify(&self, slot: &AtomicU64) -> u16 {
        let (settings, name) = (&self.startup.settings, self.caller_name());
        if callers::maps_topology(&name) {
            current_cpu::keep_real();
        }
        let traits = (hash(&name) as u16) << 2
            | (u16::from(callers::program_sees_host(settings, self.startup.names())) * PROGRAM_SEES_HOST)
            | (u16::from(callers::library_sees_host(settings, &name)) * LIBRARY_SEES_HOST);
        slot.store((self.site.address() as u64) << 16 | u64::from(traits), Relaxed);
        traits
    }

    #[inline(never)]
    fn caller_name(&self) -> Text<64> {
        match self.site.caller() {
            Some(object) if object.name.is_empty() => Text::tail_of(self.startup.program()),
            Some(object) => object.name,
            None => Text::tail_of(b"unknown code"),
        }
    }

    /// Logs an event every time.
    #[inline(never)]
    pub fn log(&self, kind: Kind, what: Arguments, cause: &dyn Cause) {
        if log::is_wanted(self.startup, kind) {
            log::write(
                self.startup,
                &Event { call: self.site.name, caller: &self.caller_name(), ..Event::at_start(kind, what, cause) },
            );
        }
    }

    /// Logs an event the first time, and counts it after that. `explain` runs only the first time.
    ///
    /// Two events are the same if their call, calling library, kind, error and `detail` are.
    #[inline(never)]
    pub fn log_once(&self, kind: Kind, error: Option<Errno>, detail: u64, explain: &mut dyn FnMut(Say)) {
        if !log::is_wanted(self.startup, kind) {
            return;
        }
        let parts = [self.traits().into(), kind as u64, error.map_or(0, |error| error.0 as u64), detail];
        if let Some(first) = log::count(self.startup, parts.into_iter().fold(hash(self.site.name.as_bytes()), mix)) {
            explain(&|what, cause| {
                first.write(&Event {
                    call: self.site.name,
                    caller: &self.caller_name(),
                    error,
                    ..Event::at_start(kind, what, cause)
                });
            });
        }
    }
}
