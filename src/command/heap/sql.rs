//! `sql`

use crate::analysis::sql::{Cell, Database};
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::oops::StringTable;
use crate::{Result, Text};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// Query the heap in SQL: a class is a table, and its fields and their paths are columns
///
/// SELECT "tenant.name", count(*) FROM "com.acme.Session" GROUP BY 1 ORDER BY 2 DESC
///
/// "com.acme.Session+" has the subclasses too. Other tables: threads, frames, locals, classes, loaders, strings,
/// entries(x), referents(x), referrers(x). Functions: class(x), size(x), retained(x), holder(x), length(x),
/// reachable(x), field(x, 'a.b'), object('Class.FIELD').
#[derive(clap::Args)]
pub struct Args {
    /// One SELECT, in SQLite's dialect
    #[arg(required = true)]
    query: Vec<String>,
    /// Include the objects that are not reachable
    #[arg(long)]
    garbage: bool,
    #[command(flatten)]
    limit: Limit,
}

struct Row<'r>(&'r [String], &'r [Cell]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (index, (name, cell)) in self.0.iter().zip(self.1).enumerate() {
            // A join may have two columns of one name.
            match self.0[..index].iter().filter(|&earlier| earlier == name).count() {
                0 => map.serialize_entry(name, cell)?,
                count => map.serialize_entry(&format!("{name}:{count}"), cell)?,
            }
        }
        map.end()
    }
}

impl Args {
    /// With the plain quotes that a word processor has curled.
    fn text(&self) -> String {
        let typed = self.query.join(" ");
        let typed = if typed.contains(['"', '\'']) {
            typed
        } else {
            typed.replace(['“', '”'], "\"").replace(['‘', '’'], "'")
        };
        let outside_texts = |(index, part): (usize, &str)| {
            if index % 2 == 0 { part.replace(['\u{a0}', '\u{200b}', '\u{feff}'], " ") } else { part.into() }
        };
        typed.split('\'').enumerate().map(outside_texts).collect::<Vec<_>>().join("'")
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let interned = || {
            let table = StringTable::find(context.java()?)?;
            let mut strings = Vec::new();
            table.each(&table.tables, |_| true, |some| strings.extend(some))?;
            Ok(strings)
        };
        let database = Database::new(context.image, context.cache, &interned, self.garbage, &())?;
        let most = self.limit.of(usize::MAX, false);
        let mut heading = String::new();
        let mut lines = Vec::new();
        let mut count = 0;
        database.query(&self.text(), &mut |names, cells| {
            if out.json {
                return out.json_row(&Row(names, &cells));
            }
            if count < most {
                heading = names
                    .iter()
                    .map(|name| Text::from(name.as_str()).to_string())
                    .collect::<Vec<_>>()
                    .join("\t");
                lines.push(cells.iter().map(Cell::to_string).collect::<Vec<_>>().join("\t"));
            }
            count += 1;
            Ok(())
        })?;
        if count == 0 {
            return out.text("No rows.");
        }
        out.first(&heading, lines.iter(), count)
    }
}
