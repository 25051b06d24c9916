//! Cgroups as folders, for the files that only the command reads.

use serde::Serialize;
use std::ffi::OsStr;
use std::fs;
use std::iter::successors;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use tamer_core::proc::{Process, cgroup};
use tamer_core::text::Lossy;
use tamer_sys::Linux;

/// In JSON it is its name.
#[derive(Clone, Default, Serialize)]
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
            let name = if level.group.is_empty() { "/".into() } else { Lossy(level.group).to_string() };
            all.push(Self { name, folder: OsStr::from_bytes(level.folder).into() });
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
        counter_in(&self.text(names)?, key)
    }

    /// Only the real top has no `pids.current`. This is a cgroup of the `pids` controller.
    pub fn is_the_hosts_top(&self) -> bool {
        self.text(&["pids.current"]).is_none()
    }

    pub fn children(&self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| Self {
            name: format!("{}/{}", self.name.trim_end_matches('/'), Lossy(it.file_name().as_bytes())),
            folder: it.path(),
        })
    }

    /// Parents first.
    pub fn with_descendants(self) -> Vec<Self> {
        let (mut tree, mut next) = (vec![self], 0);
        while let Some(parent) = tree.get(next).cloned() {
            // A folder has a link from each child, and most cgroups have none.
            if parent.folder.metadata().is_ok_and(|folder| folder.nlink() != 2) {
                tree.extend(parent.children());
            }
            next += 1;
        }
        tree
    }

    /// Itself, and then each visible ancestor.
    pub fn lineage(&self) -> Vec<Self> {
        let parent = |child: &Self| {
            let (name, _) = child.name.rsplit_once('/').filter(|_| child.name != "/")?;
            let folder = child.folder.parent().filter(|folder| folder.join("cgroup.procs").exists())?;
            Some(Self { name: if name.is_empty() { "/" } else { name }.into(), folder: folder.into() })
        };
        successors(Some(self.clone()), parent).collect()
    }

    /// Its processes, and those of the cgroups below it. Version 2 lists one of another pid namespace as 0.
    pub fn pids(&self) -> Vec<u32> {
        let lists = self.clone().with_descendants().into_iter().filter_map(|it| it.text(&["cgroup.procs"]));
        lists.flat_map(|list| Vec::from_iter(list.lines().filter_map(|pid| pid.parse().ok()))).collect()
    }
}

pub fn counter_in(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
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
