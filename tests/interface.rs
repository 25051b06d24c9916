//! What the built files offer, against what is meant and what the manual says.

use elf::ElfBytes;
use elf::endian::AnyEndian;
use std::collections::BTreeSet;
use std::fs;
use tamer_core::call::callers::SEE_HOST_PROGRAMS;
use tamer_core::proc::launcher::MPI_LAUNCHERS;
use tamer_core::proc::schedulers::SCHEDULERS;
use tamer_core::settings::VARIABLES;

const HOOKS: &str = "sysconf get_nprocs \
    sched_getaffinity pthread_getaffinity_np sched_setaffinity pthread_setaffinity_np \
    sched_getcpu getcpu syscall open open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 fopen fopen64 \
    pthread_create thrd_create fork posix_spawn posix_spawnp process_vm_readv process_vm_writev mbind set_mempolicy \
    mlock mlockall sched_setscheduler pthread_setschedparam vfork forkpty daemon system popen \
    execve execv execvp execvpe execl execlp execle fexecve execveat \
    readdir readdir64 get_phys_pages get_avphys_pages sysinfo mallopt prctl wait waitpid wait3 wait4 waitid \
    getrlimit getrlimit64 setrlimit setrlimit64 prlimit prlimit64 getdtablesize \
    getloadavg lseek lseek64 pread pread64 rewind fseek fseeko fseeko64 __gmon_start__";

/// The dynamic symbols that the file defines, and those that it imports.
fn symbols(path: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let bytes = fs::read(path).unwrap();
    let (table, names) = ElfBytes::<AnyEndian>::minimal_parse(&bytes).unwrap().dynamic_symbol_table().unwrap().unwrap();
    let named = |imported| {
        let symbols = table.iter().filter(|it| it.is_undefined() == imported && it.st_bind() != elf::abi::STB_LOCAL);
        symbols.map(|it| names.get(it.st_name as usize).unwrap().to_owned()).collect()
    };
    (named(false), named(true))
}

fn manual(page: &str) -> String {
    fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_library_exports_only_what_is_meant() {
    let meant = HOOKS.split_whitespace().chain(["__asan_default_options", "tamer_version"]).map(String::from).collect();
    assert_eq!(symbols(env!("CARRIED_LIBRARY")).0, meant);
}

#[test]
fn the_library_imports_nothing_that_allocates_locks_or_unwinds() {
    let harmless = "__errno_location __libc_stack_end _dl_debug_addr _dl_find_object _r_debug abort environ getauxval \
        program_invocation_short_name pthread_self strlen";
    let imports = symbols(env!("CARRIED_LIBRARY")).1;
    let others: Vec<_> = imports.iter().filter(|name| !harmless.split_whitespace().any(|it| it == *name)).collect();
    assert!(others.is_empty(), "{others:?}");
}

/// `layout.ld` takes this job over from the linker.
#[test]
fn what_the_loader_relocates_ends_up_read_only_and_no_code_is_writable() {
    use elf::abi::{PF_W, PF_X, PT_GNU_RELRO, PT_GNU_STACK};
    let bytes = fs::read(env!("CARRIED_LIBRARY")).unwrap();
    let file = ElfBytes::<AnyEndian>::minimal_parse(&bytes).unwrap();
    let segments = Vec::from_iter(file.segments().unwrap());
    let [relro, _] = [PT_GNU_RELRO, PT_GNU_STACK].map(|kind| segments.iter().find(|it| it.p_type == kind).unwrap());
    assert!(segments.iter().all(|it| it.p_flags & (PF_W | PF_X) != PF_W | PF_X));
    for name in [".data.rel.ro", ".init_array", ".fini_array", ".dynamic", ".got"] {
        let section = file.section_header_by_name(name).unwrap().unwrap();
        let protected = relro.p_vaddr..=(relro.p_vaddr + relro.p_memsz) / 4096 * 4096;
        assert!(
            protected.contains(&section.sh_addr) && protected.contains(&(section.sh_addr + section.sh_size)),
            "{name}"
        );
    }
}

/// A cancelled thread unwinds through `open`, `fopen` and `system`.
#[test]
fn the_hooks_have_unwind_tables() {
    let bytes = fs::read(env!("CARRIED_LIBRARY")).unwrap();
    let index = ElfBytes::<AnyEndian>::minimal_parse(&bytes).unwrap().section_header_by_name(".eh_frame_hdr").unwrap();
    // It has eight bytes for each function, and Rust's own library brings only a few dozen.
    assert!(index.unwrap().sh_size > 8 * 300);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn each_entry_in_assembly_starts_with_a_landing_pad() {
    let bytes = fs::read(env!("CARRIED_LIBRARY")).unwrap();
    let file = ElfBytes::<AnyEndian>::minimal_parse(&bytes).unwrap();
    let (table, names) = file.dynamic_symbol_table().unwrap().unwrap();
    let in_assembly = |name: &str| HOOKS.split_whitespace().any(|hook| hook == name) && !name.ends_with("getcpu");
    for symbol in table.iter().filter(|it| in_assembly(names.get(it.st_name as usize).unwrap())) {
        let text = file.section_headers().unwrap().get(symbol.st_shndx.into()).unwrap();
        assert!(bytes[(symbol.st_value - text.sh_addr + text.sh_offset) as usize..].starts_with(b"\xf3\x0f\x1e\xfa"));
    }
}

#[test]
fn the_command_has_no_hook() {
    let defined = symbols(env!("CARGO_BIN_EXE_tamer")).0;
    assert_eq!(HOOKS.split_whitespace().find(|hook| defined.contains(*hook)), None);
}

#[test]
fn the_settings_page_is_the_table_in_the_code() {
    let page = manual("settings.md").replace(['`', '\\'], "");
    let rows: Vec<_> = page.lines().filter(|line| line.starts_with("| TAMER_")).collect();
    let meant =
        VARIABLES.iter().map(|[name, default, valid, meaning]| format!("| {name} | {meaning} | {valid} | {default} |"));
    assert_eq!(rows, meant.collect::<Vec<_>>());
}

#[test]
fn the_manual_lists_every_caller_that_sees_the_host() {
    let page = manual("how-it-works.md");
    let rows = SCHEDULERS.iter().map(|scheduler| scheduler.programs).chain(MPI_LAUNCHERS.map(|(names, _)| names));
    let names = rows.chain([SEE_HOST_PROGRAMS]).flat_map(str::split_whitespace);
    assert_eq!(names.filter(|name| !page.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
}
