//! A reference between objects as a row, for `refs` and `path`.

use super::output::Or;
use crate::model::{Object, Value};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// An object, and a reference that leads to it or from it. A root has no object.
#[derive(Serialize)]
pub struct Link<'a> {
    address: Option<Addr>,
    class: Option<&'a Text>,
    pub via: String,
    description: Option<String>,
}

impl<'a> Link<'a> {
    pub const HEADING: &'static str = "VIA\tOBJECT\t";

    pub fn of_root(via: String) -> Self {
        Self { address: None, class: None, via, description: None }
    }

    pub fn of_object(object: Object<'a>, via: String) -> Result<Self> {
        Ok(Self {
            address: Some(object.address),
            class: Some(object.class.name()?),
            via,
            description: object.objects().describe(Value::Reference(object.address)),
        })
    }
}

impl fmt::Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\t{}\t{}", self.via, Or(&self.address, "(a root)"), Or(&self.description, ""))
    }
}
