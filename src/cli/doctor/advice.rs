//! Commands to paste, for the runtime at hand.

use super::surroundings::Surroundings;
use tamer_core::limits::census::Scope;
use tamer_core::policy::runtime::Runtime;
use tamer_core::text::{Lossy, file_name};

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// How to load the library.
pub fn load(surroundings: &Surroundings) -> String {
    match surroundings.runtime {
        None => "tamer run -- COMMAND".into(),
        Some(Runtime::Slurm) => "srun tamer run -- COMMAND".into(),
        Some(runtime @ (Runtime::Podman | Runtime::Docker)) => format!(
            r#"{} run -v "$(tamer lib)":/libtamer.so:ro -e LD_PRELOAD=/libtamer.so IMAGE"#,
            runtime.name().to_lowercase()
        ),
        Some(Runtime::Apptainer) => {
            r#"apptainer exec --bind "$(tamer lib)":/libtamer.so --env LD_PRELOAD=/libtamer.so IMAGE COMMAND"#.into()
        }
        Some(Runtime::Kubernetes) => {
            "kubectl set env deployment/NAME LD_PRELOAD=/tamer/libtamer.so  # from an init container".into()
        }
        Some(Runtime::Systemd) => format!(
            "systemctl edit {}  # add [Service] and Environment=LD_PRELOAD=/usr/lib/tamer/libtamer.so",
            quote(surroundings.unit.as_deref().unwrap_or("UNIT"))
        ),
    }
}

/// How to raise a task limit to `tasks`.
pub fn raise(scope: &Scope, tasks: u64, surroundings: &Surroundings) -> String {
    let group = match (scope, surroundings.pid) {
        (Scope::Cgroup(group), _) => group,
        (Scope::User(_), Some(pid)) => return format!("prlimit --pid {pid} --nproc={tasks}:"),
        (Scope::User(_), None) => return format!("ulimit -u {tasks}"),
        (Scope::ThreadsMax, _) => return format!("sysctl -w kernel.threads-max={tasks}"),
        (Scope::PidMax, _) => return format!("sysctl -w kernel.pid_max={tasks}"),
    };
    match Runtime::of_cgroup(&group.name).or(surroundings.runtime) {
        Some(Runtime::Podman) => format!("podman run --pids-limit {tasks} IMAGE"),
        Some(Runtime::Docker) => format!("docker update --pids-limit {tasks} CONTAINER"),
        Some(Runtime::Apptainer) => format!("apptainer exec --pids-limit {tasks} IMAGE COMMAND"),
        Some(Runtime::Kubernetes) => format!("kubelet --pod-max-pids {tasks}  # or podPidsLimit, on the node"),
        Some(Runtime::Systemd) => {
            format!("systemctl set-property {} TasksMax={tasks}", quote(&Lossy(file_name(&group.name)).to_string()))
        }
        Some(Runtime::Slurm) | None => {
            let top = if std::path::Path::new("/sys/fs/cgroup/pids").is_dir() {
                "/sys/fs/cgroup/pids"
            } else {
                "/sys/fs/cgroup"
            };
            format!("echo {tasks} > {}", quote(&format!("{top}{}/pids.max", group.to_string().trim_end_matches('/'))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_units_name_stays_one_word() {
        let service =
            Surroundings { runtime: Some(Runtime::Systemd), unit: Some("a; reboot.service".into()), pid: None };
        assert!(load(&service).starts_with("systemctl edit 'a; reboot.service' "));
    }
}
