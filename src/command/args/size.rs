//! An amount of memory, as people type it for the JVM, Docker or Kubernetes.

const MEGABYTE: u64 = 1 << 20;

pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_alphabetic());
    let unit: u64 = match text[number.len()..].trim_end_matches('b').trim_end_matches('i') {
        "" => 1,
        "k" => 1 << 10,
        "m" => MEGABYTE,
        "g" => 1 << 30,
        "t" => 1 << 40,
        _ => return Err("the unit must be K, M, G or T, as in 200M".into()),
    };
    match number.trim().parse::<f64>().map(|number| (number * unit as f64) as u64) {
        Ok(bytes) if bytes >= MEGABYTE => Ok(bytes),
        Ok(_) if unit == 1 => Err("give a unit, as in 200M or 1.5G".into()),
        _ => Err("give a size of at least 1M, as in 200M or 1.5G".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_they_are_typed() {
        for text in ["512M", "512m", "512Mi", "512 MiB", "512MB", "0.5G", "524288k", "536870912"] {
            assert_eq!(parse(text), Ok(512 << 20), "{text}");
        }
        for text in ["", "200", "0M", "-1G", "M", "2X", "1,5G", "5é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
