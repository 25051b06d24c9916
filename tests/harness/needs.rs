//! What a case needs of this machine and this user. Each check tries the thing itself, once.

use crate::case::pattern;
use crate::workbench::Workbench;
use std::borrow::Cow;

const BUILD_LIMITED: &str = r#"gcc -O2 -o bin/limited "$SOURCE"/tests/rig/limited.c -l:libseccomp.so.2"#;
const INSTALL_VM: &str = r#"command -v qemu-system-x86_64 && command -v busybox && ! ldd "$(command -v busybox)" &&
    command -v apt-get && cp "$SOURCE"/tests/rig/widevm bin"#;

/// Calls of a script in `tests/programs`, and what it then takes from `$TOOLS`.
const TOOLS_OF_SCRIPTS: [(&str, &str); 4] = [
    ("in_slurm", "$TOOLS/slurm"),
    (r"run_jobs (\S+-4\.4|ninja-new|cmake-)", "$TOOLS/builds"),
    (r"\./tool (jest|vitest)", "$TOOLS/nodejs $TOOLS/test_runners"),
    (r"\./tool (pytest|gunicorn|celery)", "$TOOLS/servers"),
];

/// An item of a case's `needs`.
pub fn check_named(bench: &Workbench, need: &str) -> Result<(), String> {
    let check = match need {
        "root" => "test $(id -u) = 0".into(),
        "cgroup v1" => "test -w /sys/fs/cgroup/pids/tasks".into(),
        _ => format!("command -v {need} || ldconfig -p | grep -F {need}"),
    };
    bench.once(&check, &format!("needs {need}"))
}

/// What a script takes from `$TOOLS`.
pub fn check_tools(bench: &Workbench, script: &str) -> Result<(), String> {
    let check = |tool: &str| bench.once(&format!("test -e {tool}"), "needs the programs that scripts/setup installs");
    pattern(r"\$TOOLS/(\$PLATFORM|[\w.-]+)").find_iter(script).try_for_each(|tool| check(tool.as_str()))
}

/// The rigs, limits and tools that the case's text names.
pub fn check_implied(bench: &Workbench, text: &str) -> Result<(), String> {
    check_tools(bench, text)?;
    if text.contains("in_slurm") {
        check_named(bench, "root")?;
    }
    for (call, tools) in TOOLS_OF_SCRIPTS {
        if pattern(call).is_match(text) {
            check_tools(bench, tools)?;
        }
    }
    if text.contains("widevm ") {
        return bench.once(INSTALL_VM, "needs Debian's qemu-system-x86 and busybox-static");
    }
    if pattern(r"/sys/fs/cgroup/(cpu|cpuset|memory|pids)\b[^.]").is_match(text) {
        check_named(bench, "cgroup v1")?;
    }
    if pattern(r"\bunshare -").is_match(text) {
        bench.once("unshare -rm mount -t tmpfs none /tmp", "needs user namespaces")?;
    }
    for limits in pattern(r"(?:^|[ (])limited((?: --[\w-]+ [\w$.,{}-]+)+)").captures_iter(text) {
        bench.once(BUILD_LIMITED, "needs libseccomp")?;
        let is_faked = |option| option == "--smt" || option == "--cpuset" && limits[1].contains("--host-cpus");
        for option in limits[1].split_whitespace().step_by(2).filter(|option| !is_faked(*option)) {
            bench.once(&format!("limited {option} {} -- true", harmless_value(option)), "")?;
        }
    }
    Ok(())
}

fn harmless_value(option: &str) -> &'static str {
    match option {
        "--cpuset" => "0",
        "--deny" | "--kill" => "mbind",
        "--memory" => "64M",
        _ => "2",
    }
}

/// An ordinary user gets a mount namespace by way of a user namespace.
pub fn for_this_user(command: &str) -> Cow<'_, str> {
    if rustix::process::geteuid().is_root() {
        return command.into();
    }
    pattern(r"\bunshare -(C?m)\b").replace_all(command, "unshare -r$1")
}
