//! Listings whose rows are read one by one.

use super::output::Out;
use crate::Result;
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
