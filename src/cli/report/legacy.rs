//! Logs from before the records had figures. Their messages can no longer change, so the figures are read from those.

use tamer_core::log::Figures;

pub fn figures(message: &str) -> Figures {
    let share = |unit| share_before(message, unit);
    let (used, limit) = share(" tasks").or_else(|| share(" memory mappings")).unzip();
    let (cpus, host_cpus) = share(" CPUs").unzip();
    Figures { used, limit, cpus, host_cpus, ..Figures::default() }
}

/// The figures of `A of B` that stand before `unit`.
fn share_before(message: &str, unit: &str) -> Option<(u32, u32)> {
    let mut words = message.split_once(unit)?.0.rsplit(' ');
    let (whole, of, part) = (words.next()?, words.next()?, words.next()?);
    part.parse().ok().zip(whole.parse().ok()).filter(|_| of == "of")
}
