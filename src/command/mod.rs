//! The commands. The command line, the shell and the debuggers all run these.

mod classes;
mod cli;
mod crash;
mod deadlocks;
mod decode;
mod field_table;
mod find;
mod flags;
mod frames;
mod hashes;
mod header;
mod headers;
mod histo;
mod info;
mod input;
mod inspect;
mod interned;
mod layout;
mod locks;
mod mem;
mod objects;
mod output;
mod properties;
mod session;
mod stack;
mod strings;
mod symbols;
mod threads;
mod universe;
mod whatis;

pub use cli::main;

use crate::Result;
use output::Out;
use session::Context;

/// How still the JVM must be for a command's answer to be right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    /// Only the VM's own structures.
    Structures,
    /// Single objects, so the collector must not be in a pause.
    Objects,
    /// All objects, so the collector must not be moving any.
    Heap,
}

trait Run {
    fn needs(&self) -> Needs;
    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()>;
}

/// The one table of commands that take a target. Each module has an `Args` that is documented with its help.
macro_rules! commands {
    ($($variant:ident $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            fn action(&self) -> &dyn Run {
                match self {
                    $(Self::$variant(args) => args,)*
                }
            }
        }
    };
}

commands! {
    Info info,
    Flags flags,
    Properties properties,
    Strings strings,
    Symbols symbols,
    Header header,
    Inspect inspect,
    Layout layout,
    Classes classes,
    Mem mem,
    Whatis whatis,
    Universe universe,
    Histo histo,
    Objects objects,
    Headers headers,
    Hashes hashes,
    Find find,
    Threads threads,
    Stack stack,
    Locks locks,
    Deadlocks deadlocks,
    Crash crash,
}
