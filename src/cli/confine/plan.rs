//! The mask that each thread is to get.

use crate::placement::Ranking;
use crate::tasks::{self, Mask};
use tamer_core::cpus::Cpus;

pub struct Plan {
    ranking: Ranking,
    chosen: Mask,
    count: usize,
}

impl Plan {
    pub fn new<'a>(ranking: Ranking, masks: impl Iterator<Item = &'a Mask>, count: usize) -> Self {
        let chosen = ranking.best(&tasks::union(masks.filter(|mask| mask.count() > count)), count);
        Self { ranking, chosen, count }
    }

    /// A thread never leaves its own pin: a small one is kept, and a large one is narrowed from within. `origin` is its
    /// mask before any earlier confinement, and one that was to as many CPUs stands.
    pub fn target(&self, origin: &Mask, mask: &Mask) -> Mask {
        let shared: Mask = origin.iter().zip(&self.chosen).map(|(own, chosen)| own & chosen).collect();
        match () {
            _ if mask.count() == self.count => mask.clone(),
            _ if origin.count() <= self.count => origin.clone(),
            _ if shared.count() > 0 => shared,
            _ => self.ranking.best(origin, self.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_stays_within_its_own_mask() {
        let plan = Plan::new(Ranking::default(), [vec![0xff], vec![0b1]].iter(), 2);
        for (what, origin, mask, target) in [
            ("unpinned", 0xff, 0xff, 0b0000_0011),
            ("a small pin", 0b0100_0000, 0b0100_0000, 0b0100_0000),
            ("a large pin that meets the chosen", 0b0001_1110, 0b0001_1110, 0b0000_0010),
            ("a large pin elsewhere", 0xf0, 0xf0, 0b0011_0000),
            ("confined to as many", 0xff, 0b1100_0000, 0b1100_0000),
            ("confined to fewer", 0xff, 0b1000_0000, 0b0000_0011),
        ] {
            assert_eq!(plan.target(&vec![origin], &vec![mask]), [target], "{what}");
        }
    }
}
