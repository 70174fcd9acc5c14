//! The mark word.

use crate::Addr;
use crate::error::{Error, Result};
use serde::Serialize;
use std::fmt;
use tag::{LOCKED, MARKED, MONITOR, UNLOCKED};

/// The first release whose mark word is known.
pub const OLDEST_JDK: u32 = 7;
/// The last release whose mark word is known.
pub const NEWEST_JDK: u32 = 28;

pub(super) const TAG_BITS: u32 = 2;
pub(super) const EPOCH_BITS: u32 = 2;
pub(super) const TAG_MASK: u64 = 0b11;

/// The bias bit up to JDK 17; the self-forwarded bit from JDK 24.
const THIRD_BIT: u64 = 0b100;
/// `cms_free_chunk_pattern`, and where the chunk's size follows it.
const CMS_FREE_BIT: u64 = 0x80;
const CMS_SIZE_SHIFT: u32 = 8;
/// From JDK 28, the bits that say what kind of object this is (JEP 401), each with its place.
pub(super) const VALUE_BITS: [(&str, u32); 3] =
    [("value object", 7), ("null-free array", 8), ("flat array", 9)];

/// The values of the lock bits, as in markWord.hpp.
pub mod tag {
    pub const LOCKED: u64 = 0b00;
    pub const UNLOCKED: u64 = 0b01;
    pub const MONITOR: u64 = 0b10;
    pub const MARKED: u64 = 0b11;
}

/// How an uncontended `synchronized` marks its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Locking {
    /// The word is replaced by a pointer into the owner's stack
    Stack,
    /// Only the tag changes
    Lightweight,
}

/// Where one JVM keeps what in the mark word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MarkFormat {
    /// 32 or 64.
    pub word_bits: u32,
    /// The lowest bit of the age.
    pub age_shift: u32,
    /// The width of the age.
    pub age_bits: u32,
    /// The lowest bit of the identity hash.
    pub hash_shift: u32,
    /// The width of the identity hash.
    pub hash_bits: u32,
    /// The third bit is biased locking's, as it is up to JDK 17.
    pub has_bias_bit: bool,
    /// The third bit tells of a failed evacuation, as it does from JDK 24.
    pub has_self_forwarded_bit: bool,
    /// Some bits say what kind of object it is (JEP 401).
    pub has_value_bits: bool,
    /// How an uncontended lock marks the word.
    pub locking: Locking,
    /// Monitors are kept in a table, so an inflated word is no pointer.
    pub monitor_table: bool,
    /// With compact headers, the bit at which the class pointer starts.
    pub class_shift: Option<u32>,
}

/// The state that a mark word is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lock {
    /// No thread holds the lock.
    Unlocked,
    /// The first thread to lock it will bias it.
    Biasable,
    /// It is biased toward a thread, which may or may not hold the lock.
    Biased,
    /// The word points to a lock record in the owner's stack.
    StackLocked,
    /// The owner has it on its lock stack.
    FastLocked,
    /// A thread is giving it a monitor.
    Inflating,
    /// It has an `ObjectMonitor`.
    Inflated,
    /// The collector has marked or forwarded it.
    Marked,
}

impl Lock {
    pub(crate) const ALL: [Self; 8] = [
        Self::Unlocked,
        Self::Biasable,
        Self::Biased,
        Self::StackLocked,
        Self::FastLocked,
        Self::Inflating,
        Self::Inflated,
        Self::Marked,
    ];
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a mark word says by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// The word itself.
    pub word: u64,
    /// Its state.
    pub lock: Lock,
    /// `None` if none was assigned, or if the word is displaced.
    pub hash: Option<u32>,
    /// `None` if the word is displaced.
    pub age: Option<u8>,
    /// The epoch of a bias.
    pub epoch: Option<u8>,
    /// The thread, lock record, monitor or forwardee.
    pub pointer: Option<u64>,
    /// The class pointer in a compact header.
    pub narrow_class: Option<u32>,
    /// The collector failed to move the object, and said so in the word.
    pub self_forwarded: bool,
}

impl MarkFormat {
    /// The format of a JDK that runs with default flags but for `compact`.
    pub fn of_jdk(jdk: u32, word_bits: u32, compact: bool) -> Result<Self> {
        if !(OLDEST_JDK..=NEWEST_JDK).contains(&jdk) {
            return Err(Error::Usage(format!(
                "the mark word of JDK {jdk} is unknown; \
                 the layouts of JDK {OLDEST_JDK} to {NEWEST_JDK} are known"
            )));
        }
        let wide = word_bits == 64;
        if compact && (jdk < 24 || !wide) {
            return Err(Error::Usage(
                "compact headers exist only on 64 bits, from JDK 24; check --jdk".into(),
            ));
        }
        Ok(Self {
            word_bits,
            age_shift: 3,
            age_bits: 4,
            hash_shift: match (wide, jdk) {
                (false, _) => 7,
                (true, ..24) => 8,
                (true, _) => 11,
            },
            hash_bits: if wide { 31 } else { 25 },
            has_bias_bit: jdk <= 17,
            has_self_forwarded_bit: jdk >= 24,
            has_value_bits: jdk >= 28 && wide,
            locking: if jdk >= 23 { Locking::Lightweight } else { Locking::Stack },
            monitor_table: compact || jdk >= 27,
            class_shift: compact.then_some(42),
        })
    }

    /// What `word` says. Any word decodes; [`stray_bits`](Self::stray_bits) tells whether it can be real.
    #[inline]
    pub fn decode(&self, word: u64) -> Mark {
        let third_bit = word & THIRD_BIT != 0;
        let bare = |lock, pointer| Mark {
            word,
            lock,
            hash: None,
            age: None,
            epoch: None,
            pointer,
            narrow_class: None,
            self_forwarded: false,
        };
        let whole = |lock| Mark {
            hash: self.hash(word),
            age: Some(bits(word, self.age_shift, self.age_bits) as u8),
            narrow_class: self.class_shift.map(|shift| (word >> shift) as u32),
            ..bare(lock, None)
        };
        let pointer = |mask: u64| Some(word & !mask).filter(|&pointer| pointer != 0);
        let self_forwarded = self.has_self_forwarded_bit && third_bit;
        let tags = if self_forwarded { TAG_MASK | THIRD_BIT } else { TAG_MASK };
        let mark = match (word & TAG_MASK, self.locking) {
            (UNLOCKED, _) if self.has_bias_bit && third_bit => {
                let thread = pointer((1 << (self.hash_shift + EPOCH_BITS)) - 1);
                let lock = if thread.is_some() { Lock::Biased } else { Lock::Biasable };
                let epoch = Some(bits(word, self.hash_shift, EPOCH_BITS) as u8);
                Mark { hash: None, epoch, pointer: thread, ..whole(lock) }
            }
            (UNLOCKED, _) => whole(Lock::Unlocked),
            (LOCKED, Locking::Lightweight) => whole(Lock::FastLocked),
            (LOCKED, Locking::Stack) if word == 0 => bare(Lock::Inflating, None),
            (LOCKED, Locking::Stack) => bare(Lock::StackLocked, pointer(tags)),
            (MONITOR, _) if self.monitor_table => whole(Lock::Inflated),
            (MONITOR, _) => bare(Lock::Inflated, pointer(tags)),
            _ => bare(Lock::Marked, pointer(tags)),
        };
        if self_forwarded { Mark { lock: Lock::Marked, self_forwarded, ..mark } } else { mark }
    }

    /// The age, if the word says nothing else: unlocked and without a hash, as nearly all objects are.
    #[inline]
    pub(crate) fn plain_age(&self, word: u64) -> Option<u8> {
        let rest = bits(u64::MAX, 0, self.hash_bits) << self.hash_shift | THIRD_BIT | TAG_MASK;
        (word & rest == UNLOCKED).then_some(bits(word, self.age_shift, self.age_bits) as u8)
    }

    fn hash(&self, word: u64) -> Option<u32> {
        Some(bits(word, self.hash_shift, self.hash_bits) as u32).filter(|&hash| hash != 0)
    }

    /// Whether the collector has put its own value in the word. The low byte is enough to tell.
    #[inline]
    pub(crate) fn is_forwarded(word: u64) -> bool {
        word & TAG_MASK == MARKED
    }

    /// Whether the word is unlocked or biased. The low byte is enough to tell.
    #[inline]
    pub(crate) fn has_unlocked_tag(word: u64) -> bool {
        word & TAG_MASK == UNLOCKED
    }

    /// The address in a word that is only an address and a tag.
    #[inline]
    pub(crate) fn pointer_in(word: u64) -> Addr {
        Addr(word & !TAG_MASK)
    }

    /// Whether a word with the self-forwarded bit has it set.
    #[inline]
    pub(crate) fn is_self_forwarded(word: u64) -> bool {
        word & THIRD_BIT != 0
    }

    /// The word without a compact header's class.
    #[inline]
    pub(crate) fn without_class(&self, word: u64) -> u64 {
        match self.class_shift {
            Some(shift) => word & ((1 << shift) - 1),
            None => word,
        }
    }

    /// What a full collection has put between the tag and the class: the new address, in its own encoding.
    #[inline]
    pub(crate) fn forwarding_bits(&self, word: u64) -> u64 {
        self.without_class(word) >> TAG_BITS
    }

    /// The word of a new object. Only a compact header holds `narrow_class`.
    #[inline]
    pub(crate) fn fresh(&self, narrow_class: u64) -> u64 {
        self.class_shift.map_or(0, |shift| narrow_class << shift) | UNLOCKED
    }

    /// The word as the collector leaves it after a move: unlocked, with nothing but its class.
    #[inline]
    pub(crate) fn reset(&self, word: u64) -> u64 {
        (word ^ self.without_class(word)) | UNLOCKED
    }

    /// The chunk that a CMS `FreeChunk::_prev` names. Its low bits are flags.
    #[inline]
    pub(crate) fn cms_previous_chunk(link: u64) -> Addr {
        Addr(link & !TAG_MASK)
    }

    /// Bits that no state uses in this word. A real object has none.
    pub fn stray_bits(&self, mark: &Mark) -> u64 {
        let field = |low, width| bits(u64::MAX, 0, width) << low;
        let third = if self.has_bias_bit || self.has_self_forwarded_bit { THIRD_BIT } else { 0 };
        let upper = match mark.epoch {
            _ if mark.age.is_none() => return 0,
            Some(_) => u64::MAX << self.hash_shift,
            None => {
                field(self.hash_shift, self.hash_bits) | self.class_shift.map_or(0, |shift| u64::MAX << shift)
            }
        };
        let value =
            if self.has_value_bits { VALUE_BITS.iter().map(|(_, place)| 1 << place).sum() } else { 0 };
        mark.word & !(TAG_MASK | third | field(self.age_shift, self.age_bits) | value | upper)
    }

    /// The size in words of the CMS free chunk that starts with this word, under compressed oops.
    pub(crate) fn cms_free_words(word: u64) -> Option<u64> {
        let is_free = word & (CMS_FREE_BIT | THIRD_BIT | TAG_MASK) == CMS_FREE_BIT | UNLOCKED;
        is_free.then_some(word >> CMS_SIZE_SHIFT)
    }
}

impl Mark {
    /// Where the collector has copied the object, or will.
    pub fn forwardee(&self) -> Option<u64> {
        self.pointer.filter(|_| self.lock == Lock::Marked && !self.self_forwarded)
    }

    /// A bias holds only while the class's prototype header is biasable, and in the same epoch.
    pub(crate) fn bias_is_valid(&self, prototype: &Mark) -> bool {
        prototype.lock == Lock::Biasable && prototype.epoch == self.epoch
    }
}

#[inline]
pub(super) fn bits(word: u64, low: u32, width: u32) -> u64 {
    word >> low & u64::MAX >> (64 - width)
}
