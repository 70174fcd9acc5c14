//! A loaded class and its loader as a row.

use crate::model::Class;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct ClassRow<'a> {
    pub class: &'a Text,
    pub address: Addr,
    /// The `ClassLoader` object; none for the bootstrap loader.
    loader: Option<Addr>,
    loader_class: Option<&'a Text>,
    mirror: Option<Addr>,
}

impl<'a> ClassRow<'a> {
    pub fn new(class: Class<'a>) -> Result<Self> {
        let loader = class.objects.follow(class.loader()?)?;
        Ok(Self {
            class: class.name()?,
            address: class.address(),
            loader: loader.map(|loader| loader.address),
            loader_class: loader.map(|loader| loader.class.name()).transpose()?,
            mirror: class.mirror()?.non_null(),
        })
    }

    pub fn loader_text(&self) -> String {
        match (self.loader_class, self.loader) {
            (Some(class), Some(address)) => format!("{class} {address}"),
            _ => "the bootstrap loader".into(),
        }
    }
}

impl fmt::Display for ClassRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}  {} ({})", self.address, self.class, self.loader_text())
    }
}
