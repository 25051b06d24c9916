//! Which runtime a process is under.

use crate::library;
use crate::subject::Subject;
use std::path::Path;
use tamer_core::proc::cgroup;
use tamer_core::proc::container::Runtime;
use tamer_core::text::Lossy;

/// Variables, and files from the process's root.
const SIGNS: [(&str, Runtime); 6] = [
    ("APPTAINER_CONTAINER", Runtime::Apptainer),
    ("SINGULARITY_CONTAINER", Runtime::Apptainer),
    ("/.singularity.d", Runtime::Apptainer),
    ("KUBERNETES_SERVICE_HOST", Runtime::Kubernetes),
    ("/run/.containerenv", Runtime::Podman),
    ("/.dockerenv", Runtime::Docker),
];

pub struct Surroundings {
    pub runtime: Option<Runtime>,
    /// The systemd service.
    pub unit: Option<Unit>,
    pub pid: Option<u32>,
    /// The process's other preloads, each after a colon, to follow the library in a command.
    pub other_preloads: String,
    /// Of whoever will paste the commands.
    pub uid: u32,
    /// The text of `/proc/PID/limits`.
    pub rlimits: String,
}

pub struct Unit {
    pub name: String,
    /// The user whose own service manager has it.
    pub user: Option<u32>,
}

impl Unit {
    pub fn of(cgroup: &str) -> Option<Self> {
        let (above, name) = cgroup.rsplit_once('/')?;
        let user = above.split('/').find_map(|part| part.strip_prefix("user@")?.strip_suffix(".service")?.parse().ok());
        [".service", ".scope", ".slice"]
            .iter()
            .any(|kind| name.ends_with(kind))
            .then(|| Self { name: name.into(), user })
    }

    pub fn systemctl(&self) -> &'static str {
        if self.user.is_some() { "systemctl --user" } else { "systemctl" }
    }
}

/// A container's id is 64 hexadecimal digits, in one `part` of its cgroup's name.
pub fn container_id(part: &str) -> Option<&str> {
    part.split(['-', '.', ':']).find(|id| id.len() == 64 && id.chars().all(|c| c.is_ascii_hexdigit()))
}

pub fn name_of(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Kubernetes => "Kubernetes",
        Runtime::Podman => "podman",
        Runtime::Docker => "Docker",
        Runtime::Apptainer => "Apptainer",
        Runtime::Batch(scheduler) => scheduler.name,
        Runtime::Systemd => "systemd",
    }
}

impl Surroundings {
    /// For a cgroup that has no process to go by.
    pub fn of_cgroup(name: &str) -> Self {
        let unit = Unit::of(name).filter(|unit| unit.name.ends_with(".service"));
        let runtime = if unit.is_some() { Some(Runtime::Systemd) } else { Runtime::of_cgroup(name.as_bytes()) };
        Self {
            runtime,
            unit,
            pid: None,
            other_preloads: String::new(),
            uid: rustix::process::geteuid().as_raw(),
            rlimits: String::new(),
        }
    }

    pub fn of(subject: &Subject, pid: Option<u32>) -> Self {
        let root = subject.process.path("root");
        let is_there = |sign: &str| {
            if sign.starts_with('/') {
                Path::new(&format!("{root}{sign}")).exists()
            } else {
                subject.variable(sign).is_some()
            }
        };
        let group = cgroup::with_group(&subject.process, "pids", <[u8]>::to_vec).unwrap_or_default();
        // A login shell is under systemd too, but not in a service of its own.
        let unit = Unit::of(&Lossy(&group).to_string()).filter(|unit| unit.name.ends_with(".service"));
        let by_cgroup = Runtime::of_cgroup(&group).filter(|&runtime| runtime != Runtime::Systemd || unit.is_some());
        let by_sign = SIGNS.iter().find(|(sign, _)| is_there(sign)).map(|&(_, runtime)| runtime);
        // A container runs inside a job.
        let job = subject.launch.job.as_ref().map(|job| Runtime::Batch(job.scheduler));
        let by_sign = by_sign.filter(|&runtime| runtime != Runtime::Docker).or(job).or(by_sign);
        // Docker's file is in many images that something else runs.
        let runtime = if by_sign == Some(Runtime::Docker) { by_cgroup.or(by_sign) } else { by_sign.or(by_cgroup) };
        let rlimits = std::fs::read_to_string(subject.process.path("limits").to_string()).unwrap_or_default();
        // Only plain paths: they go through a shell, printf and systemd's own expansions.
        let is_plain = |path: &&str| path.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
        let others = subject.preloads().filter(|path| !path.ends_with(library::NAME)).filter_map(Path::to_str);
        let other_preloads = others.filter(is_plain).map(|path| format!(":{path}")).collect();
        Self { runtime, unit, pid, other_preloads, uid: rustix::process::geteuid().as_raw(), rlimits }
    }
}
