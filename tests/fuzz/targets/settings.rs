//! An environment, one `NAME=VALUE` a line.
#![no_main]

use tamer_core::call::callers;
use tamer_core::cpus::MAX_CPUS;
use tamer_core::proc::launcher::Launch;
use tamer_core::proc::openmp::for_each_named;
use tamer_core::settings::Settings;
use tamer_core::text::split_once;
use tamer_sys::Linux;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (entries, mut settings) = (input.split(|&byte| byte == b'\n'), Settings::DEFAULT);
    for (name, value) in entries.clone().filter_map(|entry| split_once(entry, b'=')) {
        assert_eq!(settings.apply(name, value).is_ok(), Settings::check(name, value).is_ok());
    }
    assert_ne!(settings.cpus, Some(0));
    let (entries, mut launch) = (entries.collect::<Vec<_>>(), Launch::NONE);
    launch.read(&&entries[..], &Linux);
    assert_ne!(launch.local_ranks, Some(0));
    for_each_named(&&entries[..], &mut |cpu| assert!(cpu < MAX_CPUS));
    callers::is_selected(&settings, [b"train.py", b"python3"]);
    callers::library_sees_host(&settings, b"libfoo.so.1", Default::default());
});
