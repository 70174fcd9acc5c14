//! What stands out among the facts, likeliest cause first. Being the largest is no evidence: something is.

use super::Facts;
use super::death::CrashFact;
use crate::analysis::hotspot::crash::Cause;
use crate::analysis::hotspot::footprint::Area;
use crate::analysis::leaks::{Leaks, SuspectArea};
use crate::command::render::leak::LeakRow;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

/// From this percentage of its limit, what is reachable leaves a heap or an area too little room.
const TIGHT: u64 = 70;
/// Without tracing, what is used may be garbage.
const FULL: u64 = 92;
/// Below this percentage, the heap is not what it was when it ran out.
const EMPTIED: u64 = 40;
/// Native memory stands out from this size, if it is also this part of the process.
const LEAST_NATIVE: u64 = 64 << 20;
const PART_OF_PROCESS: u64 = 5;
const LEAST_FREE_IN_MALLOC: u64 = 256 << 20;
/// A dump does not record the heap's limit, so there one holder stands out by having this much and most of it.
const LEAST_IN_DUMP: u64 = 64 << 20;

#[derive(Serialize)]
pub struct Finding {
    /// The command that shows more.
    pub command: &'static str,
    pub kind: &'static str,
    /// A headline, and its evidence.
    pub lines: Vec<String>,
}

fn finding(kind: &'static str, text: &str, command: &'static str) -> Finding {
    Finding { command, kind, lines: text.lines().map(str::to_owned).collect() }
}

fn suspects(leaks: &Leaks, area: SuspectArea) -> impl Iterator<Item = LeakRow<'_>> {
    LeakRow::all(leaks).filter(move |row| row.suspect.area == area)
}

impl Facts {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut all = Vec::from_iter(self.crash.as_ref().and_then(|crash| self.death(crash)));
        all.extend(
            self.threads
                .iter()
                .flat_map(|threads| &threads.hangs)
                .map(|hang| finding("hang", &hang.description, "hangs")),
        );
        let mut memory = Vec::from_iter(self.heap_pressure());
        let (loaders, native) = (self.stale_loaders(), self.native());
        // What has run out comes first.
        match self.exhausted_flag() {
            Some("MaxMetaspaceSize" | "CompressedClassSpaceSize" | "MaxPermSize") => {
                drop(memory.splice(..0, loaders.into_iter().chain(native)))
            }
            Some("MaxDirectMemorySize") => drop(memory.splice(..0, native.into_iter().chain(loaders))),
            _ => memory.extend(native.into_iter().chain(loaders)),
        }
        all.extend(memory);
        all.extend(self.strings.as_ref().filter(|it| it.is_oversized()).map(|strings| {
            let (entries, buckets) = (HumanCount(strings.entries), HumanCount(strings.buckets.into()));
            let text = format!("The StringTable is oversized: String.intern() has put {entries} strings in {buckets} buckets.");
            finding("strings", &text, "strings --stats --holders")
        }));
        all
    }

    fn exhausted_flag(&self) -> Option<&'static str> {
        self.crash.as_ref()?.exhausted.as_ref()?.flag
    }

    fn leaks(&self) -> Option<&Leaks> {
        Some(&self.holders.as_ref()?.leaks)
    }

    /// How much of the heap's limit is reachable or, if that is not known, used.
    fn percent_of_heap(&self) -> Option<u64> {
        let heap = self.heap.as_ref()?;
        Some(100 * self.leaks().map_or(heap.used, |leaks| leaks.reachable.min(heap.used)) / heap.limit?)
    }

    fn death(&self, crash: &CrashFact) -> Option<Finding> {
        let has_died = !matches!(crash.cause, Cause::None | Cause::Killed);
        let mut lines = Vec::from_iter(has_died.then(|| format!("{}.", crash.headline)));
        lines.extend(crash.explanation.clone());
        if self.exhausted_flag() == Some("MaxHeapSize")
            && let Some(percent @ ..EMPTIED) = self.percent_of_heap()
        {
            lines.push(format!("  Yet the heap is only {percent}% full: what filled it was freed as the error unwound, or one allocation was too large."));
            lines.extend(crash.heap_dump.iter().map(|path| {
                format!("  The heap at the first error is in its dump: run hsinspect on {path}")
            }));
            lines.extend(
                crash.first_error.iter().map(|place| format!("  The first error was thrown at {place}")),
            );
        }
        if has_died {
            // Where memory ran out matters less than who holds it.
            let top = &crash.places
                [..if crash.exhausted.is_some() { crash.places.len().min(1) } else { crash.places.len() }];
            let own = crash.own_place.iter().filter(|own| !top.contains(own));
            lines.extend(top.iter().chain(own).map(|place| format!("  at {place}")));
        }
        let kind = if crash.exhausted.is_some() { "out-of-memory" } else { "crash" };
        (!lines.is_empty()).then(|| finding(kind, &lines.join("\n"), "crash"))
    }

    fn heap_pressure(&self) -> Option<Finding> {
        let Some(leaks) = self.leaks() else {
            let percent = self.percent_of_heap().filter(|&percent| percent >= FULL)?;
            return Some(finding(
                "heap",
                &format!("The heap is {percent}% full, perhaps of garbage."),
                "leaks",
            ));
        };
        let largest = suspects(leaks, SuspectArea::Heap).next();
        let least = if self.exhausted_flag() == Some("MaxHeapSize") { EMPTIED } else { TIGHT };
        let lead = match (self.percent_of_heap(), &self.dump) {
            (Some(percent), _) if percent >= least => format!("The heap is {percent}% full of live objects"),
            (_, Some(dump)) if dump.is_of_exhaustion => "This dump was written at an OutOfMemoryError".into(),
            (_, Some(_))
                if largest
                    .as_ref()
                    .is_some_and(|it| it.suspect.retained >= LEAST_IN_DUMP.max(leaks.reachable / 2)) =>
            {
                "One holder has most of the heap".into()
            }
            _ => return None,
        };
        Some(match largest {
            Some(largest) => finding("heap", &format!("{lead}: {largest}"), "leaks"),
            None => finding("heap", &format!("{lead}, and no one holder has much of it."), "histo --live"),
        })
    }

    fn stale_loaders(&self) -> Vec<Finding> {
        let groups = self.leaks().into_iter().flat_map(|leaks| suspects(leaks, SuspectArea::Metaspace));
        groups
            .map(|group| finding("metaspace", &format!("A class loader leak: {group}"), "loaders"))
            .collect()
    }

    fn native(&self) -> Vec<Finding> {
        let resident = self.memory.as_ref().map_or(0, |memory| memory.resident());
        let is_exhausted = self.exhausted_flag() == Some("MaxDirectMemorySize");
        let is_large = |row: &LeakRow<'_>| {
            is_exhausted || row.suspect.retained >= LEAST_NATIVE.max(resident / PART_OF_PROCESS)
        };
        let holders =
            self.leaks().into_iter().flat_map(|leaks| suspects(leaks, SuspectArea::Native)).filter(is_large);
        let mut all: Vec<_> = holders
            .map(|row| finding("native", &format!("Off the heap: {row}"), "memory --holders"))
            .collect();
        if let Some(direct) = self.direct_memory.as_ref().filter(|_| all.is_empty())
            && let Some(limit) = direct.limit.filter(|&limit| 100 * direct.bytes >= TIGHT * limit)
        {
            let text = format!(
                "Direct buffers take {} of the {} that -XX:MaxDirectMemorySize allows.",
                HumanBytes(direct.bytes),
                HumanBytes(limit)
            );
            all.push(finding("native", &text, "memory --holders"));
        }
        let areas = self.memory.iter().flat_map(|memory| &memory.areas);
        let free = areas.filter(|it| it.area == Area::MallocFree).filter_map(|it| it.resident).sum();
        if free >= LEAST_FREE_IN_MALLOC.max(resident / PART_OF_PROCESS) {
            let text = format!(
                "malloc is fragmented: {} of the RSS is free, but not given back.\n  Try MALLOC_ARENA_MAX=2 or -XX:TrimNativeHeapInterval.",
                HumanBytes(free)
            );
            all.push(finding("native", &text, "memory"));
        }
        all
    }
}
