//! `find`

use super::output::{Limit, Or};
use super::{Context, Needs, Out, Run};
use crate::analysis::search::{Encoding, Needle};
use crate::oops::StringTable;
use crate::{Addr, Result, Text};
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

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (heap, needle, progress) = (context.heap()?, Needle::new(&self.text), out.progress());
        let (java, arrays) = (heap.java, needle.arrays(&heap, &progress)?);
        out.lost(arrays.gaps);
        let strings = needle.strings(&heap, &arrays.result, &progress)?;
        let symbols = out.tolerate(needle.symbols(context.jvm)).unwrap_or_default();
        drop(progress);
        let addresses: Vec<_> = strings.iter().map(|&(string, _)| string).collect();
        let interned = out.tolerate(StringTable::find(java).and_then(|table| table.among(&addresses)));

        let of_text = |kind, address, text: Text| {
            Row::new(kind, address, text == needle.text, text.quoted(SHOWN_CHARACTERS))
        };
        let string_rows = strings.iter().map(|&(string, array)| {
            let interned = interned.as_ref().map(|all| all.binary_search(&string).is_ok());
            Ok(Row { interned, array: Some(array), ..of_text("string", string, java.string(string)?) })
        });
        let array_rows = arrays.result.iter().map(|hit| {
            let array = java.object(hit.array)?;
            let length = array.array()?.map(|(shape, length)| u64::from(length) << shape.log2_element_size);
            let row = Row::new(
                "array",
                hit.array,
                length == Some(needle.length_in(hit.encoding)),
                array.describe()?,
            );
            Ok(Row { encoding: Some(hit.encoding), offset: Some(hit.offset), ..row })
        });
        let symbol_rows =
            symbols.iter().map(|&symbol| Ok(of_text("symbol", symbol, context.jvm.symbol(symbol)?)));
        let counts = [strings.len(), arrays.result.len(), symbols.len()];
        let kinds: [Box<dyn Iterator<Item = Result<Row>>>; 3] =
            [Box::new(string_rows), Box::new(array_rows), Box::new(symbol_rows)];
        for (rows, count) in kinds.into_iter().zip(counts) {
            let shown = self.limit.of(count, out.json);
            for row in rows.take(shown) {
                out.tolerate(row).map_or(Ok(()), |row| out.row(&row))?;
            }
            out.cut(count - shown)?;
        }
        out.text(format_args!("Strings: {}; arrays: {}; Symbols: {}", counts[0], counts[1], counts[2]))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<6} {:#}  {}", self.kind, self.address, self.description)?;
        if let Some(encoding) = self.encoding {
            f.write_str(", ")?;
            encoding.serialize(&mut *f)?;
            write!(f, " at byte {}", Or(&self.offset, ""))?;
        }
        self.array.map_or(Ok(()), |array| write!(f, " in {array}"))?;
        f.write_str(if self.interned == Some(true) { ", interned" } else { "" })
    }
}
