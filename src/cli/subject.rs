//! A process as the library would find it: its environment, its mask, and so its budget.

use crate::{library, tasks};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use tamer_core::budget::fit::{Asker, Budget};
use tamer_core::cpus::Cpus;
use tamer_core::proc::Process;
use tamer_core::proc::launcher::Launch;
use tamer_core::settings::{ADDED, Mistake, Settings};
use tamer_core::start::added;
use tamer_core::text::split_once;
use tamer_sys::{Linux, sched, this_process};

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Subject {
    pub process: Process<'static, Linux>,
    pub environment: Environment,
    /// False for a process that is not ours to read. Its `environment` is then empty.
    pub is_readable: bool,
    pub mask: Vec<u8>,
    pub settings: Settings,
    pub mistakes: Vec<(OsString, Mistake)>,
    pub launch: Launch,
    /// Threads beyond the first.
    threads: u64,
}

impl Subject {
    /// `None` is this process, or the program that it is about to become.
    pub fn new(pid: Option<u32>, environment: Environment) -> Result<Self> {
        let process = pid.map_or_else(this_process, |pid| Process::with_pid(&Linux, pid));
        let mask = sched::affinity(pid.unwrap_or(0), &mut [0; _]).context("cannot read the affinity mask")?.to_vec();
        let mut settings = Settings::DEFAULT;
        let mistakes = environment
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), settings.apply(name.as_bytes(), value.as_bytes()).err()?)))
            .collect();
        let mut launch = Launch::NONE;
        launch.read(&&entries(&environment)[..], &Linux);
        let threads = process.status_number("Threads").unwrap_or(1).saturating_sub(1);
        Ok(Self { process, environment, is_readable: true, mask, settings, mistakes, launch, threads })
    }

    /// Another process, with the environment that it started with.
    pub fn running(pid: u32) -> Result<Self> {
        let thread = tasks::live_thread(pid).with_context(|| format!("process {pid} has ended"))?;
        let all = tasks::read(&Process::with_pid(&Linux, thread), "environ");
        let entries = all.iter().flat_map(|all| all.split(|&byte| byte == 0)).filter_map(|it| split_once(it, b'='));
        let owned = |text| OsStr::from_bytes(text).to_owned();
        let subject = Self::new(Some(thread), entries.map(|(name, value)| (owned(name), owned(value))).collect())?;
        Ok(Self { is_readable: all.is_some(), ..subject })
    }

    pub fn asker(&self) -> Asker<'_> {
        let name = self.process.life().map(|life| life.name).unwrap_or_default();
        Asker { freed_tasks: self.threads, ..Asker::new(self.mask.count(), &self.settings, &self.launch) }
            .for_program(&self.process, &name)
    }

    pub fn budget(&self) -> Budget {
        self.budget_for(&self.asker())
    }

    pub fn budget_for(&self, asker: &Asker) -> Budget {
        let mut budget = Budget::UNBOUNDED;
        budget.fit(&self.process, asker);
        budget
    }

    /// An empty one is unset.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The variable's value, if it is a number above 0.
    pub fn count_in(&self, name: &str) -> Option<usize> {
        self.variable(name)?.to_str()?.parse().ok().filter(|&count| count > 0)
    }

    /// The variables that tamer has set for the running program, and that are not the user's.
    pub fn set_by_tamer(&self) -> Vec<String> {
        let program = std::fs::metadata(self.process.path("exe").to_string()).map(|file| (file.dev(), file.ino()));
        let (note, entries) = (self.variable(ADDED).unwrap_or_default().as_bytes(), entries(&self.environment));
        let is_its_own = program.is_ok_and(|program| added::is_for(note, program));
        added::unchanged(note, &&entries[..]).filter(|_| is_its_own).map(String::from).collect()
    }

    pub fn preloads(&self) -> impl Iterator<Item = &Path> {
        let entries = self.variable("LD_PRELOAD").unwrap_or_default().as_bytes().split(|byte| b" :".contains(byte));
        entries.filter(|entry| !entry.is_empty()).map(|entry| Path::new(OsStr::from_bytes(entry)))
    }

    /// Whether `LD_PRELOAD` or `/etc/ld.so.preload` names a copy of the library that the loader may find.
    pub fn preloads_tamer(&self) -> bool {
        let everywhere = std::fs::read_to_string("/etc/ld.so.preload").unwrap_or_default();
        let listed = everywhere.lines().flat_map(|line| line.split('#').next().unwrap_or(line).split([' ', '\t', ':']));
        self.preloads().chain(listed.map(Path::new)).any(is_tamer)
    }
}

pub fn is_tamer(preload: &Path) -> bool {
    (preload.ends_with(library::NAME) && preload.exists()) || library::is_copy(preload) == Some(true)
}

/// Each as `NAME=VALUE`.
pub fn entries(environment: &Environment) -> Vec<Vec<u8>> {
    environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()).collect()
}
