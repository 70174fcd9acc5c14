//! `universe`

use crate::Result;
use crate::analysis::hotspot::usage::{self, SpaceUsage};
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::heap::{Contents, Space};

use crate::HumanBytes;
use std::collections::BTreeMap;
use std::fmt;

const MAP_WIDTH: usize = 64;

/// The heap's generations, spaces and regions, with their bounds and use
#[derive(clap::Args)]
pub struct Args {
    /// List each region instead of drawing a map
    #[arg(long)]
    regions: bool,
}

/// The regions that have one name.
struct RegionKind {
    letter: char,
    count: u64,
    used: u64,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let vm = context.jvm()?;
        let spaces = usage::exact(context.hotspot()?, &out.progress())?;
        let range = vm.heap_range()?;
        let used = HumanBytes(spaces.iter().map(|usage| usage.used).sum());
        let limit = HumanBytes(usage::limit(vm).unwrap_or(range.end - range.start));
        out.text(format_args!("{} heap at {}: {used} used of at most {limit}\n", vm.collector, range.start))?;

        let draws_map = vm.collector.traits().has_regions && !self.regions && !out.json;
        let (mapped, listed): (Vec<_>, Vec<_>) =
            spaces.into_iter().partition(|usage| draws_map && !usage.is_permanent());
        out.table("SPACE\tBOTTOM\tTOP\tEND\tUSED\tCAPACITY\t", listed)?;
        if !mapped.is_empty() {
            draw_map(&mapped, out)?;
        }
        Ok(())
    }
}

fn draw_map(regions: &[SpaceUsage], out: &mut Out<'_>) -> Result<()> {
    let mut kinds = BTreeMap::new();
    for SpaceUsage { space, used, .. } in regions {
        let kind = kinds.entry(space.name).or_insert(RegionKind { letter: letter(space), count: 0, used: 0 });
        kind.count += 1;
        kind.used += used;
    }
    out.text(format_args!("  {:<16}{:>8}  USED", "KIND", "REGIONS"))?;
    for (name, RegionKind { letter, count, used }) in kinds {
        out.text(format_args!("{letter} {name:<16}{count:>8}  {}", HumanBytes(used)))?;
    }
    out.text("")?;
    for line in regions.chunks(MAP_WIDTH) {
        let letters: String = line.iter().map(|region| letter(&region.space)).collect();
        out.text(format_args!("{:#}  {letters}", line[0].space.bottom))?;
    }
    Ok(())
}

fn letter(space: &Space) -> char {
    match space.contents {
        Contents::Nothing => '.',
        Contents::Continuation => 'h',
        _ => space.name.chars().next().unwrap_or('?').to_ascii_uppercase(),
    }
}

impl fmt::Display for SpaceUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Space { name, bottom, top, end, .. } = &self.space;
        let used = HumanBytes(self.used);
        let capacity = HumanBytes(self.capacity);
        let percent = 100.0 * self.used as f64 / self.capacity.max(1) as f64;
        write!(f, "{name}\t{bottom}\t{top}\t{end}\t{used}\t{capacity}\t{percent:.0}%")
    }
}
