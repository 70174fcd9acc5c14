//! Looking for damage in the heap: bad headers and bad references, with what lies around each.

use crate::analysis::graph::{Namer, Referrer, referrers};
use crate::error::bail;
use crate::heap::{Found, Gap, GapCause, ObjectSet, Place};
use crate::layout::Lock;
use crate::model::hotspot::{Edges, HotSpot, Roots, reachable};
use crate::model::{Among, Strength, gather, gather_with};
use crate::oops::Java;
use crate::vm::Class;
use crate::{Addr, Harmless, Problem, ProblemKind, Progress, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

/// More findings than this are only counted, and each names at most so many referrers.
const MOST_FINDINGS: usize = 1000;
const MOST_REFERRERS: usize = 8;

#[derive(Serialize)]
pub struct Finding {
    /// `header`, `mark`, `reference` or `missing`.
    pub kind: &'static str,
    /// The damaged object. For a bad reference, the object that holds it.
    pub address: Addr,
    pub description: String,
    /// The object just before it, which an overrun would have come from.
    pub before: Option<Neighbour>,
    pub referrers: Vec<Neighbour>,
}

#[derive(Serialize)]
pub struct Neighbour {
    /// None for a root.
    pub address: Option<Addr>,
    pub description: String,
}

pub struct Verdict {
    pub objects: u64,
    pub findings: Vec<Finding>,
}

/// Reads all that any command reads of a class, and holds it against its mirror.
pub fn class<'a>(java: Java<'a>, class: Class<'a>) -> Result<()> {
    let name = class.name()?;
    class.instance_fields()?;
    class.prototype()?;
    java.follow(class.loader()?)?;
    if let Some(mirror) = java.follow(class.mirror()?)?
        && mirror.mirrored()? != Some(class)
    {
        bail!("the class {name} is damaged: its mirror stands for another");
    }
    Ok(())
}

/// Only live objects must have sound references: a dead one's may have gone stale.
pub fn verify(hotspot: &HotSpot, progress: &dyn Progress) -> Result<Verdict> {
    let heap = &hotspot.heap()?;
    let java = heap.java;
    let vm = java.vm();
    let mut roots = hotspot.vm_roots()?.clone();
    // What only running code holds may be dead, or half built.
    roots.strong.retain(|root| !root.origin.is_guess());

    let live = &reachable(heap, &roots, Strength::Strong, progress)?;
    let starts = ObjectSet::new(heap, vm.format.alignment);
    let mut objects = 0;
    let mut marks = Vec::new();
    let pick = |object: Found<'_>, (all, bad): &mut (Vec<Addr>, Vec<Addr>)| {
        all.push(object.address);
        if !heap.is_plausible_mark(object.mark_word(&vm.format.mark)) {
            bad.push(object.address);
        }
    };
    let gaps = gather(hotspot, progress, pick, |(all, bad)| {
        objects += all.len() as u64;
        starts.extend(all.into_iter());
        marks.extend(bad.into_iter().filter(|&object| live.contains(object)));
        Ok(())
    })?;

    let edges = Edges::new(*heap, &roots);
    let mut strays = Vec::new();
    // An archived object may be referred to before its class is loaded.
    let has_unlisted_class = |target| {
        java.class_address(target).guess().is_some_and(|class| {
            heap.is_metadata(class) || java.classes.at(class).is_some_and(|it| it.index().is_none())
        })
    };
    let pick = |object: Found<'_>, found: &mut Vec<(Addr, Addr)>| {
        let is_stray = |&target: &Addr| {
            !starts.contains(target) && !has_unlisted_class(target) && !java.is_copied(target)
        };
        let is_real = starts.contains(object.address);
        vm.problems().tolerate(edges.of_found(&object, Strength::Strong, |target| {
            if is_real && is_stray(&target) {
                found.push((object.address, target));
            }
        }));
    };
    gather_with(
        hotspot,
        Among::Only(live),
        progress,
        pick,
        |found| found,
        |found| {
            strays.extend(found);
            Ok(())
        },
    )?;

    let in_gap = |target: Addr| {
        gaps.get(gaps.partition_point(|gap| gap.range.end.max(gap.range.start + 1) <= target))
            .is_some_and(|gap| gap.range.start <= target)
    };
    let namer = Namer::new(hotspot, &roots.strong)?;
    let mut findings = Vec::new();
    let mut add = |kind, address, description| {
        findings.push(Finding { kind, address, description, before: None, referrers: Vec::new() })
    };
    let of_gap = |gap: &Gap| {
        if let GapCause::BadClass(_) | GapCause::BadSize(_) = gap.cause { "header" } else { "missing" }
    };
    gaps.iter().take(MOST_FINDINGS).for_each(|gap| add(of_gap(gap), gap.range.start, gap.to_string()));
    for &object in marks.iter().take(MOST_FINDINGS) {
        let mark = java.object(object)?.mark()?;
        let why =
            if mark.lock == Lock::Marked { "forwarded, outside any collection" } else { "in no valid state" };
        add(
            "mark",
            object,
            format!(
                "the mark word {} of {} is {why}",
                Addr(mark.word),
                java.object(object)?.class.source_name()?
            ),
        );
    }
    strays.retain(|&(_, target)| !in_gap(target));
    for &(holder, target) in strays.iter().take(MOST_FINDINGS) {
        let object = java.object(holder)?;
        let field = vm
            .problems()
            .tolerate(namer.edge(object.model(), target))
            .map_or("a reference".into(), |via| via.to_string());
        add(
            "reference",
            holder,
            format!("{field} of {} points at {target}, which is no object", object.class.source_name()?),
        );
    }
    // The walk has reported its gaps.
    for finding in &findings[gaps.len().min(MOST_FINDINGS)..] {
        let problem = Problem::new(ProblemKind::Damage, &finding.description);
        vm.problems().report(problem.of(format_args!("at {}", finding.address)));
    }
    findings.truncate(MOST_FINDINGS);
    if !findings.is_empty() {
        add_surroundings(hotspot, &roots, &namer, &mut findings, progress)?;
    }
    Ok(Verdict { objects, findings })
}

fn add_surroundings(
    hotspot: &HotSpot,
    roots: &Roots,
    namer: &Namer<'_>,
    findings: &mut [Finding],
    progress: &dyn Progress,
) -> Result<()> {
    let heap = hotspot.heap()?;
    let wanted: FxHashSet<_> = findings.iter().map(|finding| finding.address).collect();
    // What cannot be read may be garbage, and what a live object has lost is reported already.
    let links = referrers(hotspot, |target| wanted.contains(&target), progress)?.found;
    let mut referrers = FxHashMap::<Addr, Vec<Neighbour>>::default();
    for root in roots.strong.iter().chain(&roots.broken).filter(|root| wanted.contains(&root.object)) {
        referrers
            .entry(root.object)
            .or_default()
            .extend(namer.root(*root).map(|description| Neighbour { address: None, description }));
    }
    for Referrer { source, target } in links {
        let known = referrers.entry(target).or_default();
        if known.len() < MOST_REFERRERS {
            let object = heap.java.object(source)?;
            let field =
                namer.edge(object.model(), target).guess().map_or("a field".into(), |via| via.to_string());
            known.push(Neighbour {
                address: Some(source),
                description: format!("{field} of {}", object.class.source_name()?),
            });
        }
    }
    for finding in findings {
        finding.referrers = referrers.remove(&finding.address).unwrap_or_default();
        if let Ok(Some(Place::Object(before))) = heap.locate(finding.address - 1) {
            let length = before.length()?.map(|length| format!(" of length {length}")).unwrap_or_default();
            finding.before = Some(Neighbour {
                address: Some(before.address),
                description: format!("{}{length}", before.class.source_name()?),
            });
        }
    }
    Ok(())
}
