//! The line that says why a build's jobs were held back.

use super::System;
use crate::call::Call;
use crate::log::{Cause, Event, Explainer, Figures, Kind};
use crate::proc::census::Scope;
use crate::proc::cgroup::Group;
use crate::proc::runners::Runner;
use crate::text::Bytes;
use core::fmt;

pub enum Scarce {
    /// In bytes. With no cgroup, it is the machine's.
    Memory(u64, Option<Group>),
    Tasks(u64, Scope),
}

impl fmt::Display for Scarce {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Memory(bytes, Some(group)) => write!(f, "the memory limit of {group} is {}", Bytes(*bytes)),
            Self::Memory(bytes, None) => write!(f, "the machine has {} of memory", Bytes(*bytes)),
            Self::Tasks(max, scope) => write!(f, "{scope} is {max}"),
        }
    }
}

pub struct Shortage {
    pub bound: Scarce,
    /// What one job takes, in KiB or tasks, and how many fit. `None` before any job's size is known.
    pub fit: Option<(u64, u64)>,
    pub runner: Option<Runner>,
}

impl Shortage {
    #[inline(never)]
    pub fn log(&self, call: &Call<impl System>) {
        let (kind, what) =
            if call.state.acts() { (Kind::Held, "held jobs back") } else { (Kind::Observed, "would hold a job back") };
        call.logger().write(&Event::new(kind, format_args!("{what}"), self));
    }
}

impl Cause for Shortage {
    fn explain(&self, to: Explainer) {
        let (bound, (size, jobs)) = (&self.bound, self.fit.unwrap_or_default());
        let (code, each, unit, more): (_, &dyn fmt::Display, _, _) = match bound {
            Scarce::Memory(_, Some(_)) => ("memory_limit", &Bytes(size << 10), "", "raise the limit"),
            Scarce::Memory(_, None) => ("machine_memory", &Bytes(size << 10), "", "add memory"),
            Scarce::Tasks(_, scope) => {
                (scope.code(), &size, if size == 1 { " process" } else { " threads and processes" }, "raise the limit")
            }
        };
        let (option, noun) = self.runner.map_or(("", if jobs == 1 { " job" } else { " jobs" }), |it| (it.option(), ""));
        match self.fit {
            Some(_) => explain!(
                to,
                code,
                ("a job takes up to {each}{unit}, and {bound}"),
                ("Use {option}{jobs}{noun}, or {more} to run more at once.")
            ),
            None => explain!(
                to,
                code,
                ("the running jobs may yet grow, and {bound}"),
                ("The next starts once it is seen to fit, or at once with TAMER_JOBS=off.")
            ),
        }
    }

    fn figures(&self) -> Figures {
        let figures = Figures { jobs: self.fit.and_then(|(_, jobs)| jobs.try_into().ok()), ..Figures::default() };
        match self.bound {
            Scarce::Memory(bytes, _) => Figures { memory_limit: Some(bytes), ..figures },
            Scarce::Tasks(max, _) => Figures { limit: max.try_into().ok(), ..figures },
        }
    }
}
