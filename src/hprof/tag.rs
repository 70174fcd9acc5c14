//! The numbers by which the format names its records and types.

use crate::layout::BasicType;

pub const NAME: u8 = 0x01;
pub const LOAD_CLASS: u8 = 0x02;
pub const FRAME: u8 = 0x04;
pub const TRACE: u8 = 0x05;
pub const HEAP: u8 = 0x0c;
pub const SEGMENT: u8 = 0x1c;
pub const END: u8 = 0x2c;

// Inside a segment.
pub const ROOT_JNI_GLOBAL: u8 = 0x01;
pub const ROOT_JNI_LOCAL: u8 = 0x02;
pub const ROOT_FRAME: u8 = 0x03;
pub const ROOT_NATIVE_STACK: u8 = 0x04;
pub const ROOT_CLASS: u8 = 0x05;
pub const ROOT_THREAD_BLOCK: u8 = 0x06;
pub const ROOT_MONITOR: u8 = 0x07;
pub const ROOT_THREAD: u8 = 0x08;
pub const ROOT_UNKNOWN: u8 = 0xff;
pub const CLASS: u8 = 0x20;
pub const INSTANCE: u8 = 0x21;
pub const OBJECT_ARRAY: u8 = 0x22;
pub const PRIMITIVE_ARRAY: u8 = 0x23;

/// The line of a frame of a native method.
pub const NATIVE_LINE: i32 = -3;

/// The format numbers types as the JVM does, but for references.
pub fn type_number(kind: BasicType) -> u8 {
    if kind == BasicType::Reference { 2 } else { kind as u8 + 4 }
}

#[inline]
pub fn type_numbered(number: u8) -> Option<BasicType> {
    use BasicType::*;
    match number {
        2 => Some(Reference),
        _ => [Boolean, Char, Float, Double, Byte, Short, Int, Long]
            .get(usize::from(number).wrapping_sub(4))
            .copied(),
    }
}
