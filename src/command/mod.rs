//! The commands. The command line, the shell and the debuggers all run these.

mod check;
mod classes;
mod cli;
mod context;
mod crash;
mod deadlocks;
mod debugger;
mod decode;
mod destination;
mod diff;
mod duplicates;
mod expression;
mod field_table;
mod find;
mod flags;
mod frames;
mod hashes;
mod header;
mod headers;
mod histo;
mod holders;
mod hprof;
mod info;
mod input;
mod inspect;
mod interned;
mod layout;
mod leaks;
mod line;
mod live;
mod locks;
mod mem;
mod objects;
mod output;
mod path;
mod properties;
mod refs;
mod report;
mod retained;
mod session;
mod shell;
mod size;
mod snapshot;
mod stack;
mod strings;
mod summary;
mod symbols;
mod threads;
mod universe;
mod whatis;

pub use cli::main;
#[cfg(test)]
pub use cli::run_line;

use crate::target::{Extent, Target};
use crate::{Error, Result};
use context::Context;
use destination::Destination;
use output::Out;

/// How still the JVM must be for a command's answer to be right.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// Only the VM's own structures.
    Structures,
    /// Single objects, so the collector must not be in a pause.
    Objects,
    /// All objects, so the collector must not be moving any. A live JVM is copied and let go.
    Heap,
    /// The same, but they are only counted, which takes no longer than copying them.
    Counts,
    /// `Heap` if there are virtual threads, which only a walk finds; otherwise `Objects`.
    Threads,
    /// The heap as a walk needs it, but only its bytes.
    Bytes,
    /// All objects in any order, so even a JVM that a debugger holds is copied.
    Copy,
}

impl Needs {
    /// Refuses an analysis of the heap if there is too little memory for any.
    fn check_memory(self) -> Result<()> {
        if matches!(self, Self::Heap | Self::Copy) { crate::target::budget::check_least() } else { Ok(()) }
    }
}

trait Run {
    fn needs(&self) -> Needs;
    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()>;

    /// Whether on this JVM it needs a copy after all.
    fn follows_references(&self, _: &Context<'_>) -> bool {
        false
    }

    /// What a copy of a live JVM must hold for it.
    fn extent(&self) -> Extent {
        Extent::Runtime
    }

    fn destination(&self) -> Option<&Destination> {
        None
    }

    /// Names the file that `run` has written, if any.
    fn publish(&self, out: &mut Out<'_>) -> Result<()> {
        match self.destination() {
            Some(destination) => destination.publish(out),
            None => Ok(()),
        }
    }

    /// Answers from the bytes alone, when a core is too damaged for `run`, which gave `error`.
    fn salvage(&self, _: &Target, error: Error, _: &mut Out<'_>) -> Result<()> {
        Err(error)
    }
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
    Summary summary,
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
    Refs refs,
    Path path,
    Retained retained,
    Leaks leaks,
    Duplicates duplicates,
    Hprof hprof,
    Check check,
    Snapshot snapshot,
    Report report,
    Diff diff,
}
