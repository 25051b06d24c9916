//! Swaps a virtual file, once libc has opened it, and hides the folders of CPUs outside the view.
//!
//! Opening first keeps libc's errors, flags and choice of descriptor. If anything fails, the real file stays.

use super::cpu_files::{self, Output};
use super::load::{self, write_loadavg};
use super::memory::{self, write_meminfo};
use super::shares::{View, WithSecond};
use super::virtual_files::{CPU_FOLDER, Candidate, Content, Readers};
use crate::budget::count;
use crate::call::callers::{COUNTING_TOOL, CallerFlag};
use crate::call::{Call, Pass};
use crate::cpus::{List, SharedCpus};
use crate::errno::Errno;
use crate::log::System;
use crate::proc::{FileId, host};
use crate::state::State;
use core::ffi::CStr;
use core::fmt::Write as _;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A descriptor that a hook is about to return, or to rewind.
pub trait Opened {
    /// Its file, if it is open just for reading.
    fn id_if_read_only(&self) -> Option<FileId>;

    fn number(&self) -> i32;

    /// Has it read `content`, from a file in memory of that `name`. It keeps its number and its flags.
    fn replace(&mut self, name: &CStr, content: &[u8]) -> Result<(), Errno>;

    /// Frees its number until `replace` or `reopen`. Another thread could take that, so this is for a process with one.
    fn vacate(&mut self);

    fn reopen(&mut self, path: &CStr);
}

/// Room for a file's new content. Only the pages that are written to cost anything.
const ROOM: usize = 256 << 10;
const ROOM_PER_CPU: usize = 4 << 10;

#[inline(never)]
pub fn swap(call: &Call<impl System>, candidate: Candidate, opened: &mut impl Opened) {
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
    if candidate.file.content == Content::NodeMeminfo {
        // Its copy is not made anew.
    } else if !matches!(candidate.file.content, Content::Meminfo | Content::Loadavg) {
        let _ = count::answered(call, result.map(|()| count::of_view(call)));
    } else if let (Ok(()), Some((word, bit))) = (result, live_copy_bit(call, opened.number())) {
        // The real file changes from one moment to the next.
        word.fetch_or(bit, Relaxed);
    }
}

fn live_copy_bit<'a>(call: &Call<'a, impl System>, descriptor: i32) -> Option<(&'a AtomicU64, u64)> {
    let (number, words) = (usize::try_from(descriptor).ok()?, &call.state.view.live_copies);
    Some((words.get(number / 64 % words.len())?, 1 << (number % 64)))
}

/// The program is about to read a file again from its start. A copy of one that changes is made anew.
#[inline]
pub fn refresh(call: &Call<impl System>, opened: &mut impl Opened) {
    #[inline(never)]
    fn original(call: &Call<impl System>, descriptor: i32) -> Option<Candidate> {
        let link = call.process().numbered("fd/", descriptor);
        Candidate::of_live_copy(call.kernel.read_link(link.as_c_str(), &mut [0; 64])?)
    }
    if let Some((word, bit)) = live_copy_bit(call, opened.number())
        && word.load(Relaxed) & bit != 0
        && !call.state.is_sandboxed()
    {
        match original(call, opened.number()) {
            Some(candidate) => _ = replace(call, candidate, opened),
            None => _ = word.fetch_and(!bit, Relaxed),
        }
    }
}

#[inline(never)]
fn is_wanted(call: &Call<impl System>, Candidate { file, .. }: Candidate) -> bool {
    (!matches!(file.content, Content::Meminfo | Content::NodeMeminfo) || memory::may_see_limit(call))
        && (file.readers != Readers::CountingTool || call.state.names().contains(&COUNTING_TOOL.as_bytes()))
}

/// Apart, so that the path takes no stack while the limits are read.
#[inline(never)]
fn reopen(candidate: Candidate, opened: &mut impl Opened) {
    opened.reopen(candidate.path().as_c_str());
}

/// Whether the swap may go on, and if so whether the process has no descriptor left.
#[inline(never)]
fn check(call: &Call<impl System>, candidate: Candidate, opened: &impl Opened) -> Result<bool, Pass> {
    call.outside_sandbox()?;
    let path = candidate.path();
    let real = call.kernel.stat(path.as_c_str()).ok_or(Pass::OtherFile)?;
    (opened.id_if_read_only() == Some(real.id)).then_some(()).ok_or(Pass::OtherFile)?;
    if call.kernel.open(path.as_c_str()).err() == Some(Errno::EMFILE) {
        return call.process().has_one_thread().then_some(true).ok_or(Pass::NoDescriptor);
    }
    Ok(false)
}

fn replace(call: &Call<impl System>, candidate: Candidate, opened: &mut impl Opened) -> Result<(), Pass> {
    if matches!(candidate.file.readers, Readers::Callers(flag) if !call.caller_has(flag)) {
        return Err(Pass::LiveFile);
    }
    match candidate.file.content {
        Content::Meminfo | Content::NodeMeminfo => replace_meminfo(call, candidate, opened),
        Content::Loadavg => {
            let scale = load::scale(call)?;
            let write = |to: &mut Output| write_loadavg(scale, &mut call.kernel.open(c"/proc/loadavg").ok()?, to);
            fill(call, candidate, 128, opened, &write)
        }
        _ => {
            let cpus = count::report_count(call)?;
            fill(call, candidate, ROOM + cpus * ROOM_PER_CPU, opened, &|to| write_view(call, candidate, cpus, to))
        }
    }
}

#[inline(never)]
fn replace_meminfo(call: &Call<impl System>, candidate: Candidate, opened: &mut impl Opened) -> Result<(), Pass> {
    let memory = memory::memory(call)?;
    fill(call, candidate, ROOM, opened, &|to| {
        let host =
            if candidate.file.content == Content::NodeMeminfo { Some(host::memory(call.kernel)?.0) } else { None };
        write_meminfo(&memory, host, &mut call.kernel.open(candidate.path().as_c_str()).ok()?, to)
    })
}

type Write<'a> = &'a dyn Fn(&mut Output) -> Option<()>;

#[inline(never)]
fn fill(call: &Call<impl System>, of: Candidate, room: usize, to: &mut impl Opened, write: Write) -> Result<(), Pass> {
    let filled = call.kernel.with_array(room, |buffer| {
        let mut output = Output { buffer, len: 0 };
        write(&mut output).ok_or(Pass::OddFile)?;
        to.replace(of.name_of_copy(), output.written()).map_err(|error| Pass::Failed { error })
    });
    filled.unwrap_or(Err(Pass::Failed { error: Errno::ENOMEM }))
}

#[inline(never)]
fn write_view(call: &Call<impl System>, mut candidate: Candidate, cpus: usize, to: &mut Output) -> Option<()> {
    let shown = &shown(call.state, cpus);
    let view = &View::new(shown, cpus);
    // Programs count cores by the distinct sets of siblings, so a CPU outside the view shows one that is in it.
    candidate.cpu = candidate.cpu.map(|cpu| if view.has(cpu) { cpu } else { view.cpu_at(0).0 });
    let path = candidate.path();
    let real = || call.kernel.open(path.as_c_str()).ok();
    match candidate.file.content {
        Content::List => writeln!(to, "{}", List(view.cpus())).ok(),
        Content::Stat => cpu_files::write_stat(view, &mut real()?, to),
        Content::SiblingList => cpu_files::write_sibling_list(view, &mut real()?, to),
        Content::SiblingMask => cpu_files::write_sibling_mask(view, &mut real()?, to),
        Content::Cpuinfo => call.kernel.with_array(view.size(), |positions| {
            cpu_files::read_positions(view, &mut real()?, positions)?;
            cpu_files::write_cpuinfo(view, positions, &mut real()?, to)
        })?,
        Content::Meminfo | Content::NodeMeminfo | Content::Loadavg => None,
    }
}

/// Whether a listing leaves out the folder `cpuN`. libc's own listings, as for `_SC_NPROCESSORS_CONF`, reach no hook.
#[inline(never)]
pub fn hides_folder(call: &Call<impl System>, cpu: usize, listed: impl FnOnce() -> Option<FileId>) -> bool {
    call.outside_sandbox().is_ok()
        && call.caller_has(CallerFlag::RunsScripts)
        && call.kernel.stat(CPU_FOLDER).is_some_and(|folder| Some(folder.id) == listed())
        && count::count(call).is_ok_and(|cpus| !View::new(&shown(call.state, cpus), cpus).has(cpu))
}

fn shown(state: &State, cpus: usize) -> WithSecond<'_, SharedCpus> {
    WithSecond::new(state.allowed(), cpus, count::of_host(state))
}
