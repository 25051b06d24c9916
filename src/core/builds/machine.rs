//! The real machine, as `/proc` shows it to a build: its processes, and the memory and the tasks that it has left.

use super::System;
use super::key::HAS_LIMIT;
use super::known::DRIVERS;
use super::queue::{Lineage, Machine, Sight};
use super::table::Table;
use crate::call::Call;
use crate::kernel::Kernel;
use crate::proc::census::TaskLimit;
use crate::proc::cgroup::Group;
use crate::proc::memory::{Memory, SetBy};
use crate::proc::runners::runner_row;
use crate::proc::{Files, Life, Process, cgroup, host};
use crate::text::{is_among, number, words};
use arrayvec::ArrayVec;

pub struct Real<'a, K: System> {
    pub call: &'a Call<'a, K>,
    pub table: &'static Table,
}

impl<'a, K: System> Real<'a, K> {
    /// Joins the table of the tightest memory limit, or of the machine. `key` gives its key.
    #[inline(never)]
    pub fn join(call: &'a Call<'a, K>, key: impl FnOnce() -> u64) -> Option<Self> {
        let table = call.state.build_table.get_or_try_init(|| {
            let key = key();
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

/// So many shells and wrappers may lie between a runner and its job.
const MOST_BETWEEN: u32 = 3;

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

    fn own_cpu(&self) -> u64 {
        self.call.kernel.cpu_time(0).unwrap_or_default().as_millis() as u64
    }

    fn see(&self, pid: u32, born: Option<u64>, has_row: &dyn Fn(u32) -> bool) -> Option<Sight> {
        see(self.call.kernel, pid, born, has_row)
    }

    fn free(&self, held: u64) -> u64 {
        let of_cgroup = self.has_limit().then(|| Memory::of_cgroup(&self.call.process()).limit).flatten();
        of_cgroup.map_or(u64::MAX, |it| it.free >> 10).min(of_machine(self.call.kernel, held).unwrap_or(u64::MAX))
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

/// No build reaches a task limit with this much room. Most hosts have one.
const AMPLE_TASKS: u64 = 8192;

/// A cgroup's limit, unless the machine has less left. Then it is the machine's memory.
#[inline(never)]
pub fn binding_memory(process: &Process<impl Files>) -> Option<(u64, Option<Group>)> {
    let all = host::memory(process.files).map(|(all, _)| all);
    let is_tighter = |it: &Memory| of_machine(process.files, 0).is_none_or(|kib| it.free >> 10 <= kib);
    match Memory::of_cgroup(process).limit.filter(|it| all.is_none_or(|all| it.total < all) && is_tighter(it)) {
        Some(Memory { total, set_by: SetBy::Cgroup(group), .. }) => Some((total, Some(group))),
        _ => Some((all?, None)),
    }
}

/// The one with the least room.
#[inline(never)]
pub fn task_limit(process: &Process<impl Files>) -> Option<TaskLimit> {
    let of_cgroup = TaskLimit::of_cgroup(process).limit.filter(|limit| limit.room() < AMPLE_TASKS);
    let room = of_cgroup.as_ref().map_or(AMPLE_TASKS, TaskLimit::room);
    TaskLimit::of_user(process, |limit| limit.room() >= room).filter(|limit| limit.room() < room).or(of_cgroup)
}

/// In KiB, while the compilers have `held`. Other programs' memory can go to swap at little cost, but compilers that
/// swap crawl. ZFS gives its cache back as the page cache does, and `MemAvailable` leaves that out.
#[inline(never)]
pub fn of_machine(files: &impl Files, held: u64) -> Option<u64> {
    let [available, swap, anonymous] =
        files.figures::<1024, _>(c"/proc/meminfo", ["MemAvailable", "SwapFree", "AnonPages"]);
    let swappable = swap.unwrap_or(0).min(anonymous.unwrap_or(0).saturating_sub(held));
    Some(available?.saturating_add(swappable).saturating_add(zfs_cache(files) >> 10))
}

/// The bytes that it can give up. `arcstats` has lines of `NAME TYPE VALUE`, with `c_min` before `size`.
#[inline(never)]
fn zfs_cache(files: &impl Files) -> u64 {
    let (value, mut least) = (|line: &[u8], key: &[u8]| number::<u64>(words(line.strip_prefix(key)?).nth(1)?), 0);
    let size = files.find::<512, _>(c"/proc/spl/kstat/zfs/arcstats", |line| {
        least = value(line, b"c_min ").unwrap_or(least);
        value(line, b"size ")
    });
    size.unwrap_or(0).saturating_sub(least)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::{self, ALL, host};
    use crate::fixture::Tree;

    #[test]
    fn the_commands_that_a_script_has_reaped_are_its_work() {
        let stat = format!("7 (sh) S 1 0 1 {}30 12 0 0 1 0 55", "0 ".repeat(9));
        let process = fake::Process::start(host(2).with("/proc/7/stat", &stat), ALL, ALL, "");
        assert_eq!(see(&process.kernel, 7, Some(55), &|_| false).map(|sight| sight.cpu), Some(420));
    }

    #[test]
    fn swap_for_other_programs_and_the_cache_of_zfs_are_room() {
        let machine =
            |swap| format!("MemTotal: 9000 kB\nMemAvailable: 1000 kB\nSwapFree: {swap} kB\nAnonPages: 7000 kB");
        let room = |tree: Tree| of_machine(&tree, 3000);
        let tree = |swap| Tree::default().with("/proc/meminfo", &machine(swap));
        assert_eq!([0, 500, 8000].map(|swap| room(tree(swap))), [1000, 1500, 5000].map(Some));
        let arc = "name type data\nc 4 9\nc_min 4 102400\nc_max 4 9999999\nsize 4 2150400\ncompressed_size 4 1";
        assert_eq!(room(tree(0).with("/proc/spl/kstat/zfs/arcstats", arc)), Some(3000));
        assert_eq!(room(Tree::default().with("/proc/meminfo", "MemTotal: 9000 kB\nAnonPages: 7 kB")), None);
    }
}
