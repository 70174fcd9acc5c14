//! `print`

use crate::analysis::values::{self, DEEPEST, Form, Printer, Shown};
use crate::command::args::address::ObjectName;
use crate::command::args::destination::Destination;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Scalar, Value};
use crate::target::Extent;
use crate::{Addr, Error, Result, Text};
use serde::Serialize;
use std::fmt;
use std::io::Write;

const SHOWN_BYTES: usize = 64;

/// A value as a person reads it: whole Strings, collections, dates, buffers, to some depth
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    objects: ObjectName,
    /// How many levels of objects to open
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(0..=DEEPEST.into()))]
    depth: u32,
    /// Save the text of a String, or the bytes of an array or a buffer
    #[arg(long, value_name = "FILE", value_parser = Destination::named)]
    out: Option<Destination>,
    /// Replace FILE if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Row<'a> {
    address: Option<Addr>,
    class: Option<&'a Text>,
    value: Shown,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn extent(&self) -> Extent {
        Extent::Whole
    }

    fn destination(&self) -> Option<&Destination> {
        self.out.as_ref().inspect(|file| file.set_force(self.force))
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let values = self.objects.values(context)?;
        if let Some(file) = &self.out {
            let [value] = values[..] else {
                return Err(Error::Usage("--out saves one object; give only one".into()));
            };
            let bytes = self.saved(context, value)?;
            return file.write(|mut file| Ok(file.write_all(&bytes)?));
        }
        for value in values {
            let object = context.objects()?.follow(value.reference().unwrap_or_default())?;
            let value =
                Printer::new(context.image, self.limit.of(usize::MAX, out.json))?.show(value, self.depth)?;
            out.row(&Row {
                address: object.map(|it| it.address),
                class: object.map(|it| it.class.name()).transpose()?,
                value,
            })?;
        }
        Ok(())
    }
}

impl Args {
    fn saved(&self, context: &Context<'_>, value: Value) -> Result<Vec<u8>> {
        if let Some(object) = context.objects()?.follow(value.reference().unwrap_or_default())? {
            if let Some(bytes) = values::bytes_of(object)? {
                return Ok(bytes);
            }
            if let Some(Scalar::Text(text)) =
                values::characters_of(object)?.map(Scalar::Text).or(object.scalar()?)
            {
                return Ok(text.as_str().into());
            }
        }
        let value = Printer::new(context.image, usize::MAX)?.show(value, self.depth)?;
        Ok(format!("{}\n", Row { address: None, class: None, value }).into())
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_tree(f, &self.value, 0)
    }
}

fn write_tree(f: &mut fmt::Formatter<'_>, shown: &Shown, level: usize) -> fmt::Result {
    let title =
        shown.object.as_ref().map(|(address, class)| format!("{class} {address}")).unwrap_or_default();
    let line = format!("\n{}", "  ".repeat(level + 1));
    let rest = |f: &mut fmt::Formatter<'_>, count: u64, shown: usize| match count.saturating_sub(shown as u64)
    {
        0 => Ok(()),
        rest => write!(f, "{line}{}", crate::command::render::output::more(rest as usize)),
    };
    match &shown.form {
        Form::Scalar(scalar) => match &shown.object {
            Some((_, class))
                if class.as_str() != "java.lang.String"
                    && (level == 0 || !class.as_str().starts_with("java.lang.")) =>
            {
                write!(f, "{scalar} ({class})")
            }
            _ => write!(f, "{scalar}"),
        },
        Form::Bytes(bytes) => {
            let first = pretty_hex::simple_hex(&&bytes[..bytes.len().min(SHOWN_BYTES)]);
            write!(
                f,
                "{title}, {} bytes: {first}{}",
                bytes.len(),
                if bytes.len() > SHOWN_BYTES { " … (--out saves all)" } else { "" }
            )
        }
        Form::List(elements, count) => {
            write!(f, "{title}, size {count}")?;
            for (index, element) in elements.iter().enumerate() {
                write!(f, "{line}[{index}] ")?;
                write_tree(f, element, level + 1)?;
            }
            rest(f, *count, elements.len())
        }
        Form::Map(entries, count) => {
            write!(f, "{title}, size {count}")?;
            for (key, value) in entries {
                f.write_str(&line)?;
                write_tree(f, key, level + 1)?;
                f.write_str(" -> ")?;
                write_tree(f, value, level + 1)?;
            }
            rest(f, *count, entries.len())
        }
        Form::Fields(fields) => {
            f.write_str(&title)?;
            for (name, value) in fields {
                write!(f, "{line}{name} = ")?;
                write_tree(f, value, level + 1)?;
            }
            Ok(())
        }
        Form::Elsewhere => write!(f, "{title} …"),
    }
}
