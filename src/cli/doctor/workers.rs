//! Workers that each run a pool of threads that spin while they wait. With more such threads than CPUs, those that wait
//! use up the time of those that work, and a job takes many times as long.

use super::examination::Examination;
use super::maps::MappedFile;
use crate::style::{explain, plural};
use crate::tasks::{self, Task};
use std::collections::BTreeSet;
use tamer_core::budget::fit::{Bound, Budget};
use tamer_core::proc::cgroup;
use tamer_core::proc::cgroup::quota_cpus;
use tamer_core::text::is_among;
use tamer_core::workers::known::may_be_known;

/// Each pool, its files, and the variable that it reads before `OMP_NUM_THREADS`. Wheels rename their copies.
const POOLS: [(&str, &str, Option<&str>); 4] = [
    ("OpenBLAS", "libopenblas* libscipy_openblas*", Some("OPENBLAS_NUM_THREADS")),
    ("MKL", "libmkl_*_thread*", Some("MKL_NUM_THREADS")),
    ("BLIS", "libblis*", Some("BLIS_NUM_THREADS")),
    ("OpenMP", "libgomp* libomp.* libomp-* libiomp*", None),
];

struct Worker {
    process: Task,
    pools: Vec<&'static str>,
    /// It has a library that tamer divides.
    has_known_library: bool,
    busy_threads: usize,
}

impl Worker {
    /// `None` unless it has several threads, and a library with such a pool.
    fn of(process: Task) -> Option<Self> {
        let files = (process.thread_ids().len() > 1).then(|| MappedFile::all_of(&tasks::process(process.id)))??;
        let is_mapped = |names| files.iter().any(|file| is_among(names, file.name().as_bytes()));
        let pools: Vec<_> = POOLS.iter().filter(|(_, names, _)| is_mapped(names)).map(|&(pool, ..)| pool).collect();
        let has_known_library = files.iter().any(|file| may_be_known(file.name().as_bytes()));
        (!pools.is_empty()).then_some(Self { process, pools, has_known_library, busy_threads: 0 })
    }
}

/// Those that keep more than one thread busy.
fn busy(mut workers: Vec<Worker>) -> Vec<Worker> {
    let threads = tasks::busy_threads(&Vec::from_iter(workers.iter().map(|worker| worker.process)));
    for worker in &mut workers {
        worker.busy_threads = threads.iter().filter(|(process, _)| *process == worker.process).count();
    }
    workers.retain(|worker| worker.busy_threads > 1);
    workers
}

impl Examination<'_> {
    pub fn spinning_pools(&mut self) {
        let Some(process) = self.surroundings.pid.and_then(Task::with_id) else { return };
        if self.is_stuck() {
            return;
        }
        // A task limit takes no CPU away from threads that have started.
        let mut budget = Budget::UNBOUNDED;
        budget.fit_cpus(&self.subject.process, &self.subject.asker());
        let Some(workers) = Some(self.workers(process, &budget)).filter(|all| all.len() > 1).map(busy) else { return };
        let threads: usize = workers.iter().map(|worker| worker.busy_threads).sum();
        if workers.len() < 2 || threads <= budget.cpus {
            return;
        }
        let pools = Vec::from_iter(BTreeSet::from_iter(workers.iter().flat_map(|worker| worker.pools.iter().copied())));
        let variables = POOLS.iter().filter_map(|&(_, _, variable)| variable).chain(["OMP_NUM_THREADS"]);
        let set: Vec<_> = variables.filter(|name| self.subject.variable(name).is_some()).collect();
        let each = (budget.cpus / workers.len()).max(1);
        let cure = match self.subject.variable("TAMER_SHARE") {
            Some(share) if share != "auto" => self.surroundings.load(Some(("SHARE", "auto"))),
            _ => self.cure(),
        };
        let give_each = format!("Give each worker {}.", plural(each as u64, "thread"));
        let (remedy, with_tamer) = match set.first() {
            Some(name) => (format!("{name} is set, which tamer does not override: lower it."), Vec::new()),
            None if budget.is_whole_host() && quota_cpus(&self.subject.process) > budget.cpus => {
                (give_each, Vec::new())
            }
            None if cure.is_empty() || !workers.iter().all(|worker| worker.has_known_library) => (
                format!("tamer divides only the libraries that it knows, in one pool's workers. {give_each}"),
                Vec::new(),
            ),
            None => (
                "With TAMER_SHARE=auto, its default, tamer divides the CPUs for the libraries that it knows. Other \
                 OpenMP code needs OMP_NUM_THREADS."
                    .into(),
                cure,
            ),
        };
        let message = format!(
            "{} busy workers, such as {}, each run a pool of threads that spin while they wait ({}). That is {threads} \
             busy threads for {}, so they slow one another down: {}. {remedy}",
            workers.len(),
            workers[0].process,
            pools.join(", "),
            plural(budget.cpus as u64, "CPU"),
            explain(&budget.bound).why,
        );
        let by_hand = BTreeSet::from_iter(set.into_iter().chain(["OMP_NUM_THREADS"]));
        let by_hand: String = by_hand.into_iter().map(|name| format!("{name}={each} ")).collect();
        self.add("spinning_pools", true, message, with_tamer.into_iter().chain([format!("{by_hand}COMMAND")]));
    }

    /// Those in the process's tree; or if it is itself the only one there, those beside it on the same CPUs.
    fn workers(&self, process: Task, budget: &Budget) -> Vec<Worker> {
        let below: Vec<_> = process.with_descendants().into_iter().filter_map(Worker::of).collect();
        let is_a_worker = matches!(&below[..], [only] if only.process == process);
        let is_common = matches!(budget.bound, Bound::Host | Bound::Mask | Bound::Quota { .. });
        let Some(parent) = process.parent().filter(|_| is_a_worker && is_common) else { return below };
        let place = |task: Task| {
            (cgroup::with_group(&tasks::process(task.id), "cpu", <[u8]>::to_vec), tasks::mask_of(task.id), task.name())
        };
        let own = place(process);
        parent.with_descendants().into_iter().filter(|&task| place(task) == own).filter_map(Worker::of).collect()
    }
}
