//! A budget, a one-byte mask, then the text of `/proc/cpuinfo` or `/proc/stat`.
#![no_main]

use tamer_core::policy::cpu_files::{Output, read_positions, write_cpuinfo, write_stat};
use tamer_core::policy::view::View;

#[derive(Default)]
struct Bytes(Vec<u8>);

impl std::fmt::Write for Bytes {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.put(text.as_bytes()).ok_or(std::fmt::Error)
    }
}

impl Output for Bytes {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.0.extend(bytes);
        Some(())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [budget, mask, text @ ..] = input else { return };
    let view = View::new(std::slice::from_ref(mask), usize::from(*budget));
    let (mut positions, mut cut) = (vec![[0; 2]; view.size()], Bytes::default());
    if read_positions(&view, &mut &*text, &mut positions)
        .and_then(|()| write_cpuinfo(&view, &positions, &mut &*text, &mut cut))
        .is_some()
    {
        assert!(read_positions(&view, &mut &cut.0[..], &mut positions).is_some());
    }
    let mut cut = Bytes::default();
    write_stat(&view, &mut &*text, &mut cut);
    assert!(cut.0.len() <= text.len() + 1);
});
