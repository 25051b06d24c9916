//! A machine on which the busy processes share the CPUs equally, and each grows steadily as it computes.

use crate::builds::known::Family;
use crate::builds::queue::{Lineage, Machine, Sight, Step, Waiter, leave, look};
use crate::builds::runner::{Decision, Jobs, decide, waiting_of};
use crate::builds::table::{Stage, Table};
use crate::proc::runners::RUNNERS;
use bytemuck::Zeroable;

pub const MIB: u64 = 1 << 10;
/// In milliseconds, as are all times.
const TICK: u64 = 10;
/// What a process has before it begins its work.
const AT_START: u64 = 4 * MIB;
/// The CPU time that it has used by then, to load and to wait.
const CPU_BEFORE: u64 = 500;

#[derive(Clone, Copy)]
pub struct Job {
    pub name: &'static str,
    pub peak: u64,
    pub cpu: u64,
    /// After its work it sleeps until that job of its build has ended.
    pub waits_for: Option<usize>,
}

/// With the largest width it has no runner.
#[derive(Clone)]
pub struct Build {
    pub width: usize,
    pub begins: u64,
    pub jobs: Vec<Job>,
}

#[derive(Clone)]
pub struct Scene {
    pub cpus: u64,
    pub memory: u64,
    pub builds: Vec<Build>,
    /// When, which of the living processes, and for how long it is stopped. An odd one is killed instead.
    pub faults: Vec<(u64, u64, u64)>,
    pub has_tamer: bool,
}

pub struct Outcome {
    pub was_killed: bool,
    pub time: u64,
    /// For each build.
    pub longest_waits: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Process {
    pid: u32,
    build: usize,
    index: usize,
    job: Job,
    born: u64,
    has_started: bool,
    /// It naps, or is stopped.
    wakes: u64,
    /// In microseconds.
    cpu: u64,
}

impl Process {
    fn kib(&self) -> u64 {
        (self.job.peak * self.cpu / (self.job.cpu * 800)).clamp(AT_START, self.job.peak.max(AT_START))
    }

    fn is_busy(&self, now: u64) -> bool {
        self.has_started && now >= self.wakes && self.cpu < self.job.cpu * 1000
    }
}

struct World<'a> {
    scene: &'a Scene,
    now: u64,
    processes: Vec<Process>,
    /// That of the process which is deciding.
    build: usize,
}

impl World<'_> {
    fn used(&self) -> u64 {
        self.processes.iter().map(Process::kib).sum()
    }

    fn jobs_of(&self, build: usize) -> Jobs {
        let own = || self.processes.iter().filter(|it| it.build == build);
        let busy = || own().filter(|it| it.is_busy(self.now));
        let fresh = busy().filter(|it| self.now < it.born + 300).count() as u64;
        Jobs { alive: own().count() as u64, busy: busy().count() as u64, fresh, ..Jobs::default() }
    }
}

impl Machine for World<'_> {
    fn now(&self) -> u64 {
        self.now
    }

    fn own_cpu(&self) -> u64 {
        CPU_BEFORE
    }

    fn see(&self, pid: u32, _: Option<u64>, _: &dyn Fn(u32) -> bool) -> Option<Sight> {
        let it = self.processes.iter().find(|it| it.pid == pid)?;
        Some(Sight {
            kib: it.kib(),
            peak: it.kib(),
            code: 24 * MIB,
            cpu: CPU_BEFORE + it.cpu / 1000,
            is_busy: it.is_busy(self.now),
        })
    }

    fn free(&self, _: u64) -> u64 {
        self.scene.memory.saturating_sub(self.used())
    }

    fn cpus(&self) -> u64 {
        self.scene.cpus
    }

    fn lineage(&self) -> Lineage {
        Lineage { build: self.build as u32 + 1, ..Lineage::default() }
    }
}

pub fn run(scene: &Scene) -> Outcome {
    let (table, builds) = (scene.has_tamer.then(|| Box::new(Table::zeroed())), &scene.builds);
    let (table, first) = (table.as_deref(), 1_000_000);
    let mut world = World { scene, now: first, processes: Vec::new(), build: 0 };
    let mut outcome = Outcome { was_killed: false, time: 0, longest_waits: vec![0; builds.len()] };
    let (mut next, mut waiters, mut pids) = (vec![0; builds.len()], Vec::<(u32, Waiter)>::new(), 100..);
    while !world.processes.is_empty() || next.iter().zip(builds).any(|(&next, build)| next < build.jobs.len()) {
        let now = world.now;
        assert!(outcome.time < 600_000, "a job never started, or never ended");

        // A runner starts a few jobs in each tick, and a shell loop all.
        for (number, build) in builds.iter().enumerate().filter(|(_, build)| outcome.time >= build.begins) {
            let has_runner = build.width != usize::MAX;
            for &job in build.jobs[next[number]..].iter().take(if has_runner { 8 } else { usize::MAX }) {
                let jobs = world.jobs_of(number);
                let waiting = table.filter(|_| has_runner).map_or(0, |it| waiting_of(it, || number as u32 + 1, now));
                if jobs.alive >= build.width as u64
                    || decide(&RUNNERS[1], &jobs, u64::MAX, waiting, 0) != Decision::Start
                {
                    break;
                }
                let (pid, family) = (pids.next().unwrap(), Family::of_compiler(job.name.as_bytes()));
                let waiter =
                    table.zip(family).map(|(table, family)| Waiter::arrive(table, &world, (pid, now), family).unwrap());
                assert!(waiter.is_none() || !["server", "client"].contains(&job.name), "an unknown program waits");
                let (index, has_started) = (next[number], waiter.is_none());
                world.processes.push(Process {
                    pid,
                    build: number,
                    index,
                    job,
                    born: now,
                    has_started,
                    wakes: 0,
                    cpu: 0,
                });
                waiters.extend(waiter.map(|(_, waiter)| (pid, waiter)));
                next[number] += 1;
            }
        }

        for &(_, which, time) in scene.faults.iter().filter(|fault| fault.0 / TICK == outcome.time / TICK) {
            match which as usize % world.processes.len().max(1) {
                _ if world.processes.is_empty() => {}
                at if time % 2 == 1 => _ = world.processes.remove(at),
                at => world.processes[at].wakes = now + time,
            }
        }

        waiters.retain_mut(|(pid, waiter)| {
            let Some(at) = world.processes.iter().position(|it| it.pid == *pid) else { return false };
            let Process { build, born, wakes, .. } = world.processes[at];
            world.build = build;
            match (now >= wakes).then(|| waiter.step(&world)) {
                Some(Step::Start) => world.processes[at].has_started = true,
                Some(Step::Wait(time, _)) => world.processes[at].wakes = now + time,
                None => {}
            }
            outcome.longest_waits[build] = outcome.longest_waits[build].max(now - born);
            !world.processes[at].has_started
        });

        let busy = world.processes.iter().filter(|it| it.is_busy(now)).count() as u64;
        for process in world.processes.iter_mut().filter(|it| it.is_busy(now)) {
            process.cpu += TICK * 1000 * scene.cpus.min(busy) / busy;
        }
        (world.now, outcome.time) = (now + TICK, outcome.time + TICK);
        while world.used() > scene.memory {
            world.processes.remove((0..world.processes.len()).max_by_key(|&at| world.processes[at].kib()).unwrap());
            outcome.was_killed = true;
        }
        if outcome.was_killed && table.is_none() {
            return outcome;
        }
        while let Some(at) = world.processes.iter().position(|it| has_ended(it, &world.processes, next[it.build])) {
            let ended = world.processes.remove(at);
            // Every third ends without its destructor.
            if let Some((table, row)) = table
                .and_then(|it| Some((it, it.rows().find(|row| row.pid() == ended.pid)?)))
                .filter(|_| !ended.pid.is_multiple_of(3))
            {
                leave(table, row, ended.pid, ended.kib(), world.now);
            }
        }
    }
    if let Some(table) = table {
        world.now += 2000;
        look(table, &world);
        assert!(table.rows().all(|row| row.stage() == Stage::Free), "a row is left behind");
    }
    outcome
}

fn has_ended(process: &Process, all: &[Process], started: usize) -> bool {
    let is_over = |index| index < started && !all.iter().any(|it| (it.build, it.index) == (process.build, index));
    process.cpu >= process.job.cpu * 1000 && process.job.waits_for.is_none_or(is_over)
}
