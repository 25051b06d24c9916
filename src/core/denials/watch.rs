//! Failures that tamer explains and does not mend.

use super::denial::Watched;
use super::mpi;
use super::trials::Trials;
use crate::call::Call;
use crate::errno::Errno;
use crate::log::{Kind, System};

#[cold]
pub fn failed(call: &Call<impl System + Trials>, describe: impl FnOnce() -> Watched, error: Errno) {
    let Ok(watched) = call.outside_sandbox().map(|()| describe()) else { return };
    if matches!(watched, Watched::WriteMemory(pid) if mpi::is_self_test(call, pid)) {
        return;
    }
    // libnuma makes these calls for the program, which is left with "mbind: Operation not permitted".
    let is_for_program = matches!(watched, Watched::MemoryPolicy(_)) && error == Errno::EPERM;
    if watched.is_news(error) && !(if is_for_program { call.program_sees_host() } else { call.sees_host() }) {
        call.log_once(Kind::Failed, Some(error), 0, &mut |say| {
            say(format_args!("{error}"), &watched.diagnose(&call.process(), call.kernel, error));
        });
    }
}
