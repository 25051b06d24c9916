//! The mask that a program is started with.

use super::reading::Situation;
use super::{System, team};
use crate::call::Call;
use crate::cpus::{Cpus, MaskBuffer, keep_first, keep_from};
use crate::status::Reported;

/// A pin passes on as it was asked, and not as the share that it stands for here. A runtime's pin does not pass on.
#[inline]
pub fn with_mask_handed_on<T>(call: &Call<impl System>, confine: Option<usize>, work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn narrowed<T>(call: &Call<impl System>, confine: Option<usize>, work: impl FnOnce() -> T) -> T {
        let mut buffer = [0; _];
        let own = call.kernel.affinity(&mut buffer).filter(|_| narrow_own_mask(call, confine) == Some(true));
        let result = work();
        own.map(|own| call.kernel.set_affinity(own));
        result
    }
    let may_be_widened =
        call.state.acts() && call.state.status.reported() != Reported::Nothing && call.state.has_pins();
    if (may_be_widened || team::is_in_force(call) || confine.is_some()) && call.may_look_at_programs() {
        narrowed(call, confine, work)
    } else {
        work()
    }
}

#[inline(never)]
fn narrow_own_mask(call: &Call<impl System>, confine: Option<usize>) -> Option<bool> {
    let mut buffer = [0; _];
    let (mask, before) = mask_as_asked(call, &mut buffer)?;
    if let Some(cpus) = confine {
        keep_from(mask, cpus, call.kernel.current_cpu());
    }
    Some(mask.count() != before && call.kernel.set_affinity(mask).is_ok())
}

/// This thread's mask as the program asked for it, and how many CPUs the real one has.
fn mask_as_asked<'a>(call: &Call<impl System>, buffer: &'a mut MaskBuffer) -> Option<(&'a mut [u8], usize)> {
    let (state, mask) = (call.state, call.kernel.affinity(buffer)?);
    let real = mask.count();
    team::undo_own(call, mask);
    if state.acts() && state.has_pins() {
        Situation::of(state)
            .cpus_asked_for(mask, state.history.source_of(mask))
            .inspect(|&cpus| keep_first(mask, cpus));
    }
    Some((mask, real))
}

#[inline(never)]
pub fn cpus_handed_on(call: &Call<impl System>) -> Option<usize> {
    mask_as_asked(call, &mut [0; _]).map(|(mask, _)| mask.count())
}
