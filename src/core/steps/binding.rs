//! The line for a rank that is bound to fewer CPUs than it has been told to use.

use super::call::Call;
use crate::kernel::Kernel;
use crate::log::Kind;
use crate::policy::binding::Binding;
use crate::policy::counts::Rule;
use core::sync::atomic::Ordering::Relaxed;

/// A mask has been read. Only a pool that goes by `OMP_NUM_THREADS` shows that the variable matters here.
#[inline]
pub(super) fn explain(call: &Call<impl Kernel>) {
    #[inline(never)]
    fn write(call: &Call<impl Kernel>, threads: usize) -> Option<()> {
        let state = call.state;
        (matches!(call.caller_flags().count_rule()?, Rule::Spins(_)) && call.logger().wants(Kind::Bound))
            .then_some(())?;
        (!state.has_judged_binding.swap(true, Relaxed)).then_some(())?;
        let binding = Binding::of(&call.process(), &state.launch, state.mask_cpus, threads)?;
        call.log_once(Kind::Bound, None, 0, &mut |say| say(format_args!("OMP_NUM_THREADS is {threads}"), &binding));
        Some(())
    }
    let threads = call.state.launch.threads as usize;
    if threads > call.state.mask_cpus {
        write(call, threads);
    }
}
