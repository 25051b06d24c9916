//! Masks that the program reads and sets.

use crate::budget::{self, Kept};
use crate::call::Call;
use crate::current_cpu;
use crate::startup::Startup;
use tamer_core::cpus::{Cpus, List, MaskBuffer, SharedCpus, keep_first};
use tamer_core::errno::Errno;
use tamer_core::limits::host;
use tamer_core::log::Kind;
use tamer_core::policy::pin_history::{Pin, PinHistory, ThreadKey};
use tamer_core::policy::pins::{PinFault, PinFix, Reading, Situation, Told, place_within};
use tamer_core::text::Text;
use tamer_sys::{Linux, sched};

/// Empty until the mask is changed from outside.
static ALLOWED: SharedCpus = SharedCpus::new();
pub static HISTORY: PinHistory = PinHistory::new();

#[inline]
pub fn situation(startup: &'static Startup) -> Situation<'static, SharedCpus> {
    let (kept, start) = (Kept::now(), &startup.mask);
    let allowed = if ALLOWED.words() == 0 { start } else { &ALLOWED };
    Situation { start, allowed, told: budget::told(), budget: kept.cpus(), first_budget: kept.first_cpus() }
}

fn note_allowed(mask: &[u8]) {
    ALLOWED.store(mask);
    current_cpu::forget_answers();
}

/// Cuts a mask that the kernel has just written down to the view. `tid` is 0 for any thread known to be ours.
#[inline]
pub fn narrow(call: &Call, tid: i32, mask: &mut [u8]) {
    if !sched::is_own_thread(tid) {
        return;
    }
    let Some(cpus) = budget::ask(call) else { return };
    let keep = if ALLOWED.words() == 0 && mask.is_same(&call.startup.mask) {
        cpus
    } else {
        how_many_to_keep(call.startup, mask)
    };
    if keep < mask.count() {
        budget::note_told(call, Told::Mask);
        if call.startup.acts() {
            keep_first(mask, keep);
        }
    }
}

#[inline(never)]
fn how_many_to_keep(startup: &'static Startup, mask: &[u8]) -> usize {
    let report = situation(startup).report(mask, HISTORY.source_of(mask).is_some_and(Pin::stood_as_asked));
    if report.is_allowed_now {
        note_allowed(mask);
    }
    report.keep_first
}

/// Makes the program's call, with another mask if given one.
pub type Apply<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<(), Errno>;

pub enum Pinned {
    Yes(Pin),
    /// For want of an allowed CPU; that has been logged.
    Refused,
    Failed(Errno),
}

impl Pinned {
    pub fn result(&self) -> Result<(), Errno> {
        match *self {
            Self::Yes(_) => Ok(()),
            Self::Refused => Err(Errno::EINVAL),
            Self::Failed(error) => Err(error),
        }
    }
}

/// Pins a thread of this process.
pub fn pin(call: &Call, thread: ThreadKey, request: &[u8], apply: Apply) -> Pinned {
    let mut attempt = Attempt { call, thread, request, apply, reading: Reading::Literal, placed: Text::new() };
    let pinned = if call.sees_host() { attempt.apply(None) } else { attempt.run() };
    if matches!(pinned, Pinned::Yes(_) | Pinned::Refused) {
        attempt.log(&pinned);
    }
    pinned
}

pub fn record(pin: Pin) {
    HISTORY.record(pin);
    if pin.stood_as_asked() { current_cpu::forget_answers() } else { current_cpu::start_translating() }
}

struct Attempt<'a> {
    call: &'a Call,
    thread: ThreadKey,
    request: &'a [u8],
    apply: Apply<'a>,
    reading: Reading,
    /// Where the pin went or would have gone, for the log.
    placed: Text<48>,
}

impl Attempt<'_> {
    #[inline(never)]
    fn run(&mut self) -> Pinned {
        let (request, startup) = (self.request, self.call.startup);
        let may_move = startup.acts() && startup.settings.move_pins;
        let mut buffer = [0; _];
        if budget::told() != Told::Nothing {
            look_at_own_mask(startup, &mut buffer);
            self.reading = situation(startup).read(request);
        }
        if self.reading == Reading::Range && self.names_isolated_cpu() {
            self.reading = Reading::Literal;
        }
        let may_change = if self.reading == Reading::Range { may_move } else { startup.acts() };
        if self.reading == Reading::Literal || !may_change {
            match self.apply(None) {
                // Where the request has a CPU that this thread may use, EINVAL is about something else.
                Pinned::Failed(Errno::EINVAL)
                    if look_at_own_mask(startup, &mut buffer).is_some_and(|own| !own.meets(request)) => {}
                other => return other,
            }
            self.reading = Reading::Refused;
            if !may_move || request.count() == 0 {
                return Pinned::Refused;
            }
        }
        let Some(placed) = buffer.get_mut(..startup.mask_len()) else { return self.apply(None) };
        situation(startup).place(request, self.reading, placed);
        match (self.apply(Some(placed)), sched::affinity(0, &mut buffer)) {
            (Pinned::Failed(Errno::EINVAL), Some(own)) => {
                place_within(request, own);
                self.apply(Some(own))
            }
            (pinned, _) => pinned,
        }
    }

    fn names_isolated_cpu(&self) -> bool {
        host::isolates_any(&Linux, |cpu| self.request.has(cpu) && situation(self.call.startup).is_foreign(cpu))
    }

    fn apply(&mut self, mask: Option<&[u8]>) -> Pinned {
        let pin = Pin::new(self.thread, self.request, mask.unwrap_or(self.request));
        let is_unborn = self.thread == ThreadKey::UNBORN;
        if is_unborn {
            record(pin);
        }
        if let Err(error) = (self.apply)(mask) {
            return Pinned::Failed(error);
        }
        if !is_unborn {
            record(pin);
        }
        if let (Some(mask), Reading::Range | Reading::Refused) = (mask, self.reading) {
            self.placed = Text::of(List(mask.cpus()));
        }
        Pinned::Yes(pin)
    }

    #[inline(never)]
    fn log(&self, pinned: &Pinned) {
        let (call, allowed, request) = (self.call, situation(self.call.startup).allowed, self.request);
        let (settings, is_empty) = (&call.startup.settings, request.count() == 0);
        let would_move = !call.startup.acts() && settings.move_pins && !is_empty;
        let (kind, fate) = match (self.reading, pinned) {
            (Reading::Literal | Reading::Everything | Reading::Shares, _) => return,
            _ if would_move => (Kind::Observed, ", which would be moved"),
            (_, Pinned::Refused) => (Kind::Failed, ""),
            _ if self.placed.is_empty() => return,
            _ => (Kind::Moved, ", moved to "),
        };
        let error = (self.reading == Reading::Refused).then_some(Errno::EINVAL);
        call.log_once(kind, error, is_empty.into(), &mut |say| {
            let (wanted, placed) = (Text::<48>::of(List(request.cpus())), &self.placed);
            let fix = if kind == Kind::Failed { PinFix::TurnMovingOn } else { PinFix::Moved };
            match error {
                _ if is_empty => say(format_args!("EINVAL"), &PinFault::<SharedCpus>::Empty),
                Some(error) => {
                    say(format_args!("{error} for CPU {wanted}{fate}{placed}"), &PinFault::NotAllowed { allowed, fix })
                }
                None => say(format_args!("a pin to CPU {wanted}{fate}{placed}"), &PinFault::OutsideJob { allowed }),
            }
        });
    }
}

/// A CPU in this thread's mask that is neither allowed nor pinned to shows that the cpuset has been changed.
fn look_at_own_mask<'a>(startup: &'static Startup, buffer: &'a mut MaskBuffer) -> Option<&'a [u8]> {
    let mask = &*sched::affinity(0, buffer)?;
    if !mask.is_within(situation(startup).allowed) && HISTORY.source_of(mask).is_none() {
        note_allowed(mask);
    }
    Some(mask)
}
