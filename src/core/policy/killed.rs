//! Why the OOM killer ended a child, and what would cure that.

use super::jobs::Bytes;
use crate::explain;
use crate::limits::cgroup::Group;
use crate::log::{Cause, Explainer, Figures};
use crate::text::is_among;

/// They take a share of the machine's memory, and make do with less on a smaller machine.
const SIZED_BY_THE_HOST: &str = "mksquashfs sqfstar sort convert magick mogrify montage gm";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fix {
    /// With the runner's option for that.
    FewerJobs(&'static str),
    ReportTheLimit,
    HigherLimit,
}

/// The count of kills may be from long ago, and anyone may send SIGKILL. But the kernel picks the largest process.
pub fn may_be_the_victim(peak: u64, limit: u64) -> bool {
    peak >= (limit / 128).max(4 << 20)
}

impl Fix {
    /// `fan_out` gives the option of a runner above the child that runs several jobs at once.
    pub fn of(program: &[u8], [peak, limit]: [u64; 2], sees_the_limit: bool, fan_out: Option<&'static str>) -> Self {
        match fan_out {
            _ if !sees_the_limit && is_among(SIZED_BY_THE_HOST, program) => Self::ReportTheLimit,
            Some(option) if peak < limit - limit / 8 => Self::FewerJobs(option),
            _ => Self::HigherLimit,
        }
    }
}

pub struct Kill {
    pub limit: u64,
    pub group: Group,
    pub fix: Fix,
}

impl Cause for Kill {
    fn explain(&self, to: Explainer) {
        let (limit, group) = (Bytes(self.limit), &self.group);
        let mut explain = |code, fix: core::fmt::Arguments| {
            explain!(to, code, ("out of memory, under the {limit} limit of {group}"), ("{fix}"));
        };
        match self.fix {
            Fix::FewerJobs(option) => {
                explain("oom_jobs", format_args!("Run fewer jobs at once ({option}), or raise the limit."));
            }
            Fix::ReportTheLimit => {
                explain(
                    "oom_host_memory",
                    format_args!("It sizes itself by the host's memory: set TAMER_MEMORY=limit."),
                );
            }
            Fix::HigherLimit => explain("oom", format_args!("Raise the limit (docker --memory, systemd's MemoryMax).")),
        }
    }

    fn figures(&self) -> Figures {
        Figures { memory_limit: Some(self.limit), ..Figures::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_is_one_that_can_work() {
        for (program, peak, sees_the_limit, fan_out, fix) in [
            ("cc1plus", 300, false, Some("-j"), Fix::FewerJobs("-j")),
            ("cc1plus", 990, false, Some("-j"), Fix::HigherLimit),
            ("cc1plus", 300, false, None, Fix::HigherLimit),
            ("sort", 990, false, None, Fix::ReportTheLimit),
            ("sort", 990, true, None, Fix::HigherLimit),
            ("sort", 300, true, Some("-P"), Fix::FewerJobs("-P")),
        ] {
            assert_eq!(Fix::of(program.as_bytes(), [peak, 1000], sees_the_limit, fan_out), fix, "{program} {peak}");
        }
    }
}
