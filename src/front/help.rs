//! The list of commands in `--help`, by subject.

use crate::command::Command;
use std::fmt::Write;

/// By the folder of the commands. Those that have none come last.
const HEADINGS: [(&str, &str); 8] = [
    ("triage", "What happened"),
    ("thread", "Hangs and threads"),
    ("graph", "Leaks: who holds the memory"),
    ("heap", "The heap"),
    ("object", "One object"),
    ("vm", "The JVM"),
    ("export", "Files to keep or send"),
    ("", "Others"),
];

pub fn grouped(cli: clap::Command) -> clap::Command {
    let subject_of = |name: &str| {
        Command::SUBJECTS.iter().find(|(_, own)| *own == name).map_or("", |&(subject, _)| subject)
    };
    let mut list = String::new();
    for (subject, heading) in HEADINGS {
        _ = writeln!(list, "{heading}:");
        for command in
            cli.get_subcommands().filter(|it| !it.is_hide_set() && subject_of(it.get_name()) == subject)
        {
            _ = writeln!(list, "  {:<13}{}", command.get_name(), command.get_about().unwrap_or_default());
        }
        list.push('\n');
    }
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}Arguments:\n{{positionals}}\n\nOptions:\n{{options}}{{after-help}}"))
}
