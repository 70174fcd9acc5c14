//! A line of a histogram as a row.

use crate::analysis::histogram::{Count, Group, Line};
use crate::{Addr, Text};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct HistogramRow {
    class: Text,
    #[serde(flatten)]
    count: Count,
    loader: Option<Addr>,
    /// With `--live`: the objects that are not reachable.
    #[serde(skip_serializing_if = "Option::is_none")]
    garbage: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    space: Option<&'static str>,
    /// With `--by age`; null where that is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    age: Option<Option<u8>>,
}

impl HistogramRow {
    pub fn new(line: &Line<'_>) -> Self {
        let loader = line.class.and_then(|class| class.objects.problems().tolerate(class.loader()));
        Self {
            class: line.name.clone(),
            count: line.count,
            loader: loader.and_then(Addr::non_null),
            garbage: None,
            space: if let Group::Space(name) = line.group { Some(name) } else { None },
            age: if let Group::Age(age) = line.group { Some(age) } else { None },
        }
    }

    /// The row of a line of whose objects only `live` are reachable.
    pub fn with_garbage(line: &Line<'_>, live: Count) -> Self {
        Self { count: live, garbage: Some(line.count - live), ..Self::new(line) }
    }
}

impl fmt::Display for HistogramRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_cells(f, self.count)?;
        if let Some(garbage) = self.garbage {
            write_cells(f, garbage)?;
        }
        self.class.fmt(f)
    }
}

fn write_cells(f: &mut fmt::Formatter<'_>, count: Count) -> fmt::Result {
    write!(f, "{:>10}\t{:>13}\t", count.instances, count.bytes)
}
