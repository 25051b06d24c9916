//! Who has set a thread's affinity mask. The kernel does not record that, so it is told from the masks of the thread's
//! ancestors, and from what the first of them with that mask has loaded.

use super::maps::MappedFile;
use crate::cgroups::Cgroup;
use crate::subject::{Subject, entries};
use crate::tasks::{self, Mask, Task};
use std::iter::successors;
use std::{fmt, fs};
use tamer_core::call::callers::{OPENBLAS_FILES, OPENMP_FILES};
use tamer_core::cpus::{Cpus, MAX_CPUS, insert, parse_list};
use tamer_core::pins::binding::Binding;
use tamer_core::pins::team::pins_forked_children;
use tamer_core::proc::launcher::starts_ranks;
use tamer_core::proc::openmp::{binding_variable, places};
use tamer_core::settings::Mode;
use tamer_core::text::{contains, is_among};

#[derive(Clone, Debug, PartialEq)]
pub enum Pinner {
    Nobody,
    Cpuset(String),
    /// With a variable that asks for it. `is_team` where that puts the runtime's own threads on so few CPUs.
    OpenMp {
        process: Task,
        variable: &'static str,
        is_team: bool,
    },
    /// LLVM's runtime 16 to 18, unasked.
    ForkedOpenMp,
    OpenBlas(Task),
    /// With the fix, if its job has CPUs to spare.
    Launcher(String, Option<String>),
    /// Some of its threads have other masks.
    Program(Task),
    /// The first process that has the mask in all its threads.
    Start(Task),
}

pub fn listed(list: &str) -> Mask {
    let mut mask = vec![0; MAX_CPUS / 8];
    parse_list(list.trim().as_bytes()).into_iter().flatten().flatten().for_each(|cpu| insert(&mut mask, cpu));
    mask
}

pub fn online() -> Mask {
    listed(&fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default())
}

/// The CPUs of the process's cpuset, and its cgroup.
pub fn cpuset_of(subject: &Subject) -> Option<(Mask, String)> {
    let read = |cgroup: Cgroup| {
        Some((listed(&cgroup.text(&["cpuset.cpus.effective", "cpuset.effective_cpus"])?), cgroup.name))
    };
    Cgroup::all_of(&subject.process, "cpuset").into_iter().find_map(read)
}

/// A process's main thread's mask.
pub struct Pin {
    pub mask: Mask,
    pub pinner: Pinner,
    /// Where a runtime has set it: what the process, or its pinned ancestor, was started with.
    pub before_runtime: Option<Mask>,
}

impl Pin {
    pub fn of(pid: u32, subject: &Subject) -> Self {
        let (process, mask) = (Task::with_id(pid), subject.mask.clone());
        let pinner = process.map_or(Pinner::Nobody, |process| Pinner::of(process, subject, &mask, usize::MAX));
        let mut masks = successors(process, |it| it.parent()).filter_map(|it| tasks::mask_of(it.id));
        let before_runtime = pinner.is_runtime().then(|| masks.find(|wider| wider.count() > mask.count())).flatten();
        Self { mask, pinner, before_runtime }
    }
}

impl Pinner {
    /// `threads` of the process, or of it and its fellow workers, have `mask`.
    pub fn of(process: Task, subject: &Subject, mask: &Mask, threads: usize) -> Self {
        if online().is_within(&mask[..]) {
            return Self::Nobody;
        } else if let Some((_, name)) = cpuset_of(subject).filter(|(cpus, _)| cpus.is_within(&mask[..])) {
            return Self::Cpuset(name);
        }
        let has_it = |thread: u32| tasks::mask_of(thread).is_some_and(|own| own.is_within(&mask[..]));
        let line = successors(Some(process), |child| child.parent().filter(|it| has_it(child.id) && has_it(it.id)));
        let first = line.last().unwrap_or(process);
        let is_whole = first.thread_ids().into_iter().all(has_it);
        if let Some(launcher) = first.parent().map(Task::name).filter(|name| is_whole && starts_ranks(name.as_bytes()))
        {
            let binding = Binding::of(&subject.process, &subject.launch, mask.count(), threads);
            if binding.is_some() || subject.launch.job.is_some() {
                return Self::Launcher(
                    binding.as_ref().map_or(launcher, |it| it.launcher().to_string()),
                    binding.map(|it| it.fix.to_string()),
                );
            }
        }
        let has_heir = first.with_descendants().iter().skip(1).any(|it| has_it(it.id));
        let is_passed_on = has_heir || first.thread_ids().into_iter().filter(|&it| has_it(it)).count() > 1;
        Self::by_runtime(first, mask, is_passed_on).unwrap_or(if is_whole {
            Self::Start(first)
        } else {
            Self::Program(first)
        })
    }

    fn by_runtime(process: Task, mask: &Mask, is_passed_on: bool) -> Option<Self> {
        let subject = Subject::running(process.id).ok()?;
        let (files, entries) = (MappedFile::all_of(&subject.process)?, entries(&subject.environment));
        let named = |names| files.iter().filter(move |file| is_among(names, file.name().as_bytes()));
        let code =
            |names| named(names).filter_map(|file| fs::read(format!("/proc/{}/root{}", process.id, file.path)).ok());
        let has_openmp = |variable: &&str| {
            named(OPENMP_FILES).any(|file| !(*variable == "KMP_AFFINITY" && file.name().starts_with("libgomp")))
        };
        if let Some(variable) = binding_variable(&&entries[..]).filter(has_openmp) {
            let is_team = places(&&entries[..]).is_some_and(|places| places <= mask.count());
            // tamer would have kept the runtime's pin from all else.
            let has_tamer = subject.preloads_tamer() && subject.settings.move_pins && subject.settings.mode == Mode::On;
            (is_team || !(has_tamer && is_passed_on)).then_some(())?;
            return Some(Self::OpenMp { process, variable, is_team });
        }
        let is_forked = subject.process.life().is_some_and(|life| life.is_only_forked);
        if is_forked && code(OPENMP_FILES).any(|code| pins_forked_children(|name| contains(&code, name))) {
            return Some(Self::ForkedOpenMp);
        }
        code(OPENBLAS_FILES).any(|code| contains(&code, "OPENBLAS_MAIN_FREE")).then_some(Self::OpenBlas(process))
    }

    pub fn is_runtime(&self) -> bool {
        matches!(self, Self::OpenMp { .. } | Self::ForkedOpenMp | Self::OpenBlas(_))
    }
}

/// For the table of limits.
impl fmt::Display for Pinner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("the host"),
            Self::Cpuset(name) => write!(f, "the cpuset of cgroup {name}"),
            Self::OpenMp { variable, .. } => write!(f, "OpenMP, by {variable}"),
            Self::ForkedOpenMp => f.write_str("LLVM's OpenMP, after a fork"),
            Self::OpenBlas(_) => f.write_str("OpenBLAS"),
            Self::Launcher(name, _) => f.write_str(name),
            Self::Program(process) => write!(f, "process {process}"),
            Self::Start(process) => write!(f, "process {process}, or what started it"),
        }
    }
}
