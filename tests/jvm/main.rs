//! Tests against real JVMs. The judge is `jcmd`, or what the test program knows.

mod arrivals;
mod bad_input;
mod collections;
mod crashes;
mod damage;
mod debuggers;
mod exports;
mod graphs;
mod harness;
mod headers;
mod heaps;
mod stacks;
mod systems;
mod tables;

fn main() -> std::process::ExitCode {
    let mut suite = harness::Suite::default();
    for add in [
        bad_input::add,
        tables::add,
        headers::add,
        heaps::add,
        stacks::add,
        crashes::add,
        graphs::add,
        debuggers::add,
        exports::add,
        arrivals::add,
        systems::add,
        damage::add,
        collections::add,
    ] {
        add(&mut suite);
    }
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suite.trials).exit_code()
}
