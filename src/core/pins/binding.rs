//! A launcher that binds a threaded rank to fewer CPUs than its job can spare. That is explained, and never widened.

use super::System;
use crate::call::Call;
use crate::call::callers::Rule;
use crate::log::Kind;
use crate::proc::launcher::{Launch, mpi_command, starts_ranks};
use crate::proc::{Files, Process, cgroup};
use crate::text::{Lossy, Text, words};
use core::sync::atomic::Ordering::Relaxed;

const GENERATIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub bound_to: usize,
    /// What the job has on this host for each of its ranks there.
    pub could_have: usize,
    /// How to start the ranks instead.
    pub fix: Text<32>,
}

impl Binding {
    pub fn launcher(&self) -> Lossy<'_> {
        Lossy(words(&self.fix).next().unwrap_or_default())
    }
    /// For a process that was started on `bound_to` CPUs, and has `threads` to run.
    #[inline(never)]
    pub fn of(process: &Process<impl Files>, launch: &Launch, bound_to: usize, threads: usize) -> Option<Self> {
        let (launcher, mpi) = launcher_of(process, bound_to).filter(|_| !launch.is_unbound)?;
        let job = launch.job.as_ref();
        // A scheduler's daemon has CPUs that are not the job's.
        let within = match mpi {
            Some(_) => Process::with_pid(process.files, launcher).mask()?.0,
            None => job?.allocation.job_cpus?,
        };
        let ranks = launch.local_ranks.unwrap_or(1).max(1) as usize;
        let could_have = cpus_of_job(process, launch, within as usize) / ranks;
        let fix = match mpi {
            Some(command) => Text::of(command),
            None => {
                let [more, unbind] = job?.scheduler.rebind?;
                let sharers = if job?.allocation.is_per_task { 1 } else { ranks };
                let has_enough = job?
                    .allocation
                    .cpus(process.files)
                    .limit
                    .is_some_and(|(cpus, _)| cpus as usize / sharers > bound_to);
                if has_enough { Text::of(unbind) } else { Text::of(format_args!("{more} {}", threads.min(could_have))) }
            }
        };
        (could_have > bound_to).then_some(Self { bound_to, could_have, fix })
    }
}

/// How many CPUs' time the process's job may use on this host, of those `within` its reach.
#[inline(never)]
pub fn cpus_of_job(process: &Process<impl Files>, launch: &Launch, within: usize) -> usize {
    let granted = launch.job.as_ref().and_then(|job| {
        let by_tasks = || Some(launch.on_host(job.allocation.cpus(process.files).limit?.0 as usize));
        job.allocation.job_cpus.map(|cpus| cpus as usize).or_else(by_tasks)
    });
    within.min(granted.unwrap_or(within)).min(cgroup::quota_cpus(process))
}

/// Its pid, and for MPI's the fix. `None` where the mask is a wrapper's work.
#[inline(never)]
fn launcher_of(process: &Process<impl Files>, bound_to: usize) -> Option<(u32, Option<&'static str>)> {
    for (ancestor, life) in process.ancestors().take(GENERATIONS) {
        if starts_ranks(&life.name) {
            let is_unbound = ancestor.has_argument(&|argument| argument == b"none");
            return (!is_unbound).then_some((life.pid, mpi_command(&life.name)));
        }
        (ancestor.mask()?.0 as usize <= bound_to).then_some(())?;
    }
    None
}

/// A mask has been read that is narrower than `OMP_NUM_THREADS`. Only a pool that goes by that shows that it matters.
#[inline(never)]
pub(crate) fn explain(call: &Call<impl System>) -> Option<()> {
    let (state, threads) = (call.state, call.state.launch.threads as usize);
    let is_news = matches!(call.caller_flags().count_rule()?, Rule::Spins(_)) && call.logger().wants(Kind::Bound);
    (is_news && !state.runtime_pin.has_judged_binding.swap(true, Relaxed)).then_some(())?;
    let binding = Binding::of(&call.process(), &state.launch, state.mask_cpus, threads)?;
    let (Binding { bound_to, could_have, fix }, launcher) = (&binding, binding.launcher());
    let cause = cause!(
        "launcher_binding",
        ("{launcher} bound each rank to {bound_to} of the {could_have} CPUs that the job has for it"),
        ("Start it with {fix}.")
    );
    call.note(Kind::Bound, 0, format_args!("OMP_NUM_THREADS is {threads}"), cause);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Task, Tree};

    /// The launcher has 8 CPUs, and the rank one.
    fn fix(launcher: &'static str, variables: &str, quota: &str, wrapper: &str) -> Option<String> {
        let mut tree = Tree::layout("docker-v2").with("/sys/fs/cgroup/cpu.max", &format!("{quota} 100000"));
        tree = tree.with_self(Task { pid: 9, parent: 8, ..Task::default() });
        for (pid, name, mask) in [(8, "sh", wrapper), (7, launcher, "ff")] {
            tree = tree.with_task(Task { pid, parent: pid - 1, name, ..Task::default() });
            tree = tree.with(&format!("/proc/{pid}/status"), &format!("Cpus_allowed:\t{mask}"));
        }
        let (mut launch, variables) = (Launch::NONE, Vec::from_iter(variables.split(' ')));
        launch.read(&&variables[..], &tree);
        Binding::of(&Process::this(&tree), &launch, 1, 4).map(|binding| binding.fix.to_string())
    }

    #[test]
    fn each_launcher_has_its_own_flag_and_only_where_cpus_are_spare() {
        let step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=2 SLURM_CPUS_ON_NODE=2";
        let job = |more: &str| format!("{step} SLURM_JOB_CPUS_PER_NODE={more}");
        for (launcher, variables, quota, wrapper, wanted) in [
            ("prterun", "OMPI_COMM_WORLD_LOCAL_SIZE=2", "max", "1", Some("mpirun --bind-to none")),
            ("mpiexec.openmpi", "OMPI_COMM_WORLD_LOCAL_SIZE=2", "max", "1", Some("mpirun --bind-to none")),
            (
                "hydra_pmi_proxy",
                "MPI_LOCALNRANKS=1 HYDRA_USER_PROVIDED_BINDING=1",
                "max",
                "1",
                Some("mpiexec -bind-to none"),
            ),
            ("hydra_pmi_proxy", "MPI_LOCALNRANKS=1", "max", "1", None),
            ("mpirun", "OMPI_COMM_WORLD_LOCAL_SIZE=8", "max", "1", None),
            ("mpirun", "OMPI_COMM_WORLD_LOCAL_SIZE=2", "200000", "1", None),
            ("mpirun", "OMPI_COMM_WORLD_LOCAL_SIZE=1", "max", "ff", None),
            ("slurmstepd", &job("6(x2)"), "max", "1", Some("srun --cpus-per-task 3")),
            ("slurmstepd", &job("8 SLURM_CPUS_PER_TASK=4"), "max", "1", Some("srun --cpu-bind=none")),
            ("slurmstepd", &job("2"), "max", "1", None),
        ] {
            assert_eq!(fix(launcher, variables, quota, wrapper).as_deref(), wanted, "{launcher} {variables}");
        }
    }
}
