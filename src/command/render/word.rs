//! A word of memory as a row, for `mem` and `stack`.

use crate::Addr;
use crate::analysis::hotspot::whatis::Explanation;
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Word {
    pub address: Addr,
    pub value: Addr,
    /// What it points at.
    #[serde(flatten)]
    pub explanation: Option<Explanation>,
    /// What the slot is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}: {:#}", self.address, self.value)?;
        if let Some(role) = &self.role {
            write!(f, "  [{role}]")?;
        }
        if let Some(explanation) = &self.explanation {
            write!(f, "  {}", explanation.description)?;
        }
        Ok(())
    }
}
