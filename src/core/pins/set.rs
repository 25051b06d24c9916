//! Masks that the program sets.

use super::history::{Pin, UNBORN, key_of};
use super::reading::{Reading, Situation, place_within};
use super::team::{self, Apply};
use super::{System, masks};
use crate::budget::count;
use crate::call::Call;
use crate::cpus::{Cpus, List, MaskBuffer, SharedCpus};
use crate::denials;
use crate::denials::denial::Watched;
use crate::errno::Errno;
use crate::log::Kind;
use crate::proc::host;
use crate::state::State;
use crate::status::Reported;
use crate::text::Text;
use core::fmt::Display;

#[derive(Clone, Copy)]
pub enum Thread {
    /// 0 is the caller.
    Id(i32),
    /// A `pthread_t`.
    Name(u64),
}

/// Pins a thread. `request` is `None` where the program's pointer can't be read.
pub fn pin(call: &Call<impl System>, thread: Thread, request: Option<&[u8]>, apply: Apply) -> Result<(), Errno> {
    let errno = call.kernel.errno();
    let key = match thread {
        Thread::Name(name) => Some(name),
        Thread::Id(0) => Some(call.kernel.pthread_self()),
        Thread::Id(tid) => masks::is_ours(call, tid).ok().map(|()| tid as u64),
    };
    let result = match (key, request) {
        (Some(key), Some(request)) => {
            let mut result = Ok(());
            team::around_pin(call, key, request, apply, &mut |apply| {
                let outcome = Attempt::make(call, view_size(call), key_of(key), request, apply);
                outcome.log(call);
                result = outcome.result.map(drop);
            });
            result
        }
        _ => apply(None),
    };
    match result {
        Ok(()) => call.kernel.set_errno(errno),
        Err(error) => denials::failed(call, || Watched::Affinity, error),
    }
    result
}

/// Why a thread with a mask in its attribute was not made.
pub enum NotMade {
    /// For want of an allowed CPU, which has been logged.
    Pin(Errno),
    Other(Errno),
}

/// Makes a thread whose attribute has a mask, which glibc applies inside `pthread_create`. `None` if there is no mask,
/// and it needs none.
#[inline(never)]
pub fn create_pinned(
    call: &Call<impl System>,
    read_mask: &dyn Fn(&mut MaskBuffer) -> bool,
    create: Apply,
    name_of_new_thread: &dyn Fn() -> Option<u64>,
) -> Option<Result<(), NotMade>> {
    #[inline(never)]
    fn with_request<T>(read: &dyn Fn(&mut MaskBuffer) -> bool, work: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let mut request = [0; _];
        read(&mut request).then(|| work(&request))
    }
    // The caller is looked up apart from the masks, to spare the stack.
    let has_own_mask = with_request(read_mask, |_| ());
    if let Some(result) = team::create(call, has_own_mask.is_some(), create) {
        return Some(result.map_err(NotMade::Other));
    }
    has_own_mask?;
    let (errno, view_size) = (call.kernel.errno(), view_size(call));
    let outcome = with_request(read_mask, |request| Attempt::make(call, view_size, UNBORN, request, create))?;
    outcome.log(call);
    Some(match outcome.result {
        Ok(pin) => {
            if let Some(name) = call.outside_sandbox().ok().and_then(|()| name_of_new_thread()) {
                record(call.state, pin.with_thread(key_of(name)));
            }
            call.kernel.set_errno(errno);
            Ok(())
        }
        Err(error) if outcome.is_refused() => Err(NotMade::Pin(error)),
        Err(error) => Err(NotMade::Other(error)),
    })
}

/// `None` for a caller that sees the host.
#[inline(never)]
fn view_size(call: &Call<impl System>) -> Option<usize> {
    (!call.sees_host()).then(|| count::of_view(call))
}

fn record(state: &State, pin: Pin) {
    state.history.record(pin);
    if pin.stood_as_asked() { state.forget_answers() } else { state.start_translating() }
}

struct Attempt<'a, K: System> {
    call: &'a Call<'a, K>,
    view_size: usize,
    thread: u64,
    request: &'a [u8],
    apply: Apply<'a>,
    reading: Reading,
    placed: Text<32>,
}

causes! {
    /// Why a pin could not stand.
    pub enum PinFault<'a> {
        Empty => "empty_mask", ("the mask names no CPU"), ("Check the program's CPU setting.");
        NotAllowed { allowed: &'a dyn Display, or: &'a str } => "cpu_not_allowed",
            ("this process may use only CPUs {allowed}"),
            ("Give the program those numbers, or widen its cpuset (--cpuset-cpus){or}.");
        OutsideJob { allowed: &'a dyn Display } => "count_as_range",
            ("the program counts CPUs from 0, so the pin would get EINVAL or leave its CPUs, {allowed}"),
            ("Nothing needs doing; TAMER_PINS=off leaves pins alone.");
    }
}

/// How a pin went. It is logged apart, so that the masks and the line never share the stack.
struct Outcome {
    result: Result<Pin, Errno>,
    reading: Reading,
    /// These two are filled in only for the log.
    wanted: Text<32>,
    placed: Text<32>,
}

impl<'a, K: System> Attempt<'a, K> {
    #[inline(never)]
    fn make(call: &'a Call<K>, view: Option<usize>, thread: u64, request: &'a [u8], apply: Apply<'a>) -> Outcome {
        let (sees_host, view_size) = (view.is_none(), view.unwrap_or(0));
        let mut attempt =
            Self { call, view_size, thread, request, apply, reading: Reading::Literal, placed: Text::new() };
        let result = if sees_host { attempt.apply(None) } else { attempt.read().run() };
        let wanted = if attempt.reading.is_a_move() { Text::of(List(request.cpus())) } else { Text::new() };
        Outcome { result, reading: attempt.reading, wanted, placed: attempt.placed }
    }

    fn situation(&self) -> Situation<'a, SharedCpus> {
        Situation { budget: self.view_size, ..Situation::of(self.call.state) }
    }

    /// Decides what the program means by its mask.
    fn read(&mut self) -> &mut Self {
        #[inline(never)]
        fn notice_changes(call: &Call<impl System>) {
            masks::look_at_own(call, &mut [0; _]);
        }
        let (call, request) = (self.call, self.request);
        if call.state.status.reported() != Reported::Nothing {
            notice_changes(call);
            self.reading = self.situation().read(request);
        }
        let is_named = |cpu| request.has(cpu) && Situation::of(call.state).is_foreign(cpu);
        if self.reading == Reading::Range && !call.state.is_sandboxed() && host::isolates_any(call.kernel, is_named) {
            self.reading = Reading::Literal;
        }
        self
    }

    #[inline(never)]
    fn run(&mut self) -> Result<Pin, Errno> {
        let (call, state, request) = (self.call, self.call.state, self.request);
        let may_move = state.acts() && state.settings.move_pins;
        let may_change = if self.reading.is_a_move() { may_move } else { state.acts() };
        let mut buffer = [0; _];
        if self.reading == Reading::Literal || !may_change {
            let result = self.apply(None);
            // Where the request has a CPU that this thread may use, EINVAL is about something else.
            if result != Err(Errno::EINVAL)
                || masks::look_at_own(call, &mut buffer).is_none_or(|own| own.meets(request))
            {
                return result;
            }
            self.reading = Reading::Refused;
            if !may_move || request.count() == 0 {
                return result;
            }
        }
        let Some(placed) = buffer.get_mut(..state.mask_len()) else { return self.apply(None) };
        self.situation().place(request, self.reading, placed);
        match self.apply(Some(placed)) {
            Err(Errno::EINVAL) => {
                let own = call.own_mask(&mut buffer).ok_or(Errno::EINVAL)?;
                place_within(request, own);
                self.apply(Some(own))
            }
            // The kernel trims a share to a cpuset that has shrunk unseen, and the pin must still be known by its mask.
            Ok(pin) if self.thread == key_of(call.kernel.pthread_self()) => {
                let real = call.own_mask(&mut buffer).map(|own| Pin::of(self.thread, request, own));
                real.filter(|&real| real != pin).inspect(|&real| record(state, real));
                Ok(pin)
            }
            result => result,
        }
    }

    /// Calls the real function. A new thread runs, and may ask about its pin, before that returns.
    fn apply(&mut self, mask: Option<&[u8]>) -> Result<Pin, Errno> {
        let (state, pin) = (self.call.state, Pin::of(self.thread, self.request, mask.unwrap_or(self.request)));
        let is_unborn = self.thread == UNBORN;
        if is_unborn {
            record(state, pin);
        }
        (self.apply)(mask)?;
        if pin.stood_as_asked() {
            state.history.named.add(self.request.get(..state.mask_len()).unwrap_or(self.request));
        }
        if !is_unborn {
            record(state, pin);
        }
        if let Some(mask) = mask.filter(|_| self.reading.is_a_move()) {
            self.placed = Text::of(List(mask.cpus()));
        }
        Ok(pin)
    }
}

impl Outcome {
    fn is_refused(&self) -> bool {
        self.reading == Reading::Refused && self.result == Err(Errno::EINVAL)
    }

    #[inline(never)]
    fn log(&self, call: &Call<impl System>) {
        let (Self { wanted, placed, .. }, state) = (self, call.state);
        let (kind, fate) = match self.reading.is_a_move() {
            true if !state.acts() && state.settings.move_pins && !wanted.is_empty() => {
                (Kind::Observed, ", which would be moved")
            }
            true if self.is_refused() => (Kind::Failed, ""),
            true if !placed.is_empty() => (Kind::Moved, ", moved to "),
            _ => return,
        };
        let (error, allowed) = ((self.reading == Reading::Refused).then_some(Errno::EINVAL), state.allowed());
        let allowed = List(allowed.cpus());
        let or = if kind == Kind::Failed { ", or set TAMER_PINS=move" } else { "; TAMER_PINS=off leaves pins alone" };
        call.log(kind, error, Some(wanted.is_empty().into()), &mut |say| match error {
            _ if wanted.is_empty() => say(format_args!("EINVAL"), &PinFault::Empty),
            Some(error) => say(
                format_args!("{error} for CPU {wanted}{fate}{placed}"),
                &PinFault::NotAllowed { allowed: &allowed, or },
            ),
            None => {
                say(format_args!("a pin to CPU {wanted}{fate}{placed}"), &PinFault::OutsideJob { allowed: &allowed })
            }
        });
    }
}
