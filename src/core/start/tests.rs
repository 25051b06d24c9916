//! Whole calls, on the fake kernel.

use crate::fake::{PRELOAD, under_quota};

#[test]
fn a_program_is_judged_by_its_own_environment() {
    let process = under_quota(2, PRELOAD);
    let added = |variables: &str| process.exec("/go", &format!("{PRELOAD};{variables}")).1.added;
    assert_eq!([added(""), added("TAMER_CPUS=5")], ["GOMAXPROCS=2 ", "GOMAXPROCS=5 "]);
    assert_eq!([added("TAMER_MODE=observe"), added("TAMER_SKIP=go"), process.exec("/go", "").1.added], ["", "", ""]);
    assert_eq!(process.exec("/static", &format!("{PRELOAD};TAMER_STATIC=confine")).0, 1 << 63 | 1);
    assert_eq!(process.state.status.cached().cpus(), 0, "the child of a vfork must keep no budget");
}

#[test]
fn a_cleared_environment_is_refilled_only_when_asked() {
    assert_eq!(under_quota(2, PRELOAD).exec("/plain", "").1.added, "");
    let process = under_quota(2, &format!("{PRELOAD};TAMER_FOLLOW=on;TAMER_CPUS=3"));
    let added = |path, variables| process.exec(path, variables).1.added;
    assert_eq!(added("/plain", "LD_PRELOAD=a.so;TAMER_CPUS=1"), "LD_PRELOAD=/lib/libtamer.so:a.so TAMER_FOLLOW=on ");
    assert_eq!(added("/go", ""), format!("{PRELOAD} TAMER_FOLLOW=on TAMER_CPUS=3 GOMAXPROCS=3 "));
    assert_eq!([added("/plain", "TAMER_FOLLOW=off"), added("/gone", "")], ["", ""]);
}
