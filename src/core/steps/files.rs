//! Swaps a virtual file, once libc has opened it, and hides the folders of CPUs outside the view.
//!
//! Opening first keeps libc's errors, flags and choice of descriptor. If anything fails, the real file stays.

use super::call::Call;
use super::pass::Pass;
use super::{count, memory};
use crate::errno::Errno;
use crate::kernel::{Kernel, Opened};
use crate::limits::FileId;
use crate::policy::callers::Habit;
use crate::policy::cpu_files::{self, Output};
use crate::policy::memory::write_meminfo;
use crate::policy::virtual_files::{CPU_FOLDER, Candidate, Content, Readers};

/// Room for a file's new content. Only the pages that are written to cost anything.
const ROOM: usize = 256 << 10;
const ROOM_PER_CPU: usize = 4 << 10;

#[inline(never)]
pub fn swap(call: &Call<impl Kernel>, candidate: Candidate, opened: &mut impl Opened) {
    if !is_wanted(call, candidate) {
        return;
    }
    let result = check(call, candidate, opened).and_then(|is_last_descriptor| {
        // The limits and the real file can be read only through the descriptor that the program is about to get.
        if is_last_descriptor {
            opened.vacate();
        }
        let result = replace(call, candidate, opened);
        if is_last_descriptor && result.is_err() {
            reopen(candidate, opened);
        }
        result
    });
    if candidate.file.content != Content::Meminfo {
        let _ = count::answered(call, result.map(|()| call.state.record.kept().cpus()));
    }
}

#[inline(never)]
fn is_wanted(call: &Call<impl Kernel>, Candidate { file, .. }: Candidate) -> bool {
    (file.content != Content::Meminfo || call.state.settings.report_memory_limit)
        && !matches!(file.readers, Readers::Program(name) if !call.state.names().contains(&name.as_bytes()))
}

/// Apart, so that the path takes no stack while the limits are read.
#[inline(never)]
fn reopen(candidate: Candidate, opened: &mut impl Opened) {
    opened.reopen(candidate.path().as_c_str());
}

/// Whether the swap may go on, and if so whether the process has no descriptor left.
#[inline(never)]
fn check(call: &Call<impl Kernel>, candidate: Candidate, opened: &impl Opened) -> Result<bool, Pass> {
    call.outside_sandbox()?;
    let path = candidate.path();
    let real = call.kernel.stat(path.as_c_str()).ok_or(Pass::OtherFile)?;
    (opened.id_if_read_only() == Some(real.id)).then_some(()).ok_or(Pass::OtherFile)?;
    if call.kernel.open(path.as_c_str()).err() == Some(Errno::EMFILE) {
        return call.process().has_one_thread().then_some(true).ok_or(Pass::NoDescriptor);
    }
    Ok(false)
}

fn replace(call: &Call<impl Kernel>, candidate: Candidate, opened: &mut impl Opened) -> Result<(), Pass> {
    if matches!(candidate.file.readers, Readers::Callers(habit) if !call.has_habit(habit)) {
        return Err(Pass::LiveFile);
    }
    if candidate.file.content == Content::Meminfo {
        return replace_meminfo(call, candidate, opened);
    }
    let cpus = count::tell_count(call)?;
    fill(call, ROOM + cpus * ROOM_PER_CPU, opened, &|to| write_view(call, candidate, to))
}

#[inline(never)]
fn replace_meminfo(call: &Call<impl Kernel>, candidate: Candidate, opened: &mut impl Opened) -> Result<(), Pass> {
    let memory = memory::memory(call)?;
    fill(call, ROOM, opened, &|to| write_meminfo(&memory, &mut call.kernel.open(candidate.path().as_c_str()).ok()?, to))
}

type Write<'a> = &'a dyn Fn(&mut Output) -> Option<()>;

fn fill(call: &Call<impl Kernel>, room: usize, opened: &mut impl Opened, write: Write) -> Result<(), Pass> {
    let filled = call.kernel.with_array(room, |buffer| {
        let mut output = Output { buffer, len: 0 };
        write(&mut output).ok_or(Pass::OddFile)?;
        opened.replace(output.written()).map_err(Pass::Failed)
    });
    filled.unwrap_or(Err(Pass::Failed(Errno::ENOMEM)))
}

#[inline(never)]
fn write_view(call: &Call<impl Kernel>, mut candidate: Candidate, to: &mut Output) -> Option<()> {
    let view = &call.state.situation().view();
    // Programs count cores by the distinct sets of siblings, so a CPU outside the view shows one that is in it.
    candidate.cpu = candidate.cpu.map(|cpu| if view.has(cpu) { cpu } else { view.cpu_at(0).0 });
    let path = candidate.path();
    let real = || call.kernel.open(path.as_c_str()).ok();
    match candidate.file.content {
        Content::List => cpu_files::write_list(view, to),
        Content::Stat => cpu_files::write_stat(view, &mut real()?, to),
        Content::SiblingList => cpu_files::write_sibling_list(view, &mut real()?, to),
        Content::SiblingMask => cpu_files::write_sibling_mask(view, &mut real()?, to),
        Content::Cpuinfo => call.kernel.with_array(view.size(), |positions| {
            cpu_files::read_positions(view, &mut real()?, positions)?;
            cpu_files::write_cpuinfo(view, positions, &mut real()?, to)
        })?,
        Content::Meminfo => None,
    }
}

/// Whether a listing leaves out the folder `cpuN`. libc's own listings, as for `_SC_NPROCESSORS_CONF`, reach no hook.
#[inline(never)]
pub fn hides_folder(call: &Call<impl Kernel>, cpu: usize, listed: impl FnOnce() -> Option<FileId>) -> bool {
    call.outside_sandbox().is_ok()
        && call.has_habit(Habit::RunsScripts)
        && call.kernel.stat(CPU_FOLDER).is_some_and(|folder| Some(folder.id) == listed())
        && count::count(call).is_ok()
        && !call.state.situation().view().has(cpu)
}
