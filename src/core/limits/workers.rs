//! The other processes that run this one's program on the same CPUs, and which of them are busy.

use super::lines::Lines;
use super::{Files, Process};
use crate::text::{Text, hash, mix, number, words};
use core::ffi::CStr;
use core::fmt::Write;

/// Copies that start within this many hundredths of a second were launched together.
const SAME_LAUNCH: u64 = 500;
/// Reading a file of `/proc` takes about as long as this many `stat` calls.
const READ_COST: u32 = 5;

/// What shows that a copy in the same cgroup draws on the same CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Nothing more: the limit is the cgroup's.
    Cgroup,
    Mask,
    /// The kernel does not know of the limit, and the host may run other jobs of the same user.
    Session,
}

/// A peer is a sibling, or was launched with this process and is neither its ancestor nor its descendant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Workers {
    pub busy_peers: usize,
    /// The busy copies that are no peers, and how many threads they are running.
    pub busy_others: usize,
    pub threads_of_others: usize,
    /// The parent is a copy too, and it is running or has an idle child: more workers may be about to get work.
    pub may_be_starting: bool,
    /// The parent is a copy too, and this is the least CPU time that a busy sibling has used, in hundredths of a second.
    pub least_work: Option<u64>,
    pub own_work: u64,
    /// What the count took, in `stat` calls.
    pub cost: u32,
}

/// From `/proc/PID/stat`: `PID (NAME) STATE PARENT GROUP SESSION ...`. Fields 14 and 15 are the CPU time, 20
/// counts the threads, and 22 is the start.
#[derive(Clone, Copy)]
struct Task {
    pid: u32,
    /// Or it waits for a page of a file, as a worker often does at its first task.
    is_running: bool,
    parent: u32,
    session: u32,
    work: u64,
    threads: u32,
    started: u64,
}

impl Task {
    #[inline(never)]
    fn read(files: &impl Files, path: &CStr) -> Option<Self> {
        let (mut file, mut buffer) = (files.open(path).ok()?, [0; 384]);
        let mut lines = Lines::new(&mut file, &mut buffer).ended_by(0);
        let record = lines.next_piece()?.bytes;
        let mut fields = words(record.rsplit(|&byte| byte == b')').next()?);
        Some(Self {
            pid: number(words(record).next()?)?,
            is_running: matches!(fields.next()?, b"R" | b"D"),
            parent: number(fields.next()?)?,
            session: number(fields.nth(1)?)?,
            work: number::<u64>(fields.nth(7)?)?.saturating_add(number(fields.next()?)?),
            threads: number(fields.nth(4)?)?,
            started: number(fields.nth(1)?)?,
        })
    }

    fn of(process: &Process<impl Files>) -> Option<Self> {
        Self::read(process.files, process.path("stat").as_c_str())
    }

    fn grandparent(&self, files: &impl Files) -> Option<u32> {
        Some(Self::of(&Process::with_pid(files, self.parent))?.parent)
    }

    /// Up to `enough`. A thread that the quota holds back counts as running.
    #[inline(never)]
    fn running_threads(&self, system: &impl Files, enough: usize, cost: &mut u32) -> usize {
        let mut running = usize::from(self.is_running);
        if running < enough && self.threads > 1 {
            system.for_each_thread(self.pid, &mut |thread| {
                let mut path = Text::<48>::new();
                if thread != self.pid && write!(path, "/proc/{}/task/{thread}/stat", self.pid).is_ok() {
                    running += usize::from(Self::read(system, path.as_c_str()).is_some_and(|it| it.is_running));
                    *cost = cost.saturating_add(READ_COST);
                }
                running < enough
            });
        }
        running
    }
}

#[inline(never)]
fn hash_of_cgroups(process: &Process<impl Files>) -> Option<u64> {
    let (mut file, mut buffer) = (process.files.open(process.path("cgroup").as_c_str()).ok()?, [0; 256]);
    let mut lines = Lines::new(&mut file, &mut buffer);
    Some(core::iter::from_fn(|| lines.next_piece().map(|piece| hash(piece.bytes))).fold(0, mix))
}

impl Workers {
    /// Where `/proc` can't be read, there are none.
    #[inline(never)]
    pub fn beside<S: Files>(process: &Process<S>, scope: Scope) -> Self {
        let (system, mut found) = (process.files, Self::default());
        let (Some(executable), Some(own)) = (process.executable(), Task::of(process)) else { return found };
        let place = |process: &Process<S>, task: &Task| {
            let within = match scope {
                Scope::Cgroup => None,
                Scope::Mask => process.mask().map(|(_, hash)| hash),
                Scope::Session => Some(task.session.into()),
            };
            (hash_of_cgroups(process), within)
        };
        let (mut own_place, mut has_pool_parent, mut may_get_work) = (None, false, false);
        let grandparent = own.grandparent(system);
        system.for_each_pid(&mut |pid| {
            let other = Process::with_pid(system, pid);
            found.cost = found.cost.saturating_add(1);
            if pid == own.pid || other.executable() != Some(executable) {
                return;
            }
            found.cost = found.cost.saturating_add(4 * READ_COST);
            let own_place = *own_place.get_or_insert_with(|| place(process, &own));
            let Some(task) = Task::of(&other).filter(|task| place(&other, task) == own_place) else { return };
            let is_in_line = || {
                [Some(own.parent), grandparent].contains(&Some(pid))
                    || task.parent == own.pid
                    || task.grandparent(system) == Some(own.pid)
            };
            let is_sibling = task.parent == own.parent;
            let is_peer = is_sibling || (task.started.abs_diff(own.started) <= SAME_LAUNCH && !is_in_line());
            let running = task.running_threads(system, if is_peer { 1 } else { usize::MAX }, &mut found.cost);
            if is_peer {
                found.busy_peers += running;
            } else {
                found.busy_others += running.min(1);
                found.threads_of_others += running;
            }
            if is_sibling && running > 0 {
                found.least_work = Some(task.work.min(found.least_work.unwrap_or(u64::MAX)));
            }
            has_pool_parent |= pid == own.parent;
            may_get_work |= if running == 0 { is_sibling } else { pid == own.parent };
        });
        let least_work = found.least_work.filter(|_| has_pool_parent);
        Self { may_be_starting: has_pool_parent && may_get_work, least_work, own_work: own.work, ..found }
    }
}
