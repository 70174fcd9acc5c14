//! `find`

use crate::analysis::graph::Locals;
use crate::analysis::hotspot::search::{Copies, Encoding, Needle};
use crate::command::args::holders::Holders;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::oops::StringTable;
use crate::target::Target;
use crate::{Addr, Error, Result, Text};

use serde::Serialize;
use std::fmt;

/// How much of a longer text is shown.
const SHOWN_CHARACTERS: usize = 100;

/// Every copy of a text: in Strings, in char and byte arrays, and in Symbols
#[derive(clap::Args)]
pub struct Args {
    /// The text, which may be part of a longer one
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: String,
    #[command(flatten)]
    holders: Holders,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    address: Addr,
    /// It is the String in the StringTable. Unknown if that cannot be read.
    interned: Option<bool>,
    /// It is the text and no more.
    exact: bool,
    description: String,
    /// Unknown without `--holders` in a large heap, and for a Symbol.
    reachable: Option<bool>,
    holder: Option<String>,
    /// A String's array.
    #[serde(skip_serializing_if = "Option::is_none")]
    array: Option<Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<Encoding>,
    /// Of the first match, in bytes from an array's first element.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
}

impl Row {
    fn new(kind: &'static str, address: Addr, exact: bool, description: String) -> Self {
        Self {
            kind,
            address,
            interned: Some(false),
            exact,
            description,
            reachable: None,
            holder: None,
            array: None,
            encoding: None,
            offset: None,
        }
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Heap
    }

    fn follows_references(&self, context: &Context<'_>) -> bool {
        self.holders.are_wanted(context)
    }

    fn salvage(&self, target: &Target, error: Error, out: &mut Out<'_>) -> Result<()> {
        out.incomplete(error);
        let row = |(address, encoding)| Row {
            interned: None,
            encoding: Some(encoding),
            ..Row::new("bytes", address, false, Text::from(self.text.as_str()).quoted(SHOWN_CHARACTERS))
        };
        let rows: Vec<_> = Needle::new(&self.text).in_raw_bytes(target).into_iter().map(row).collect();
        out.limited("KIND   ADDRESS             TEXT", &rows, self.limit)?;
        out.text(format_args!("Matches in the bytes that survive: {}.", rows.len()))
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (heap, needle, progress) = (context.heap()?, Needle::new(&self.text), out.progress());
        let (java, Copies { arrays, strings }) = (heap.java, needle.in_heap(context.hotspot, &progress)?);
        let symbols = out.tolerate(needle.symbols(context.jvm)).unwrap_or_default();
        let has_holders = self.holders.are_wanted(context);
        let paths =
            (has_holders && !arrays.is_empty()).then(|| context.graph(&progress)?.paths(Locals::Fallback));
        let mut paths = paths.and_then(|paths| out.tolerate(paths));
        progress.finish();
        let addresses: Vec<_> = strings.iter().map(|&(string, _)| string).collect();
        let interned = out.tolerate(StringTable::find(java).and_then(|table| table.among(&addresses)));

        let of_text = |kind, address, text: Text| {
            Row::new(kind, address, text == needle.text, text.quoted(SHOWN_CHARACTERS))
        };
        let string_rows = strings.iter().map(|&(string, array)| {
            let interned = interned.as_ref().map(|all| all.binary_search(&string).is_ok());
            Ok(Row { interned, array: Some(array), ..of_text("string", string, java.string(string)?) })
        });
        let array_rows = arrays.iter().map(|hit| {
            let array = java.object(hit.array)?;
            let length = array.array()?.map(|(shape, length)| u64::from(length) << shape.log2_element_size);
            let row = Row::new(
                "array",
                hit.array,
                length == Some(needle.length_in(hit.encoding)),
                array.model().describe()?,
            );
            Ok(Row { encoding: Some(hit.encoding), offset: Some(hit.offset), ..row })
        });
        let symbol_rows =
            symbols.iter().map(|&symbol| Ok(of_text("symbol", symbol, context.jvm.symbol(symbol)?)));
        let counts = [strings.len(), arrays.len(), symbols.len()];
        let kinds: [Box<dyn Iterator<Item = Result<Row>>>; 3] =
            [Box::new(string_rows), Box::new(array_rows), Box::new(symbol_rows)];
        for (rows, count) in kinds.into_iter().zip(counts) {
            let shown = self.limit.of(count, out.json);
            for row in rows.take(shown) {
                let held = |row: Row| match paths.as_mut().filter(|_| row.kind != "symbol") {
                    Some(paths) => paths.holder(row.address).map(|it| Row {
                        reachable: Some(it.is_some()),
                        holder: it.map(str::to_owned),
                        ..row
                    }),
                    None => Ok(row),
                };
                out.tolerate(row.and_then(held)).map_or(Ok(()), |row| out.row(&row))?;
            }
            out.cut(count - shown)?;
        }
        let hint = if has_holders || arrays.is_empty() { "" } else { Holders::HINT };
        out.text(
            format!("Strings: {}; arrays: {}; Symbols: {}. {hint}", counts[0], counts[1], counts[2])
                .trim_end(),
        )
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<6} {:#}  {}", self.kind, self.address, self.description)?;
        if let Some(encoding) = self.encoding {
            f.write_str(", ")?;
            encoding.serialize(&mut *f)?;
        }
        self.offset.map_or(Ok(()), |offset| write!(f, " at byte {offset}"))?;
        self.array.map_or(Ok(()), |array| write!(f, " in {array}"))?;
        f.write_str(if self.interned == Some(true) { ", interned" } else { "" })?;
        match (&self.holder, self.reachable) {
            (Some(holder), _) => write!(f, "; held by {holder}"),
            (None, Some(_)) => f.write_str("; unreachable"),
            _ => Ok(()),
        }
    }
}
