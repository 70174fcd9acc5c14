//! HotSpot's compressed streams of numbers, which hold fields, line numbers and debug information.

use super::{Vm, quirks};
use crate::Addr;
use crate::error::Fault;
use crate::target::Memory;

/// In UNSIGNED5 (unsigned5.hpp), a number has up to five bytes, six bits apart. One below 192 is the last.
const MOST_BYTES: u32 = 5;
const BITS_PER_BYTE: u32 = 6;
const FIRST_CONTINUING: u8 = 192;

#[derive(Clone)]
pub struct Stream<'a> {
    memory: &'a Memory,
    pub at: Addr,
    /// The lowest byte that occurs in a number.
    least: u8,
}

impl Vm {
    pub fn stream(&self, at: Addr) -> Stream<'_> {
        Stream { memory: self.memory(), at, least: quirks::stream_excludes_zero(self).into() }
    }
}

impl Stream<'_> {
    pub fn byte(&mut self) -> Result<u8, Fault> {
        self.at += 1;
        self.memory.u8(self.at - 1)
    }

    pub fn unsigned(&mut self) -> Result<u32, Fault> {
        let mut value = 0u32;
        for place in 0..MOST_BYTES {
            let byte = self.byte()?;
            value = value.wrapping_add(u32::from(byte.wrapping_sub(self.least)) << (BITS_PER_BYTE * place));
            if byte < FIRST_CONTINUING {
                break;
            }
        }
        Ok(value)
    }

    pub fn signed(&mut self) -> Result<i32, Fault> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }
}
