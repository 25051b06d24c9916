//! Whose a cgroup is: a pod's, a container's, a batch job's or a systemd unit's, by the name that people know it by.
//!
//! Only files are read. In an outage the daemon that could be asked may be what is stuck.

use super::surroundings::{Unit, container_id};
use crate::tasks::{self, Task};
use serde::Serialize;
use std::iter::successors;
use std::{fmt, fs};
use tamer_core::proc::container::Runtime;

/// The host's files, as seen on the host, and from a container that shares its pid namespace.
const ROOTS: [&str; 2] = ["", "/proc/1/root"];

#[derive(Serialize, Debug, PartialEq)]
pub struct Owner {
    /// `pod`, `container`, `job` or `unit`.
    pub kind: &'static str,
    pub runtime: &'static str,
    pub name: String,
}

impl Owner {
    /// `pid` is one of the cgroup's processes.
    pub fn of(cgroup: &str, pid: Option<u32>) -> Option<Self> {
        let owner =
            |kind, runtime: Runtime, name| Some(Self { kind, runtime: super::surroundings::name_of(runtime), name });
        let (runtime, id) = (Runtime::of_cgroup(cgroup.as_bytes())?, cgroup.rsplit('/').find_map(container_id));
        match (runtime, id, pod_uid(cgroup), job_id(cgroup)) {
            (Runtime::Kubernetes, _, Some(uid), _) => owner("pod", runtime, pod_name(&uid, id, pid)),
            (Runtime::Batch(_), .., Some(job)) => owner("job", runtime, job.into()),
            (_, Some(id), ..) => {
                let name = docker_name(id).or_else(|| name_from_conmon(pid?, id));
                owner("container", runtime, name.unwrap_or_else(|| id.chars().take(12).collect()))
            }
            _ => {
                let mut lineage = successors(Some(cgroup), |name| Some(name.rsplit_once('/')?.0));
                owner("unit", Runtime::Systemd, lineage.find_map(Unit::of)?.name)
            }
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", self.runtime, self.kind, self.name)
    }
}

/// From `podUID`, or from systemd's `kubepods-burstable-podUID.slice`, which has `_` for each `-` of the UID.
fn pod_uid(cgroup: &str) -> Option<String> {
    let uid = |part| str::trim_end_matches(part, ".slice").rsplit_once("pod").map(|(_, uid)| uid.replace('_', "-"));
    cgroup
        .split('/')
        .filter_map(uid)
        .find(|uid| uid.len() >= 32 && uid.chars().all(|c| c == '-' || c.is_ascii_hexdigit()))
}

/// `NAMESPACE/POD`, and `/CONTAINER` where the cgroup is one container's. The kubelet names its logs
/// `pods/NAMESPACE_POD_UID` and `containers/POD_NAMESPACE_CONTAINER-ID.log`. Failing those, a pod's name is its host name.
fn pod_name(uid: &str, container: Option<&str>, pid: Option<u32>) -> String {
    let log = |folder: &str, end: String| {
        let mut entries =
            ROOTS.iter().flat_map(|root| fs::read_dir(format!("{root}/var/log/{folder}"))).flatten().flatten();
        entries.find_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(&end)?.to_owned()))
    };
    let with_container = || {
        let name = log("containers", format!("-{}.log", container?))?;
        let [pod, namespace, container] = name.split('_').collect::<Vec<_>>()[..] else { return None };
        Some(format!("{namespace}/{pod}/{container}"))
    };
    let host_name = || {
        let environment = tasks::read(&tasks::process(pid?), "environ")?;
        let name = environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(b"HOSTNAME="))?;
        Some(String::from_utf8_lossy(name).into_owned())
    };
    let alone = || Some(log("pods", format!("_{uid}"))?.replacen('_', "/", 1));
    with_container().or_else(alone).or_else(host_name).unwrap_or_else(|| uid.into())
}

/// Slurm has `job_ID`, LSF `job.ID.…`, PBS and Torque `ID.SERVER`, and HTCondor `…_slotN@HOST`.
fn job_id(cgroup: &str) -> Option<&str> {
    cgroup.split('/').find_map(|part| {
        let id = part.strip_prefix("job_").or(part.strip_prefix("job.")).unwrap_or(part);
        let number = id.split('.').next().filter(|id| id.starts_with(|c: char| c.is_ascii_digit()));
        number.or_else(|| part.get(part.rfind("slot")?..))
    })
}

fn docker_name(id: &str) -> Option<String> {
    let path = |root| format!("{root}/var/lib/docker/containers/{id}/config.v2.json");
    let config: serde_json::Value =
        serde_json::from_slice(&ROOTS.iter().find_map(|it| fs::read(path(it)).ok())?).ok()?;
    Some(config.get("Name")?.as_str()?.trim_start_matches('/').into())
}

/// podman, with or without root, starts a container from `conmon -c ID -n NAME`.
fn name_from_conmon(pid: u32, id: &str) -> Option<String> {
    successors(Task::with_id(pid), |task| task.parent()).find_map(|task| {
        let command = String::from_utf8(tasks::read(&tasks::process(task.id), "cmdline")?).ok()?;
        let value_of = |flag| command.split('\0').skip_while(|argument| *argument != flag).nth(1);
        value_of("-n").filter(|_| value_of("-c") == Some(id)).map(String::from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_named_from_the_cgroup_where_nothing_else_can_be_read() {
        let (id, uid) = ("4b".repeat(32), "0f8fad5b-d9cb-469f-a165-70867728950e");
        let slice =
            format!("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        for (cgroup, owner) in [
            (&*format!("{slice}/cri-containerd-{id}.scope"), &*format!("Kubernetes pod {uid}")),
            (&format!("/kubepods/besteffort/pod{uid}"), &format!("Kubernetes pod {uid}")),
            ("/kubepods.slice", "systemd unit kubepods.slice"),
            (&format!("/docker/{id}"), "Docker container 4b4b4b4b4b4b"),
            (&format!("/machine.slice/libpod-{id}.scope/container"), "podman container 4b4b4b4b4b4b"),
            ("/system.slice/docker.service", "systemd unit docker.service"),
            ("/system.slice/api.service/workers", "systemd unit api.service"),
            ("/system.slice/slurmstepd.scope/job_42/step_0/user", "Slurm job 42"),
            ("/system.slice/slurmd.service", "systemd unit slurmd.service"),
            ("/slurm/uid_1000/job_42", "Slurm job 42"),
            ("/pbs_jobs.service/jobid/77.head", "PBS job 77"),
            ("/lsf/cluster/job.91.4410.1700000000", "LSF job 91"),
            ("/htcondor/condor_var_lib_condor_execute_slot1_3@n7", "HTCondor job slot1_3@n7"),
            ("/made/by hand", ""),
        ] {
            assert_eq!(Owner::of(cgroup, None).map(|it| it.to_string()).unwrap_or_default(), owner, "{cgroup}");
        }
    }
}
