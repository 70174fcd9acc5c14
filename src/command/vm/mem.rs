//! `mem`

use crate::analysis::hotspot::whatis::Explainer;
use crate::command::args::input::prefixed_hex;
use crate::command::render::output::Out;
use crate::command::render::word::Word;
use crate::command::{Context, Needs, Run};
use crate::error::failure;
use crate::{Addr, Harmless, Result};
use pretty_hex::HexConfig;
use serde::Serialize;
use std::fmt;

/// A row of the dump has 16 bytes, and this many bytes are read at a time.
const CHUNK: u64 = 4096;

/// A hex dump of memory
#[derive(clap::Args)]
pub struct Args {
    /// An address, or a path from a static field
    #[arg(value_name = "ADDR")]
    address: String,
    /// How many bytes, in decimal or as 0x…
    #[arg(default_value = "128", value_parser = byte_count)]
    bytes: u64,
    /// One word a line, each explained as `whatis` would
    #[arg(long)]
    words: bool,
}

fn byte_count(text: &str) -> Result<u64, &'static str> {
    text.parse().guess().or_else(|| prefixed_hex(text)).ok_or("give a count such as 256 or 0x100")
}

#[derive(Serialize)]
struct Bytes<'a> {
    address: Addr,
    #[serde(serialize_with = "as_hex")]
    bytes: &'a [u8],
}

fn as_hex<S: serde::Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    let plain =
        HexConfig { title: false, ascii: false, width: 0, group: 0, chunk: 0, ..HexConfig::default() };
    serializer.serialize_str(&pretty_hex::config_hex(bytes, plain))
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.words { Needs::Objects } else { Needs::Structures }
    }

    fn extent(&self) -> crate::target::Extent {
        crate::target::Extent::Whole
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let start = context.address(&self.address)?;
        let vm = context.jvm()?;
        vm.memory().u8(start).map_err(|fault| failure!("{fault}; `universe` shows where the heap is"))?;
        let heap = if self.words { Some(context.heap()?) } else { None };
        let explainer = heap.as_ref().map(Explainer::new);
        let word = vm.word_size();
        let length = if self.words { self.bytes.saturating_add(word - 1) / word * word } else { self.bytes };
        let mut buffer = [0; CHUNK as usize];
        for offset in (0..length).step_by(CHUNK as usize) {
            let address = start + offset;
            let bytes = &mut buffer[..(length - offset).min(CHUNK) as usize];
            let fault = vm.memory().copy(address, bytes).err();
            let bytes = match fault {
                Some(fault) => &bytes[..(fault.at - address) as usize],
                None => &*bytes,
            };
            if let Some(explainer) = &explainer {
                for (index, value) in (0..).zip(vm.target.arch.words(bytes).map(Addr)) {
                    let explanation = explainer.explain_word(value);
                    out.row(&Word { address: address + index * word, value, explanation, role: None })?;
                }
            } else if !bytes.is_empty() {
                out.row(&Bytes { address, bytes })?;
            }
            if let Some(fault) = fault {
                out.incomplete(fault);
                break;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = HexConfig {
            title: false,
            group: 8,
            display_offset: self.address.0 as usize,
            ..HexConfig::default()
        };
        pretty_hex::hex_write(f, &self.bytes, config)
    }
}
