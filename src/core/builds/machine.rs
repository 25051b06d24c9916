//! The real machine, as `/proc` shows it to a build.

use super::known::DRIVERS;
use super::queue::{Lineage, Machine, Sight};
use super::table::{LAYOUT, Table};
use super::{System, room};
use crate::call::Call;
use crate::kernel::Kernel;
use crate::proc::runners::runner_row;
use crate::proc::{Files, Life, Process, cgroup};
use crate::text::{hash, is_among, mix};
use arrayvec::ArrayVec;

pub struct Real<'a, K: System> {
    pub call: &'a Call<'a, K>,
    pub table: &'static Table,
}

impl<'a, K: System> Real<'a, K> {
    /// Joins the table of the tightest memory limit, or of the machine.
    #[inline(never)]
    pub fn join(call: &'a Call<'a, K>) -> Option<Self> {
        let table = call.state.of_builds.table.get_or_try_init(|| {
            let key = key(&call.process());
            let is_ours = |table: &&Table| table.key.replace(0, key) || table.key.get() == key;
            call.kernel.shared_by_key(key >> 32).filter(is_ours).ok_or(())
        });
        Some(Self { call, table: table.ok()? })
    }

    /// Whether that is a cgroup's limit.
    pub fn has_limit(&self) -> bool {
        self.table.key.get() & HAS_LIMIT != 0
    }
}

const HAS_LIMIT: u64 = 2;
/// So many shells and wrappers may lie between a runner and its job.
const MOST_BETWEEN: u32 = 3;

/// Containers may share System V memory, and each call its own cgroup `/`. The pids and the clock must agree too.
#[inline(never)]
fn key(process: &Process<impl Files>) -> u64 {
    let group = room::memory_limit(process).map(|(_, group)| hash(&group.name));
    let namespace = |name| process.files.stat(process.path(name).as_c_str()).map(|it| it.id.1);
    let parts = ["ns/pid", "ns/cgroup", "ns/time"].map(namespace).into_iter().chain([group]);
    parts.fold(LAYOUT, |key, part| mix(key, part.unwrap_or(0))) & !3 | 1 | if group.is_some() { HAS_LIMIT } else { 0 }
}

/// Visits a process, and those below it that `is_wanted` picks, up to a few dozen. A zombie is visited too.
#[inline(never)]
pub fn walk<F: Files>(
    files: &F,
    root: Life,
    is_wanted: &dyn Fn(u32) -> bool,
    visit: &mut dyn FnMut(&Process<F>, &Life),
) {
    let (mut below, mut next, mut life) = (ArrayVec::<u32, 48>::new(), 0, Some(root));
    loop {
        if let Some(life) = &life {
            visit(&Process::with_pid(files, life.pid), life);
            life.for_each_child(files, &mut |child| _ = is_wanted(child).then(|| below.try_push(child)));
        }
        let Some(&pid) = below.get(next) else { return };
        (life, next) = (Process::with_pid(files, pid).life(), next + 1);
    }
}

/// The KiB that a process has of its own, now and at its peak, and those of its files and shared memory.
#[inline(never)]
pub fn size_of(process: &Process<impl Files>) -> [u64; 3] {
    let [peak, all, own, swapped] =
        process.files.figures::<768, _>(process.path("status").as_c_str(), ["VmHWM", "VmRSS", "RssAnon", "VmSwap"]);
    let own = own.or(all).unwrap_or(0);
    let code = all.unwrap_or(0).saturating_sub(own);
    [own, peak.unwrap_or(0).saturating_sub(code).max(own + swapped.unwrap_or(0)), code]
}

/// A child that was only forked shares its parent's pages, so the largest of those counts, not their sum.
#[inline(never)]
fn see(kernel: &impl Kernel, pid: u32, born: Option<u64>, has_row: &dyn Fn(u32) -> bool) -> Option<Sight> {
    let is_it = |life: &Life| !(life.is_zombie && life.threads <= 1) && born.is_none_or(|born| born == life.started);
    let (root, mut sight) = (Process::with_pid(kernel, pid).life().filter(is_it)?, Sight::default());
    walk(kernel, root, &|pid| !has_row(pid), &mut |process, life| {
        let [kib, peak, code] = size_of(process);
        sight.code = sight.code.max(code);
        let add = if life.is_only_forked { u64::max } else { u64::saturating_add };
        (sight.kib, sight.peak) = (add(sight.kib, kib), add(sight.peak, peak));
        // A script does its work in short commands, which no look sees.
        let of_reaped = process.cpu_of_reaped().unwrap_or(0);
        sight.cpu += kernel.cpu_time(life.pid).unwrap_or_default().as_millis() as u64 + of_reaped;
        sight.is_busy = sight.is_busy || life.is_busy(kernel);
    });
    Some(sight)
}

impl<K: System> Machine for Real<'_, K> {
    fn now(&self) -> u64 {
        self.call.kernel.milliseconds()
    }

    fn see(&self, pid: u32, born: Option<u64>, has_row: &dyn Fn(u32) -> bool) -> Option<Sight> {
        see(self.call.kernel, pid, born, has_row)
    }

    fn free(&self, held: u64) -> u64 {
        room::free_memory(&self.call.process(), self.has_limit(), held)
    }

    fn cpus(&self) -> u64 {
        cgroup::quota_cpus(&self.call.process()).min(self.call.state.mask_cpus).max(1) as u64
    }

    /// A build is the outermost of the job runners that run one another in this session, or else whoever starts the
    /// compiler's driver.
    #[inline(never)]
    fn lineage(&self) -> Lineage {
        let (process, mut lineage) = (self.call.process(), Lineage::default());
        let is_runner = self.call.state.names().iter().any(|name| runner_row(&process, name).is_some());
        let (mut build, mut between) = (is_runner.then(|| self.call.kernel.pid()), 0);
        let session = process.life().map(|life| life.session);
        for (ancestor, life) in process.ancestors().take(2 * lineage.ancestors.capacity()) {
            let _ = lineage.ancestors.try_push(life.pid);
            if between <= MOST_BETWEEN && Some(life.session) == session && runner_row(&ancestor, &life.name).is_some() {
                (build, between) = (Some(life.pid), 0);
            } else if !is_among(DRIVERS, &life.name) {
                (build, between) = (build.or(Some(life.pid)), between + 1);
            }
        }
        Lineage { build: build.unwrap_or(1), ..lineage }
    }
}

#[cfg(test)]
mod tests {
    use crate::builds::machine::see;
    use crate::fake::{self, ALL, host};

    #[test]
    fn the_commands_that_a_script_has_reaped_are_its_work() {
        let stat = format!("7 (sh) S 1 0 1 {}30 12 0 0 1 0 55", "0 ".repeat(9));
        let process = fake::Process::start(host(2).with("/proc/7/stat", &stat), ALL, ALL, "");
        assert_eq!(see(&process.kernel, 7, Some(55), &|_| false).map(|sight| sight.cpu), Some(420));
    }
}
