//! The line that says why a build's jobs were held back.

use super::System;
use crate::call::Call;
use crate::log::{Event, Figures, Kind, WithFigures};
use crate::proc::census::Scope;
use crate::proc::cgroup::Group;
use crate::proc::runners::Runner;
use crate::text::Bytes;
use core::fmt::Display;

#[derive(derive_more::Display)]
pub enum Scarce {
    #[display("the memory limit of {_1} is {}", Bytes(*_0))]
    Cgroup(u64, Group),
    #[display("the machine has {} of memory", Bytes(*_0))]
    Machine(u64),
    #[display("{_1} is {_0}")]
    Tasks(u64, Scope),
}

/// `fit` is what one job takes, in KiB or tasks, and how many fit. It is `None` before any job's size is known.
#[inline(never)]
pub fn log(call: &Call<impl System>, bound: &Scarce, fit: Option<(u64, u64)>, runner: Option<&Runner>) {
    let (size, jobs) = fit.unwrap_or_default();
    let (code, each, unit, more): (_, &dyn Display, _, _) = match bound {
        Scarce::Cgroup(..) => ("memory_limit", &Bytes(size << 10), "", "raise the limit"),
        Scarce::Machine(_) => ("machine_memory", &Bytes(size << 10), "", "add memory"),
        Scarce::Tasks(_, scope) => {
            (scope.code(), &size, if size == 1 { " process" } else { " threads and processes" }, "raise the limit")
        }
    };
    let (option, noun) = runner.map_or(("", if jobs == 1 { " job" } else { " jobs" }), |it| (it.option(), ""));
    let known = cause!(
        code,
        ("a job takes up to {each}{unit}, and {bound}"),
        ("Use {option}{jobs}{noun}, or {more} to run more at once.")
    );
    let unknown = cause!(
        code,
        ("the running jobs may yet grow, and {bound}"),
        ("The next starts once it is seen to fit, or at once with TAMER_JOBS=off.")
    );
    let mut cause = WithFigures(if fit.is_some() { known } else { unknown }, Figures::default());
    cause.1.jobs = fit.and_then(|_| jobs.try_into().ok());
    match *bound {
        Scarce::Cgroup(bytes, _) | Scarce::Machine(bytes) => cause.1.memory_limit = Some(bytes),
        Scarce::Tasks(max, _) => cause.1.limit = max.try_into().ok(),
    }
    let (kind, what) =
        if call.state.acts() { (Kind::Held, "held jobs back") } else { (Kind::Observed, "would hold a job back") };
    call.logger().write(&Event::new(kind, format_args!("{what}"), &cause));
}
