//! Sets the masks of threads that come and go meanwhile.

use crate::cgroups::Cgroup;
use crate::tasks::{self, Mask, Task};
use anyhow::{Result, bail, ensure};
use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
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
pub fn sweep(processes: impl Fn() -> Vec<Task>, target: impl FnMut(Task, u32, &Mask) -> Mask) -> Result<Tally> {
    let (mut sweep, began) =
        (Sweep { target, tally: Tally::new(), seen: HashSet::new(), is_first: true }, Instant::now());
    let mut last_change = began;
    loop {
        let pass_began = Instant::now();
        for process in processes().into_iter().filter(|process| process.is_alive()) {
            let cpuset = LazyCell::new(|| cpuset(process));
            // Threads that each start the next are outrun only if nothing slow comes between two looks.
            while sweep.look(process, &cpuset)? {
                last_change = Instant::now();
                ensure!(last_change - began < PATIENCE, "it keeps starting threads that set their own masks");
            }
        }
        if pass_began.saturating_duration_since(last_change) >= QUIET {
            return Ok(sweep.tally);
        }
        sweep.is_first = false;
        thread::sleep(PAUSE);
    }
}

struct Sweep<F> {
    target: F,
    tally: Tally,
    seen: HashSet<u32>,
    is_first: bool,
}

impl<F: FnMut(Task, u32, &Mask) -> Mask> Sweep<F> {
    /// Sets the threads not seen before, and says whether any needed it. The newest go first: they may be about to start more.
    fn look(&mut self, process: Task, cpuset: &impl Deref<Target = Option<String>>) -> Result<bool> {
        let mut has_changed = false;
        for thread in process.thread_ids().into_iter().rev().filter(|&thread| self.seen.insert(thread)) {
            let Some(from) = tasks::mask_of(thread) else { continue };
            let to = (self.target)(process, thread, &from);
            if to != from {
                let is_whole = to.count() > from.count() && **cpuset == Some(List(to.cpus()).to_string());
                set(process, thread, &to, is_whole)?;
                has_changed = true;
            }
            if self.is_first || to != from {
                *self.tally.entry((process, from, to)).or_default() += 1;
            }
        }
        Ok(has_changed)
    }
}

fn set(process: Task, thread: u32, to: &Mask, is_whole_cpuset: bool) -> Result<()> {
    // Since Linux 6.2 a mask that was asked for outlasts a change of cpuset. One that had it all must go on following.
    let everything = is_whole_cpuset.then(|| vec![u8::MAX; to.len()]);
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

fn cpuset(process: Task) -> Option<String> {
    let cgroups = Cgroup::all_of(&tasks::process(process.id), "cpuset");
    cgroups.iter().find_map(|it| it.text(&["cpuset.cpus.effective", "cpuset.effective_cpus"]))
}
