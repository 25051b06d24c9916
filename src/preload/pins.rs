//! Masks that the program sets.

use crate::affinity::{HISTORY, look_at_own_mask, situation};
use crate::call::Call;
use crate::{budget, current_cpu};
use tamer_core::cpus::{Cpus, List, SharedCpus};
use tamer_core::errno::Errno;
use tamer_core::limits::host;
use tamer_core::log::Kind;
use tamer_core::policy::pin_history::{Pin, ThreadKey};
use tamer_core::policy::pins::{PinFault, Reading, Told, place_within};
use tamer_core::text::Text;
use tamer_sys::{Linux, sched};

/// Makes the program's call, with another mask if given one.
pub type Apply<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<(), Errno>;

/// How a pin went. It is logged apart, so that the masks and the line never share the stack.
pub struct Outcome {
    pub result: Result<Pin, Errno>,
    reading: Reading,
    /// These two are filled in only for the log.
    wanted: Text<32>,
    placed: Text<32>,
}

/// Pins a thread of this process.
#[inline(never)]
pub fn pin(call: &Call, thread: ThreadKey, request: &[u8], apply: Apply) -> Outcome {
    let mut attempt = Attempt { call, thread, request, apply, reading: Reading::Literal, placed: Text::new() };
    let result = if call.sees_host() { attempt.apply(None) } else { attempt.run() };
    let wanted = if attempt.reading.is_a_move() { Text::of(List(request.cpus())) } else { Text::new() };
    Outcome { result, reading: attempt.reading, wanted, placed: attempt.placed }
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
    placed: Text<32>,
}

impl Attempt<'_> {
    fn run(&mut self) -> Result<Pin, Errno> {
        let (request, startup) = (self.request, self.call.startup);
        let may_move = startup.acts() && startup.settings.move_pins;
        let mut buffer = [0; _];
        if budget::told() != Told::Nothing {
            look_at_own_mask(startup, &mut buffer);
            self.reading = situation(startup).read(request);
        }
        let names_isolated_cpu =
            || host::isolates_any(&Linux, |cpu| request.has(cpu) && situation(startup).is_foreign(cpu));
        if self.reading == Reading::Range && names_isolated_cpu() {
            self.reading = Reading::Literal;
        }
        let may_change = if self.reading.is_a_move() { may_move } else { startup.acts() };
        if self.reading == Reading::Literal || !may_change {
            let result = self.apply(None);
            // Where the request has a CPU that this thread may use, EINVAL is about something else.
            if result != Err(Errno::EINVAL)
                || look_at_own_mask(startup, &mut buffer).is_none_or(|own| own.meets(request))
            {
                return result;
            }
            self.reading = Reading::Refused;
            if !may_move || request.count() == 0 {
                return result;
            }
        }
        let Some(placed) = buffer.get_mut(..startup.mask_len()) else { return self.apply(None) };
        situation(startup).place(request, self.reading, placed);
        match self.apply(Some(placed)) {
            Err(Errno::EINVAL) => {
                let own = sched::affinity(0, &mut buffer).ok_or(Errno::EINVAL)?;
                place_within(request, own);
                self.apply(Some(own))
            }
            result => result,
        }
    }

    fn apply(&mut self, mask: Option<&[u8]>) -> Result<Pin, Errno> {
        let pin = Pin::new(self.thread, self.request, mask.unwrap_or(self.request));
        let is_unborn = self.thread == ThreadKey::UNBORN;
        if is_unborn {
            record(pin);
        }
        (self.apply)(mask)?;
        if !is_unborn {
            record(pin);
        }
        if let Some(mask) = mask.filter(|_| self.reading.is_a_move()) {
            self.placed = Text::of(List(mask.cpus()));
        }
        Ok(pin)
    }
}

impl Outcome {
    /// Whether it failed for want of an allowed CPU, which `log` explains.
    pub fn is_refused(&self) -> bool {
        self.reading == Reading::Refused && self.result == Err(Errno::EINVAL)
    }

    #[inline(never)]
    pub fn log(&self, call: &Call) {
        let (Self { wanted, placed, .. }, allowed) = (self, situation(call.startup).allowed);
        let (kind, fate) = match self.reading.is_a_move() {
            true if !call.startup.acts() && call.startup.settings.move_pins && !wanted.is_empty() => {
                (Kind::Observed, ", which would be moved")
            }
            true if self.is_refused() => (Kind::Failed, ""),
            true if !placed.is_empty() => (Kind::Moved, ", moved to "),
            _ => return,
        };
        let error = (self.reading == Reading::Refused).then_some(Errno::EINVAL);
        call.log_once(kind, error, wanted.is_empty().into(), &mut |say| match error {
            _ if wanted.is_empty() => say(format_args!("EINVAL"), &PinFault::<SharedCpus>::Empty),
            Some(error) => {
                let fault = PinFault::NotAllowed { allowed, is_moved: kind != Kind::Failed };
                say(format_args!("{error} for CPU {wanted}{fate}{placed}"), &fault);
            }
            None => say(format_args!("a pin to CPU {wanted}{fate}{placed}"), &PinFault::OutsideJob { allowed }),
        });
    }
}
