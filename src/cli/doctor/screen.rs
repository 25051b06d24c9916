//! The diagnosis, on one screen: the verdict and the one thing to do, the facts, and then the other findings.

use super::diagnosis::{Diagnosis, Evidence, Seen};
use super::finding::Finding;
use super::limits::Tasks;
use super::live::{Count, Live};
use super::overview::Overview;
use super::owner::Owner;
use crate::style::{self, BAD, BOLD, GOOD, NOTABLE, PLAIN, line, plural};
use std::io::{self, Write};

const BAR: u64 = 10;
const NAMES_SHOWN: usize = 5;
const WIDTH: usize = 96;

pub fn print(diagnosis: &Diagnosis, to: &mut dyn Write) -> io::Result<()> {
    let verdict = diagnosis.findings.first().filter(|finding| finding.problem);
    match verdict {
        Some(finding) => print_finding(finding, to)?,
        None => line(to, GOOD, "No problem found.")?,
    }
    let place = diagnosis.process.as_ref().map_or("here".into(), |live| format!("to process {}", live.pid));
    let scope =
        format!("Looked only at the limits that apply {place}. For every container and service: tamer doctor --all");
    writeln!(to)?;
    let runtime = diagnosis.runtime.map(|name| format!(", under {name}")).unwrap_or_default();
    line(to, BOLD, format_args!("tamer {} on Linux {}{runtime}", diagnosis.versions.tamer, diagnosis.versions.kernel))?;
    line(to, PLAIN, scope)?;
    writeln!(to)?;
    print_limits(diagnosis, to)?;
    writeln!(to)?;

    let seen = |seen: &Seen| format!("{}, and the affinity mask {}", plural(seen.cpus as u64, "CPU"), seen.mask);
    let denied = match diagnosis.denied_calls.as_deref() {
        _ if !diagnosis.seccomp => "none (no seccomp filter)".into(),
        None => "it has a seccomp filter; run tamer doctor in its container to test that".into(),
        Some([]) => "none that tamer watches (there is a seccomp filter)".into(),
        Some(calls) => format!("{} (seccomp)", calls.join(", ")),
    };
    let mut facts = vec![
        ["Without tamer".into(), seen(&diagnosis.without_tamer)],
        [
            "With tamer".into(),
            seen(&diagnosis.with_tamer) + if diagnosis.process.is_some() { ", if restarted" } else { "" },
        ],
        ["Denied calls".into(), denied],
    ];
    facts.extend(recorded(&diagnosis.evidence).map(|counts| ["Recorded".into(), counts]));
    match &diagnosis.process {
        Some(live) => facts.extend(live_facts(live)),
        None => facts.push(["LD_PRELOAD".into(), if diagnosis.loaded { "has tamer" } else { "lacks tamer" }.into()]),
    }
    style::align(&facts).iter().try_for_each(|fact| line(to, PLAIN, format_args!("  {fact}")))?;

    let mut others = diagnosis.findings.iter().skip(verdict.iter().len());
    others.try_for_each(|finding| writeln!(to).and_then(|()| print_finding(finding, to)))
}

pub fn print_all(overview: &Overview, to: &mut dyn Write) -> io::Result<()> {
    let seen = plural(overview.cgroups_seen as u64, "cgroup");
    match overview.cgroups.len() {
        0 if !overview.has_problem() => line(to, GOOD, format_args!("No problem found in {seen}."))?,
        0 => line(to, BOLD, format_args!("Looked at {seen}."))?,
        1 => line(to, BOLD, format_args!("1 of {seen} has a problem."))?,
        count => line(to, BOLD, format_args!("{count} of {seen} have a problem. The worst comes first."))?,
    }
    if overview.in_container {
        line(to, NOTABLE, "Only this container's cgroups are visible. On the host, doctor sees them all.")?;
    }
    for finding in &overview.findings {
        writeln!(to)?;
        print_finding(finding, to)?;
    }
    for troubled in &overview.cgroups {
        let owner = troubled.owner.as_ref().map_or_else(|| format!("cgroup {}", troubled.cgroup), Owner::to_string);
        let process = troubled.pid.zip(troubled.program.as_ref()).map(|(pid, name)| format!("process {pid} ({name})"));
        writeln!(to)?;
        line(to, BOLD, format_args!("{owner}: {}", process.as_deref().unwrap_or("no process is visible")))?;
        troubled.findings.iter().try_for_each(|finding| print_finding(finding, to))?;
    }
    Ok(())
}

fn print_finding(finding: &Finding, to: &mut dyn Write) -> io::Result<()> {
    let (style, title) = if finding.problem { (BAD, "Problem") } else { (NOTABLE, "Note") };
    textwrap::wrap(&format!("{title}: {}", finding.message), WIDTH)
        .iter()
        .try_for_each(|text| line(to, style, text))?;
    finding.commands.iter().enumerate().try_for_each(|(index, command)| match index {
        0 => line(to, BOLD, format_args!("      {command}")),
        _ => line(to, PLAIN, format_args!("  or  {command}")),
    })
}

fn print_limits(diagnosis: &Diagnosis, to: &mut dyn Write) -> io::Result<()> {
    let mut rows = vec![["  LIMIT", "VALUE", "IN USE", "ALLOWS", "SET BY"].map(String::from)];
    rows.extend(diagnosis.limits.iter().map(|row| {
        let allows = row.allows_cpus.map(|cpus| plural(cpus as u64, "CPU")).unwrap_or_default();
        let (mark, binds) = if row.binds { (">", "  <- tightest") } else { (" ", "") };
        [
            format!("{mark} {}", row.name),
            row.value.clone(),
            row.tasks.map(bar).unwrap_or_default(),
            allows,
            format!("{}{binds}", row.set_by),
        ]
    }));
    let styles = [BOLD].into_iter().chain(diagnosis.limits.iter().map(|row| if row.binds { NOTABLE } else { PLAIN }));
    style::align(&rows).iter().zip(styles).try_for_each(|(row, style)| line(to, style, row))
}

fn bar(Tasks { used, max }: Tasks) -> String {
    let filled = (used.saturating_mul(BAR).saturating_add(max / 2) / max.max(1)).min(BAR);
    format!("[{}{}]", "#".repeat(filled as usize), ".".repeat((BAR - filled) as usize))
}

fn recorded(Evidence { throttling, refusals, memory, .. }: &Evidence) -> Option<String> {
    let counts = [
        throttling
            .as_ref()
            .map(|it| format!("{} of {} throttled", it.total.throttled, plural(it.total.periods, "period"))),
        refusals.as_ref().map(|it| plural(it.count, "refused thread")),
        memory.as_ref().map(|it| plural(it.oom_kills, "OOM kill")),
    ];
    counts.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"))
}

fn live_facts(live: &Live) -> Vec<[String; 2]> {
    let mut facts = vec![
        ["Process".into(), format!("{} ({}): {}", live.pid, live.name, live.reach.describe())],
        ["Its threads".into(), list(&live.threads)],
    ];
    facts.extend(
        live.shared_limit
            .as_ref()
            .map(|limit| ["Other threads".into(), format!("{} (under {limit})", list(&live.others))]),
    );
    facts
}

fn list(counts: &[Count]) -> String {
    let (shown, rest) = counts.split_at(counts.len().min(NAMES_SHOWN));
    let mut parts: Vec<_> = shown.iter().map(|count| format!("{} {}", count.tasks, count.name)).collect();
    if !rest.is_empty() {
        parts.push(format!("{} more", rest.iter().map(|count| count.tasks).sum::<u64>()));
    }
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
