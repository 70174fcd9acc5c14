//! The StringTable and the SymbolTable.

use super::{ALL_HEADERS, ALL_RELEASES, NODE, app, number, text, texts, usual_app};
use crate::synthetic::image::{Headers, Jvm, Release, Table};
use serde_json::Value;

/// As the oldest entry, it is the last of its chain.
const FIRST: &str = "string 0";

/// Most chains of its StringTable have several nodes.
fn with_strings(mut jvm: Jvm) -> Jvm {
    for index in 0..5000 {
        jvm.intern(&format!("string {index}"));
    }
    for text in ["", "nul \0", "crème", "抹茶 🍵", &"long ".repeat(1000)] {
        jvm.intern(text);
        jvm.symbol(text);
    }
    jvm
}

#[track_caller]
fn assert_lists(rows: &[Value], table: &Table) {
    let mut listed = texts(rows, "value");
    listed.sort_unstable();
    assert!(listed.iter().eq(table.entries.keys()), "{} of {} are listed", listed.len(), table.entries.len());
}

/// A bucket in the middle of the table whose chain a resize must split.
fn shared_bucket(table: &Table) -> u64 {
    let mut buckets: Vec<_> = table.entries.keys().map(|text| table.bucket_of(text)).collect();
    buckets.sort_unstable();
    buckets[buckets.len() / 2..].windows(2).find(|pair| pair[0] == pair[1]).unwrap()[0]
}

#[test]
fn every_string_is_listed_with_its_bucket() {
    for headers in ALL_HEADERS {
        let jvm = with_strings(app(Release::Jdk25, headers));
        let rows = jvm.core().rows("strings");
        assert_lists(&rows, &jvm.string_table);
        for row in &rows {
            let value = text(&row["value"]);
            assert_eq!(number(&row["bucket"]), jvm.string_table.bucket_of(value));
            assert_eq!(number(&row["address"]), jvm.memory.word(jvm.string_table.entries[value].value));
        }
    }
}

#[test]
fn symbols_of_each_layout_are_listed_with_their_counts() {
    for release in ALL_RELEASES {
        let jvm = with_strings(app(release, Headers::Compressed));
        let core = jvm.core();
        assert_lists(&core.rows("strings"), &jvm.string_table);
        let rows = core.rows("symbols");
        assert_lists(&rows, &jvm.symbol_table);
        for row in &rows {
            assert_eq!(number(&row["address"]), jvm.symbol_table.entries[text(&row["value"])].value);
            assert_eq!(row["refcount"], 2);
        }
    }
}

#[test]
fn an_empty_string_table_is_found() {
    assert_lists(&usual_app().core().rows("strings"), &Table::default());
}

#[test]
fn a_resize_neither_loses_nor_repeats_an_entry() {
    let mut jvm = with_strings(usual_app());
    for table in [jvm.string_table.clone(), jvm.symbol_table.clone()] {
        jvm.begin_resize(&table, shared_bucket(&table));
    }
    let core = jvm.core();
    assert_lists(&core.rows("strings"), &jvm.string_table);
    assert_lists(&core.rows("symbols"), &jvm.symbol_table);
}

#[test]
fn dead_entries_are_counted_but_not_listed() {
    let mut jvm = with_strings(usual_app());
    let entries = jvm.string_table.entries.len();
    for (_, entry) in jvm.string_table.entries.extract_if(.., |text, _| text.ends_with('7')) {
        jvm.memory.set_word(entry.value, 0);
    }
    let core = jvm.core();
    assert_lists(&core.rows("strings"), &jvm.string_table);
    let stats = &core.rows("strings --stats")[0];
    assert_eq!(stats["entries"], entries);
    assert_eq!(stats["dead"], 500);
}

#[test]
fn a_chain_that_loops_is_reported_and_listed_once() {
    let mut jvm = with_strings(usual_app());
    let newest = jvm.memory.word(jvm.string_table.head_of(FIRST));
    jvm.memory.set_word(jvm.string_table.entries[FIRST].node, newest);
    let complaint = format!("bucket {} loops", jvm.string_table.bucket_of(FIRST));
    assert_lists(&jvm.core().rows_despite("strings", 3, &complaint), &jvm.string_table);
}

#[test]
fn a_lost_chain_of_strings_is_noticed_by_its_weak_handles() {
    for release in ALL_RELEASES {
        let mut jvm = with_strings(app(release, Headers::Compressed));
        jvm.memory.set_word(jvm.string_table.head_of(FIRST), 0);
        jvm.core().rows_despite("strings", 3, "it has 5005 weak handles");
    }
}

#[test]
fn a_string_table_must_hold_the_constants() {
    for release in ALL_RELEASES {
        let mut jvm = with_strings(app(release, Headers::Compressed));
        jvm.class("app/Constants", &["static constant NAME Ljava/lang/String;"]);
        let string = jvm.string("not interned");
        jvm.set_static("app/Constants", "NAME", string);
        jvm.core().rows_despite("strings", 3, "constants");
    }
}

#[test]
fn a_symbol_table_must_hold_the_names_of_classes() {
    let mut jvm = usual_app();
    jvm.memory.set_word(jvm.symbol_table.head_of(NODE), 0);
    jvm.core().rows_despite("symbols", 3, "lacks the names");
}
