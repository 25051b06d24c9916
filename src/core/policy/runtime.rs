//! Who set a limit, and so how to raise it.

use crate::limits::census::Scope;
use crate::text::{Lossy, contains, file_name};
use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Kubernetes,
    Podman,
    Docker,
    Slurm,
    Apptainer,
    Systemd,
}

/// Parts of cgroup paths. The first match wins: the others all sit inside systemd's slices.
const SIGNS: [(&str, Runtime); 10] = [
    ("kubepods", Runtime::Kubernetes),
    ("cri-containerd", Runtime::Kubernetes),
    ("libpod", Runtime::Podman),
    ("docker", Runtime::Docker),
    ("slurm", Runtime::Slurm),
    ("apptainer", Runtime::Apptainer),
    ("singularity", Runtime::Apptainer),
    (".service", Runtime::Systemd),
    (".scope", Runtime::Systemd),
    (".slice", Runtime::Systemd),
];

impl Runtime {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "Kubernetes",
            Self::Podman => "podman",
            Self::Docker => "Docker",
            Self::Slurm => "Slurm",
            Self::Apptainer => "Apptainer",
            Self::Systemd => "systemd",
        }
    }

    pub fn of_cgroup(path: &[u8]) -> Option<Self> {
        SIGNS.iter().find(|(sign, _)| contains(path, sign)).map(|&(_, runtime)| runtime)
    }
}

impl Scope {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Cgroup(_) => "pids_max",
            Self::User(_) => "ulimit_u",
            Self::ThreadsMax => "threads_max",
            Self::PidMax => "pid_max",
        }
    }
}

/// Displays as "Raise it (HOW)".
pub struct RaiseIt<'a>(pub &'a Scope);

impl fmt::Display for RaiseIt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let how = match self.0 {
            Scope::User(_) => "ulimit -u, nproc in limits.conf, or --ulimit nproc",
            Scope::ThreadsMax => "sysctl -w kernel.threads-max=N",
            Scope::PidMax => "sysctl -w kernel.pid_max=N",
            Scope::Cgroup(group) => match Runtime::of_cgroup(&group.name) {
                Some(Runtime::Kubernetes) => "the kubelet's podPidsLimit",
                Some(Runtime::Podman) => "podman --pids-limit",
                Some(Runtime::Docker) => "docker --pids-limit",
                Some(Runtime::Apptainer) => "apptainer --pids-limit",
                Some(Runtime::Systemd) => {
                    return write!(f, "Raise it (systemctl set-property {} TasksMax=N)", Lossy(file_name(&group.name)));
                }
                // The top of a cgroup namespace is a container.
                None if &*group.name == b"/" => "docker or podman --pids-limit",
                Some(Runtime::Slurm) | None => "write to that cgroup's pids.max",
            },
        };
        write!(f, "Raise it ({how})")
    }
}
