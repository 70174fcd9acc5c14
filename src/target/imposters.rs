//! Names for the files that people take for cores.

use crate::Text;

pub const HPROF: &[u8] = b"JAVA PROFILE";

/// It completes "this is not a core file: …".
pub fn what_it_is(image: &[u8]) -> String {
    const REMEDY: &str = "give a core, which `gcore PID` can make, or an HPROF heap dump";
    match image {
        [] => "it is empty; check `ulimit -c` and the free disk space, then dump again".into(),
        _ if goblin::elf::Elf::parse_header(image).is_ok() => format!("it is a program or library; {REMEDY}"),
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; try `unzip -p ARCHIVE MEMBER | hsinspect -`".into(),
        [b'B', b'Z', b'h', ..] => "it is compressed with bzip2; try `bzcat FILE | hsinspect -`".into(),
        [0x7f, b'E', b'L', b'F', ..] => "it ends within its ELF header; copy it again".into(),
        _ if image.starts_with(b"\0\x12portable heap dump") || image.starts_with(b"// Version: ") => {
            "it is a heap dump of OpenJ9, and hsinspect reads only HotSpot's; open it in Eclipse MAT with DTFJ".into()
        }
        _ => crash_log(image).unwrap_or(format!("it has no ELF header; {REMEDY}")),
    }
}

/// What the heading of an hs_err file says.
fn crash_log(image: &[u8]) -> Option<String> {
    const HEADING: usize = 8 << 10;
    let text = String::from_utf8_lossy(&image[..image.len().min(HEADING)]);
    let lines = text.lines().filter_map(|line| line.trim_start_matches('\u{feff}').strip_prefix('#'));
    let lines: Vec<_> = lines
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|line| !line.is_empty())
        .collect();
    let first = lines.iter().position(|line| {
        line.starts_with("A fatal error has been") || line.starts_with("There is insufficient memory")
    })?;
    let after = |heading: &str| lines.iter().skip_while(|line| !line.starts_with(heading)).nth(1);
    let detail = lines.iter().find(|line| line.starts_with("fatal error:"));
    let facts: Vec<_> = lines
        .get(first + 1)
        .into_iter()
        .chain(detail)
        .chain(after("Problematic frame"))
        .map(String::as_str)
        .collect();
    let core = lines
        .iter()
        .find(|line| line.to_lowercase().contains("core dump"))
        .map_or("It names no core", String::as_str);
    Some(format!(
        "it is the JVM's hs_err crash log. It records: {}. Of the core it says: {}",
        Text::from(facts.join("; ")),
        Text::from(core)
    ))
}
