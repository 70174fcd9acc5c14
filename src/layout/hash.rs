//! The generators behind `Object.hashCode()`.

use super::MarkFormat;

/// What `get_next_hash` (synchronizer.cpp) gives in place of zero.
const INSTEAD_OF_ZERO: u32 = 0xbad;

/// What `-XX:hashCode` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashStrategy {
    GlobalRandom,
    MixedAddress,
    One,
    Counter,
    Address,
    ThreadXorshift,
}

impl HashStrategy {
    pub fn from_flag(value: i64) -> Self {
        match value {
            0 => Self::GlobalRandom,
            1 => Self::MixedAddress,
            2 => Self::One,
            3 => Self::Counter,
            4 => Self::Address,
            _ => Self::ThreadXorshift,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::GlobalRandom => "one random sequence for the whole JVM",
            Self::MixedAddress => "the object's address, mixed with a random value",
            Self::One => "always 1",
            Self::Counter => "one counter for the whole JVM",
            Self::Address => "the object's address",
            Self::ThreadXorshift => "a xorshift generator in each thread",
        }
    }
}

impl MarkFormat {
    /// The hash that a generator's output becomes. Zero would mean "no hash", so it is replaced.
    pub(crate) fn identity_hash(&self, generated: u32) -> u32 {
        let hash = generated & u32::MAX >> (32 - self.hash_bits);
        if hash == 0 { INSTEAD_OF_ZERO } else { hash }
    }
}

/// One step of Park and Miller's minimal standard generator.
pub fn next_random(seed: u32) -> u32 {
    (u64::from(seed) * 16807 % 0x7fff_ffff) as u32
}

/// Marsaglia's xorshift on four words. Iterating gives its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Xorshift {
    pub x: u32,
    pub y: u32,
    pub z: u32,
    pub w: u32,
}

impl Xorshift {
    /// Whether this is the state of a thread that has never made a hash. Only `x` is seeded at random.
    pub fn is_unused(&self) -> bool {
        (self.y, self.z, self.w) == (842_502_087, 0x8767, 273_326_509)
    }
}

impl Iterator for Xorshift {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let t = self.x ^ self.x << 11;
        *self = Self { x: self.y, y: self.z, z: self.w, w: self.w ^ self.w >> 19 ^ t ^ t >> 8 };
        Some(self.w)
    }
}
