//! The locals and the locks of a frame as rows.

use super::output::Or;
use crate::model::hotspot::threads::LockUse;
use crate::model::{Objects, Relation, Variable};
use crate::oops::{Java, Value};
use crate::stack::{Local, LocalValue};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct LocalRow {
    pub name: Text,
    #[serde(rename = "type")]
    type_name: Option<Text>,
    pub argument: bool,
    value: Option<Value>,
    status: LocalStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

/// Whether a local has a value, and why not.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum LocalStatus {
    Live,
    Dead,
    Eliminated,
    Unknown,
}

impl LocalRow {
    pub fn new(java: Java<'_>, local: Local) -> Self {
        let mut row = Self {
            name: local.name,
            type_name: local.type_name,
            argument: local.is_argument,
            value: None,
            status: LocalStatus::Unknown,
            description: None,
        };
        match local.value {
            LocalValue::Known(value) => {
                row.status = LocalStatus::Live;
                row.value = Some(value);
                row.description = java.model().describe(value);
            }
            LocalValue::Eliminated(mirror) => {
                row.status = LocalStatus::Eliminated;
                row.description = eliminated_class(java, mirror);
            }
            LocalValue::Dead => row.status = LocalStatus::Dead,
            LocalValue::Unknown => {}
        }
        row
    }

    pub fn of_model(objects: &dyn Objects, Variable { name, value, .. }: Variable) -> Self {
        Self {
            name,
            type_name: None,
            argument: false,
            value: Some(value),
            status: LocalStatus::Live,
            description: objects.describe(value),
        }
    }

    pub fn shown_value(&self) -> String {
        match self.status {
            LocalStatus::Live => match &self.description {
                Some(description) => format!("{} {description}", Or(&self.value, "")),
                None => Or(&self.value, "").to_string(),
            },
            LocalStatus::Dead => "<dead: the compiled code no longer keeps it>".into(),
            LocalStatus::Eliminated => {
                format!("<{} that the compiler never allocated>", Or(&self.description, "an object"))
            }
            LocalStatus::Unknown => "<unknown>".into(),
        }
    }
}

impl fmt::Display for LocalRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(type_name) = &self.type_name {
            write!(f, "{type_name} ")?;
        }
        write!(f, "{} = {}", self.name, self.shown_value())
    }
}

#[derive(Serialize)]
pub struct LockRow {
    pub relation: Relation,
    address: Option<Addr>,
    pub class: String,
}

impl LockRow {
    pub fn new(java: Java<'_>, lock: &LockUse) -> Self {
        let class = match (lock.object, lock.address()) {
            (LocalValue::Eliminated(mirror), _) => eliminated_class(java, mirror),
            (_, Some(address)) => java.vm().problems().tolerate(locked_class(java, address)),
            (_, None) => None,
        };
        Self {
            relation: lock.relation,
            address: lock.address(),
            class: class.unwrap_or("unknown class".into()),
        }
    }
}

/// As `jstack` prints it.
impl fmt::Display for LockRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.relation.serialize(&mut *f)?;
        f.write_str(if self.relation == Relation::Parked { "  " } else { " " })?;
        match self.address {
            Some(address) => write!(f, "<{address:#}>")?,
            None => f.write_str("<owner is scalar replaced>")?,
        }
        write!(f, " (a {})", self.class)
    }
}

fn locked_class(java: Java<'_>, address: Addr) -> Result<String> {
    let object = java.object(address)?;
    Ok(match object.mirrored()? {
        Some(class) => format!("java.lang.Class for {}", class.name()?),
        None => object.class.name()?.to_string(),
    })
}

/// The class of a scalar-replaced object, which the compiler records by its mirror.
fn eliminated_class(java: Java<'_>, mirror: Option<Addr>) -> Option<String> {
    let problems = java.vm().problems();
    let mirror = problems.tolerate(java.object(mirror?))?;
    let class = problems.tolerate(mirror.mirrored())??;
    Some(problems.tolerate(class.source_name())?.to_string())
}
