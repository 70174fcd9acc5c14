//! A pattern that picks the rows of a listing.

use crate::Text;
use regex::Regex;
use std::fmt;

#[derive(clap::Args)]
pub struct Grep {
    /// Only those that match this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<Regex>,
}

impl Grep {
    /// Whether it matches some cell of a row's text.
    pub fn matches_row(&self, row: &impl fmt::Display) -> bool {
        self.grep.as_ref().is_none_or(|pattern| {
            row.to_string().split(['\t', '\n']).any(|cell| pattern.is_match(cell.trim()))
        })
    }

    pub fn is_given(&self) -> bool {
        self.grep.is_some()
    }
    pub fn matches_any<'t>(&self, texts: impl IntoIterator<Item = &'t Text>) -> bool {
        self.grep.is_none() || texts.into_iter().any(|text| self.matches(text))
    }
    pub fn matches(&self, text: &Text) -> bool {
        self.grep.as_ref().is_none_or(|pattern| pattern.is_match(text.as_str()))
    }
}
