//! `hashes`

use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::layout::{HashStrategy, Xorshift};
use crate::vm::unexported::hash_generators::Generators;
use crate::{Harmless, Result, Text};
use serde::Serialize;
use std::fmt;

/// The -XX:hashCode strategy, each thread's generator, and the identity hashes that come next
#[derive(clap::Args)]
pub struct Args {
    /// How many hashes to predict
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
}

#[derive(Serialize)]
struct Row {
    strategy: i64,
    thread: Text,
    next: Option<Vec<u32>>,
    state: Option<Xorshift>,
    shared_state: Option<u32>,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.java()?;
        let generators = Generators::find(context.jvm()?)?;
        let strategy = generators.flag;
        let shared_state = generators.shared.clone().and_then(|shared| out.tolerate(shared));
        out.text(format_args!("-XX:hashCode={strategy}: {}.", generators.strategy.description()))?;
        out.text(match generators.strategy {
            HashStrategy::GlobalRandom => {
                "Whichever thread asks first gets the next. New threads and Symbols draw on it too.\n"
            }
            HashStrategy::Counter => "Whichever thread asks first gets the next.\n",
            HashStrategy::MixedAddress | HashStrategy::Address => "So the next hash depends on the object.\n",
            HashStrategy::One | HashStrategy::ThreadXorshift => "",
        })?;
        let mut rows = Vec::new();
        for thread in context.jvm()?.threads()? {
            let next = out.tolerate(generators.next(thread, self.count.into())).flatten();
            let state = generators.state(thread).guess();
            rows.push(Row { strategy, thread: java.thread_name(thread)?, next, state, shared_state });
        }
        out.table("THREAD\tXORSHIFT STATE (X Y Z W)\tNEXT HASHES", rows)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\t", self.thread)?;
        if let Some(Xorshift { x, y, z, w }) = self.state {
            write!(f, "{x:08x} {y:08x} {z:08x} {w:08x}")?;
        }
        f.write_str("\t")?;
        for hash in self.next.iter().flatten() {
            write!(f, "{hash:#010x} ")?;
        }
        Ok(())
    }
}
