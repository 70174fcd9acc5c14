//! A mark word for people: its bit fields, and what they mean.

use super::mark::{EPOCH_BITS, Lock, Mark, MarkFormat, TAG_BITS, TAG_MASK, VALUE_BITS, bits, tag};
use crate::Addr;
use serde::Serialize;

/// Some bits of a mark word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BitField {
    /// What they hold.
    pub name: &'static str,
    /// The lowest of them.
    pub low: u32,
    /// How many they are.
    pub width: u32,
    /// The bits, shifted down.
    pub value: Addr,
}

impl MarkFormat {
    /// Every bit of the word in exactly one field, highest first.
    pub fn fields(&self, mark: &Mark) -> Vec<BitField> {
        let mut named = vec![("lock", 0, TAG_BITS)];
        let to_top = |name, low| (name, low, self.word_bits - low);
        if mark.self_forwarded || (mark.age.is_some() && self.has_self_forwarded_bit) {
            named.push(("self-forwarded", TAG_BITS, 1));
        } else if mark.age.is_some() && self.has_bias_bit {
            named.push(("biased", TAG_BITS, 1));
        }
        if mark.age.is_none() {
            let name = match (mark.lock, mark.word & TAG_MASK) {
                (Lock::Inflating, _) => "unused",
                (_, tag::LOCKED) => "lock record",
                (_, tag::MONITOR) => "monitor",
                _ => "forwardee",
            };
            named.push(to_top(name, TAG_BITS + u32::from(mark.self_forwarded)));
        } else {
            named.push(("age", self.age_shift, self.age_bits));
            if self.has_value_bits {
                named.extend(VALUE_BITS.map(|(name, place)| (name, place, 1)));
            }
            if mark.epoch.is_some() {
                named.push(("epoch", self.hash_shift, EPOCH_BITS));
                named.push(to_top("thread", self.hash_shift + EPOCH_BITS));
            } else {
                named.push(("hash", self.hash_shift, self.hash_bits));
                named.extend(self.class_shift.map(|shift| to_top("class", shift)));
            }
        }

        let field =
            |name, low, width| BitField { name, low, width, value: Addr(bits(mark.word, low, width)) };
        let mut fields = Vec::new();
        let mut top = self.word_bits;
        for (name, low, width) in named.into_iter().rev() {
            if low + width < top {
                fields.push(field("unused", low + width, top - low - width));
            }
            fields.push(field(name, low, width));
            top = low;
        }
        fields
    }
}

impl Mark {
    /// The lock state in a sentence.
    pub fn meaning(&self) -> String {
        let pointer = self.pointer.map(Addr);
        match (self.lock, pointer) {
            (Lock::Unlocked, _) => "No thread holds this object's lock.".into(),
            (Lock::Biasable, _) => {
                "Not locked. The first thread to lock it will bias it toward itself.".into()
            }
            (Lock::Biased, _) => format!(
                "Biased toward the thread at {}. The word is the same inside and outside `synchronized`.",
                pointer.unwrap_or_default()
            ),
            (Lock::StackLocked, _) => format!(
                "Locked without contention. \
                 The original word is in the lock record at {}, in the owner's stack.",
                pointer.unwrap_or_default()
            ),
            (Lock::FastLocked, _) => {
                "Locked without contention. The owner lists it on its lock stack.".into()
            }
            (Lock::Inflating, _) => {
                "A thread is giving it a monitor. For this moment the word is zero.".into()
            }
            (Lock::Inflated, Some(monitor)) => {
                format!(
                    "It has a monitor, at {monitor}, which keeps the original word and the owner, if any."
                )
            }
            (Lock::Inflated, None) => {
                "It has a monitor, in the monitor table. The word is not a pointer.".into()
            }
            (Lock::Marked, _) if self.self_forwarded => {
                "The collector could not move it, and left it here.".into()
            }
            (Lock::Marked, Some(copy)) => format!("The collector has forwarded it to {copy}."),
            (Lock::Marked, None) => {
                "The collector has marked it as live, and saved any hash elsewhere.".into()
            }
        }
    }
}
