//! Starting a program.
//!
//! This may run in the child of a `vfork`, so it leaves the state as it is: no budget is kept and no caller is looked
//! up. The usual program costs a `stat` and one read, and no limit is read for it.

use super::call::Call;
use super::hand_on::{cpus_handed_on, with_mask_handed_on};
use super::journal::Journal;
use crate::errno::Errno;
use crate::kernel::{Kernel, Lists};
use crate::limits::environment::Environment;
use crate::limits::executable::{self, Executable, Linkage, ProgramPath};
use crate::limits::launcher::Launch;
use crate::log::{Cause, Event, Kind, Tell};
use crate::policy::budget::{Asker, Bound, Budget};
use crate::policy::callers;
use crate::policy::start::{Program, Remedy, Setting};
use crate::settings::{Mode, PREFIX, Settings};
use crate::text::{Lossy, Text, file_name, hash, mix, split_once};
use bytemuck::Zeroable;
use core::ffi::CStr;
use core::fmt::Write;
use core::mem::MaybeUninit;

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// To be looked for in `PATH`.
    Name(&'a [u8]),
    /// A descriptor or `AT_FDCWD`, and a path from it that may be empty.
    At(i32, &'a [u8]),
}

/// Amends `lists` as the program needs, and gives how many CPUs it is to be confined to, for `launch`.
#[inline(never)]
pub fn prepare(call: &Call<impl Kernel>, target: Target, lists: &mut impl Lists) -> Option<usize> {
    call.may_look_at_programs().then_some(())?;
    let found = find(call, target);
    let found = found.as_ref()?;
    call.kernel.with_scratch(|scratch| plan(call, found, scratch, lists))?
}

/// Calls the real function. A program whose lists no longer fit is started with its own.
pub fn launch<L: Lists>(
    call: &Call<impl Kernel>,
    confine: Option<usize>,
    lists: &mut L,
    real: impl Fn(&L) -> Result<(), Errno>,
) -> Result<(), Errno> {
    with_mask_handed_on(call, confine, || match real(lists) {
        Err(Errno::E2BIG) if lists.revert() => real(lists),
        result => result,
    })
}

/// A program that may need something.
struct Found {
    executable: Executable,
    file: Text<64>,
    interpreter: Text<64>,
}

#[inline(never)]
fn find(call: &Call<impl Kernel>, target: Target) -> Option<Found> {
    let mut path = ProgramPath::new();
    match target {
        Target::At(libc::AT_FDCWD, name) | Target::At(_, name @ [b'/', ..]) => path.set(name),
        Target::At(folder, name) => {
            write!(path, "/proc/self/fd/{folder}").ok()?;
            path.push_all(&[if name.is_empty() { b"" } else { b"/" }, name])
        }
        Target::Name(name) => call.kernel.with_environment(|environment| {
            let mut search = |folders: Option<&[u8]>| executable::search(call.kernel, name, folders, &mut path);
            environment.get("PATH").map(|folders| search(Some(folders))).unwrap_or_else(|| search(None))
        }),
    }?;
    let file = Text::tail_of(file_name(&path));
    let executable = Executable::inspect(call.kernel, &mut path)?;
    let is_of_interest = call.state.settings.follow || Program::may_need_help(&executable, [&file, b""]);
    // Nothing is ever added for a program that gains privileges.
    (is_of_interest && !executable.has_set_id_bit() && !call.kernel.has_file_capabilities(path.as_c_str()))
        .then(|| Found { executable, file, interpreter: Text::tail_of(file_name(&path)) })
}

type Variables = Text<8192>;

#[derive(Zeroable)]
struct Scratch {
    settings: MaybeUninit<Settings>,
    launch: MaybeUninit<Launch>,
    variables: MaybeUninit<Variables>,
    budget: MaybeUninit<Budget>,
}

/// The new program is judged by the settings in its own environment, as it would judge itself.
#[inline(never)]
fn plan(call: &Call<impl Kernel>, found: &Found, scratch: &mut Scratch, lists: &mut impl Lists) -> Option<usize> {
    let (settings, variables) = (scratch.settings.write(Settings::DEFAULT), scratch.variables.write(Text::new()));
    let (launch, mut arguments) = (scratch.launch.write(Launch::NONE), Text::<32>::new());
    let remedy = lists.with_environment(|environment| {
        let is_followed = follow(call, found, environment, variables).is_some();
        (is_followed || has_library(call, environment)).then_some(())?;
        let mut apply = |entry: &[u8]| {
            split_once(entry, b'=').map(|(name, value)| settings.apply(name, value));
        };
        variables.split(|&byte| byte == 0).for_each(&mut apply);
        environment.for_each(PREFIX, &mut apply);
        if is_followed && (!settings.follow || settings.mode == Mode::Off) {
            variables.truncate(0);
            return None;
        }
        let second = if found.executable.is_script {
            &found.interpreter
        } else {
            file_name(lists.argument(0).unwrap_or_default())
        };
        let has_argument = &|test: &dyn Fn(&[u8]) -> bool| (1..).map_while(|index| lists.argument(index)).any(test);
        let program = Program { executable: found.executable, names: [&found.file, second], environment, has_argument };
        program.is_to_be_fitted(settings).then_some(())?;
        launch.read(environment, call.kernel);
        fit(call, &program, settings, launch, scratch.budget.write(Budget::UNBOUNDED))
    });
    (settings.mode == Mode::On).then_some(())?;
    let _ = match remedy {
        Some(Remedy::Set(Setting::Variable(name), cpus)) => write!(variables, "{name}={cpus}\0"),
        Some(Remedy::Set(Setting::Flag(flag), cpus)) => write!(arguments, "{flag}\0{cpus}\0"),
        _ => Ok(()),
    };
    if !(arguments.is_empty() && variables.is_empty()) {
        lists.amend(&arguments, variables);
    }
    if let Some(Remedy::Confine(cpus)) = remedy { Some(cpus) } else { None }
}

/// Whether the new program would load this library, if it could. If not, its environment stays as it is.
fn has_library(call: &Call<impl Kernel>, environment: &dyn Environment) -> bool {
    call.state.preloaded_as.is_none_or(|name| preloads(environment, name))
}

pub(super) fn preloads(environment: &dyn Environment, name_hash: u64) -> bool {
    let is_listed =
        |list: &[u8]| list.split(|byte| b" :".contains(byte)).any(|path| hash(file_name(path)) == name_hash);
    environment.get("LD_PRELOAD").is_some_and(is_listed)
}

/// `TAMER_FOLLOW`: adds what a cleared environment has lost. A container runtime's child would not find the library.
#[inline(never)]
fn follow(call: &Call<impl Kernel>, found: &Found, environment: &dyn Environment, to: &mut Variables) -> Option<()> {
    let (state, has_library) = (call.state, has_library(call, environment));
    let path = CStr::from_bytes_until_nul(&state.carried).ok()?;
    let is_wanted = !(has_library && environment.has("TAMER_FOLLOW"))
        && found.executable.linkage != Linkage::Foreign
        && !callers::program_sees_host(&state.settings, state.names())
        && call.kernel.stat(path).is_some();
    is_wanted.then_some(())?;
    if !has_library {
        let mut put =
            |separator: &[u8], others: &[u8]| to.push_all(&[b"LD_PRELOAD=", path.to_bytes(), separator, others, b"\0"]);
        environment.get("LD_PRELOAD").map(|others| put(b":", others)).unwrap_or_else(|| put(b"", b""))?;
    }
    for entry in state.carried.split_inclusive(|&byte| byte == 0).skip(1) {
        if split_once(entry, b'=')
            .and_then(|(name, _)| str::from_utf8(name).ok())
            .is_some_and(|name| !environment.has(name))
        {
            to.push(entry);
        }
    }
    Some(())
}

#[inline(never)]
fn fit(
    call: &Call<impl Kernel>,
    program: &Program,
    settings: &Settings,
    launch: &Launch,
    budget: &mut Budget,
) -> Option<Remedy> {
    let mask = cpus_handed_on(call)?;
    let asker = Asker { executable: Some(program.executable.file.id), ..Asker::new(mask, settings, launch) };
    budget.fit(&call.process(), &asker);
    let remedy = program.remedy(settings, budget, mask)?;
    announce(call, &Journal { settings, ..call.journal() }, program, remedy, budget, mask);
    Some(remedy)
}

#[inline(never)]
fn announce<K: Kernel>(
    call: &Call<K>,
    journal: &Journal<K>,
    program: &Program,
    remedy: Remedy,
    budget: &Budget,
    mask: usize,
) {
    let (kind, gets) = match (remedy, journal.settings.mode) {
        (Remedy::Warn, _) => (Kind::Unreached, ""),
        (_, Mode::Observe) => (Kind::Observed, "would get"),
        _ if matches!(budget.bound, Bound::Tasks { .. }) => (Kind::Cut, "gets"),
        _ => (Kind::Fitted, "gets"),
    };
    let (name, key) = (Lossy(program.names[0]), mix(hash(program.names[0]), kind as u64));
    let Some(tally) = journal.wants(kind).then(|| journal.count(kind, key)).flatten() else { return };
    let write = |what: core::fmt::Arguments, cause: &dyn Cause| {
        let event = Event::at_start(kind, what, cause);
        journal.write_first(Some(tally), &Event { call: call.name, caller: &call.caller_name(), ..event });
    };
    if remedy == Remedy::Warn {
        let barrier = program.executable.linkage.barrier().unwrap_or_default();
        let fix = "Set TAMER_STATIC=confine to narrow its mask, or TAMER_STATIC=off to say nothing.";
        let cause = |to: Tell| budget.tell(&mut |code, why, _| to(code, why, format_args!("{fix}")));
        write(format_args!("{name} {barrier}, so it sees {mask} CPUs where the budget is {}", budget.cpus), &cause);
    } else {
        write(format_args!("{name} {gets} {remedy}"), budget);
    }
}
