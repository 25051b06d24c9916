//! An environment, one `NAME=VALUE` a line.
#![no_main]

use tamer_core::limits::launcher::Launch;
use tamer_core::policy::callers;
use tamer_core::settings::Settings;
use tamer_core::text::split_once;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (entries, mut settings) = (input.split(|&byte| byte == b'\n'), Settings::DEFAULT);
    for (name, value) in entries.clone().filter_map(|entry| split_once(entry, b'=')) {
        assert_eq!(settings.apply(name, value).is_ok(), Settings::check(name, value).is_ok());
    }
    assert_ne!(settings.cpus, Some(0));
    assert_ne!(Launch::read(&|visit| entries.clone().for_each(visit)).local_ranks, Some(0));
    callers::is_selected(&settings, [b"train.py", b"python3"]);
    assert!(callers::library_sees_host(&settings, b"libnuma.so.1"));
});
