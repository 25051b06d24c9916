//! Sets the masks of threads that come and go meanwhile.

use crate::cgroups::Cgroup;
use crate::tasks::{self, Mask, Task};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};
use tamer_core::cpus::{Cpus, List};
use tamer_core::errno::Errno;
use tamer_sys::sched;

/// A new thread copies its parent's mask some time before `/proc` lists it, and a throttled parent may be stopped in
/// between for a whole period of 100 ms.
const QUIET: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(10);

/// How many threads of a process went from one mask to another, or kept theirs.
pub type Tally = BTreeMap<(Task, Mask, Mask), u64>;

/// Gives each thread the mask that `target` has for its process, id and present mask. A thread inherits its creator's
/// mask, so this goes round until no new thread has needed a change for a while.
pub fn sweep(processes: impl Fn() -> Vec<Task>, mut target: impl FnMut(Task, u32, &Mask) -> Mask) -> Result<Tally> {
    let (mut tally, mut seen, began) = (Tally::new(), HashSet::new(), Instant::now());
    let mut last_change = began;
    loop {
        let (is_first, pass_began, mut is_restless) = (seen.is_empty(), Instant::now(), false);
        for process in processes().into_iter().filter(|process| process.is_alive()) {
            for thread in process.thread_ids().into_iter().filter(|&thread| seen.insert(thread)) {
                let Some(from) = tasks::mask_of(thread) else {
                    is_restless = true;
                    continue;
                };
                let to = target(process, thread, &from);
                if to != from {
                    set(process, thread, &from, &to)?;
                    (last_change, is_restless) = (Instant::now(), true);
                }
                if is_first || to != from {
                    *tally.entry((process, from, to)).or_default() += 1;
                }
            }
        }
        if pass_began.saturating_duration_since(last_change) >= QUIET {
            return Ok(tally);
        }
        ensure!(last_change - began < PATIENCE, "it keeps starting threads that set their own masks");
        if !is_restless {
            thread::sleep(PAUSE);
        }
    }
}

fn set(process: Task, thread: u32, from: &Mask, to: &Mask) -> Result<()> {
    // Since Linux 6.2 a mask that was asked for outlasts a change of cpuset. One that had it all must go on following.
    let everything = (to.count() > from.count() && is_whole_cpuset(process, to)).then(|| vec![u8::MAX; to.len()]);
    match sched::set_affinity(thread, everything.as_ref().unwrap_or(to)) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(error) => {
            let why = match error {
                Errno::EPERM => "it is another user's, or has capabilities that this one lacks",
                Errno::EINVAL => "it is the kernel's, or its cpuset has changed",
                Errno::EBUSY => "it runs under SCHED_DEADLINE",
                _ => "the kernel refuses",
            };
            bail!("cannot set the mask of thread {thread} of process {process}: {why} ({error})")
        }
    }
}

fn is_whole_cpuset(process: Task, mask: &Mask) -> bool {
    let cgroups = Cgroup::all_of(&process.process(), "cpuset");
    let cpuset = cgroups.iter().find_map(|it| it.text(&["cpuset.cpus.effective", "cpuset.effective_cpus"]));
    cpuset == Some(List(mask.cpus()).to_string())
}
