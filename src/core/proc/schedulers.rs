//! Batch schedulers. All that tamer knows of one is its row, and the function that the row names.

use super::allocation::{Allocation, Format, Reader, is_same_host};
use super::environment::Environment;
use super::{Files, host};
use crate::text::{commas, contains, number, split_once, words};

#[derive(Debug, derive_more::PartialEq, derive_more::Eq)]
pub struct Scheduler {
    /// The `cause` in a log line.
    pub code: &'static str,
    pub name: &'static str,
    /// A job has any one of these variables, or both of two that are joined by `+`.
    signs: &'static str,
    #[partial_eq(skip)]
    read: fn(&mut Reader),
    /// How to ask it for N CPUs, and for N MiB.
    pub more_cpus: &'static str,
    pub more_memory: Option<&'static str>,
    /// What starts a job's program on each of its tasks, with a space after it.
    pub run_with: &'static str,
    /// How to have that bind a task to more CPUs, whose number follows, and to all of its step's.
    pub rebind: Option<[&'static str; 2]>,
    /// Its own programs. They share the machine out, so they see the host.
    pub programs: &'static str,
    /// A part of the paths of the cgroups that it makes.
    pub cgroup: Option<&'static str>,
}

/// The first that has started the process counts. Flux and HTCondor run inside the others' jobs, so they come first.
pub static SCHEDULERS: [Scheduler; 7] = [
    Scheduler {
        code: "flux",
        name: "Flux",
        signs: "FLUX_JOB_ID",
        read: flux,
        more_cpus: "flux run --cores-per-task N",
        more_memory: None,
        run_with: "flux run ",
        rebind: None,
        programs: "flux flux-*",
        cgroup: None,
    },
    Scheduler {
        code: "htcondor",
        name: "HTCondor",
        signs: "_CONDOR_MACHINE_AD",
        read: |reader| reader.job.file = reader.file_in("_CONDOR_MACHINE_AD", Format::MachineAd),
        more_cpus: "request_cpus = N",
        more_memory: Some("request_memory = N"),
        run_with: "",
        rebind: None,
        programs: "condor_*",
        cgroup: Some("htcondor"),
    },
    Scheduler {
        code: "slurm",
        name: "Slurm",
        signs: "SLURM_JOB_ID SLURM_STEP_ID SLURM_STEP_TASKS_PER_NODE SLURM_CPUS_PER_TASK",
        read: slurm,
        more_cpus: "srun --cpus-per-task N",
        more_memory: Some("srun --mem NM"),
        run_with: "srun ",
        rebind: Some(["srun --cpus-per-task", "srun --cpu-bind=none"]),
        programs: "srun salloc sbatch slurmd slurmstepd",
        cgroup: Some("slurm"),
    },
    Scheduler {
        code: "grid_engine",
        name: "Grid Engine",
        signs: "JOB_ID+SGE_ROOT",
        read: grid_engine,
        more_cpus: "qsub -pe smp N",
        more_memory: None,
        run_with: "",
        rebind: None,
        programs: "sge_execd sge_shepherd*",
        cgroup: None,
    },
    Scheduler {
        code: "torque",
        name: "Torque",
        signs: "PBS_JOBID+PBS_NUM_PPN",
        read: torque,
        more_cpus: "qsub -l nodes=1:ppn=N",
        more_memory: Some("qsub -l mem=Nmb"),
        run_with: "",
        rebind: None,
        programs: "pbs_mom",
        cgroup: Some("torque"),
    },
    Scheduler {
        code: "pbs",
        name: "PBS",
        signs: "PBS_JOBID",
        read: pbs,
        more_cpus: "qsub -l select=1:ncpus=N",
        more_memory: Some("qsub -l select=1:mem=Nmb"),
        run_with: "",
        rebind: None,
        programs: "pbs_mom",
        cgroup: Some("pbs_jobs"),
    },
    Scheduler {
        code: "lsf",
        name: "LSF",
        signs: "LSB_JOBID",
        read: lsf,
        more_cpus: "bsub -n N -R 'span[hosts=1]'",
        more_memory: None,
        run_with: "",
        rebind: None,
        programs: "sbatchd blaunch",
        cgroup: Some("/lsf/"),
    },
];

/// A batch script and `salloc`'s shell have steps of their own, numbered from -16 up, with or without the sign.
fn is_special_slurm_step(id: &[u8]) -> bool {
    id.starts_with(b"-") || number::<u32>(id).is_some_and(|id| id > 0xffff_fff0)
}

fn slurm(reader: &mut Reader) {
    let environment = reader.environment;
    reader.job.local_task = environment.number("SLURM_LOCALID").unwrap_or(0);
    reader.job.may_be_bound = environment.get("SLURM_CPU_BIND").is_some_and(|kind| !contains(kind, "none"));
    // Under `srun --pty`, the first task is a shell and the others end at once.
    let is_shell = (environment.has("SLURM_PTY_PORT") && reader.job.local_task == 0)
        || environment.get("SLURM_STEP_ID").is_some_and(is_special_slurm_step);
    let node = environment.number("SLURM_NODEID").unwrap_or(0);
    let tasks = environment.get("SLURM_STEP_TASKS_PER_NODE").and_then(|list| slurm_tasks(list, node));
    reader.job.local_tasks = tasks.filter(|_| !is_shell);
    reader.job.job_cpus = environment.get("SLURM_JOB_CPUS_PER_NODE").and_then(|list| slurm_tasks(list, node));

    // A lone task has all of its step's CPUs. That also covers a batch script with a stale step from its submitter.
    let is_one_of_several = !environment.has("SLURM_JOB_ID")
        || (!is_shell
            && environment.has("SLURM_STEP_ID")
            && (tasks != Some(1) || !environment.has("SLURM_CPUS_ON_NODE")));
    let on_node = reader.count_in("SLURM_CPUS_ON_NODE");
    let per_task =
        (is_one_of_several || reader.ranks.is_some()).then(|| reader.count_in("SLURM_CPUS_PER_TASK")).flatten();
    let divided_by = |parts: u32| on_node.map(|(cpus, source)| ((cpus / parts.max(1)).max(1), source));
    let own_share = match (per_task, reader.ranks) {
        // A launcher may start fewer ranks than the job has tasks.
        (Some(_), Some(ranks)) if !is_one_of_several => per_task.max(divided_by(ranks)),
        (Some(_), _) => per_task,
        (None, _) => reader.job.local_tasks.filter(|&tasks| tasks > 1).and_then(divided_by),
    };
    (reader.job.cpus, reader.job.is_per_task) = (own_share.or(on_node), own_share.is_some());

    let per_cpu =
        environment.number("SLURM_MEM_PER_CPU").zip(on_node).map(|(each, (cpus, _))| each.saturating_mul(cpus));
    reader.job.mebibytes = environment.number("SLURM_MEM_PER_NODE").or(per_cpu).filter(|&all| all > 0);
}

/// `2(x3),1` is two tasks on each of the first three nodes, and one on the fourth.
fn slurm_tasks(list: &[u8], mut node: u32) -> Option<u32> {
    for item in commas(list) {
        let (tasks, nodes) = match split_once(item, b'(') {
            Some((tasks, repeat)) => (tasks, number(repeat.strip_prefix(b"x")?.strip_suffix(b")")?)?),
            None => (item, 1),
        };
        match node.checked_sub(nodes) {
            Some(later) => node = later,
            None => return number(tasks).filter(|&tasks| tasks > 0),
        }
    }
    None
}

/// `NSLOTS` is the sum over all of the job's hosts. It says nothing of a job that has a host, or cores, to itself.
fn grid_engine(reader: &mut Reader) {
    if reader.environment.has_any("SGE_HGR_exclusive SGE_HGR_excl SGE_BINDING") {
        return;
    }
    if reader.environment.number("NHOSTS").is_none_or(|hosts| hosts <= 1) {
        reader.job.cpus = reader.count_in("NSLOTS");
    }
    reader.job.file = reader.file_in("PE_HOSTFILE", Format::HostAndSlots);
}

/// `PBS_NUM_PPN` is 1 for `procs=8`, and too low where two of the job's "nodes" are one host.
fn torque(reader: &mut Reader) {
    reader.job.cpus = reader.count_in("PBS_NUM_PPN");
    reader.job.file = reader.file_in("PBS_NODEFILE", Format::LinePerSlot(1));
    reader.job.may_have_host_with_one_slot = true;
}

/// `NCPUS` is one chunk's `ompthreads`, which is its `ncpus` unless the job says otherwise. So 1 proves nothing, and
/// a cpuset may be far wider. A host's lines are its chunks or its ranks.
fn pbs(reader: &mut Reader) {
    reader.job.cpus = reader.count_in("NCPUS").filter(|&(cpus, _)| cpus > 1);
    reader.job.file = reader.job.cpus.and_then(|(cpus, _)| reader.file_in("PBS_NODEFILE", Format::LinePerSlot(cpus)));
    reader.job.may_be_bound = true;
}

/// `LSB_MCPU_HOSTS` is `HOST SLOTS HOST SLOTS ...`. Under `bsub -x` or an affinity request, a slot is not one CPU.
fn lsf(reader: &mut Reader) {
    let says = |name, word| reader.environment.get(name).is_some_and(|value| contains(value, word));
    if says("LSB_EXCLUSIVE", "Y")
        || says("LSB_SUB_EXCLUSIVE", "Y")
        || says("LSB_EFFECTIVE_RSRCREQ", "excl")
        || (reader.environment.has("LSB_BIND_CPU_LIST") && says("LSB_EFFECTIVE_RSRCREQ", "affinity"))
    {
        return;
    }
    let host = (reader.host_name)();
    reader.job.cpus = reader.parse("LSB_MCPU_HOSTS", &|list| {
        let (mut items, mut sum) = (words(list), 0u32);
        while let Some(name) = items.next() {
            sum = sum.saturating_add(number::<u32>(items.next()?)? * u32::from(is_same_host(name, &host)));
        }
        Some(sum)
    });
}

/// Flux has no variable for CPUs: it binds each task, so the mask is the count.
fn flux(reader: &mut Reader) {
    let number = |name| reader.environment.number(name);
    reader.job.local_task = number("FLUX_TASK_LOCAL_ID").unwrap_or(0);
    if let (Some(tasks @ 1..), Some(nodes @ 1..)) = (number("FLUX_JOB_SIZE"), number("FLUX_JOB_NNODES")) {
        reader.job.local_tasks = Some(tasks.div_ceil(nodes));
    }
}

/// The job that a process belongs to.
#[derive(Clone, Debug)]
pub struct BatchJob {
    pub scheduler: &'static Scheduler,
    pub allocation: Allocation,
}

impl BatchJob {
    /// `ranks` is what a launcher inside the job says.
    pub(super) fn of(environment: &dyn Environment, files: &impl Files, ranks: Option<u32>) -> Option<Self> {
        let is_there = |sign: &str| sign.split('+').all(|name| environment.has(name));
        let scheduler = SCHEDULERS.iter().find(|scheduler| scheduler.signs.split_ascii_whitespace().any(is_there))?;
        let mut reader = Reader { job: Allocation::default(), environment, ranks, host_name: &|| host::name(files) };
        (scheduler.read)(&mut reader);
        Some(Self { scheduler, allocation: reader.job })
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Tree, launch};

    /// `tests/layouts/schedulers.txt` says where each format came from.
    fn given(variables: &str) -> (Option<usize>, Option<String>) {
        let tree = Tree::layout("schedulers");
        let Some(found) = launch(variables, &tree).job.map(|job| job.allocation.cpus(&tree)) else {
            return (None, None);
        };
        (found.limit.map(|(cpus, _)| cpus as usize), found.fault.map(|fault| fault.to_string()))
    }

    /// As Slurm 22.05 sets them.
    #[test]
    fn slurm_gives_a_task_its_share_and_a_script_the_nodes() {
        for (situation, variables, cpus) in [
            ("srun -n2 -c4", "STEP_ID=0;CPUS_ON_NODE=8;CPUS_PER_TASK=4;STEP_TASKS_PER_NODE=2", Some(4)),
            ("srun -n2", "STEP_ID=0;CPUS_ON_NODE=2;STEP_TASKS_PER_NODE=2", Some(1)),
            (
                "srun --pty -n4 -c2",
                "STEP_ID=0;CPUS_ON_NODE=8;CPUS_PER_TASK=2;STEP_TASKS_PER_NODE=4;PTY_PORT=1",
                Some(8),
            ),
            ("salloc's step", "STEP_ID=4294967290;CPUS_ON_NODE=8;CPUS_PER_TASK=2", Some(8)),
            ("salloc's shell on a login host", "CPUS_PER_TASK=2", None),
            ("sbatch -n16 -c4", "CPUS_ON_NODE=64;CPUS_PER_TASK=4", Some(64)),
            ("sbatch in 26.05", "STEP_ID=-5;CPUS_ON_NODE=64;CPUS_PER_TASK=1", Some(64)),
            ("the same, unsigned", "STEP_ID=4294967291;CPUS_ON_NODE=64;CPUS_PER_TASK=1", Some(64)),
            ("sbatch from a step", "STEP_ID=0;CPUS_ON_NODE=6;CPUS_PER_TASK=1;STEP_TASKS_PER_NODE=1", Some(6)),
        ] {
            let variables = format!("SLURM_JOB_ID=7;SLURM_{}", variables.replace(';', ";SLURM_"));
            assert_eq!(given(&variables), (cpus, None), "{situation}");
        }
        let script = "SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=8;SLURM_CPUS_PER_TASK=4";
        assert_eq!(given(&format!("{script};OMPI_COMM_WORLD_LOCAL_SIZE=2")).0, Some(4));
        assert_eq!(given(&format!("{script};OMPI_COMM_WORLD_LOCAL_SIZE=1")).0, Some(8));
        assert_eq!(given(&format!("{script};OMPI_COMM_WORLD_LOCAL_SIZE=8")).0, Some(4));
    }

    #[test]
    fn only_this_hosts_slots_count() {
        for (variables, cpus) in [
            ("JOB_ID=7;SGE_ROOT=/sge;NSLOTS=4;NHOSTS=1", Some(4)),
            ("JOB_ID=7;SGE_ROOT=/sge;NSLOTS=14;NHOSTS=2;PE_HOSTFILE=/pe_hostfile", Some(6)),
            ("JOB_ID=7;SGE_ROOT=/sge;NSLOTS=14;NHOSTS=2", None),
            ("PBS_JOBID=7;NCPUS=6", Some(6)),
            ("PBS_JOBID=7;NCPUS=2;PBS_NODEFILE=/nodefile", Some(6)),
            ("PBS_JOBID=7;PBS_NUM_PPN=1;PBS_NODEFILE=/nodefile", Some(3)),
            ("PBS_JOBID=7;PBS_NUM_PPN=5", Some(5)),
            ("LSB_JOBID=7;LSB_MCPU_HOSTS=NODE1 2 node10 7 node1.ib 3 ", Some(5)),
            ("_CONDOR_MACHINE_AD=/.machine.ad", Some(4)),
            ("FLUX_JOB_ID=f2;SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=1", None),
            ("JOB_ID=7;NSLOTS=2;NCPUS=2;LSB_MCPU_HOSTS=node1 2", None),
        ] {
            assert_eq!(given(variables), (cpus, None), "{variables}");
        }
    }

    #[test]
    fn slots_that_prove_no_grant_bind_nothing() {
        for variables in [
            "PBS_JOBID=7;NCPUS=1;PBS_NODEFILE=/nodefile",
            "PBS_JOBID=7;PBS_NUM_PPN=1",
            "LSB_JOBID=7;LSB_MCPU_HOSTS=node1 1;LSB_EXCLUSIVE=Y",
            "LSB_JOBID=7;LSB_MCPU_HOSTS=node1 1;LSB_BIND_CPU_LIST=0,1,2,3;LSB_EFFECTIVE_RSRCREQ=affinity[core(4)*1]",
            "JOB_ID=7;SGE_ROOT=/sge;NSLOTS=1;SGE_HGR_exclusive=true",
        ] {
            assert_eq!(given(variables), (None, None), "{variables}");
        }
    }

    #[test]
    fn nonsense_binds_nothing_and_is_named() {
        for (variables, fault) in [
            ("PBS_JOBID=7;NCPUS=0", "NCPUS makes no sense"),
            ("SLURM_JOB_ID=7;SLURM_CPUS_ON_NODE=-3", "SLURM_CPUS_ON_NODE makes no sense"),
            ("LSB_JOBID=7;LSB_MCPU_HOSTS=node1 2 node2", "LSB_MCPU_HOSTS makes no sense"),
            ("LSB_JOBID=7;LSB_MCPU_HOSTS=node2 2", "LSB_MCPU_HOSTS makes no sense"),
            ("JOB_ID=7;SGE_ROOT=/sge;NHOSTS=2;PE_HOSTFILE=/gone", "/gone could not be read (ENOENT)"),
        ] {
            assert_eq!(given(variables), (None, Some(fault.into())), "{variables}");
        }
    }

    #[test]
    fn a_jobs_memory_is_this_hosts() {
        let tree = Tree::layout("schedulers");
        for (variables, mebibytes) in [
            ("SLURM_JOB_ID=7;SLURM_MEM_PER_NODE=512", Some(512)),
            ("SLURM_JOB_ID=7;SLURM_MEM_PER_CPU=100;SLURM_CPUS_ON_NODE=8", Some(800)),
            ("SLURM_JOB_ID=7;SLURM_MEM_PER_NODE=0", None),
            ("_CONDOR_MACHINE_AD=/.machine.ad", Some(2048)),
        ] {
            assert_eq!(
                launch(variables, &tree).job.unwrap().allocation.memory(&tree).map(|bytes| bytes >> 20),
                mebibytes
            );
        }
    }
}
