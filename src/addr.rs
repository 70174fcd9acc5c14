//! Addresses in the target.

use serde::{Serialize, Serializer};
use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// An address, or a raw word, of the target. Arithmetic wraps, since any value may come from a damaged core.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Addr(pub u64);

impl Addr {
    /// What a null reference holds.
    pub const NULL: Self = Self(0);

    /// Whether it is zero.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// `None` for zero.
    pub fn non_null(self) -> Option<Self> {
        if self.is_null() { None } else { Some(self) }
    }

    /// Its 16 hexadecimal digits. Listings print millions of these, and `{:x}` is slow.
    #[inline]
    pub(crate) fn digits(self) -> [u8; 16] {
        std::array::from_fn(|place| b"0123456789abcdef"[(self.0 >> (60 - 4 * place)) as usize & 15])
    }

    /// Spells `0x…` with at least `digits` digits.
    fn spell(self, digits: usize, buffer: &mut [u8; 18]) -> &str {
        buffer[2..].copy_from_slice(&self.digits());
        let start = 16 - (16 - self.0.leading_zeros() as usize / 4).max(digits);
        buffer[start..start + 2].copy_from_slice(b"0x");
        str::from_utf8(&buffer[start..]).expect("digits are ASCII")
    }
}

impl Add<u64> for Addr {
    type Output = Self;
    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl AddAssign<u64> for Addr {
    fn add_assign(&mut self, bytes: u64) {
        *self = *self + bytes;
    }
}

impl Sub<u64> for Addr {
    type Output = Self;
    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl Sub for Addr {
    type Output = u64;
    fn sub(self, lower: Self) -> u64 {
        self.0.wrapping_sub(lower.0)
    }
}

/// `{}` is as short as can be; `{:#}` has all 16 digits, as the JVM prints addresses.
impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.spell(if f.alternate() { 16 } else { 1 }, &mut [0; 18]))
    }
}

impl fmt::Debug for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Addr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.spell(1, &mut [0; 18]))
    }
}
