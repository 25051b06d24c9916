//! Whether MPI ranks may read each other's memory, and the switches that make them do without.

use super::denial::Denial;
use crate::kernel::{Probed, Probes};
use crate::limits::launcher::starts_ranks;
use crate::limits::process::Capability;
use crate::limits::{Files, Process, host};
use crate::text::{Text, commas, contains, is_among};
use core::ffi::CStr;

type Value = Text<256>;
type Amend = fn(&[u8], &mut Value) -> Option<()>;

pub struct Switch {
    pub name: &'static CStr,
    value: &'static str,
    /// Makes a value of the user's do without the call. Where there is none, their value stands.
    amend: Option<Amend>,
    /// Whether a value of the user's asks for the call outright.
    insists: fn(&[u8]) -> bool,
}

const fn switch(name: &'static CStr, value: &'static str) -> Switch {
    Switch { name, value, amend: None, insists: |value| !value.starts_with(b"^") && contains(value, "cma") }
}

/// UCX reads it as its library is loaded. It then never tries the call, which matters where a try is fatal.
pub const UCX_MODULES: Switch = switch(c"UCX_MODULES", "^cma");

/// Each library ignores the others' variables.
pub const SWITCHES: [Switch; 5] = [
    switch(c"OMPI_MCA_btl_vader_single_copy_mechanism", "none"), // Open MPI 4
    switch(c"OMPI_MCA_smsc", "^cma"),                            // Open MPI 5
    // MPICH 5
    Switch { insists: |value| is_among("1 true yes on", value), ..switch(c"MPIR_CVAR_CH4_CMA_ENABLE", "0") },
    // UCX, and so MPICH on it. Its own trial finds seccomp, but not a user namespace.
    Switch { amend: Some(transports_but_cma), ..switch(c"UCX_TLS", "^cma") },
    switch(c"UCX_POSIX_USE_PROC_LINK", "n"),
];

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there is no heap to box it on")]
pub enum Setting {
    Set(Value),
    Leave,
    /// The user's value asks for the call, so there is no cure.
    Insisted,
}

impl Switch {
    pub fn setting(&self, users: Option<&[u8]>) -> Setting {
        let mut value = Text::new();
        match (users, self.amend) {
            (None, _) => Setting::Set(Text::tail_of(self.value.as_bytes())),
            (Some(users), _) if (self.insists)(users) => Setting::Insisted,
            (Some(users), Some(amend)) if amend(users, &mut value).is_some() && *value != *users => Setting::Set(value),
            (Some(_), _) => Setting::Leave,
        }
    }
}

/// `UCX_TLS` is `all`, a list to use, or `^` and a list to leave out. `sm` and `shm` are `mm` with `cma` and `knem`.
fn transports_but_cma(list: &[u8], to: &mut Value) -> Option<()> {
    match list {
        b"all" => to.set(b"^cma"),
        [b'^', left_out @ ..] if commas(left_out).any(|name| is_among("cma sm shm", name)) => None,
        [b'^', ..] => to.push_all(&[list, b",cma"]),
        _ => commas(list).try_for_each(|name| {
            to.push_all(&[if to.is_empty() { b"" } else { b"," }, if is_among("sm shm", name) { b"mm" } else { name }])
        }),
    }
}

/// What would stop this rank from reading another. A process may always read itself, so a trial finds only seccomp.
#[inline(never)]
pub fn obstacle(process: &Process<impl Files>, probes: &impl Probes) -> Option<Denial> {
    // Where the trial can't be made, the slower path is the safe one.
    let is_filtered = |call| probes.is_filtered_in_child(call).unwrap_or(true);
    if process.has_seccomp_filter() && [Probed::ProcessVmReadv, Probed::ProcessVmWritev].into_iter().any(is_filtered) {
        return Some(Denial::Seccomp { capability: "SYS_PTRACE" });
    }
    match host::yama_scope(process.files) {
        // At scope 1, MPI libraries let their peers in with PR_SET_PTRACER.
        scope @ 2.. if scope > 2 || !process.can(Capability::SysPtrace) => Some(Denial::Yama(scope)),
        _ => (process.in_user_namespace() && !shares_namespace_with_launcher(process)).then_some(Denial::UserNamespace),
    }
}

/// `mpirun apptainer exec` gives each rank a user namespace of its own; `apptainer exec mpirun` does not.
fn shares_namespace_with_launcher(process: &Process<impl Files>) -> bool {
    let namespace = process.user_namespace();
    let mut inside = process.ancestors().take(64).take_while(|(ancestor, _)| ancestor.user_namespace() == namespace);
    inside.any(|(_, life)| starts_ranks(&life.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Answers, Task, Tree, code};

    fn found(tree: &Tree, filtered: bool) -> Option<&'static str> {
        obstacle(&Process::this(tree), &Answers { filtered, ..Answers::default() }).map(|denial| code(&denial))
    }

    #[test]
    fn ucx_keeps_the_users_transports_but_for_cma() {
        let [.., ucx, _] = &SWITCHES;
        let set = |value: &str| Setting::Set(Text::of(value));
        assert_eq!(ucx.setting(None), set("^cma"));
        for (users, expected) in [
            ("self,sm", set("self,mm")),
            ("all", set("^cma")),
            ("^tcp", set("^tcp,cma")),
            ("^tcp,cma", Setting::Leave),
            ("self,tcp", Setting::Leave),
            ("self,posix,cma", Setting::Insisted),
        ] {
            assert_eq!(ucx.setting(Some(users.as_bytes())), expected, "{users}");
        }
    }

    #[test]
    fn a_filter_matters_only_if_it_stops_the_call() {
        let tree = Tree::default().with("/proc/self/status", "Seccomp:\t2");
        assert_eq!([found(&tree, true), found(&tree, false)], [Some("seccomp"), None]);
    }

    #[test]
    fn yama_matters_from_scope_2() {
        let at = |scope| found(&Tree::default().with("/proc/sys/kernel/yama/ptrace_scope", scope), false);
        assert_eq!(["0", "1", "2", "3"].map(at), [None, None, Some("yama"), Some("yama")]);
    }

    #[test]
    fn a_user_namespace_matters_unless_the_launcher_is_inside_it() {
        let rank = Task { pid: 9, parent: 8, namespace: 5, ..Task::default() };
        let under = |namespace| {
            let tree = Tree::default().with("/proc/self/uid_map", "0 1000 1").with_self(rank);
            let tree = tree.with_task(Task { pid: 8, parent: 7, ..rank });
            found(&tree.with_task(Task { pid: 7, parent: 0, name: "mpirun", namespace, ..rank }), false)
        };
        assert_eq!([under(5), under(1)], [None, Some("user_namespace")]);
    }
}
