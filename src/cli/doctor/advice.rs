//! Commands to paste, for the runtime at hand. A word in capitals is the reader's to fill in, and what no command can
//! do from here is a comment.

use super::reach::Barrier;
use super::surroundings::{Surroundings, Unit, container_id};
use crate::cgroups::Cgroup;
use crate::style::quote;
use tamer_core::proc::census::Scope;
use tamer_core::proc::container::Runtime;
use tamer_core::proc::process::Rlimit;
use tamer_core::proc::schedulers::Scheduler;

/// A variable of tamer's, without its prefix, and a value.
pub type Assignment<'a> = (&'static str, &'a str);

/// A new value for one of a cgroup's limits.
#[derive(Clone, Copy)]
pub enum Raise {
    Tasks(u64),
    Cpus(u64),
    Mebibytes(u64),
}

impl Surroundings {
    /// The ways to start the program with the library, and with `setting`.
    pub fn load(&self, setting: Option<Assignment>) -> Vec<String> {
        let flag =
            setting.map(|(name, value)| format!(" --{} {}", name.to_lowercase().replace('_', "-"), quote(value)));
        let flag = flag.unwrap_or_default();
        let variable =
            |option| setting.map(|(name, value)| format!("{option}TAMER_{name}={value}")).unwrap_or_default();
        let (run, others) = (format!("tamer run{flag} -- COMMAND"), &self.other_preloads);
        let from_outside = match (self.runtime, &self.unit) {
            (Some(Runtime::Batch(scheduler)), _) => return vec![format!("{}{run}", scheduler.run_with)],
            (Some(Runtime::Systemd), Some(unit)) => self.restart_with_library(unit, &variable(" ")),
            (None | Some(Runtime::Systemd), _) => return vec![run],
            (Some(engine @ (Runtime::Podman | Runtime::Docker)), _) => format!(
                r#"{} run -v "$(tamer lib)":/libtamer.so:ro -e LD_PRELOAD=/libtamer.so{others}{} IMAGE COMMAND"#,
                super::surroundings::name_of(engine).to_lowercase(),
                variable(" -e ")
            ),
            (Some(Runtime::Apptainer), _) => format!(
                r#"apptainer exec --bind "$(tamer lib)":/libtamer.so --env LD_PRELOAD=/libtamer.so{others}{} IMAGE COMMAND"#,
                variable(" --env ")
            ),
            (Some(Runtime::Kubernetes), _) => format!(
                "kubectl set env deployment/NAME LD_PRELOAD=/tamer/libtamer.so{others}{}  # from an init container",
                variable(" ")
            ),
        };
        // With no --pid, the command is evidently there inside.
        self.pid.is_none().then_some(run).into_iter().chain([from_outside]).collect()
    }

    /// For a program that no preload reaches, wherever it runs.
    pub fn start_from_outside(&self, barrier: Barrier) -> String {
        let launcher = if let Some(Runtime::Batch(scheduler)) = self.runtime { scheduler.run_with } else { "" };
        let flag = if matches!(barrier, Barrier::Go(_)) { "" } else { " --confine" };
        format!("{launcher}tamer run{flag} -- COMMAND")
    }

    /// The library is copied to where the service's user can read it, whatever the command's own place.
    fn restart_with_library(&self, unit: &Unit, variable: &str) -> String {
        let (units, libraries) = match unit.user {
            None => ("/etc/systemd/system", "/usr/local/lib"),
            Some(_) => ("~/.config/systemd/user", "~/.local/lib"),
        };
        let (name, systemctl) = (quote(&unit.name), unit.systemctl());
        let text = format!(r"[Service]\nEnvironment=LD_PRELOAD=%s{}{variable}\n", self.other_preloads);
        let steps = [
            format!("mkdir -p {units}/{name}.d"),
            format!(r#"printf "{text}" "$(tamer lib --copy-to {libraries})" >{units}/{name}.d/tamer.conf"#),
            format!("{systemctl} daemon-reload && {systemctl} restart {name}"),
        ];
        match unit.user.unwrap_or(0) {
            owner if owner == self.uid => steps.join(" && "),
            owner => format!("{}  # as uid {owner}", steps.join(" && ")),
        }
    }

    /// How to raise a task limit. `cgroups` are the process's own for `pids`.
    pub fn raise_tasks(&self, scope: &Scope, tasks: u64, cgroups: &[Cgroup]) -> Vec<String> {
        vec![match scope {
            Scope::Cgroup(group) => {
                let cgroup = cgroups.iter().find(|it| it.is(group));
                return cgroup.map(|it| self.raise(it, Raise::Tasks(tasks))).unwrap_or_default();
            }
            Scope::User(_) => self.raise_rlimit(Rlimit::PROCESSES, tasks),
            Scope::ThreadsMax => self.as_root(format!("sysctl -w kernel.threads-max={tasks}")),
            Scope::PidMax => self.as_root(format!("sysctl -w kernel.pid_max={}", tasks.min(1 << 22))),
        }]
    }

    /// For the process, or else for the shell into which it is pasted. Only root may go above the hard limit.
    pub fn raise_rlimit(&self, which: Rlimit, value: u64) -> String {
        let (flag, title) = (if which == Rlimit::PROCESSES { "nproc" } else { "as" }, which.0);
        let prlimit =
            format!("prlimit --pid {} --{flag}={value}:", self.pid.map_or("$$".into(), |pid| pid.to_string()));
        let hard =
            self.rlimits.lines().find_map(|line| line.strip_prefix(title)?.split_whitespace().nth(1)?.parse().ok());
        if hard.is_none_or(|hard: u64| value <= hard) { prlimit } else { self.as_root(format!("{prlimit}{value}")) }
    }

    /// By way of whoever set the limit, who would otherwise set it back. Where that takes a restart, someone who may
    /// write the cgroup's file gets that way too.
    pub fn raise(&self, cgroup: &Cgroup, to: Raise) -> Vec<String> {
        let last = cgroup.name.rsplit('/').next().unwrap_or_default();
        let runtime = match &*cgroup.name {
            // The top of a cgroup namespace is a container.
            "/" => self.runtime,
            _ if last.ends_with(".service") => Some(Runtime::Systemd),
            name => Runtime::of_cgroup(name.as_bytes()),
        };
        let id = container_id(last).and_then(|id| id.get(..12));
        let (file, value) = to.in_file(cgroup);
        let path = cgroup.folder.join(file);
        let is_ours = std::fs::File::options().write(true).open(&path).is_ok();
        let tee = format!("tee {}", quote(&path.to_string_lossy()));
        let write = format!("echo {value} | {}", if is_ours { tee } else { self.as_root(tee) });
        let for_now = (is_ours && matches!(runtime, Some(Runtime::Podman | Runtime::Kubernetes)))
            .then(|| format!("{write}  # at once, until the next restart"));
        let for_good = match (runtime, to, Unit::of(&cgroup.name)) {
            (Some(Runtime::Docker), ..) => format!("docker update {} {}", to.flags(), quote(id.unwrap_or("CONTAINER"))),
            (Some(Runtime::Podman), ..) => format!("podman run {} IMAGE COMMAND", to.flags()),
            (Some(Runtime::Apptainer), ..) => format!("apptainer exec {} IMAGE COMMAND", to.flags()),
            (Some(Runtime::Batch(it)), Raise::Cpus(cpus), _) => ask(it, it.more_cpus, cpus),
            (Some(Runtime::Batch(it @ Scheduler { more_memory: Some(how), .. })), Raise::Mebibytes(size), _) => {
                ask(it, how, size)
            }
            (Some(Runtime::Kubernetes), ..) => in_kubernetes(last, to),
            (_, _, Some(unit)) => {
                let command = format!("set-property {} {}", quote(&unit.name), to.property());
                match unit.user {
                    Some(owner) if owner == self.uid => format!("{} {command}", unit.systemctl()),
                    Some(owner) => self.as_root(format!("{} --machine {owner}@ {command}", unit.systemctl())),
                    None => self.as_root(format!("{} {command}", unit.systemctl())),
                }
            }
            _ => write,
        };
        [for_good].into_iter().chain(for_now).collect()
    }

    fn as_root(&self, command: String) -> String {
        if self.uid == 0 { command } else { format!("sudo {command}") }
    }
}

/// `how` has `N` for the number. Where the scheduler starts no program itself, it belongs to the job's submission.
fn ask(scheduler: &Scheduler, how: &str, number: u64) -> String {
    let how = fill_in(how, number);
    if scheduler.run_with.is_empty() { format!("# Submit the job with: {how}") } else { format!("{how} COMMAND") }
}

/// The placeholder is the last `N` that begins a value. Any other belongs to a flag or a name, as in `-N` or `NCPUS`.
fn fill_in(hint: &str, number: u64) -> String {
    let begins_value = |&at: &usize| hint[..at].ends_with([' ', '=']);
    match hint.rmatch_indices('N').map(|(at, _)| at).find(begins_value) {
        Some(at) => format!("{}{number}{}", &hint[..at], &hint[at + 1..]),
        None => hint.into(),
    }
}

/// The kubelet's task limit is on the pod's cgroup, which no container can see. `last` ends the cgroup's name.
fn in_kubernetes(last: &str, to: Raise) -> String {
    let is_pod = last.starts_with("pod") || last.contains("-pod");
    match to {
        Raise::Cpus(cpus) => format!("kubectl set resources deployment/NAME --limits cpu={cpus}"),
        Raise::Mebibytes(size) => format!("kubectl set resources deployment/NAME --limits memory={size}Mi"),
        Raise::Tasks(tasks) if is_pod => format!("# On the node, set the kubelet's podPidsLimit to {tasks}"),
        Raise::Tasks(_) if last.starts_with("kubepods") => {
            "# On the node, reserve fewer pids (the kubelet's systemReserved)".into()
        }
        Raise::Tasks(tasks) => {
            format!("# On the node, set CRI-O's pids_limit, or else systemd's DefaultTasksMax, to {tasks}")
        }
    }
}

impl Raise {
    /// Of Docker, podman and Apptainer. Docker refuses a memory limit above the old one for memory and swap.
    fn flags(self) -> String {
        match self {
            Self::Tasks(tasks) => format!("--pids-limit {tasks}"),
            Self::Cpus(cpus) => format!("--cpus {cpus}"),
            Self::Mebibytes(size) => format!("--memory {size}M --memory-swap {}M", size * 2),
        }
    }

    fn property(self) -> String {
        match self {
            Self::Tasks(tasks) => format!("TasksMax={tasks}"),
            Self::Cpus(cpus) => format!("CPUQuota={cpus}00%"),
            Self::Mebibytes(size) => format!("MemoryMax={size}M"),
        }
    }

    fn in_file(self, cgroup: &Cgroup) -> (&'static str, String) {
        let is_v2 = cgroup.folder.join("cgroup.controllers").exists();
        let period = cgroup.number(&["cpu.cfs_period_us"]).unwrap_or(100_000);
        match self {
            Self::Tasks(tasks) => ("pids.max", tasks.to_string()),
            Self::Cpus(cpus) if is_v2 => ("cpu.max", format!("{} {period}", cpus * period)),
            Self::Cpus(cpus) => ("cpu.cfs_quota_us", (cpus * period).to_string()),
            Self::Mebibytes(size) => (if is_v2 { "memory.max" } else { "memory.limit_in_bytes" }, format!("{size}M")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(runtime: Runtime, uid: u32) -> Surroundings {
        Surroundings {
            runtime: Some(runtime),
            unit: None,
            pid: Some(7),
            other_preloads: ":/lib/libjemalloc.so".into(),
            uid,
            rlimits: "Max processes  10  50  processes".into(),
        }
    }

    #[test]
    fn a_limit_is_raised_by_whoever_set_it() {
        let (pod, user) = ("/kubepods.slice/kubepods-pod7f.slice", "/user.slice/user-1000.slice/user@1000.service");
        for (runtime, uid, name, command) in [
            (
                Runtime::Kubernetes,
                0,
                "/",
                "# On the node, set CRI-O's pids_limit, or else systemd's DefaultTasksMax, to 9",
            ),
            (Runtime::Kubernetes, 0, &format!("{pod}/crio-4b.scope"), "# On the node, set CRI-O's"),
            (Runtime::Kubernetes, 0, pod, "# On the node, set the kubelet's podPidsLimit to 9"),
            (
                Runtime::Docker,
                0,
                &format!("/system.slice/docker-{}.scope", "4b".repeat(32)),
                "docker update --pids-limit 9 4b4b4b4b4b4b",
            ),
            (Runtime::Docker, 0, "/system.slice/docker.service", "systemctl set-property docker.service TasksMax=9"),
            (Runtime::Docker, 5, "/made/by hand", "echo 9 | sudo tee '/made/by hand/pids.max'"),
            (
                Runtime::Systemd,
                1000,
                &format!("{user}/app.slice/a.service"),
                "systemctl --user set-property a.service TasksMax=9",
            ),
            (
                Runtime::Systemd,
                0,
                &format!("{user}/app.slice"),
                "systemctl --user --machine 1000@ set-property app.slice",
            ),
            (Runtime::Systemd, 1000, user, "sudo systemctl set-property user@1000.service TasksMax=9"),
            (Runtime::Systemd, 0, "/a; reboot.service", "systemctl set-property 'a; reboot.service' TasksMax=9"),
        ] {
            let given = under(runtime, uid).raise(&Cgroup { name: name.into(), folder: name.into() }, Raise::Tasks(9));
            assert!(given[0].starts_with(command), "{name}: {given:?}");
        }
    }

    #[test]
    fn a_scheduler_is_asked_in_its_own_words() {
        let raise = |name: &str| {
            under(Runtime::Docker, 5).raise(&Cgroup { name: name.into(), folder: name.into() }, Raise::Cpus(4)).concat()
        };
        let asked = ["srun --cpus-per-task 4 COMMAND", "# Submit the job with: request_cpus = 4"];
        assert_eq!(["/slurm/uid_5/job_1", "/htcondor/slot1"].map(raise), asked);
    }

    #[test]
    fn only_the_placeholder_of_a_hint_is_filled_in() {
        let hints = ["srun -N 1 --mem NM", "qsub -v NCPUS=N", "bsub -n N -R 'span[HOSTS_ON=1]'"];
        let filled = ["srun -N 1 --mem 8M", "qsub -v NCPUS=8", "bsub -n 8 -R 'span[HOSTS_ON=1]'"];
        assert_eq!(hints.map(|hint| fill_in(hint, 8)), filled);
    }

    #[test]
    fn loading_the_library_keeps_the_other_preloads() {
        let service = Surroundings { unit: Unit::of("/a.service"), ..under(Runtime::Systemd, 0) };
        for place in
            [Runtime::Docker, Runtime::Apptainer, Runtime::Kubernetes].map(|it| under(it, 0)).iter().chain([&service])
        {
            assert!(place.load(None)[0].contains(":/lib/libjemalloc.so"), "{:?}", place.load(None));
        }
    }

    #[test]
    fn only_root_goes_above_the_hard_limit() {
        let raise = |tasks| under(Runtime::Systemd, 5).raise_rlimit(Rlimit::PROCESSES, tasks);
        assert_eq!([50, 51].map(raise), ["prlimit --pid 7 --nproc=50:", "sudo prlimit --pid 7 --nproc=51:51"]);
    }
}
