//! `header`, and the result that `inspect` and `decode` share with it.

use crate::command::args::input::ObjectName;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};
use crate::layout::{BitField, Lock, Mark, MarkFormat};
use crate::model::hotspot::HotSpot;
use crate::model::hotspot::owners;
use crate::oops::{Header, Object};
use crate::{Addr, Problem, ProblemKind, Result, Text};
use serde::Serialize;
use std::fmt;

/// An object's header, bit field by bit field
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
}

#[derive(Serialize)]
pub struct Report {
    pub address: Option<Addr>,
    pub class: Option<Text>,
    pub size: Option<u64>,
    pub length: Option<u32>,
    pub mark: Addr,
    pub lock: Lock,
    hash: Option<u32>,
    age: Option<u8>,
    owner: Option<Text>,
    epoch: Option<u8>,
    pointer: Option<Addr>,
    monitor: Option<Addr>,
    bias_valid: Option<bool>,
    narrow_class: Option<u32>,
    pub class_address: Option<Addr>,
    bits: Vec<BitField>,
    pub meaning: Vec<String>,
    #[serde(skip)]
    pub title: Option<String>,
}

impl Report {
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

    pub fn of_object(hotspot: &HotSpot, object: Object<'_>, out: &mut Out<'_>) -> Result<Self> {
        let (format, mark) = (&object.java.vm().format.mark, object.mark()?);
        let size = object.size()?;
        let description = out.tolerate(object.model().describe()).unwrap_or_default();
        let class = object.class.name()?;
        let kind = if object.java.is_string(object.class) { "java.lang.String " } else { "" };
        let mut report = Self {
            address: Some(object.address),
            class: Some(class.clone()),
            size: Some(size),
            length: object.length()?,
            class_address: Some(object.class.address()),
            title: Some(format!("{}: {kind}{description}, {size} bytes", object.address)),
            ..Self::of_word(format, mark)
        };
        if format.stray_bits(&mark) != 0 && !object.java.vm().is_collecting()? {
            out.incomplete(Problem::new(
                ProblemKind::Damage,
                format_args!(
                    "the mark word of {} is damaged: it has bits that no state uses",
                    object.address
                ),
            ));
        }
        if let Some(header) = out.tolerate(object.header()) {
            report.hash = header.original.and_then(|original| original.hash);
            report.age = header.original.and_then(|original| original.age);
            report.monitor = header.monitor.map(|monitor| monitor.address);
            report.bias_valid = header.bias_is_valid;
            let owner = header.owner.map(|owner| owners::name(hotspot, object, owner));
            report.owner = owner.and_then(|owner| out.tolerate(owner));
            report.meaning.extend(in_context(object, &header, &report.owner)?);
        }
        Ok(report)
    }

    /// The state in a few words.
    pub fn summary(&self) -> String {
        let owner = self.owner.as_ref().map(|owner| format!(", owner \"{owner}\""));
        let hash = self.hash.map(|hash| format!(", hash {hash:#x}"));
        let age = self.age.map(|age| format!(", age {age}"));
        format!("{}{}{}{}", self.lock, Or(&owner, ""), Or(&hash, ""), Or(&age, ""))
    }
}

/// What only the JVM around the word can tell.
fn in_context(object: Object<'_>, header: &Header<'_>, owner: &Option<Text>) -> Result<Option<String>> {
    let (vm, prototype) = (object.java.vm(), object.class.prototype()?);
    let delay = vm.flag_number("BiasedLockingStartupDelay").unwrap_or(0);
    let startup = format!("BiasedLockingStartupDelay ({delay} ms)");
    Ok(Some(match (header.mark.lock, header.monitor) {
        (Lock::Biased, _) if prototype.lock != Lock::Biasable => {
            "The bias is void: the JVM has revoked biasing for the whole class.".into()
        }
        (Lock::Biased, _) if header.bias_is_valid == Some(false) => {
            format!("The bias has expired: the class has moved on to epoch {}.", Or(&prototype.epoch, ""))
        }
        (Lock::Biased, _) if owner.is_none() => "The bias is valid, but that thread has ended.".into(),
        (Lock::Biased, _) => "The bias is valid. Only that thread's frames tell whether it holds the lock now.".into(),
        (_, Some(monitor)) => {
            let held = match header.owner {
                Some(_) => format!("Its owner has entered it {} time(s)", monitor.recursions()?.wrapping_add(1)),
                None => "Nobody holds it: a monitor lingers after use, and wait() releases it".into(),
            };
            format!("{held}. Threads in wait(): {}.", monitor.waiters()?)
        }
        _ if header.mark.epoch.is_some() || !vm.flag_is_on("UseBiasedLocking") || object.class.is_array() => return Ok(None),
        _ if header.original.is_some_and(|original| original.hash.is_some()) => {
            "It cannot be biased: its hash takes the bits that a bias needs.".into()
        }
        _ if prototype.lock == Lock::Biasable && delay == 0 => {
            "It is not biasable, though new objects of its class are: its bias was revoked, or it is from start-up.".into()
        }
        _ if prototype.lock == Lock::Biasable => format!(
            "It is not biasable, though new objects of its class are: it was made before {startup} ran out, \
             or its bias was revoked."
        ),
        _ if object.java.classes.iter().any(|class| vm.problems().tolerate(class.prototype()).is_some_and(|it| it.lock == Lock::Biasable)) => {
            "It is not biasable: the JVM has revoked biasing for the whole class.".into()
        }
        _ => format!("It is not biasable, nor is any object yet: {startup} has not run out."),
    }))
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let report = Report::of_object(context.hotspot, self.object.resolve(context)?, out)?;
        out.row(&report)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.bits.iter().map(|field| field.width as usize).sum::<usize>() / 4;
        let mut lines: Vec<String> = self.title.iter().cloned().collect();
        lines.push(format!("Mark word 0x{:0digits$x}: {}\n", self.mark.0, self.summary()));
        lines.push("  BITS\tFIELD\tVALUE".into());
        lines.extend(self.bits.iter().map(|&BitField { name, low, width, value }| {
            let span = if width == 1 { low.to_string() } else { format!("{}-{low}", low + width - 1) };
            let value = match name {
                "lock" => format!("{:02b}", value.0),
                "thread" | "lock record" | "monitor" | "forwardee" => Addr(value.0 << low).to_string(),
                "hash" if value.is_null() => "none yet".into(),
                "hash" => format!("{value} ({})", value.0),
                _ if width <= 4 || value.is_null() => value.0.to_string(),
                _ => value.to_string(),
            };
            format!("  {span}\t{name}\t{value}")
        }));
        lines.push(String::new());
        lines.extend(self.class_address.map(|address| format!("Class {} at {address}", Or(&self.class, ""))));
        lines.extend(self.length.map(|length| format!("Array length {length}")));
        lines.extend(self.meaning.iter().cloned());
        f.write_str(aligned(lines).trim_end())
    }
}
