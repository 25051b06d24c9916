//! Whole calls, on the fake kernel.

use super::load;
use crate::fake::{ALL, Process, host};

#[test]
fn the_load_is_scaled_with_no_count_given_or_announced() {
    let process = Process::start(host(64).with("/sys/fs/cgroup/pids.current", "480"), ALL, ALL, "");
    assert_eq!(load::scale(&process.call()).map(|scale| scale.of(32.0)), Ok(2.0));
    assert_eq!((process.state.status.cached().cpus(), &**process.kernel.log.borrow()), (0, ""));
}
