//! How results are printed.

pub mod field_table;
pub mod frames;
pub mod output;
