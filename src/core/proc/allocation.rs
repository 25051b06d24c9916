//! What a batch job has on this host: the variables and host files that schedulers use to say it.

use super::environment::Environment;
use super::{Fault, Files, Found, Limit, host};
use crate::text::{Text, number, split_once, words};

/// A file that says what the job has on this host.
#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    /// Lines of `HOST SLOTS QUEUE PROCESSORS`; a host stands once for each queue.
    HostAndSlots,
    /// A host's name on each line, which stands for this many CPUs.
    LinePerSlot(u32),
    /// Lines of `NAME = VALUE`.
    MachineAd,
}

/// A number of CPUs, and the variable that gives it or names its file.
pub type Count = (u32, &'static str);

/// What a job has on this host, as far as its variables tell.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// The tasks that the scheduler has started on this host, and which of those this is.
    pub local_tasks: Option<u32>,
    pub local_task: u32,
    /// Whether the CPUs are each task's own, and not all that the job has on this host.
    pub is_per_task: bool,
    /// What all the steps of the job have on this host, where the scheduler says.
    pub job_cpus: Option<u32>,
    /// A mask may be the scheduler's even if it is far wider than the CPUs here.
    pub may_be_bound: bool,
    /// A job that has a whole host shows one slot, so one slot proves nothing.
    pub(super) may_have_host_with_one_slot: bool,
    pub(super) cpus: Option<Count>,
    malformed: Option<&'static str>,
    pub(super) mebibytes: Option<u32>,
    /// It outranks `cpus`, and is not read until a program asks.
    pub(super) file: Option<(&'static str, Format, Text<256>)>,
}

pub(super) struct Reader<'a> {
    pub job: Allocation,
    pub environment: &'a dyn Environment,
    /// What a launcher inside the job says.
    pub ranks: Option<u32>,
    pub host_name: &'a dyn Fn() -> Text<66>,
}

impl Reader<'_> {
    pub fn count_in(&mut self, variable: &'static str) -> Option<Count> {
        self.parse(variable, &number)
    }

    /// A value that gives no count from 1 is noted, for the log.
    pub fn parse(&mut self, variable: &'static str, cpus_in: &dyn Fn(&[u8]) -> Option<u32>) -> Option<Count> {
        let cpus = cpus_in(self.environment.get(variable)?).filter(|&cpus| cpus > 0);
        self.job.malformed = self.job.malformed.or(cpus.is_none().then_some(variable));
        Some((cpus?, variable))
    }

    pub fn file_in(&self, variable: &'static str, format: Format) -> Option<(&'static str, Format, Text<256>)> {
        self.environment.get(variable).map(|path| (variable, format, Text::tail_of(path)))
    }
}

impl Allocation {
    #[inline(never)]
    pub fn cpus(&self, files: &impl Files) -> Found<Count> {
        let mut fault = self.malformed.map(|name| Fault { source: Text::tail_of(name.as_bytes()), error: None });
        let mut given = self.cpus;
        if let Some((variable, format, path)) = &self.file {
            let in_file = Self::read_file(files, *format, path, b"Cpus").or_note(path, &mut fault);
            given = in_file.map(|cpus| (cpus, *variable)).or(given);
        }
        Found { limit: given.filter(|&(cpus, _)| cpus > 1 || !self.may_have_host_with_one_slot), fault }
    }

    /// The bytes that the job may use on this host.
    pub fn memory(&self, files: &impl Files) -> Option<u64> {
        let mebibytes = match &self.file {
            Some((_, format @ Format::MachineAd, path)) => {
                Self::read_file(files, *format, path, b"Memory").or_note(path, &mut None)
            }
            _ => self.mebibytes,
        };
        Some(u64::from(mebibytes?) << 20)
    }

    /// This host's slots, or the `attribute` of a machine ad.
    #[inline(never)]
    fn read_file(files: &impl Files, format: Format, path: &Text<256>, attribute: &[u8]) -> Limit<u32> {
        let host = host::name(files);
        let add = |line: &[u8]| {
            let is_ours = words(line).next().is_some_and(|name| is_same_host(name, &host));
            match (format, split_once(line, b'=')) {
                (Format::HostAndSlots, _) if is_ours => words(line).nth(1).and_then(number),
                (Format::LinePerSlot(cpus), _) if is_ours => Some(cpus),
                (Format::MachineAd, Some((name, value))) if name.trim_ascii().eq_ignore_ascii_case(attribute) => {
                    number(value)
                }
                _ => Some(0),
            }
        };
        files.limit(path.as_c_str(), &mut [0; 384], |lines| {
            let mut sum = Some(0u32);
            lines.for_each(|line| sum = sum.zip(add(line)).map(|(sum, added)| sum.saturating_add(added)));
            sum.filter(|&sum| sum > 0).into()
        })
    }
}

/// A name may be short or qualified, and in either case. Two qualified ones may differ by a network's domain.
pub(super) fn is_same_host(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [a, b].map(|name| {
        let is_address = name.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        split_once(name, b'.').filter(|_| !is_address).map_or(name, |(short, _)| short)
    });
    a.eq_ignore_ascii_case(b)
}
