//! Snapshots of the text output and of the help. `INSTA_UPDATE=always cargo test --lib` rewrites them.

use super::shop::Shop;
use crate::synthetic::image::{Headers, Release};
use crate::synthetic::run::{Core, Output, hsinspect};

/// A command as it would look in a terminal.
fn transcript(line: &str, output: Output) -> String {
    let mut text = format!("$ hsinspect {line}\n{}", output.stdout);
    for line in output.stderr {
        text += &format!("hsinspect: {line}\n");
    }
    if output.status != 0 {
        text += &format!("[exit status {}]\n", output.status);
    }
    text + "\n"
}

fn session(core: &Core, lines: &[&str]) -> String {
    lines.iter().map(|line| transcript(&format!("./core {line}"), core.run(line))).collect()
}

fn shop() -> Shop {
    Shop::new(Release::Jdk25, Headers::Compressed)
}

#[test]
fn triage() {
    let lines = [
        "summary",
        "summary --sensitive",
        "summary --json",
        "info",
        "info --json",
        "flags",
        "properties",
        "crash",
        "check",
        "check --json",
    ];
    insta::assert_snapshot!(session(&shop().jvm.core(), &lines));
}

#[test]
fn tables() {
    let lines = [
        "strings",
        "strings --json",
        "strings --grep Shop",
        "strings --stats",
        "symbols --grep shop",
        "symbols --stats",
        "classes",
        "classes --grep shop --json",
    ];
    insta::assert_snapshot!(session(&shop().jvm.core(), &lines));
}

#[test]
fn objects() {
    let Shop { jvm, main, order, till, stock, .. } = shop();
    let lines = [
        &format!("header {till:#x}"),
        &format!("header {till:#x} --json"),
        &format!("header {stock:#x}"),
        "header shop.Main.ORDERS.elementData",
        &format!("inspect {till:#x}"),
        &format!("inspect {order:#x}"),
        &format!("inspect {order:#x} --json"),
        "inspect shop.Main.ORDERS",
        "inspect shop.Main.PRICES",
        "inspect shop.Main.PRICES --raw",
        "inspect shop.Main.NAME",
        "inspect shop.Main.class",
        "layout shop.Order",
        "layout shop.Till",
        "layout int[]",
        &format!("mem {order:#x} 48"),
        &format!("mem {order:#x} 48 --words"),
        &format!("whatis {:#x}", order + 16),
        &format!("whatis {:#x}", main.address),
        &format!("whatis {:#x}", jvm.klass("shop/Till")),
        &format!("whatis {:#x}", jvm.symbol_table.entries["shop/Till"].value),
        "whatis 0x1234",
        "hashes",
    ];
    insta::assert_snapshot!(session(&jvm.core(), &lines));
}

#[test]
fn heap() {
    let lines = [
        "universe",
        "histo",
        "histo --live --limit 5",
        "histo --by space",
        "histo --by age",
        "objects shop.Till --fields",
        "objects shop.Record --subclasses",
        "headers",
        "headers --hash 0x1b6d3586",
        "find biscuits",
        "duplicates",
    ];
    insta::assert_snapshot!(session(&shop().jvm.core(), &lines));
}

#[test]
fn graph() {
    let Shop { jvm, orders, order, till, garbage, .. } = shop();
    let lines = [
        &format!("refs {order:#x}"),
        &format!("refs {till:#x}"),
        &format!("refs {garbage:#x}"),
        &format!("path {order:#x}"),
        &format!("path {order:#x} --json"),
        &format!("path {garbage:#x}"),
        "retained --limit 8",
        &format!("retained {orders:#x}"),
        "leaks",
        "leaks --json",
    ];
    insta::assert_snapshot!(session(&jvm.core(), &lines));
}

#[test]
fn threads() {
    let lines = [
        "threads",
        "threads --json",
        "threads --locals --grep main",
        "threads --native --grep buyer",
        "threads --group",
        "stack main",
        "locks",
        "locks --json",
        "deadlocks",
        "deadlocks --json",
    ];
    insta::assert_snapshot!(session(&shop().jvm.core(), &lines));
}

#[test]
fn files() {
    let mut jvm = shop().jvm;
    let core = jvm.core();
    for _ in 0..3 {
        jvm.string("later");
    }
    std::fs::write(core.path("later"), jvm.dump()).unwrap();
    let lines = [
        "diff ./later",
        "hprof ./heap.hprof",
        "hprof ./heap.hprof",
        "snapshot ./small",
        "report ./report.html",
    ];
    insta::assert_snapshot!(session(&core, &lines));
}

#[test]
fn other_headers() {
    let mut text = String::new();
    for headers in [Headers::Plain, Headers::Compact] {
        let Shop { jvm, till, stock, .. } = Shop::new(Release::Jdk25, headers);
        let lines =
            ["info", &format!("header {till:#x}"), &format!("header {stock:#x}"), "layout shop.Order"];
        text += &session(&jvm.core(), &lines);
    }
    for line in ["decode 0x1b6d358601 --jdk 17", "decode 0x7f0020001005 --jdk 8", "decode 5 --jdk 3"] {
        text += &transcript(line, hsinspect(line));
    }
    insta::assert_snapshot!(text);
}

#[test]
fn mistakes() {
    let Shop { jvm, order, .. } = shop();
    let lines = [
        &format!("inspect {:#x}", order + 8),
        "inspect shop.Order@1b6d3586",
        "inspect shop.Main.ORDERS.first",
        "inspect shop.Main.ORDERS.elementData[12]",
        "inspect nonsense",
        "layout shop.Missing",
        "mem 0x1000",
        "stack nobody",
        "histo --by colour",
    ];
    insta::assert_snapshot!(session(&jvm.core(), &lines));
}

#[test]
fn help() {
    let overview = hsinspect("--help");
    let listed = overview.stdout.lines().skip_while(|line| *line != "Commands:").skip(1);
    // A description that is wrapped goes on further to the right.
    let rows = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let lines: Vec<_> =
        rows.map(|row| format!("{} --help", row.split_whitespace().next().unwrap())).collect();
    let mut text = transcript("--help", overview);
    for line in lines {
        text += &transcript(&line, hsinspect(&line));
    }
    insta::assert_snapshot!(text);
}
