//! Who set a limit, and so how to raise it.

use super::census::Scope;
use super::schedulers::{SCHEDULERS, Scheduler};
use crate::text::{Lossy, contains, file_name};
use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Kubernetes,
    Podman,
    Docker,
    Apptainer,
    Batch(&'static Scheduler),
    Systemd,
}

/// Parts of cgroup paths.
const CONTAINERS: [(&str, Runtime); 7] = [
    ("kubepods", Runtime::Kubernetes),
    ("cri-containerd", Runtime::Kubernetes),
    ("crio-", Runtime::Kubernetes),
    ("libpod", Runtime::Podman),
    ("docker", Runtime::Docker),
    ("apptainer", Runtime::Apptainer),
    ("singularity", Runtime::Apptainer),
];

impl Runtime {
    /// systemd comes last: the others all sit inside its slices.
    #[inline(never)]
    pub fn of_cgroup(path: &[u8]) -> Option<Self> {
        let schedulers = SCHEDULERS.iter().filter_map(|scheduler| Some((scheduler.cgroup?, Self::Batch(scheduler))));
        let units = [".service", ".scope", ".slice"].map(|sign| (sign, Self::Systemd));
        let mut signs = CONTAINERS.iter().copied().chain(schedulers).chain(units);
        signs.find(|(sign, _)| contains(path, sign)).map(|(_, runtime)| runtime)
    }
}

/// Whether a user's own systemd, and not the system's, manages the unit at `path`.
pub fn is_user_unit(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').skip(1).any(|part| part.starts_with(b"user@") && part.ends_with(b".service"))
}

/// Whether a cgroup under Kubernetes is a whole pod's, and not one container's.
pub fn is_pod(path: &[u8]) -> bool {
    let name = file_name(path);
    contains(name.strip_prefix(b"kubepods").unwrap_or(name), "pod")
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
                Some(Runtime::Kubernetes) if is_pod(&group.name) => "the kubelet's podPidsLimit",
                Some(Runtime::Kubernetes) => "on the node: CRI-O's pids_limit, or systemd's DefaultTasksMax",
                Some(Runtime::Podman) => "podman --pids-limit",
                Some(Runtime::Docker) => "docker --pids-limit",
                Some(Runtime::Apptainer) => "apptainer --pids-limit",
                Some(Runtime::Systemd) => return raise_unit(&group.name, f),
                // The top of a cgroup namespace is a container.
                None if &*group.name == b"/" => {
                    "docker or podman --pids-limit; in Kubernetes, CRI-O's pids_limit or systemd's DefaultTasksMax"
                }
                Some(Runtime::Batch(_)) | None => "write to that cgroup's pids.max",
            },
        };
        write!(f, "Raise it ({how})")
    }
}

#[inline(never)]
fn raise_unit(path: &[u8], f: &mut fmt::Formatter) -> fmt::Result {
    let (user, unit) = (if is_user_unit(path) { " --user" } else { "" }, file_name(path));
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.@:".contains(byte);
    let (quote, unit) = match unit {
        _ if unit.iter().all(is_plain) => ("", unit),
        _ if !unit.contains(&b'\'') => ("'", unit),
        _ => ("", &b"UNIT"[..]),
    };
    write!(f, "Raise it (systemctl{user} set-property {quote}{}{quote} TasksMax=N)", Lossy(unit))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proc::cgroup::Group;

    #[test]
    fn the_advice_names_whoever_set_the_limit() {
        for (path, how) in [
            ("/system.slice/a.service", "systemctl set-property a.service TasksMax=N"),
            ("/user.slice/user@7.service", "systemctl set-property user@7.service TasksMax=N"),
            ("/user.slice/user@7.service/a\\x2db.scope", "systemctl --user set-property 'a\\x2db.scope' TasksMax=N"),
            ("/kubepods.slice/kubepods-pod7f.slice", "the kubelet's podPidsLimit"),
            ("/kubepods.slice/kubepods-pod7f.slice/crio-1f.scope", "CRI-O's pids_limit"),
        ] {
            let advice = RaiseIt(&Scope::Cgroup(Group::new(path.as_bytes()))).to_string();
            assert!(advice.contains(how), "{advice}");
        }
    }
}
