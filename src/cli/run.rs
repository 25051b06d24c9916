//! `tamer run`: becomes the program, so that its pid, signals and exit status are its own.

use crate::args::RunOptions;
use crate::executable::{Barrier, Executable};
use crate::style::plural;
use crate::subject::{Environment, Subject, entry};
use crate::{library, say};
use anyhow::{Result, anyhow};
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tamer_core::cpus::{Cpus, insert};
use tamer_core::log::Level;
use tamer_core::policy::callers;
use tamer_core::settings::Mode;
use tamer_core::text::file_name;
use tamer_sys::sched;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(options: &RunOptions) -> Result<u8> {
    let flags = options.settings.0.iter().map(|(name, value)| (name.into(), value.clone()));
    let subject = Subject::new(None, std::env::vars_os().chain(flags).collect())?;
    let (program, mut environment) = (Path::new(&options.command[0]), subject.environment.clone());
    let executable = which::which(program).map(|path| Executable::inspect(&path)).unwrap_or_default();

    // The other architecture's loader would only complain.
    if !subject.preloads_tamer() && executable.barrier != Some(Barrier::OtherArchitecture) {
        let library = library::find()?.into_os_string();
        let preloads: Vec<_> = subject.variable("LD_PRELOAD").into_iter().chain([&*library]).collect();
        environment.insert("LD_PRELOAD".into(), preloads.join(":".as_ref()));
    }
    let name = file_name(program.as_os_str().as_bytes());
    if subject.settings.mode != Mode::Off && callers::is_selected(&subject.settings, [name, name]) {
        let remedy = fit_from_outside(&subject, &executable, options.confine, &mut environment)?;
        if let Some(barrier) = executable.barrier.filter(|_| subject.settings.log >= Some(Level::Warn)) {
            say(format_args!("{} {}, so a preload can't reach it; {remedy}.", program.display(), barrier.describe()));
        }
    }

    let error = exec(&options.command, &environment)?;
    say(format_args!("cannot run {}: {error}", program.display()));
    Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
}

/// Does what needs no preload, and says what that was.
fn fit_from_outside(
    subject: &Subject,
    executable: &Executable,
    confine: bool,
    environment: &mut Environment,
) -> Result<String> {
    if !confine && !executable.is_go {
        return Ok("tamer run --confine narrows its real mask".into());
    }
    let (cpus, acts) = (subject.budget().cpus, subject.settings.mode == Mode::On);
    let sets_go = executable.is_go && subject.variable("GOMAXPROCS").is_none();
    if acts && sets_go {
        environment.insert("GOMAXPROCS".into(), cpus.to_string().into());
    }
    if acts && confine {
        let mask = confined(&subject.mask, cpus, sched::current_cpu().unwrap_or(0) as usize);
        sched::set_own_affinity(&mask).map_err(|error| anyhow!("--confine cannot set the affinity mask: {error}"))?;
    }
    let gets = if acts { "gets" } else { "would get" };
    Ok(match (confine, sets_go) {
        (true, _) => format!("it {gets} a mask of {}", plural(cpus as u64, "CPU")),
        (false, true) => format!("it {gets} GOMAXPROCS={cpus}"),
        (false, false) => "it keeps its GOMAXPROCS".into(),
    })
}

/// `count` CPUs of `mask`, from the one that the scheduler chose for us. The first few would be every job's choice.
fn confined(mask: &[u8], count: usize, current: usize) -> Vec<u8> {
    let mut narrow = vec![0; mask.len()];
    mask.cpus().cycle().skip(mask.count_below(current)).take(count).for_each(|cpu| insert(&mut narrow, cpu));
    narrow
}

/// std's own `exec` resets SIGPIPE.
#[allow(unsafe_code)]
fn exec(command: &[OsString], environment: &Environment) -> Result<io::Error> {
    let arguments = command.iter().map(|argument| CString::new(argument.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let variables =
        environment.iter().map(|(name, value)| CString::new(entry(name, value))).collect::<Result<Vec<_>, _>>()?;
    let [argv, envp] = [&arguments, &variables]
        .map(|list| list.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    // SAFETY: both are null-ended arrays of strings that outlive the call.
    unsafe { libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr()) };
    Ok(io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confined_mask_starts_at_the_current_cpu_and_wraps() {
        assert_eq!(confined(&[0b0110_1100], 2, 3), [0b0010_1000]);
        assert_eq!(confined(&[0b0110_1100], 3, 6), [0b0100_1100]);
    }
}
