//! What a worker remembers of the others, and which of them have a claim to CPUs. All times are in microseconds.
//!
//! A worker between two tasks looks idle, and so does one whose first task is on its way. Both keep their claim for a
//! while, so that a balanced pool has one size throughout.

use super::Words;
use bytemuck::Zeroable;

pub const MILLISECOND: u64 = 1000;
/// How long one that has had work keeps its claim.
const REST: u64 = 2000 * MILLISECOND;
/// How long one that has had none keeps it, from this worker's first use of a library.
pub const GRACE: u64 = 100 * MILLISECOND;
/// An idle worker may still have a heartbeat. One at work uses this much CPU time at a twentieth of a CPU or more.
const STINT: u64 = 5 * MILLISECOND;

/// A process as one look finds it.
#[derive(Clone, Copy, Default, bytemuck::Pod, Zeroable)]
#[repr(C)]
pub struct Moment {
    pub now: u64,
    pub age: u64,
    pub cpu: u64,
}

/// Another worker.
pub struct Sight<'a> {
    /// It tells the process from any other, and is not 0.
    pub key: u64,
    pub moment: Moment,
    pub is_running: bool,
    /// Whether it has used a known library.
    pub has_begun: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, Default, bytemuck::Pod, Zeroable)]
#[repr(C)]
struct Seat {
    /// 0 for a free seat.
    key: u64,
    seen_at: u64,
    /// 0 for never.
    worked_at: u64,
    /// Its CPU time, and since when that has not grown by a stint.
    cpu: u64,
    since: u64,
}

/// The other workers. None counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// They are at work, or were lately.
    pub busy: usize,
    /// They are running, though perhaps only to start up.
    pub starting: usize,
    /// They are asleep, and may be about to get their first task.
    pub expected: usize,
    pub idle: usize,
}

#[derive(Zeroable)]
pub struct Seats {
    /// This process at its first use of a library.
    first: Words<Moment, 3>,
    seats: [Words<Seat, 5>; 512],
}

/// One look at all the others.
pub struct Look<'a> {
    seats: &'a Seats,
    own: Moment,
    /// A size will be given for long, so only what is seen counts. The others may be waiting for theirs too.
    is_waiting: bool,
    newcomers: usize,
    tally: Tally,
}

impl Seats {
    pub fn look(&self, own: Moment, is_waiting: bool) -> Look<'_> {
        if self.first.get().now == 0 {
            self.first.set(own);
        }
        Look { seats: self, own, is_waiting, newcomers: 0, tally: Tally::default() }
    }

    /// Nobody is expected any longer.
    pub fn end_grace(&self) {
        self.first.set(Moment { now: 1, ..self.first.get() });
    }

    pub fn has(&self, key: u64) -> bool {
        self.find(key).is_some()
    }

    pub fn clear(&self) {
        self.first.set(Moment::default());
        self.used().for_each(|seat| seat.set(Seat::default()));
    }

    /// Seats are taken from the front, and one that was freed keeps its `seen_at`.
    fn used(&self) -> impl Iterator<Item = &Words<Seat, 5>> {
        self.seats.iter().take_while(|seat| seat.get().seen_at != 0)
    }

    fn find(&self, key: u64) -> Option<&Words<Seat, 5>> {
        self.used().find(|seat| seat.get().key == key)
    }
}

impl Look<'_> {
    pub fn see(&mut self, other: &Sight) {
        let (Moment { now, age, cpu }, first) = (other.moment, self.seats.first.get());
        let known = self.seats.find(other.key);
        let mut seat =
            known.map_or(Seat { key: other.key, since: now.saturating_sub(age), ..Seat::default() }, Words::get);
        // Workers start up alike, so one that has used clearly more than this one had by its first use has had a task.
        let start_up = first.cpu + (first.cpu / 8).min(200 * MILLISECOND) + 30 * MILLISECOND;
        let has_had_work = seat.worked_at != 0 || cpu > start_up || (other.has_begun)();
        let (used, passed) = (cpu.saturating_sub(seat.cpu), now.saturating_sub(seat.since));
        let has_worked =
            if self.is_waiting { known.is_some() && used > 0 } else { used >= STINT && used * 20 >= passed };
        if has_had_work && has_worked {
            seat.worked_at = now;
        }
        if known.is_none() || has_worked || passed > STINT * 20 {
            (seat.cpu, seat.since) = (cpu, now);
        }
        // One that is much older, or far behind, would have had its task by now.
        let is_expected = now < first.now + GRACE && self.own.cpu < cpu + GRACE && age < 2 * self.own.age + GRACE / 2;
        *match other.is_running {
            _ if seat.has_worked_lately(now) => &mut self.tally.busy,
            true if has_had_work => &mut self.tally.busy,
            true => &mut self.tally.starting,
            // It sleeps now and then on its way to the library.
            false if self.is_waiting && has_worked => &mut self.tally.starting,
            false if is_expected => &mut self.tally.expected,
            false => &mut self.tally.idle,
        } += 1;
        self.newcomers += usize::from(known.is_none());
        let place = known.or_else(|| self.seats.seats.iter().find(|seat| seat.get().key == 0));
        place.inspect(|place| place.set(Seat { seen_at: self.own.now, ..seat }));
    }

    /// One that has ended rests like any other, unless a new worker has taken its place.
    pub fn end(mut self) -> Tally {
        for place in self.seats.used() {
            let seat = place.get();
            if seat.key == 0 || seat.seen_at == self.own.now {
                continue;
            } else if self.newcomers == 0 && seat.has_worked_lately(self.own.now) {
                self.tally.busy += 1;
            } else {
                self.newcomers = self.newcomers.saturating_sub(1);
                place.set(Seat { key: 0, ..seat });
            }
        }
        self.tally
    }
}

impl Seat {
    fn has_worked_lately(&self, now: u64) -> bool {
        self.worked_at != 0 && now < self.worked_at + REST
    }
}
