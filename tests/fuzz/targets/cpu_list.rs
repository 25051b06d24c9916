//! A list such as `0-3,8` reads back as it is written.
#![no_main]

use tamer_core::cpus::{Cpus, List, MaskBuffer, insert, parse_list};

fn mask(list: &[u8]) -> Option<MaskBuffer> {
    let mut mask = [0; _];
    parse_list(list)?.flatten().for_each(|cpu| insert(&mut mask, cpu));
    Some(mask)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(first) = mask(input) {
        assert_eq!(mask(List(first.cpus()).to_string().as_bytes()), Some(first));
    }
});
