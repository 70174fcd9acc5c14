//! Counts the objects in a core: `cargo run --example count_objects core.1234`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dump = hsinspect::Dump::open(std::env::args_os().nth(1).ok_or("give a core file")?, None)?;
    let histogram = dump.histogram()?;
    histogram.problems.iter().for_each(|problem| eprintln!("incomplete: {problem}"));
    println!("JDK {}: {} objects", dump.jdk(), histogram.rows.iter().map(|row| row.instances).sum::<u64>());
    for row in histogram.rows.iter().take(5) {
        println!("{:>12} bytes of {}", row.bytes, row.class);
    }
    Ok(())
}
