//! `find`

use crate::analysis::graph::{Locals, Paths};
use crate::analysis::hotspot::search::{Copies, Encoding, Hit, Needle};
use crate::command::args::holders::Holders;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::layout::BasicType;
use crate::model::{ClassKind, Objects};
use crate::oops::StringTable;
use crate::target::Target;
use crate::{Addr, Error, Harmless, Result, Text};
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

/// Where a copy is.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "&'static str")]
enum Kind {
    String,
    Array,
    Symbol,
    /// Somewhere in a core that is too damaged to tell more.
    Bytes,
}

impl From<Kind> for &'static str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::String => "string",
            Kind::Array => "array",
            Kind::Symbol => "symbol",
            Kind::Bytes => "bytes",
        }
    }
}

#[derive(Serialize)]
struct Row {
    kind: Kind,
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
    fn new(kind: Kind, address: Addr, exact: bool, description: String) -> Self {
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

    fn of_text(kind: Kind, address: Addr, text: Text, needle: &Needle) -> Self {
        Self::new(kind, address, text == needle.text, text.quoted(SHOWN_CHARACTERS))
    }

    fn of_array(objects: &dyn Objects, hit: &Hit, needle: &Needle) -> Result<Self> {
        let array = objects.object(hit.array)?;
        let element_size = if array.class.kind() == ClassKind::Array(BasicType::Char) { 2 } else { 1 };
        let bytes = array.length()?.map(|length| u64::from(length) * element_size);
        let exact = bytes == Some(needle.length_in(hit.encoding));
        let row = Self::new(Kind::Array, hit.array, exact, array.describe()?);
        Ok(Self { encoding: Some(hit.encoding), offset: Some(hit.offset), ..row })
    }

    /// Adds who keeps it alive, if that was looked for.
    fn with_holder(mut self, paths: &mut Option<Paths<'_>>) -> Result<Self> {
        if let Some(paths) = paths {
            self.holder = paths.holder(self.address)?.map(str::to_owned);
            self.reachable = Some(self.holder.is_some());
        }
        Ok(self)
    }
}

impl Args {
    /// Prints the copies of one kind.
    fn print<T>(
        &self,
        copies: &[T],
        mut row: impl FnMut(&T) -> Result<Row>,
        out: &mut Out<'_>,
    ) -> Result<()> {
        let shown = self.limit.of(copies.len(), out.json);
        for copy in &copies[..shown] {
            if let Some(row) = out.tolerate(row(copy)) {
                out.row(&row)?;
            }
        }
        out.cut(copies.len() - shown)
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
            ..Row::new(Kind::Bytes, address, false, Text::from(self.text.as_str()).quoted(SHOWN_CHARACTERS))
        };
        let rows: Vec<_> = Needle::new(&self.text).in_raw_bytes(target).into_iter().map(row).collect();
        out.limited("KIND   ADDRESS             TEXT", &rows, self.limit)?;
        out.text(format_args!("Matches in the bytes that survive: {}.", rows.len()))
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let objects = context.objects()?;
        let needle = Needle::new(&self.text);
        let progress = out.progress();
        let hotspot = context.hotspot().guess();
        let Copies { arrays, strings } = match hotspot {
            Some(hotspot) => needle.in_heap(hotspot, &progress)?,
            None => needle.in_image(context.image, &progress)?,
        };
        let symbols =
            hotspot.and_then(|hotspot| out.tolerate(needle.symbols(&hotspot.jvm))).unwrap_or_default();
        let has_holders = self.holders.are_wanted(context);
        let mut paths = None;
        if has_holders && !arrays.is_empty() {
            paths = out.tolerate(context.graph(&progress).and_then(|graph| graph.paths(Locals::Fallback)));
        }
        progress.finish();
        let addresses: Vec<_> = strings.iter().map(|&(string, _)| string).collect();
        let interned = hotspot.and_then(|hotspot| {
            out.tolerate(hotspot.jvm.java().and_then(|java| StringTable::find(java)?.among(&addresses)))
        });

        let string_row = |&(string, array): &(Addr, Addr)| {
            let row = Row::of_text(Kind::String, string, objects.object(string)?.text()?, &needle);
            let interned = interned.as_ref().map(|all| all.binary_search(&string).is_ok());
            Row { interned, array: Some(array), ..row }.with_holder(&mut paths)
        };
        self.print(&strings, string_row, out)?;
        self.print(&arrays, |hit| Row::of_array(objects, hit, &needle)?.with_holder(&mut paths), out)?;
        let symbol_row =
            |&symbol: &Addr| Ok(Row::of_text(Kind::Symbol, symbol, context.jvm()?.symbol(symbol)?, &needle));
        self.print(&symbols, symbol_row, out)?;

        let counts =
            format!("Strings: {}; arrays: {}; Symbols: {}.", strings.len(), arrays.len(), symbols.len());
        if has_holders || arrays.is_empty() {
            out.text(counts)
        } else {
            out.text(format_args!("{counts} {}", Holders::HINT))
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<6} {:#}  {}", <&str>::from(self.kind), self.address, self.description)?;
        if let Some(encoding) = self.encoding {
            f.write_str(", ")?;
            encoding.serialize(&mut *f)?;
        }
        if let Some(offset) = self.offset {
            write!(f, " at byte {offset}")?;
        }
        if let Some(array) = self.array {
            write!(f, " in {array}")?;
        }
        if self.interned == Some(true) {
            f.write_str(", interned")?;
        }
        match (&self.holder, self.reachable) {
            (Some(holder), _) => write!(f, "; held by {holder}"),
            (None, Some(_)) => f.write_str("; unreachable"),
            _ => Ok(()),
        }
    }
}
