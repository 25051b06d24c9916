//! One case. `docs/testing.md` describes the fields.

use crate::needs;
use crate::platform::Platform;
use crate::workbench::Workbench;
use regex::Regex;
use serde::Deserialize;

/// The rig's own failure, and a command that is not there.
const RIG_FAILED: [i32; 2] = [125, 127];
const TIMED_OUT: i32 = 124;

/// A count of 1 on a machine with two CPUs, for which every limit has to be read. A quota of 1 alone gives 2, which is
/// libc's own answer there, and would leave the hooks nothing to do.
const ONE_CPU: &str = "limited --quota 1 --pids 2000 -- env TAMER_THREADS_PER_CPU=2000";

/// Proves that the case's shell has the library, and starts no process for it. `check.h` proves it for a C test.
const IS_LOADED: &str = r#"while read -r mapping; do case $mapping in */libtamer.so) break; esac; done </proc/self/maps
[ "$mapping" ] || { echo "the library was not loaded" >&2; exit 125; }
"#;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Bare {
    Fails,
    Passes,
    /// It passes, and prints the same with the library.
    Same,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    each: Vec<String>,
    under: String,
    command: String,
    script: String,
    bare: Option<Bare>,
    symptom: Option<String>,
    settings: Vec<String>,
    status: i32,
    stdout: String,
    never: Option<String>,
    log: Vec<String>,
    max_log_lines: Option<usize>,
    fixed_by: Option<String>,
    seconds: Option<u32>,
    needs: Vec<String>,
    portable: bool,
    not_on: Vec<String>,
}

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?m){text}")).unwrap()
}

impl Case {
    /// The case under its name or, if it has `each`, one for every item, which stands wherever `{each}` does.
    pub fn variants(mut self, name: &str) -> Vec<(String, Self)> {
        self.under = self.under.replace("ONE_CPU", ONE_CPU);
        if self.each.is_empty() {
            return vec![(name.into(), self)];
        }
        let variant = |item: &String| {
            let mut case = self.clone();
            let texts = [&mut case.under, &mut case.command, &mut case.script, &mut case.stdout];
            for text in texts.into_iter().chain(&mut case.settings).chain(&mut case.log).chain(&mut case.symptom) {
                *text = text.replace("{each}", item);
            }
            (format!("{name}.{item}"), case)
        };
        self.each.iter().map(variant).collect()
    }

    pub fn is_for(&self, platform: &Platform) -> bool {
        platform.release.is_none() || (self.portable && !self.not_on.iter().any(|name| name == platform.name))
    }

    /// Builds what the case uses, or says what is missing.
    pub fn prepare(&self, bench: &Workbench) -> Result<(), String> {
        let text = [&self.under, &self.command, &self.script].map(String::as_str).join("\n");
        bench.install()?;
        self.needs.iter().try_for_each(|need| needs::check_named(bench, need))?;
        needs::check_implied(bench, &text)?;
        pattern(r"\./([\w.]+)").captures_iter(&text).try_for_each(|found| bench.build(&found[1]))
    }

    pub fn run(&self, bench: &Workbench) -> Result<(), String> {
        let preload =
            if bench.platform.emulator.is_some() { "QEMU_SET_ENV=LD_PRELOAD=$LIBRARY" } else { "LD_PRELOAD=$LIBRARY" };
        let variables = format!("{} {}", if self.bare.is_some() { preload } else { "" }, self.settings.join(" "));
        let run_bare = || self.bare.map(|_| self.execute(bench, &self.under, "")).transpose();
        // A cgroup that overflows can drop and reread its own cached files until the time-out, with no kill. So the
        // run that fits goes first, and the program's files are then in the cache on another cgroup's account.
        let (outcome, bare) = if self.bare == Some(Bare::Fails) && self.under.contains("--memory") {
            (self.execute(bench, &self.under, &variables)?, run_bare()?)
        } else {
            let bare = run_bare()?;
            (self.execute(bench, &self.under, &variables)?, bare)
        };
        self.check_program(&outcome, self.status).and_then(|()| self.check_log(&outcome))?;
        if let Some(bare) = &bare {
            self.check_bare(bare).map_err(|fault| format!("without the library: {fault}"))?;
        }
        if let Some(bare) = bare.filter(|bare| self.bare == Some(Bare::Same) && bare.stdout != outcome.stdout) {
            let differing = bare.stdout.lines().zip(outcome.stdout.lines()).filter(|(without, with)| without != with);
            return Err(format!("differs, without and with the library: {:#?}", Vec::from_iter(differing.take(3))));
        }
        match self.fixed_by.as_ref().map(|under| self.execute(bench, under, &variables)).transpose()? {
            Some(fixed) if fixed.status != 0 || fixed.log().count() > 0 => Err(fixed.fault("the fix does not work")),
            _ => Ok(()),
        }
    }

    fn execute(&self, bench: &Workbench, under: &str, variables: &str) -> Result<Outcome, String> {
        let body = if self.script.is_empty() {
            format!("exec {}", self.command)
        } else {
            format!("set -e; fails() {{ ! \"$@\"; }}\n{}", self.script)
        };
        let body = if variables.starts_with("LD_PRELOAD=") { format!("{IS_LOADED}{body}") } else { body };
        let (seconds, body) = (self.seconds.unwrap_or(60), shlex::try_quote(&body).unwrap());
        let dashes = if pattern("^(limited|widevm)").is_match(under) && !under.contains(" -- ") { "--" } else { "" };
        let under = needs::for_this_user(under);
        let output = bench.shell(&format!(
            "ulimit -c 0; exec setsid -w timeout -k 5 {seconds} {under} {dashes} env {variables} sh -c {body}"
        ));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        let outcome = Outcome { status: output.status.code().unwrap_or(-1), stdout, stderr };
        if RIG_FAILED.contains(&outcome.status) && outcome.status != self.status {
            Err(outcome.fault("cannot run"))
        } else {
            Ok(outcome)
        }
    }

    /// A failure for another reason, such as a time-out on a slow host, would prove nothing.
    fn check_bare(&self, outcome: &Outcome) -> Result<(), String> {
        match (self.bare, self.check_program(outcome, 0), &self.symptom) {
            (Some(Bare::Fails), Ok(()), _) => Err("it passes, so the case proves nothing".into()),
            // It ran to its end, and printed what `stdout` or `never` rules out.
            (Some(Bare::Fails), _, None) if outcome.status == 0 => Ok(()),
            (Some(Bare::Fails), _, None) => Err(outcome.fault("it fails, but the case has no symptom")),
            (Some(Bare::Fails), _, Some(symptom)) if pattern(symptom).is_match(&outcome.all()) => Ok(()),
            (Some(Bare::Fails), _, Some(symptom)) => Err(outcome.fault(&format!("it fails, but not with /{symptom}/"))),
            (_, result, _) => result,
        }
    }

    fn check_program(&self, outcome: &Outcome, status: i32) -> Result<(), String> {
        if outcome.status != status {
            Err(outcome.fault(&format!("exit status {}, not {status}", outcome.status)))
        } else if !pattern(&self.stdout).is_match(&outcome.stdout) {
            Err(outcome.fault(&format!("stdout does not match /{}/", self.stdout)))
        } else if let Some(never) = self.never.as_ref().filter(|never| pattern(never).is_match(&outcome.stderr)) {
            Err(outcome.fault(&format!("stderr matches /{never}/")))
        } else {
            Ok(())
        }
    }

    fn check_log(&self, outcome: &Outcome) -> Result<(), String> {
        if let Some(wanted) = self.log.iter().find(|wanted| !outcome.log().any(|line| pattern(wanted).is_match(line))) {
            Err(outcome.fault(&format!("no log line matches /{wanted}/")))
        } else if outcome.log().count() > self.max_log_lines.unwrap_or(50) {
            Err(outcome.fault("too many log lines"))
        } else {
            Ok(())
        }
    }
}

impl Outcome {
    fn ending(&self) -> String {
        if self.status == TIMED_OUT { "timed out".into() } else { format!("exit status {}", self.status) }
    }

    /// What a symptom is looked for in.
    fn all(&self) -> String {
        format!("{}{}\n{}", self.stdout, self.stderr, self.ending())
    }

    fn log(&self) -> impl Iterator<Item = &str> {
        self.stderr.lines().filter(|line| line.starts_with("tamer"))
    }

    fn fault(&self, what: &str) -> String {
        let tail =
            |text: &str| text.lines().skip(text.lines().count().saturating_sub(12)).collect::<Vec<_>>().join("\n");
        format!("{what}\n--- stdout\n{}\n--- stderr\n{}\n--- {}", tail(&self.stdout), tail(&self.stderr), self.ending())
    }
}
