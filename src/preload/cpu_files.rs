//! Swaps a file that lists CPUs, once libc has opened it, for its view.
//!
//! Opening first keeps libc's errors, flags and choice of descriptor. If anything fails, the real file stays.

use crate::call::Call;
use crate::{affinity, budget};
use tamer_core::cpus::SharedCpus;
use tamer_core::limits::Files;
use tamer_core::policy::cpu_files::{self, CpuFile};
use tamer_core::policy::view::View;
use tamer_sys::replacement::{Opened, Replacement};
use tamer_sys::{Linux, memory};

#[inline(never)]
pub fn swap(call: &Call, file: CpuFile, opened: Opened) -> Option<()> {
    // The path may be relative or roundabout, so go by what was opened.
    (opened.id_if_read_only()? == Linux.stat(file.path())?.id).then_some(())?;
    (file != CpuFile::Stat || is_from_libuv(call)).then_some(())?;
    budget::count(call)?;
    write_view(&affinity::situation(call.startup).view(), file, opened)
}

/// It may be a library, or built into the program, as in Node.
#[inline(never)]
fn is_from_libuv(call: &Call) -> bool {
    call.site.caller().is_some_and(|caller| caller.function("uv_cpu_info").is_some())
}

#[inline(never)]
fn write_view(view: &View<SharedCpus>, file: CpuFile, opened: Opened) -> Option<()> {
    let real = || Linux.open(file.path());
    let replacement = &mut Replacement::new();
    let replacement = replacement.as_mut()?;
    match file {
        CpuFile::Online | CpuFile::Present => cpu_files::write_list(view, replacement),
        CpuFile::Stat => cpu_files::write_stat(view, &mut real()?, replacement),
        CpuFile::Cpuinfo => memory::with_positions(view.size(), |positions| {
            cpu_files::read_positions(view, &mut real()?, positions)?;
            cpu_files::write_cpuinfo(view, positions, &mut real()?, replacement)
        }),
    }?;
    replacement.take_the_place_of(opened)
}
