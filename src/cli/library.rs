//! The library that the command carries, and where to find or put a copy.

use crate::style::say;
use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tamer_core::text::hash;
use tamer_sys::this_process;

pub const NAME: &str = "libtamer.so";
pub static BYTES: &[u8] = include_bytes!(env!("CARRIED_LIBRARY"));

pub const HOW_TO_CHOOSE_FOLDER: &str = "Set XDG_CACHE_HOME to a folder of your own that allows execution";

/// A file above this size is no release of the library.
pub const MOST_BYTES: u64 = 2 << 20;

/// How an owner from outside a user namespace, such as root, appears inside it.
const OVERFLOW_UID: u32 = 65534;

/// The copy that was installed with the command, or else one in a folder that no other user can write.
/// `warn` gets the reasons for which folders were passed over, and the folder that was used instead.
pub fn find(warn: impl FnOnce(&str, &Path)) -> Result<PathBuf> {
    if let Some(installed) = installed() {
        return Ok(installed);
    }
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache =
        variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))).map(|it| it.join("tamer"));
    let temporary = [env::temp_dir(), "/dev/shm".into()].map(|it| it.join(format!("tamer-{}", geteuid().as_raw())));
    let mut obstacles = Vec::new();
    for folder in cache.into_iter().chain(temporary) {
        match keep_in(&folder) {
            Ok(path) if obstacles.is_empty() => return Ok(path),
            Ok(path) => {
                warn(&obstacles.join("; "), &folder);
                return Ok(path);
            }
            Err(error) => obstacles.push(format!("cannot keep the library in {}: {error:#}", folder.display())),
        }
    }
    bail!("{}. {HOW_TO_CHOOSE_FOLDER}", obstacles.join("; "))
}

fn installed() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let (folder, owner) = (command.parent()?, command.metadata().ok()?.uid());
    [".", "../lib/tamer", "../lib"]
        .into_iter()
        .filter_map(|place| folder.join(place).join(NAME).canonicalize().ok())
        .find(|path| {
            // Whoever owns the command is trusted already.
            check_loadable(path).is_ok() && check_private(path, owner).is_ok() && is_current(path)
        })
}

fn keep_in(base: &Path) -> Result<PathBuf> {
    let make_private = |folder: &Path| -> Result<PathBuf> {
        // Others may read it: the program may change its user, then run another.
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let folder = folder.canonicalize()?;
        check_loadable(&folder)?;
        check_private(&folder, 0).map(|()| folder)
    };
    // Each build has its own folder, since programs that are running have the last one mapped.
    let build = format!("{}-{:016x}", env!("CARGO_PKG_VERSION"), hash(BYTES));
    let folder = make_private(&make_private(base)?.join(build))?;
    let path = folder.join(NAME);
    if is_current(&path) && check_private(&path, 0).is_ok() { Ok(path) } else { write_into(&folder) }
}

pub fn copy_to(folder: &Path) -> Result<PathBuf> {
    let copy = || -> Result<PathBuf> {
        fs::create_dir_all(folder)?;
        write_into(&folder.canonicalize()?)
    };
    let path = copy().with_context(|| format!("cannot copy the library to {}", folder.display()))?;
    if let Err(error) = check_loadable(&path) {
        say(format_args!("{} can't be preloaded from there: {error}", path.display()));
    }
    Ok(path)
}

/// By a rename, so that no program ever loads half a file, or has its mapped copy changed.
fn write_into(folder: &Path) -> Result<PathBuf> {
    let (draft, path) = (folder.join(format!(".{NAME}.{:x}", RandomState::new().hash_one(0))), folder.join(NAME));
    let mut file = File::options().write(true).create_new(true).mode(0o700).open(&draft)?;
    let written = file.write_all(BYTES).and_then(|()| file.set_permissions(Permissions::from_mode(0o755)));
    written.and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(path)
}

/// Whether the file is some release of the library, under any name: no other library has a setting's name in it and
/// exports `sched_getcpu`. `None` if it can't be read.
pub fn is_copy(path: &Path) -> Option<bool> {
    let file = path.metadata().ok()?;
    let bytes = if file.is_file() && file.len() <= MOST_BYTES { fs::read(path).ok()? } else { Vec::new() };
    let has = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    Some(bytes.starts_with(b"\x7fELF") && has("TAMER_THREADS_PER_CPU") && has("\0sched_getcpu\0"))
}

fn is_current(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == BYTES)
}

fn check_loadable(path: &Path) -> Result<()> {
    ensure!(
        !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD can't hold a path with a space, a colon or a $"
    );
    ensure!(!is_mounted_with(path, StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(())
}

pub fn is_mounted_with(path: &Path, flag: StatVfsMountFlags) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| statvfs(&*path).is_ok_and(|it| it.f_flag.contains(flag)))
}

/// Whoever can write the file, or any folder above it, can run code in the user's programs.
pub fn check_private(path: &Path, trusted: u32) -> Result<()> {
    for (depth, part) in path.ancestors().enumerate() {
        let metadata = part.symlink_metadata()?;
        let is_trusted = [0, geteuid().as_raw(), trusted].contains(&metadata.uid())
            || (depth > 0 && metadata.uid() == OVERFLOW_UID && this_process().in_user_namespace());
        let is_sticky = depth > 0 && metadata.mode() & 0o1000 != 0;
        ensure!(
            is_trusted && (metadata.mode() & 0o022 == 0 || is_sticky),
            "another user can write to {}",
            part.display()
        );
    }
    Ok(())
}
