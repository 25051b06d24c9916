//! A Kubernetes CPU request, worked back from the weight that it became.

use crate::proc::mounts::Version;

const MOST_MILLICPUS: u32 = 256_000;
/// A pod with no request gets the least that there is.
const LEAST_SHARES: u32 = 2;

/// The kubelet's.
fn shares(millicpus: u32) -> u32 {
    (millicpus * 1024 / 1000).max(LEAST_SHARES)
}

/// The kubelet's for a pod; for a container, runc's before 1.3.2 and crun's before 1.23.
fn linear(shares: u32) -> u32 {
    1 + (u64::from(shares - LEAST_SHARES) * 9999 / 262_142) as u32
}

/// Later runc's and crun's, which maps the default of version 1 to that of version 2.
fn quadratic(shares: u32) -> u32 {
    let log = libm::log2(shares.into());
    // The slack keeps a rounding error from lifting an exact weight, such as 100.
    libm::ceil(libm::exp(((log * log + 125.0 * log) / 612.0 - 7.0 / 34.0) * core::f64::consts::LN_10) - 1e-6) as u32
}

/// In thousandths of a CPU. Outside Kubernetes the kernel's default means nothing; inside, it is a request of 1.
///
/// A container can't see which formula made its weight. People ask for round numbers, so the roundest request that
/// gives the weight is taken. Of two, that is the linear formula's, which is the larger.
pub fn millicpus(version: Version, weight: u32, in_kubernetes: bool) -> Option<u32> {
    match (version, weight) {
        (Version::V1, 1024) | (Version::V2, 100) if !in_kubernetes => None,
        (Version::V1, ..=LEAST_SHARES) | (Version::V2, ..=1) => None,
        (Version::V1, shares) => Some(shares.checked_mul(1000)?.div_ceil(1024)),
        (Version::V2, _) => [1000, 500, 100, 50, 10].into_iter().find_map(|step| {
            [linear, quadratic].into_iter().find_map(|formula| {
                let requests = (step..=MOST_MILLICPUS).step_by(step as usize);
                let (request, gives) =
                    requests.map(|it| (it, formula(shares(it)))).find(|&(_, gives)| gives >= weight)?;
                (gives == weight).then_some(request)
            })
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The weights are what the kubelet's, runc's and crun's own formulas give.
    #[test]
    fn a_request_is_found_under_either_formula() {
        for (request, old, new) in
            [(100, 4, 17), (1000, 39, 100), (2000, 79, 174), (4000, 157, 303), (32_000, 1250, 1681)]
        {
            assert_eq!([linear(shares(request)), quadratic(shares(request))], [old, new]);
            assert_eq!([old, new].map(|weight| millicpus(Version::V2, weight, true)), [Some(request); 2]);
            assert_eq!(millicpus(Version::V1, shares(request), true), Some(request));
        }
    }

    #[test]
    fn no_whole_request_is_taken_for_a_smaller_one() {
        for request in (1000..=64_000).step_by(1000) {
            for formula in [linear, quadratic] {
                assert!(millicpus(Version::V2, formula(shares(request)), true) >= Some(request));
            }
        }
    }

    #[test]
    fn no_request_and_the_kernels_default_bind_nothing() {
        assert_eq!([millicpus(Version::V1, 2, true), millicpus(Version::V2, 1, true)], [None; 2]);
        assert_eq!([millicpus(Version::V1, 1024, false), millicpus(Version::V2, 100, false)], [None; 2]);
    }
}
