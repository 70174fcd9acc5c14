//! Counts the objects in a core: `cargo run --example count_objects core.1234`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let core = std::env::args_os().nth(1).ok_or("give a core file")?;
    let dump = hsinspect::Dump::open(core, None)?;
    let counts = dump.class_counts()?.despite(|problem| eprintln!("incomplete: {problem}"));
    println!("JDK {}: {} objects", dump.jdk(), counts.iter().map(|row| row.instances).sum::<u64>());
    for row in counts.iter().take(5) {
        println!("{:>12} bytes of {}", row.bytes, row.class);
    }
    Ok(())
}
