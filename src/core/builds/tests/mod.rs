//! The real queue and the real gate, on a simulated machine.

mod simulation;

use super::runner::{Decision, Jobs, decide};
use crate::proc::runners::RUNNERS;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use simulation::{Build, Job, MIB, Outcome, Scene, run};

struct Chance(TestRng);

impl Chance {
    fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat()))
    }

    fn within(&mut self, range: std::ops::Range<u64>) -> u64 {
        range.start + self.0.next_u64() % (range.end - range.start)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.within(0..items.len() as u64) as usize]
    }
}

fn compile(name: &'static str, mib: u64, cpu: u64) -> Job {
    Job { name, peak: mib * MIB, cpu, waits_for: None }
}

/// A larger compile takes longer. In a mixed build the sizes differ up to fivefold.
fn random_build(chance: &mut Chance, cpus: u64) -> Build {
    let (name, largest) = chance.pick(&[("cc1", 60), ("cc1", 200), ("cc1plus", 300), ("cc1plus", 900), ("rustc", 500)]);
    let least = chance.pick(&[20, 90]);
    let sizes: Vec<_> = (0..chance.within(12..32)).map(|_| largest * chance.within(least..101) / 100).collect();
    let mut jobs: Vec<_> = sizes.into_iter().map(|mib| compile(name, mib, 100 + mib * 600 / largest)).collect();
    jobs.push(compile("ld", largest * chance.within(10..101) / 100, 100));
    if chance.within(0..4) == 0 {
        // The server ends only once its client has.
        jobs.splice(2..2, [Job { waits_for: Some(3), ..compile("server", largest / 2, 20) }, compile("client", 5, 20)]);
    }
    Build { width: chance.pick(&[cpus.max(2), 2 * cpus, 1000]) as usize, begins: chance.within(0..500), jobs }
}

/// The largest job always fits beside the servers.
fn random_scene(seed: u64) -> Scene {
    let mut chance = Chance::new(seed);
    let cpus = chance.pick(&[1, 2, 4, 16, 64]);
    let builds: Vec<_> = (0..chance.pick(&[1, 1, 2, 3])).map(|_| random_build(&mut chance, cpus)).collect();
    let jobs = || builds.iter().flat_map(|build| &build.jobs);
    let servers: u64 = jobs().filter(|job| job.waits_for.is_some()).map(|job| job.peak).sum();
    let memory = jobs().map(|job| job.peak).max().unwrap() * chance.within(12..60) / 10 + servers + 100 * MIB;
    let faults =
        (0..chance.pick(&[0, 0, 8])).map(|_| (chance.within(0..5000), chance.within(0..99), chance.within(0..3000)));
    Scene { cpus, memory, faults: faults.collect(), builds, has_tamer: true }
}

/// The shortest time of a build that is not killed, with no help.
fn best_by_hand(scene: &Scene) -> u64 {
    let with_width = |width| {
        let builds = vec![Build { width, ..scene.builds[0].clone() }];
        Some(run(&Scene { builds, has_tamer: false, ..scene.clone() })).filter(|it| !it.was_killed).map(|it| it.time)
    };
    let least = 1 + usize::from(scene.builds[0].jobs.iter().any(|job| job.waits_for.is_some()));
    let widths = (least..=(scene.cpus as usize + least).min(33)).map_while(with_width);
    widths.min().unwrap_or(u64::MAX)
}

/// `run` itself checks that every job starts, that no unknown program waits, and that no row is left.
#[test]
fn thousands_of_builds_end_and_few_are_killed() {
    let measure = |seed| {
        let scene = random_scene(seed);
        let (ours, bare) = (run(&scene), run(&Scene { has_tamer: false, ..scene.clone() }));
        let is_timed = scene.builds.len() == 1 && scene.faults.is_empty() && !ours.was_killed;
        let best = is_timed.then(|| best_by_hand(&scene)).filter(|&time| time != u64::MAX);
        (scene.builds.len(), ours.was_killed, bare.was_killed, best.map(|best| ours.time as f64 / best as f64))
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let halves = [0..600, 600..1200].map(|seeds| scope.spawn(move || seeds.map(measure).collect::<Vec<_>>()));
        halves.into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    let percent = |count: usize| 100.0 * count as f64 / results.len() as f64;
    let (killed, killed_bare) =
        (percent(results.iter().filter(|it| it.1).count()), percent(results.iter().filter(|it| it.2).count()));
    let mut ratios: Vec<_> = results.iter().filter_map(|it| it.3).collect();
    ratios.sort_by(f64::total_cmp);
    let (median, high) = (ratios[ratios.len() / 2], ratios[ratios.len() * 9 / 10]);
    let builds: usize = results.iter().map(|it| it.0).sum();
    println!(
        "{builds} builds in {} runs: a job was killed in {killed:.1}%, and without tamer in {killed_bare:.1}%",
        results.len()
    );
    println!("time against the best -j, in {} runs: median {median:.2}, 90th percentile {high:.2}", ratios.len());
    assert!(builds >= 2000 && killed < killed_bare / 10.0 && median <= 1.25);
}

fn scene(memory: u64, builds: Vec<Build>) -> Scene {
    Scene { cpus: 4, memory: memory * MIB, builds, faults: Vec::new(), has_tamer: true }
}

#[test]
fn a_lone_compile_waits_for_one_of_hundreds() {
    // A shell loop starts them all at once.
    let many = Build { width: usize::MAX, begins: 0, jobs: vec![compile("cc1plus", 900, 300); 200] };
    let lone = Build { width: 1, begins: 5000, jobs: vec![compile("cc1plus", 900, 300)] };
    let Outcome { was_killed, longest_waits, .. } = run(&scene(2000, vec![many, lone]));
    assert!(!was_killed && longest_waits[0] > 50_000 && longest_waits[1] <= 2 * 330, "{longest_waits:?}");
}

#[test]
fn with_room_for_all_nothing_waits() {
    let build = Build { width: 8, begins: 0, jobs: vec![compile("cc1plus", 900, 300); 40] };
    assert_eq!(run(&scene(16_000, vec![build])).longest_waits, [0]);
}

#[test]
fn a_runner_waits_only_for_its_own_jobs_and_not_for_good() {
    let make = &RUNNERS[1];
    let (asleep, busy) =
        (Jobs { alive: 2, largest: 1, ..Jobs::default() }, Jobs { alive: 2, busy: 2, kept: 3, ..Jobs::default() });
    for (jobs, room, waiting, still, decision) in [
        (Jobs::default(), 0, 99, 0, Decision::Start),
        (busy, 7, 0, 0, Decision::Start),
        (busy, 6, 0, 59_000, Decision::ShortOfTasks),
        (Jobs { zombies: 1, ..busy }, 6, 0, 0, Decision::Start),
        (busy, 2, 0, 60_000, Decision::Start),
        (Jobs { largest: 135, ..asleep }, 4, 0, 0, Decision::Start),
        (Jobs { alive: 1, largest: 26, ..asleep }, 1, 0, 200, Decision::Start),
        (Jobs { largest: 13, width: 3, ..asleep }, 1, 0, 200, Decision::Start),
        (Jobs { largest: 13, width: 9, ..asleep }, 1, 0, 200, Decision::ShortOfTasks),
        (asleep, 2, 0, 0, Decision::Start),
        (asleep, 1, 0, 0, Decision::ShortOfTasks),
        (asleep, 1, 0, 10_000, Decision::Start),
        (Jobs { fresh: 99, ..busy }, 99, 0, 0, Decision::Start),
        (Jobs { fresh: 2, ..busy }, 99, 6, 0, Decision::ManyWaiting),
    ] {
        assert_eq!(decide(make, &jobs, room, waiting, still), decision, "{jobs:?} {room} {waiting} {still}");
    }
}
