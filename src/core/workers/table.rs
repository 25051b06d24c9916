//! The known libraries of this process, and what each stub stands for.
//!
//! Rows are added while the loader runs constructors, which it does one at a time, and before anything can call through
//! them. They are never taken back, and only a library's own stubs lead to its memory, so `dlclose` is safe.

use super::blas::Blas;
use super::known::{KNOWN, Known, Role, Way};
use super::openmp::{OpenMp, Step};
use super::share::Share;
use super::{Addresses, Controls, STUBS, System};
use crate::call::Call;
use crate::kernel::Site;
use bytemuck::{Contiguous, Zeroable};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use once_cell::race::OnceRef;

/// A process that loads no known library, or that no limit binds, has no table.
pub struct Workers(pub(super) OnceRef<'static, Table>);

#[derive(Zeroable)]
pub struct Table {
    row_count: AtomicUsize,
    stub_count: AtomicUsize,
    pub has_torch: AtomicBool,
    rows: [Row; 16],
    stubs: [Stub; STUBS],
    share: Share,
}

/// One copy of a known library.
#[derive(Zeroable)]
pub struct Row {
    /// Its place in [`KNOWN`].
    known: AtomicU8,
    /// Every call has been redirected, so the library gets no size that it could mix with another.
    pub is_ready: AtomicBool,
    addresses: [AtomicUsize; 5],
    /// The code of the functions that it is known by.
    functions: [[AtomicUsize; 2]; 5],
    blas: Blas,
    pub openmp: OpenMp,
}

#[derive(Zeroable)]
struct Stub {
    real: AtomicUsize,
    role: AtomicU8,
    row: AtomicU8,
}

/// A call that has come through a stub.
#[derive(Clone, Copy)]
pub struct Entry {
    share: &'static Share,
    pub row: &'static Row,
    pub role: Role,
    /// The function that the stub stands for.
    pub real: usize,
}

impl Workers {
    #[allow(clippy::declare_interior_mutable_const, reason = "it is only ever a starting value")]
    pub const NONE: Self = Self(OnceRef::new());

    #[inline]
    pub fn entry(&self, stub: usize) -> Option<Entry> {
        let table = self.0.get()?;
        let Stub { real, role, row } = table.stubs.get(stub)?;
        let (row, role) = (table.rows.get(usize::from(row.load(Relaxed)))?, Role::from_integer(role.load(Relaxed))?);
        Some(Entry { share: &table.share, row, role, real: real.load(Relaxed) })
    }

    /// For the child, while it has one thread.
    #[inline]
    pub fn after_fork(&self) {
        let Some(table) = self.0.get() else { return };
        table.share.after_fork();
        for (_, row) in table.rows() {
            row.blas.after_fork();
            row.openmp.after_fork();
        }
    }
}

impl Table {
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (usize, &Row)> {
        self.rows.iter().enumerate().take(self.row_count.load(Relaxed))
    }

    pub fn add_row(
        &self,
        known: usize,
        addresses: Addresses,
        functions: impl Iterator<Item = Range<usize>>,
    ) -> Option<(usize, &Row)> {
        let row = self.rows.get(self.row_count.load(Relaxed))?;
        row.known.store(known as u8, Relaxed);
        row.addresses.iter().zip(addresses).for_each(|(word, address)| word.store(address, Relaxed));
        for ([start, end], code) in row.functions.iter().zip(functions) {
            start.store(code.start, Relaxed);
            end.store(code.end, Relaxed);
        }
        Some((self.row_count.fetch_add(1, Relaxed), row))
    }

    pub fn add_stub(&self, row: usize, role: Role, real: usize) -> Option<usize> {
        self.stub_of(row, real).or_else(|| {
            let stub = self.stubs.get(self.stub_count.load(Relaxed))?;
            stub.real.store(real, Relaxed);
            stub.role.store(role as u8, Relaxed);
            stub.row.store(row as u8, Relaxed);
            Some(self.stub_count.fetch_add(1, Relaxed))
        })
    }

    pub fn stub_of(&self, row: usize, real: usize) -> Option<usize> {
        let mut stubs = self.stubs.iter().take(self.stub_count.load(Relaxed));
        stubs.position(|stub| stub.real.load(Relaxed) == real && usize::from(stub.row.load(Relaxed)) == row)
    }
}

impl Row {
    #[inline]
    pub fn known(&self) -> Option<&'static Known> {
        const { &KNOWN }.get(usize::from(self.known.load(Relaxed)))
    }

    #[inline]
    pub fn addresses(&self) -> Addresses {
        self.addresses.each_ref().map(|word| word.load(Relaxed))
    }
}

impl Entry {
    /// As [`OpenMp::enter`].
    #[inline]
    pub fn enter(&self, call: &Call<impl System>, controls: Controls, arguments: &mut [usize; 3]) -> Option<usize> {
        let (Self { share, row, role, .. }, from) = (*self, call.site.address());
        let way = row.known().filter(|_| row.is_ready.load(Relaxed))?.way;
        let place =
            row.functions.iter().position(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&from));
        if way == Way::Variable {
            row.blas.enter(call, share, controls, (role, place), arguments[0] as u32 as usize);
            return None;
        }
        row.openmp.enter(&Step { call, share, controls, way, is_from_function: place.is_some() }, role, arguments)
    }
}
