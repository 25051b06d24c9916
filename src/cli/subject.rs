//! A process as the library would find it: its environment, its mask, and so its budget.

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tamer_core::cpus::Cpus;
use tamer_core::limits::Process;
use tamer_core::limits::launcher::Launch;
use tamer_core::policy::budget::{Asker, Budget};
use tamer_core::settings::{Mistake, Settings};
use tamer_sys::{Linux, sched, this_process};

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Subject {
    pub process: Process<'static, Linux>,
    pub environment: Environment,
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
        Ok(Self { process, environment, mask, settings, mistakes, launch, threads })
    }

    pub fn asker(&self) -> Asker<'_> {
        Asker { freed_tasks: self.threads, ..Asker::new(self.mask.count(), &self.settings, &self.launch) }
    }

    pub fn budget(&self) -> Budget {
        Budget::work_out(&self.process, &self.asker())
    }

    /// An empty one is unset.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn preloads(&self) -> impl Iterator<Item = &Path> {
        let entries = self.variable("LD_PRELOAD").unwrap_or_default().as_bytes().split(|byte| b" :".contains(byte));
        entries.filter(|entry| !entry.is_empty()).map(|entry| Path::new(OsStr::from_bytes(entry)))
    }

    /// Whether `LD_PRELOAD` names a copy of the library that the loader may find.
    pub fn preloads_tamer(&self) -> bool {
        self.preloads().any(is_tamer)
    }
}

pub fn is_tamer(preload: &Path) -> bool {
    preload.ends_with(crate::library::NAME) && preload.exists()
}

/// Each as `NAME=VALUE`.
pub fn entries(environment: &Environment) -> Vec<Vec<u8>> {
    environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()).collect()
}
