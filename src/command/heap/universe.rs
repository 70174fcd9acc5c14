//! `universe`

use crate::Result;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::heap::{Contents, Role, Space};
use indicatif::HumanBytes;
use serde::Serialize;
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

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    space: &'a Space,
    used: u64,
    capacity: u64,
}

/// How much of a space is in use. CMS's spaces have no top, so their free chunks must be found.
pub fn used(context: &Context<'_>, spaces: &[Space], out: &mut Out<'_>) -> Result<Vec<u64>> {
    let mut used: Vec<_> = spaces.iter().map(Space::used).collect();
    if spaces.iter().any(|space| space.contents == Contents::FreeList) {
        let histogram = crate::analysis::histogram::by_space(context.hotspot, None, &out.progress())?;
        for (space, used) in
            spaces.iter().zip(&mut used).filter(|(space, _)| space.contents == Contents::FreeList)
        {
            *used = histogram.bytes_in(space.name);
        }
    }
    Ok(used)
}

fn letter(space: &Space) -> char {
    match space.contents {
        Contents::Nothing => '.',
        Contents::Continuation => 'h',
        _ => space.name.chars().next().unwrap_or('?').to_ascii_uppercase(),
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let vm = context.jvm;
        let spaces = Space::list(vm)?;
        let range = vm.heap_range()?;
        let used = used(context, &spaces, out)?;
        let row = |(space, &used): (_, &u64)| Row { space, used, capacity: space.end - space.bottom };
        let rows: Vec<_> = spaces.iter().zip(&used).map(row).collect();
        let total = HumanBytes(used.iter().sum());
        let most =
            HumanBytes(vm.flag_number("MaxHeapSize").map_or(range.end - range.start, |most| most as u64));
        out.text(format_args!("{} heap at {}: {total} used of at most {most}\n", vm.collector, range.start))?;

        let has_regions = vm.collector.traits().has_regions;
        let (mapped, listed): (Vec<_>, Vec<_>) = rows
            .into_iter()
            .partition(|row| has_regions && !self.regions && !out.json && row.space.role != Role::Perm);
        out.table("SPACE\tBOTTOM\tTOP\tEND\tUSED\tCAPACITY\t", listed)?;
        if mapped.is_empty() {
            return Ok(());
        }
        let mut kinds = BTreeMap::<_, (char, u64, u64)>::new();
        for row in &mapped {
            let (_, count, used) = kinds.entry(row.space.name).or_insert((letter(row.space), 0, 0));
            (*count, *used) = (*count + 1, *used + row.used);
        }
        out.text(format_args!("  {:<16}{:>8}  USED", "KIND", "REGIONS"))?;
        for (name, (letter, count, used)) in kinds {
            out.text(format_args!("{letter} {name:<16}{count:>8}  {}", HumanBytes(used)))?;
        }
        out.text("")?;
        for line in mapped.chunks(MAP_WIDTH) {
            let letters: String = line.iter().map(|row| letter(row.space)).collect();
            out.text(format_args!("{:#}  {letters}", line[0].space.bottom))?;
        }
        Ok(())
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Space { name, bottom, top, end, .. } = self.space;
        let share = 100.0 * self.used as f64 / self.capacity.max(1) as f64;
        write!(
            f,
            "{name}\t{bottom}\t{top}\t{end}\t{}\t{}\t{share:.0}%",
            HumanBytes(self.used),
            HumanBytes(self.capacity)
        )
    }
}
