//! Listings whose rows are read one by one.

use super::output::Out;
use crate::Result;
use crate::command::args::grep::Grep;
use crate::command::render::output::Limit;
use serde::Serialize;
use std::fmt::Display;

/// A table of some rows out of `count`. As JSON there may be millions, so each is printed as it is read.
pub fn first<R: Serialize + Display>(
    out: &mut Out<'_>,
    heading: &str,
    rows: impl Iterator<Item = Result<R>>,
    count: usize,
) -> Result<()> {
    if !out.json {
        return out.first(heading, rows.collect::<Result<Vec<_>>>()?.iter(), count);
    }
    for row in rows {
        out.row(&row?)?;
    }
    Ok(())
}

/// The same for the first rows that match.
pub fn picked<R: Serialize + Display>(
    out: &mut Out<'_>,
    heading: &str,
    rows: impl Iterator<Item = Result<R>>,
    count: usize,
    grep: &Grep,
    limit: Limit,
) -> Result<()> {
    if !grep.is_given() {
        return first(out, heading, rows.take(limit.of(count, out.json)), count);
    }
    let matching =
        rows.filter(|row| !matches!(row, Ok(row) if !grep.matches_row(row))).collect::<Result<Vec<_>>>()?;
    out.limited(heading, &matching, limit)
}
