//! Where the records are kept between `confine` and `--undo`.

use super::confinement::Confinement;
use crate::library::check_private;
use crate::tasks::Task;
use anyhow::{Context, Result, bail};
use rustix::process::geteuid;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// No variable picks the place: the undo may come from another login, or from cron.
const PLACES: [&str; 3] = ["/run", "/tmp", "/dev/shm"];

/// One user's records of live processes.
pub struct Ledger {
    pub confinements: Vec<Confinement>,
    path: PathBuf,
    /// Held throughout, so that of two commands at once the second sees the first one's CPUs.
    _lock: File,
}

impl Ledger {
    pub fn open() -> Result<Self> {
        let folder = folder()?;
        let lock = File::open(&folder).and_then(|file| file.lock().map(|()| file))?;
        // Pids and start times mean something only within one boot and one namespace.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
        let path = folder.join(format!("{}-{namespace}.json", boot.trim()));
        let mut confinements: Vec<Confinement> = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        }
        .with_context(|| format!("cannot read the record of earlier masks, {}", path.display()))?;
        confinements.retain(|confinement| confinement.process.is_alive());
        Ok(Self { confinements, path, _lock: lock })
    }

    /// The process's own record, or that of the ancestor from which it has inherited a narrowed mask.
    pub fn covering(&self, process: Task) -> Option<&Confinement> {
        let mut lineage = std::iter::successors(Some(process), |task| task.parent());
        let covers =
            |confinement: &&Confinement| confinement.process == process || process.started >= confinement.since;
        lineage.find_map(|task| self.confinements.iter().filter(covers).find(|confinement| confinement.process == task))
    }

    /// Stores `confinements` in place of the ledger's own, whole or not at all.
    pub fn store(&self, confinements: &[&Confinement]) -> Result<()> {
        let draft = self.path.with_extension("new");
        fs::write(&draft, serde_json::to_vec(confinements)?)
            .and_then(|()| fs::rename(&draft, &self.path))
            .and_then(|()| if confinements.is_empty() { fs::remove_file(&self.path) } else { Ok(()) })
            .with_context(|| format!("cannot write the record of earlier masks, {}", self.path.display()))
    }
}

fn folder() -> Result<PathBuf> {
    let make = |place: &str| -> Result<PathBuf> {
        let folder = Path::new(place).canonicalize()?.join(format!("tamer-confined-{}", geteuid().as_raw()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        check_private(&folder, 0).map(|()| folder)
    };
    let mut obstacles = Vec::new();
    for place in PLACES {
        match make(place) {
            Ok(folder) => return Ok(folder),
            Err(error) => obstacles.push(format!("{place}: {error}")),
        }
    }
    bail!("there is nowhere to keep the masks for --undo ({})", obstacles.join("; "))
}
