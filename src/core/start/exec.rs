//! Starting a program.
//!
//! This may run in the child of a `vfork`, so it leaves the state as it is: no budget is kept and no caller is looked
//! up. The usual program costs one read the first time and a `stat` after that, and no limit is read for it.

use super::executable::{self, Executable, ProgramPath};
use super::remedy::{Program, Remedy};
use super::{System, preload_list};
use crate::budget::fit::{Asker, Bound, Budget};
use crate::call::{Call, callers};
use crate::errno::Errno;
use crate::kernel::Lists;
use crate::log::{Cause, Event, Explainer, Kind, Logger, WithFigures};
use crate::pins::hand_on::{cpus_handed_on, with_mask_handed_on};
use crate::proc::environment::Environment;
use crate::proc::launcher::Launch;
use crate::settings::{Mode, Settings};
use crate::text::{Lossy, Text, file_name, hash, mix, split_once};
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

/// How a call names its program: a descriptor or `AT_FDCWD`, and a path from it that may be empty. With no descriptor,
/// it is a name to be looked for in `PATH`.
pub type Target<'a> = (Option<i32>, &'a [u8]);

/// Amends `lists` as the program needs, and gives how many CPUs it is to be confined to, for `launch`. `keeps_root` says that
/// the process has changed neither its root nor its user.
#[inline(never)]
pub fn prepare(call: &Call<impl System>, target: Target, keeps_root: bool, lists: &mut impl Lists) -> Option<usize> {
    call.may_look_at_programs().then_some(())?;
    let mut found = FoundProgram { executable: None, file: Text::new(), path: Text::new(), leaves_library_out: false };
    find(call, target, &mut found);
    found.leaves_library_out = lists.with_environment(|environment| {
        let linkage = found.executable.map(|it| it.linkage);
        preload_list::is_unwanted(&found.file, linkage, environment, &|test| has_argument(lists, test))
            || (!keeps_root && is_library_gone(call, environment))
    });
    // Nothing is ever added for a program that gains privileges.
    found.executable =
        found.executable.filter(|it| !it.has_set_id_bit() && !call.kernel.has_file_capabilities(found.path.as_c_str()));
    (found.leaves_library_out || found.executable.is_some()).then_some(())?;
    call.kernel.with_scratch(|scratch| plan(call, &found, scratch, lists))?
}

/// For `posix_spawn`, which starts the program in a child.
pub fn before_child(call: &Call<impl System>) {
    if call.may_look_at_programs() && !call.kernel.is_in_vfork() {
        call.logger().before_child();
    }
}

/// After `chroot`, or for another user, the loader would not find it, and would say so on stderr.
pub(crate) fn is_library_gone(call: &Call<impl System>, environment: &dyn Environment) -> bool {
    let library = call.kernel.library_path();
    preload_list::leads_to(environment, library.to_bytes()) && !call.kernel.can_read(library)
}

fn has_argument(lists: &impl Lists, test: &dyn Fn(&[u8]) -> bool) -> bool {
    (1..).map_while(|index| lists.argument(index)).any(test)
}

/// Calls the real function. A program whose lists no longer fit is started with its own.
pub fn launch<L: Lists>(
    call: &Call<impl System>,
    confine: Option<usize>,
    lists: &mut L,
    real: impl Fn(&L) -> Result<(), Errno>,
) -> Result<(), Errno> {
    with_mask_handed_on(call, confine, || match real(lists) {
        Err(Errno::E2BIG) if lists.revert() => real(lists),
        result => result,
    })
}

struct FoundProgram {
    /// `None` for a program that needs nothing.
    executable: Option<Executable>,
    file: Text<64>,
    /// Of a script, its interpreter's.
    path: ProgramPath,
    leaves_library_out: bool,
}

#[inline(never)]
fn find(call: &Call<impl System>, target: Target, found: &mut FoundProgram) -> Option<()> {
    let path = &mut found.path;
    match target {
        (Some(libc::AT_FDCWD), name) | (Some(_), name @ [b'/', ..]) => path.set(name),
        (Some(folder), name) => {
            path.push_all(&[&call.process().numbered("fd/", folder), if name.is_empty() { b"" } else { b"/" }, name])
        }
        (None, name) => call.kernel.with_environment(|it| executable::search(call.kernel, name, it.get("PATH"), path)),
    }?;
    found.file = Text::tail_of(file_name(path));
    let tables = call.state.tables_for_exec(call.kernel.is_in_vfork());
    let ordinary =
        tables.and_then(|it| it.ordinary_programs.slot(&call.kernel.stat(path.as_c_str())?, file_name(path)));
    ordinary.is_none_or(|(slot, key)| slot.load(Relaxed) != key).then_some(())?;
    let executable = Executable::inspect(call.kernel, path)?;
    if call.state.settings.follow || Program::may_need_help(&executable, [&found.file, b""]) {
        found.executable = Some(executable);
    } else {
        ordinary.inspect(|(slot, key)| slot.store(*key, Relaxed));
    }
    Some(())
}

type Variables = Text<8192>;

#[derive(Zeroable)]
struct Scratch {
    settings: MaybeUninit<Settings>,
    launch: MaybeUninit<Launch>,
    variables: MaybeUninit<Variables>,
    budget: MaybeUninit<Budget>,
}

#[inline(never)]
fn plan(
    call: &Call<impl System>,
    found: &FoundProgram,
    scratch: &mut Scratch,
    lists: &mut impl Lists,
) -> Option<usize> {
    let (settings, variables) = (scratch.settings.write(Settings::DEFAULT), scratch.variables.write(Text::new()));
    let (launch, mut arguments) = (scratch.launch.write(Launch::NONE), Text::<32>::new());
    // The new program is judged by the settings in its own environment, as it would judge itself.
    let remedy = lists.with_environment(|environment| {
        let executable = found.executable?;
        let is_followed = !found.leaves_library_out && follow(call, environment, variables).is_some();
        (is_followed || has_library(call, environment)).then_some(())?;
        let mut apply = |name: &[u8], value: &[u8]| _ = settings.apply(name, value);
        variables
            .split(|&byte| byte == 0)
            .filter_map(|it| split_once(it, b'='))
            .for_each(|(name, value)| apply(name, value));
        environment.for_each_setting(&mut apply);
        if is_followed && (!settings.follow || settings.mode == Mode::Off) {
            variables.truncate(0);
            return None;
        }
        let second = file_name(if executable.is_script { &found.path } else { lists.argument(0).unwrap_or_default() });
        let (names, has_argument) = ([&*found.file, second], &|test: &dyn Fn(&[u8]) -> bool| has_argument(lists, test));
        let program = Program { executable, path: &found.path, names, environment, has_argument };
        program.is_to_be_fitted(settings).then_some(())?;
        launch.read(environment, call.kernel);
        let asker =
            Asker { executable: Some(executable.file.id), ..Asker::new(cpus_handed_on(call)?, settings, launch) };
        let budget = scratch.budget.write(Budget::UNBOUNDED);
        budget.fit(&call.process(), &asker);
        let remedy =
            Some(program.remedy(call.kernel, settings, budget, asker.mask)).filter(|it| *it != Remedy::default())?;
        announce(call, &asker, &program, &remedy, budget);
        remedy.write(executable.file.id, &mut arguments, variables).ok().map(|()| remedy)
    });
    if settings.mode != Mode::On {
        arguments.truncate(0);
        variables.truncate(0);
    }
    if found.leaves_library_out {
        lists.with_environment(|environment| leave_library_out(call, environment, variables));
    }
    if !(arguments.is_empty() && variables.is_empty()) {
        lists.amend(&arguments, variables);
    }
    remedy?.confine.filter(|_| settings.mode == Mode::On)
}

/// Whether the new program would load this library, if it could. If not, its environment stays as it is.
fn has_library(call: &Call<impl System>, environment: &dyn Environment) -> bool {
    !call.state.is_in_ld_preload || preload_list::has(environment, call.kernel.library_path().to_bytes())
}

fn leave_library_out(call: &Call<impl System>, environment: &dyn Environment, to: &mut Variables) -> Option<()> {
    let (library, name) = (call.kernel.library_path().to_bytes(), preload_list::VARIABLE.as_bytes());
    preload_list::has(environment, library).then(|| to.push_all(&[name, b"="]))??;
    let start = to.len();
    preload_list::push_others(environment, library, to)?;
    if to.len() == start {
        to.truncate(start - 1);
    }
    to.push(b"\0")
}

/// `TAMER_FOLLOW`: adds what a cleared environment has lost. A container runtime's child would not find the library.
#[inline(never)]
fn follow(call: &Call<impl System>, environment: &dyn Environment, to: &mut Variables) -> Option<()> {
    let (state, has_library) = (call.state, has_library(call, environment));
    let path = CStr::from_bytes_until_nul(&state.carried).ok()?;
    let has_lost_nothing = has_library && environment.has("TAMER_FOLLOW");
    let is_wanted =
        !has_lost_nothing && !callers::program_sees_host(&state.settings, state.names()) && call.kernel.can_read(path);
    is_wanted.then_some(())?;
    if !has_library {
        let others = environment.get(preload_list::VARIABLE).unwrap_or_default();
        to.push_all(&[b"LD_PRELOAD=", path.to_bytes(), if others.is_empty() { b"" } else { b":" }, others, b"\0"])?;
    }
    let is_set = |entry: &[u8]| Some(environment.has(str::from_utf8(split_once(entry, b'=')?.0).ok()?));
    let entries = state.carried.split_inclusive(|&byte| byte == 0).skip(1);
    entries.filter(|entry| is_set(entry) == Some(false)).for_each(|entry| _ = to.push(entry));
    Some(())
}

#[inline(never)]
fn announce(call: &Call<impl System>, asker: &Asker, program: &Program, remedy: &Remedy, budget: &Budget) {
    let (logger, mask) = (Logger { settings: asker.settings, ..call.logger() }, asker.mask);
    let (kind, gets) = match logger.settings.mode {
        _ if remedy.warns => (Kind::Unreached, ""),
        Mode::Observe => (Kind::Observed, "would get"),
        _ if matches!(budget.bound, Bound::Tasks { .. }) => (Kind::Cut, "gets"),
        _ => (Kind::Fitted, "gets"),
    };
    let (name, key) = (Lossy(program.names[0]), mix(hash(program.names[0]), kind as u64));
    let Some(tally) = logger.wants(kind).then(|| logger.count(kind, key)).flatten() else { return };
    let write = |what: core::fmt::Arguments, cause: &dyn Cause| {
        let event = Event::new(kind, what, cause);
        logger.write_first(Some(tally), &Event { call: call.name, caller: &call.caller_name(), ..event });
    };
    if remedy.warns {
        let barrier = program.executable.linkage.barrier().unwrap_or_default();
        let fix = "Set TAMER_STATIC=confine to restrict its CPU affinity.";
        let cause = |to: Explainer| budget.explain(&mut |code, why, _| to(code, why, format_args!("{fix}")));
        let what = format_args!("{name} {barrier}, so it sees {mask} CPUs where the budget is {}", budget.cpus);
        write(what, &WithFigures(&cause, budget.figures()));
    } else {
        write(format_args!("{name} {gets} {remedy}"), budget);
    }
}
