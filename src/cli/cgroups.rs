//! A process's cgroups as folders, for the files that only the command reads.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use tamer_core::limits::{Process, cgroup};
use tamer_sys::Linux;

#[derive(Clone)]
pub struct Cgroup {
    pub folder: PathBuf,
}

impl Cgroup {
    /// The process's own for `controller`, and then each visible ancestor.
    pub fn all_of(process: &Process<Linux>, controller: &str) -> Vec<Self> {
        let mut all = Vec::new();
        cgroup::for_each_level(process, controller, &mut |level| {
            all.push(Self { folder: OsStr::from_bytes(level.folder).into() });
        });
        all
    }

    /// The first of `names` that can be read: the two versions name some files differently.
    pub fn text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| std::fs::read_to_string(self.folder.join(name)).ok()).map(|it| it.trim().into())
    }
}
