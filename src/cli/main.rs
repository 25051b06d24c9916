//! The `tamer` command. It shares the library's limits and policy, and has none of its hooks.
//!
//! It has a C `main`, since Rust's own start-up ignores SIGPIPE and opens closed standard descriptors, and `tamer run`
//! must hand both on as it found them.
#![cfg_attr(not(test), no_main)]
#![deny(unsafe_code)]

mod args;
mod cgroups;
mod confine;
mod doctor;
mod executable;
mod library;
mod placement;
mod report;
mod run;
mod style;
mod subject;
mod tasks;

use args::{Action, Cli, WRONG_CALL};
use clap::{CommandFactory, Parser};
use std::ffi::c_int;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use style::say;

#[allow(unsafe_code)]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> c_int {
    let result = match Cli::try_parse() {
        Ok(cli) => act(cli.action),
        Err(error) => args::explain(&error),
    };
    let flushed = result.and_then(|status| Ok(io::stdout().flush().map(|()| status)?));
    c_int::from(flushed.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        WRONG_CALL
    }))
}

fn act(action: Action) -> anyhow::Result<u8> {
    match action {
        Action::Run(options) => return run::run(&options),
        Action::Doctor(options) => return doctor::doctor(&options),
        Action::Confine(options) => confine::confine(&options)?,
        Action::Report { json, files } => report::report(&files, json)?,
        Action::Lib { copy_to } => {
            let warn = |why: &str, folder: &Path| {
                say(format_args!("{why}; using {}. {}.", folder.display(), library::HOW_TO_CHOOSE_FOLDER))
            };
            let path = copy_to.map_or_else(|| library::find(warn), |folder| library::copy_to(&folder))?;
            io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        Action::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "tamer", &mut io::stdout())
        }
        Action::Man { to: Some(folder) } => clap_mangen::generate_to(Cli::command(), folder)?,
        Action::Man { to: None } => clap_mangen::Man::new(Cli::command()).render(&mut io::stdout())?,
    }
    Ok(0)
}
