//! `decode`

use crate::command::args::input::{hex, hex_words, trimmed};
use crate::command::render::header::HeaderReport;
use crate::command::render::output::Out;
use crate::layout::{Locking, MarkFormat};
use crate::{Addr, Error, Harmless, Problem, ProblemKind, Result, Text};
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// What JOL puts before each row of a header's bytes, and before a whole mark word.
const JOL_ROW: &str = "(object header)";
const JOL_MARK: &str = "(object header: mark)";
const FIRST_JDK_COMPACT_BY_DEFAULT: u32 = 27;

/// Decode a pasted mark word; needs no target
#[derive(clap::Args)]
pub struct Args {
    /// Hex, HSDB's decimal, or JOL's row of bytes
    #[arg(value_name = "WORD", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    /// The JDK that the word comes from: 8, 17, 25…
    #[arg(long, value_name = "N", value_parser = feature_release)]
    jdk: u32,
    /// The JVM's word size
    #[arg(long, default_value = "64", value_parser = word_bits())]
    bits: u32,
    /// The JVM ran with compact headers, which JDK 27 does by default
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    compact_headers: Option<bool>,
    /// Its locking mode, if not that JDK's default
    #[arg(long, value_name = "MODE")]
    locking: Option<Locking>,
    /// It ran with -XX:+UseObjectMonitorTable
    #[arg(long)]
    monitor_table: bool,
}

fn word_bits() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["32", "64"]).try_map(|bits| bits.parse::<u32>())
}

/// Takes `8`, `1.8.0_472`, `8u472` and `21.0.2` alike.
fn feature_release(text: &str) -> Result<u32, String> {
    let text = trimmed(text);
    let number = text.strip_prefix("1.").unwrap_or(text).split(|c: char| !c.is_ascii_digit()).next();
    number.and_then(|number| number.parse().guess()).ok_or("give a release such as 8 or 21".into())
}

/// The bytes in JOL's rows, which are in memory order. Its older form has four a row.
fn byte_rows(text: &str) -> Option<Vec<u8>> {
    let rows: Vec<_> =
        if text.contains(JOL_ROW) { text.split(JOL_ROW).skip(1).collect() } else { vec![text] };
    let mut bytes = Vec::new();
    for row in rows {
        let cells = row.split('(').next()?.split([' ', ',', '\t', '\n', '\r', '\u{a0}']);
        for cell in cells.filter(|cell| !cell.is_empty()) {
            if cell.trim_start_matches("0x").len() != 2 {
                return None;
            }
            bytes.push(hex(cell)? as u8);
        }
    }
    (bytes.len() > 1).then_some(bytes)
}

/// The word that `text` spells, and how it was read where that is not plain.
fn parse_word(typed: &str, bits: u32) -> Result<(u64, Option<&'static str>), String> {
    let text = trimmed(typed);
    let size = bits as usize / 8;
    if let Some(bytes) = byte_rows(text) {
        let Some(own) = bytes.get(..size) else {
            return Err(format!(
                "that is {} bytes of a {size}-byte mark word; paste the rest, or give --bits 32",
                bytes.len()
            ));
        };
        return Ok((
            own.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            Some("bytes in memory order"),
        ));
    }
    // gdb prints `address: word`, and HSDB `_mark: word`. JOL adds its own reading in brackets.
    let value = text.split_once(JOL_MARK).or(text.split_once([':', '='])).map_or(text, |(_, value)| value);
    let value = trimmed(value.split('(').next().unwrap_or(value));
    let digits = value.replace([',', '_'], "");
    let is_padded = value.len() > 1 && value.starts_with('0');
    let (word, reading) = match (hex_words(value).first(), digits.parse::<i128>(), hex(value)) {
        (Some(&word), ..) => (word.into(), None),
        (_, Ok(decimal), _) if !is_padded => {
            (decimal, (decimal > 9).then_some("decimal; write 0x before hex"))
        }
        (.., Some(word)) => (word.into(), None),
        _ => {
            return Err(format!(
                "\"{}\" is no mark word; give hex, decimal or a row of bytes",
                Text::from(typed)
            ));
        }
    };
    if !(-(1 << (bits - 1))..1 << bits).contains(&word) {
        return Err(format!("{} does not fit in {bits} bits; check the word and --bits", Text::from(value)));
    }
    Ok((word as u64 & u64::MAX >> (64 - bits), reading))
}

impl Args {
    pub fn run(&self, out: &mut Out<'_>) -> Result<()> {
        let compact =
            self.compact_headers.unwrap_or(self.jdk >= FIRST_JDK_COMPACT_BY_DEFAULT && self.bits == 64);
        let usual = MarkFormat::of_jdk(self.jdk, self.bits, compact)?;
        let locking = self.locking.unwrap_or(usual.locking);
        let format =
            MarkFormat { locking, monitor_table: usual.monitor_table || self.monitor_table, ..usual };
        let (word, reading) = parse_word(&self.words.join(" "), self.bits).map_err(Error::Usage)?;
        let mark = format.decode(word);
        let mut report = HeaderReport::of_word(&format, mark);
        report.title = reading.map(|reading| format!("Read as {reading}."));
        let stray = Addr(format.stray_bits(&mark));
        if !stray.is_null() {
            let remedy = "check --jdk, --compact-headers and --locking";
            let damage = format!("JDK {} never sets the bits {stray} in this state; {remedy}", self.jdk);
            out.incomplete(Problem::new(ProblemKind::Damage, damage));
        }
        out.row(&report)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_word;

    #[test]
    fn a_word_is_read_as_people_paste_it() {
        for typed in [
            "0x1a05f460",
            " 0X000000001A05F460\r\n",
            "000000001a05f460",
            "1a05f460",
            "436597856",
            "436,597,856",
            "_mark: 436597856",
            "0x7d619bc90:\t0x000000001a05f460\t0x00000000170e4988",
            "$1 = 0x1a05f460",
            "60 f4 05 1a 00 00 00 00",
            "60\u{a0}f4 05 1a 00 00 00 00 88 49 0e 17",
            "0 4 (object header) 60 f4 05 1a (01100000 11110100 00000101 00011010) (436597856)\n\
             4 4 (object header) 00 00 00 00 (00000000 00000000 00000000 00000000) (0)",
            "  0   8   (object header: mark)     0x000000001a05f460 (thin lock: 0x000000001a05f460)",
        ] {
            assert_eq!(parse_word(typed, 64).map(|(word, _)| word), Ok(0x1a05f460), "{typed}");
        }
        assert_eq!(parse_word("-3", 32).unwrap().0, 0xffff_fffd);
    }

    #[test]
    fn half_a_word_or_too_much_is_refused() {
        assert!(parse_word("01 00 00 00", 64).unwrap_err().contains("--bits 32"));
        assert!(parse_word("0x2a139a5501", 32).unwrap_err().contains("32 bits"));
        assert!(parse_word("lock", 64).is_err());
    }
}
