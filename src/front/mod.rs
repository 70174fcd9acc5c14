//! The command line, the shell and the debugger server. All three run the same commands.

pub mod cli;
pub mod debugger;
pub mod expression;
pub mod line;
pub mod shell;
