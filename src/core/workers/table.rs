//! The known libraries of this process, and what each stub stands for.
//!
//! Rows are added while the loader runs constructors, which it does one at a time, and before anything can call through
//! them. They are never taken back, and only a library's own stubs lead to its memory, so `dlclose` is safe.

use super::blas::Blas;
use super::known::{KNOWN, Known, Role, Way};
use super::openmp::{OpenMp, Step};
use super::share::Share;
use super::{Addresses, Controls, Library, STUBS, System, Words};
use crate::call::Call;
use crate::kernel::Site;
use bytemuck::{Contiguous, Zeroable};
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
    /// For each, the real function, its role and its row.
    stubs: [Words<[usize; 3], 3>; STUBS],
    share: Share,
}

/// One copy of a known library.
#[derive(Zeroable)]
pub struct Row {
    /// Its place in [`KNOWN`].
    known: AtomicU8,
    /// Every call has been redirected, so the library gets no size that it could mix with another.
    pub is_ready: AtomicBool,
    pub addresses: Words<Addresses, 5>,
    /// The start and the end of each function that it is known by.
    functions: [Words<[usize; 2], 2>; 5],
    blas: Blas,
    pub openmp: OpenMp,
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

    pub fn entry(&self, stub: usize) -> Option<Entry> {
        let table = self.0.get()?;
        let [real, role, row] = table.stubs.get(stub)?.get();
        Some(Entry { share: &table.share, row: table.rows.get(row)?, role: Role::from_integer(role as u8)?, real })
    }

    /// For the child, while it has one thread.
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

    /// For the library that is in place `known` of [`KNOWN`].
    pub fn add_row(&self, known: usize, library: &impl Library) -> Option<(usize, &Row)> {
        let row = self.rows.get(self.row_count.load(Relaxed))?;
        row.known.store(known as u8, Relaxed);
        row.addresses.set(row.known()?.addresses(library)?);
        let functions = row.known()?.functions.split_ascii_whitespace().filter_map(|name| library.function(name));
        row.functions.iter().zip(functions).for_each(|(place, code)| place.set([code.start, code.end]));
        Some((self.row_count.fetch_add(1, Relaxed), row))
    }

    pub fn add_stub(&self, row: usize, role: Role, real: usize) -> Option<usize> {
        self.stub_of(row, real).or_else(|| {
            self.stubs.get(self.stub_count.load(Relaxed))?.set([real, role as usize, row]);
            Some(self.stub_count.fetch_add(1, Relaxed))
        })
    }

    pub fn stub_of(&self, row: usize, real: usize) -> Option<usize> {
        let mut stubs = self.stubs.iter().take(self.stub_count.load(Relaxed));
        stubs.position(|stub| matches!(stub.get(), [its, _, of] if (its, of) == (real, row)))
    }
}

impl Row {
    pub fn known(&self) -> Option<&'static Known> {
        const { &KNOWN }.get(usize::from(self.known.load(Relaxed)))
    }
}

impl Entry {
    /// As [`OpenMp::enter`].
    pub fn enter(&self, call: &Call<impl System>, controls: Controls, arguments: &mut [usize; 3]) -> Option<usize> {
        let (Self { share, row, role, .. }, from) = (*self, call.site.address());
        let way = row.known().filter(|_| row.is_ready.load(Relaxed))?.way;
        let place = row.functions.iter().map(Words::get).position(|[start, end]| (start..end).contains(&from));
        if way == Way::Variable {
            row.blas.enter(call, share, controls, (role, place), arguments[0] as u32 as usize);
            return None;
        }
        row.openmp.enter(&Step { call, share, controls, way, is_from_function: place.is_some() }, role, arguments)
    }
}
