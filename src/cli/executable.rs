//! Whether a preload can reach a program.

use crate::library;
use elf::endian::AnyEndian;
use elf::{ElfBytes, ElfStream};
use rustix::fs::{StatVfsMountFlags, getxattr};
use rustix::process::{getgid, getuid};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use tamer_core::text::words;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    Static,
    SetId,
    OtherArchitecture,
}

impl Barrier {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Static => "is statically linked",
            Self::SetId => "is set-id or has file capabilities",
            Self::OtherArchitecture => "is built for another architecture",
        }
    }
}

#[derive(Default)]
pub struct Executable {
    pub barrier: Option<Barrier>,
    /// Go makes its own system calls, even when it is linked dynamically.
    pub is_go: bool,
}

impl Executable {
    /// Of a script, its interpreter. What can't be read is left for `exec` to judge.
    pub fn inspect(path: &Path) -> Self {
        let mut head = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
        let interpreter = head.strip_prefix(b"#!").and_then(|line| words(line).next());
        let path = interpreter.map_or(path, |name| Path::new(OsStr::from_bytes(name)));
        let found = Self::read_elf(path).unwrap_or_default();
        Self { barrier: found.barrier.or(is_set_id(path).then_some(Barrier::SetId)), ..found }
    }

    fn read_elf(path: &Path) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let ours = ElfBytes::<AnyEndian>::minimal_parse(library::BYTES).ok()?.ehdr;
        // The loader itself has no interpreter either, but it has a name.
        let is_loader =
            elf.dynamic().ok().flatten().is_some_and(|tags| tags.iter().any(|it| it.d_tag == elf::abi::DT_SONAME));
        let barrier = if (elf.ehdr.e_machine, elf.ehdr.class) != (ours.e_machine, ours.class) {
            Some(Barrier::OtherArchitecture)
        } else {
            (!is_loader && elf.segments().iter().all(|it| it.p_type != elf::abi::PT_INTERP)).then_some(Barrier::Static)
        };
        let is_go = [".go.buildinfo", ".note.go.buildid"]
            .iter()
            .any(|name| matches!(elf.section_header_by_name(name), Ok(Some(_))));
        Some(Self { barrier, is_go })
    }
}

/// Whether running it would gain privileges, in which case the loader ignores `LD_PRELOAD`.
fn is_set_id(path: &Path) -> bool {
    let Ok(file) = path.metadata() else { return false };
    let gains = (file.mode() & libc::S_ISUID != 0 && file.uid() != getuid().as_raw())
        || (file.mode() & libc::S_ISGID != 0 && file.gid() != getgid().as_raw())
        || (!getuid().is_root() && has_capabilities(path));
    gains && !library::is_mounted_with(path, StatVfsMountFlags::NOSUID)
}

fn has_capabilities(path: &Path) -> bool {
    let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    getxattr(&*path, c"security.capability", &mut [0u8; 32][..]).is_ok()
}
