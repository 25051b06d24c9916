//! What a process knows of its pools and of its share.
//!
//! Rows are added while the loader runs constructors, which it does one at a time, and before anything can call through
//! them. They are never taken back, and only a pool's own stubs lead to its library's memory, so `dlclose` is safe.
//! Each atomic stands alone and is relaxed.

use super::libraries::{Client, Family, Role};
use super::owner::Owner;
use crate::kernel::pools::STUBS;
use bytemuck::{Zeroable, cast};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

const STUBS_PER_POOL: usize = 32;
const FIXED: usize = 1 << 31;

#[derive(Zeroable)]
pub struct Table {
    pub last_count: LastCount,
    /// A bit for each pool whose size a script has read, and not set, since any pool was last used.
    pub just_read: AtomicU8,
    pool_count: AtomicUsize,
    client_count: AtomicUsize,
    clients: [(Span, AtomicU8); 32],
    pools: [Pool; STUBS / STUBS_PER_POOL],
}

/// What came of the last count of workers. A size of 0 stands for none yet.
#[derive(Zeroable)]
pub struct LastCount {
    /// In milliseconds.
    pub made_at: AtomicU64,
    pub good_until: AtomicU64,
    /// What that count gave, and what is in force, which waits for a second count before it rises.
    pub found: AtomicUsize,
    pub share: AtomicUsize,
    /// A count has found a busy peer, or the process is one of several ranks.
    pub has_had_peers: AtomicBool,
    /// The process has waited for its siblings to start up.
    pub has_settled: AtomicBool,
    /// The fields of a `Supply`.
    pub supply: [AtomicUsize; 3],
}

#[derive(Zeroable)]
pub struct Span([AtomicUsize; 2]);

/// One copy of OpenBLAS or of an OpenMP runtime.
#[derive(Zeroable)]
pub struct Pool {
    is_openmp: AtomicBool,
    /// Every function has been redirected, so no caller gets or sets the size unseen.
    pub is_ready: AtomicBool,
    owner: AtomicU64,
    controls: [AtomicUsize; 3],
    pub blas: BlasPool,
    pub openmp: OpenMpPool,
    /// The function that each stub stands for, and its role.
    stubs: [(AtomicUsize, AtomicU8); STUBS_PER_POOL],
}

#[derive(Zeroable)]
pub struct BlasPool {
    /// The size that tamer or the program last gave it, or 0.
    pub size: AtomicUsize,
    /// The code of each of `BLAS_LOCKERS`.
    pub lockers: [Span; 4],
    /// It may be about to make its threads.
    pub is_starting: AtomicBool,
    /// The process was seen to have several threads while the pool had none.
    pub has_company: AtomicBool,
}

#[derive(Zeroable)]
pub struct OpenMpPool {
    /// The size that it would have without sharing.
    pub full: AtomicUsize,
    /// A forked child's own budget may be lower.
    pub budget_at_load: AtomicUsize,
    /// See [`Client::SetsDefault`].
    pub has_default_been_set: AtomicBool,
    /// The size, or 0 for `full`, and [`FIXED`]. They change together, since two threads may decide at once.
    size: AtomicUsize,
    /// It stays fixed in forked children too.
    pub is_fixed_for_good: AtomicBool,
    /// What the parent had fixed, or 0. The size stays below that, since a job that the parent began may go on here.
    ceiling: AtomicUsize,
    /// The thread that last asked for a client with shared buffers.
    pub asker: AtomicU64,
}

/// A call that has come through a stub.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub table: &'a Table,
    pub pool: &'a Pool,
    /// The pool's bit in `just_read`.
    pub bit: u8,
    pub role: Role,
    pub real: usize,
}

impl Span {
    pub fn set(&self, range: Range<usize>) {
        self.0.iter().zip([range.start, range.end]).for_each(|(word, value)| word.store(value, Relaxed));
    }

    #[inline]
    pub fn get(&self) -> Range<usize> {
        let [start, end] = &self.0;
        start.load(Relaxed)..end.load(Relaxed)
    }
}

impl Table {
    /// Gives the number of its first stub too.
    pub fn add_pool(&self, family: Family, controls: [usize; 3]) -> Option<(&Pool, usize)> {
        let index = self.pool_count.fetch_add(1, Relaxed);
        let pool = self.pools.get(index)?;
        pool.is_openmp.store(family == Family::OpenMp, Relaxed);
        pool.controls.iter().zip(controls).for_each(|(word, value)| word.store(value, Relaxed));
        Some((pool, index * STUBS_PER_POOL))
    }

    #[inline]
    pub fn entry(&self, stub: usize) -> Option<Entry<'_>> {
        let pool = self.pools.get(stub / STUBS_PER_POOL)?;
        let (real, role) = pool.stubs.get(stub % STUBS_PER_POOL)?;
        let role = *Role::ALL.get(usize::from(role.load(Relaxed)))?;
        Some(Entry { table: self, pool, bit: 1 << (stub / STUBS_PER_POOL), role, real: real.load(Relaxed) })
    }

    /// Where there is no room, it counts as unknown.
    pub fn add_client(&self, client: Client, code: Range<usize>) {
        if let Some((span, kind)) = self.clients.get(self.client_count.fetch_add(1, Relaxed)) {
            kind.store(client as u8, Relaxed);
            span.set(code);
        }
    }

    /// A library has been loaded where another was.
    pub fn forget_clients_in(&self, code: &Range<usize>) {
        let overlaps = |old: Range<usize>| old.start < code.end && code.start < old.end;
        self.clients.iter().filter(|(span, _)| overlaps(span.get())).for_each(|(span, _)| span.set(0..0));
    }

    #[inline]
    pub fn client_at(&self, address: usize) -> Client {
        let mut clients = self.clients.iter().take(self.client_count.load(Relaxed));
        let kind = clients.find(|(span, _)| span.get().contains(&address)).map(|(_, kind)| kind.load(Relaxed));
        kind.and_then(|kind| Client::ALL.get(usize::from(kind)).copied()).unwrap_or(Client::Unknown)
    }

    pub fn has_client(&self, client: Client) -> bool {
        self.clients.iter().any(|(span, kind)| kind.load(Relaxed) == client as u8 && !span.get().is_empty())
    }

    /// A child counts the workers for itself.
    pub(super) fn after_fork(&self) {
        let last = &self.last_count;
        [&last.made_at, &last.good_until].iter().for_each(|time| time.store(0, Relaxed));
        [&last.has_settled, &last.has_had_peers].iter().for_each(|flag| flag.store(false, Relaxed));
        last.supply.iter().chain([&last.found, &last.share]).for_each(|size| size.store(0, Relaxed));
        for Pool { blas, openmp, .. } in self.pools.iter().take(self.pool_count.load(Relaxed)) {
            blas.is_starting.store(false, Relaxed);
            blas.has_company.store(false, Relaxed);
            openmp.asker.store(0, Relaxed);
            if openmp.is_fixed() && !openmp.is_fixed_for_good.load(Relaxed) {
                openmp.ceiling.store(openmp.size.fetch_and(!FIXED, Relaxed) & !FIXED, Relaxed);
            }
        }
    }
}

impl Pool {
    #[inline]
    pub fn family(&self) -> Family {
        if self.is_openmp.load(Relaxed) { Family::OpenMp } else { Family::Blas }
    }

    #[inline]
    pub fn controls(&self) -> [usize; 3] {
        self.controls.each_ref().map(|word| word.load(Relaxed))
    }

    #[inline]
    pub fn owner(&self) -> Owner {
        cast(self.owner.load(Relaxed))
    }

    pub fn change_owner(&self, change: impl Fn(Owner) -> Owner) {
        let _ = self.owner.fetch_update(Relaxed, Relaxed, |old| Some(cast(change(cast(old)))));
    }

    /// Gives its place among the pool's stubs.
    pub fn add_stub(&self, role: Role, real: usize) -> Option<usize> {
        let place = self.stub_of(real).or_else(|| self.stub_of(0))?;
        let (function, meaning) = self.stubs.get(place)?;
        function.store(real, Relaxed);
        meaning.store(role as u8, Relaxed);
        Some(place)
    }

    pub fn stub_of(&self, real: usize) -> Option<usize> {
        self.stubs.iter().position(|(function, _)| function.load(Relaxed) == real)
    }
}

impl OpenMpPool {
    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.size.load(Relaxed) & FIXED != 0
    }

    #[inline]
    pub fn size(&self) -> usize {
        Some(self.size.load(Relaxed) & !FIXED).filter(|&size| size != 0).unwrap_or(self.full.load(Relaxed))
    }

    /// Does nothing once it is fixed. With no `share`, it keeps the size that it has.
    pub fn decide(&self, share: Option<usize>, fix: bool) {
        let ceiling = Some(self.ceiling.load(Relaxed)).filter(|&size| size != 0).unwrap_or(self.full.load(Relaxed));
        let new = |old| share.map_or(old, |share| share.min(ceiling)) | if fix { FIXED } else { 0 };
        let _ = self.size.fetch_update(Relaxed, Relaxed, |old| (old & FIXED == 0).then(|| new(old)));
    }
}
