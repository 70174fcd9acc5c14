//! The command line, the shell and the debugger server. All three run the same commands.

pub mod cli;
mod conclusion;
mod debugger;
mod expression;
mod help;
mod line;
mod options;
mod redirection;
mod shell;
mod word_order;
