//! `tamer run`: becomes the program, so that its pid, signals and exit status are its own.

use crate::args::RunOptions;
use crate::executable::Inspected;
use crate::placement::Ranking;
use crate::subject::{Environment, Subject, entries, is_tamer};
use crate::{library, say};
use anyhow::{Result, anyhow};
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tamer_core::budget::fit::{Asker, Budget};
use tamer_core::call::callers::{self, Names};
use tamer_core::cpus::Cpus;
use tamer_core::explain;
use tamer_core::log::{Cause, Event, Explainer, Kind, Logger, System, WithFigures};
use tamer_core::settings::{ADDED, Mode, OutOfReach, Settings};
use tamer_core::start::executable::{ProgramPath, search};
use tamer_core::start::remedy::{Program, Remedy};
use tamer_core::start::{added, preload_list};
use tamer_core::state::State;
use tamer_core::text::{Text, file_name};
use tamer_sys::{Linux, sched};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(options: &RunOptions) -> Result<u8> {
    let flags = options.settings.0.iter().map(|(name, value)| (name.into(), anchored(name, value)));
    let subject = Subject::new(None, without_added(std::env::vars_os().chain(flags).collect()))?;
    let (mut command, mut environment) = (options.command.clone(), subject.environment.clone());
    let (program, mut path) = (Path::new(&options.command[0]), ProgramPath::new());
    let folders = subject.variable("PATH").map(OsStrExt::as_bytes);
    let found =
        Inspected::of(search(&Linux, command[0].as_bytes(), folders, &mut path).map(|()| path).unwrap_or_default());
    let (settings, names) = (&subject.settings, [file_name(program.as_os_str().as_bytes()), file_name(&found.path)]);
    let (entries, linkage) = (entries(&subject.environment), found.executable.map(|it| it.linkage));
    let has_argument = &|test: &dyn Fn(&[u8]) -> bool| options.command[1..].iter().any(|it| test(it.as_bytes()));

    if !preload_list::is_unwanted(names[0], linkage, &&entries[..], has_argument) {
        environment.insert("LD_PRELOAD".into(), preloads(&subject, names)?);
    }
    if settings.mode != Mode::Off {
        with_logger(&subject, names, |logger| logger.create_file());
    }
    if settings.mode != Mode::Off && callers::is_selected(settings, names) {
        let asker = Asker { executable: found.executable.map(|it| it.file.id), ..subject.asker() };
        let budget = std::cell::LazyCell::new(|| subject.budget_for(&asker));
        // What the library would do as it started the program, and what `--confine` does for any program.
        let environment_now = &&entries[..];
        let mut remedy = (found.executable.filter(|_| !found.gains_privileges))
            .map(|executable| Program {
                executable,
                path: &found.path,
                names,
                environment: environment_now,
                has_argument,
            })
            .filter(|program| program.is_to_be_fitted(settings))
            .map_or_else(Remedy::default, |program| program.remedy(&Linux, settings, &budget, asker.mask));
        remedy.confine = remedy.confine.or(options.confine.then(|| budget.cpus));
        if settings.mode == Mode::On {
            apply(&remedy, &subject, &found, &mut command, &mut environment)?;
        }
        if let Some(barrier) = found.barrier().filter(|_| settings.out_of_reach != OutOfReach::Off) {
            let (kind, outcome, fix) = judge(&subject, &found, &remedy, &budget);
            let cause = |to: Explainer| budget.explain(&mut |code, why, _| to(code, why, format_args!("{fix}")));
            let what = format_args!("{} {barrier}, so a preload can't reach it; {outcome}", program.display());
            log(&subject, names, &Event::new(kind, what, &WithFigures(&cause, budget.figures())));
        }
    }

    let error = exec(&command, &environment)?;
    say(format_args!("cannot run {}: {error}", program.display()));
    Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}

/// A job's processes start in many folders, and should share one log. What else the setting may be stays as typed.
fn anchored(name: &str, value: &OsStr) -> OsString {
    let is_as_typed = |value: &OsStr| {
        let mut settings = Settings::DEFAULT;
        settings.apply(name.as_bytes(), value.as_bytes()).is_ok()
            && !value.is_empty()
            && *settings.log_file == *value.as_bytes()
    };
    let absolute = std::path::absolute(value).map(OsString::from).ok();
    absolute.filter(|path| is_as_typed(value) && is_as_typed(path)).unwrap_or_else(|| value.into())
}

/// The library goes first: preloads such as uid_wrapper call libc directly, and would bypass one that came after them.
fn preloads(subject: &Subject, names: Names) -> Result<OsString> {
    let warn = |why: &str, folder: &Path| {
        let cause = |to: Explainer| explain!(to, "library_folder", ("{why}"), ("{}.", library::HOW_TO_CHOOSE_FOLDER));
        log(subject, names, &Event::new(Kind::Started, format_args!("using {}", folder.display()), &cause));
    };
    let present = subject.preloads().find(|path| is_tamer(path));
    let ours = present.map_or_else(|| library::find(warn), |path| Ok(path.into()))?;
    let others = subject.preloads().filter(|path| !is_tamer(path));
    Ok([&*ours].into_iter().chain(others).map(Path::as_os_str).collect::<Vec<_>>().join(":".as_ref()))
}

/// A variable that tamer set for a program further up the tree is not the user's.
fn without_added(mut environment: Environment) -> Environment {
    if let Some(note) = environment.remove(OsStr::new(ADDED)) {
        let entries = entries(&environment);
        added::unchanged(note.as_bytes(), &&entries[..]).for_each(|name| _ = environment.remove(OsStr::new(name)));
    }
    environment
}

fn apply(
    remedy: &Remedy,
    subject: &Subject,
    found: &Inspected,
    command: &mut Vec<OsString>,
    environment: &mut Environment,
) -> Result<()> {
    let (mut arguments, mut variables) = (String::new(), String::new());
    remedy.write(found.executable.map(|it| it.file.id).unwrap_or_default(), &mut arguments, &mut variables)?;
    command.splice(1..1, arguments.split_terminator('\0').map(OsString::from));
    let variables = variables.split_terminator('\0').filter_map(|entry| entry.split_once('='));
    environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
    if let Some(cpus) = remedy.confine.filter(|&cpus| cpus < subject.mask.count()) {
        let mask = Ranking::now(&[], &[]).best(&subject.mask, cpus);
        sched::set_affinity(0, &mask).map_err(|error| anyhow!("cannot narrow the affinity mask: {error}"))?;
    }
    Ok(())
}

/// For a program that no preload reaches: the kind of event, what becomes of the program, and the fix.
fn judge(subject: &Subject, found: &Inspected, remedy: &Remedy, budget: &Budget) -> (Kind, String, &'static str) {
    let (is_go, mask) = (found.executable.is_some_and(|executable| executable.go.is_some()), subject.mask.count());
    let fine = |outcome: &str| (Kind::Started, outcome.into(), "");
    let changes_anything = remedy.confine.is_some() || remedy.settings().next().is_some();
    match subject.settings.mode {
        Mode::On if changes_anything => fine(&format!("it gets {remedy}")),
        _ if changes_anything => (Kind::Observed, format!("it would get {remedy}"), ""),
        _ if is_go && subject.variable("GOMAXPROCS").is_some() => fine("it keeps its GOMAXPROCS"),
        _ if is_go => fine("it needs no GOMAXPROCS here"),
        _ if budget.cpus >= mask => fine("it needs nothing here"),
        _ => {
            let outcome = format!("it sees {mask} CPUs where the budget is {}", budget.cpus);
            (Kind::Unreached, outcome, "tamer run --confine restricts its CPU affinity.")
        }
    }
}

fn log(subject: &Subject, names: Names, event: &Event) {
    with_logger(subject, names, |logger| logger.write(event));
}

/// It writes as the library would in the program.
fn with_logger(subject: &Subject, [program, _]: Names, work: impl FnOnce(&Logger<Linux>)) {
    let mut state = Box::new(State::NEW);
    (state.names, state.stderr) = ([program; 2].map(Text::tail_of), Linux.stderr());
    state.launch = subject.launch.clone();
    work(&Logger { state: &state, kernel: &Linux, settings: &subject.settings });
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
