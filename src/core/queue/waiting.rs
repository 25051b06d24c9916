//! When a refused creation is tried again, who goes first, and when to give up.
//!
//! Nothing here is held: a waiter may vanish at any moment (a fork, a `longjmp` out of a signal handler), and the queue
//! heals by itself. The kernel alone decides who gets a task, so every access can be relaxed.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use core::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);
const PAUSE_WHEN_DUE: Duration = Duration::from_millis(1);
/// Those behind the front only need to notice that their turn has come.
const PAUSE_BEHIND: Duration = Duration::from_millis(8);
/// A refused `fork` of a large process takes milliseconds, so pauses grow with the cost of a try, up to this.
const PAUSE_AFTER_COSTLY_TRY: Duration = Duration::from_millis(100);
/// How long the front may be overdue before its place is forfeit.
const GRACE: Duration = Duration::from_millis(50);
const WINDOW: Duration = Duration::from_secs(60);

#[derive(bytemuck::Zeroable)]
pub struct Queue {
    /// The oldest waiter's ticket (high half), and the millisecond until which its claim holds; 0 for nobody.
    front: AtomicU64,
    tickets: AtomicU32,
    /// In microseconds, as are the next three.
    last_served: AtomicU64,
    last_long_wait: AtomicU64,
    closed_until: AtomicU64,
    stopped_at: AtomicU64,
    /// Creations that have passed the reserve, and that `pids.current` may not show yet.
    pub(super) under_way: AtomicU32,
    /// Waits that have been logged as long, and have not ended.
    pub(super) long_waits: AtomicU32,
    pub(super) recent_cause: AtomicU64,
}

pub struct Waiter<'a> {
    queue: &'a Queue,
    ticket: u32,
    began: Duration,
    pause: Duration,
    cheapest_try: Option<Duration>,
    is_front: bool,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.front.load(Relaxed) == 0
    }

    /// For a forked child: it has none of its parent's waiters, and an allowance of its own.
    pub fn after_fork(&self) {
        self.under_way.store(0, Relaxed);
        self.long_waits.store(0, Relaxed);
        self.front.store(0, Relaxed);
        self.closed_until.store(0, Relaxed);
    }

    /// Ends every wait that has begun. `now` is from a monotonic clock, here and below.
    pub fn stop(&self, now: Duration) {
        self.stopped_at.store(now.as_micros() as u64, Relaxed);
    }

    pub fn join(&self, now: Duration) -> Waiter<'_> {
        let ticket = self.tickets.fetch_add(2, Relaxed) | 1;
        Waiter { queue: self, ticket, began: now, pause: Duration::ZERO, cheapest_try: None, is_front: true }
    }
}

impl Waiter<'_> {
    pub fn waited(&self, now: Duration) -> Duration {
        now.saturating_sub(self.began)
    }

    /// Takes the front from anyone younger or overdue, and says whether this waiter has it. Only the front tries, so
    /// the oldest waiter gets the next free task, and none starves.
    pub fn claim_turn(&mut self, now: Duration) -> bool {
        let claim = u64::from(self.ticket) << 32 | u64::from((now + self.pause + GRACE).as_millis() as u32);
        let is_after = |a: u32, b: u32| (a.wrapping_sub(b) as i32) >= 0;
        let take = |front: u64| {
            let yields = is_after((front >> 32) as u32, self.ticket) || is_after(now.as_millis() as u32, front as u32);
            (front == 0 || yields).then_some(claim)
        };
        self.is_front = self.queue.front.fetch_update(Relaxed, Relaxed, take).is_ok();
        self.is_front
    }

    pub fn note_try(&mut self, cost: Duration) {
        self.cheapest_try = Some(self.cheapest_try.map_or(cost, |old| old.min(cost)));
    }

    /// How long to sleep, or `None` to give up.
    ///
    /// A wait counts as fruitless from the last time that anyone in the queue was served. One that lasts `allowance`
    /// has used up the minute's, and closes the queue for the rest of that minute.
    pub fn next_pause(&mut self, now: Duration, allowance: Duration) -> Option<Duration> {
        let since = self.began.max(Duration::from_micros(self.queue.last_served.load(Relaxed)));
        let left = allowance.saturating_sub(now.saturating_sub(since));
        let [closed_until, stopped_at] =
            [&self.queue.closed_until, &self.queue.stopped_at].map(|time| Duration::from_micros(time.load(Relaxed)));
        if now < closed_until || self.began < stopped_at {
            return None;
        }
        if left.is_zero() {
            self.queue.closed_until.store((since + WINDOW).as_micros() as u64, Relaxed);
            return None;
        }
        let for_cost = self.cheapest_try.unwrap_or_default().saturating_mul(10).min(PAUSE_AFTER_COSTLY_TRY);
        let longest = for_cost.max(if self.is_front { self.longest_pause_in_front(now) } else { PAUSE_BEHIND });
        self.pause = self.pause.saturating_mul(4).max(FIRST_PAUSE).min(longest);
        Some(self.pause.min(left))
    }

    /// A pool's tasks tend to be alike, so tries are sparse until the last long wait would have ended, and close then.
    fn longest_pause_in_front(&self, now: Duration) -> Duration {
        let due = Duration::from_micros(self.queue.last_long_wait.load(Relaxed));
        match due.checked_sub(self.waited(now)) {
            Some(left) => (left - left / 4).min(due / 3).clamp(PAUSE_WHEN_DUE, GRACE / 2),
            None => (self.waited(now).saturating_sub(due) / 2).clamp(PAUSE_WHEN_DUE, LONGEST_PAUSE),
        }
    }

    /// Leaves the queue, with the time at which the task was made if it was.
    pub fn leave(&self, served: Option<Duration>) {
        if let Some(now) = served {
            self.queue.last_served.store(now.as_micros() as u64, Relaxed);
            if self.waited(now) > LONGEST_PAUSE {
                self.queue.last_long_wait.store(self.waited(now).as_micros() as u64, Relaxed);
            }
        }
        let _ = self
            .queue
            .front
            .fetch_update(Relaxed, Relaxed, |front| (front >> 32 == u64::from(self.ticket)).then_some(0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// How long a wait that nothing ends lasts.
    fn fruitless(queue: &Queue, from: Duration, allowance: Duration) -> Duration {
        let (mut waiter, mut now) = (queue.join(from), from);
        while let Some(pause) = waiter.next_pause(now, allowance) {
            now += pause;
        }
        now - from
    }

    #[test]
    fn fruitless_waiting_is_capped_for_a_minute() {
        let queue = bytemuck::zeroed::<Queue>();
        let waits = [1000, 4000, 60_999, 61_000].map(|from| fruitless(&queue, ms(from), ms(2000)));
        assert_eq!(waits, [ms(2000), ms(0), ms(0), ms(2000)]);
    }

    #[test]
    fn a_stop_ends_only_the_waits_that_have_begun() {
        let queue = bytemuck::zeroed::<Queue>();
        let mut early = queue.join(ms(0));
        queue.stop(ms(5));
        assert!(early.next_pause(ms(6), ms(2000)).is_none());
        assert!(queue.join(ms(6)).next_pause(ms(6), ms(2000)).is_some());
    }

    #[test]
    fn a_line_that_moves_times_nobody_out() {
        let queue = bytemuck::zeroed::<Queue>();
        let mut waiter = queue.join(ms(0));
        queue.join(ms(0)).leave(Some(ms(1900)));
        assert!(waiter.next_pause(ms(3800), ms(2000)).is_some());
        assert!(waiter.next_pause(ms(3900), ms(2000)).is_none());
    }

    #[test]
    fn tries_come_closer_when_the_last_long_wait_ended() {
        let queue = bytemuck::zeroed::<Queue>();
        queue.join(ms(0)).leave(Some(ms(50)));
        let mut waiter = queue.join(ms(100));
        let pauses = [110, 110, 110, 110, 110, 110, 146, 150].map(|now| waiter.next_pause(ms(now), ms(2000)).unwrap());
        assert_eq!(pauses[5..8], [ms(50) / 3, ms(3), PAUSE_WHEN_DUE]);
    }

    #[test]
    fn the_oldest_waiter_keeps_the_front_until_it_leaves() {
        let queue = bytemuck::zeroed::<Queue>();
        let (mut old, mut young) = (queue.join(ms(0)), queue.join(ms(0)));
        assert!(young.claim_turn(ms(1)) && old.claim_turn(ms(2)) && !young.claim_turn(ms(3)));
        young.leave(None);
        assert!(!queue.is_empty());
        old.leave(Some(ms(4)));
        assert!(queue.is_empty());
    }

    #[test]
    fn a_vanished_waiter_forfeits_the_front() {
        let queue = bytemuck::zeroed::<Queue>();
        assert!(queue.join(ms(0)).claim_turn(ms(0)));
        let mut next = queue.join(ms(1));
        assert!(!next.claim_turn(ms(10)) && next.claim_turn(ms(60)));
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_wait_lasts_its_allowance_exactly(from in 0..1u64 << 40, allowance in 0..3000u64) {
            prop_assert_eq!(fruitless(&bytemuck::zeroed::<Queue>(), ms(from), ms(allowance)), ms(allowance));
        }
    }
}
