//! The host's load, scaled with the CPU count so that the load on each CPU stays what it is. `make -l`, ninja and
//! `OMP_DYNAMIC` compare the two.

use super::cpu_files::Output;
use crate::budget::count;
use crate::call::{Call, Pass};
use crate::log::System;
use crate::proc::lines::{Lines, Source};
use crate::text::{Lossy, number, split_once, words};
use core::fmt::Write;

/// A process's part of the host's CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub cpus: u16,
    pub host: u16,
}

impl Scale {
    pub fn of_whole(self, load: u64) -> u64 {
        load.saturating_mul(self.cpus.into()) / u64::from(self.host.max(1))
    }

    pub fn of(self, load: f64) -> f64 {
        load * f64::from(self.cpus) / f64::from(self.host.max(1))
    }
}

/// `/proc/loadavg` reads `0.10 0.20 0.30 RUNNING/ALL LAST-PID`. From 4.4, make goes by the running tasks.
#[inline(never)]
pub fn write_loadavg(scale: Scale, real: &mut dyn Source, to: &mut Output) -> Option<()> {
    Lines::new(real, &mut [0; 128]).find(|line| {
        let mut fields = words(line);
        for _ in 0..3 {
            let (whole, hundredths) = split_once(fields.next()?, b'.')?;
            let load = scale.of_whole(number::<u64>(whole)?.checked_mul(100)?.checked_add(number(hundredths)?)?);
            write!(to, "{}.{:02} ", load / 100, load % 100).ok()?;
        }
        let (running, all) = split_once(fields.next()?, b'/')?;
        // The reader itself is running.
        let running = scale.of_whole(number(running)?).max(1);
        writeln!(to, "{running}/{} {}", Lossy(all), Lossy(fields.next()?)).ok()
    })
}

/// What to scale the load by.
#[inline]
pub fn scale(call: &Call<impl System>) -> Result<Scale, Pass> {
    call.answered("the load", find(call), |Scale { cpus, host }, say| {
        say(format_args!("asked about the load"), cause!("view", ("it is scaled to {cpus} of {host} CPUs"), ("")));
    })
}

fn find(call: &Call<impl System>) -> Result<Scale, Pass> {
    (!call.sees_host()).then_some(()).ok_or(Pass::SeesHost)?;
    let scale = Scale { cpus: count::for_load(call)? as u16, host: count::of_host(call.state) as u16 };
    (scale.cpus < scale.host).then_some(()).ok_or(Pass::WholeHost)?;
    call.state.acts().then_some(scale).ok_or(Pass::Observing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::written;

    #[test]
    fn the_load_and_the_running_tasks_are_scaled() {
        let scaled = |real: &str| written(|to| write_loadavg(Scale { cpus: 4, host: 64 }, &mut real.as_bytes(), to));
        assert_eq!(scaled("48.00 16.80 0.05 50/900 77\n").unwrap(), "3.00 1.05 0.00 3/900 77\n");
        assert_eq!(scaled("0.00 0.00 0.00 1/900 77\n").unwrap(), "0.00 0.00 0.00 1/900 77\n");
        assert_eq!(scaled("48 16 0\n"), None);
    }
}
