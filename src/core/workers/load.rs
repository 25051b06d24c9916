//! A library has been loaded, and its constructors are about to run.

use super::known::{KNOWN, Known, MKL_FILES, Role, Way, for_each_spelling, is_other_openmp_code, may_be_known};
use super::table::{Row, Table};
use super::{Library, System, Workers};
use crate::budget::count;
use crate::call::Call;
use crate::log::Kind;
use core::sync::atomic::Ordering::Relaxed;

/// `call` is made only for a library with a known name: most processes have none, and pay nothing more.
pub fn loaded<'a, K: System + 'a>(
    workers: &Workers,
    library: &impl Library,
    call: impl FnOnce() -> Option<Call<'a, K>>,
) {
    if may_be_known(library.file_name())
        && let Some(call) = call()
    {
        take_up(&call, workers, library);
    }
    if let Some(table) = workers.0.get().filter(|table| table.has_torch.load(Relaxed)) {
        spare_other_code(table, library);
    }
}

#[inline(never)]
fn take_up(call: &Call<impl System>, workers: &Workers, library: &impl Library) -> Option<()> {
    (call.state.settings.share_pools && !call.state.is_sandboxed() && !call.sees_host()).then_some(())?;
    let Some((index, known)) = const { &KNOWN }.iter().enumerate().find(|(_, known)| known.fits(library)) else {
        return take_up_front(workers.0.get()?, library);
    };
    let is_tuned =
        call.kernel.with_environment(|environment| known.variables.iter().any(|names| environment.has_any(names)));
    let default = (!is_tuned && count::is_limited(call)).then(|| count::for_pools(call))?.filter(|&cpus| cpus > 1)?;
    if !call.state.acts() {
        let what = format_args!("would divide this library's threads among a pool's workers");
        call.note(Kind::Budget, 0, what, cause!("shared", ("its threads spin while they wait"), ("")));
        return None;
    }
    let table = workers.0.get_or_try_init(|| call.kernel.map::<Table>(false).ok_or(())).ok()?;
    let (number, row) = table.add_row(index, library)?;
    row.openmp.default.store(if known.way == Way::OwnSetter { 0 } else { default }, Relaxed);
    if known.way == Way::OwnSetter {
        table.has_torch.store(true, Relaxed);
        library.for_each_loaded(&mut |other| spare_other_code(table, other));
    }
    redirect(table, (number, row), library)?;
    row.is_ready.store(true, Relaxed);
    Some(())
}

/// Debian's `libblas.so.3` and `liblapack.so.3` have their own copy of OpenBLAS's entry points, and use its variables.
fn take_up_front(table: &Table, library: &impl Library) -> Option<()> {
    let variable = library.import("blas_cpu_number")?;
    let (number, row) = table.rows().rfind(|(_, row)| row.addresses.get().first() == Some(&variable))?;
    if redirect(table, (number, row), library).is_none() {
        row.openmp.is_left_alone.store(true, Relaxed);
    }
    Some(())
}

fn redirect(table: &Table, (number, row): (usize, &Row), library: &impl Library) -> Option<()> {
    let (known, add) = (row.known()?, |role| move |real| table.add_stub(number, role, real));
    let each = |list: &'static [(Role, &str)]| {
        list.iter().flat_map(|&(role, names)| names.split_ascii_whitespace().map(move |name| (role, name)))
    };
    each(known.imports).try_for_each(|(role, name)| library.redirect_import(name, &add(role)))?;
    if known.exports.is_empty() {
        return Some(());
    }
    for (role, name) in each(known.exports) {
        for_each_spelling(name, &mut |name| library.redirect_export(name, &add(role)))?;
    }
    library.redirect_callers(&|real| table.stub_of(number, real))
}

/// PyTorch passes MKL's size on to OpenMP as the default, and its own setter changes that default too. So other code that
/// is loaded later gets it back.
#[inline(never)]
fn spare_other_code(table: &Table, library: &impl Library) {
    let is_other = is_other_openmp_code(library);
    for (_, row) in table.rows() {
        let is_spared = |known: &Known| known.files == MKL_FILES || (is_other && known.way == Way::OwnSetter);
        if row.known().is_some_and(is_spared) {
            row.openmp.is_left_alone.store(true, Relaxed);
            row.openmp.take_back().inspect(|&size| library.for_each_loaded(&mut |torch| torch.set_torch_threads(size)));
        }
    }
}
