//! HotSpot's compressed streams of numbers, which hold fields, line numbers and debug information.

use super::{Vm, quirks};
use crate::Addr;
use crate::error::Fault;
use crate::target::Memory;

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

    /// Up to five bytes, six bits apart; one below 192 is the last.
    pub fn unsigned(&mut self) -> Result<u32, Fault> {
        let mut value = 0u32;
        for place in 0..5 {
            let byte = self.byte()?;
            value = value.wrapping_add(u32::from(byte.wrapping_sub(self.least)) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Ok(value)
    }

    pub fn signed(&mut self) -> Result<i32, Fault> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }
}
