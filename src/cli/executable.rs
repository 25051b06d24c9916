//! Whether a preload can reach a program.

use crate::library;
use rustix::fs::StatVfsMountFlags;
use rustix::process::{getgid, getuid};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use tamer_core::start::System;
use tamer_core::start::executable::{Executable, ProgramPath};
use tamer_sys::Linux;

pub struct Inspected {
    /// `None` if it can't be read, which is left for `exec` to judge.
    pub executable: Option<Executable>,
    /// The file that runs: of a script, its interpreter.
    pub path: ProgramPath,
    /// Running it would gain privileges, in which case the loader ignores `LD_PRELOAD`.
    pub gains_privileges: bool,
}

impl Inspected {
    pub fn of(mut path: ProgramPath) -> Self {
        let executable = Executable::inspect(&Linux, &mut path);
        Self { executable, gains_privileges: gains_privileges(&path), path }
    }

    /// Why no preload reaches it.
    pub fn barrier(&self) -> Option<&'static str> {
        let by_linkage = self.executable.and_then(|executable| executable.linkage.barrier());
        by_linkage.or(self.gains_privileges.then_some("is set-id or has file capabilities"))
    }
}

fn gains_privileges(program: &ProgramPath) -> bool {
    let path = Path::new(OsStr::from_bytes(program));
    let Ok(file) = path.metadata() else { return false };
    let gains = (file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw())
        || (file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw())
        || (!getuid().is_root() && Linux.has_file_capabilities(program.as_c_str()));
    gains && !library::is_mounted_with(path, StatVfsMountFlags::NOSUID)
}
