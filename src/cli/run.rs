//! `tamer run`: becomes the program, so that its pid, signals and exit status are its own.

use crate::args::RunOptions;
use crate::executable::Inspected;
use crate::placement::Ranking;
use crate::subject::{Environment, Subject, entries, is_tamer};
use crate::{library, say};
use anyhow::{Result, anyhow};
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tamer_core::cpus::Cpus;
use tamer_core::limits::executable::{Linkage, ProgramPath, search};
use tamer_core::log::Level;
use tamer_core::policy::budget::{Asker, Budget};
use tamer_core::policy::callers::{self, Names};
use tamer_core::policy::start::{Program, Remedy, Setting};
use tamer_core::settings::{Mode, OutOfReach};
use tamer_core::text::file_name;
use tamer_sys::{Linux, sched};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(options: &RunOptions) -> Result<u8> {
    let flags = options.settings.0.iter().map(|(name, value)| (name.into(), value.clone()));
    let subject = Subject::new(None, std::env::vars_os().chain(flags).collect())?;
    let (mut command, mut environment) = (options.command.clone(), subject.environment.clone());
    let (program, mut path) = (Path::new(&options.command[0]), ProgramPath::new());
    let folders = subject.variable("PATH").map(OsStrExt::as_bytes);
    let found =
        Inspected::of(search(&Linux, command[0].as_bytes(), folders, &mut path).map(|()| path).unwrap_or_default());

    // The other architecture's loader would only complain.
    if found.executable.is_none_or(|executable| executable.linkage != Linkage::Foreign) {
        environment.insert("LD_PRELOAD".into(), preloads(&subject)?);
    }
    let (settings, names) = (&subject.settings, [file_name(program.as_os_str().as_bytes()), file_name(&found.path)]);
    if settings.mode != Mode::Off && callers::is_selected(settings, names) {
        let remedies = remedies(&subject, &found, names, options);
        if settings.mode == Mode::On {
            remedies.iter().try_for_each(|&remedy| apply(remedy, &subject, &mut command, &mut environment))?;
        }
        let is_wanted = settings.log >= Some(Level::Warn) && settings.out_of_reach != OutOfReach::Off;
        if let Some(barrier) = found.barrier().filter(|_| is_wanted) {
            let outcome = describe(&subject, &found, &remedies);
            say(format_args!("{} {barrier}, so a preload can't reach it; {outcome}.", program.display()));
        }
    }

    let error = exec(&command, &environment)?;
    say(format_args!("cannot run {}: {error}", program.display()));
    Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}

/// The library goes first: preloads such as uid_wrapper call libc directly, and would bypass one that came after them.
fn preloads(subject: &Subject) -> Result<OsString> {
    let ours = subject.preloads().find(|path| is_tamer(path)).map_or_else(library::find, |path| Ok(path.into()))?;
    let others = subject.preloads().filter(|path| !is_tamer(path));
    Ok([&*ours].into_iter().chain(others).map(Path::as_os_str).collect::<Vec<_>>().join(":".as_ref()))
}

/// What the library would do as it started the program, and what `--confine` does for any program.
fn remedies(subject: &Subject, found: &Inspected, names: Names, options: &RunOptions) -> Vec<Remedy> {
    let (settings, entries) = (&subject.settings, entries(&subject.environment));
    let asker = Asker { executable: found.executable.map(|it| it.file.id), ..subject.asker() };
    let budget = std::cell::LazyCell::new(|| Budget::work_out(&subject.process, &asker));
    let needed = found.executable.filter(|_| !found.gains_privileges).and_then(|executable| {
        let has_argument = &|test: &dyn Fn(&[u8]) -> bool| options.command[1..].iter().any(|it| test(it.as_bytes()));
        let program = Program { executable, names, environment: &&entries[..], has_argument };
        program.is_to_be_fitted(settings).then(|| program.remedy(settings, &budget, asker.mask))?
    });
    let asked_for = options.confine.then(|| Remedy::Confine(budget.cpus)).filter(|&it| Some(it) != needed);
    needed.filter(|&it| it != Remedy::Warn).into_iter().chain(asked_for).collect()
}

fn apply(remedy: Remedy, subject: &Subject, command: &mut Vec<OsString>, environment: &mut Environment) -> Result<()> {
    match remedy {
        Remedy::Set(Setting::Variable(name), cpus) => _ = environment.insert(name.into(), cpus.to_string().into()),
        Remedy::Set(Setting::Flag(flag), cpus) => _ = command.splice(1..1, [flag.into(), cpus.to_string().into()]),
        Remedy::Confine(cpus) if cpus < subject.mask.count() => {
            let mask = Ranking::now(&[], &[]).best(&subject.mask, cpus);
            sched::set_affinity(0, &mask).map_err(|error| anyhow!("cannot narrow the affinity mask: {error}"))?;
        }
        Remedy::Confine(_) | Remedy::Warn => {}
    }
    Ok(())
}

fn describe(subject: &Subject, found: &Inspected, remedies: &[Remedy]) -> String {
    let is_go = found.executable.is_some_and(|executable| executable.go.is_some());
    match remedies.last() {
        Some(remedy) if subject.settings.mode == Mode::On => format!("it gets {remedy}"),
        Some(remedy) => format!("it would get {remedy}"),
        None if is_go && subject.variable("GOMAXPROCS").is_some() => "it keeps its GOMAXPROCS".into(),
        None if is_go => "it needs no GOMAXPROCS here".into(),
        None => "tamer run --confine narrows its real mask".into(),
    }
}

/// std's own `exec` resets SIGPIPE.
#[allow(unsafe_code)]
fn exec(command: &[OsString], environment: &Environment) -> Result<io::Error> {
    let arguments = command.iter().map(|argument| CString::new(argument.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let variables = entries(environment).into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let [argv, envp] = [&arguments, &variables]
        .map(|list| list.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    // SAFETY: both are null-ended arrays of strings that outlive the call.
    unsafe { libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr()) };
    Ok(io::Error::last_os_error())
}
