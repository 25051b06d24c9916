//! Failures that tamer explains and does not mend.

use crate::call::Call;
use tamer_core::errno::Errno;
use tamer_core::log::Kind;
use tamer_core::policy::denial::Watched;
use tamer_sys::{Linux, this_process};

#[cold]
pub fn failed(call: &Call, watched: Watched, error: Errno) {
    // libnuma makes these calls for the program, which is left with "mbind: Operation not permitted".
    let is_for_program = matches!(watched, Watched::MemoryPolicy(_)) && error == Errno::EPERM;
    if watched.is_news(error) && !(if is_for_program { call.program_sees_host() } else { call.sees_host() }) {
        call.log_once(Kind::Failed, Some(error), 0, &mut |say| {
            say(format_args!("{error}"), &watched.diagnose(&this_process(), &Linux, error));
        });
    }
}
