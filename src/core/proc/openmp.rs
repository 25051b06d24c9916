//! The variables by which the user sizes and places the threads of OpenMP and OpenBLAS.

use super::environment::Environment;
use crate::cpus::{MAX_CPUS, parse_list};
use crate::text::{commas, is_among, number, split_once};

/// In the order in which OpenBLAS looks for them.
pub const OPENBLAS_VARIABLES: &str =
    "OPENBLAS_NUM_THREADS GOTO_NUM_THREADS OMP_NUM_THREADS OPENBLAS_DEFAULT_NUM_THREADS";

/// A user who has set one of these has sized OpenMP's teams, or placed their threads.
pub const OPENMP_VARIABLES: &str =
    "OMP_NUM_THREADS OMP_NUM_THREADS_ALL OMP_PLACES OMP_PROC_BIND GOMP_CPU_AFFINITY KMP_AFFINITY KMP_HW_SUBSET";

pub const BINDING_VARIABLES: &str = "OMP_PROC_BIND OMP_PLACES GOMP_CPU_AFFINITY KMP_AFFINITY";

/// The variable that has OpenMP bind its threads. With none, a pin from it is the program's own `kmp_set_affinity`.
pub fn binding_variable(environment: &dyn Environment) -> Option<&'static str> {
    let is_off = |value: &[u8]| is_among("false none disabled", value);
    BINDING_VARIABLES.split_ascii_whitespace().find(|name| environment.get(name).is_some_and(|value| !is_off(value)))
}

/// `OMP_NUM_THREADS` may be a list, with the outer level first.
pub fn users_size(variables: &str, environment: &dyn Environment) -> Option<usize> {
    let size = |name| number(commas(environment.get(name)?).next()?).filter(|&size: &usize| size > 0);
    variables.split_ascii_whitespace().find_map(size)
}

/// How many threads the binding variables have places for, if they say. More would spin for each other there.
#[inline(never)]
pub fn places(environment: &dyn Environment) -> Option<usize> {
    let mut named = usize::from(environment.get("OMP_PROC_BIND").is_some_and(|it| is_among("master primary", it)));
    if named == 0 {
        for_each_named(environment, &mut |_| named += 1);
    }
    (named > 0).then_some(named)
}

/// Visits each CPU named. A word such as `cores` names none. Exclusions are ignored: one CPU too many does no harm.
pub fn for_each_named(environment: &dyn Environment, visit: &mut dyn FnMut(usize)) {
    environment.get("OMP_PLACES").map(|places| in_places(places, visit));
    environment.get("GOMP_CPU_AFFINITY").map(|list| in_list(list, visit));
    environment.get("KMP_AFFINITY").map(|options| in_list(split_once(split_once(options, b'[')?.1, b']')?.0, visit));
}

/// `0 3 1-2 4-15:2`, with spaces or commas, and perhaps braces.
fn in_list(list: &[u8], visit: &mut dyn FnMut(usize)) -> Option<()> {
    for item in list.split(|byte| b" ,{}".contains(byte)) {
        let (range, stride) = split_once(item, b':').unwrap_or((item, b"1"));
        parse_list(range)?.flatten().step_by(number::<usize>(stride)?.max(1)).for_each(&mut *visit);
    }
    Some(())
}

/// `{0,1},{2:2}:3:4`. A CPU in a place, and a place too, may be followed by how many there are and their stride.
fn in_places(mut places: &[u8], visit: &mut dyn FnMut(usize)) -> Option<()> {
    while !places.is_empty() {
        let (place, rest) = match places.trim_ascii_start() {
            [b'{', rest @ ..] | [b'!', b'{', rest @ ..] => split_once(rest, b'}')?,
            bare => bare.split_at_checked(bare.iter().take_while(|byte| byte.is_ascii_digit()).count())?,
        };
        let repeat;
        (repeat, places) = split_once(rest, b',').unwrap_or((rest, b""));
        for item in place.split(|&byte| byte == b',').filter(|item| !item.trim_ascii().starts_with(b"!")) {
            let colon = item.iter().position(|&byte| byte == b':').unwrap_or(item.len());
            let (first, run) = item.split_at_checked(colon)?;
            for cpu in series(number(first)?, run)? {
                series(cpu, repeat)?.for_each(&mut *visit);
            }
        }
    }
    Some(())
}

/// `first` alone, or as `:COUNT` or `:COUNT:STRIDE` repeats it.
fn series(first: usize, repeat: &[u8]) -> Option<impl Iterator<Item = usize>> {
    let mut parts = repeat.split(|&byte| byte == b':').skip(1);
    let count = parts.next().map_or(Some(1), number::<usize>)?;
    let stride = parts.next().map_or(Some(1), number::<isize>)?;
    let cpus = core::iter::successors(Some(first), move |cpu| cpu.checked_add_signed(stride).filter(|_| stride != 0));
    Some(cpus.take(count).take_while(|&cpu| cpu < MAX_CPUS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpus::List;
    use std::collections::BTreeSet;

    #[test]
    fn each_way_to_name_cpus_is_read() {
        for (variable, expected) in [
            ("OMP_PLACES={10},{11}", "10-11"),
            ("OMP_PLACES={0:2}:3:8", "0-1,8-9,16-17"),
            ("OMP_PLACES={7:3:-2, !5}, 20:2", "3,5,7,20-21"),
            ("OMP_PLACES=cores(4)", ""),
            ("GOMP_CPU_AFFINITY=0 3,8-12:2", "0,3,8,10,12"),
            ("KMP_AFFINITY=granularity=fine,proclist=[3,{4,5}],explicit", "3-5"),
            ("KMP_AFFINITY=compact,1,0", ""),
        ] {
            let mut cpus = BTreeSet::new();
            for_each_named(&&[variable][..], &mut |cpu| cpus.extend([cpu]));
            assert_eq!(List(cpus.iter().copied()).to_string(), expected, "{variable}");
        }
    }
}
