//! What launchers and schedulers tell a process through its environment. It is read once, as the process starts.

use super::Files;
use super::environment::Environment;
use super::openmp::users_size;
use super::schedulers::{BatchJob, SCHEDULERS};
use crate::text::is_among;

/// The variables for how many ranks run on this host, and for which of those this one is.
const LAUNCHERS: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MPI_LOCALNRANKS", "MPI_LOCALRANKID"), // MPICH's Hydra, and so Intel MPI
    ("MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PALS_LOCAL_SIZE", "PALS_LOCAL_RANKID"),
    ("LOCAL_WORLD_SIZE", "LOCAL_RANK"), // torchrun
];

/// One of these is present in a process that may use MPI.
const MPI_SIGNS: &str = "OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK";

/// The programs of MPI that start a host's ranks, and the command that starts those unbound. The first match counts.
pub const MPI_LAUNCHERS: [(&str, &str); 2] = [
    ("hydra_* mpiexec.hydra", "mpiexec -bind-to none"),
    ("mpirun* mpiexec* orterun orted prterun prted prte oshrun", "mpirun --bind-to none"),
];

pub const SHELLS: &str = "sh bash dash ash zsh ksh ksh93 mksh fish";
pub const NGINX: &str = "nginx nginx-debug openresty";

/// If it is one of [`MPI_LAUNCHERS`], that command.
pub fn mpi_command(program: &[u8]) -> Option<&'static str> {
    MPI_LAUNCHERS.iter().find(|(names, _)| is_among(names, program)).map(|&(_, command)| command)
}

pub fn starts_ranks(program: &[u8]) -> bool {
    mpi_command(program).is_some() || SCHEDULERS.iter().any(|scheduler| is_among(scheduler.programs, program))
}

starting_values! {
    #[derive(Clone, Debug)]
    #[repr(C)] // The job is large, and most processes have none.
    pub struct Launch from NONE {
        /// Of nested launchers, the largest count.
        pub local_ranks: Option<u32> = None,
        pub local_rank: u32 = 0,
        /// A rank's or a batch job's `OMP_NUM_THREADS`, or 0.
        pub threads: u32 = 0,
        /// Hydra has started it with no binding, so its mask is a wrapper's work.
        pub is_unbound: bool = false,
        pub is_mpi_rank: bool = false,
        pub in_kubernetes: bool = false,
        pub job: Option<BatchJob> = None,
    }
}

impl Launch {
    #[inline(never)]
    pub fn read(&mut self, environment: &dyn Environment, files: &impl Files) {
        for (ranks, rank) in LAUNCHERS {
            self.local_ranks = self.local_ranks.max(environment.number(ranks).filter(|&ranks| ranks > 0));
            self.local_rank = self.local_rank.max(environment.number(rank).unwrap_or(0));
        }
        self.is_mpi_rank = MPI_SIGNS.split_ascii_whitespace().any(|name| environment.number(name).is_some());
        self.in_kubernetes = environment.has("KUBERNETES_SERVICE_HOST");
        if let Some(job) = BatchJob::of(environment, files, self.local_ranks) {
            self.local_ranks = self.local_ranks.max(job.allocation.local_tasks);
            self.local_rank = self.local_rank.max(job.allocation.local_task);
            self.job = Some(job);
        }
        if self.is_launched() {
            let binds = environment.has_any("HYDRA_USER_PROVIDED_BINDING I_MPI_PIN_INFO");
            self.is_unbound = environment.has("MPI_LOCALNRANKS") && !binds;
            self.threads = users_size("OMP_NUM_THREADS", environment).unwrap_or(0) as u32;
        }
    }

    /// A scheduler's grant may be each task's own. This is what all the tasks on this host have.
    pub fn on_host(&self, granted: usize) -> usize {
        let is_per_task = self.job.as_ref().is_some_and(|job| job.allocation.is_per_task);
        granted.saturating_mul(self.local_ranks.filter(|_| is_per_task).unwrap_or(1) as usize)
    }

    /// By a launcher or a scheduler, either of which may have set its mask.
    pub fn is_launched(&self) -> bool {
        self.job.is_some() || self.is_mpi_rank || self.local_ranks.is_some()
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{Tree, launch};

    #[test]
    fn each_launchers_local_rank_count_is_read() {
        for (variables, ranks) in [
            ("OMPI_COMM_WORLD_LOCAL_SIZE=26", Some(26)),
            ("MPI_LOCALNRANKS=4", Some(4)),
            ("LOCAL_WORLD_SIZE=8;SLURM_STEP_TASKS_PER_NODE=1(x2);SLURM_NODEID=1", Some(8)),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3),5;SLURM_NODEID=2", Some(16)),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3),5;SLURM_NODEID=3", Some(5)),
            ("SLURM_STEP_TASKS_PER_NODE=12", Some(12)),
            ("SLURM_STEP_TASKS_PER_NODE=32;SLURM_PTY_PORT=4100;SLURM_LOCALID=0", None),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3;SLURM_NODEID=0", None),
            ("SLURM_JOB_ID=7;SLURM_TASKS_PER_NODE=16;SLURM_NODEID=0", None),
            ("FLUX_JOB_ID=f2;FLUX_JOB_SIZE=7;FLUX_JOB_NNODES=2", Some(4)),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=0;MPI_LOCALNRANKS=many", None),
        ] {
            assert_eq!(launch(variables, &Tree::default()).local_ranks, ranks, "{variables}");
        }
    }
}
