//! Tests against real JVMs. The judge is `jcmd`, or what the test program knows.

// Tests may drop errors: a wrong value fails an assertion.
#![allow(clippy::disallowed_methods)]

mod arrivals;
mod bad_input;
mod collections;
mod crashes;
mod damage;
mod debuggers;
mod exports;
mod graphs;
mod hangs;
mod harness;
mod headers;
mod heap_dumps;
mod heaps;
mod history;
mod incidents;
mod live;
mod moments;
mod mutations;
mod native;
mod queries;
mod releases;
mod roots;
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
        moments::add,
        crashes::add,
        hangs::add,
        history::add,
        native::add,
        queries::add,
        heap_dumps::add,
        incidents::add,
        graphs::add,
        roots::add,
        releases::add,
        debuggers::add,
        exports::add,
        arrivals::add,
        systems::add,
        damage::add,
        mutations::add,
        live::add,
        collections::add,
    ] {
        add(&mut suite);
    }
    let mut arguments = libtest_mimic::Arguments::from_args();
    // A filter may list several parts of names, as in `tables::|jdk27`.
    if let Some(filter) = arguments.filter.take_if(|filter| filter.contains('|')) {
        suite.trials.retain(|trial| filter.split('|').any(|part| trial.name().contains(part)));
    }
    libtest_mimic::run(&arguments, suite.trials).exit_code()
}
