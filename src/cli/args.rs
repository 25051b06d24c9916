//! The command line.

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, Parser, Subcommand, ValueHint};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use tamer_core::settings::{PREFIX, Settings, VARIABLES};

pub const WRONG_CALL: u8 = 2;

/// Fits a program's thread pools to its container or batch job
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  tamer doctor                  Show the limits here, and what to do about them
  tamer doctor --all            Find the containers and services on this host that are in trouble
  tamer run -- python train.py  Run a program with the library
  LD_PRELOAD=$(tamer lib) make  The same, by hand
  tamer confine --pid 4120      Relieve a throttled service, with no restart
  tamer report tamer.jsonl      Sum up a JSON log

Exit status: 0; 1 if doctor finds a problem; 2 for a usage error or unreadable input.
tamer run exits with the program's status, or 126 or 127 if it can't start the program."
)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program with the library added to LD_PRELOAD
    #[command(after_help = "Examples:
  tamer run -- python train.py
  tamer run --mode observe -- ./server
  tamer run --cpus 4 --log-format json --log-file tamer.jsonl -- mpirun -np 8 ./solver
  tamer run --confine -- ./static-binary")]
    Run(RunOptions),

    /// Show CPU, thread and memory limits, whether they have been hit, and what to do
    #[command(after_help = "Examples:
  tamer doctor
  tamer doctor --all
  tamer doctor --pid 4120
  srun tamer doctor --json")]
    Doctor(DoctorOptions),

    /// Relieve CPU throttling with no restart, by restricting a process to as many CPUs as its quota allows
    #[command(after_help = "Examples:
  tamer confine --pid 4120
  tamer confine --pid 4120 --tree --cpus 2
  tamer confine --pid 4120 --undo")]
    Confine(ConfineOptions),

    /// Sum up tamer's JSON logs by cause and program, worst first
    #[command(after_help = "Examples:
  tamer report tamer-*.jsonl
  kubectl logs my-pod | tamer report
  journalctl -u my.service -o json | tamer report")]
    Report {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Logs written with TAMER_LOG_FORMAT=json, plain or gzipped; - or none is standard input
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },

    /// Print the path of libtamer.so, for LD_PRELOAD
    #[command(after_help = "Examples:
  export LD_PRELOAD=$(tamer lib)
  tamer lib --copy-to /opt/tamer")]
    Lib {
        /// Write libtamer.so into this folder, and print that path
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        copy_to: Option<PathBuf>,
    },

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tamer completions bash)")]
    Completions { shell: clap_complete::Shell },

    /// Print the man page
    #[command(after_help = "Example:\n  tamer man | man -l -")]
    Man {
        /// Write a page for each subcommand into this folder
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        to: Option<PathBuf>,
    },
}

fn positive() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..1 << 31)
}

#[derive(Args)]
pub struct DoctorOptions {
    /// Look at a running process, without disturbing it
    #[arg(long, value_parser = positive(), allow_negative_numbers = true)]
    pub pid: Option<u32>,
    /// Look at every container, service and job (each cgroup), and list those that have a problem, worst first
    #[arg(long, conflicts_with = "pid")]
    pub all: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print metrics, for node_exporter's textfile collector
    #[arg(long, conflicts_with = "json")]
    pub prometheus: bool,
}

#[derive(Args)]
pub struct ConfineOptions {
    /// The process, which must be yours unless you are root
    #[arg(long, value_parser = positive(), allow_negative_numbers = true)]
    pub pid: u32,
    /// How many CPUs to leave it [default: as many as its limits allow]
    #[arg(long, value_name = "N", value_parser = positive(), allow_negative_numbers = true)]
    pub cpus: Option<u32>,
    /// Include all the processes that it has started
    #[arg(long)]
    pub tree: bool,
    /// Give each thread its earlier CPU affinity back
    #[arg(long, conflicts_with = "cpus")]
    pub undo: bool,
}

#[derive(Args)]
pub struct RunOptions {
    /// Restrict the program's CPU affinity to what its limits allow (for static programs, which ignore LD_PRELOAD)
    #[arg(long)]
    pub confine: bool,
    #[command(flatten)]
    pub settings: SettingFlags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// A flag for each variable: `--log-file` sets `TAMER_LOG_FILE`.
pub struct SettingFlags(pub Vec<(&'static str, OsString)>);

fn flag(&[name, default, valid, meaning]: &[&'static str; 4]) -> Arg {
    let check = move |value: OsString| match Settings::check(name.as_bytes(), value.as_bytes()) {
        Ok(()) => Ok(value),
        Err(_) => Err(format!("it must be {valid}")),
    };
    Arg::new(name)
        .long(name[PREFIX.len()..].to_lowercase().replace('_', "-"))
        .value_name("VALUE")
        .value_parser(OsStringValueParser::new().try_map(check))
        .allow_negative_numbers(true)
        .help(format!("{meaning}\n{name}: {valid} [default: {default}]"))
}

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(VARIABLES.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(
            VARIABLES
                .iter()
                .filter_map(|&[name, ..]| Some((name, matches.get_one::<OsString>(name)?.clone())))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Prints help as clap has it, and turns a mistake into one line.
pub fn explain(error: &clap::Error) -> anyhow::Result<u8> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.print()?;
        return Ok(if error.use_stderr() { WRONG_CALL } else { 0 });
    }
    let text = error.to_string();
    let is_news = |part: &&str| !["Usage:", "For more", "  tip: to pass"].iter().any(|start| part.starts_with(start));
    let parts = text.trim_start_matches("error: ").split("\n\n").filter(is_news);
    let parts: Vec<_> = parts.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    anyhow::bail!("{} (see tamer --help)", parts.join("; "))
}
