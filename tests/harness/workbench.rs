//! A folder that every user can read, with the library, the command and the test programs of one platform.

use crate::needs;
use crate::platform::Platform;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::{env, fs};

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Not under the checkout, which other users may not read, nor under `/tmp`, which the VM covers.
pub fn scratch_folder() -> PathBuf {
    let folder = PathBuf::from(format!("/var/tmp/tamer-test-{}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    folder
}

pub struct Workbench {
    pub platform: &'static Platform,
    pub folder: PathBuf,
    /// The outcome of each script that `once` has run.
    done: Mutex<HashMap<String, Result<(), String>>>,
}

impl Workbench {
    pub fn new(platform: &'static Platform, parent: &Path) -> Self {
        let folder = parent.join(platform.name);
        fs::create_dir(&folder).unwrap();
        Self { platform, folder, done: Mutex::default() }
    }

    pub fn shell(&self, script: &str) -> Output {
        let folder = self.folder.display();
        Command::new("sh")
            .args(["-c", script])
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", format!("{folder}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"))
            .env("HOME", env::var_os("HOME").unwrap_or_default())
            .env("TOOLS", env::var_os("TEST_TOOLS").unwrap_or("/var/tmp/tamer-tools".into()))
            .env("SOURCE", source(""))
            .env("CARGO_PATH", env::var_os("PATH").unwrap_or_default())
            .envs(
                env::vars()
                    .filter(|(name, _)| ["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].contains(&name.as_str())),
            )
            .env("LIBRARY", self.folder.join("bin/libtamer.so"))
            .env("PLATFORM", self.platform.name)
            .env("ORT_DISABLE_TELEMETRY", "1")
            .stdin(Stdio::null())
            .output()
            .unwrap()
    }

    /// Runs `script` the first time. If it fails, the error is `missing`, and what the script said about that.
    pub fn once(&self, script: &str, missing: &str) -> Result<(), String> {
        let run = || {
            let output = self.shell(script);
            let said = String::from_utf8_lossy(&output.stderr);
            let cause = said
                .lines()
                .find(|line| ["error", ": needs ", "not found"].iter().any(|it| line.contains(it)))
                .unwrap_or("");
            if output.status.success() { Ok(()) } else { Err(format!("{missing} {cause}").trim().into()) }
        };
        self.done.lock().unwrap().entry(script.into()).or_insert_with(run).clone()
    }

    pub fn install(&self) -> Result<(), String> {
        let files = match (self.platform.release, env::var("TEST_BUILD")) {
            (None, Ok(folder)) => format!("'{folder}/libtamer.so' '{folder}/tamer'"),
            (None, _) => format!("'{}' '{}'", env!("CARRIED_LIBRARY"), env!("CARGO_BIN_EXE_tamer")),
            (Some(architecture), _) => format!("\"$SOURCE\"/target/package/{architecture}/libtamer.so"),
        };
        self.once(
            &format!("mkdir bin && cp {files} bin && cp \"$SOURCE\"/tests/programs/* . && chmod -R go+rX .."),
            "needs scripts/release",
        )
    }

    /// Builds `name` if `c-tests/programs.txt` or a C file there or one folder down has it.
    pub fn build(&self, name: &str) -> Result<(), String> {
        let recipes = fs::read_to_string(source("c-tests/programs.txt")).unwrap();
        let listed = recipes.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let folders = fs::read_dir(source("c-tests")).unwrap().map(|entry| entry.unwrap().path());
        let mut files = folders.chain([source("c-tests")]).map(|folder| folder.join(format!("{name}.c")));
        let plain = files.find(|file| file.exists()).map(|file| format!("cc '{}'", file.display()));
        let Some(recipe) = listed.map(String::from).or(plain) else { return Ok(()) };
        let mut script = format!(
            "C=$SOURCE/c-tests OUT={name}; FLAGS=\"-O1 -Wall -Wextra -Werror -pthread -o $OUT\"\n\
             cc() {{ {} -std=gnu11 $FLAGS \"$@\" -ldl; }}\n{recipe}",
            self.platform.compiler
        );
        if let Some(emulator) = self.platform.emulator.filter(|_| recipe.starts_with("cc ")) {
            // With this as its argv[0], a program can run itself again.
            let wrapper = format!("#!/bin/sh\\nexec {emulator} -0 \"$0\" \"$0.elf\" \"$@\"\\n");
            script += &format!(
                " && case $OUT in *.so) ;; *) mv $OUT $OUT.elf && printf '{wrapper}' >$OUT && chmod +x $OUT;; esac"
            );
        }
        needs::check_tools(self, &script)?;
        self.once(&script, &format!("cannot build {name}"))
    }
}
