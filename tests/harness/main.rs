//! Runs the cases of `tests/cases`: real programs under real limits, without the library and then with it.
//!
//! A case that can't run here is reported as ignored, with the reason. Where `CI` is set, it fails instead.

mod case;
mod platform;
mod workbench;

use case::Case;
use libtest_mimic::{Arguments, Completion, Trial};
use platform::PLATFORMS;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs};
use workbench::Workbench;

fn main() -> ExitCode {
    let folder = workbench::scratch_folder();
    let benches = PLATFORMS.each_ref().map(|platform| Arc::new(Workbench::new(platform, &folder)));
    let mut files: Vec<_> =
        fs::read_dir(workbench::source("tests/cases")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let mut trials = Vec::new();
    for file in files {
        let cases: BTreeMap<String, Case> = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        for (name, case) in cases.into_iter().flat_map(|(name, case)| case.variants(&name)) {
            for bench in benches.iter().filter(|bench| case.is_for(bench.platform)) {
                let name = format!("{}{}.{name}", bench.platform.prefix(), file.file_stem().unwrap().display());
                let (case, bench) = (case.clone(), bench.clone());
                trials.push(Trial::ignorable_test(name, move || match case.prepare(&bench) {
                    Err(missing) if env::var_os("CI").is_some() => Err(format!("CI skips nothing: {missing}").into()),
                    Err(missing) => Ok(Completion::ignored_with(missing)),
                    Ok(()) => Ok(case.run(&bench).map(|()| Completion::Completed)?),
                }));
            }
        }
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    fs::remove_dir_all(folder).unwrap();
    conclusion.exit_code()
}
