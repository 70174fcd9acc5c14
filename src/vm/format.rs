//! Which header format a JVM uses, from its constants and flags.

use super::{Build, Vm};
use crate::error::bail;
use crate::layout::tag;
use crate::layout::{ClassPointer, HeaderFormat, Locking, MarkFormat, NEWEST_JDK, Narrow};
use crate::target::Memory;
use crate::{Addr, Result};

/// Constants that only layouts unknown to us export: Valhalla's prototypes, and hashes kept outside the
/// header.
const FOREIGN: [&str; 5] = ["inline_type", "flat_array", "null_free", "larval", "hashctrl"];

/// `LM_LIGHTWEIGHT`, a value of `-XX:LockingMode`.
const LIGHTWEIGHT_LOCKING: i64 = 2;

pub fn resolve(build: &Build, memory: &Memory) -> Result<HeaderFormat> {
    let mark = mark_format(build, memory)?;
    let class = class_pointer(build, memory, &mark)?;
    let alignment = build.flags.number(memory, "ObjectAlignmentInBytes")?.unwrap_or(8) as u64;
    if !alignment.is_power_of_two() || !(8..=256).contains(&alignment) {
        bail!("the JVM's flags are damaged: ObjectAlignmentInBytes is {alignment}");
    }
    Ok(HeaderFormat { mark, class, alignment })
}

fn mark_format(build: &Build, memory: &Memory) -> Result<MarkFormat> {
    let structs = &build.structs;
    let flags = &build.flags;
    let is_foreign =
        |name: &&str| name.starts_with("markWord::") && FOREIGN.iter().any(|part| name.contains(part));
    if let Some(name) = structs.constants().map(|(name, _)| name).filter(is_foreign).min() {
        bail!(
            "this JVM's mark word has an unknown layout (it exports {name}); hsinspect reads stock HotSpot"
        );
    }
    let word_bits = 8 * memory.word_size() as u32;
    let constant = |name: &str, allowed: std::ops::RangeInclusive<i64>| -> Result<u32> {
        let value = structs.constant(&format!("markWord::{name}"))?;
        if !allowed.contains(&value) {
            bail!(
                "this JVM's mark word has an unknown layout ({name} is {value}); \
                 hsinspect reads stock HotSpot"
            );
        }
        Ok(value as u32)
    };
    let tags = [
        ("fast_locked_value", tag::LOCKED),
        ("lock_neutral_value", tag::UNLOCKED),
        ("monitor_value", tag::MONITOR),
        ("marked_value", tag::MARKED),
    ];
    for (name, value) in tags {
        constant(name, value as i64..=value as i64)?;
    }

    let compact = flags.is_on(memory, "UseCompactObjectHeaders")?;
    let usual = MarkFormat::of_jdk(build.jdk.min(NEWEST_JDK), word_bits, compact)?;
    // Without the flag there is no choice: stack locks before JDK 21, lightweight ones from 26.
    let lightweight = match flags.number(memory, "LockingMode")? {
        Some(mode) => mode == LIGHTWEIGHT_LOCKING,
        None => structs.has("JavaThread::_lock_stack"),
    };
    let hash_shift = constant("hash_shift", 7..=11)?;
    let hash_bits = constant("hash_bits", 1..=(word_bits - hash_shift).min(31).into())?;
    Ok(MarkFormat {
        age_shift: constant("age_shift", 3..=3)?,
        age_bits: constant("age_bits", 1..=4)?,
        hash_shift,
        hash_bits,
        has_bias_bit: structs.constant("markWord::biased_lock_pattern").is_ok(),
        locking: if lightweight { Locking::Lightweight } else { Locking::Stack },
        // JDK 28 always has the table, and no flag for it.
        monitor_table: flags.switch(memory, "UseObjectMonitorTable")?.unwrap_or(usual.monitor_table),
        class_shift: if compact {
            Some(constant("klass_shift", (hash_shift + hash_bits).max(32).into()..=63)?)
        } else {
            None
        },
        ..usual
    })
}

fn class_pointer(build: &Build, memory: &Memory, mark: &MarkFormat) -> Result<ClassPointer> {
    // JDK 7 compresses class pointers with the references, and JDK 27 always does.
    let is_compressed = match build.flags.switch(memory, "UseCompressedClassPointers")? {
        Some(is_on) => is_on,
        None if build.structs.size("klassOopDesc").is_ok() => {
            build.flags.is_on(memory, "UseCompressedOops")?
        }
        None => true,
    };
    let prefixes = [
        "CompressedKlassPointers::",
        "CompressedKlassPointers::_narrow_klass.",
        "Universe::_narrow_klass.",
        "Universe::_narrow_oop.",
    ];
    Ok(if mark.class_shift.is_some() {
        ClassPointer::Compact(narrow(build, memory, &prefixes)?)
    } else if is_compressed && mark.word_bits == 64 {
        ClassPointer::Compressed(narrow(build, memory, &prefixes)?)
    } else {
        ClassPointer::Plain
    })
}

/// The flags under which a value object has no header of its own: in a field, in an array, or in a call.
const FLATTENING: [&str; 4] =
    ["UseFieldFlattening", "UseArrayFlattening", "ValueTypePassFieldsAsArgs", "ValueTypeReturnedAsFields"];

impl Vm {
    /// Fails, with the reason, if this JVM's objects cannot be read. Its flags and its symbols still can.
    pub fn check_objects_are_readable(&self) -> Result<()> {
        if FLATTENING.iter().any(|flag| self.flag_is_on(flag)) {
            bail!(
                "this JVM flattens value objects (JEP 401), and hsinspect cannot read those; \
                 run it without --enable-preview, or with -XX:+UnlockDiagnosticVMOptions -XX:-{}",
                FLATTENING.join(" -XX:-")
            );
        }
        self.references.check(self.memory())
    }
}

/// Reads the base and shift that are kept under the first of `prefixes` that exists.
pub fn narrow(build: &Build, memory: &Memory, prefixes: &[&str]) -> Result<Narrow> {
    let read = |member: &str| -> Result<u64> {
        let names: Vec<_> = prefixes.iter().map(|prefix| format!("{prefix}{member}")).collect();
        Ok(build.structs.field(&names.join("|"))?.read(memory, Addr::NULL)?)
    };
    match read("_shift")? {
        shift @ 0..=16 => Ok(Narrow { base: Addr(read("_base")?), shift: shift as u32 }),
        shift => bail!("the JVM had not started yet, or its data is damaged: a pointer shift is {shift}"),
    }
}
