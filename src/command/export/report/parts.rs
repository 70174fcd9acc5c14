//! What the page is built of. All text is escaped on its way in.

use crate::analysis::graph::Block;
use crate::analysis::hangs::{Hang, WaitEdge, listed};
use crate::command::render::thread::{ThreadRow, quoted_names};
use indicatif::{HumanBytes, HumanCount};
use maud::{Markup, html};
use std::fmt::Display;

/// Beyond these a browser is slow to open the page. It says what it has left out.
const MOST_ROWS: usize = 20_000;
pub const MOST_STACKS: usize = 5000;
const MOST_NAMES: usize = 5000;
const NAMES_IN_HEADING: usize = 3;

pub fn text(value: impl Display) -> Markup {
    html! { td { (value.to_string()) } }
}

pub fn count(number: u64) -> Markup {
    html! { td data-number=(number) { (HumanCount(number).to_string()) } }
}

pub fn bytes(number: impl Into<Option<u64>>) -> Markup {
    let number = number.into();
    html! { td data-number=(number.unwrap_or(0)) { @if let Some(number) = number { (HumanBytes(number).to_string()) } } }
}

/// A name over a bar.
pub fn share(name: impl Display, part: u64, whole: u64) -> Markup {
    let style = format!("width:{:.1}%", 100.0 * part as f64 / whole.max(1) as f64);
    html! { td { (name.to_string()) div.bar style=(style) {} } }
}

fn left_out(all: usize, shown: usize, command: &str) -> Markup {
    html! { @if all > shown { p { (all - shown) " more are left out. " code { (command) } " lists them all." } } }
}

/// `command` is the one that gives the same rows.
pub fn table<T, const N: usize>(
    headings: [&str; N],
    rows: &[T],
    command: &str,
    cells: impl Fn(&T) -> [Markup; N],
) -> Markup {
    html! {
        @if rows.is_empty() { p { "None." } } @else {
            div.scroll { table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows.iter().take(MOST_ROWS) { tr { @for cell in cells(row) { (cell) } } } }
            } }
            (left_out(rows.len(), MOST_ROWS, command))
        }
    }
}

/// `all` counts the rows that were not read too.
pub fn stacks(rows: &[ThreadRow<'_>], all: usize) -> Markup {
    html! {
        div.stacks { @for row in rows.iter().take(MOST_STACKS) {
            @let names = row.names();
            details open[row.is_blocked()] {
                summary {
                    @if names.len() > 1 { (names.len()) " threads: " }
                    (quoted_names(names, NAMES_IN_HEADING)) " " (row.state.unwrap_or_default())
                }
                pre { (row.to_string()) }
                @if names.len() > NAMES_IN_HEADING {
                    p { (quoted_names(names, MOST_NAMES)) }
                    (left_out(names.len(), MOST_NAMES, "threads --group --json"))
                }
            }
        } }
        (left_out(all, MOST_STACKS, "threads"))
    }
}

pub fn wait_graph(hang: &Hang) -> Markup {
    html! {
        h3 { (hang.description.lines().next().unwrap_or_default()) }
        @for WaitEdge { waiters, place, wanted, holders } in &hang.edges {
            div.wait {
                div { (listed(waiters)) }
                div.wanted { "waits for " (wanted) br; "at " code { (place) } }
                div { @if holders.is_empty() { "no known thread" } @else { (listed(holders)) } }
            }
        }
    }
}

/// A tree that opens without a script. The treemap is drawn from it.
pub fn tree(label: &str, retained: u64, children: &[Block], is_open: bool) -> Markup {
    html! {
        @if children.is_empty() { p data-bytes=(retained) { (label) } } @else {
            details data-bytes=(retained) open[is_open] {
                summary { (label) }
                @for child in children { (tree(&label_of(child), child.retained, &child.children, false)) }
            }
        }
    }
}

fn label_of(Block { holder, class, address, retained, .. }: &Block) -> String {
    let holder = holder.as_ref().map(|holder| format!("{holder}: ")).unwrap_or_default();
    match address {
        Some(address) => format!("{holder}{class} {address}, {}", HumanBytes(*retained)),
        None => format!("{holder}each {class}, about {} in all", HumanBytes(*retained)),
    }
}
