//! The shape that `docs/architecture.md` describes, checked on the source.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn source(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)
}

/// The code of a file, or of all the files in a folder, without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return modules(path).values().map(|path| code(path)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn modules(folder: &Path) -> BTreeMap<String, PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let named = paths.map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), path));
    named.filter(|(name, _)| !["Cargo", "tests", "fake", "fixture"].contains(&&**name)).collect()
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let folders = modules(folder).into_values().filter(|path| path.is_dir());
    folders.flat_map(|folder| [folders_in(&folder), vec![folder]].concat()).collect()
}

/// The modules that some code names after `prefix::`.
fn imports(code: &str, prefix: &str) -> BTreeSet<String> {
    let (paths, word) =
        (Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^;]*)")).unwrap(), Regex::new(r"[{,]\s*(\w+)|^(\w+)").unwrap());
    let names = paths.captures_iter(code).flat_map(|path| word.captures_iter(path.get(1).unwrap().as_str()));
    names.map(|name| name.get(1).or(name.get(2)).unwrap().as_str().into()).collect()
}

/// The modules of a folder that import one another in a circle, or import from one.
fn circles(folder: &Path, prefix: &str) -> Vec<String> {
    let mut left: BTreeMap<_, _> =
        modules(folder).iter().map(|(name, path)| (name.clone(), imports(&code(path), prefix))).collect();
    // It holds each feature's state. The next tests check what it imports, and who touches which part.
    if folder == source("core") {
        left.remove("state");
    }
    let needs_none = |left: &BTreeMap<String, BTreeSet<String>>| {
        left.iter()
            .find(|(name, imports)| imports.iter().all(|it| it == *name || !left.contains_key(it)))
            .map(|it| it.0.clone())
    };
    while let Some(name) = needs_none(&left) {
        left.remove(&name);
    }
    left.into_keys().collect()
}

#[test]
fn no_modules_import_one_another_in_a_circle() {
    let crates = ["core", "sys", "preload", "cli"];
    for name in crates {
        assert_eq!(circles(&source(name), "crate"), [""; 0], "in {name}");
        for folder in folders_in(&source(name)) {
            assert_eq!(circles(&folder, "super"), [""; 0], "in {}", folder.display());
        }
    }
}

/// Each feature, and those that it may use, from the table in the manual: `| FEATURE | WHAT IT DOES | USES |`.
fn arrows() -> BTreeMap<String, BTreeSet<String>> {
    let page = fs::read_to_string(source("../docs/architecture.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("The features")).unwrap();
    let (row, name) = (Regex::new(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$").unwrap(), Regex::new(r"\w+").unwrap());
    let uses = |cell: &str| name.find_iter(cell).map(|it| it.as_str().into()).collect();
    row.captures_iter(table).map(|row| (row[1].into(), uses(&row[2]))).collect()
}

#[test]
fn a_feature_uses_another_only_where_the_manual_draws_that_arrow() {
    let (arrows, shared) = (arrows(), "call cpus errno kernel log proc settings status text");
    for (name, path) in modules(&source("core")) {
        let used = imports(&code(&path), "crate").into_iter().filter(|it| *it != name && arrows.contains_key(it));
        match arrows.get(&name) {
            Some(drawn) => assert_eq!(&used.collect::<BTreeSet<_>>(), drawn, "{name}"),
            None if shared.split(' ').any(|it| it == name) => assert_eq!(used.count(), 0, "{name} is shared"),
            None => assert!(["lib", "life", "state"].contains(&&*name), "{name} is not in the manual"),
        }
    }
}

#[test]
fn each_feature_keeps_to_its_own_part_of_the_state() {
    let parts = [
        ("budget", "budget"),
        ("builds|build_table|reaped_jobs", "builds"),
        ("view", "view"),
        ("queue", "queue"),
        ("runtime_pin|history|before_pin", "pins"),
    ];
    for (name, path) in modules(&source("core")) {
        for (fields, owner) in parts {
            let touches = Regex::new(&format!(r"\bstate\.({fields})\b")).unwrap().is_match(&code(&path));
            assert_eq!(touches, name == owner, "{name} and {fields}");
        }
    }
    let hub = code(&source("core/state.rs"));
    assert!(!imports(&hub, "crate").contains("life") && !Regex::new(r"\bCall\b").unwrap().is_match(&hub));
}

#[test]
fn sys_knows_nothing_of_the_state_the_settings_or_events() {
    let forbidden = Regex::new(r"tamer_core::(call|life|settings|state|status)\b|\b(Event|Cause|Budget)\b").unwrap();
    assert_eq!(forbidden.find(&code(&source("sys"))).map(|found| found.as_str()), None);
}

#[test]
fn only_the_state_and_that_of_workers_are_statics_that_change() {
    // The others can't change, but for those that hold a real function's address once it is found.
    let (unchanging, found_once) = ("DESTRUCT FILES METADATA NO_HEAP RUNTIMES SCHEDULERS SITE VERSION", "NEXT REAL");
    let code = ["core", "sys", "preload"].map(|folder| code(&source(folder))).concat();
    let statics = Regex::new(r"[^']static (?:mut )?([A-Z_]+):").unwrap();
    let names: BTreeSet<_> = statics.captures_iter(&code).map(|found| found[1].to_owned()).collect();
    let others = names.iter().filter(|name| !unchanging.split(' ').chain(found_once.split(' ')).any(|it| it == *name));
    assert_eq!(others.collect::<Vec<_>>(), ["STATE", "WORKERS"]);
}

#[test]
fn only_its_own_row_names_a_scheduler() {
    let others =
        arrows().into_keys().chain(["proc/launcher.rs", "call", "log", "../sys", "../preload"].map(String::from));
    let others = Vec::from_iter(others.map(|path| code(&source("core").join(path))));
    assert!(!others.concat().to_lowercase().contains("slurm"));
}
