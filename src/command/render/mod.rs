//! How results are printed, and the rows that several commands share.

pub mod census;
pub mod class;
pub mod duplicate;
pub mod field_table;
pub mod frames;
pub mod header;
pub mod histogram;
pub mod leak;
pub mod link;
pub mod locals;
pub mod output;
pub mod rows;
pub mod table_stats;
pub mod thread;
pub mod thread_rows;
pub mod word;
