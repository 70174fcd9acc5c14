//! The native memory behind direct buffers, as `java.nio.Bits` accounts for it.

use crate::Result;
use crate::model::{Class, Objects};

#[derive(Default)]
pub struct DirectMemory {
    pub bytes: u64,
    pub buffers: u64,
    /// `-XX:MaxDirectMemorySize` or its default; `None` until the first buffer is made.
    pub limit: Option<u64>,
}

impl DirectMemory {
    pub fn read(objects: &dyn Objects) -> Result<Self> {
        // The class is not loaded until the first buffer is made.
        let Some(bits) = objects.jdk_class("java.nio.Bits") else { return Ok(Self::default()) };
        let bytes = counter(bits, "TOTAL_CAPACITY", "totalCapacity")?;
        let buffers = counter(bits, "COUNT", "count")?;
        let limit = counter(bits, "MAX_MEMORY", "maxMemory")?;
        Ok(Self { bytes, buffers, limit: (limit > 0).then_some(limit) })
    }
}

/// A number that a static field holds, itself or in an `AtomicLong`. Its name has changed between releases.
fn counter(class: Class<'_>, name: &str, old_name: &str) -> Result<u64> {
    let name = if class.find_field(name, true)?.is_some() { name } else { old_name };
    let value = class.static_value(name)?;
    if let Some(number) = value.integer() {
        return Ok(number as u64);
    }
    match value.reference() {
        Some(atomic) => Ok(class.objects.object(atomic)?.integer("value")? as u64),
        // The class has not been initialised.
        None => Ok(0),
    }
}
