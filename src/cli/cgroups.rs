//! A process's cgroups as folders, for the files that only the command reads.

use serde::Serialize;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use tamer_core::limits::{Process, cgroup};
use tamer_sys::Linux;

/// In JSON it is its name.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Cgroup {
    /// As `/proc/PID/cgroup` has it.
    pub name: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Cgroup {
    /// The process's own for `controller`, and then each visible ancestor.
    pub fn all_of(process: &Process<Linux>, controller: &str) -> Vec<Self> {
        let mut all = Vec::new();
        cgroup::for_each_level(process, controller, &mut |level| {
            let name = if level.group.is_empty() { "/".into() } else { String::from_utf8_lossy(level.group) };
            all.push(Self { name: name.into(), folder: OsStr::from_bytes(level.folder).into() });
        });
        all
    }

    /// The library keeps only the end of a long name.
    pub fn is(&self, group: &cgroup::Group) -> bool {
        let name = group.to_string();
        self.name == name || name.strip_prefix("...").is_some_and(|end| self.name.ends_with(end))
    }

    /// The first of `names` that can be read: the two versions name some files differently.
    pub fn text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| fs::read_to_string(self.folder.join(name)).ok()).map(|it| it.trim().into())
    }

    /// `None` for `max` and -1, which mean no limit.
    pub fn number(&self, names: &[&str]) -> Option<u64> {
        self.text(names)?.parse().ok()
    }

    /// From a file with lines of `KEY NUMBER`.
    pub fn counter(&self, names: &[&str], key: &str) -> Option<u64> {
        self.text(names)?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    /// Its processes, and those of the cgroups below it.
    pub fn pids(&self) -> Vec<u32> {
        let (mut pids, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(listed.lines().filter_map(|pid| pid.parse::<u32>().ok()));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            folders.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
        }
        pids
    }
}

/// Lends `look` cgroups in a temporary folder, innermost first. Each is given as its files' names and contents.
#[cfg(test)]
pub fn with_fixture<T>(levels: &[&[(&str, &str)]], look: impl FnOnce(&[Cgroup]) -> T) -> T {
    let top = std::env::temp_dir().join(format!("tamer-{}-{:?}", std::process::id(), std::thread::current().id()));
    let make = |(depth, files): (usize, &&[(&str, &str)])| {
        let cgroup = Cgroup { name: format!("/{depth}"), folder: top.join(depth.to_string()) };
        fs::create_dir_all(&cgroup.folder).unwrap();
        files.iter().for_each(|(name, text)| fs::write(cgroup.folder.join(name), text).unwrap());
        cgroup
    };
    let seen = look(&Vec::from_iter(levels.iter().enumerate().map(make)));
    fs::remove_dir_all(top).unwrap();
    seen
}
