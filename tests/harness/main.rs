//! Runs the cases of `tests/cases`: real programs under real limits, without the library and then with it.
//!
//! A case that can't run here is reported as ignored, with the reason. Where `CI` is set, it fails instead.
//! `TEST_CASES` names another folder of cases, and `TEST_BUILD` a folder with another build, such as an earlier release.

mod case;
mod needs;
mod platform;
mod workbench;

use case::Case;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use platform::PLATFORMS;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::{env, fs};
use workbench::Workbench;

/// How many cases were skipped for each reason.
static SKIPPED: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

fn main() -> ExitCode {
    let folder = workbench::scratch_folder();
    let benches = PLATFORMS.each_ref().map(|platform| Arc::new(Workbench::new(platform, &folder)));
    let cases = workbench::source(&env::var("TEST_CASES").unwrap_or("tests/cases".into()));
    let mut files: Vec<_> = fs::read_dir(cases).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let mut trials = Vec::new();
    for file in files {
        let cases: BTreeMap<String, Case> = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        for (name, case) in cases.into_iter().flat_map(|(name, case)| case.variants(&name)) {
            for bench in benches.iter().filter(|bench| case.is_for(bench.platform)) {
                let name = format!("{}{}.{name}", bench.platform.prefix(), file.file_stem().unwrap().display());
                let (case, bench) = (case.clone(), bench.clone());
                trials.push(Trial::ignorable_test(name, move || run(&case, &bench)));
            }
        }
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    fs::remove_dir_all(folder).unwrap();
    print_skipped();
    conclusion.exit_code()
}

fn run(case: &Case, bench: &Workbench) -> Result<Completion, Failed> {
    match case.prepare(bench) {
        Ok(()) => Ok(case.run(bench).map(|()| Completion::Completed)?),
        Err(missing) if env::var_os("CI").is_some() => Err(format!("CI skips nothing: {missing}").into()),
        Err(missing) => {
            *SKIPPED.lock().unwrap().entry(missing.clone()).or_default() += 1;
            Ok(Completion::ignored_with(missing))
        }
    }
}

fn print_skipped() {
    let mut reasons = Vec::from_iter(SKIPPED.lock().unwrap().clone());
    reasons.sort_by_key(|&(_, count)| Reverse(count));
    if !reasons.is_empty() {
        println!("Skipped {} cases:", reasons.iter().map(|(_, count)| count).sum::<usize>());
    }
    for (reason, count) in reasons {
        println!("{count:6}  {reason}");
    }
}
