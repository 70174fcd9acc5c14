//! An object's header, bit field by bit field, for `header`, `headers`, `inspect` and `decode`.

use super::output::{Or, Out, aligned};
use crate::analysis::hotspot::bias::{self, Bias};
use crate::layout::{BitField, Lock, Mark, MarkFormat};
use crate::model::hotspot::{HotSpot, owners};
use crate::oops::{Header, Monitor, Object};
use crate::{Addr, Problem, ProblemKind, Result, Text};
use serde::Serialize;
use std::fmt;

const BITS_OF_HEX_DIGIT: u32 = 4;

#[derive(Serialize)]
pub struct HeaderReport {
    address: Option<Addr>,
    class: Option<Text>,
    pub size: Option<u64>,
    pub length: Option<u32>,
    pub mark: Addr,
    lock: Lock,
    hash: Option<u32>,
    age: Option<u8>,
    owner: Option<Text>,
    epoch: Option<u8>,
    pointer: Option<Addr>,
    monitor: Option<Addr>,
    bias_valid: Option<bool>,
    narrow_class: Option<u32>,
    class_address: Option<Addr>,
    bits: Vec<BitField>,
    meaning: Vec<String>,
    #[serde(skip)]
    pub title: Option<String>,
}

impl HeaderReport {
    /// What the word says by itself.
    pub fn of_word(format: &MarkFormat, mark: Mark) -> Self {
        Self {
            address: None,
            class: None,
            size: None,
            length: None,
            mark: Addr(mark.word),
            lock: mark.lock,
            hash: mark.hash,
            age: mark.age,
            owner: None,
            epoch: mark.epoch,
            pointer: mark.pointer.map(Addr),
            monitor: None,
            bias_valid: None,
            narrow_class: mark.narrow_class,
            class_address: None,
            bits: format.fields(&mark),
            meaning: vec![mark.meaning()],
            title: None,
        }
    }

    pub fn of_object(hotspot: &HotSpot, object: Object<'_>, out: &Out<'_>) -> Result<Self> {
        let vm = object.java.vm();
        let address = object.address;
        let mark = object.mark()?;
        let size = object.size()?;
        let description = out.tolerate(object.model().describe()).unwrap_or_default();
        // A String's description is only its text.
        let kind = if object.java.is_string(object.class) { "java.lang.String " } else { "" };
        let mut report = Self {
            address: Some(address),
            class: Some(object.class.name()?.clone()),
            size: Some(size),
            length: object.length()?,
            class_address: Some(object.class.address()),
            title: Some(format!("{address}: {kind}{description}, {size} bytes")),
            ..Self::of_word(&vm.format.mark, mark)
        };
        if vm.format.mark.stray_bits(&mark) != 0 && !vm.is_collecting()? {
            let damage = format!("the mark word of {address} is damaged: it has bits that no state uses");
            out.incomplete(Problem::new(ProblemKind::Damage, damage));
        }
        if let Some(header) = out.tolerate(object.header()) {
            if let Some(owner) = header.owner {
                report.owner = out.tolerate(owners::name(hotspot, object, owner));
            }
            report.add_context(object, &header)?;
        }
        Ok(report)
    }

    /// Adds what only the JVM around the word can tell.
    fn add_context(&mut self, object: Object<'_>, header: &Header<'_>) -> Result<()> {
        self.hash = header.original.and_then(|original| original.hash);
        self.age = header.original.and_then(|original| original.age);
        self.bias_valid = header.bias_is_valid;
        if let Some(bias) = bias::diagnose(object, header, self.owner.is_some())? {
            self.meaning.push(bias_sentence(bias));
        }
        if let Some(monitor) = header.monitor {
            self.monitor = Some(monitor.address);
            self.meaning.push(monitor_sentences(monitor, header.owner.is_some())?);
        }
        Ok(())
    }

    /// The state in a few words.
    pub fn state(&self) -> String {
        let mut parts = vec![self.lock.to_string()];
        if let Some(owner) = &self.owner {
            parts.push(format!("owner \"{owner}\""));
        }
        if let Some(hash) = self.hash {
            parts.push(format!("hash {hash:#x}"));
        }
        if let Some(age) = self.age {
            parts.push(format!("age {age}"));
        }
        parts.join(", ")
    }
}

fn bias_sentence(bias: Bias) -> String {
    const UNLIKE_CLASS: &str = "It is not biasable, though new objects of its class are";
    match bias {
        Bias::Void => "The bias is void: the JVM has revoked biasing for the whole class.".into(),
        Bias::Expired { class_epoch } => {
            format!("The bias has expired: the class has moved on to epoch {}.", Or(&class_epoch, ""))
        }
        Bias::OwnerEnded => "The bias is valid, but that thread has ended.".into(),
        Bias::Valid => {
            "The bias is valid. Only that thread's frames tell whether it holds the lock now.".into()
        }
        Bias::Hashed => "It cannot be biased: its hash takes the bits that a bias needs.".into(),
        Bias::RevokedOrEarly { delay_ms: 0 } => {
            format!("{UNLIKE_CLASS}: its bias was revoked, or it is from start-up.")
        }
        Bias::RevokedOrEarly { delay_ms } => format!(
            "{UNLIKE_CLASS}: it was made before BiasedLockingStartupDelay ({delay_ms} ms) ran out, \
             or its bias was revoked."
        ),
        Bias::ClassRevoked => "It is not biasable: the JVM has revoked biasing for the whole class.".into(),
        Bias::NotBegun { delay_ms } => format!(
            "It is not biasable, nor is any object yet: \
             BiasedLockingStartupDelay ({delay_ms} ms) has not run out."
        ),
    }
}

fn monitor_sentences(monitor: Monitor<'_>, is_held: bool) -> Result<String> {
    let held = if is_held {
        format!("Its owner has entered it {} time(s)", monitor.recursions()?.wrapping_add(1))
    } else {
        "Nobody holds it: a monitor lingers after use, and wait() releases it".into()
    };
    Ok(format!("{held}. Threads in wait(): {}.", monitor.waiters()?))
}

fn bit_field_line(&BitField { name, low, width, value }: &BitField) -> String {
    let span = if width == 1 { low.to_string() } else { format!("{}-{low}", low + width - 1) };
    let value = match name {
        "lock" => format!("{:02b}", value.0),
        "thread" | "lock record" | "monitor" | "forwardee" => Addr(value.0 << low).to_string(),
        "hash" if value.is_null() => "none yet".into(),
        "hash" => format!("{value} ({})", value.0),
        _ if width <= BITS_OF_HEX_DIGIT || value.is_null() => value.0.to_string(),
        _ => value.to_string(),
    };
    format!("  {span}\t{name}\t{value}")
}

impl fmt::Display for HeaderReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word_bits: u32 = self.bits.iter().map(|field| field.width).sum();
        let digits = (word_bits / BITS_OF_HEX_DIGIT) as usize;
        let mut lines = Vec::new();
        if let Some(title) = &self.title {
            lines.push(title.clone());
        }
        lines.push(format!("Mark word 0x{:0digits$x}: {}\n", self.mark.0, self.state()));
        lines.push("  BITS\tFIELD\tVALUE".into());
        lines.extend(self.bits.iter().map(bit_field_line));
        lines.push(String::new());
        if let Some(address) = self.class_address {
            lines.push(format!("Class {} at {address}", Or(&self.class, "")));
        }
        if let Some(length) = self.length {
            lines.push(format!("Array length {length}"));
        }
        lines.extend_from_slice(&self.meaning);
        f.write_str(aligned(lines).trim_end())
    }
}
