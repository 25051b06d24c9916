//! A budget, a one-byte mask, then the text of `/proc/cpuinfo` or `/proc/stat`.
#![no_main]

use tamer_core::view::cpu_files::{Output, read_positions, write_cpuinfo, write_stat};
use tamer_core::view::shares::View;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [budget, mask, text @ ..] = input else { return };
    let view = View::new(std::slice::from_ref(mask), usize::from(*budget));
    let (mut positions, mut cut) = (vec![[0; 2]; view.size()], Output { buffer: &mut vec![0; 1 << 16], len: 0 });
    if read_positions(&view, &mut &*text, &mut positions)
        .and_then(|()| write_cpuinfo(&view, &positions, &mut &*text, &mut cut))
        .is_some()
    {
        assert!(read_positions(&view, &mut cut.written(), &mut positions).is_some());
    }
    cut.len = 0;
    write_stat(&view, &mut &*text, &mut cut);
    assert!(cut.len <= text.len() + 1);
});
