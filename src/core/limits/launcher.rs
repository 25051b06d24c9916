//! What MPI launchers, Slurm and torchrun tell a process through its environment.

use crate::text::{commas, number, split_once};

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// How many ranks run on this host.
    LocalRanks,
    /// Which of those this one is.
    LocalRank,
    /// Present in a process that may use MPI.
    Mpi,
    SlurmCpusPerTask,
    SlurmNode,
}

const VARIABLES: [(&str, Meaning); 17] = [
    ("OMPI_COMM_WORLD_LOCAL_SIZE", Meaning::LocalRanks),
    ("OMPI_COMM_WORLD_LOCAL_RANK", Meaning::LocalRank),
    ("OMPI_COMM_WORLD_SIZE", Meaning::Mpi),
    ("OMPI_COMM_WORLD_RANK", Meaning::Mpi),
    ("MPI_LOCALNRANKS", Meaning::LocalRanks), // MPICH's Hydra, and so Intel MPI
    ("MPI_LOCALRANKID", Meaning::LocalRank),
    ("MV2_COMM_WORLD_LOCAL_SIZE", Meaning::LocalRanks),
    ("MV2_COMM_WORLD_LOCAL_RANK", Meaning::LocalRank),
    ("PALS_LOCAL_SIZE", Meaning::LocalRanks),
    ("PALS_LOCAL_RANKID", Meaning::LocalRank),
    ("PMI_RANK", Meaning::Mpi),
    ("PMIX_RANK", Meaning::Mpi),
    ("LOCAL_WORLD_SIZE", Meaning::LocalRanks), // torchrun
    ("LOCAL_RANK", Meaning::LocalRank),
    ("SLURM_LOCALID", Meaning::LocalRank),
    ("SLURM_CPUS_PER_TASK", Meaning::SlurmCpusPerTask),
    ("SLURM_NODEID", Meaning::SlurmNode),
];

/// Unlike `SLURM_TASKS_PER_NODE`, this is not set for the batch script, which runs alone.
const SLURM_TASKS: &[u8] = b"SLURM_STEP_TASKS_PER_NODE";

#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    /// Of nested launchers, the largest count.
    pub local_ranks: Option<u32>,
    pub local_rank: u32,
    pub is_mpi_rank: bool,
    pub slurm_cpus_per_task: Option<u32>,
    slurm_node: Option<u32>,
}

/// Calls its argument with each `NAME=VALUE`.
pub type Environment<'a> = &'a dyn Fn(&mut dyn FnMut(&[u8]));

impl Launch {
    pub const NONE: Self =
        Self { local_ranks: None, local_rank: 0, is_mpi_rank: false, slurm_cpus_per_task: None, slurm_node: None };

    /// Whether a variable that starts with these two bytes may matter. Every process runs this on every variable.
    pub fn may_read(start: [u8; 2]) -> bool {
        matches!(&start, b"OM" | b"MP" | b"MV" | b"PA" | b"PM" | b"LO" | b"SL")
    }

    pub fn read(environment: Environment) -> Self {
        let mut launch = Self::NONE;
        environment(&mut |entry| {
            launch.take(entry);
        });
        if let Some(node) = launch.slurm_node {
            environment(&mut |entry| {
                if let Some((SLURM_TASKS, list)) = split_once(entry, b'=') {
                    launch.local_ranks = launch.local_ranks.max(slurm_tasks(list, node));
                }
            });
        }
        launch
    }

    fn take(&mut self, entry: &[u8]) -> Option<()> {
        let (name, value) = split_once(entry, b'=')?;
        if name == SLURM_TASKS {
            self.slurm_node.get_or_insert(0);
        }
        let &(_, meaning) = VARIABLES.iter().find(|(known, _)| known.as_bytes() == name)?;
        let value: u32 = number(value)?;
        let count = Some(value).filter(|&count| count > 0);
        match meaning {
            Meaning::LocalRanks => self.local_ranks = self.local_ranks.max(count),
            Meaning::LocalRank => self.local_rank = self.local_rank.max(value),
            Meaning::Mpi => self.is_mpi_rank = true,
            Meaning::SlurmCpusPerTask => self.slurm_cpus_per_task = count,
            Meaning::SlurmNode => self.slurm_node = Some(value),
        }
        Some(())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launchers_local_rank_count_is_read() {
        for (variables, ranks) in [
            ("OMPI_COMM_WORLD_LOCAL_SIZE=26", Some(26)),
            ("MPI_LOCALNRANKS=4", Some(4)),
            ("LOCAL_WORLD_SIZE=8 SLURM_STEP_TASKS_PER_NODE=1(x2) SLURM_NODEID=1", Some(8)),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3),5 SLURM_NODEID=2", Some(16)),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3),5 SLURM_NODEID=3", Some(5)),
            ("SLURM_STEP_TASKS_PER_NODE=12", Some(12)),
            ("SLURM_STEP_TASKS_PER_NODE=16(x3 SLURM_NODEID=0", None),
            ("SLURM_TASKS_PER_NODE=16 SLURM_NODEID=0", None),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=0 MPI_LOCALNRANKS=many", None),
        ] {
            let launch = Launch::read(&|visit| variables.split(' ').for_each(|entry| visit(entry.as_bytes())));
            assert_eq!(launch.local_ranks, ranks, "{variables}");
        }
    }

    #[test]
    fn the_quick_filter_passes_every_variable_in_the_table() {
        for name in VARIABLES.iter().map(|(name, _)| name.as_bytes()).chain([SLURM_TASKS]) {
            assert!(Launch::may_read([name[0], name[1]]));
        }
    }
}
